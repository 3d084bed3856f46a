// Runs: COUNT adjacent elements in registers. Included by common.h.
#pragma once

template <class T, int COUNT> using ts_run = ts_words<(COUNT * T::BYTES + 3) / 4>;

template <class T, class Run> TS_DEVICE auto ts_element(const Run &run, int i) {
  return T::get(run[i / T::PER_WORD], i % T::PER_WORD);
}

template <class T, int COUNT, class real> TS_DEVICE ts_run<T, COUNT> ts_pack(const real *values) {
  ts_run<T, COUNT> run;
  TS_UNROLL for (int first = 0; first < COUNT; first += T::PER_WORD) {
    real word[T::PER_WORD];
    TS_UNROLL for (int i = 0; i < T::PER_WORD; ++i) {
      word[i] = first + i < COUNT ? values[first + i] : 0;
    }
    run[first / T::PER_WORD] = T::pack(word);
  }
  return run;
}

// The run with all but its first `count` elements zeroed.
template <class T, class Run> TS_DEVICE Run ts_keep_first(Run run, int count) {
  TS_UNROLL for (int word = 0; word < (int)sizeof run / 4; ++word) {
    const int bits = (count - word * T::PER_WORD) * 8 * T::BYTES;
    run[word] = bits >= 32 ? run[word] : bits > 0 ? run[word] & ((1u << bits) - 1) : 0;
  }
  return run;
}

// Element `i` of each of COUNT runs: a column of a block of registers.
template <class T, int COUNT, class Run>
TS_DEVICE ts_run<T, COUNT> ts_column(const Run *runs, int i) {
  const int word = i / T::PER_WORD, byte = i % T::PER_WORD * T::BYTES;
  ts_run<T, COUNT> column;
  TS_UNROLL for (int j = 0; j < COUNT / T::PER_WORD; ++j) {
    const Run *const from = runs + j * T::PER_WORD;
    if constexpr (T::BYTES == 4) {
      column[j] = from[0][word];
    } else if constexpr (T::BYTES == 2) {
      column[j] = ts_pick_bytes(from[0][word], from[1][word], byte, byte + 1, byte + 4, byte + 5);
    } else { // two columns share each of the first two steps
      const int even = byte & 2, odd = 2 * (byte & 1);
      const unsigned low =
          ts_pick_bytes(from[0][word], from[1][word], even, even + 4, even + 1, even + 5);
      const unsigned high =
          ts_pick_bytes(from[2][word], from[3][word], even, even + 4, even + 1, even + 5);
      column[j] = ts_pick_bytes(low, high, odd, odd + 1, odd + 4, odd + 5);
    }
  }
  return column;
}
