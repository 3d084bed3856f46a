// What a layer of experts needs around its products: sorting, quantising and combining. It is the
// same on every target, and follows the family's header.
#pragma once

// A layer's `limit`. Both keep NaN.
TS_DEVICE float ts_limit_gate(float gate, float limit) { return gate > limit ? limit : gate; }
TS_DEVICE float ts_limit_up(float up, float limit) {
  return up > limit ? limit : up < -limit ? -limit : up;
}

TS_DEVICE float ts_swiglu(float gate, float up) {
  return gate * ts_sigmoid(1.702f * gate) * (up + 1);
}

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

// ---- Sorting: a stable counting sort. A block places one segment of the pairs, for a range of
// experts at a time.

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

// ---- Quantising rows, whose type is a run-time argument

// Compared by their bits, so that NaN is the largest.
TS_DEVICE float ts_larger_magnitude(float magnitude, float value) {
  const unsigned own = ts_as_bits(magnitude), other = ts_as_bits(value) & 0x7fffffffu;
  return ts_as_float(own > other ? own : other);
}

// For values up to this magnitude. No code stands for infinity, nor in i8 for NaN: the scale does.
template <class T> TS_DEVICE float ts_scale_for(float magnitude) {
  const float scale = magnitude / T::largest();
  return ts_as_bits(magnitude) >= 0x7f800000u ? ts_as_float(0x7fc00000u) : scale > 0 ? scale : 1;
}

template <class To, int COUNT>
TS_DEVICE ts_run<To, COUNT> ts_quantised(const float *values, float scale) {
  float scaled[COUNT];
  TS_UNROLL for (int i = 0; i < COUNT; ++i) scaled[i] = values[i] / scale;
  return ts_pack<To, COUNT>(scaled);
}

// Reads a run, with zeros past the row's end, and returns its largest magnitude. Only the layer's
// own rows are f32, and those are aligned and padded.
TS_DEVICE float ts_read_run(const ts_moe_kernel_args &args, long long row, long long column,
                            float *values) {
  const ts_quantising &job = args.quantising;
  const int count = ts_least(job.columns - column, (long long)TS_QUANTISED_RUN);
  const long long first = row * job.from.row_stride + column;
  if (job.from_type == TS_OUT_F32) {
    ts_words<TS_QUANTISED_RUN> run = {};
    if (count > 0) run = ts_read<ts_f32, TS_QUANTISED_RUN>(job.from.data + first * 4);
    TS_UNROLL for (int i = 0; i < TS_QUANTISED_RUN; ++i) {
      values[i] = i < count ? ts_as_float(run[i]) : 0;
    }
  } else {
    const ts_words<4> run =
        ts_keep_first<ts_f16>(ts_gather<ts_f16>(job.from.data + first * 2, 2, count), count);
    TS_UNROLL for (int i = 0; i < TS_QUANTISED_RUN; ++i) {
      values[i] =
          job.from_type == TS_OUT_F16 ? ts_element<ts_f16>(run, i) : ts_element<ts_bf16>(run, i);
    }
  }
  float magnitude = 0;
  TS_UNROLL for (int i = 0; i < TS_QUANTISED_RUN; ++i) {
    magnitude = ts_larger_magnitude(magnitude, values[i]);
  }
  return magnitude;
}

template <class To>
TS_DEVICE void ts_write_run(const ts_quantising &job, long long row, long long column,
                            const float *values, float scale) {
  if (column >= job.columns) return;
  ts_write<To, TS_QUANTISED_RUN>(job.to.data + row * job.to.row_stride + column,
                                 ts_quantised<To, TS_QUANTISED_RUN>(values, scale));
}

TS_DEVICE float ts_largest_of_sixteen(float value) {
  TS_UNROLL for (int bit = 1; bit < 16; bit *= 2) {
    value = ts_larger_magnitude(value, ts_swap_lanes(value, bit));
  }
  return value;
}

// Sixteen lanes take a block of 128.
template <class To>
TS_DEVICE void ts_quantise_blocks(const ts_moe_kernel_args &args, unsigned block, unsigned blocks,
                                  float *) {
  constexpr int EACH = TS_HELPER_THREADS / 16;
  const ts_quantising &job = args.quantising;
  const long long per_row = job.scales.row_stride, count = job.rows * per_row;
  TS_ROLLED for (long long first = (long long)block * EACH; first < count; first += blocks * EACH) {
    const long long index = first + ts_thread() / 16, row = ts_quotient(index, per_row);
    const long long column = index < count ? (index - row * per_row) * TS_SCALE_BLOCK_SIZE +
                                                 ts_thread() % 16 * TS_QUANTISED_RUN
                                           : job.columns;
    float values[TS_QUANTISED_RUN];
    const float scale =
        ts_scale_for<To>(ts_largest_of_sixteen(ts_read_run(args, row, column, values)));
    ts_write_run<To>(job, row, column, values, scale);
    if (index < count && ts_thread() % 16 == 0) ((float *)job.scales.data)[index] = scale;
  }
}

// A block takes a row, and reads it twice.
template <class To>
TS_DEVICE void ts_quantise_rows(const ts_moe_kernel_args &args, unsigned block, unsigned blocks,
                                float *lds) {
  constexpr int STEP = TS_HELPER_THREADS * TS_QUANTISED_RUN;
  const ts_quantising &job = args.quantising;
  const int first = ts_thread() * TS_QUANTISED_RUN;
  TS_ROLLED for (long long row = block; row < job.rows; row += blocks) {
    float values[TS_QUANTISED_RUN], magnitude = 0;
    TS_ROLLED for (long long column = first; column < job.columns; column += STEP) {
      magnitude = ts_larger_magnitude(magnitude, ts_read_run(args, row, column, values));
    }
    magnitude = ts_largest_of_sixteen(magnitude);
    if (ts_thread() % 16 == 0) lds[ts_thread() / 16] = magnitude;
    ts_barrier();
    const float scale = ts_scale_for<To>(ts_largest_of_sixteen(lds[ts_thread() % 16]));
    ts_barrier();
    TS_ROLLED for (long long column = first; column < job.columns; column += STEP) {
      ts_read_run(args, row, column, values);
      ts_write_run<To>(job, row, column, values, scale);
    }
    if (ts_thread() == 0) ((float *)job.scales.data)[row] = scale;
  }
}

// ---- Combining: a token's terms are added in a fixed order, and rounded once.

// For each run of COUNT columns: `add` takes the element offsets of AT_ONCE terms at a time, -1 for
// those that do not exist, and `write` takes the sums with their offset in E.
template <int COUNT, int AT_ONCE, class Add, class Write>
TS_DEVICE void ts_for_each_term(const ts_moe_kernel_args &args, Add add, Write write) {
  const unsigned long long row_runs = args.n / COUNT, runs = args.work_items;
  const int slices = args.slices, topk = slices ? args.routing.topk : 0;
  TS_ROLLED for (unsigned long long run =
                     (unsigned long long)ts_block() * TS_HELPER_THREADS + ts_thread();
                 run < runs; run += args.blocks * TS_HELPER_THREADS) {
    const long long token = ts_quotient(run, row_runs), column = (run - token * row_runs) * COUNT;
    float sums[COUNT] = {};
    TS_ROLLED for (int slice = 0; slice < slices; ++slice) {
      TS_ROLLED for (int first = 0; first < topk; first += AT_ONCE) {
        long long terms[AT_ONCE];
        TS_UNROLL for (int i = 0; i < AT_ONCE; ++i) {
          const int pair = token * topk + ts_least(first + i, topk - 1);
          const bool routed = !args.routing.ids || ts_routed_expert(args.routing, pair) >= 0;
          terms[i] = routed && first + i < topk
                         ? ((long long)pair * slices + slice) * args.a.row_stride + column
                         : -1;
        }
        add(sums, terms);
      }
    }
    write(sums, token * args.e.row_stride + column);
  }
}

template <class Term, class Out> TS_DEVICE void ts_combine(const ts_moe_kernel_args &args) {
  constexpr int COUNT = 16 / Out::BYTES, AT_ONCE = 8 * Out::BYTES / Term::BYTES;
  ts_for_each_term<COUNT, AT_ONCE>(
      args,
      [&](float *sums, const long long *terms) __attribute__((always_inline)) {
        ts_run<Term, COUNT> runs[AT_ONCE] = {};
        TS_UNROLL for (int i = 0; i < AT_ONCE; ++i) {
          if (terms[i] >= 0) runs[i] = ts_read<Term, COUNT>(args.a.data + terms[i] * Term::BYTES);
        }
        TS_UNROLL for (int n = 0; n < AT_ONCE * COUNT; ++n) sums[n % COUNT] +=
            ts_element<Term>(runs[n / COUNT], n % COUNT);
      },
      [&](const float *sums, long long at) __attribute__((always_inline)) {
        ts_write<Out, COUNT>(args.e.data + at * Out::BYTES, ts_pack<Out, COUNT>(sums));
      });
}

template <int AT_ONCE = 8> TS_DEVICE void ts_combine_any(const ts_moe_kernel_args &args) {
  ts_for_each_term<1, AT_ONCE>(
      args,
      [&](float *sum, const long long *terms) __attribute__((always_inline)) {
        const int bytes = ts_bytes_of(args.term_type);
        TS_UNROLL for (int i = 0; i < AT_ONCE; ++i) {
          if (terms[i] >= 0)
            *sum += ts_read_as<float>(args.term_type, args.a.data + terms[i] * bytes);
        }
      },
      [&](const float *sum, long long at) __attribute__((always_inline)) {
        ts_write_as(args.out, args.e.data + at * ts_bytes_of(args.out), *sum);
      });
}
