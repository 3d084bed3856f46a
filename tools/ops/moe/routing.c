#include "tools/ops/moe/routing.h"

#include <math.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "tools/harness/numbers.h"

enum { MAP_SEED = -1, TOKEN_MASK = (1 << TS_MOE_TOKEN_BITS) - 1 };

static double fraction_of(uint64_t bits) {
  return (double)(bits >> 40) * 0x1p-24;
}

// Each local expert has one global id, and the other ids belong to other ranks.
static int32_t *draw_map(const ts_moe_problem *p, uint64_t seed) {
  int32_t *map = allocate_zeroed((size_t)p->global_experts, sizeof *map);
  for (int64_t i = 0; i < p->global_experts; ++i) {
    const uint64_t other = mix_bits(seed, (uint64_t)i) % (uint64_t)(i + 1);
    map[i] = map[other];
    map[other] = i < p->experts ? (int32_t)i : -1;
  }
  return map;
}

static bool is_taken(const int32_t *ids, int64_t count, int64_t id) {
  for (int64_t i = 0; i < count; ++i)
    if (ids[i] == id) return true;
  return false;
}

// A token names an expert twice only when asked to, or when it has more slots than there are ids.
static void draw_token(int32_t *ids, int64_t topk, int64_t choices, moe_routing kind,
                       uint64_t seed) {
  for (int64_t slot = 0; slot < topk; ++slot) {
    const double u = fraction_of(mix_bits(seed, (uint64_t)slot));
    int64_t id = kind == ROUTING_LAST     ? choices - 1 - slot % choices
                 : kind == ROUTING_SKEWED ? (int64_t)(u * u * u * u * (double)choices)
                                          : (int64_t)(u * (double)choices);
    if (kind == ROUTING_REPEATED && slot % 2) id = ids[slot - 1];
    while (kind != ROUTING_REPEATED && slot < choices && is_taken(ids, slot, id))
      id = (id + 1) % choices;
    ids[slot] = (int32_t)id;
  }
}

// The first entry stays, and the second token goes whole, however few there are.
static void spoil_ids(routes *r, int64_t choices, moe_routing kind, uint64_t seed) {
  const int64_t stale[] = {choices, choices + 1, INT32_MAX, (int64_t)1 << 16 | choices};
  for (int64_t entry = 1; entry < r->tokens * r->topk; ++entry) {
    const uint64_t bits = mix_bits(seed, (uint64_t)entry);
    if (entry / r->topk % 5 != 1 && bits % 4) continue;
    r->ids[entry] = kind == ROUTING_STALE ? (int32_t)stale[bits >> 8 & 3] : -1;
    if (kind == ROUTING_UNROUTED && (bits >> 8) % 8 == 0) r->ids[entry] = INT32_MIN;
  }
}

static void group_by_expert(routes *r) {
  const int64_t entries = r->tokens * r->topk;
  // Counted two places up, so that after filling each place holds its own expert's start.
  int64_t *first = r->first = allocate_zeroed((size_t)r->experts + 2, sizeof *r->first);
  for (int64_t entry = 0; entry < entries; ++entry)
    if (r->local[entry] >= 0) ++first[r->local[entry] + 2];
  for (int64_t e = 0; e < r->experts; ++e)
    first[e + 2] += first[e + 1];
  for (int64_t entry = 0; entry < entries; ++entry)
    if (r->local[entry] >= 0) r->by_expert[first[r->local[entry] + 1]++] = (int32_t)entry;
}

void routes_draw(routes *r, const ts_moe_problem *p, moe_routing kind, uint64_t seed) {
  const int64_t entries = p->tokens * p->topk;
  const int64_t choices = p->global_experts ? p->global_experts : p->experts;
  *r = (routes){.tokens = p->tokens,
                .topk = p->topk,
                .experts = p->experts,
                .ids = allocate_zeroed((size_t)entries + 1, sizeof *r->ids),
                .map = p->global_experts ? draw_map(p, mix_bits(seed, (uint64_t)MAP_SEED)) : NULL,
                .weights = allocate_zeroed((size_t)entries + 1, sizeof *r->weights),
                .local = allocate_zeroed((size_t)entries + 1, sizeof *r->local),
                .by_expert = allocate_zeroed((size_t)entries + 1, sizeof *r->by_expert)};
  for (int64_t token = 0; choices && token < p->tokens; ++token)
    draw_token(r->ids + token * p->topk, p->topk, choices, kind,
               mix_bits(seed, kind == ROUTING_ONE ? 0 : (uint64_t)token));
  if (kind == ROUTING_UNROUTED || kind == ROUTING_STALE) spoil_ids(r, choices, kind, ~seed);
  for (int64_t entry = 0; entry < entries; ++entry) {
    const int32_t id = r->ids[entry];
    r->local[entry] = id < 0 || id >= choices ? -1 : r->map ? r->map[id] : id;
    // Far from 0, where a slot would not show, and from 1, where the weight would not.
    const double weight = 0.3 + 0.5 * fraction_of(mix_bits(seed + 1, (uint64_t)entry));
    r->weights[entry] = r->local[entry] < 0 ? NAN : (float)weight;
  }
  group_by_expert(r);
}

void routes_free(routes *r) {
  free(r->ids);
  free(r->map);
  free(r->weights);
  free(r->local);
  free(r->by_expert);
  free(r->first);
}

bool token_is_routed(const routes *r, int64_t token) {
  for (int64_t slot = 0; slot < r->topk; ++slot)
    if (r->local[token * r->topk + slot] >= 0) return true;
  return false;
}

static void put_entry(const routes *r, const ts_sorted_tokens *sorted, int64_t row, int64_t entry) {
  sorted->token_ids[row] = (int32_t)(entry / r->topk | entry % r->topk << TS_MOE_TOKEN_BITS);
  sorted->weights[row] = r->weights[entry];
}

static void put_padding(const routes *r, const ts_sorted_tokens *sorted, int64_t row) {
  sorted->token_ids[row] = (int32_t)(r->tokens | r->topk << TS_MOE_TOKEN_BITS);
  sorted->weights[row] = 0;
}

void routes_sort(const routes *r, const ts_sorted_tokens *sorted) {
  int64_t row = 0, block = 0;
  for (int64_t e = 0; e < r->experts; ++e) {
    sorted->first_blocks[e] = (int32_t)block;
    for (int64_t i = r->first[e]; i < r->first[e + 1]; ++i)
      put_entry(r, sorted, row++, r->by_expert[i]);
    while (row % sorted->block_size)
      put_padding(r, sorted, row++);
    while (block < row / sorted->block_size)
      sorted->expert_ids[block++] = (int32_t)e;
  }
  sorted->first_blocks[r->experts] = (int32_t)block;
  sorted->num_valid[0] = (int32_t)row;
}

void add_foreign_block(const routes *r, const ts_sorted_tokens *sorted, int64_t rows,
                       int32_t expert) {
  const int64_t size = sorted->block_size, valid = sorted->num_valid[0];
  if (valid + size > rows) return;
  memmove(sorted->token_ids + size, sorted->token_ids, (size_t)valid * sizeof(int32_t));
  memmove(sorted->weights + size, sorted->weights, (size_t)valid * sizeof(float));
  memmove(sorted->expert_ids + 1, sorted->expert_ids, (size_t)(valid / size) * sizeof(int32_t));
  sorted->expert_ids[0] = expert;
  sorted->num_valid[0] = (int32_t)(valid + size);
  int64_t row = 0;
  for (int64_t entry = 0; entry < r->tokens * r->topk && row < size; ++entry)
    if (r->local[entry] < 0) put_entry(r, sorted, row++, entry);
  while (row < size)
    put_padding(r, sorted, row++);
}

static bool words_match(const char *name, const int32_t *got, const int32_t *expected,
                        int64_t count, failure *why) {
  for (int64_t i = 0; i < count; ++i)
    if (got[i] != expected[i])
      return fail_with(why, EXIT_CHECK_FAILED, "sorted.%s[%lld] is %d, not %d", name, (long long)i,
                       got[i], expected[i]);
  return true;
}

bool sorted_matches(const ts_sorted_tokens *got, const ts_sorted_tokens *expected, int64_t experts,
                    failure *why) {
  const int64_t rows = expected->num_valid[0];
  if (!words_match("num_valid", got->num_valid, expected->num_valid, 1, why) ||
      !words_match("expert_ids", got->expert_ids, expected->expert_ids, rows / expected->block_size,
                   why))
    return false;
  for (int64_t row = 0; row < rows; ++row) {
    const int32_t is = got->token_ids[row], wanted = expected->token_ids[row];
    if (is != wanted)
      return fail_with(why, EXIT_CHECK_FAILED,
                       "sorted.token_ids[%lld] is token %d, slot %d, not token %d, slot %d",
                       (long long)row, is & TOKEN_MASK, is >> TS_MOE_TOKEN_BITS,
                       wanted & TOKEN_MASK, wanted >> TS_MOE_TOKEN_BITS);
    if (got->weights[row] != expected->weights[row])
      return fail_with(why, EXIT_CHECK_FAILED, "sorted.weights[%lld] is %.9g, not %.9g",
                       (long long)row, got->weights[row], expected->weights[row]);
  }
  return !got->first_blocks ||
         words_match("first_blocks", got->first_blocks, expected->first_blocks, experts + 1, why);
}
