#include "tools/sim/isa/spelling.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

// In a mnemonic that matches `pattern`, the first `from` becomes `to`. All rules apply, in order.
typedef struct rule {
  const char *from, *to, *pattern;
  const char *first_operand, *last_operand;
} rule;

#define IN(where, old, new) {.from = (old), .to = (new), .pattern = (where)}
#define ANYWHERE(old, new) IN("*", old, new)
#define TRANSFER(old, new) IN("*_load_" old, old, new), IN("*_store_" old, old, new)
#define ATOMIC(old, new) IN("*_atomic_*", old, new)

static const rule rules[] = {
    {"v_dual_", "v_", "v_dual_cndmask_*", .last_operand = "vcc_lo"},
    ANYWHERE("v_dual_", "v_"),
    {"v_cmpx_", "v_cmpx_", "*", .first_operand = "exec_lo"},

    // Scalar floats are the vector instructions with a scalar result.
    {"s_", "v_", "s_cmp_*_f[13][62]", .first_operand = "src_scc"},
    IN("s_*_f[13][62]*", "s_", "v_"),
    ANYWHERE("v_s_", "v_"),

    ANYWHERE("_nc_", "_"),
    ANYWHERE("_num_", "_"),
    ANYWHERE("_dx9_zero_", "_legacy_"),
    ANYWHERE("add_co_ci_", "addc_co_"),
    ANYWHERE("sub_co_ci_", "subb_co_"),
    ANYWHERE("subrev_co_ci_", "subbrev_co_"),
    IN("s_*", "_co_", "_"),
    IN("v_mad_*", "_co_", "_"),
    ANYWHERE("_not0_", "n1_"),
    ANYWHERE("_not1_", "n2_"),
    ANYWHERE("s_ctz_", "s_ff1_"),
    ANYWHERE("s_clz_i32_u", "s_flbit_i32_b"),
    ANYWHERE("s_cls_", "s_flbit_"),
    ANYWHERE("v_ctz_i32_", "v_ffbl_"),
    ANYWHERE("v_clz_i32_", "v_ffbh_"),
    ANYWHERE("v_cls_", "v_ffbh_"),
    IN("v_cmp*", "_t_f", "_tru_f"),
    ANYWHERE("v_dot2acc_", "v_dot2c_"),
    ANYWHERE("v_cvt_pk_rtz_", "v_cvt_pkrtz_"),
    ANYWHERE("v_cvt_floor_", "v_cvt_flr_"),
    ANYWHERE("v_cvt_nearest_", "v_cvt_rpi_"),

    ANYWHERE("ds_storexchg_", "ds_wrxchg_"),
    ANYWHERE("ds_load_", "ds_read_"),
    ANYWHERE("ds_store_", "ds_write_"),
    ANYWHERE("_2addr_stride64_", "2st64_"),
    ANYWHERE("_2addr_", "2_"),

    TRANSFER("d16_hi_u8", "ubyte_d16_hi"),
    TRANSFER("d16_hi_i8", "sbyte_d16_hi"),
    TRANSFER("d16_hi_b8", "byte_d16_hi"),
    TRANSFER("d16_hi_b16", "short_d16_hi"),
    TRANSFER("d16_u8", "ubyte_d16"),
    TRANSFER("d16_i8", "sbyte_d16"),
    TRANSFER("d16_b16", "short_d16"),
    TRANSFER("u8", "ubyte"),
    TRANSFER("i8", "sbyte"),
    TRANSFER("b8", "byte"),
    TRANSFER("u16", "ushort"),
    TRANSFER("i16", "sshort"),
    TRANSFER("b16", "short"),
    TRANSFER("b32", "dword"),
    TRANSFER("b64", "dwordx2"),
    TRANSFER("b96", "dwordx3"),
    TRANSFER("b128", "dwordx4"),
    TRANSFER("b256", "dwordx8"),
    TRANSFER("b512", "dwordx16"),

    ATOMIC("min_i", "smin_b"),
    ATOMIC("max_i", "smax_b"),
    ATOMIC("min_u", "umin_b"),
    ATOMIC("max_u", "umax_b"),
    ATOMIC("_u32", ""),
    ATOMIC("_b32", ""),
    ATOMIC("_u64", "_x2"),
    ATOMIC("_b64", "_x2"),
};

spelling spelling_in_tables(const char *rdna_mnemonic) {
  spelling now = {.first_operand = NULL};
  snprintf(now.mnemonic, sizeof now.mnemonic, "%s", rdna_mnemonic);
  for (const rule *r = rules; r < rules + sizeof rules / sizeof *rules; r++) {
    const char *found = strstr(now.mnemonic, r->from);
    if (!found || fnmatch(r->pattern, now.mnemonic, 0)) continue;
    spelling next = now;
    snprintf(next.mnemonic, sizeof next.mnemonic, "%.*s%s%s", (int)(found - now.mnemonic),
             now.mnemonic, r->to, found + strlen(r->from));
    if (r->first_operand) next.first_operand = r->first_operand;
    if (r->last_operand) next.last_operand = r->last_operand;
    now = next;
  }
  return now;
}
