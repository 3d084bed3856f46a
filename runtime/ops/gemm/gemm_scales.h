// The scales of 8-bit and MX inputs: how many there are, and whether a call's are usable.
#ifndef TS_GEMM_SCALES_H
#define TS_GEMM_SCALES_H

#include "gemm.h"

// The scales of A or B in one batch; none without scaling. Those of an MX order are one
// run of bytes, if they lie apart from the weights.
typedef struct ts_scale_shape {
  int64_t rows, k_blocks;
  ts_type type;
  int64_t run; // of those bytes
} ts_scale_shape;

ts_scale_shape ts_gemm_scale_shape(const ts_gemm_problem *problem, bool of_b);
ts_status ts_check_scale_kind(ts_type dtype, ts_gemm_weights weights, ts_scale scale,
                              ts_type scale_type);
ts_status ts_check_scales(const char *name, const ts_scales *scales, ts_scale_shape shape,
                          ts_scale scale, int64_t batch);
ts_status ts_gemm_check_scale_pointers(const ts_gemm_args *args, const ts_gemm_problem *problem);
ts_status ts_gemm_check_scales(const ts_gemm_args *args, const ts_gemm_problem *problem);
// Sets the scales' stride to 0 along each axis that has only one scale.
void ts_clear_unused_strides(ts_scales *scales, ts_scale_shape shape, int64_t batch);
ts_view ts_scales_view(const char *name, const ts_scales *scales, ts_scale_shape shape,
                       int64_t batch);

#endif
