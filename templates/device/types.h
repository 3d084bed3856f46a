// Element types: `get` reads one element of a word, and `pack` rounds a word's worth.
// Included by common.h.
#pragma once

struct ts_bf16 {
  static constexpr int BYTES = 2, PER_WORD = 2;
  TS_DEVICE float get(unsigned word, int i) {
    return ts_as_float(i ? word & 0xffff0000u : word << 16);
  }
  template <class real> TS_DEVICE unsigned pack(const real *x) { return ts_pack_bf16(x[0], x[1]); }
  // For values with a short mantissa, which f32's range gives bf16 exactly.
  TS_DEVICE unsigned pack_short(const float *x) {
    return ts_pick_bytes(ts_as_bits(x[0]), ts_as_bits(x[1]), 2, 3, 6, 7);
  }
  TS_DEVICE unsigned scale_nibbles(unsigned pair, unsigned scale) {
    return ts_scale_nibbles_bf16(pair, scale);
  }
};

struct ts_f16 {
  static constexpr int BYTES = 2, PER_WORD = 2;
  TS_DEVICE float get(unsigned word, int i) { return ts_unpack_f16(word, i); }
  template <class real> TS_DEVICE unsigned pack(const real *x) { return ts_pack_f16(x[0], x[1]); }
  TS_DEVICE unsigned pack_short(const float *x) { return pack(x); }
  TS_DEVICE unsigned scale_nibbles(unsigned pair, unsigned scale) {
    return ts_scale_nibbles_f16(pair, scale);
  }
};

struct ts_f32 {
  static constexpr int BYTES = 4, PER_WORD = 1;
  TS_DEVICE float get(unsigned word, int) { return ts_as_float(word); }
  template <class real> TS_DEVICE unsigned pack(const real *x) { return ts_as_bits((float)x[0]); }
};

struct ts_i32 {
  static constexpr int BYTES = 4, PER_WORD = 1;
  TS_DEVICE int get(unsigned word, int) { return (int)word; }
  TS_DEVICE unsigned pack(const double *x) {
    return (int)ts_round(ts_saturate(x[0], -2147483648.0, 2147483647.0));
  }
};

struct ts_i8 {
  static constexpr int BYTES = 1, PER_WORD = 4;
  TS_DEVICE float largest() { return 127; }
  TS_DEVICE int get(unsigned word, int i) { return (signed char)(word >> 8 * i); }
  TS_DEVICE unsigned pack(const float *x) {
    unsigned word = 0;
    TS_UNROLL for (int i = 0; i < 4; ++i) {
      word |= ((int)ts_round(ts_saturate(x[i], -128.f, 127.f)) & 255u) << 8 * i;
    }
    return word;
  }
};

// Packing saturates. FNUZ has one NaN, where the others have -0; only OCP's e5m2 has infinities.
template <int MANTISSA, int BIAS, unsigned LARGEST, bool FNUZ> struct ts_float8 {
  static constexpr int BYTES = 1, PER_WORD = 4, SHIFT = 23 - MANTISSA;
  TS_DEVICE float get(unsigned word, int i) {
    const unsigned code = word >> 8 * i & 255, magnitude = code & 127, sign = code >> 7 << 31;
    if (FNUZ ? code == 128 : magnitude > LARGEST) {
      return ts_as_float(!FNUZ && magnitude == 0x7c ? sign | 0x7f800000u : 0x7fc00000u);
    }
    return ts_as_float(sign | magnitude << SHIFT) * ts_as_float((254u - BIAS) << 23);
  }
  TS_DEVICE float largest() { return get(LARGEST, 0); }
  TS_DEVICE unsigned code_of(float x) {
    const unsigned bits = ts_as_bits(ts_abs(x)),
                   nearest = (1u << (SHIFT - 1)) - 1 + (bits >> SHIFT & 1);
    const unsigned normal = ((bits + nearest) >> SHIFT) - ((127u - BIAS) << MANTISSA);
    const unsigned small =
        (unsigned)ts_round(ts_min(ts_abs(x), 1.f) * (1 << (BIAS - 1 + MANTISSA)));
    const unsigned magnitude = bits < (128u - BIAS) << 23 ? small : ts_least(normal, LARGEST);
    if (x != x) return FNUZ ? 128 : 127;
    return FNUZ && !magnitude ? 0 : magnitude | ts_as_bits(x) >> 31 << 7;
  }
  TS_DEVICE unsigned pack(const float *x) {
    return code_of(x[0]) | code_of(x[1]) << 8 | code_of(x[2]) << 16 | code_of(x[3]) << 24;
  }
};

typedef ts_float8<3, 7, 0x7e, false> ts_e4m3;
typedef ts_float8<2, 15, 0x7b, false> ts_e5m2;
typedef ts_float8<3, 8, 0x7f, true> ts_e4m3fnuz;
typedef ts_float8<2, 16, 0x7f, true> ts_e5m2fnuz;

// ---- 4-bit weights. Word w of a chunk holds the w-th pair of each run of eight, with one of the
// two in each half. `pair` gives the two whose nibbles are the lowest.

struct ts_int4 {
  typedef unsigned short Scale;
  template <class T> TS_DEVICE unsigned pair(unsigned word, unsigned scale) {
    return T::scale_nibbles(word, scale);
  }
};

struct ts_mxfp4 {
  typedef unsigned char Scale;
  TS_DEVICE float scale_of(unsigned exponent) {
    return ts_as_float(exponent == 0     ? 0x00400000u
                       : exponent == 255 ? 0x7fc00000u
                                         : exponent << 23);
  }
  // Placed at the bottom of bf16's exponent, e2m1's codes are their values times 2^-126.
  TS_DEVICE unsigned tiny_pair(unsigned word) {
    return (word & 0x00070007u) << 6 | (word & 0x00080008u) << 12;
  }
  template <class T> TS_DEVICE unsigned pair(unsigned word, unsigned exponent) {
    const float scale = scale_of(exponent);
    const unsigned tiny = tiny_pair(word);
    const float values[2] = {ts_bf16::get(tiny, 0) * 0x1p126f * scale,
                             ts_bf16::get(tiny, 1) * 0x1p126f * scale};
    return T::pack_short(values);
  }
};

template <class Weights, class T>
TS_DEVICE ts_words<4> ts_expand(ts_words<4> packed, int run, unsigned scale) {
  ts_words<4> weights;
  TS_UNROLL for (int i = 0; i < 4; ++i) {
    weights[i] = Weights::template pair<T>(packed[i] >> 4 * run, scale);
  }
  return weights;
}

// One of the parts of K in a chunk of 4-bit weights, for an atom that takes one chunk.
template <class Weights, class T>
TS_DEVICE void ts_expand_part(ts_words<4> (&chunks)[1], ts_words<4> packed, int part,
                              unsigned scale) {
  chunks[0] = ts_expand<Weights, T>(packed, part, scale);
}
