// Copying rows into sorted order. Included by experts.h.
#pragma once

// Calls `write` with each place that a row goes to: its own, or the sorted rows of its pairs.
struct ts_copies {
  const ts_moe_kernel_args &args;
  template <class Write> TS_METHOD void operator()(long long row, Write write) const {
    const int copies = args.quantising.sorted_copies;
    if (!copies) write(row);
    _Pragma("unroll 4") for (int pair = row * copies; pair < (row + 1) * copies; ++pair) {
      if (ts_routed_expert(args.routing, pair) >= 0) write(args.routing.pair_rows[pair]);
    }
  }
};

// For rows that are already in the products' type. A thread takes 16 bytes.
template <class T> TS_DEVICE void ts_copy_rows(const ts_moe_kernel_args &args) {
  constexpr int RUN = 16 / T::BYTES;
  const ts_quantising &job = args.quantising;
  const long long per_row = (job.columns + RUN - 1) / RUN;
  TS_ROLLED for (long long index = (long long)ts_block() * TS_HELPER_THREADS + ts_thread();
                 index < job.rows * per_row; index += args.blocks * TS_HELPER_THREADS) {
    const long long row = ts_quotient(index, per_row), column = (index - row * per_row) * RUN;
    const auto run = ts_gather<T>(job.from.data + (row * job.from.row_stride + column) * T::BYTES,
                                  T::BYTES, ts_least<long long>(job.columns - column, RUN));
    ts_copies{args}(row, [&](long long to) __attribute__((always_inline)) {
      ts_write<T, RUN>(job.to.data + (to * job.to.row_stride + column) * T::BYTES, run);
    });
  }
}
