// Random matrices with their scales, laid out as AITER's GEMM and experts kernels read them.
#ifndef AITER_MATRIX_H
#define AITER_MATRIX_H

#include "tools/aiter/check/trial.h"

typedef struct matrix {
  int64_t rows, depth;
  float *values; // times their scales, once they have some
  ts_type type;
} matrix;

// Shuffled, each 16 rows lie as [16 bytes of depth][row][byte].
matrix random_matrix(trial *t, ts_type type, int64_t rows, int64_t depth, bool shuffled, void *to);

// Each of these gives the matrix scales: random ones, that make its values about `typical`.

// An f32 for each block, as [block of rows][block of depth] or else transposed.
void scale_blocks(trial *t, matrix *m, int64_t block_rows, int64_t block_depth, bool transposed,
                  double typical, float *to);
// One f32 for all. It is `factor` times what makes the values about 1.
void scale_tensor(matrix *m, float factor, float *to);
// An E8M0 for each 32 of a row. Returns them as [row][block], for store_mx_scales.
uint8_t *scale_mx(trial *t, matrix *m, double typical);
void store_mx_scales(const uint8_t *of_row, int64_t blocks, int64_t row, uint8_t *to);
void scale_and_store_mx(trial *t, matrix *m, double typical, uint8_t *to);

typedef struct dot {
  double sum, squares; // of the products
} dot;

dot dot_product(const float *a, const float *b, int64_t depth);

#endif
