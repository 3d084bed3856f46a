// The launch that quantises a product's rows, whose type is a run-time argument. Include it after
// a family's header. `copies(row, write)` calls `write` with each row that this one goes to.
#pragma once

#include "quantise.h"

struct ts_own_row {
  template <class Write> TS_METHOD void operator()(long long row, Write write) const { write(row); }
};

TS_DEVICE char *ts_row_at(const ts_kernel_matrix &matrix, int bytes, long long row,
                          long long batch_rows) {
  const long long batch = batch_rows ? ts_quotient(row, batch_rows) : 0;
  return matrix.data +
         (batch * matrix.batch_stride + (row - batch * batch_rows) * matrix.row_stride) * bytes;
}

TS_DEVICE const char *ts_row_to_quantise(const ts_quantising &job, long long row) {
  return ts_row_at(job.from, ts_bytes_of(job.from_type), row, job.batch_rows);
}

// Reads a thread's run, with zeros past the row's end, and returns its largest magnitude. Only rows
// in the workspace are f32, and those are aligned and padded.
TS_DEVICE float ts_read_run(const ts_quantising &job, const char *row, long long column,
                            float *values) {
  constexpr int RUN = TS_QUANTISED_RUN;
  const int count = ts_least(job.columns - column, (long long)RUN);
  if (job.from_type == TS_OUT_F32) {
    TS_UNROLL for (int first = 0; first < RUN; first += 4) {
      ts_words<4> part = {};
      if (count > first) part = ts_read<ts_f32, 4>(row + (column + first) * 4);
      TS_UNROLL for (int i = 0; i < 4; ++i) {
        values[first + i] = first + i < count ? ts_as_float(part[i]) : 0;
      }
    }
  } else {
    ts_words<4> parts[RUN / 8] = {};
    const long long stride = job.from.column_stride * 2;
    if (job.has_whole_runs) {
      TS_UNROLL for (int i = 0; i < RUN / 8; ++i) {
        if (count > 8 * i) parts[i] = ts_read<ts_f16, 8>(row + column * 2 + 16 * i);
      }
    } else {
      TS_ROLLED for (int left = count; left > count - RUN; left -= 8) {
        const char *const at = row + (column + count - left) * stride;
        TS_UNROLL for (int i = 1; i < RUN / 8; ++i) parts[i - 1] = parts[i];
        parts[RUN / 8 - 1] = ts_keep_first<ts_f16>(ts_gather<ts_f16>(at, stride, left), left);
      }
    }
    if (job.from_type == TS_OUT_F16) {
      TS_UNROLL for (int i = 0; i < RUN; ++i) values[i] = ts_element<ts_f16>(parts[i / 8], i % 8);
    } else {
      TS_UNROLL for (int i = 0; i < RUN; ++i) values[i] = ts_element<ts_bf16>(parts[i / 8], i % 8);
    }
  }
  float magnitude = 0;
  TS_UNROLL for (int i = 0; i < RUN; ++i) magnitude = ts_larger_magnitude(magnitude, values[i]);
  return magnitude;
}

template <class Scale = float>
TS_DEVICE Scale *ts_scale_address(const ts_quantising &job, long long row, long long block) {
  return (Scale *)job.scales.data + row * job.scales.row_stride + block * job.scales.column_stride;
}

template <class Run>
TS_DEVICE void ts_write_run(const ts_quantising &job, long long row, long long element, Run run) {
  ts_write<ts_f32, sizeof run / 4>(job.to.data + row * job.to.row_stride + element, run);
}

template <class To> TS_DEVICE float ts_block_scale(const ts_quantising &job, float magnitude) {
  return job.powers_of_two ? ts_e8m0_value(ts_e8m0_for<To>(magnitude))
                           : ts_scale_for<To>(magnitude);
}

// A few lanes share a block of 128, or of an MX type's 32.
template <class To, bool MX = false, class Copies>
TS_DEVICE void ts_quantise_blocks(const ts_quantising &job, unsigned block, unsigned blocks,
                                  float *, Copies copies) {
  constexpr int WIDTH = MX ? TS_MX_BLOCK : TS_SCALE_BLOCK_SIZE, LANES = WIDTH / TS_QUANTISED_RUN;
  constexpr int EACH = TS_HELPER_THREADS / LANES;
  const long long per_row = (job.columns + WIDTH - 1) / WIDTH, count = job.rows * per_row;
  TS_ROLLED for (long long first = (long long)block * EACH; first < count; first += blocks * EACH) {
    const long long index = first + ts_thread() / LANES, row = ts_quotient(index, per_row);
    const long long column =
        index < count ? (index - row * per_row) * WIDTH + ts_thread() % LANES * TS_QUANTISED_RUN
                      : job.columns;
    float values[TS_QUANTISED_RUN];
    const float magnitude =
        ts_row_magnitude<LANES>(ts_read_run(job, ts_row_to_quantise(job, row), column, values));
    if (column >= job.columns) continue;
    const auto write = [&](auto run, auto scale) __attribute__((always_inline)) {
      copies(row, [&](long long to) __attribute__((always_inline)) {
        ts_write_run(job, to, column / TS_QUANTISED_RUN * sizeof run, run);
        if (ts_thread() % LANES == 0)
          *ts_scale_address<decltype(scale)>(job, to, column / WIDTH) = scale;
      });
    };
    if constexpr (MX) {
      const unsigned char e8m0 = ts_e8m0_for<To>(magnitude);
      constexpr int WORDS = 2 / To::VALUES; // of eight values
      ts_words<TS_QUANTISED_RUN / 8 * WORDS> run;
      TS_UNROLL for (int i = 0; i < TS_QUANTISED_RUN / 8 * WORDS; ++i) {
        run[i] = ts_quantised_mx<To>(values + i / WORDS * 8, e8m0)[i % WORDS];
      }
      write(run, e8m0);
    } else {
      const float scale = ts_block_scale<To>(job, magnitude);
      write(ts_quantised<To, TS_QUANTISED_RUN>(values, scale), scale);
    }
  }
}

// A thread's share of a row of whole, aligned runs in 16 bits. Several loads are under way at once.
TS_DEVICE float ts_magnitude_of_runs(const ts_quantising &job, const char *row) {
  constexpr int RUNS = 4;
  const int last = job.columns / 8 - 1;
  unsigned bits = 0; // in the upper half, without the sign
  TS_ROLLED for (int first = ts_thread(); first <= last; first += RUNS * TS_HELPER_THREADS) {
    ts_words<4> runs[RUNS];
    TS_UNROLL for (int i = 0; i < RUNS; ++i) {
      runs[i] = ts_read<ts_f32, 4>(row + 16ll * ts_least(first + i * TS_HELPER_THREADS, last));
    }
    TS_UNROLL for (int i = 0; i < 4 * RUNS; ++i) {
      bits = ts_greatest(bits, ts_greatest(runs[i / 4][i % 4] << 1, runs[i / 4][i % 4] << 17));
    }
  }
  return ts_unpack_as<float>(job.from_type, bits >> 17);
}

TS_DEVICE float ts_magnitude_of_row(const ts_quantising &job, const char *row, float *lds) {
  float magnitude = 0;
  if (job.has_whole_runs) {
    magnitude = ts_magnitude_of_runs(job, row);
  } else {
    float values[TS_QUANTISED_RUN];
    TS_ROLLED for (long long column = ts_thread() * TS_QUANTISED_RUN; column < job.columns;
                   column += TS_HELPER_THREADS * TS_QUANTISED_RUN) {
      magnitude = ts_larger_magnitude(magnitude, ts_read_run(job, row, column, values));
    }
  }
  magnitude = ts_row_magnitude<16>(magnitude);
  if (ts_thread() % 16 == 0) lds[ts_thread() / 16] = magnitude;
  ts_barrier();
  magnitude = ts_row_magnitude<16>(lds[ts_thread() % 16]);
  ts_barrier();
  return magnitude;
}

// A block reads a whole row for its scale, and then quantises one of the row's parts.
template <class To, class Copies>
TS_DEVICE void ts_quantise_rows(const ts_quantising &job, unsigned block, unsigned blocks,
                                float *lds, Copies copies) {
  constexpr int STEP = TS_HELPER_THREADS * TS_QUANTISED_RUN;
  TS_ROLLED for (long long item = block; item < job.rows << job.part_bits; item += blocks) {
    const long long row = item >> job.part_bits, part = item - (row << job.part_bits);
    const char *const from = ts_row_to_quantise(job, row);
    const float scale = job.scales_given
                            ? ts_read_element<ts_f32>(ts_row_at(job.scales, 4, row, job.batch_rows))
                            : ts_scale_for<To>(ts_magnitude_of_row(job, from, lds));
    TS_ROLLED for (long long column = part * STEP + ts_thread() * TS_QUANTISED_RUN;
                   column < job.columns; column += STEP << job.part_bits) {
      float values[TS_QUANTISED_RUN];
      ts_read_run(job, from, column, values);
      const auto run = ts_quantised_by_any<To, TS_QUANTISED_RUN>(values, scale);
      copies(row, [&](long long to)
                      __attribute__((always_inline)) { ts_write_run(job, to, column, run); });
    }
    if (ts_thread() == 0 && !part && !job.scales_given) {
      copies(row, [&](long long to)
                      __attribute__((always_inline)) { *ts_scale_address(job, to, 0) = scale; });
    }
  }
}
