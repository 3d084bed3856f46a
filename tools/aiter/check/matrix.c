#include "tools/aiter/check/matrix.h"

#include <math.h>

#include "tools/aiter/calls/gemm_call.h"

matrix random_matrix(trial *t, ts_type type, int64_t rows, int64_t depth, bool shuffled, void *to) {
  const matrix m = {rows, depth, random_values(t, type, rows * depth), type};
  const int64_t run = !shuffled ? depth : type == TYPE_FP4 ? 32 : type <= TS_F16 ? 8 : 16;
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t k = 0; k < depth; k += run)
      for (int64_t i = 0, at = row / 16 * 16 * depth + k * 16 + row % 16 * run; i < run; ++i)
        store_value(type, to, at + i, m.values[row * depth + k + i]);
  return m;
}

static void multiply(matrix *m, int64_t row, int64_t first, int64_t count, float factor) {
  for (int64_t k = first; k < first + count; ++k)
    m->values[row * m->depth + k] *= factor;
}

void scale_blocks(trial *t, matrix *m, int64_t block_rows, int64_t block_depth, bool transposed,
                  double typical, float *to) {
  const int64_t down = m->rows / block_rows, across = m->depth / block_depth;
  for (int64_t i = 0; i < down * across; ++i)
    to[i] = random_factor(t, typical / typical_value(m->type));
  for (int64_t row = 0; row < m->rows; ++row)
    for (int64_t k = 0, i = row / block_rows; k < across; ++k)
      multiply(m, row, k * block_depth, block_depth,
               to[transposed ? k * down + i : i * across + k]);
}

void scale_tensor(matrix *m, float factor, float *to) {
  *to = factor / (float)typical_value(m->type);
  multiply(m, 0, 0, m->rows * m->depth, *to);
}

uint8_t *scale_mx(trial *t, matrix *m, double typical) {
  const int64_t blocks = m->depth / MX_BLOCK;
  uint8_t *codes = trial_array(t, m->rows * blocks, 1);
  for (int64_t i = 0; i < m->rows * blocks; ++i) {
    const int exponent =
        (int)lround(log2((double)random_factor(t, typical / typical_value(m->type))));
    codes[i] = (uint8_t)(127 + exponent);
    multiply(m, i / blocks, i % blocks * MX_BLOCK, MX_BLOCK, ldexpf(1, exponent));
  }
  return codes;
}

// A word has a lane's four scales of 32 rows by 8 blocks: rows 16 apart, then blocks 4 apart.
void store_mx_scales(const uint8_t *of_row, int64_t blocks, int64_t row, uint8_t *to) {
  for (int64_t k = 0; k < blocks; ++k) {
    const int64_t tile = row / 32 * parts_of(blocks, 8) + k / 8, lane = k % 4 * 16 + row % 16;
    to[(tile * 64 + lane) * 4 + k / 4 % 2 * 2 + row / 16 % 2] = of_row[k];
  }
}

void scale_and_store_mx(trial *t, matrix *m, double typical, uint8_t *to) {
  const int64_t blocks = m->depth / MX_BLOCK;
  const uint8_t *codes = scale_mx(t, m, typical);
  for (int64_t row = 0; row < m->rows; ++row)
    store_mx_scales(codes + row * blocks, blocks, row, to);
}

// Depths are multiples of the four sums, which do not wait for each other.
dot dot_product(const float *a, const float *b, int64_t depth) {
  double sums[4] = {0}, squares[4] = {0};
  for (int64_t k = 0; k + 4 <= depth; k += 4) {
    for (int i = 0; i < 4; ++i) {
      const double product = (double)a[k + i] * b[k + i];
      sums[i] += product;
      squares[i] += product * product;
    }
  }
  return (dot){sums[0] + sums[1] + sums[2] + sums[3],
               squares[0] + squares[1] + squares[2] + squares[3]};
}
