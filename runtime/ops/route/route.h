// route inside the runtime.
#ifndef TS_ROUTE_H
#define TS_ROUTE_H

#include "operator.h"

typedef struct ts_route_problem {
  int64_t tokens, experts, topk, groups, top_groups; // without groups, those two are 1
  int64_t dtype, score, group_score, has_bias, renormalise;
  int64_t vector; // the most elements that pointers, strides and groups are multiples of
} ts_route_problem;

// Lanes are shared out among a power of two of groups.
static inline int64_t ts_route_group_room(const ts_route_problem *problem) {
  int64_t room = 1;
  while (room < problem->groups)
    room *= 2;
  return room;
}

#endif
