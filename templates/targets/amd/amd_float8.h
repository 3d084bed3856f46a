// Packs the target's own 8-bit floats with its instruction, to the codes that types.h computes.
// Include it after a family's header, and before anything packs them.
#pragma once

// The instruction does not saturate, and the median of three would drop a NaN.
TS_DEVICE float ts_within(float x, float largest) {
  return x != x ? x : __builtin_amdgcn_fmed3f(x, -largest, largest);
}

#define TS_DEFINE_PACK_FLOAT8(type, convert)                                                       \
  template <> TS_METHOD unsigned type::pack(const float *x) {                                      \
    const float most = largest();                                                                  \
    const int low = convert(ts_within(x[0], most), ts_within(x[1], most), 0, false);               \
    return convert(ts_within(x[2], most), ts_within(x[3], most), low, true);                       \
  }

#if defined(__gfx942__)
TS_DEFINE_PACK_FLOAT8(ts_e4m3fnuz, __builtin_amdgcn_cvt_pk_fp8_f32)
TS_DEFINE_PACK_FLOAT8(ts_e5m2fnuz, __builtin_amdgcn_cvt_pk_bf8_f32)
#elif defined(__gfx950__) || defined(__GFX12__)
TS_DEFINE_PACK_FLOAT8(ts_e4m3, __builtin_amdgcn_cvt_pk_fp8_f32)
TS_DEFINE_PACK_FLOAT8(ts_e5m2, __builtin_amdgcn_cvt_pk_bf8_f32)
#endif
