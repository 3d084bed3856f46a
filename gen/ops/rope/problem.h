// The problem lines of rope.
#ifndef GEN_ROPE_PROBLEM_H
#define GEN_ROPE_PROBLEM_H

#include "gen/problem/problem_syntax.h"
#include "runtime/ops/rope/rope.h"

typedef struct rope_plan {
  ts_rope_line line;
  ts_rope_args args; // completed, with made-up pointers
  ts_rope_problem checked;
} rope_plan;

// Lives as long as the problem.
static inline const rope_plan *problem_rope_plan(const problem *item) {
  return problem_fields(item, &rope_syntax);
}

#endif
