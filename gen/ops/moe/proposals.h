// The config entries that might serve a problem, as in gen/problem/problem_syntax.h.
#ifndef GEN_MOE_PROPOSALS_H
#define GEN_MOE_PROPOSALS_H

#include "gen/problem/proposals.h"
#include "runtime/ops/moe/moe.h"

void propose_moe(const ts_moe_problem *p, json_t *entry, json_t *entries);

#endif
