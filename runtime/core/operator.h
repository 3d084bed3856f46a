// What an operator gives the runtime's core: which instances serve a problem, at what cost, and
// the launches that solve it. The core only selects and loops over steps.
#ifndef TS_OPERATOR_H
#define TS_OPERATOR_H

#include <stdbool.h>

#include "kernel_args.h"
#include "machine.h"

enum { TS_MAX_STEPS = 9, TS_MAX_TENSOR_MAPS = 3, TS_MAX_AXES = 5, TS_SWIZZLED_ROW_BYTES = 128 };

typedef struct ts_estimate {
  double us;
  int64_t split_k;
  size_t workspace_size;
} ts_estimate;

// Whether a measured split may stand in for the model's: callers must allocate what it needs.
static inline bool ts_workspace_is_modest(size_t measured, size_t estimated) {
  return measured <= estimated || measured - estimated <= 256000000;
}

// Axes for the tensor copy engine, the contiguous one first. What lies outside reads as zero.
typedef struct ts_tensor_map_spec {
  const void *data;
  uint32_t element_bytes, axes;
  uint64_t sizes[TS_MAX_AXES];
  uint64_t strides[TS_MAX_AXES - 1]; // of the outer axes, in bytes
  uint32_t box[TS_MAX_AXES];
  bool swizzled; // in LDS; a box's rows are then TS_SWIZZLED_ROW_BYTES long
} ts_tensor_map_spec;

// An instance's entry points are called NAME, NAME_finish, NAME_down and so on.
typedef enum ts_entry {
  TS_ENTRY_MAIN,
  TS_ENTRY_FINISH,
  TS_ENTRY_DOWN,
  TS_ENTRY_TALLY,
  TS_ENTRY_SORT,
  TS_ENTRY_QUANTISE,
  TS_ENTRY_COMBINE,
  TS_ENTRY_COUNT
} ts_entry;

// One launch. The kernel's parameters are `args`, then one tensor map for each of `maps`.
typedef struct ts_step {
  ts_entry entry;
  uint32_t blocks, threads, dynamic_lds;
  bool starts_early; // the kernel itself waits for the step before it, where the driver allows
  size_t args_size;
  union {
    ts_gemm_kernel_args gemm;
    ts_moe_kernel_args moe;
    ts_attention_kernel_args attention;
  } args;
  int map_count;
  ts_tensor_map_spec maps[TS_MAX_TENSOR_MAPS];
} ts_step;

// `problem` is the operator's checked problem, and `call` its public arguments.
typedef struct ts_operator {
  const char *name;
  // NULL if the instance serves the problem, else the constraint that it breaks.
  const char *(*refusal)(const ts_instance *instance, const void *problem);
  // Unless the problem fixes a split, `split` suggests one in place of the model's own; 0 for none.
  // Suggesting an estimate's `split_k` gives that estimate again.
  ts_estimate (*cost)(const ts_instance *instance, const void *problem, const ts_machine *machine,
                      int64_t split);
  // Returns how many steps it wrote: none for an empty output.
  int (*steps)(const ts_instance *instance, const void *problem, const ts_machine *machine,
               const ts_estimate *estimate, const void *call, ts_step steps[TS_MAX_STEPS]);
} ts_operator;

#endif
