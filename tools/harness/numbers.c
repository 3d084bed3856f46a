#include "tools/harness/numbers.h"

#include <float.h>
#include <math.h>

typedef struct format {
  int precision, min_exponent; // both 0 for an integer
  double lowest, highest;
} format;

static const format formats[] = {
    [TS_BF16] = {8, -126, -0x1.fep127, 0x1.fep127},
    [TS_F16] = {11, -14, -65504, 65504},
    [TS_F32] = {24, -126, -FLT_MAX, FLT_MAX},
    [TS_I8] = {0, 0, INT8_MIN, INT8_MAX},
    [TS_I32] = {0, 0, INT32_MIN, INT32_MAX},
    [TS_E4M3] = {4, -6, -448, 448},
    [TS_E5M2] = {3, -14, -57344, 57344},
    [TS_E4M3FNUZ] = {4, -7, -240, 240},
    [TS_E5M2FNUZ] = {3, -15, -57344, 57344},
    [TS_MXFP4] = {2, 0, -6, 6},
    [TS_MXFP8] = {4, -6, -448, 448},
    [TS_E8M0] = {1, -127, 0, 0x1p127},
};

enum { DOUBLE_BIAS = 1023, DOUBLE_FRACTION_BITS = 52 };

bool is_integer_type(ts_type type) {
  return formats[type].precision == 0;
}

// ldexp and ilogb would dominate the time of a check.
static double power_of_two(int exponent) {
  uint64_t bits = (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_FRACTION_BITS;
  double power;
  memcpy(&power, &bits, sizeof power);
  return power;
}

static int exponent_of(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (int)(bits >> DOUBLE_FRACTION_BITS & 0x7ff) - DOUBLE_BIAS;
}

bool type_has_infinity(ts_type type) {
  return formats[type].precision > 4 || type == TS_E5M2;
}

double type_largest(ts_type type) {
  return formats[type].highest;
}

double type_smallest_normal(ts_type type) {
  return power_of_two(formats[type].min_exponent);
}

double type_spacing(ts_type type, double value) {
  const format *f = &formats[type];
  if (!f->precision) return 1;
  int exponent = exponent_of(value);
  return power_of_two((exponent < f->min_exponent ? f->min_exponent : exponent) - f->precision + 1);
}

double round_to_type(ts_type type, double value) {
  const format *f = &formats[type];
  if (fabs(value) <= 2 * f->highest) {
    // Around this addend doubles lie one spacing apart, so the sum rounds where the type would.
    double addend = 0x1.8p52 * type_spacing(type, value);
    value = (value + addend) - addend;
  }
  if (value > f->highest) return f->precision ? INFINITY : f->highest;
  if (value < f->lowest) return f->precision ? -INFINITY : f->lowest;
  return value;
}

static double from_f16(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                     : exponent == 0 ? fraction * 0x1p-24
                                     : (1024 + fraction) * power_of_two(exponent - 25);
  return (1 - 2 * (bits >> 15)) * magnitude;
}

static uint16_t to_f16(double value) {
  int sign = (signbit(value) != 0) << 15, exponent = exponent_of(value);
  if (!isfinite(value)) return (uint16_t)(sign | (isnan(value) ? 0x7e00 : 0x7c00));
  if (exponent < -14) exponent = -14;
  // The leading one of a normal number carries into the exponent.
  return (uint16_t)(sign |
                    (((exponent + 14) << 10) + (int)(fabs(value) * power_of_two(10 - exponent))));
}

static bool is_fp8(ts_type type) {
  return formats[type].precision == 3 || formats[type].precision == 4;
}

static double from_fp8(ts_type type, uint8_t code) {
  const format *f = &formats[type];
  if (code == 0x80 && (type == TS_E4M3FNUZ || type == TS_E5M2FNUZ)) return NAN;
  int one = 1 << (f->precision - 1), exponent = (code & 0x7f) / one, fraction = code % one;
  double magnitude = (exponent ? one + fraction : fraction) *
                     power_of_two(f->min_exponent + (exponent ? exponent : 1) - f->precision);
  if (magnitude > f->highest) magnitude = fraction ? NAN : INFINITY;
  return code & 0x80 ? -magnitude : magnitude;
}

// Zero loses its sign, as FNUZ demands.
static uint8_t to_fp8(ts_type type, double value) {
  const format *f = &formats[type];
  if (isnan(value)) return type == TS_E4M3FNUZ || type == TS_E5M2FNUZ ? 0x80 : 0x7f;
  if (isinf(value)) return value < 0 ? 0xfc : 0x7c;
  int above = exponent_of(value) > f->min_exponent ? exponent_of(value) - f->min_exponent : 0;
  int steps = (int)(fabs(value) / type_spacing(type, value));
  return (uint8_t)((value < 0) << 7 | ((above << (f->precision - 1)) + steps));
}

static const double e2m1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};

static void store_e2m1(uint8_t *pairs, int64_t index, double value) {
  int code = value < 0 ? 8 : 0;
  while (e2m1[code & 7] < fabs(value))
    ++code;
  const int shift = (int)(index % 2 * 4);
  pairs[index / 2] = (uint8_t)((pairs[index / 2] & ~(15 << shift)) | code << shift);
}

double load_element(ts_type type, const void *elements, int64_t index) {
  const uint8_t *bytes = elements;
  if (type == TS_E8M0) return bytes[index] == 255 ? NAN : power_of_two(bytes[index] - 127);
  if (type == TS_MXFP4) {
    const int code = bytes[index / 2] >> index % 2 * 4;
    return code & 8 ? -e2m1[code & 7] : e2m1[code & 7];
  }
  if (type == TS_F32) return ((const float *)elements)[index];
  if (type == TS_I8) return ((const int8_t *)elements)[index];
  if (type == TS_I32) return ((const int32_t *)elements)[index];
  if (is_fp8(type)) return from_fp8(type, bytes[index]);
  uint16_t half = ((const uint16_t *)elements)[index];
  if (type == TS_F16) return from_f16(half);
  uint32_t bits = (uint32_t)half << 16;
  float single;
  memcpy(&single, &bits, sizeof single);
  return single;
}

void store_element(ts_type type, void *elements, int64_t index, double value) {
  float single = (float)value;
  uint32_t bits;
  memcpy(&bits, &single, sizeof bits);
  if (type == TS_F32) ((float *)elements)[index] = single;
  if (type == TS_I8) ((int8_t *)elements)[index] = (int8_t)value;
  if (type == TS_I32) ((int32_t *)elements)[index] = (int32_t)value;
  if (type == TS_F16) ((uint16_t *)elements)[index] = to_f16(value);
  if (is_fp8(type)) ((uint8_t *)elements)[index] = to_fp8(type, value);
  if (type == TS_MXFP4) store_e2m1(elements, index, value);
  if (type == TS_E8M0) ((uint8_t *)elements)[index] = isnan(value) ? 255 : exponent_of(value) + 127;
  if (type == TS_BF16) ((uint16_t *)elements)[index] = (uint16_t)(bits >> 16);
}

// The finaliser of Steele, Lea and Flood's SplitMix64.
uint64_t mix_bits(uint64_t seed, uint64_t value) {
  uint64_t bits = seed + (value + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

uint64_t mix_text(uint64_t seed, const char *text) {
  while (*text)
    seed = mix_bits(seed, (unsigned char)*text++);
  return seed;
}
