// How the host's stand-in for a kernel reads B and the scales from a kernel's arguments.
#ifndef TESTS_SUPPORT_HOST_OPERANDS_H
#define TESTS_SUPPORT_HOST_OPERANDS_H

#include "runtime/ops/gemm/gemm.h"

// One dot product.
typedef struct element {
  const ts_gemm_kernel_args *args;
  ts_type in, out;
  ts_gemm_weights weights;
  bool swish, block_scales;
  long long batch, row, column;
  int side; // 1 for the up projection
} element;

long long host_index(const ts_kernel_matrix *matrix, long long batch, long long row,
                     long long column);
double host_load_b(const element *at, long long k);
// The product of both scales at `k`, for a call that has them.
float host_scale(const element *at, long long k);

#endif
