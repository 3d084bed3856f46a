// flatmm is a GEMM problem whose B is packed.
#ifndef TS_FLATMM_H
#define TS_FLATMM_H

#include "gemm.h"

// The members that ts_gemm_args and ts_flatmm_args have in common.
// clang-format off
#define TS_PRODUCT_MEMBERS(X)                                                                      \
  X(m) X(n) X(k) X(batch) X(dtype) X(out) X(reduce) X(a) X(b) X(d[0]) X(d[1]) X(d[2]) X(d[3])      \
  X(e) X(epilogue) X(a_op) X(alpha) X(beta) X(split_k) X(instance) X(workspace)                    \
  X(workspace_size) X(scale) X(a_scale) X(b_scale) X(x_type) X(scale_type) X(invariant)
// clang-format on

// The `call` that ts_flatmm_operator takes.
ts_gemm_args ts_flatmm_as_gemm(const ts_flatmm_args *args);
ts_packing ts_flatmm_packing(const ts_flatmm_args *args);

// As their namesakes of gemm. The problem's `b` has a row for each band of `dtype`'s own
// weights, and one row for all of any others with their scales.
ts_status ts_flatmm_shape(const ts_set *set, const ts_flatmm_args *args, ts_gemm_problem *problem);
ts_status ts_flatmm_check(const ts_set *set, const ts_flatmm_args *args, ts_gemm_problem *problem);

// The part of the former that depends on the weights' order.
ts_status ts_flatmm_shape_weights(const ts_flatmm_args *args, ts_gemm_problem *problem);

#endif
