#include "small_floats.h"

#include <math.h>

enum { F32_FRACTION_BITS = 23, F32_BIAS = 127 };

const ts_float_format ts_e2m1 = {4, 1, 1, 0x7, 0x7}; // it has no NaN, and saturates instead

const ts_float_format *ts_format_of(ts_type type) {
  static const ts_float_format formats[] = {
      [TS_BF16] = {16, 7, 127, 0x7f7f, 0x7fc0}, [TS_F16] = {16, 10, 15, 0x7bff, 0x7e00},
      [TS_E4M3] = {8, 3, 7, 0x7e, 0x7f},        [TS_E5M2] = {8, 2, 15, 0x7b, 0x7f},
      [TS_E4M3FNUZ] = {8, 3, 8, 0x7f, 0x80},    [TS_E5M2FNUZ] = {8, 2, 16, 0x7f, 0x80},
  };
  bool known = (size_t)type < sizeof formats / sizeof *formats && formats[type].bits;
  return known ? &formats[type] : NULL;
}

static uint32_t sign_bit(const ts_float_format *format) {
  return 1U << (format->bits - 1);
}

// What a normal number's code lacks of f32's exponent.
static uint32_t rebias(const ts_float_format *format) {
  return (uint32_t)(F32_BIAS - format->bias) << format->fraction_bits;
}

static int subnormal_exponent(const ts_float_format *format) {
  return 1 - format->bias - format->fraction_bits;
}

float ts_decode(const ts_float_format *format, uint32_t code) {
  const uint32_t magnitude = code & (sign_bit(format) - 1), one = 1U << format->fraction_bits;
  if (code == sign_bit(format) && code == format->nan) return NAN;
  uint32_t bits = (magnitude + rebias(format)) << (F32_FRACTION_BITS - format->fraction_bits);
  float value;
  memcpy(&value, &bits, sizeof value);
  if (magnitude < one) value = ldexpf((float)magnitude, subnormal_exponent(format));
  if (magnitude > format->largest) value = magnitude % one ? NAN : INFINITY;
  return code & sign_bit(format) ? -value : value;
}

static uint32_t encode_magnitude(const ts_float_format *format, float magnitude) {
  const int dropped = F32_FRACTION_BITS - format->fraction_bits;
  uint32_t bits;
  memcpy(&bits, &magnitude, sizeof bits);
  if (bits >> F32_FRACTION_BITS <= (uint32_t)(F32_BIAS - format->bias))
    return (uint32_t)rintf(ldexpf(magnitude, -subnormal_exponent(format)));
  bits += (1U << (dropped - 1)) - 1 + (bits >> dropped & 1);
  const uint32_t code = (bits >> dropped) - rebias(format);
  return code < format->largest ? code : format->largest;
}

uint32_t ts_encode(const ts_float_format *format, float value) {
  if (isnan(value)) return format->nan;
  const uint32_t magnitude = encode_magnitude(format, fabsf(value));
  const bool has_sign = magnitude || format->nan != sign_bit(format);
  return signbit(value) && has_sign ? magnitude | sign_bit(format) : magnitude;
}
