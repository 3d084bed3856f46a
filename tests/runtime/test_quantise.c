// Small floats on all their codes, the quantisers' rules, and the converter between encodings.
#include <float.h>
#include <math.h>

#include "runtime/core/names.h"
#include "runtime/weights/small_floats.h"
#include "tests/support/unit.h"
#include "tools/harness/numbers.h"

static const ts_type fp8_types[] = {TS_E4M3, TS_E5M2, TS_E4M3FNUZ, TS_E5M2FNUZ};

static bool is_fnuz(ts_type type) {
  return type == TS_E4M3FNUZ || type == TS_E5M2FNUZ;
}

// From the formats' definitions.
static double defined_value(ts_type type, int code) {
  const bool e4m3 = type == TS_E4M3 || type == TS_E4M3FNUZ;
  const int exponent = (code & 127) >> (e4m3 ? 3 : 2), bias = (e4m3 ? 7 : 15) + is_fnuz(type);
  const double fraction = e4m3 ? (code & 7) / 8.0 : (code & 3) / 4.0, sign = code & 128 ? -1 : 1;
  if (is_fnuz(type) ? code == 128 : e4m3 && (code & 127) == 127) return NAN;
  if (type == TS_E5M2 && exponent == 31) return fraction > 0 ? NAN : sign * INFINITY;
  return sign * (exponent ? (1 + fraction) * pow(2, exponent - bias) : fraction * pow(2, 1 - bias));
}

static void assert_same(double got, double expected) {
  if (isnan(expected) ? !isnan(got) : got != expected) fail_msg("%a, not %a", got, expected);
}

TEST(decodes_and_encodes_all_256_codes) {
  for (int t = 0; t < 4; ++t)
    for (int code = 0; code < 256; ++code) {
      const ts_type type = fp8_types[t];
      const double value = defined_value(type, code);
      uint8_t stored = (uint8_t)code;
      assert_same(ts_decode(ts_format_of(type), code), value);
      assert_same(load_element(type, &stored, 0), value);
      if (!isfinite(value)) continue;
      assert_int_equal(ts_encode(ts_format_of(type), (float)value), code);
      store_element(type, &stored, 0, value);
      assert_same(defined_value(type, stored), value);
    }
}

TEST(rounds_to_nearest_even_and_saturates) {
  static const ts_type types[] = {TS_E4M3, TS_E5M2, TS_E4M3FNUZ, TS_E5M2FNUZ, TS_F16, TS_BF16};
  for (size_t t = 0; t < sizeof types / sizeof *types; ++t) {
    const ts_float_format *format = ts_format_of(types[t]);
    for (uint16_t code = 0; code < (uint16_t)format->largest; ++code) {
      const uint16_t next = code + 1;
      float tie =
          (float)((load_element(types[t], &code, 0) + load_element(types[t], &next, 0)) / 2);
      assert_same(ts_decode(format, code), load_element(types[t], &code, 0));
      assert_int_equal(ts_encode(format, nextafterf(tie, 0)), code);
      assert_int_equal(ts_encode(format, tie), code + code % 2);
      assert_int_equal(ts_encode(format, nextafterf(tie, INFINITY)), next);
    }
    assert_int_equal(ts_encode(format, FLT_MAX), format->largest);
    assert_same(ts_decode(format, ts_encode(format, -INFINITY)),
                -ts_decode(format, format->largest));
    assert_same(ts_decode(format, ts_encode(format, NAN)), NAN);
  }
}

enum { ROWS = 130, COLUMNS = 261, LD = COLUMNS + 3 };
static float matrix[ROWS][LD];

// Magnitudes differ from row to row and along each; the gaps must not be read.
static ts_host_matrix random_matrix(void) {
  for (int row = 0; row < ROWS; ++row)
    for (int column = 0; column < LD; ++column) {
      float unit = (float)(mix_bits(row, column) >> 40) * 0x1p-23F - 1;
      matrix[row][column] = column < COLUMNS ? ldexpf(unit, row % 7 - column / 50) : NAN;
    }
  return (ts_host_matrix){matrix, TS_F32, ROWS, COLUMNS, LD};
}

static float largest_in(int row, int rows, int column, int columns) {
  float largest = 0;
  for (int i = row; i < row + rows && i < ROWS; ++i)
    for (int j = column; j < column + columns && j < COLUMNS; ++j)
      largest = fmaxf(largest, fabsf(matrix[i][j]));
  return largest;
}

static void assert_quantised(ts_type type, float limit, int block_rows, int block_columns) {
  static uint8_t values[ROWS * COLUMNS];
  float scales[ROWS * 3];
  const ts_host_matrix from = random_matrix();
  assert_int_equal(ts_quantise(&from, type, block_rows, block_columns, values, scales), TS_OK);
  const int rows = block_rows ? block_rows : ROWS,
            columns = block_columns ? block_columns : COLUMNS;
  for (int i = 0; i < ROWS; ++i)
    for (int j = 0; j < COLUMNS; ++j) {
      float scale = scales[i / rows * ((COLUMNS + columns - 1) / columns) + j / columns];
      if (i % rows == 0 && j % columns == 0)
        assert_same(scale, largest_in(i, rows, j, columns) / limit);
      assert_same(load_element(type, values, i * COLUMNS + j),
                  round_to_type(type, matrix[i][j] / scale));
    }
}

TEST(quantises_per_tensor_row_and_block) {
  static const int blocks[][2] = {{0, 0}, {1, 0}, {1, 128}, {128, 128}};
  static const float limits[] = {448, 57344, 240, 57344};
  for (int b = 0; b < 4; ++b) {
    assert_quantised(TS_I8, 127, blocks[b][0], blocks[b][1]);
    for (int t = 0; t < 4; ++t)
      assert_quantised(fp8_types[t], limits[t], blocks[b][0], blocks[b][1]);
  }
}

TEST(keeps_zeros_and_tiny_numbers_harmless) {
  const float rows[][2] = {{0, -0.0F}, {240, -1e-30F}, {0x1p-149F, 0}};
  uint8_t values[6];
  float scales[3];
  const ts_host_matrix from = {rows, TS_F32, 3, 2, 0};
  assert_int_equal(ts_quantise(&from, TS_E4M3FNUZ, 1, 0, values, scales), TS_OK);
  assert_memory_equal(values, ((uint8_t[]){0, 0, 0x7f, 0, 0, 0}), sizeof values);
  assert_memory_equal(scales, ((float[]){1, 1, FLT_MIN}), sizeof scales);
}

TEST(reads_16_bit_matrices) {
  const uint16_t minus_two_and_one[][2] = {{0xc000, 0x3f80}, {0xc000, 0x3c00}};
  for (int i = 0; i < 2; ++i) {
    const ts_host_matrix from = {minus_two_and_one[i], i ? TS_F16 : TS_BF16, 1, 2, 0};
    uint8_t values[2];
    float scale;
    assert_int_equal(ts_quantise(&from, TS_E4M3, 0, 0, values, &scale), TS_OK);
    assert_same(scale, 2.0F / 448);
    assert_memory_equal(values, ((uint8_t[]){0xfe, 0x76}), sizeof values);
  }
}

static uint8_t pairs[ROWS][(COLUMNS + 1) / 2];

static int nibble_at(int row, int k) {
  return pairs[row][k / 2] >> k % 2 * 4 & 15;
}

TEST(quantises_int4_groups) {
  uint16_t scales[ROWS][5];
  const ts_host_matrix from = random_matrix();
  memset(matrix[1], 0, 64 * sizeof(float));
  assert_int_equal(ts_quantise_4bit(&from, TS_WEIGHTS_INT4, TS_BF16, 64, pairs, scales), TS_OK);
  for (int i = 0; i < ROWS; ++i)
    for (int k = 0; k < COLUMNS; ++k) {
      float scale = (float)load_element(TS_BF16, scales[i], k / 64);
      float largest = largest_in(i, 1, k / 64 * 64, 64);
      assert_same(scale, largest > 0 ? round_to_type(TS_BF16, largest / 7) : 1);
      assert_int_equal(nibble_at(i, k), lrintf(matrix[i][k] / scale) + 8);
    }
}

TEST(saturates_int4_where_f16_cannot_hold_the_scale) {
  const float rows[][2] = {{1e9F, -1e9F}, {1e-12F, 0}};
  uint8_t nibbles[2];
  uint16_t scales[2];
  const ts_host_matrix from = {rows, TS_F32, 2, 2, 0};
  assert_int_equal(ts_quantise_4bit(&from, TS_WEIGHTS_INT4, TS_F16, 0, nibbles, scales), TS_OK);
  assert_memory_equal(nibbles, ((uint8_t[]){0x0f, 0x88}), sizeof nibbles);
  assert_memory_equal(scales, ((uint16_t[]){0x7bff, 1}), sizeof scales);
}

TEST(quantises_mxfp4_to_the_nearest_value) {
  static const double e2m1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};
  uint8_t scales[ROWS][9];
  const ts_host_matrix from = random_matrix();
  memset(matrix[1], 0, 32 * sizeof(float));
  assert_int_equal(ts_quantise_4bit(&from, TS_WEIGHTS_MXFP4, TS_F16, 0, pairs, scales), TS_OK);
  for (int i = 0; i < ROWS; ++i)
    for (int k = 0; k < COLUMNS; ++k) {
      double scale = ldexp(1, scales[i][k / 32] - 127), largest = largest_in(i, 1, k / 32 * 32, 32);
      assert_same(scale, largest > 0 ? exp2(ceil(log2(largest / 6))) : 1);
      double miss = fabs(e2m1[nibble_at(i, k)] * scale - matrix[i][k]);
      for (int other = 0; other < 16; ++other)
        assert_true(miss <= fabs(e2m1[other] * scale - matrix[i][k]));
    }
}

static float convert_all(ts_type from, const uint8_t *codes, uint8_t *converted) {
  float factor;
  assert_int_equal(ts_convert_fp8(from, ts_fp8_twin(from), codes, converted, 256, &factor), TS_OK);
  return factor;
}

TEST(converts_every_ocp_code_to_fnuz_and_back) {
  for (ts_type ocp = TS_E4M3; ocp <= TS_E5M2; ++ocp) {
    const ts_type fnuz = ts_fp8_twin(ocp);
    uint8_t codes[256], there[256];
    for (int code = 0; code < 256; ++code)
      codes[code] = (uint8_t)code;
    assert_same(convert_all(ocp, codes, there), 2);
    assert_same(convert_all(fnuz, memcpy(codes, there, sizeof codes), codes), 0.5); // in place
    for (int code = 0; code < 256; ++code) {
      double value = isinf(defined_value(ocp, code)) ? NAN : defined_value(ocp, code);
      assert_same(2 * defined_value(fnuz, there[code]), value);
      assert_same(defined_value(ocp, codes[code]), value);
    }
  }
}

TEST(keeps_the_values_where_fnuz_codes_have_no_twin) {
  for (ts_type ocp = TS_E4M3; ocp <= TS_E5M2; ++ocp) {
    uint8_t codes[256], converted[256];
    for (int code = 0; code < 256; ++code)
      codes[code] = (uint8_t)code;
    assert_same(convert_all(ts_fp8_twin(ocp), codes, converted), 1);
    for (int code = 0; code < 256; ++code)
      assert_same(defined_value(ocp, converted[code]),
                  round_to_type(ocp, defined_value(ts_fp8_twin(ocp), code)));
  }
}

// The least power of two that cuts nothing off, and then the nearest value.
TEST(quantises_mx_blocks) {
  enum { BLOCKS = (COLUMNS + 31) / 32, ROW_BYTES = (COLUMNS + 1) / 2 };
  static uint8_t values[ROWS * COLUMNS], scales[ROWS * BLOCKS], nibbles[ROWS * ROW_BYTES];
  const ts_host_matrix from = random_matrix();
  memset(matrix[1], 0, 32 * sizeof(float));
  assert_int_equal(ts_quantise_mx(&from, TS_MXFP8, values, scales), TS_OK);
  for (int i = 0; i < ROWS; ++i)
    for (int j = 0; j < COLUMNS; ++j) {
      const double scale = ldexp(1, scales[i * BLOCKS + j / 32] - 127);
      const double largest = largest_in(i, 1, j / 32 * 32, 32) / scale;
      assert_true(largest == 0 ? scale == 1 : largest > 224 && largest <= 448);
      assert_same(load_element(TS_E4M3, values, i * COLUMNS + j),
                  round_to_type(TS_E4M3, matrix[i][j] / scale));
    }
  static uint8_t expected_scales[ROWS * BLOCKS];
  assert_int_equal(ts_quantise_4bit(&from, TS_WEIGHTS_MXFP4, TS_F16, 0, nibbles, expected_scales),
                   TS_OK);
  assert_int_equal(ts_quantise_mx(&from, TS_MXFP4, values, scales), TS_OK);
  assert_memory_equal(values, nibbles, sizeof nibbles);
  assert_memory_equal(scales, expected_scales, sizeof scales);
}

TEST(quantises_the_ends_of_f32_to_mxfp8) {
  const float ends[] = {FLT_MAX, 0x1p-130F, FLT_TRUE_MIN};
  uint8_t values[3], scales[3];
  const ts_host_matrix from = {ends, TS_F32, 3, 1, 0};
  assert_int_equal(ts_quantise_mx(&from, TS_MXFP8, values, scales), TS_OK);
  assert_memory_equal(scales, ((uint8_t[]){247, 0, 0}), 3);
  assert_memory_equal(values, ((uint8_t[]){0x78, 0x20, 0}), 3); // 256, 1/8 and 0
}

static void assert_invalid(ts_status status, const char *message) {
  assert_int_equal(status, TS_INVALID_ARGUMENT);
  assert_contains(ts_last_error(), message);
}

TEST(names_what_is_wrong) {
  float data[] = {1, 2, 3, INFINITY}, scales[4];
  uint8_t to[4];
  ts_host_matrix from = {data, TS_F32, 2, 2, 0};
  assert_invalid(ts_quantise(&from, TS_I8, 0, 0, to, scales), "[1][1] is not finite");
  assert_invalid(ts_quantise_4bit(&from, TS_WEIGHTS_INT4, TS_F16, 0, to, scales), "not finite");
  assert_invalid(ts_quantise(&from, TS_FP8, 0, 0, to, scales), "such as e4m3, not fp8");
  assert_invalid(ts_quantise(&from, TS_I8, -1, 0, to, scales), "block_rows is negative");
  assert_invalid(ts_quantise(&from, TS_I8, 0, 0, to, NULL), "is null");
  assert_invalid(ts_quantise(NULL, TS_I8, 0, 0, to, scales), "matrix is null");
  assert_invalid(ts_quantise_4bit(&from, TS_WEIGHTS_DTYPE, TS_F16, 0, to, scales), "int4 or mxfp4");
  assert_invalid(ts_quantise_mx(&from, TS_MXFP8, to, (uint8_t *)scales), "not finite");
  assert_invalid(ts_quantise_mx(&from, TS_E4M3, to, (uint8_t *)scales), "mxfp4 or mxfp8");
  assert_invalid(ts_quantise_mx(&from, TS_MXFP8, to, to + 2), "overlaps");
  from.ld = 1;
  assert_invalid(ts_quantise(&from, TS_I8, 0, 0, to, scales), "ld (1) is shorter");
  from.type = TS_I8;
  assert_invalid(ts_quantise(&from, TS_I8, 0, 0, to, scales), "only f32, bf16 and f16");
  assert_invalid(ts_convert_fp8(TS_E4M3, TS_E5M2FNUZ, to, to, 0, scales), "converts between");
  assert_invalid(ts_convert_fp8(TS_I8, TS_TYPE_DEFAULT, to, to, 0, scales), "converts between");
  assert_invalid(ts_convert_fp8(TS_E4M3, TS_E4M3FNUZ, to, to, 0, NULL), "scale factor is null");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(decodes_and_encodes_all_256_codes),
      cmocka_unit_test(rounds_to_nearest_even_and_saturates),
      cmocka_unit_test(quantises_per_tensor_row_and_block),
      cmocka_unit_test(keeps_zeros_and_tiny_numbers_harmless),
      cmocka_unit_test(reads_16_bit_matrices),
      cmocka_unit_test(quantises_int4_groups),
      cmocka_unit_test(saturates_int4_where_f16_cannot_hold_the_scale),
      cmocka_unit_test(quantises_mxfp4_to_the_nearest_value),
      cmocka_unit_test(quantises_mx_blocks),
      cmocka_unit_test(quantises_the_ends_of_f32_to_mxfp8),
      cmocka_unit_test(converts_every_ocp_code_to_fnuz_and_back),
      cmocka_unit_test(keeps_the_values_where_fnuz_codes_have_no_twin),
      cmocka_unit_test(names_what_is_wrong),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
