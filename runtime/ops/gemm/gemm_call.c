// From a call of gemm to the core.
#include "context.h"
#include "gemm_scales.h"
#include "names.h"

TS_CHECK_PROBLEM_TYPE(ts_gemm_problem);

ts_status ts_product_complete(const ts_target *target, ts_gemm_args *args,
                              ts_gemm_problem *problem) {
  ts_clear_unused_strides(&args->a_scale, ts_gemm_scale_shape(problem, false), problem->batch);
  ts_clear_unused_strides(&args->b_scale, ts_gemm_scale_shape(problem, true), problem->batch);
  TS_TRY(ts_resolve_type(target, &problem->dtype));
  args->dtype = problem->dtype;
  return TS_OK;
}

static ts_status check(const ts_operator *op, const ts_set *set, const ts_target *target,
                       void *args, void *problem) {
  (void)op;
  TS_TRY(ts_gemm_check(set, args, problem));
  return ts_product_complete(target, args, problem);
}

ts_view ts_operand_view(const char *name, const void *data, const ts_gemm_operand *operand,
                        int64_t batch) {
  return ts_matrices(name, data, operand->element_bytes, operand->columns,
                     (ts_axis){operand->rows, operand->ld},
                     (ts_axis){batch, operand->batch_stride});
}

ts_view ts_scales_view(const char *name, const ts_scales *scales, ts_scale_shape shape,
                       int64_t batch) {
  return (ts_view){name, scales->data, shape.type == TS_E8M0 ? 1 : sizeof(float),
                   shape.run ? shape.run : 1,
                   .axes = {{shape.rows, scales->row_stride},
                            {shape.k_blocks, scales->k_stride},
                            {batch, scales->batch_stride}}};
}

// A full D that is E itself is left out.
ts_status ts_product_check_launch(const void *given, const void *problem, ts_footprint *call) {
  const ts_gemm_args *args = given;
  const ts_gemm_problem *p = problem;
  TS_TRY(ts_gemm_check_pointers(args, p));
  ts_add_output(call, ts_operand_view("e", args->e.data, &p->e, p->batch));
  ts_add_input(call, ts_operand_view("a", args->a.data, &p->a, p->batch));
  ts_add_input(call, ts_operand_view("b", args->b.data, &p->b, p->batch));
  for (int i = 0; i < p->d_count; ++i)
    if (!ts_gemm_is_in_place(args, p, i))
      ts_add_input(call, ts_operand_view(ts_d_names[i], args->d[i].data, &p->d[i], p->batch));
  ts_add_input(call,
               ts_scales_view("a_scale", &args->a_scale, ts_gemm_scale_shape(p, false), p->batch));
  ts_add_input(call,
               ts_scales_view("b_scale", &args->b_scale, ts_gemm_scale_shape(p, true), p->batch));
  return TS_OK;
}

const ts_operator ts_gemm_operator = {&ts_gemm_schema, .check = check, TS_PRODUCT_OPERATOR};

ts_status ts_product_d_inputs(const ts_gemm_problem *problem, int *count, ts_type types[TS_MAX_D],
                              ts_d_shape shapes[TS_MAX_D]) {
  if (!count || !types || !shapes)
    return ts_fail(TS_INVALID_ARGUMENT, "the place for the count, types or shapes is null");
  *count = problem->d_count;
  memcpy(types, problem->d_type, sizeof problem->d_type);
  memcpy(shapes, problem->d_shape, sizeof problem->d_shape);
  return TS_OK;
}

ts_status ts_gemm_d_inputs(ts_context *context, const ts_gemm_args *args, int *count,
                           ts_type types[TS_MAX_D], ts_d_shape shapes[TS_MAX_D]) {
  ts_gemm_args ours;
  ts_gemm_problem problem;
  TS_TRY(ts_check_context(context));
  TS_TRY(ts_read_args(&ts_gemm_schema, args, &ours));
  TS_TRY(ts_gemm_shape(context->set, &ours, &problem));
  return ts_product_d_inputs(&problem, count, types, shapes);
}
