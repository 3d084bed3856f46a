// The scales of 8-bit inputs: how many there are, and whether a call's are usable.
#ifndef TS_GEMM_SCALES_H
#define TS_GEMM_SCALES_H

#include "gemm.h"

// The scales of A or B in one batch; none without scaling.
typedef struct ts_scale_shape {
  int64_t rows, k_blocks;
} ts_scale_shape;

ts_scale_shape ts_gemm_scale_shape(const ts_gemm_problem *problem, bool of_b);
ts_status ts_check_scale_strides(const char *name, const ts_scales *scales, ts_scale scale,
                                 ts_scale_shape shape, int64_t batch);
ts_status ts_gemm_check_scales(const ts_gemm_args *args, const ts_gemm_problem *problem);
// Sets the scales' stride to 0 along each axis that has only one scale.
void ts_gemm_clear_unused_strides(ts_gemm_args *args, const ts_gemm_problem *problem);
ts_view ts_scales_view(const char *name, const ts_scales *scales, ts_scale_shape shape,
                       int64_t batch);

#endif
