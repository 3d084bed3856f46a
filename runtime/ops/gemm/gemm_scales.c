#include "gemm_scales.h"

#include "status.h"

static int64_t blocks_in(int64_t size) {
  return (size + TS_SCALE_BLOCK_SIZE - 1) / TS_SCALE_BLOCK_SIZE;
}

ts_scale_shape ts_gemm_scale_shape(const ts_gemm_problem *problem, bool of_b) {
  const int64_t sides = problem->gate.step == TS_STEP_END ? 1 : 2;
  switch (problem->scale) {
  case TS_SCALE_TENSOR:
    return (ts_scale_shape){1, 1};
  case TS_SCALE_ROW:
    return (ts_scale_shape){of_b ? sides * problem->n : problem->m, 1};
  case TS_SCALE_BLOCK:
    return (ts_scale_shape){of_b ? sides * blocks_in(problem->n) : problem->m,
                            blocks_in(problem->k)};
  default:
    return (ts_scale_shape){0, 0};
  }
}

static ts_status check_stride(const char *name, const char *member, int64_t stride, int64_t count) {
  int64_t span;
  if (count <= 1) return TS_OK;
  if (stride < 0) return TS_INVALID("%s.%s is negative (%lld)", name, member, (long long)stride);
  if (__builtin_mul_overflow(stride, count - 1, &span) ||
      span > TS_MAX_BYTES / (int64_t)sizeof(float))
    return TS_INVALID("%s.%s (%lld) overflows 2^48 bytes", name, member, (long long)stride);
  return TS_OK;
}

// Kernels reach block scales by 32-bit offsets. That is enough for a matrix of 64 GiB.
ts_status ts_check_scale_strides(const char *name, const ts_scales *scales, ts_scale scale,
                                 ts_scale_shape shape, int64_t batch) {
  TS_TRY(check_stride(name, "row_stride", scales->row_stride, shape.rows));
  TS_TRY(check_stride(name, "k_stride", scales->k_stride, shape.k_blocks));
  const int64_t down = shape.rows > 1 ? (shape.rows - 1) * scales->row_stride : 0;
  const int64_t across = shape.k_blocks > 1 ? (shape.k_blocks - 1) * scales->k_stride : 0;
  if (scale == TS_SCALE_BLOCK && down + across >= INT32_MAX / (int64_t)sizeof(float))
    return TS_INVALID("%s: one matrix's block scales must span less than 2 GiB", name);
  return check_stride(name, "batch_stride", scales->batch_stride, batch);
}

static ts_status check_side(const char *name, const ts_scales *scales,
                            const ts_gemm_problem *problem, bool of_b) {
  if (problem->scale == TS_SCALE_NONE)
    return scales->data ? TS_INVALID("%s.data is given, but scale is TS_SCALE_NONE", name) : TS_OK;
  if ((uintptr_t)scales->data % sizeof(float))
    return TS_INVALID("%s.data (%p) is not aligned to 4 bytes", name, (const void *)scales->data);
  return ts_check_scale_strides(name, scales, problem->scale, ts_gemm_scale_shape(problem, of_b),
                                problem->batch);
}

ts_status ts_gemm_check_scales(const ts_gemm_args *args, const ts_gemm_problem *problem) {
  TS_TRY(check_side("a_scale", &args->a_scale, problem, false));
  return check_side("b_scale", &args->b_scale, problem, true);
}

void ts_gemm_clear_unused_strides(ts_gemm_args *args, const ts_gemm_problem *problem) {
  for (int of_b = 0; of_b <= 1; ++of_b) {
    ts_scales *scales = of_b ? &args->b_scale : &args->a_scale;
    const ts_scale_shape shape = ts_gemm_scale_shape(problem, of_b);
    if (shape.rows <= 1) scales->row_stride = 0;
    if (shape.k_blocks <= 1) scales->k_stride = 0;
    if (problem->batch <= 1) scales->batch_stride = 0;
  }
}
