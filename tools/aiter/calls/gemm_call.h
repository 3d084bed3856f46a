// The launches of AITER's four kinds of GEMM: out[m][n] = a[m][k] x b[n][k].
#ifndef AITER_GEMM_CALL_H
#define AITER_GEMM_CALL_H

#include "tools/aiter/calls/call.h"

enum { MX_BLOCK = 32, SCALE_BLOCK = 128 };

typedef struct gemm_shape {
  int64_t m, n, k;
  int64_t split;     // as AITER's tables have it: for fp4 its logarithm
  bool bias, to_f32; // bf16 only; the 8-bit kinds always add a bias
} gemm_shape;

typedef struct gemm_tensors {
  void *a, *b, *out, *a_scales, *b_scales, *bias;
} gemm_tensors;

// The parts of K that run, or 0 if AITER's host code refuses the shape.
int64_t gemm_slices(const aiter_kernel *kernel, const gemm_shape *shape);
int64_t gemm_element_bits(const aiter_kernel *kernel);

// bf16's slices wait until the first has cleared the output. `is_cleared` says that it has, so
// that any workgroup can run alone.
gemm_tensors gemm_call(call *c, const gemm_shape *shape, bool is_cleared);

#endif
