// Quantises matrices on the host, and converts between the two encodings of fp8.
#include <float.h>
#include <math.h>

#include "arithmetic.h"
#include "names.h"
#include "overlap.h"
#include "packing.h"
#include "small_floats.h"
#include "status.h"

enum { I8_LARGEST = 127, INT4_LARGEST = 7, INT4_BIAS = 8, E8M0_BIAS = 127, FP8_CODES = 256 };

// From each `first` up to each `end`.
typedef struct block {
  int64_t first_row, end_row, first_column, end_column;
} block;

static float clamped(float value, float lowest, float highest) {
  return value < lowest ? lowest : value > highest ? highest : value;
}

static float element(const ts_host_matrix *from, int64_t row, int64_t column) {
  const int64_t index = row * (from->ld ? from->ld : from->columns) + column;
  if (from->type == TS_F32) return ((const float *)from->data)[index];
  return ts_decode(ts_format_of(from->type), ((const uint16_t *)from->data)[index]);
}

static ts_status check_matrix(const ts_host_matrix *from, const void *values, const void *scales) {
  if (!from) return TS_INVALID("the matrix is null");
  if (from->type != TS_F32 && from->type != TS_BF16 && from->type != TS_F16)
    return TS_INVALID("only f32, bf16 and f16 can be quantised, not type %d", (int)from->type);
  TS_TRY(ts_check_size("rows", from->rows));
  TS_TRY(ts_check_size("columns", from->columns));
  TS_TRY(ts_check_size("ld", from->ld));
  if (from->ld && from->ld < from->columns)
    return TS_INVALID("ld (%lld) is shorter than a row of %lld elements", (long long)from->ld,
                      (long long)from->columns);
  int64_t span;
  if (__builtin_mul_overflow(from->rows, from->ld ? from->ld : from->columns, &span) ||
      span > TS_MAX_BYTES)
    return TS_INVALID("the matrix overflows 2^48 elements");
  if (!from->rows || !from->columns) return TS_OK;
  if (!from->data) return TS_INVALID("the matrix's data is null");
  if ((uintptr_t)from->data % (uintptr_t)ts_type_bytes(from->type))
    return TS_INVALID("the matrix's data (%p) is not aligned to its elements", from->data);
  return values && scales ? TS_OK : TS_INVALID("the place for the values or the scales is null");
}

static ts_status check_apart(const ts_host_matrix *from, ts_view values, ts_view scales) {
  const ts_axis rows = {from->rows, from->ld ? from->ld : from->columns};
  ts_footprint call = {0};
  ts_add_input(&call, ts_matrices("the matrix", from->data, ts_type_bytes(from->type),
                                  from->columns, rows, (ts_axis){1, 0}));
  ts_add_output(&call, values);
  ts_add_output(&call, scales);
  return ts_check_overlap(&call);
}

static ts_status largest_magnitude(const ts_host_matrix *from, block b, float *largest) {
  *largest = 0;
  for (int64_t row = b.first_row; row < b.end_row; ++row)
    for (int64_t column = b.first_column; column < b.end_column; ++column) {
      const float magnitude = fabsf(element(from, row, column));
      if (!isfinite(magnitude))
        return TS_INVALID("element [%lld][%lld] is not finite", (long long)row, (long long)column);
      if (magnitude > *largest) *largest = magnitude;
    }
  return TS_OK;
}

// `format` is NULL for i8.
static ts_status quantise_block(const ts_host_matrix *from, block b, const ts_float_format *format,
                                uint8_t *values, float *scale) {
  float largest;
  TS_TRY(largest_magnitude(from, b, &largest));
  const float limit = format ? ts_decode(format, format->largest) : I8_LARGEST;
  // A GPU may flush a subnormal scale to zero.
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): check_matrix has refused that
  *scale = largest == 0 ? 1 : fmaxf(largest / limit, FLT_MIN);
  for (int64_t row = b.first_row; row < b.end_row; ++row)
    for (int64_t column = b.first_column; column < b.end_column; ++column) {
      const float value = clamped(element(from, row, column) / *scale, -limit, limit);
      values[row * from->columns + column] =
          (uint8_t)(format ? ts_encode(format, value) : (uint32_t)(int)rintf(value));
    }
  return TS_OK;
}

ts_status ts_quantise(const ts_host_matrix *from, ts_type to, int64_t block_rows,
                      int64_t block_columns, void *values, float *scales) {
  TS_TRY(check_matrix(from, values, scales));
  if (to != TS_I8 && (!ts_is_fp8(to) || to == TS_FP8))
    return TS_INVALID("ts_quantise makes i8 or a named 8-bit float, such as e4m3, not %s",
                      ts_type_name(to) ? ts_type_name(to) : "an unknown type");
  TS_TRY(ts_check_size("block_rows", block_rows));
  TS_TRY(ts_check_size("block_columns", block_columns));
  if (!from->rows || !from->columns) return TS_OK;
  if (!block_rows) block_rows = from->rows;
  if (!block_columns) block_columns = from->columns;
  if ((uintptr_t)scales % sizeof *scales)
    return TS_INVALID("scales (%p) is not aligned to 4 bytes", (void *)scales);
  const int64_t blocks =
      ((from->rows - 1) / block_rows + 1) * ((from->columns - 1) / block_columns + 1);
  TS_TRY(check_apart(from, ts_array("values", values, 1, from->rows * from->columns),
                     ts_array("scales", scales, sizeof *scales, blocks)));
  for (int64_t row = 0; row < from->rows; row += block_rows)
    for (int64_t column = 0; column < from->columns; column += block_columns) {
      const block b = {row, least(row + block_rows, from->rows), column,
                       least(column + block_columns, from->columns)};
      TS_TRY(quantise_block(from, b, ts_format_of(to), values, scales++));
    }
  return TS_OK;
}

// Both store the scale, and return the value that it then has.
static float int4_scale(float largest, ts_type dtype, unsigned char *stored) {
  const ts_float_format *format = ts_format_of(dtype);
  uint16_t code = (uint16_t)ts_encode(format, largest == 0 ? 1 : largest / INT4_LARGEST);
  if (!code) code = 1;
  memcpy(stored, &code, sizeof code);
  return ts_decode(format, code);
}

// Rounded up to a power of two, so that the largest value is not cut off.
static float e8m0_scale(float largest, const ts_float_format *format, unsigned char *stored) {
  const float limit = ts_decode(format, format->largest);
  int exponent = largest == 0 ? 0 : ilogbf(largest) - ilogbf(limit);
  if (ldexpf(largest, -exponent) > limit) ++exponent;
  if (exponent < -E8M0_BIAS) exponent = -E8M0_BIAS;
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): check_matrix has refused that
  *stored = (unsigned char)(exponent + E8M0_BIAS);
  return ldexpf(1, exponent);
}

static ts_status quantise_group(const ts_host_matrix *from, block b, ts_weights to, ts_type dtype,
                                uint8_t *pairs, unsigned char *stored_scale) {
  float largest;
  TS_TRY(largest_magnitude(from, b, &largest));
  const float scale = to == TS_WEIGHTS_INT4 ? int4_scale(largest, dtype, stored_scale)
                                            : e8m0_scale(largest, &ts_e2m1, stored_scale);
  for (int64_t k = b.first_column; k < b.end_column; ++k) {
    const float value = element(from, b.first_row, k) / scale;
    const uint32_t nibble =
        to == TS_WEIGHTS_INT4
            ? (uint32_t)(rintf(clamped(value, -INT4_BIAS, INT4_LARGEST)) + INT4_BIAS)
            : ts_encode(&ts_e2m1, value);
    pairs[k / 2] = (uint8_t)(k % 2 ? pairs[k / 2] | nibble << 4 : nibble);
  }
  return TS_OK;
}

ts_status ts_quantise_4bit(const ts_host_matrix *from, ts_weights to, ts_type dtype, int64_t group,
                           void *nibbles, void *group_scales) {
  TS_TRY(check_matrix(from, nibbles, group_scales));
  if (to != TS_WEIGHTS_INT4 && to != TS_WEIGHTS_MXFP4)
    return TS_INVALID("ts_quantise_4bit makes int4 or mxfp4");
  if (dtype == TS_TYPE_DEFAULT) dtype = TS_BF16;
  ts_groups groups;
  TS_TRY(ts_plan_groups(to, dtype, group, from->columns, &groups));
  const int64_t row_bytes = (from->columns + 1) / 2;
  TS_TRY(check_apart(
      from, ts_array("nibbles", nibbles, 1, from->rows * row_bytes),
      ts_array("group_scales", group_scales, groups.scale_bytes, from->rows * groups.count)));
  unsigned char *scale = group_scales;
  for (int64_t row = 0; groups.count && row < from->rows; ++row)
    for (int64_t i = 0; i < groups.count; ++i, scale += groups.scale_bytes) {
      const block b = {row, row + 1, i << groups.shift,
                       least((i + 1) << groups.shift, from->columns)};
      uint8_t *pairs = (uint8_t *)nibbles + row * row_bytes;
      TS_TRY(quantise_group(from, b, to, dtype, pairs, scale));
    }
  return TS_OK;
}

ts_status ts_quantise_mx(const ts_host_matrix *from, ts_type to, void *values, uint8_t *scales) {
  if (to == TS_MXFP4) return ts_quantise_4bit(from, TS_WEIGHTS_MXFP4, TS_BF16, 0, values, scales);
  TS_TRY(check_matrix(from, values, scales));
  if (to != TS_MXFP8) return TS_INVALID("ts_quantise_mx makes mxfp4 or mxfp8");
  const int64_t columns = from->columns, blocks = (columns + TS_MX_BLOCK - 1) / TS_MX_BLOCK;
  TS_TRY(check_apart(from, ts_array("values", values, 1, from->rows * columns),
                     ts_array("scales", scales, 1, from->rows * blocks)));
  const ts_float_format *format = ts_format_of(TS_E4M3);
  for (int64_t row = 0; blocks && row < from->rows; ++row)
    for (int64_t first = 0; first < columns; first += TS_MX_BLOCK) {
      const block b = {row, row + 1, first, least(first + TS_MX_BLOCK, columns)};
      float largest;
      TS_TRY(largest_magnitude(from, b, &largest));
      const float scale = e8m0_scale(largest, format, scales++);
      for (int64_t k = first; k < b.end_column; ++k)
        ((uint8_t *)values)[row * columns + k] =
            (uint8_t)ts_encode(format, element(from, row, k) / scale);
    }
  return TS_OK;
}

// The same bits mean twice as much in OCP as in FNUZ, so nothing need be rounded. Only FNUZ's
// largest codes have no such twin; where one occurs, the values are kept instead of the bits.
static float scale_factor_for(const ts_float_format *from, const ts_float_format *to,
                              const uint8_t *codes, size_t count) {
  if (to->bias > from->bias) return 2;
  for (size_t i = 0; i < count; ++i)
    if ((codes[i] & 0x7fU) > to->largest) return 1;
  return 0.5F;
}

ts_status ts_convert_fp8(ts_type from, ts_type to, const void *values, void *converted,
                         size_t count, float *scale_factor) {
  if (to == TS_TYPE_DEFAULT || ts_fp8_twin(from) != to)
    return TS_INVALID("ts_convert_fp8 converts between e4m3 and e4m3fnuz, or e5m2 and e5m2fnuz");
  if (!scale_factor) return TS_INVALID("the place for the scale factor is null");
  if (count && (!values || !converted))
    return TS_INVALID("the values, or the place for the converted ones, are null");
  if (count > TS_MAX_BYTES) return TS_INVALID("count (%zu) overflows 2^48", count);
  ts_footprint call = {0};
  if (converted != values) ts_add_input(&call, ts_array("values", values, 1, (int64_t)count));
  ts_add_output(&call, ts_array("converted", converted, 1, (int64_t)count));
  ts_add_output(&call, ts_array("scale_factor", scale_factor, sizeof *scale_factor, 1));
  TS_TRY(ts_check_overlap(&call));
  const ts_float_format *source = ts_format_of(from), *target = ts_format_of(to);
  *scale_factor = scale_factor_for(source, target, values, count);
  uint8_t table[FP8_CODES];
  for (uint32_t code = 0; code < FP8_CODES; ++code) {
    const float value = ts_decode(source, code); // FNUZ has no infinity
    table[code] = (uint8_t)ts_encode(target, isinf(value) ? NAN : value / *scale_factor);
  }
  for (size_t i = 0; i < count; ++i)
    ((uint8_t *)converted)[i] = table[((const uint8_t *)values)[i]];
  return TS_OK;
}
