// The quantised output of a single pass. A run has eight values, and adjacent lanes have adjacent
// runs. Include it after rows.h.
#pragma once

#include "../runtime/pass_scaling.h"
#include "quantise.h"

// How many values of the run at `column` lie before `end`.
template <bool RAGGED, class Index> TS_DEVICE int ts_values_before(Index column, long long end) {
  return column >= (Index)end ? 0 : RAGGED ? (int)ts_least(end - column, 8ll) : 8;
}

TS_DEVICE float ts_raised_magnitude(float magnitude, const float *values, int count) {
  TS_UNROLL for (int i = 0; i < 8; ++i) {
    magnitude = ts_larger_magnitude(magnitude, i < count ? values[i] : 0);
  }
  return magnitude;
}

template <class Scale> TS_DEVICE void ts_write_scale(char *scales, long long index, Scale scale) {
  ((TS_GLOBAL Scale *)scales)[index] = scale;
}

// The scale that all rows share, if there is one. The whole block must call it.
template <class To, int THREADS, int WAVE, bool TALLIES>
TS_DEVICE float ts_shared_scale(const ts_pass_scaler &scaler, int blocks, char *scales, char *lds) {
  if (scaler.scaling == TS_SCALING_GIVEN) return ts_read_element<ts_f32>(scales);
  if (!TALLIES || scaler.scaling != TS_SCALING_TENSOR) return 1;
  float magnitude = 0;
  TS_ROLLED for (int block = ts_thread(); block < blocks; block += THREADS) {
    const float seen = ts_read_element<ts_f32>((const char *)(scaler.magnitudes + block));
    magnitude = ts_larger_magnitude(magnitude, seen);
  }
  const float scale = ts_scale_for<To>(ts_block_row_magnitude<THREADS, WAVE>(magnitude, lds));
  if (ts_block() == 0 && ts_thread() == 0) ts_write_scale(scales, 0, scale);
  return scale;
}

// A scale, and its reciprocal as the sum of two floats, which is good to 2^-42. A product with that
// has the code of the rounded quotient, unless the quotient lies as near to where f32 rounds onto a
// tie between codes. Ties have at most 8 bits, so that takes a scale whose last 17 bits are within
// 2^7 of 0, and not 0.
struct ts_divisor {
  float scale, high, low;
  bool is_enough;
};

TS_DEVICE ts_divisor ts_divisor_of(float scale) {
  const unsigned bits = ts_as_bits(scale), last = (bits + 512) & 0x1ffff;
  const bool is_moderate = bits - 0x20000000u < 0x40000000u; // from 2^-63 to 2^65
  // `low` is positive, and so keeps a zero's sign.
  const float rough = ts_reciprocal(scale), high = rough * (1 - 0x1p-22f);
  return {scale, high, __builtin_fmaf(-scale, high, 1) * rough,
          is_moderate && (last > 1024 || last == 512)};
}

template <class To> TS_DEVICE ts_run<To, 8> ts_quantised_by(const float *values, ts_divisor by) {
  if (!by.is_enough) return ts_quantised<To, 8>(values, by.scale);
  float scaled[8];
  TS_UNROLL for (int i = 0; i < 8; ++i) {
    scaled[i] = __builtin_fmaf(values[i], by.high, values[i] * by.low);
  }
  return ts_pack<To, 8>(scaled);
}

template <class To, bool RAGGED, class Run>
TS_DEVICE void ts_write_codes(char *at, const Run &codes, int bytes) {
  if constexpr (RAGGED) {
    ts_write_first<To>(at, codes, bytes);
  } else {
    ts_write_pieces(at, codes);
  }
}

// Writes the first `count` values of the run at `column`, and the scale of a block that begins
// there. Other scalings divide `by` that. The whole wave must call it, even past the row's end.
template <class To, bool RAGGED, class Index>
TS_DEVICE void ts_write_quantised(const float *values, int count, Index column, char *row,
                                  char *scales, int scaling, ts_divisor by) {
  constexpr int LANES = TS_SCALING_BLOCK_COLUMNS / 8;
  if (scaling >= TS_SCALING_BLOCK) {
    const float magnitude =
        ts_row_reduce<LANES, false>(ts_raised_magnitude(0, values, RAGGED ? count : 8));
    const bool begins = count > 0 && ts_thread() % LANES == 0;
    float scale;
    if (scaling == TS_SCALING_BLOCK) {
      scale = ts_scale_for<To>(magnitude);
      if (begins) ts_write_scale(scales, column / TS_SCALING_BLOCK_COLUMNS, scale);
    } else {
      const unsigned char e8m0 = ts_e8m0_for<To>(magnitude);
      scale = ts_e8m0_value(e8m0);
      if (begins) ts_write_scale(scales, column / TS_SCALING_BLOCK_COLUMNS, e8m0);
    }
    by = ts_divisor_of(scale);
  }
  if (count <= 0) return;
  const auto codes = scaling == TS_SCALING_GIVEN ? ts_quantised_by_any<To, 8>(values, by.scale)
                                                 : ts_quantised_by<ts_in_range<To>>(values, by);
  ts_write_codes<To, RAGGED>(row + column, codes, count);
}

// Likewise for an MX type, whose rows have whole blocks.
template <class To, bool RAGGED, class Index>
TS_DEVICE void ts_write_quantised_mx(const float *values, int count, Index column, char *row,
                                     char *scales) {
  constexpr int LANES = TS_SCALING_MX_COLUMNS / 8;
  const float magnitude = ts_row_reduce<LANES, false>(ts_raised_magnitude(0, values, 8));
  if (count <= 0) return;
  const unsigned char e8m0 = ts_e8m0_for<To>(magnitude);
  if (ts_thread() % LANES == 0) ts_write_scale(scales, column / TS_SCALING_MX_COLUMNS, e8m0);
  ts_write_codes<To, RAGGED>(row + column / To::VALUES, ts_quantised_mx<To>(values, e8m0),
                             8 / To::VALUES);
}
