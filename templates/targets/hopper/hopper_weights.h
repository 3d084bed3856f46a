// How Hopper expands narrow weights. It multiplies pairs of either 16-bit type, subnormal ones too.
#pragma once

#define TS_DEFINE_PAIR_OPERATION(name, T, instruction)                                             \
  TS_DEVICE unsigned name(T, unsigned x, unsigned y) {                                             \
    asm(instruction " %0, %0, %1;" : "+r"(x) : "r"(y));                                            \
    return x;                                                                                      \
  }
TS_DEFINE_PAIR_OPERATION(ts_subtract_pairs, ts_f16, "sub.rn.f16x2")
TS_DEFINE_PAIR_OPERATION(ts_subtract_pairs, ts_bf16, "sub.rn.bf16x2")
TS_DEFINE_PAIR_OPERATION(ts_multiply_pairs, ts_f16, "mul.rn.f16x2")
TS_DEFINE_PAIR_OPERATION(ts_multiply_pairs, ts_bf16, "mul.rn.bf16x2")

// A power of two whose last bit counts 1, in both halves.
TS_DEVICE unsigned ts_counting_pair(ts_f16) { return 0x64006400u; }
TS_DEVICE unsigned ts_counting_pair(ts_bf16) { return 0x43004300u; }

// (nibble - zero) * scale. The nibble becomes the last bits of that power, which is then taken
// away.
template <class T>
TS_DEVICE unsigned ts_scale_nibbles(T, unsigned word, int run, unsigned scale, unsigned zero) {
  word >>= 4 * run;
  asm("lop3.b32 %0, %0, 0x000f000f, %1, 0xea;" : "+r"(word) : "r"(ts_counting_pair(T())));
  word = ts_subtract_pairs(T(), word, zero * 0x00010001u + ts_counting_pair(T()));
  return ts_multiply_pairs(T(), word, ts_pick_bytes(scale, scale, 0, 1, 0, 1));
}

// Placed at the bottom of bf16's exponent, e2m1's codes are their values times 2^-126.
TS_DEVICE unsigned ts_e2m1_pair(ts_bf16, unsigned word, int run) {
  word >>= 4 * run;
  const unsigned tiny = (word & 0x00070007u) << 6 | (word & 0x00080008u) << 12;
  return ts_multiply_pairs(ts_bf16(), tiny, 0x7e807e80u);
}

// At the bottom of f16's, times 2^-14.
TS_DEVICE unsigned ts_e2m1_pair(ts_f16, unsigned word, int run) {
  word >>= 4 * run;
  const unsigned tiny = (word & 0x00070007u) << 9 | (word & 0x00080008u) << 12;
  return ts_multiply_pairs(ts_f16(), tiny, 0x74007400u);
}

// `scale` is a power of two, which f16 may not hold.
TS_DEVICE unsigned ts_scale_e2m1(ts_bf16, unsigned word, int run, float scale) {
  const unsigned twice = ts_pick_bytes(ts_as_bits(scale), 0, 2, 3, 2, 3);
  return ts_multiply_pairs(ts_bf16(), ts_e2m1_pair(ts_bf16(), word, run), twice);
}

TS_DEVICE unsigned ts_scale_e2m1(ts_f16, unsigned word, int run, float scale) {
  const unsigned pair = ts_scale_e2m1(ts_bf16(), word, run, scale);
  return ts_pack_f16(ts_bf16::get(pair, 0), ts_bf16::get(pair, 1));
}

template <class T> TS_DEVICE unsigned ts_scale_e4m3(T, unsigned word, bool upper, unsigned e8m0) {
  unsigned pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((unsigned short)(word >> 16 * upper)));
  const float scale = ts_e8m0_value(e8m0);
  const float values[2] = {ts_f16::get(pair, 0) * scale, ts_f16::get(pair, 1) * scale};
  return T::pack(values);
}

template <class T>
TS_DEVICE unsigned ts_scale_e2m1_by_e4m3(T, unsigned word, int run, unsigned e4m3) {
  const unsigned twice = ts_scale_e4m3(T(), ts_pick_bytes(e4m3, 0, 0, 0, 0, 0), false, 127);
  return ts_multiply_pairs(T(), ts_e2m1_pair(T(), word, run), twice);
}

#include "weights.h"
