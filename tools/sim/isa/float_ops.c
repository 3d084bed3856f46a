// Vector floating-point arithmetic.
#include <float.h>
#include <math.h>

#include "tools/sim/isa/lanewise.h"
#include "tools/sim/isa/opcodes.h"

#define TURN 6.283185307179586476925 // v_sin and v_cos take whole turns

// A NaN loses against a number, and -0 is below +0.
#define SMALLER(a, b) ((b) != (b) || (a) < (b) || ((a) == (b) && signbit(a)) ? (a) : (b))
#define LARGER(a, b) ((b) != (b) || (a) > (b) || ((a) == (b) && !signbit(a)) ? (a) : (b))

INLINE double smaller(double a, double b) {
  return SMALLER(a, b);
}
INLINE double larger(double a, double b) {
  return LARGER(a, b);
}
INLINE double smallest(double a, double b, double c) {
  return smaller(smaller(a, b), c);
}
INLINE double largest(double a, double b, double c) {
  return larger(larger(a, b), c);
}
INLINE bool any_nan(double a, double b, double c) {
  return isnan(a) || isnan(b) || isnan(c);
}

// For these two, a NaN wins.
INLINE double minimum(double a, double b) {
  return any_nan(a, b, 0) ? NAN : smaller(a, b);
}
INLINE double maximum(double a, double b) {
  return any_nan(a, b, 0) ? NAN : larger(a, b);
}

INLINE double median(double a, double b, double c) {
  return any_nan(a, b, c) ? smallest(a, b, c) : larger(smaller(a, b), smaller(larger(a, b), c));
}

// The f32 transcendentals and unfused multiply-adds never see or give denormals.
INLINE float flushed(float value) {
  return fabsf(value) < FLT_MIN ? copysignf(0, value) : value;
}

INLINE double fraction(double value, double below_one) {
  double part = value - floor(value);
  return part > below_one ? below_one : part;
}

INLINE double mantissa_of(double value) {
  int exponent;
  return frexp(value, &exponent);
}

INLINE int exponent_of(double value) {
  int exponent = 0;
  if (isfinite(value)) frexp(value, &exponent);
  return exponent;
}

INLINE float dot_of_halves(uint32_t a, uint32_t b, float c) {
  return (float)((double)float_of_half(a) * float_of_half(b) +
                 (double)float_of_half(a >> 16) * float_of_half(b >> 16) + c);
}

INLINE float dot_of_bf16(uint32_t a, uint32_t b, float c) {
  return (float)((double)float_of_bf16(a) * float_of_bf16(b) +
                 (double)float_of_bf16(a >> 16) * float_of_bf16(b >> 16) + c);
}

INLINE float dot_of_8(small_format of_a, uint32_t a, small_format of_b, uint32_t b, float c) {
  double sum = c;
  for (int at = 0; at < 32; at += 8)
    sum += small_format_values(of_a)[a >> at & 0xff] * small_format_values(of_b)[b >> at & 0xff];
  return (float)sum;
}

// clang-format off
// `f` is the suffix of the C library's functions for the type.
#define FOR_EVERY_WIDTH(X, suffix, T, f, below_one)                                                \
  X(v_add_##suffix, T, T, T, NONE, PLAIN, a + b)                                                   \
  X(v_mul_##suffix, T, T, T, NONE, PLAIN, a * b)                                                   \
  X(v_min_##suffix, T, T, T, NONE, PLAIN, SMALLER(a, b))                                           \
  X(v_max_##suffix, T, T, T, NONE, PLAIN, LARGER(a, b))                                            \
  X(v_minimum_##suffix, T, T, T, NONE, PLAIN, minimum(a, b))                                       \
  X(v_maximum_##suffix, T, T, T, NONE, PLAIN, maximum(a, b))                                       \
  X(v_floor_##suffix, T, T, NONE, NONE, PLAIN, floor##f(a))                                        \
  X(v_ceil_##suffix, T, T, NONE, NONE, PLAIN, ceil##f(a))                                          \
  X(v_trunc_##suffix, T, T, NONE, NONE, PLAIN, trunc##f(a))                                        \
  X(v_rndne_##suffix, T, T, NONE, NONE, PLAIN, nearbyint##f(a))                                    \
  X(v_fract_##suffix, T, T, NONE, NONE, PLAIN, fraction(a, below_one))                             \
  X(v_frexp_mant_##suffix, T, T, NONE, NONE, PLAIN, mantissa_of(a))

#define FOR_NARROW_WIDTHS(X, suffix, T, three, flush)                                              \
  X(v_sub_##suffix, T, T, T, NONE, PLAIN, a - b)                                                   \
  X(v_subrev_##suffix, T, T, T, NONE, PLAIN, b - a)                                                \
  X(v_min3_##suffix, T, T, T, T, three, smallest(a, b, c))                                         \
  X(v_max3_##suffix, T, T, T, T, three, largest(a, b, c))                                          \
  X(v_med3_##suffix, T, T, T, T, three, median(a, b, c))                                           \
  X(v_minmax_##suffix, T, T, T, T, PLAIN, larger(smaller(a, b), c))                                \
  X(v_maxmin_##suffix, T, T, T, T, PLAIN, smaller(larger(a, b), c))                                \
  X(v_minimum3_##suffix, T, T, T, T, PLAIN, minimum(minimum(a, b), c))                             \
  X(v_maximum3_##suffix, T, T, T, T, PLAIN, maximum(maximum(a, b), c))                             \
  X(v_minimummaximum_##suffix, T, T, T, T, PLAIN, maximum(minimum(a, b), c))                       \
  X(v_maximumminimum_##suffix, T, T, T, T, PLAIN, minimum(maximum(a, b), c))                       \
  X(v_rcp_##suffix, T, T, NONE, NONE, PLAIN, flush(1 / flush(a)))                                  \
  X(v_sqrt_##suffix, T, T, NONE, NONE, PLAIN, sqrt((double)flush(a)))                              \
  X(v_rsq_##suffix, T, T, NONE, NONE, PLAIN, 1 / sqrt((double)flush(a)))                           \
  X(v_exp_##suffix, T, T, NONE, NONE, PLAIN, flush(exp2(a)))                                       \
  X(v_log_##suffix, T, T, NONE, NONE, PLAIN, log2((double)flush(a)))                               \
  X(v_sin_##suffix, T, T, NONE, NONE, PLAIN, sin(TURN * fmod(a, 1)))                               \
  X(v_cos_##suffix, T, T, NONE, NONE, PLAIN, cos(TURN * fmod(a, 1)))

// Compilers use v_div_scale, v_div_fmas and v_div_fixup only together, to divide with correct
// rounding. So nothing is scaled here, and the last step divides.
#define DIVISION(X, suffix, T, f)                                                                  \
  X(v_div_scale_##suffix, T, T, T, T, CARRIES, a)                                                  \
  X(v_div_fmas_##suffix, T, T, T, T, PLAIN, fma##f(a, b, c))                                       \
  X(v_div_fixup_##suffix, T, T, T, T, PLAIN, c / b)

// X(name, result type, types of a, b and c, options, result)
#define FLOAT_OPS(X)                                                                               \
  FOR_EVERY_WIDTH(X, f16, F16, , 1 - 0x1p-11)                                                      \
  FOR_EVERY_WIDTH(X, f32, F32, f, 1 - 0x1p-24)                                                     \
  FOR_EVERY_WIDTH(X, f64, F64, , 1 - 0x1p-53)                                                      \
  FOR_NARROW_WIDTHS(X, f16, F16, KEEPS_HALF, )                                                     \
  FOR_NARROW_WIDTHS(X, f32, F32, PLAIN, flushed)                                                   \
  DIVISION(X, f32, F32, f)                                                                         \
  DIVISION(X, f64, F64, )                                                                          \
  X(v_div_fixup_f16, F16, F16, F16, F16, KEEPS_HALF, c / b)                                        \
  X(v_fma_f16, F16, F16, F16, F16, KEEPS_HALF, a * b + c)                                          \
  X(v_fma_f32, F32, F32, F32, F32, PLAIN, fmaf(a, b, c))                                           \
  X(v_fma_f64, F64, F64, F64, F64, PLAIN, fma(a, b, c))                                            \
  X(v_mad_f32, F32, F32, F32, F32, PLAIN, flushed(flushed(flushed(a) * flushed(b)) + flushed(c)))  \
  X(v_mul_legacy_f32, F32, F32, F32, NONE, PLAIN, a == 0 || b == 0 ? 0 : a * b)                    \
  X(v_fma_legacy_f32, F32, F32, F32, F32, PLAIN, a == 0 || b == 0 ? c : fmaf(a, b, c))             \
  X(v_rcp_f64, F64, F64, NONE, NONE, PLAIN, 1 / a)                                                 \
  X(v_sqrt_f64, F64, F64, NONE, NONE, PLAIN, sqrt(a))                                              \
  X(v_rsq_f64, F64, F64, NONE, NONE, PLAIN, 1 / sqrt(a))                                           \
  X(v_ldexp_f16, F16, F16, I16, NONE, PLAIN, ldexp(a, b))                                          \
  X(v_ldexp_f32, F32, F32, I32, NONE, PLAIN, ldexpf(a, b))                                         \
  X(v_ldexp_f64, F64, F64, I32, NONE, PLAIN, ldexp(a, b))                                          \
  X(v_frexp_exp_i16_f16, I16, F16, NONE, NONE, PLAIN, exponent_of(a))                              \
  X(v_frexp_exp_i32_f32, I32, F32, NONE, NONE, PLAIN, exponent_of(a))                              \
  X(v_frexp_exp_i32_f64, I32, F64, NONE, NONE, PLAIN, exponent_of(a))                              \
  X(v_dot4_f32_fp8_fp8, F32, U32, U32, F32, PLAIN, dot_of_8(FORMAT_E4M3, a, FORMAT_E4M3, b, c))    \
  X(v_dot4_f32_fp8_bf8, F32, U32, U32, F32, PLAIN, dot_of_8(FORMAT_E4M3, a, FORMAT_E5M2, b, c))    \
  X(v_dot4_f32_bf8_fp8, F32, U32, U32, F32, PLAIN, dot_of_8(FORMAT_E5M2, a, FORMAT_E4M3, b, c))    \
  X(v_dot4_f32_bf8_bf8, F32, U32, U32, F32, PLAIN, dot_of_8(FORMAT_E5M2, a, FORMAT_E5M2, b, c))    \
  X(v_dot2_f16_f16, F16, U32, U32, F16, TAKES_PAIRS, dot_of_halves(a, b, (float)c))                \
  X(v_dot2_f32_f16, F32, U32, U32, F32, TAKES_PAIRS, dot_of_halves(a, b, c))                       \
  X(v_dot2_f32_bf16, F32, U32, U32, F32, TAKES_PAIRS, dot_of_bf16(a, b, c))

FLOAT_OPS(LANEWISE_FUNCTION)
LANEWISE_FUNCTION(fma_to_half, F16, F32, F32, F32, PLAIN, fmaf(a, b, c))

#define MIXED_ROW(name, function, D, options, half)                                                \
  LANEWISE_OPCODE(#name, lanewise_execute_mixed,                                                   \
                  ACCEPT(SIGN) | ACCEPT(CLAMP) | ACCEPT(OP_SEL) | ACCEPT(OP_SEL_HI), function, D,  \
                  F32, F32, F32, options, half)

static const opcode rows[] = {
    FLOAT_OPS(LANEWISE_ROW)
    ALIAS_ROW(v_fmac_f32, v_fma_f32, F32, F32, F32, F32, ACCUMULATES)
    ALIAS_ROW(v_fmac_f64, v_fma_f64, F64, F64, F64, F64, ACCUMULATES)
    ALIAS_ROW(v_fmamk_f32, v_fma_f32, F32, F32, F32, F32, PLAIN)
    ALIAS_ROW(v_fmaak_f32, v_fma_f32, F32, F32, F32, F32, PLAIN)
    ALIAS_ROW(v_fmac_f16, v_fma_f16, F16, F16, F16, F16, ACCUMULATES)
    ALIAS_ROW(v_fmamk_f16, v_fma_f16, F16, F16, F16, F16, PLAIN)
    ALIAS_ROW(v_fmaak_f16, v_fma_f16, F16, F16, F16, F16, PLAIN)
    ALIAS_ROW(v_fmac_legacy_f32, v_fma_legacy_f32, F32, F32, F32, F32, ACCUMULATES)
    ALIAS_ROW(v_mac_f32, v_mad_f32, F32, F32, F32, F32, ACCUMULATES)
    ALIAS_ROW(v_madmk_f32, v_mad_f32, F32, F32, F32, F32, PLAIN)
    ALIAS_ROW(v_madak_f32, v_mad_f32, F32, F32, F32, F32, PLAIN)
    ALIAS_ROW(v_fma_legacy_f16, v_fma_f16, F16, F16, F16, F16, PLAIN)
    ALIAS_ROW(v_rcp_iflag_f32, v_rcp_f32, F32, F32, NONE, NONE, PLAIN)
    ALIAS_ROW(v_dot2c_f32_f16, v_dot2_f32_f16, F32, U32, U32, F32, ACCUMULATES | TAKES_PAIRS)
    ALIAS_ROW(v_dot2c_f32_bf16, v_dot2_f32_bf16, F32, U32, U32, F32, ACCUMULATES | TAKES_PAIRS)
    PACKED_ROW(v_pk_add_f16, v_add_f16, F16, F16, NONE, PLAIN)
    PACKED_ROW(v_pk_mul_f16, v_mul_f16, F16, F16, NONE, PLAIN)
    PACKED_ROW(v_pk_fma_f16, v_fma_f16, F16, F16, F16, PLAIN)
    PACKED_ROW(v_pk_min_f16, v_min_f16, F16, F16, NONE, PLAIN)
    PACKED_ROW(v_pk_max_f16, v_max_f16, F16, F16, NONE, PLAIN)
    PACKED_ROW(v_pk_fmac_f16, v_fma_f16, F16, F16, F16, ACCUMULATES | TAKES_PAIRS)
    PACKED_ROW(v_pk_minimum_f16, v_minimum_f16, F16, F16, NONE, PLAIN)
    PACKED_ROW(v_pk_maximum_f16, v_maximum_f16, F16, F16, NONE, PLAIN)
    PACKED_ROW(v_pk_add_f32, v_add_f32, F32, F32, NONE, PLAIN)
    PACKED_ROW(v_pk_mul_f32, v_mul_f32, F32, F32, NONE, PLAIN)
    PACKED_ROW(v_pk_fma_f32, v_fma_f32, F32, F32, F32, PLAIN)
    MIXED_ROW(v_fma_mix_f32, v_fma_f32, F32, PLAIN, 0)
    MIXED_ROW(v_fma_mixlo_f16, fma_to_half, F16, KEEPS_HALF, 0)
    MIXED_ROW(v_fma_mixhi_f16, fma_to_half, F16, KEEPS_HALF, 1)
};
// clang-format on
OPCODE_TABLE(float_opcodes, rows);
