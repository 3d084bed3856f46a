// The config entries that might serve a problem. Only the planner can tell which of them work.
#ifndef GEN_PROPOSALS_H
#define GEN_PROPOSALS_H

#include <jansson.h>

#include "gen/problem/problem.h"

// A new array of objects of keys and values, the general instance's first. The target must have
// the problem's type.
json_t *propose_entries(const problem *item, const ts_target *target);

#endif
