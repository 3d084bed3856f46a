// Sorting: a stable counting sort. A block places one segment of the pairs, for a range of
// experts at a time.
// Included by experts.h.
#pragma once

constexpr int TS_SORTED_EXPERTS = 1024, TS_THREAD_WORDS = TS_HELPER_THREADS / 32;

struct ts_sorting_lds {
  unsigned counts[TS_SORTED_EXPERTS]; // of all pairs; later, where each expert's rows end
  unsigned next[TS_SORTED_EXPERTS];   // of earlier pairs; later, where its next row goes
  unsigned sums[2][TS_HELPER_THREADS];
  unsigned takers[TS_THREAD_WORDS][TS_SORTED_EXPERTS]; // a bit for each thread that has the expert
};

// Adds the pairs from `first` to `end` to the counts of the experts from `base` on.
TS_DEVICE void ts_count_pairs(const ts_routing &routing, int first, int end, int base,
                              unsigned *counts) {
  _Pragma("unroll 4") for (int pair = first + ts_thread(); pair < end; pair += TS_HELPER_THREADS) {
    const unsigned expert = ts_routed_expert(routing, pair) - base;
    if (expert < TS_SORTED_EXPERTS) ts_lds_add(counts + expert, 1);
  }
}

TS_DEVICE int ts_segment_start(const ts_routing &routing, int segment) {
  return ts_least((long long)segment * routing.segment_size,
                  (long long)routing.tokens * routing.topk);
}

TS_DEVICE void ts_tally_segment(const ts_routing &routing, unsigned *counts) {
  const int first = ts_segment_start(routing, ts_block()),
            end = ts_segment_start(routing, ts_block() + 1);
  TS_ROLLED for (int base = 0; base < routing.experts; base += TS_SORTED_EXPERTS) {
    const int experts = ts_least(routing.experts - base, TS_SORTED_EXPERTS);
    int *const tallies = routing.tallies + (long long)ts_block() * routing.experts + base;
    TS_ROLLED for (int e = ts_thread(); e < experts; e += TS_HELPER_THREADS) counts[e] = 0;
    ts_barrier();
    ts_count_pairs(routing, first, end, base, counts);
    ts_barrier();
    TS_ROLLED for (int e = ts_thread(); e < experts; e += TS_HELPER_THREADS) tallies[e] = counts[e];
  }
}

// Leaves each expert's pairs before this segment in `next`, and the others in `counts`.
TS_DEVICE void ts_count_experts(const ts_routing &routing, int base, int experts,
                                ts_sorting_lds &lds) {
  TS_ROLLED for (int e = ts_thread(); e < experts; e += TS_HELPER_THREADS) {
    unsigned before = 0, others = 0;
    _Pragma("unroll 8") for (int segment = 0; segment < (routing.tallies ? routing.segments : 0);
                             ++segment) {
      const unsigned tally = routing.tallies[(long long)segment * routing.experts + base + e];
      before += segment < (int)ts_block() ? tally : 0;
      others += segment < (int)ts_block() ? 0 : tally;
    }
    lds.next[e] = before;
    lds.counts[e] = others;
    TS_UNROLL for (int word = 0; word < TS_THREAD_WORDS; ++word) lds.takers[word][e] = 0;
  }
  ts_barrier();
  if (routing.tallies) return;
  const int first = ts_segment_start(routing, ts_block());
  ts_count_pairs(routing, 0, first, base, lds.next);
  ts_count_pairs(routing, first, routing.tokens * routing.topk, base, lds.counts);
  ts_barrier();
}

// Turns the counts into rows, from the block `first_block` on. Returns the block after the last.
TS_DEVICE unsigned ts_lay_out_experts(const ts_routing &routing, int base, int experts,
                                      unsigned first_block, ts_sorting_lds &lds) {
  const int thread = ts_thread(), each = (experts + TS_HELPER_THREADS - 1) / TS_HELPER_THREADS;
  const int first = thread * each, end = ts_least(first + each, experts);
  const unsigned size = routing.block_size;
  unsigned own = 0;
  TS_ROLLED for (int e = first; e < end; ++e) own +=
      (lds.next[e] + lds.counts[e] + size - 1) / size;
  // A running sum over the threads, sixteen at a time.
  lds.sums[0][thread] = own;
  ts_barrier();
  unsigned block = first_block, sixteen = 0, all = first_block;
  TS_UNROLL for (int i = 0; i < 16; ++i) {
    const unsigned sum = lds.sums[0][thread / 16 * 16 + i];
    block += i < thread % 16 ? sum : 0;
    sixteen += sum;
  }
  if (thread % 16 == 0) lds.sums[1][thread / 16] = sixteen;
  ts_barrier();
  TS_UNROLL for (int i = 0; i < TS_HELPER_THREADS / 16; ++i) {
    block += i < thread / 16 ? lds.sums[1][i] : 0;
    all += lds.sums[1][i];
  }
  TS_ROLLED for (int e = first; e < end; ++e) {
    const unsigned count = lds.next[e] + lds.counts[e];
    if (ts_block() == 0 && routing.first_blocks) routing.first_blocks[base + e] = block;
    if (ts_block() == 0 && routing.expert_rows) routing.expert_rows[base + e] = count;
    lds.next[e] += block * size;
    lds.counts[e] = block * size + count;
    block += (count + size - 1) / size;
  }
  ts_barrier();
  return all;
}

// Whoever places a block's first row names its expert.
TS_DEVICE void ts_write_entry(const ts_routing &routing, int pair, int expert, unsigned row) {
  const unsigned size = routing.block_size, topk = routing.topk;
  routing.token_ids[row] = pair / topk | pair % topk << TS_SLOT_SHIFT;
  routing.weights[row] = routing.ids_weights[pair];
  if (routing.pair_rows) routing.pair_rows[pair] = row;
  if (row % size == 0) routing.expert_ids[row / size] = expert;
}

// Fills each expert's last block. The experts are shared out among all blocks, 16 threads to each.
TS_DEVICE void ts_pad_blocks(const ts_routing &routing, int experts, const ts_sorting_lds &lds) {
  constexpr int EACH = TS_HELPER_THREADS / 16;
  const unsigned size = routing.block_size;
  TS_ROLLED for (int e = ts_block() * EACH + ts_thread() / 16; e < experts;
                 e += routing.segments * EACH) {
    const unsigned end = (lds.counts[e] + size - 1) / size * size;
    TS_ROLLED for (unsigned row = lds.counts[e] + ts_thread() % 16; row < end; row += 16) {
      routing.token_ids[row] = routing.tokens | (unsigned)routing.topk << TS_SLOT_SHIFT;
      routing.weights[row] = 0;
    }
  }
}

// A pair's rank among the block's pairs of its expert is the number of lower threads' bits.
TS_DEVICE void ts_place_pairs(const ts_routing &routing, int base, ts_sorting_lds &lds) {
  const int thread = ts_thread(), end = ts_segment_start(routing, ts_block() + 1);
  const unsigned bit = 1u << thread % 32;
  TS_ROLLED for (int first = ts_segment_start(routing, ts_block()); first < end;
                 first += TS_HELPER_THREADS) {
    const int pair = first + thread;
    const unsigned e = (pair < end ? ts_routed_expert(routing, pair) : -1) - base;
    const bool placed = e < TS_SORTED_EXPERTS;
    if (placed) ts_lds_add(&lds.takers[thread / 32][e], bit);
    ts_barrier();
    unsigned rank = 0, takers = 0, row = 0;
    if (placed) {
      TS_UNROLL for (int word = 0; word < TS_THREAD_WORDS; ++word) {
        const unsigned bits = lds.takers[word][e];
        takers += ts_count_bits(bits);
        rank += ts_count_bits(word < thread / 32    ? bits
                              : word == thread / 32 ? bits & (bit - 1)
                                                    : 0);
      }
      row = lds.next[e] + rank;
      ts_write_entry(routing, pair, base + e, row);
    }
    ts_barrier();
    if (placed && rank + 1 == takers) {
      lds.next[e] = row + 1;
      TS_UNROLL for (int word = 0; word < TS_THREAD_WORDS; ++word) lds.takers[word][e] = 0;
    }
    ts_barrier();
  }
}

TS_DEVICE void ts_sort_segment(const ts_routing &routing, ts_sorting_lds &lds) {
  unsigned blocks = 0;
  TS_ROLLED for (int base = 0; base < routing.experts; base += TS_SORTED_EXPERTS) {
    const int experts = ts_least(routing.experts - base, TS_SORTED_EXPERTS);
    ts_count_experts(routing, base, experts, lds);
    blocks = ts_lay_out_experts(routing, base, experts, blocks, lds);
    ts_pad_blocks(routing, experts, lds);
    ts_place_pairs(routing, base, lds);
  }
  if (ts_block() == 0 && ts_thread() == 0) {
    routing.num_valid[0] = blocks * routing.block_size;
    if (routing.token_count) *routing.token_count = routing.tokens;
    if (routing.first_blocks) routing.first_blocks[routing.experts] = blocks;
  }
}
