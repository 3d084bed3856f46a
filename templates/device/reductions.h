// Reductions over the LANES lanes of a wave that share a row, and lie STEP apart. Each of them gets
// the result. Included by common.h.
#pragma once

template <int LANES, int STEP = 1> TS_DEVICE float ts_row_sum(float value) {
  TS_UNROLL for (int flip = STEP; flip < STEP * LANES; flip *= 2) {
    value += ts_swap_lanes(value, flip);
  }
  return value;
}

template <int LANES, int STEP = 1> TS_DEVICE float ts_row_max(float value) {
  TS_UNROLL for (int flip = STEP; flip < STEP * LANES; flip *= 2) {
    value = ts_max(value, ts_swap_lanes(value, flip));
  }
  return value;
}

// Compared by their bits, so that NaN is the largest.
TS_DEVICE float ts_larger_magnitude(float magnitude, float value) {
  const unsigned own = ts_as_bits(magnitude), other = ts_as_bits(value) & 0x7fffffffu;
  return ts_as_float(own > other ? own : other);
}

template <int LANES, int STEP = 1> TS_DEVICE float ts_row_magnitude(float value) {
  TS_UNROLL for (int flip = STEP; flip < STEP * LANES; flip *= 2) {
    value = ts_larger_magnitude(value, ts_swap_lanes(value, flip));
  }
  return value;
}
