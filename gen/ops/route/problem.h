// The problem lines of route.
#ifndef GEN_ROUTE_PROBLEM_H
#define GEN_ROUTE_PROBLEM_H

#include "gen/problem/problem_syntax.h"
#include "runtime/ops/route/route.h"

typedef struct route_plan {
  ts_route_line line;
  ts_route_args args; // with made-up pointers
  ts_route_problem checked;
} route_plan;

// Lives as long as the problem.
static inline const route_plan *problem_route_plan(const problem *item) {
  return problem_fields(item, &route_syntax);
}

#endif
