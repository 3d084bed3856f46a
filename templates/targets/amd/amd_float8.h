// Packs the target's own 8-bit floats with its instruction, to the codes that types.h computes.
// Include it after rows.h, and before anything packs them.
#pragma once

// The instruction does not saturate, and the median of three drops a NaN.
template <bool KEEPS_NAN> TS_DEVICE float ts_within(float x, float largest) {
  return KEEPS_NAN && x != x ? x : __builtin_amdgcn_fmed3f(x, -largest, largest);
}

#define TS_PACK_FLOAT8(convert, within)                                                            \
  convert(within(x[2], largest()), within(x[3], largest()),                                        \
          convert(within(x[0], largest()), within(x[1], largest()), 0, false), true)

#define TS_DEFINE_PACK_FLOAT8(type, convert)                                                       \
  template <> TS_METHOD unsigned type::pack(const float *x) {                                      \
    return TS_PACK_FLOAT8(convert, ts_within<true>);                                               \
  }                                                                                                \
  template <> struct ts_in_range<type> : type {                                                    \
    TS_DEVICE unsigned pack(const float *x) { return TS_PACK_FLOAT8(convert, ts_within<false>); }  \
  };

#if defined(__gfx942__)
TS_DEFINE_PACK_FLOAT8(ts_e4m3fnuz, __builtin_amdgcn_cvt_pk_fp8_f32)
TS_DEFINE_PACK_FLOAT8(ts_e5m2fnuz, __builtin_amdgcn_cvt_pk_bf8_f32)
#elif defined(__gfx950__) || defined(__GFX12__)
TS_DEFINE_PACK_FLOAT8(ts_e4m3, __builtin_amdgcn_cvt_pk_fp8_f32)
TS_DEFINE_PACK_FLOAT8(ts_e5m2, __builtin_amdgcn_cvt_pk_bf8_f32)
#endif
