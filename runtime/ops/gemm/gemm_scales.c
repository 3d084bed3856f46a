#include "gemm_scales.h"

#include "status.h"

static int64_t blocks_in(int64_t size) {
  return (size + TS_SCALE_BLOCK_SIZE - 1) / TS_SCALE_BLOCK_SIZE;
}

ts_scale_shape ts_gemm_scale_shape(const ts_gemm_problem *problem, bool of_b) {
  const int64_t sides = problem->gate.step == TS_STEP_END ? 1 : 2;
  if (of_b && problem->scales_apart)
    return (ts_scale_shape){1, 1, TS_E8M0, problem->packed.bytes - problem->packed.scales};
  if (!of_b && ts_is_mx(problem->dtype))
    return (ts_scale_shape){problem->m, problem->k / TS_MX_BLOCK, .type = TS_E8M0};
  switch (!of_b && ts_are_bytes(problem->weights) ? TS_SCALE_NONE : problem->scale) {
  case TS_SCALE_TENSOR:
    return (ts_scale_shape){1, 1, .type = TS_F32};
  case TS_SCALE_ROW:
    return (ts_scale_shape){of_b ? sides * problem->n : problem->m, 1, .type = TS_F32};
  case TS_SCALE_BLOCK:
    return (ts_scale_shape){of_b ? sides * blocks_in(problem->n) : problem->m,
                            blocks_in(problem->k), .type = problem->e8m0 ? TS_E8M0 : TS_F32};
  default:
    return (ts_scale_shape){0};
  }
}

ts_status ts_check_scale_kind(ts_type dtype, ts_gemm_weights weights, ts_scale scale,
                              ts_type scale_type) {
  if (scale != TS_SCALE_NONE && ts_is_mx(dtype))
    return TS_INVALID("scale=%s does not go with dtype=%s, which has a scale for each %d",
                      ts_scale_name(scale), ts_type_name(dtype), TS_MX_BLOCK);
  if (scale != TS_SCALE_NONE && ts_type_bytes(dtype) != 1 && !ts_are_bytes(weights))
    return TS_INVALID("scale=%s goes only with 8-bit inputs or weights, not with dtype=%s",
                      ts_scale_name(scale), ts_type_name(dtype));
  const ts_type usual = ts_is_mx(dtype) ? TS_E8M0 : TS_F32;
  if (!scale_type || scale_type == usual || (scale_type == TS_E8M0 && scale == TS_SCALE_BLOCK))
    return TS_OK;
  return TS_INVALID("scale_type=%s does not go with these scales, which are %s%s",
                    ts_type_name(scale_type), ts_type_name(usual),
                    usual == TS_F32 ? ", or with scale=block e8m0" : "");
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
ts_status ts_check_scales(const char *name, const ts_scales *scales, ts_scale_shape shape,
                          ts_scale scale, int64_t batch) {
  if (!shape.type) return TS_OK;
  const int bytes = ts_type_bytes(shape.type);
  if ((uintptr_t)scales->data % (uintptr_t)bytes)
    return TS_INVALID("%s.data (%p) is not aligned to 4 bytes", name, scales->data);
  if (shape.run && (scales->row_stride || scales->k_stride))
    return TS_INVALID("%s has a row_stride or k_stride, but the weights' order fixes those", name);
  TS_TRY(check_stride(name, "row_stride", scales->row_stride, shape.rows));
  TS_TRY(check_stride(name, "k_stride", scales->k_stride, shape.k_blocks));
  const int64_t down = shape.rows > 1 ? (shape.rows - 1) * scales->row_stride : 0;
  const int64_t across = shape.k_blocks > 1 ? (shape.k_blocks - 1) * scales->k_stride : 0;
  if ((scale == TS_SCALE_BLOCK || bytes == 1) && down + across >= INT32_MAX / bytes)
    return TS_INVALID("%s: one matrix's block scales must span less than 2 GiB", name);
  return check_stride(name, "batch_stride", scales->batch_stride, batch);
}

void ts_clear_unused_strides(ts_scales *scales, ts_scale_shape shape, int64_t batch) {
  if (shape.rows <= 1) scales->row_stride = 0;
  if (shape.k_blocks <= 1) scales->k_stride = 0;
  if (batch <= 1) scales->batch_stride = 0;
}

static ts_status check_side(const char *name, const ts_scales *scales,
                            const ts_gemm_problem *problem, bool of_b) {
  const ts_scale_shape shape = ts_gemm_scale_shape(problem, of_b);
  if (!shape.type && scales->data)
    return TS_INVALID("%s.data is given, but %s", name,
                      problem->scale ? "only the weights have scales" : "scale is TS_SCALE_NONE");
  const bool in_blocks = problem->scale == TS_SCALE_BLOCK || ts_is_mx(problem->dtype);
  if (!of_b && problem->x_type && in_blocks && scales->data)
    return TS_INVALID("a_scale.data is given, but with x_type the call computes those of blocks");
  return ts_check_scales(name, scales, shape, problem->scale, problem->batch);
}

ts_status ts_gemm_check_scales(const ts_gemm_args *args, const ts_gemm_problem *problem) {
  TS_TRY(check_side("a_scale", &args->a_scale, problem, false));
  return check_side("b_scale", &args->b_scale, problem, true);
}

ts_status ts_gemm_check_scale_pointers(const ts_gemm_args *args, const ts_gemm_problem *problem) {
  const bool computed = problem->x_type && problem->scale != TS_SCALE_TENSOR;
  const bool lacks_a =
      ts_gemm_scale_shape(problem, false).k_blocks && !args->a_scale.data && !computed;
  if (!lacks_a && (args->b_scale.data || !ts_gemm_scale_shape(problem, true).k_blocks))
    return TS_OK;
  if (!problem->scale)
    return TS_INVALID("a_scale.data is null, but dtype is %s", ts_type_name(problem->dtype));
  return TS_INVALID("%c_scale.data is null, but scale is %s", lacks_a ? 'a' : 'b',
                    ts_scale_name(problem->scale));
}
