// Vector conversions between number formats.
#include <math.h>

#include "tools/sim/isa/lanewise.h"
#include "tools/sim/isa/opcodes.h"

// Toward zero, saturating; NaN gives 0.
INLINE int64_t integer_of(double value, double low, double high) {
  return isnan(value) ? 0 : (int64_t)(value < low ? low : value > high ? high : value);
}

INLINE uint32_t pair_of_integers(float a, float b, double low, double high) {
  return (uint16_t)integer_of(a, low, high) | (uint32_t)integer_of(b, low, high) << 16;
}

INLINE uint64_t pair_of_small(small_format format, uint32_t codes) {
  const float *values = small_format_values(format);
  return bits_of_float(values[codes & 0xff]) | (uint64_t)bits_of_float(values[codes >> 8]) << 32;
}

// clang-format off
#define EIGHT_BIT(X, name)                                                                         \
  X(v_cvt_f32_##name, F32, U32, NONE, NONE, PLAIN,                                                 \
    small_format_values(name##_format(fnuz))[a & 0xff])                                            \
  X(v_cvt_pk_f32_##name, U64, U16, NONE, NONE, PLAIN, pair_of_small(name##_format(fnuz), a))       \
  X(v_cvt_pk_##name##_f32, U16, F32, F32, NONE, KEEPS_HALF,                                        \
    small_of_float(name##_format(fnuz), a) | small_of_float(name##_format(fnuz), b) << 8)

// X(name, result type, types of a, b and c, options, result)
#define CONVERSIONS(X)                                                                             \
  X(v_cvt_f32_i32, F32, I32, NONE, NONE, PLAIN, a)                                                 \
  X(v_cvt_f32_u32, F32, U32, NONE, NONE, PLAIN, a)                                                 \
  X(v_cvt_f32_f16, F32, F16, NONE, NONE, PLAIN, a)                                                 \
  X(v_cvt_hi_f32_f16, F32, U32, NONE, NONE, PLAIN, float_of_half(a >> 16))                         \
  X(v_cvt_f32_f64, F32, F64, NONE, NONE, PLAIN, a)                                                 \
  X(v_cvt_f32_bf16, F32, U16, NONE, NONE, PLAIN, float_of_bf16(a))                                 \
  X(v_cvt_f32_ubyte0, F32, U32, NONE, NONE, PLAIN, a & 0xff)                                       \
  X(v_cvt_f32_ubyte1, F32, U32, NONE, NONE, PLAIN, a >> 8 & 0xff)                                  \
  X(v_cvt_f32_ubyte2, F32, U32, NONE, NONE, PLAIN, a >> 16 & 0xff)                                 \
  X(v_cvt_f32_ubyte3, F32, U32, NONE, NONE, PLAIN, a >> 24)                                        \
  X(v_cvt_off_f32_i4, F32, U32, NONE, NONE, PLAIN, (float)sign_extended(a, 4) / 16)                \
  X(v_cvt_f64_i32, F64, I32, NONE, NONE, PLAIN, a)                                                 \
  X(v_cvt_f64_u32, F64, U32, NONE, NONE, PLAIN, a)                                                 \
  X(v_cvt_f64_f32, F64, F32, NONE, NONE, PLAIN, a)                                                 \
  X(v_cvt_f16_f32, F16, F32, NONE, NONE, PLAIN, a)                                                 \
  X(v_cvt_f16_i16, F16, I16, NONE, NONE, PLAIN, a)                                                 \
  X(v_cvt_f16_u16, F16, U16, NONE, NONE, PLAIN, a)                                                 \
  X(v_cvt_i32_f32, I32, F32, NONE, NONE, PLAIN, integer_of(a, INT32_MIN, INT32_MAX))               \
  X(v_cvt_i32_f64, I32, F64, NONE, NONE, PLAIN, integer_of(a, INT32_MIN, INT32_MAX))               \
  X(v_cvt_u32_f32, U32, F32, NONE, NONE, PLAIN, integer_of(a, 0, UINT32_MAX))                      \
  X(v_cvt_u32_f64, U32, F64, NONE, NONE, PLAIN, integer_of(a, 0, UINT32_MAX))                      \
  X(v_cvt_i16_f16, I16, F16, NONE, NONE, PLAIN, integer_of(a, INT16_MIN, INT16_MAX))               \
  X(v_cvt_u16_f16, U16, F16, NONE, NONE, PLAIN, integer_of(a, 0, UINT16_MAX))                      \
  X(v_cvt_flr_i32_f32, I32, F32, NONE, NONE, PLAIN, integer_of(floorf(a), INT32_MIN, INT32_MAX))   \
  X(v_cvt_rpi_i32_f32, I32, F32, NONE, NONE, PLAIN,                                                \
    integer_of(floor(a + 0.5), INT32_MIN, INT32_MAX))                                              \
  X(v_cvt_pk_bf16_f32, U32, F32, F32, NONE, PLAIN, bf16_of_float(a) | bf16_of_float(b) << 16)      \
  X(v_cvt_pk_f16_f32, U32, F32, F32, NONE, PLAIN, half_of_double(a) | half_of_double(b) << 16)     \
  X(v_cvt_pkrtz_f16_f32, U32, F32, F32, NONE, PLAIN,                                               \
    half_toward_zero(a) | half_toward_zero(b) << 16)                                               \
  X(v_cvt_pk_i16_f32, U32, F32, F32, NONE, PLAIN, pair_of_integers(a, b, INT16_MIN, INT16_MAX))    \
  X(v_cvt_pk_u16_f32, U32, F32, F32, NONE, PLAIN, pair_of_integers(a, b, 0, UINT16_MAX))           \
  X(v_cvt_pk_u8_f32, U32, F32, U32, U32, PLAIN,                                                    \
    (c & ~(0xffu << b % 4 * 8)) | (uint32_t)integer_of(nearbyintf(a), 0, UINT8_MAX) << b % 4 * 8)  \
  EIGHT_BIT(X, fp8)                                                                                \
  EIGHT_BIT(X, bf8)

CONVERSIONS(LANEWISE_FUNCTION)
LANEWISE_FUNCTION(pack_halves, U32, U16, U16, NONE, PLAIN, a | b << 16)

static const opcode rows[] = {
    CONVERSIONS(LANEWISE_ROW)
    ALIAS_ROW(v_pack_b32_f16, pack_halves, U32, F16, F16, NONE, PLAIN)
};
// clang-format on
OPCODE_TABLE(conversion_opcodes, rows);
