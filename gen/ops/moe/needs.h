// What an instance needs to serve a problem, as in gen/problem/problem_syntax.h.
#ifndef GEN_MOE_NEEDS_H
#define GEN_MOE_NEEDS_H

#include "gen/problem/needs.h"
#include "runtime/ops/moe/moe.h"

void list_moe_needs(const ts_moe_problem *p, json_t *needs);

#endif
