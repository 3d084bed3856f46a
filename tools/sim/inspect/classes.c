#include "tools/sim/inspect/classes.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

ts_instruction_class class_of_instruction(const char *text) {
  // The first pattern that matches decides.
  static const struct {
    const char *pattern;
    ts_instruction_class kind;
  } rules[] = {
      {"v_mfma_*", TS_CLASS_MFMA},
      {"v_smfmac_*", TS_CLASS_MFMA},
      {"v_wmma_*", TS_CLASS_MFMA},
      {"v_swmmac_*", TS_CLASS_MFMA},
      {"v_accvgpr_*", TS_CLASS_ACCVGPR},
      {"[sv]_nop*", TS_CLASS_NOP},
      {"v_*", TS_CLASS_VALU},
      {"s_delay_alu*", TS_CLASS_NOP},
      {"s_clause*", TS_CLASS_NOP},
      {"s_wait_alu*", TS_CLASS_NOP},
      {"s_waitcnt_depctr*", TS_CLASS_NOP},
      {"s_wait*", TS_CLASS_WAIT},
      {"s_barrier*", TS_CLASS_BARRIER},
      {"s_*", TS_CLASS_SALU},
      {"ds_read*", TS_CLASS_LDS_READ},
      {"ds_load*", TS_CLASS_LDS_READ},
      {"ds_*permute*", TS_CLASS_LDS_READ},
      {"ds_swizzle*", TS_CLASS_LDS_READ},
      {"ds_*", TS_CLASS_LDS_WRITE},
      {"*_load_lds_*", TS_CLASS_DIRECT_LOAD},
      {"*_load_* lds*", TS_CLASS_DIRECT_LOAD},
      {"*_load_*", TS_CLASS_GLOBAL_LOAD},
      {"*_store_*", TS_CLASS_GLOBAL_STORE},
      {"*_atomic_*", TS_CLASS_GLOBAL_STORE},
  };
  for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
    if (!fnmatch(rules[i].pattern, text, 0)) return rules[i].kind;
  return TS_CLASS_SALU; // cache control
}

bool waits_for_all_loads(const char *text) {
  if (strstr(text, "vmcnt(0)")) return true;
  if (fnmatch("s_wait_loadcnt* *", text, 0)) return false;
  unsigned long counts = strtoul(text + strcspn(text, " "), NULL, 0);
  return !(strstr(text, "_dscnt") ? counts >> 8 : counts);
}
