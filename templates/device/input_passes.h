// The other launches that may come before a product. Include it after a family's header.
#pragma once

#include "../runtime/packed_order.h"

// A word of packed weights. Only a general instance meets one that is not aligned.
template <bool ALIGNED> TS_DEVICE unsigned ts_read_packed_word(const char *at) {
  if constexpr (ALIGNED) return ts_read<ts_f32, 1>(at)[0];
  return ts_read<ts_f16, 1>(at)[0] | ts_read<ts_f16, 1>(at + 2)[0] << 16;
}

template <class Scale> TS_DEVICE Scale ts_read_group_scale(const char *at) {
  if constexpr (sizeof(Scale) == 4) return ts_read_packed_word<false>(at);
  return *(const TS_GLOBAL Scale *)at;
}

// Eight 16-bit elements of a row, in the order in which the weights' `matrix` has them.
template <bool ALIGNED>
TS_DEVICE ts_words<4> ts_permuted_run(const ts_permuting &job, const char *row, long long matrix,
                                      long long first) {
  const char *const order = job.order + matrix * job.order_stride + first * 4;
  ts_words<1> elements[8];
  TS_UNROLL for (int i = 0; i < 8; ++i) {
    const int place = first % 32 + i;
    const long long k = job.order ? ts_read_packed_word<ALIGNED>(order + 4 * i)
                                  : (first & -32) + (job.to_mx_order ? ts_k_of_nibble(place)
                                                                     : ts_nibble_of_k(place));
    // Read without a branch, so that all loads overlap.
    const unsigned element = ts_read<ts_f16, 1>(row + 2 * ts_least(k, job.columns - 1))[0];
    elements[i][0] = k < job.columns || job.repeats_last ? element : 0;
  }
  return ts_column<ts_f16, 8>(elements, 0);
}

// Calls `run(row, first)` for each run of eight of the copy.
template <class Run> TS_DEVICE void ts_for_each_run(const ts_permuting &job, Run run) {
  const long long per_row = (job.columns + 31) / 32 * 4;
  TS_ROLLED for (long long index = (long long)ts_block() * TS_HELPER_THREADS + ts_thread();
                 index < job.rows * per_row; index += (long long)job.blocks * TS_HELPER_THREADS) {
    const long long row = ts_quotient(index, per_row);
    run(row, (index - row * per_row) * 8);
  }
}

// e8m0 scales become floats without gaps.
TS_DEVICE void ts_widen_scales(const ts_widening &job, unsigned blocks) {
  TS_ROLLED for (long long index = (long long)ts_block() * TS_HELPER_THREADS + ts_thread();
                 index < job.count; index += (long long)blocks * TS_HELPER_THREADS) {
    const long long line = ts_quotient(index, job.columns), batch = ts_quotient(line, job.rows);
    const char *const at = job.from.data + batch * job.from.batch_stride +
                           (line - batch * job.rows) * job.from.row_stride +
                           (index - line * job.columns) * job.from.column_stride;
    job.to[index] = ts_e8m0_value(ts_read<ts_i8, 1>(at)[0]);
  }
}
