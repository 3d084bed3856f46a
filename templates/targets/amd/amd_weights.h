// How AMD's families expand narrow weights. What a chunk's runs have in common is written for each
// of them, and compiled once.
#pragma once

typedef ts_vector<float, 2> ts_floats;
typedef ts_vector<_Float16, 2> ts_halves;

// ---- int4: (nibble - zero) * scale

// nibble - zero. The nibble becomes the last bits of 1024, or those above them of 64, which is then
// taken away.
TS_DEVICE ts_halves ts_nibble_steps(unsigned word, int run, unsigned zero) {
  const int up = run % 2 * 4;
  const unsigned power = up ? 0x54005400u : 0x64006400u;
  const unsigned nibbles = (word >> run / 2 * 8 & 0x000f000fu << up) | ts_hidden(power);
  return __builtin_bit_cast(ts_halves, nibbles) -
         __builtin_bit_cast(ts_halves, (zero << up) * 0x00010001u | power);
}

TS_DEVICE unsigned ts_scale_nibbles(ts_f16, unsigned word, int run, unsigned scale, unsigned zero) {
  return __builtin_bit_cast(unsigned, ts_nibble_steps(word, run, zero) *
                                          __builtin_bit_cast(ts_halves, scale).xx);
}

// A run's two nibbles as floats, times TS_NIBBLE_UNIT. As fp8, the lowest 16 codes are evenly
// spaced.
#if defined(__gfx942__) || defined(__gfx950__)
#ifdef __gfx942__
constexpr float TS_NIBBLE_UNIT = 0x1p-10f;
#else
constexpr float TS_NIBBLE_UNIT = 0x1p-9f;
#endif
TS_DEVICE ts_floats ts_nibble_floats(unsigned word, int run) {
  const unsigned bytes = ts_pick_bytes(word, word, 0, 2, 1, 3) >> run % 2 * 4 & 0x0f0f0f0fu;
  return run / 2 ? __builtin_amdgcn_cvt_pk_f32_fp8(bytes, true)
                 : __builtin_amdgcn_cvt_pk_f32_fp8(bytes, false);
}
#else
constexpr float TS_NIBBLE_UNIT = 1;
TS_DEVICE ts_floats ts_nibble_floats(unsigned word, int run) {
  const unsigned bytes = ts_hidden(word >> run % 2 * 4 & 0x0f0f0f0fu) >> run / 2 * 8;
  return {(float)(bytes & 255), (float)(bytes >> 16 & 255)};
}
#endif

// The product has 12 bits. Before gfx950 nothing rounds it to the 8 of bf16, so it is added to 2^16
// times itself, which does, and that is taken away again.
TS_DEVICE unsigned ts_scale_nibbles(ts_bf16, unsigned word, int run, unsigned scale,
                                    unsigned zero) {
  const float factor = ts_as_float(scale << 16) / TS_NIBBLE_UNIT;
#ifdef __gfx950__
  const ts_floats exact = ts_nibble_floats(word, run) * factor - zero * TS_NIBBLE_UNIT * factor;
  return ts_pack_bf16(exact[0], exact[1]);
#else
  const float above = factor * 0x1p16f, both = above + factor;
#if TS_WAVE_LANES == 32 // an FMA widens a half for nothing, and none takes a pair
  const ts_halves steps = ts_hidden(ts_nibble_steps(word, run, zero));
  ts_floats rounded;
  TS_UNROLL for (int i = 0; i < 2; ++i) {
    rounded[i] = __builtin_fmaf(steps[i], -above, __builtin_fmaf(steps[i], both, 0));
  }
#else
  const ts_floats steps = ts_nibble_floats(word, run) - zero * TS_NIBBLE_UNIT;
  const ts_floats rounded = ts_hidden(steps * both) - steps * above;
#endif
  return ts_pick_bytes(ts_as_bits(rounded[0]), ts_as_bits(rounded[1]), 2, 3, 6, 7);
#endif
}

// ---- e4m3

#ifdef __gfx950__
#define TS_DEFINE_CONVERSIONS(T, name)                                                             \
  TS_DEVICE unsigned ts_scale_e4m3(T, unsigned word, bool upper, unsigned e8m0) {                  \
    const float scale = ts_as_float(e8m0 << 23);                                                   \
    return __builtin_bit_cast(                                                                     \
        unsigned, upper ? __builtin_amdgcn_cvt_scalef32_pk_##name##_fp8(word, scale, true)         \
                        : __builtin_amdgcn_cvt_scalef32_pk_##name##_fp8(word, scale, false));      \
  }                                                                                                \
  template <int BYTE> TS_DEVICE unsigned ts_convert_byte(T, unsigned word, float scale) {          \
    return __builtin_bit_cast(unsigned,                                                            \
                              __builtin_amdgcn_cvt_scalef32_pk_##name##_fp4(word, scale, BYTE));   \
  }
TS_DEFINE_CONVERSIONS(ts_bf16, bf16)
TS_DEFINE_CONVERSIONS(ts_f16, f16)

// Only the scale's exponent counts.
template <class T> TS_DEVICE ts_words<4> ts_convert_e2m1(T, unsigned word, float scale) {
  return {ts_convert_byte<0>(T(), word, scale), ts_convert_byte<1>(T(), word, scale),
          ts_convert_byte<2>(T(), word, scale), ts_convert_byte<3>(T(), word, scale)};
}

// The scaled matrix instruction reads only the first half of a 4-bit operand.
TS_DEVICE ts_vector<int, 8> ts_mx_operand(ts_words<4> low, ts_words<4> high = {}) {
  return ts_joined(low, high);
}

// The sums tell the instruction's shape. It takes the byte that has A's scale only as a constant.
template <class B, class A, int BYTE = 0, class Sums>
TS_DEVICE Sums ts_multiply_mx(ts_vector<int, 8> b, ts_vector<int, 8> a, Sums sums, unsigned b_scale,
                              unsigned a_scales, int byte) {
  if constexpr (BYTE < 3) {
    if (byte > BYTE) return ts_multiply_mx<B, A, BYTE + 1>(b, a, sums, b_scale, a_scales, byte);
  }
  if constexpr (sizeof sums == 16) {
    return __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(b, a, sums, B::FORMAT, A::FORMAT, 0,
                                                            b_scale, BYTE, a_scales);
  } else {
    return __builtin_amdgcn_mfma_scale_f32_32x32x64_f8f6f4(b, a, sums, B::FORMAT, A::FORMAT, 0,
                                                           b_scale, BYTE, a_scales);
  }
}
#else
// One bit further down, an e4m3 code is an f16 of 2^-8 times its value. Only NaN carries into the
// gap.
template <class T> TS_DEVICE unsigned ts_scale_e4m3(T, unsigned word, bool upper, unsigned e8m0) {
  const unsigned high_bytes = ts_pick_bytes(word, word, 12, 2 * upper, 12, 2 * upper + 1);
  const auto shifted = __builtin_bit_cast(ts_vector<short, 2>, high_bytes) >> (short)1;
  unsigned pair = __builtin_bit_cast(unsigned, shifted) & 0xbf80bf80u;
  pair |= (pair + 0x00800080u) & 0x40004000u;
  pair = __builtin_bit_cast(unsigned, __builtin_bit_cast(ts_halves, pair) * (_Float16)256);
  const float scale = ts_e8m0_value(e8m0);
  const float values[2] = {ts_f16::get(pair, 0) * scale, ts_f16::get(pair, 1) * scale};
  return T::pack_short(values);
}
#endif

// ---- e2m1 times any scale

// The eight magnitudes are scaled once. One instruction then looks up a byte for four weights.
template <class T> TS_DEVICE unsigned ts_scale_e2m1(T, unsigned word, int run, float scale) {
  const float values[8] = {0 * scale, 0.5f * scale, scale,     1.5f * scale,
                           2 * scale, 3 * scale,    4 * scale, 6 * scale};
  unsigned pairs[4], planes[2];
  TS_UNROLL for (int i = 0; i < 4; ++i) pairs[i] = T::pack_short(values + 2 * i);
  const unsigned magnitudes = word >> run % 2 * 4 & 0x07070707u;
  TS_UNROLL for (int byte = 0; byte < 2; ++byte) {
    planes[byte] = __builtin_amdgcn_perm(
        ts_pick_bytes(pairs[2], pairs[3], byte, byte + 2, byte + 4, byte + 6),
        ts_pick_bytes(pairs[0], pairs[1], byte, byte + 2, byte + 4, byte + 6), magnitudes);
  }
  const int first = run / 2;
  const unsigned signs = word << (4 - run % 2 * 4) & 0x80808080u;
  return ts_pick_bytes(planes[0], planes[1] | signs, first, first + 4, first + 2, first + 6);
}

// A scale for each 16 would not pay for such a table.
template <class T>
TS_DEVICE unsigned ts_scale_e2m1_by_e4m3(T, unsigned word, int run, unsigned e4m3) {
  const auto scale = __builtin_bit_cast(ts_halves, ts_scale_e4m3(ts_f16(), e4m3, false, 127));
#ifdef __gfx950__
  const ts_floats firsts = run / 2 ? __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(word, 1, 1)
                                   : __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(word, 1, 0);
  const ts_floats seconds = run / 2 ? __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(word, 1, 3)
                                    : __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(word, 1, 2);
  const float values[2] = {(firsts * (float)scale[0])[run % 2],
                           (seconds * (float)scale[0])[run % 2]};
#else
  // In f16, e2m1's values have only an upper byte.
  const unsigned bytes =
      __builtin_amdgcn_perm(0x46444240, 0x3e3c3800, word >> run % 2 * 4 & 0x07070707u) |
      (word << (4 - run % 2 * 4) & 0x80808080u);
  const unsigned pair = ts_pick_bytes(bytes, bytes, 12, run / 2, 12, run / 2 + 2);
  const ts_halves scaled = __builtin_bit_cast(ts_halves, pair) * scale.xx;
  const float values[2] = {scaled[0], scaled[1]};
#endif
  return T::pack_short(values);
}

#include "weights.h"

#if TS_WAVE_LANES == 32
// On RDNA3, each half of the wave expands one of the two chunks.
template <class Weights, class T>
TS_DEVICE void ts_expand_part(ts_words<4> (&chunks)[2], ts_words<4> packed, int part,
                              unsigned entry) {
  const int run = 2 * part | (unsigned)ts_thread() / 16 % 2;
  ts_share_halves(chunks, Weights::template expand<T>(packed, run, entry));
}
#endif
