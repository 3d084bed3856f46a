// The problem lines of any single-pass operator.
#ifndef GEN_PROBLEM_SINGLE_PASS_H
#define GEN_PROBLEM_SINGLE_PASS_H

#include "gen/problem/problem_syntax.h"
#include "runtime/single_pass/single_pass.h"

// A line as the runtime takes it.
typedef struct pass_plan {
  int64_t keys[TS_MAX_PASS_KEYS]; // room for the line
  const ts_operator *op;
  _Alignas(max_align_t) char args[TS_MAX_ARGS_BYTES]; // pointers are made up
  ts_pass_problem checked;
  int64_t offset;
} pass_plan;

// A copy with the target's own types. TS_NOT_SERVED if it lacks them.
ts_status pass_plan_on(const pass_plan *plan, const ts_target *target, pass_plan *own);

// NULL for a problem of another operator. Lives as long as the problem.
static inline const pass_plan *problem_pass_plan(const problem *item) {
  return problem_fields(item, &single_pass_syntax);
}

#endif
