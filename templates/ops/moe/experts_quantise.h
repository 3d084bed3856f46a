// Quantising rows, whose type is a run-time argument.
// Included by experts.h.
#pragma once

// For values up to this magnitude. No code stands for infinity, nor in i8 for NaN: the scale does.
template <class T> TS_DEVICE float ts_scale_for(float magnitude) {
  const float scale = magnitude / T::largest();
  return ts_as_bits(magnitude) >= 0x7f800000u ? ts_as_float(0x7fc00000u) : scale > 0 ? scale : 1;
}

// The steps of a correctly rounded division, of which those for the reciprocal are shared.
template <class To, int COUNT>
TS_DEVICE ts_run<To, COUNT> ts_quantised(const float *values, float scale) {
  const float boost = scale < 0x1p-64f ? 0x1p64f : 1; // or the reciprocal could overflow
  const float divisor = scale * boost, rough = ts_reciprocal(divisor);
  const float reciprocal = __builtin_fmaf(__builtin_fmaf(-divisor, rough, 1), rough, rough);
  float scaled[COUNT];
  TS_UNROLL for (int i = 0; i < COUNT; ++i) {
    const float value = values[i] * boost, near = value * reciprocal;
    scaled[i] = __builtin_fmaf(__builtin_fmaf(-near, divisor, value), reciprocal, near);
  }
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

TS_DEVICE float *ts_scale_address(const ts_quantising &job, long long row, long long block) {
  return (float *)job.scales.data + row * job.scales.row_stride + block * job.scales.column_stride;
}

// Calls `write` with each place that a row goes to: its own, or the sorted rows of its pairs.
template <class Write>
TS_DEVICE void ts_for_each_copy(const ts_moe_kernel_args &args, long long row, Write write) {
  const int copies = args.quantising.sorted_copies;
  if (!copies) write(row);
  _Pragma("unroll 4") for (int pair = row * copies; pair < (row + 1) * copies; ++pair) {
    if (ts_routed_expert(args.routing, pair) >= 0) write(args.routing.pair_rows[pair]);
  }
}

// Writes a run, and with the first run under it the scale.
template <class To>
TS_DEVICE void ts_write_run(const ts_moe_kernel_args &args, long long row, long long column,
                            const float *values, float scale, bool first) {
  const ts_quantising &job = args.quantising;
  if (column >= job.columns) return;
  const auto run = ts_quantised<To, TS_QUANTISED_RUN>(values, scale);
  ts_for_each_copy(args, row, [&](long long to) __attribute__((always_inline)) {
    ts_write<To, TS_QUANTISED_RUN>(job.to.data + to * job.to.row_stride + column, run);
    if (first) *ts_scale_address(job, to, column / TS_SCALE_BLOCK_SIZE) = scale;
  });
}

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
    ts_for_each_copy(args, row, [&](long long to) __attribute__((always_inline)) {
      ts_write<T, RUN>(job.to.data + (to * job.to.row_stride + column) * T::BYTES, run);
    });
  }
}

// Sixteen lanes take a block of 128.
template <class To>
TS_DEVICE void ts_quantise_blocks(const ts_moe_kernel_args &args, unsigned block, unsigned blocks,
                                  float *) {
  constexpr int EACH = TS_HELPER_THREADS / 16;
  const ts_quantising &job = args.quantising;
  const long long per_row = (job.columns + TS_SCALE_BLOCK_SIZE - 1) / TS_SCALE_BLOCK_SIZE;
  const long long count = job.rows * per_row;
  TS_ROLLED for (long long first = (long long)block * EACH; first < count; first += blocks * EACH) {
    const long long index = first + ts_thread() / 16, row = ts_quotient(index, per_row);
    const long long column = index < count ? (index - row * per_row) * TS_SCALE_BLOCK_SIZE +
                                                 ts_thread() % 16 * TS_QUANTISED_RUN
                                           : job.columns;
    float values[TS_QUANTISED_RUN];
    const float scale =
        ts_scale_for<To>(ts_row_magnitude<16>(ts_read_run(args, row, column, values)));
    ts_write_run<To>(args, row, column, values, scale, ts_thread() % 16 == 0);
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
    magnitude = ts_row_magnitude<16>(magnitude);
    if (ts_thread() % 16 == 0) lds[ts_thread() / 16] = magnitude;
    ts_barrier();
    const float scale = ts_scale_for<To>(ts_row_magnitude<16>(lds[ts_thread() % 16]));
    ts_barrier();
    TS_ROLLED for (long long column = first; column < job.columns; column += STEP) {
      ts_read_run(args, row, column, values);
      ts_write_run<To>(args, row, column, values, scale, column == 0);
    }
    if (ts_thread() == 0 && !job.columns) *ts_scale_address(job, row, 0) = scale;
  }
}
