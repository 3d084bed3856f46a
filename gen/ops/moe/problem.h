// The problem lines of `moe`.
#ifndef GEN_PROBLEM_MOE_H
#define GEN_PROBLEM_MOE_H

#include "gen/problem/problem_syntax.h"
#include "runtime/ops/moe/moe_check.h"

// The values of the key `part`.
typedef enum moe_scope { MOE_LAYER, MOE_PARTS, MOE_SORT_ONLY } moe_scope;

// The values of the key `routing`.
typedef enum moe_routing {
  ROUTING_UNIFORM,
  ROUTING_SKEWED,
  ROUTING_ONE,
  ROUTING_LAST,
  ROUTING_UNROUTED,
  ROUTING_STALE,
  ROUTING_REPEATED,
  ROUTING_KINDS
} moe_routing;

// A line as the runtime takes it.
typedef struct moe_call_plan {
  ts_moe_args args;       // without a part; plan_moe_args completes them
  ts_moe_problem checked; // of the whole layer, unless the line only sorts. `fp8` is not resolved
  moe_scope scope;
  moe_routing routing;
  bool has_usual_order; // so that it depends on the target
  int64_t offset, scale_gap;
} moe_call_plan;

// NULL for a problem of another operator. Lives as long as the problem.
const moe_call_plan *problem_moe_call(const problem *item);

// As gemm_call_on.
ts_status moe_call_on(const moe_call_plan *call, const ts_target *target, moe_call_plan *own);

// The arguments of one call. Each pointer is `offset` elements past an aligned, made-up address.
ts_moe_args plan_moe_args(const moe_call_plan *call, ts_moe_part part);

#endif
