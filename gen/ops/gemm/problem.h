// The problem lines of `gemm` and `flatmm`.
#ifndef GEN_PROBLEM_GEMM_H
#define GEN_PROBLEM_GEMM_H

#include "gen/problem/problem_syntax.h"
#include "runtime/ops/flatmm/flatmm.h"
#include "runtime/ops/gemm/gemm_scales.h"

// A line as the runtime takes it.
typedef struct gemm_call_plan {
  ts_gemm_args args;       // each pointer is `offset` elements past NULL, or made up
  ts_flatmm_args weights;  // flatmm: the members that `args` lacks
  ts_gemm_problem checked; // `fp8` is not resolved
  int64_t offset;
  int in_place_d;             // the D that is E itself, or -1
  bool scale_rows_contiguous; // else K is
  bool has_usual_order;       // so that it depends on the target
  bool every_code;            // for checks: inputs that show each code of their type by itself
} gemm_call_plan;

// NULL for a problem of another operator. Lives as long as the problem.
const gemm_call_plan *problem_gemm_call(const problem *item);

// A copy with the target's own fp8 and order of weights. Fails for a type that the target lacks.
ts_status gemm_call_on(const gemm_call_plan *call, const ts_target *target, gemm_call_plan *own);

// `offset` elements past an aligned address that is not NULL.
void *made_up(int64_t offset, ts_type type);
// Forgets a line's `weights` and `group` where they are the defaults, and returns its order.
ts_weight_order tidy_weights(ts_type dtype, int64_t *weights, int64_t *group, int64_t order);

// Turns the name into lower case, and suggests another if there is no such activation.
bool check_activation_name(const char *key, char *name, const ts_set *set, failure *why);

// flatmm's arguments from the plan's `args`, or from a copy of them with real pointers.
ts_flatmm_args plan_flatmm_args(const gemm_call_plan *call, const ts_gemm_args *args);

#endif
