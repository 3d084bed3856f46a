// What a layer of experts needs around its products: sorting, quantising and combining. It is the
// same on every target, and follows the family's header.
#pragma once

// One sorted row. Unless a kernel is ALWAYS_SORTED, a single token is not: each of its slots is the
// first row of a block.
template <int BLOCK_ROWS, bool ALWAYS_SORTED = false> struct ts_entry_of {
  int token, pair; // pair: token * topk + slot
  int weight_index;
  bool exists;
  TS_METHOD ts_entry_of(const ts_routing &routing, long long row) {
    const bool sorted = ALWAYS_SORTED || routing.token_ids;
    const unsigned unsorted =
        (unsigned)row / BLOCK_ROWS << TS_SLOT_SHIFT | (unsigned)row % BLOCK_ROWS;
    const unsigned entry = sorted ? routing.token_ids[row] : unsorted;
    const unsigned slot = entry >> TS_SLOT_SHIFT;
    token = entry % (1 << TS_SLOT_SHIFT);
    pair = token * routing.topk + slot;
    weight_index = sorted ? row : (unsigned)row / BLOCK_ROWS;
    exists = token < routing.tokens && slot < (unsigned)routing.topk;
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
#include "experts_quantise.h"
#include "experts_sort.h"
