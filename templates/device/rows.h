// For kernels that make one pass over rows in memory. Include it after a family's header.
#pragma once

// What a store of this type would keep of the value.
template <class T> TS_DEVICE float ts_rounded(float value) {
  return ts_element<T>(ts_pack<T, 1>(&value), 0);
}

// Their sums, rounded to the type.
template <class T, int COUNT, class Run> TS_DEVICE Run ts_add_runs(const Run &x, const Run &y) {
  float sums[COUNT];
  TS_UNROLL for (int i = 0; i < COUNT; ++i) sums[i] = ts_element<T>(x, i) + ts_element<T>(y, i);
  return ts_pack<T, COUNT>(sums);
}

// The compiler would keep a run's floats from one use to the next, in twice the registers.
template <class Run> TS_DEVICE void ts_keep_packed(Run &run) {
  TS_UNROLL for (int i = 0; i < (int)sizeof run / 4; ++i) run[i] = ts_opaque(run[i]);
}

// Rounds COUNT values and writes them, 16 bytes at a time.
template <class T, int COUNT> TS_DEVICE void ts_write_values(char *at, const float *values) {
  constexpr int PIECE = COUNT * T::BYTES > 16 ? 16 / T::BYTES : COUNT;
  TS_UNROLL for (int first = 0; first < COUNT; first += PIECE) {
    ts_write<T, PIECE>(at + first * T::BYTES, ts_pack<T, PIECE>(values + first));
  }
}

// The sum over the LANES consecutive threads that share a row, for each of them. Past one wave,
// the whole block must call it, and `lds` holds a float for each of the block's waves.
template <int LANES, int WAVE> TS_DEVICE float ts_block_row_sum(float value, char *lds) {
  value = ts_row_sum<(LANES < WAVE ? LANES : WAVE)>(value);
  if constexpr (LANES > WAVE) {
    constexpr int WAVES = LANES / WAVE;
    const int thread = ts_thread();
    if (thread % WAVE == 0) ts_write_lds(lds + thread / WAVE * 4, value);
    ts_barrier();
    value = ts_read_lds<float>(lds + (thread / LANES * WAVES + thread % WAVES) * 4);
    ts_barrier();
    value = ts_row_sum<WAVES>(value);
  }
  return value;
}
