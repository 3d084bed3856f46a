// What an instance needs to serve a problem, as in gen/problem/problem_syntax.h.
#ifndef GEN_ATTENTION_NEEDS_H
#define GEN_ATTENTION_NEEDS_H

#include "gen/problem/needs.h"
#include "runtime/ops/attention/attention.h"

void list_attention_needs(const ts_attention_problem *p, json_t *needs);
json_t *attention_tiles(void);

#endif
