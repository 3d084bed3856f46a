// The operands of gemm and flatmm.
#include <math.h>

#include "gen/ops/gemm/problem.h"
#include "runtime/core/names.h"
#include "tools/tune/workload.h"
#include "tools/verify/checker.h"

// Both operators' operands are described in gemm's arguments.
static ts_status launch_flatmm(const workload *load, void *args, ts_context *context) {
  const ts_flatmm_args flat = plan_flatmm_args(problem_gemm_call(load->item), args);
  return ts_flatmm(context, &flat, NULL);
}

static int64_t span_of(const ts_gemm_problem *p, const ts_gemm_operand *operand) {
  return matrices_span(p->batch, operand->batch_stride, operand->rows, operand->ld,
                       operand->columns);
}

static void add_scales(workload *load, const ts_gemm_problem *p, bool of_b, value_kind values) {
  ts_scales *scales =
      of_b ? &((ts_gemm_args *)load->args)->b_scale : &((ts_gemm_args *)load->args)->a_scale;
  const ts_scale_shape shape = ts_gemm_scale_shape(p, of_b);
  add_input(load, (void *)&scales->data, values,
            matrices_span(p->batch, scales->batch_stride, shape.rows, scales->row_stride,
                          1 + (shape.k_blocks - 1) * scales->k_stride));
}

static double tolerance_for(const ts_gemm_problem *p, ts_type dtype) {
  // Products of fp8 are exact, but Hopper keeps only 13 bits of their partial sums.
  if (ts_is_fp8(dtype)) return tolerance_of(TS_BF16);
  return fmax(tolerance_of(p->out), tolerance_of(dtype));
}

// A D that the line has in place gets memory of its own: launches would feed on each other.
const char *gemm_workload(workload *load, const ts_target *target) {
  const gemm_call_plan *call = problem_gemm_call(load->item);
  const ts_gemm_problem *p = &call->checked;
  if (!p->m || !p->n || !p->k || !p->batch) return "it is empty";
  ts_type dtype = p->dtype;
  ts_resolve_type(target, &dtype);
  ts_gemm_args *args = (ts_gemm_args *)load->args;
  *args = call->args;
  load->schema = &ts_gemm_schema;
  if (p->weights != TS_B_PLAIN) load->launch = launch_flatmm;
  load->tolerance = tolerance_for(p, dtype);

  const product_values values = values_for_product(dtype, p->scale, p->k);
  add_input(load, (void *)&args->a.data, values.a, span_of(p, &p->a));
  if (p->weights == TS_B_PLAIN) {
    add_input(load, (void *)&args->b.data, values.b, span_of(p, &p->b));
  } else {
    const ts_flatmm_args flat = plan_flatmm_args(call, args);
    add_packed_weights(load, (void *)&args->b.data, ts_flatmm_packing(&flat), values.b, p->batch,
                       args->b.batch_stride);
  }
  for (int i = 0; i < p->d_count; ++i)
    add_input(load, (void *)&args->d[i].data, (value_kind){LEFT_FACTORS, p->d_type[i], 1},
              span_of(p, &p->d[i]));
  if (p->scale != TS_SCALE_NONE) {
    add_scales(load, p, false, values.a_scales);
    add_scales(load, p, true, values.b_scales);
  }
  add_output(load, (void *)&args->e.data, p->out, span_of(p, &p->e));
  return NULL;
}
