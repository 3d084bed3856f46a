// The config entries that might serve a problem, as in gen/problem/problem_syntax.h.
#ifndef GEN_ATTENTION_PROPOSALS_H
#define GEN_ATTENTION_PROPOSALS_H

#include "gen/problem/proposals.h"
#include "runtime/ops/attention/attention.h"

void propose_attention(const ts_attention_problem *p, json_t *entry, json_t *entries);

#endif
