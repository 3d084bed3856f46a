// The 16-bit and 8-bit formats, on every code.
#include <math.h>

#include "tests/sim/support/kernels.h"
#include "tools/sim/state/numbers.h"

__extension__ typedef _Float16 host_half;

static uint32_t host_code(double value) {
  host_half half = (host_half)value;
  uint16_t code;
  memcpy(&code, &half, sizeof code);
  return code;
}

TEST(halves_agree_with_the_compiler) {
  for (uint32_t code = 0; code < 0x10000; code++) {
    double value = float_of_half(code);
    assert_int_equal(isnan(value) != 0, (code & 0x7fff) > 0x7c00);
    if (!isfinite(value)) continue;
    assert_int_equal(host_code(value), code);
    double next = (code & 0x7fff) == 0x7bff ? copysign(65536, value) : float_of_half(code + 1);
    double tie = (value + next) / 2;
    const double nearby[] = {value,       tie,         nextafter(tie, 0), nextafter(tie, 2 * tie),
                             value * 1e9, value * 1e-9};
    for (size_t i = 0; i < COUNT(nearby); i++)
      assert_int_equal(half_of_double(nearby[i]), host_code(nearby[i]));
  }
}

TEST(small_formats_have_their_published_ranges) {
  static const struct {
    small_format format;
    float smallest, largest;
    int nans, infinities;
  } ranges[] = {{FORMAT_E4M3, 0x1p-9f, 448, 2, 0},
                {FORMAT_E5M2, 0x1p-16f, 57344, 6, 2},
                {FORMAT_E4M3_FNUZ, 0x1p-10f, 240, 1, 0},
                {FORMAT_E5M2_FNUZ, 0x1p-17f, 57344, 1, 0},
                {FORMAT_E2M3, 0.125f, 7.5f, 0, 0},
                {FORMAT_E3M2, 0.0625f, 28, 0, 0},
                {FORMAT_E2M1, 0.5f, 6, 0, 0}};
  for (size_t i = 0; i < COUNT(ranges); i++) {
    const float *values = small_format_values(ranges[i].format);
    float largest = 0;
    int nans = 0, infinities = 0;
    for (int code = 0; code < 1 << small_format_bits(ranges[i].format); code++) {
      nans += isnan(values[code]) != 0;
      infinities += isinf(values[code]) != 0;
      if (isfinite(values[code])) largest = fmaxf(largest, values[code]);
    }
    assert_true(values[1] == ranges[i].smallest && largest == ranges[i].largest);
    assert_true(nans == ranges[i].nans && infinities == ranges[i].infinities);
  }
}

TEST(eight_bit_formats_round_to_nearest_even) {
  const small_format formats[] = {FORMAT_E4M3, FORMAT_E5M2, FORMAT_E4M3_FNUZ, FORMAT_E5M2_FNUZ};
  for (size_t i = 0; i < COUNT(formats); i++) {
    const float *values = small_format_values(formats[i]);
    for (uint32_t code = 0; code < 256; code++) {
      if (isnan(values[code])) continue;
      assert_int_equal(small_of_float(formats[i], values[code]), code);
      if (code % 128 == 127 || !isfinite(values[code + 1])) continue;
      float tie = (values[code] + values[code + 1]) / 2;
      assert_int_equal(small_of_float(formats[i], tie), code + code % 2);
      assert_int_equal(small_of_float(formats[i], nextafterf(tie, 2 * tie)), code + 1);
    }
    assert_true(isnan(values[small_of_float(formats[i], NAN)]));
    assert_false(isfinite(values[small_of_float(formats[i], 1e6f)]));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(halves_agree_with_the_compiler),
                                     cmocka_unit_test(small_formats_have_their_published_ranges),
                                     cmocka_unit_test(eight_bit_formats_round_to_nearest_even)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
