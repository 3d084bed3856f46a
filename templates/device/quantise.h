// From floats to 8 bits or an MX type, with the same bits as ts_quantise and ts_quantise_mx.
// Include it after a family's header.
#pragma once

// For values up to this magnitude. No code stands for infinity, nor in i8 for NaN: the scale does.
template <class T> TS_DEVICE float ts_scale_for(float magnitude) {
  if (ts_as_bits(magnitude) >= 0x7f800000u) return ts_as_float(0x7fc00000u);
  return magnitude > 0 ? ts_max(magnitude / T::largest(), 0x1p-126f) : 1;
}

// The same, rounded up to a power of two.
template <class T> TS_DEVICE unsigned ts_e8m0_for(float magnitude) {
  const int bits = ts_as_bits(magnitude);
  const int exponent = (bits - (int)ts_as_bits(T::largest()) + 0x7fffff) >> 23;
  return bits >= 0x7f800000 ? 255 : bits ? ts_greatest(exponent + 127, 0) : 127;
}

// The steps of a correctly rounded division, of which those for the reciprocal are shared. Unless
// the scale may be `ANY`, no value may be far beyond what it was made for.
template <class To, int COUNT, bool ANY = false>
TS_DEVICE ts_run<To, COUNT> ts_quantised(const float *values, float scale) {
  const float size = __builtin_fabsf(scale);
  float boost = size < 0x1p-64f ? 0x1p64f : 1; // or the reciprocal could overflow
  if constexpr (ANY) boost = __builtin_copysignf(size > 0x1p64f ? 0x1p-64f : boost, scale);
  const float divisor = scale * boost, rough = ts_reciprocal(divisor);
  const float reciprocal = __builtin_fmaf(__builtin_fmaf(-divisor, rough, 1), rough, rough);
  float scaled[COUNT];
  TS_UNROLL for (int i = 0; i < COUNT; ++i) {
    const float value = values[i] * boost;
    scaled[i] = value * reciprocal;
    TS_UNROLL for (int turn = 0; turn < 2; ++turn) { // by its excess, which keeps a zero's sign
      const float excess = __builtin_fmaf(scaled[i], divisor, -value);
      scaled[i] = __builtin_fmaf(excess, -reciprocal, scaled[i]);
    }
    if constexpr (ANY) {
      if (scaled[i] != scaled[i]) scaled[i] = value * rough; // the steps met an infinity
      if (To::largest() == ts_i8::largest() && scaled[i] != scaled[i]) scaled[i] = 0;
    }
  }
  return ts_pack<To, COUNT>(scaled);
}

// By a scale from elsewhere, so that values may saturate. In i8, NaN becomes 0.
template <class To, int COUNT>
TS_DEVICE ts_run<To, COUNT> ts_quantised_by_any(const float *values, float scale) {
  return ts_quantised<To, COUNT, true>(values, scale);
}

// Eight values, which in mxfp4 are four elements.
template <class To> TS_DEVICE auto ts_quantised_mx(const float *values, unsigned e8m0) {
  const float factor = ts_as_float((254 - e8m0) << 23);
  float scaled[8];
  TS_UNROLL for (int i = 0; i < 8; ++i) scaled[i] = e8m0 == 255 ? 0 : values[i] * factor;
  if constexpr (To::VALUES == 2) {
    return ts_words<1>{To::pack_pairs(scaled)};
  } else {
    return ts_pack<ts_e4m3, 8>(scaled);
  }
}
