// Which experts the tokens of a check go to, and how sorting must arrange them.
#ifndef VERIFY_MOE_ROUTING_H
#define VERIFY_MOE_ROUTING_H

#include "gen/ops/moe/problem.h"

// An entry is token * topk + slot.
typedef struct routes {
  int64_t tokens, topk, experts;
  int32_t *ids, *map; // as the call takes them; `map` may be NULL
  float *weights;     // NaN beside an id that adds nothing
  int32_t *local;     // each entry's local expert, or -1
  // Expert e has the entries by_expert[first[e]] up to by_expert[first[e + 1]], ascending.
  int32_t *by_expert;
  int64_t *first;
} routes;

void routes_draw(routes *r, const ts_moe_problem *p, moe_routing kind, uint64_t seed);
void routes_free(routes *r);

static inline int64_t routes_to(const routes *r, int64_t expert) {
  return r->first[expert + 1] - r->first[expert];
}

bool token_is_routed(const routes *r, int64_t token);

// Writes what sorting must give into the host arrays of `sorted`, and nothing past the valid rows.
void routes_sort(const routes *r, const ts_sorted_tokens *sorted);
// As sorting elsewhere may: puts unrouted entries into a first block whose expert is out of range,
// if the arrays' `rows` leave room for it. `first_blocks` no longer fits afterwards.
void add_foreign_block(const routes *r, const ts_sorted_tokens *sorted, int64_t rows,
                       int32_t expert);
// Entry by entry. `got->first_blocks` may be NULL.
bool sorted_matches(const ts_sorted_tokens *got, const ts_sorted_tokens *expected, int64_t experts,
                    failure *why);

#endif
