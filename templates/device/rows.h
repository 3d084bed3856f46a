// For kernels that make one pass over rows in memory. Include it after a family's header.
#pragma once

// What a store of this type would keep of the value.
template <class T> TS_DEVICE float ts_rounded(float value) {
  return ts_element<T>(ts_pack<T, 1>(&value), 0);
}

// The type, for values that their scale keeps in its range. Where that saves work, its `pack` makes
// anything of a NaN, or of a value that is far outside.
template <class T> struct ts_in_range : T {};

template <> struct ts_in_range<ts_i8> : ts_i8 {
  TS_DEVICE unsigned pack(const float *x) {
    unsigned sums[4]; // around 1.5 * 2^23, floats are whole numbers
    TS_UNROLL for (int i = 0; i < 4; ++i) sums[i] = ts_as_bits(x[i] + 0x1.8p23f);
    return ts_pick_bytes(ts_pick_bytes(sums[0], sums[1], 0, 4, 0, 4),
                         ts_pick_bytes(sums[2], sums[3], 0, 4, 0, 4), 0, 1, 4, 5);
  }
};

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

// The runs that a thread holds. Of a plain array clang makes one long vector, and then waits for
// each load to copy it. Clear it: what only some threads load would keep its registers from one
// tile to the next.
template <class T, int COUNT, int RUNS> struct ts_held {
  struct {
    ts_run<T, COUNT> run;
  } places[RUNS];
  TS_METHOD ts_run<T, COUNT> &operator[](int run) { return places[run].run; }
};

// Rounds COUNT values and writes them, 16 bytes at a time.
template <class T, int COUNT> TS_DEVICE void ts_write_values(char *at, const float *values) {
  constexpr int PIECE = COUNT * T::BYTES > 16 ? 16 / T::BYTES : COUNT;
  TS_UNROLL for (int first = 0; first < COUNT; first += PIECE) {
    ts_write<T, PIECE>(at + first * T::BYTES, ts_pack<T, PIECE>(values + first));
  }
}

template <class Run> TS_DEVICE void ts_write_pieces(char *at, const Run &run) {
  constexpr int WORDS = sizeof run / 4, PIECE = WORDS < 4 ? WORDS : 4;
  TS_UNROLL for (int first = 0; first < WORDS; first += PIECE) {
    ts_words<PIECE> piece;
    TS_UNROLL for (int i = 0; i < PIECE; ++i) piece[i] = run[first + i];
    ts_write<ts_f32, PIECE>(at + 4 * first, piece);
  }
}

// A run of whole pieces at any alignment, with zeros after its first `count` elements.
template <class T, int COUNT> TS_DEVICE ts_run<T, COUNT> ts_read_first(const char *at, int count) {
  ts_run<T, COUNT> run;
  TS_UNROLL for (int first = 0; first < COUNT; first += 16 / T::BYTES) {
    const ts_words<4> piece = ts_gather<T>(at + first * T::BYTES, T::BYTES, count - first);
    TS_UNROLL for (int i = 0; i < 4; ++i) run[first / T::PER_WORD + i] = piece[i];
  }
  return ts_keep_first<T>(run, count);
}

// The first `count` elements of a run, at any alignment.
template <class T, class Run> TS_DEVICE void ts_write_first(char *at, const Run &run, int count) {
  constexpr int COUNT = sizeof run / T::BYTES, PIECE = sizeof run < 16 ? sizeof run : 16;
  if (count >= COUNT && (unsigned long long)at % PIECE == 0) return ts_write_pieces(at, run);
  TS_UNROLL for (int i = 0; i < COUNT; ++i) {
    const unsigned word = run[i / T::PER_WORD] >> i % T::PER_WORD * 8 * T::BYTES;
    if constexpr (T::BYTES == 1) {
      if (i < count) ((TS_GLOBAL unsigned char *)at)[i] = word;
    } else {
      if (i < count) ts_write<T, 1>(at + i * T::BYTES, ts_words<1>{word});
    }
  }
}

template <int LANES> TS_DEVICE unsigned ts_row_greatest(unsigned word) {
#ifdef TS_WAVE_GREATEST_LANES
  if constexpr (LANES == TS_WAVE_GREATEST_LANES) word = ts_wave_greatest(word);
  constexpr int SWAPPED = LANES == TS_WAVE_GREATEST_LANES ? 1 : LANES;
#else
  constexpr int SWAPPED = LANES;
#endif
  TS_UNROLL for (int flip = 1; flip < SWAPPED; flip *= 2) {
    word = ts_greatest(word, ts_as_bits(ts_swap_lanes(ts_as_float(word), flip)));
  }
  return word;
}

// The sum, or the largest of magnitudes. By their bits, that is NaN if any is.
template <int LANES, bool SUM> TS_DEVICE float ts_row_reduce(float value) {
  return SUM ? ts_row_sum<LANES>(value) : ts_as_float(ts_row_greatest<LANES>(ts_as_bits(value)));
}

// Over the LANES consecutive threads that share a row, for each of them. Past one wave, the whole
// block must call it, and `lds` holds a float for each of the block's waves.
template <int LANES, int WAVE, bool SUM>
TS_DEVICE float ts_block_row_reduce(float value, char *lds) {
  value = ts_row_reduce<(LANES < WAVE ? LANES : WAVE), SUM>(value);
  if constexpr (LANES > WAVE) {
    constexpr int WAVES = LANES / WAVE;
    const int thread = ts_thread();
    if (thread % WAVE == 0) ts_write_lds(lds + thread / WAVE * 4, value);
    ts_barrier();
    value = ts_read_lds<float>(lds + (thread / LANES * WAVES + thread % WAVES) * 4);
    ts_barrier();
    value = ts_row_reduce<WAVES, SUM>(value);
  }
  return value;
}

template <int LANES, int WAVE> TS_DEVICE float ts_block_row_sum(float value, char *lds) {
  return ts_block_row_reduce<LANES, WAVE, true>(value, lds);
}

template <int LANES, int WAVE> TS_DEVICE float ts_block_row_magnitude(float value, char *lds) {
  return ts_block_row_reduce<LANES, WAVE, false>(value, lds);
}
