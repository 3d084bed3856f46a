#include "tests/support/host_operands.h"

#include <math.h>

#include "runtime/core/names.h"
#include "tests/support/host_gemm.h"
#include "tools/harness/numbers.h"

long long host_index(const ts_kernel_matrix *matrix, long long batch, long long row,
                     long long column) {
  return batch * matrix->batch_stride + row * matrix->row_stride + column * matrix->column_stride;
}

static const char *band_of(const element *at, const ts_kernel_matrix *matrix, long long up) {
  return matrix->data + host_index(matrix, at->batch, at->column / 16, 0) + at->side * up;
}

static double load_4bit(const element *at, const char *band, long long k) {
  const ts_gemm_kernel_args *args = at->args;
  uint32_t word;
  memcpy(&word, band + k / 32 * 256 + at->column % 16 * 16 + k % 8 / 2 * 4, sizeof word);
  long long place = planted(READS_NIBBLES_IN_ORDER) ? k % 8 : k % 32 / 8 + k % 2 * 4;
  int nibble = (int)(word >> 4 * place & 15);
  if (planted(MISREADS_ONE_CODE) && nibble == 1) nibble = 0;
  const char *scales = band_of(at, &args->groups, args->up_groups);
  long long index = (k >> (args->group_shift + planted(DOUBLES_GROUP))) * 16 + at->column % 16;
  if (args->tiled_groups) {
    const long long row = at->column, group = k / 32;
    scales = args->groups.data + at->batch * args->groups.batch_stride +
             at->side * args->up_groups + row / 32 * 2 * args->groups.row_stride +
             row / 16 % 2 * args->groups.column_stride;
    index = group / 8 * 256 + group % 4 * 64 + row % 16 * 4 + group / 4 % 2 * 2;
  }
  double value =
      (nibble - 8) * (at->weights == TS_B_INT4 ? load_element(at->in, scales, index) : 0);
  if (at->weights == TS_B_MXFP4) {
    int exponent = nibble >> 1 & 3;
    double magnitude = exponent ? ldexp(2 + (nibble & 1), exponent - 2) : (nibble & 1) * 0.5;
    value = ldexp(nibble & 8 ? -magnitude : magnitude, (uint8_t)scales[index] - 127);
  }
  return planted(SKIPS_WEIGHT_ROUNDING) ? value : round_to_type(at->in, value);
}

static double load_plain_or_packed(const element *at, long long k) {
  const ts_kernel_matrix *b = &at->args->b;
  if (at->weights == TS_B_PLAIN)
    return load_element(at->in, b->data, host_index(b, at->batch, at->column, k));
  const long long p = 16 / ts_type_bytes(at->in);
  return load_element(at->in, band_of(at, b, at->args->up_weights),
                      k / p * 16 * p + at->column % 16 * p + k % p);
}

double host_load_b(const element *at, long long k) {
  if (at->weights == TS_B_INT4 || at->weights == TS_B_MXFP4)
    return load_4bit(at, band_of(at, &at->args->b, at->args->up_weights), k);
  double value = load_plain_or_packed(at, k);
  if (planted(MISREADS_ONE_CODE) && value == -240) return NAN;
  return planted(FLUSHES_SMALLEST_CODE) && value == 0x1p-10 ? 0 : value;
}

float host_scale(const element *at, long long k) {
  const ts_kernel_matrix *a = &at->args->a_scale;
  ts_kernel_matrix b = at->args->b_scale;
  long long block = at->block_scales ? k / TS_SCALE_BLOCK_SIZE : 0;
  long long column = at->block_scales ? at->column / TS_SCALE_BLOCK_SIZE : at->column;
  if (planted(KEEPS_FIRST_K_SCALE)) block = 0;
  if (planted(KEEPS_FIRST_COLUMN_SCALE)) column = 0;
  if (planted(IGNORES_SCALE_GAPS)) b.row_stride = 1;
  if (planted(SHARES_SCALES_BETWEEN_BATCHES)) b.batch_stride = 0;
  long long up = planted(SCALES_UP_AS_GATE) ? 0 : at->side * at->args->up_scales;
  return ((const float *)a->data)[host_index(a, at->batch, at->row, block)] *
         ((const float *)b.data)[host_index(&b, at->batch, column, block) + up];
}
