// What an operator gives the runtime's core: which instances serve a problem, at what cost, and
// the launches that solve it. The core only selects and loops over steps.
#ifndef TS_OPERATOR_H
#define TS_OPERATOR_H

#include <stdbool.h>

#include "machine.h"
#include "overlap.h"
#include "pack_job.h"

enum { TS_MAX_STEPS = 10, TS_MAX_TENSOR_MAPS = 3, TS_MAX_AXES = 5, TS_SWIZZLED_ROW_BYTES = 128 };

// How many times longer a general instance takes where it must load element by element.
enum { TS_GATHERING = 3 };

typedef struct ts_estimate {
  double us;
  int64_t split_k;
  size_t workspace_size;
  double doubt_us; // what an edge may add, which a measurement at other sizes has not seen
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
  bool swizzled;        // in LDS; a box's rows are then TS_SWIZZLED_ROW_BYTES long
  bool wants_next_line; // whether L2 should fetch 256 bytes at a time, and not 128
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
  TS_ENTRY_REALIGN,
  TS_ENTRY_GATHER,
  TS_ENTRY_PERMUTE,
  TS_ENTRY_WIDEN,
  TS_ENTRY_SCHEDULE,
  TS_ENTRY_DECODE,
  TS_ENTRY_PACK,
  TS_ENTRY_COUNT
} ts_entry;

// One launch. The kernel's parameters are `args`, then one tensor map for each of `maps`.
typedef struct ts_step {
  ts_entry entry;
  uint32_t blocks, threads, dynamic_lds;
  uint32_t cluster;  // blocks, where the kernel leaves that to its launch; else 0
  bool makes_room;   // for the step after it, whose LDS would else wait until a CU is empty
  bool starts_early; // the kernel itself waits for the step before it, where the driver allows
  size_t args_size;
  union {
    ts_any_kernel_args args;
    ts_pack_job pack; // belongs to no operator
  };
  int map_count;
  ts_tensor_map_spec maps[TS_MAX_TENSOR_MAPS];
} ts_step;

enum { TS_MAX_FEATURES = 15 };

// What a problem must share with a measured one besides its traits, and where it may differ.
typedef struct ts_tuning_facts {
  int64_t features[TS_MAX_FEATURES], sizes[TS_KEY_SIZES];
} ts_tuning_facts;

// The members of every operator's arguments that are no part of its problem.
typedef struct ts_call_options {
  const char *instance;
  void *workspace;
  size_t workspace_size;
} ts_call_options;

static inline void ts_set_options(const ts_schema *schema, void *args, ts_call_options options) {
  memcpy((char *)args + schema->instance_offset, &options, sizeof options);
}

// `args` is the runtime's own copy of a call's arguments, and `problem` what `check` made of them.
// A problem holds no pointer to a call's data and is zeroed first: its bytes are the key of the
// selection cache.

// Checks all that selection needs, and may complete `args`. `set` may be NULL.
typedef ts_status ts_check_fn(const ts_operator *op, const ts_set *set, const ts_target *target,
                              void *args, void *problem);
// Checks what only a launch needs, and lists its tensors but for the workspace.
typedef ts_status ts_check_launch_fn(const void *args, const void *problem, ts_footprint *tensors);
// Sets the traits that matter in a zeroed row.
typedef void ts_wanted_row_fn(const void *problem, ts_any_row *row);
typedef ts_tuning_facts ts_tuning_facts_fn(const void *problem);
// NULL if the instance serves the problem, else the constraint that it breaks.
typedef const char *ts_refusal_fn(const ts_instance *instance, const void *problem);
// Unless the problem fixes a split, `split` suggests one in place of the model's own; 0 for none.
// Suggesting an estimate's `split_k` gives that estimate again.
typedef ts_estimate ts_cost_fn(const ts_instance *instance, const void *problem,
                               const ts_machine *machine, int64_t split);
// False unless the problem is `invariant`. Then `typical` is one that is the same for every batch,
// and the instance that it gets serves them all.
typedef bool ts_typical_fn(const void *problem, void *typical);
// Returns how many steps it wrote: none for an empty output.
typedef int ts_steps_fn(const ts_instance *instance, const void *problem, const ts_machine *machine,
                        const ts_estimate *estimate, const void *args, ts_step steps[TS_MAX_STEPS]);
// Sets what selection sees in a line that has its defaults. Where one key stands for several
// operands, the least aligned one decides. It may overwrite ts_last_error().
typedef void ts_to_line_fn(const void *problem, const void *args, const ts_target *target,
                           void *line);

struct ts_operator {
  const ts_schema *schema;
  size_t problem_size; // a multiple of 8, up to TS_MAX_PROBLEM_BYTES
  ts_check_fn *check;
  ts_check_launch_fn *check_launch;
  ts_wanted_row_fn *wanted_row;
  ts_tuning_facts_fn *tuning_facts;
  ts_refusal_fn *refusal;
  ts_cost_fn *cost;
  ts_typical_fn *typical; // may be NULL
  ts_steps_fn *steps;
  ts_to_line_fn *to_line;
};

typedef struct ts_any_problem {
  _Alignas(max_align_t) char bytes[TS_MAX_PROBLEM_BYTES];
} ts_any_problem;

#define TS_CHECK_PROBLEM_TYPE(type)                                                                \
  _Static_assert(sizeof(type) % 8 == 0 && sizeof(type) <= TS_MAX_PROBLEM_BYTES, "see "             \
                                                                                "problem_size")

// The index-th of the linked operators and then of the set's own; NULL past the last. `set` may be
// NULL.
const ts_operator *ts_operator_at(const ts_set *set, size_t index);
const ts_operator *ts_operator_named(const ts_set *set, const char *name);
// The problem's traits, each NULL where it does not matter. Returns their count.
int ts_problem_traits(const ts_operator *op, const void *problem, const char **traits);

#endif
