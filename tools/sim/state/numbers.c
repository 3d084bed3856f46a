#include "tools/sim/state/numbers.h"

#include <math.h>
#include <pthread.h>

typedef struct format_shape {
  int bits, mantissa_bits, bias;
  uint32_t largest; // the code of the largest finite value
  bool has_infinity, fnuz;
} format_shape;

static const format_shape shapes[SMALL_FORMAT_COUNT] = {
    [FORMAT_E4M3] = {8, 3, 7, 0x7e, false, false},
    [FORMAT_E5M2] = {8, 2, 15, 0x7b, true, false},
    [FORMAT_E2M3] = {6, 3, 1, 0x1f, false, false},
    [FORMAT_E3M2] = {6, 2, 3, 0x1f, false, false},
    [FORMAT_E2M1] = {4, 1, 1, 0x7, false, false},
    [FORMAT_E4M3_FNUZ] = {8, 3, 8, 0x7f, false, true},
    [FORMAT_E5M2_FNUZ] = {8, 2, 16, 0x7f, false, true},
};

// The code of the nearest magnitude, as if the exponent had no upper limit.
static uint32_t round_magnitude(double value, int mantissa_bits, int bias) {
  uint64_t bits = bits_of_double(fabs(value));
  int exponent = (int)(bits >> 52) - 1023 + bias;
  int dropped = 52 - mantissa_bits + (exponent < 1 ? 1 - exponent : 0);
  if (dropped > 54) return 0;
  uint64_t mantissa = (bits & ((1ull << 52) - 1)) | 1ull << 52;
  mantissa += (1ull << (dropped - 1)) - 1 + (mantissa >> dropped & 1);
  return (uint32_t)(mantissa >> dropped) +
         ((uint32_t)(exponent < 1 ? 0 : exponent - 1) << mantissa_bits);
}

uint32_t half_of_double(double value) {
  uint32_t sign = signbit(value) ? 0x8000 : 0, code = round_magnitude(value, 10, 15);
  return sign | (isnan(value) ? 0x7e00 : code < 0x7c00 ? code : 0x7c00);
}

uint32_t half_toward_zero(float value) {
  uint32_t nearest = half_of_double(value);
  return nearest - (fabsf(float_of_half(nearest)) > fabsf(value));
}

static float decode(const format_shape *shape, uint32_t code) {
  uint32_t sign = 1u << (shape->bits - 1), magnitude = code & (sign - 1);
  int exponent = (int)(magnitude >> shape->mantissa_bits);
  uint32_t mantissa = magnitude & ((1u << shape->mantissa_bits) - 1);
  float value = ldexpf((float)(mantissa | (exponent ? 1u << shape->mantissa_bits : 0)),
                       (exponent ? exponent : 1) - shape->bias - shape->mantissa_bits);
  if (magnitude > shape->largest) value = shape->has_infinity && !mantissa ? INFINITY : NAN;
  if (shape->fnuz && code == sign) value = NAN;
  return code & sign ? -value : value;
}

static float values[SMALL_FORMAT_COUNT][256];

static void fill_values(void) {
  for (int format = 0; format < SMALL_FORMAT_COUNT; format++)
    for (uint32_t code = 0; code < 1u << shapes[format].bits; code++)
      values[format][code] = decode(&shapes[format], code);
}

int small_format_bits(small_format format) {
  return shapes[format].bits;
}

const float *small_format_values(small_format format) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, fill_values);
  return values[format];
}

uint32_t small_of_float(small_format format, double value) {
  const format_shape *shape = &shapes[format];
  uint32_t sign = signbit(value) ? 1u << (shape->bits - 1) : 0;
  uint32_t code = round_magnitude(value, shape->mantissa_bits, shape->bias);
  if (code <= shape->largest) return shape->fnuz && !code ? 0 : sign | code;
  if (shape->fnuz) return 0x80;
  if (shape->bits < 8) return sign | shape->largest;
  return sign | (shape->has_infinity && !isnan(value) ? shape->largest + 1 : 0x7f);
}
