// What a layer of experts needs around its products: sorting, copying and combining. It is the
// same on every target, and follows the family's header.
#pragma once

// Its first word always exists.
TS_DEVICE const int *ts_some_table(const ts_routing &routing) {
  const int *const sorted = routing.token_ids, *const given = routing.ids;
  return sorted ? sorted : given;
}

// One sorted row. Unless a kernel is ALWAYS_SORTED, a few tokens are not: each of their slots is
// the first row of a block.
template <int BLOCK_ROWS, bool ALWAYS_SORTED = false> struct ts_entry_of {
  int token, pair; // pair: token * topk + slot
  int weight_index;
  bool exists;
  TS_DEVICE unsigned fetch(const ts_routing &routing, long long row) {
    if (ALWAYS_SORTED) return routing.token_ids[row];
    // Something is always loaded: under a branch, a thread's loads would wait for one another.
    const unsigned sorted =
        ts_some_table(routing)[row & -(long long)(routing.token_ids != nullptr)];
    const unsigned pair = (unsigned)row / BLOCK_ROWS, token = pair * routing.topk_reciprocal >> 16;
    const unsigned padding = (unsigned)row % BLOCK_ROWS ? ~0u : 0;
    const unsigned unsorted = (pair - token * routing.topk) << TS_SLOT_SHIFT | token | padding;
    return routing.token_ids ? sorted : unsorted;
  }
  TS_METHOD ts_entry_of(const ts_routing &routing, long long row)
      : ts_entry_of(routing, row, fetch(routing, row)) {}
  TS_METHOD ts_entry_of(const ts_routing &routing, long long row, unsigned entry) {
    const bool sorted = ALWAYS_SORTED || routing.token_ids;
    const unsigned slot = entry >> TS_SLOT_SHIFT, block = (unsigned)row / BLOCK_ROWS;
    token = entry % (1 << TS_SLOT_SHIFT);
    pair = token * routing.topk + slot;
    weight_index = sorted ? (unsigned)row : block;
    exists = (token < routing.tokens) & (slot < (unsigned)routing.topk);
  }
};

// The local expert of a token's slot, or -1.
TS_DEVICE int ts_routed_expert(const ts_routing &routing, int pair) {
  int id = routing.ids[pair];
  if (routing.expert_map)
    id = (unsigned)id < (unsigned)routing.global_experts ? routing.expert_map[id] : -1;
  return (unsigned)id < (unsigned)routing.experts ? id : -1;
}

#include "experts_combine.h"
#include "experts_copy.h"
#include "experts_sort.h"
