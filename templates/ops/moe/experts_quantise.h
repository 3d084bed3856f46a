// Quantising rows, whose type is a run-time argument.
// Included by experts.h.
#pragma once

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
        ts_scale_for<To>(ts_row_magnitude<16>(ts_read_run(args, row, column, values)));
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
    magnitude = ts_row_magnitude<16>(magnitude);
    if (ts_thread() % 16 == 0) lds[ts_thread() / 16] = magnitude;
    ts_barrier();
    const float scale = ts_scale_for<To>(ts_row_magnitude<16>(lds[ts_thread() % 16]));
    ts_barrier();
    TS_ROLLED for (long long column = first; column < job.columns; column += STEP) {
      ts_read_run(args, row, column, values);
      ts_write_run<To>(job, row, column, values, scale);
    }
    if (ts_thread() == 0) ((float *)job.scales.data)[row] = scale;
  }
}
