#include "small_floats.h"

#include <math.h>

enum { F32_FRACTION_BITS = 23, F32_BIAS = 127 };

const ts_float_format ts_e2m1 = {4, 1, 1, 0x7, 0x7}; // it has no NaN, and saturates instead

const ts_float_format *ts_format_of(ts_type type) {
  return (size_t)type < ts_type_count && ts_types[type].format.bits ? &ts_types[type].format : NULL;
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
