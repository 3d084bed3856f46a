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
};

struct ts_f16 {
  static constexpr int BYTES = 2, PER_WORD = 2;
  TS_DEVICE float get(unsigned word, int i) { return ts_unpack_f16(word, i); }
  template <class real> TS_DEVICE unsigned pack(const real *x) { return ts_pack_f16(x[0], x[1]); }
  TS_DEVICE unsigned pack_short(const float *x) { return pack(x); }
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

// ---- MX types. FORMAT is their number in the scaled matrix instruction, and an element has
// VALUES.

TS_DEVICE float ts_e8m0_value(unsigned e8m0) {
  const float power = ts_as_float(ts_greatest(e8m0 << 23, 0x00400000u));
  return __builtin_fmaf(power, 0, power); // turns 255's infinity into NaN
}

struct ts_mxfp8 : ts_e4m3 {
  static constexpr int FORMAT = 0, VALUES = 1;
};

struct ts_mxfp4 {
  static constexpr int BYTES = 1, PER_WORD = 4, FORMAT = 4, VALUES = 2;
  TS_DEVICE float largest() { return 6; }
  // Eight values of at most 6. The codes lie as far apart as those of floats from 2^22, 2^23 or
  // 2^24.
  TS_DEVICE unsigned pack_pairs(const float *x) {
#ifdef TS_HAS_E2M1_PACKING
    return ts_pack_e2m1(x);
#else
    unsigned word = 0;
    TS_UNROLL for (int i = 0; i < 8; ++i) {
      const unsigned binade = ts_greatest(ts_as_bits(ts_abs(x[i])) >> 23, 127u);
      const unsigned steps = ts_as_bits(ts_abs(x[i]) + ts_as_float((binade + 22) << 23)) & 7;
      word |= ((steps + 2 * (binade - 127)) | ts_as_bits(x[i]) >> 31 << 3) << 4 * i;
    }
    return word;
#endif
  }
};
