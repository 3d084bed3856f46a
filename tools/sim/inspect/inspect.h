// The inspector, in libtilesmith-sim.so: what a compiled kernel uses, and what its hot loop does.
#ifndef TS_INSPECT_H
#define TS_INSPECT_H

#include "tools/sim/sim.h"

// X(enumerator, name, its letter in a loop's order)
#define TS_INSTRUCTION_CLASSES(X)                                                                  \
  X(TS_CLASS_MFMA, "mfma", 'M')                                                                    \
  X(TS_CLASS_GLOBAL_LOAD, "global_load", 'G')                                                      \
  X(TS_CLASS_DIRECT_LOAD, "direct_load", 'D')                                                      \
  X(TS_CLASS_LDS_READ, "lds_read", 'R')                                                            \
  X(TS_CLASS_LDS_WRITE, "lds_write", 'W')                                                          \
  X(TS_CLASS_GLOBAL_STORE, "global_store", 'S')                                                    \
  X(TS_CLASS_VALU, "valu", 'v')                                                                    \
  X(TS_CLASS_SALU, "salu", 's')                                                                    \
  X(TS_CLASS_ACCVGPR, "accvgpr", 'a')                                                              \
  X(TS_CLASS_BARRIER, "barrier", 'B')                                                              \
  X(TS_CLASS_WAIT, "wait", 'w')                                                                    \
  X(TS_CLASS_NOP, "nop", 'n')

#define TS_DECLARE_CLASS(enumerator, name, letter) enumerator,
typedef enum ts_instruction_class {
  TS_INSTRUCTION_CLASSES(TS_DECLARE_CLASS) TS_CLASS_COUNT
} ts_instruction_class;

typedef struct ts_inspect_request {
  const void *code; // an AMD code object or an sm_90 cubin
  size_t size;
  const char *kernel;
  uint32_t threads, dynamic_lds; // of a launch, for the occupancy
  uint32_t loop_rank;            // 0 for the hottest loop, 1 for the next
} ts_inspect_request;

// From a run with the simulator's `profile` option; see ts_sim_statistics.
typedef struct ts_memory_costs {
  uint64_t lds_cycles, lds_conflict_cycles;
  uint64_t global_bytes_useful, global_bytes_moved;
} ts_memory_costs;

typedef struct ts_loop_instruction {
  char *text;
  uint32_t address;
  ts_instruction_class kind;
  ts_memory_costs costs;
} ts_loop_instruction;

typedef struct ts_loop {
  uint32_t length; // 0 if there is no such loop
  ts_loop_instruction *instructions;
  char *order; // one letter an instruction
  uint32_t counts[TS_CLASS_COUNT];
  double others_per_mfma; // leaving out waits and nops; 0 without MFMAs
  bool drains_prefetch;   // it loads from global memory, and waits for all those loads
  bool ran;               // in the profiled run
  ts_memory_costs costs;
} ts_loop;

typedef struct ts_inspection {
  char arch[16];
  uint32_t vgprs, agprs, sgprs; // a cubin's registers are `vgprs`
  uint32_t scratch_bytes;       // a lane
  uint32_t lds_bytes;           // static and dynamic
  uint32_t waves_per_simd, workgroups_per_cu;
  const char *limited_by; // "registers", "lds" or "hardware"

  // The rest is for AMD only.
  uint32_t loop_count; // of which `loop_rank` chooses
  ts_loop loop;
  bool profiled;
  ts_memory_costs costs; // of the whole kernel

  char error[512];
} ts_inspection;

// False with a message in `error`. If the kernel has run with the `profile` option since it was
// last inspected, the costs of those runs are filled in.
typedef bool ts_inspect_fn(const ts_inspect_request *request, ts_inspection *inspection);
typedef void ts_inspection_free_fn(ts_inspection *inspection);

TS_SIM_API ts_inspect_fn ts_inspect;
TS_SIM_API ts_inspection_free_fn ts_inspection_free;

#endif
