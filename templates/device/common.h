// Activations, runs of elements and memory access, on top of a family's intrinsics.
#pragma once

#include "../runtime/kernel_args.h"

#define TS_UNROLL _Pragma("unroll")
#define TS_ROLLED _Pragma("unroll 1")

template <class T> TS_DEVICE T ts_least(T x, T y) { return x < y ? x : y; }

// Ends a branch that must not be merged with its twins: the merged code would index registers.
template <int BRANCH> TS_DEVICE void ts_keep_apart() { __asm__ volatile("// %0" ::"n"(BRANCH)); }

// A 64-bit division is long, and rarely needed.
TS_DEVICE unsigned long long ts_quotient(unsigned long long x, unsigned long long y) {
  return (x | y) >> 32 ? x / y : (unsigned)x / (unsigned)y;
}

// ---- Activations. `real` is float, or double where 32-bit integers must stay exact.

constexpr float TS_LOG2_E = 1.44269504f;

template <class real> TS_DEVICE real ts_saturate(real x, real low, real high) {
  return ts_min(ts_max(x, low), high);
}

// As in BLAS, what has a factor of 0 is not used: it may be NaN.
template <class real> TS_DEVICE real ts_times(real factor, real x) {
  return factor * (factor == 0 ? real(0) : x);
}

// Unlike ts_min and ts_max, these keep NaN.
template <class real> TS_DEVICE real ts_minimum(real x, real y) { return x < y || x != x ? x : y; }
template <class real> TS_DEVICE real ts_maximum(real x, real y) { return x > y || x != x ? x : y; }
template <class real> TS_DEVICE real ts_clamp(real x, real low, real high) {
  return ts_minimum(ts_maximum(x, low), high);
}

template <class real> TS_DEVICE real ts_relu(real x) { return x < 0 ? real(0) : x; }
template <class real> TS_DEVICE real ts_exp(real x) { return ts_exp2((float)x * TS_LOG2_E); }
template <class real> TS_DEVICE real ts_sigmoid(real x) {
  return ts_reciprocal(1 + ts_exp2((float)x * -TS_LOG2_E));
}
template <class real> TS_DEVICE real ts_silu(real x) { return x * ts_sigmoid(x); }

template <class real> TS_DEVICE real ts_tanh(real value) {
  const float x = (float)value, square = x * x;
  // Near zero the sigmoid form cancels.
  const float series =
      x + x * square * (-1.f / 3 + square * (2.f / 15 + square * (-17.f / 315 + square * .0218f)));
  return square < 1.f / 16 ? series : 2 * ts_sigmoid(2 * x) - 1;
}

template <class real> TS_DEVICE real ts_gelu_tanh(real value) {
  constexpr float SLOPE = -2 * 0.797884561f * TS_LOG2_E;
  const float x = (float)value;
  return value * ts_reciprocal(1 + ts_exp2(x * (SLOPE + SLOPE * 0.044715f * x * x)));
}

template <class real> TS_DEVICE real ts_gelu(real value) {
  // The normal distribution's tail is t * 2^(p(t) - x^2 / ln 4); the fit p is within 1e-7 of it.
  const float x = (float)value, t = ts_reciprocal(1 + 0.4f * ts_abs(x));
  float p = 0.273907705f * t - 1.40268026f;
  p = ((p * t + 2.80086739f) * t - 2.51480554f) * t + 0.773950186f;
  p = (((p * t - 0.258337758f) * t + 0.536006034f) * t + 1.43861545f) * t - 2.64752309f;
  const float tail = t * ts_exp2(p - x * x * (TS_LOG2_E / 2));
  return value * (x < 0 ? tail : 1 - tail);
}

#include "types.h"

// ---- Runs: COUNT adjacent elements in registers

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

// ---- Memory. An access is aligned to its size, or to 16 bytes.

template <class Value> TS_DEVICE Value ts_read_lds(const char *at) { return *(const Value *)at; }
template <class Value> TS_DEVICE void ts_write_lds(char *at, Value value) { *(Value *)at = value; }

template <class T, int COUNT> TS_DEVICE ts_run<T, COUNT> ts_read(const char *at) {
  constexpr int BYTES = COUNT * T::BYTES;
  ts_run<T, COUNT> run;
  if constexpr (BYTES == 1) {
    run[0] = *(const TS_GLOBAL unsigned char *)at;
  } else if constexpr (BYTES == 2) {
    run[0] = *(const TS_GLOBAL unsigned short *)at;
  } else if constexpr (BYTES <= 16) {
    run = *(const TS_GLOBAL ts_run<T, COUNT> *)at;
  } else {
    TS_UNROLL for (int first = 0; first < BYTES / 4; first += 4) {
      const ts_words<4> part = *(const TS_GLOBAL ts_words<4> *)(at + 4 * first);
      TS_UNROLL for (int i = 0; i < 4; ++i) run[first + i] = part[i];
    }
  }
  return run;
}

template <class T, int COUNT> TS_DEVICE void ts_write(char *at, ts_run<T, COUNT> run) {
  if constexpr (COUNT * T::BYTES == 2) {
    *(TS_GLOBAL unsigned short *)at = (unsigned short)run[0];
  } else {
    *(TS_GLOBAL ts_run<T, COUNT> *)at = run;
  }
}

// 16 bytes' worth of elements that lie `stride` bytes apart, at any alignment. Only the first
// `count` are read; the others are unspecified.
template <class T> TS_DEVICE ts_words<4> ts_gather(const char *at, long long stride, int count) {
  constexpr int COUNT = 16 / T::BYTES;
  if (count <= 0) return ts_words<4>{};
  if (count >= COUNT && stride == T::BYTES && (unsigned long long)at % 16 == 0) {
    return ts_read<T, COUNT>(at);
  }
  // The last element is read again rather than branched around, so that all loads overlap.
  ts_run<T, 1> elements[COUNT];
  TS_UNROLL for (int i = 0; i < COUNT; ++i) {
    elements[i] = ts_read<T, 1>(at);
    at += i + 1 < count ? stride : 0;
  }
  return ts_column<T, COUNT>(elements, 0);
}

// ---- Outputs whose type, TS_OUT_..., is a run-time argument

TS_DEVICE int ts_bytes_of(unsigned out) { return out < TS_OUT_F32 ? 2 : 4; }

template <class real> TS_DEVICE real ts_read_as(unsigned out, const char *at) {
  if (ts_bytes_of(out) == 2) {
    const unsigned word = ts_read<ts_f16, 1>(at)[0];
    return out == TS_OUT_F16 ? ts_f16::get(word, 0) : ts_bf16::get(word, 0);
  }
  const unsigned word = ts_read<ts_f32, 1>(at)[0];
  return out == TS_OUT_I32 ? (real)ts_i32::get(word, 0) : (real)ts_f32::get(word, 0);
}

// The word that begins with x[0]; a 16-bit type takes x[1] too.
template <class real> TS_DEVICE unsigned ts_pack_as(unsigned out, const real *x) {
  if constexpr (sizeof(real) == 8) {
    if (out == TS_OUT_I32) return ts_i32::pack(x);
  }
  return out == TS_OUT_F32   ? ts_f32::pack(x)
         : out == TS_OUT_F16 ? ts_f16::pack(x)
                             : ts_bf16::pack(x);
}

template <class real> TS_DEVICE void ts_write_as(unsigned out, char *at, real value) {
  const real pair[2] = {value, 0};
  const ts_words<1> word = {ts_pack_as(out, pair)};
  if (ts_bytes_of(out) == 2) {
    ts_write<ts_f16, 1>(at, word);
  } else {
    ts_write<ts_f32, 1>(at, word);
  }
}
