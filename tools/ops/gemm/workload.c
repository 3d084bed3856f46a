// The operands of gemm and flatmm.
#include <math.h>

#include "gen/ops/gemm/problem.h"
#include "runtime/core/names.h"
#include "runtime/dispatch/context.h"
#include "tools/harness/operator_tools.h"
#include "tools/workload/workload.h"

// Both operators' operands are described in gemm's arguments.
static ts_status launch_flatmm(const workload *load, void *args, ts_context *context) {
  gemm_call_plan call;
  TS_TRY(gemm_call_on(problem_gemm_call(load->item), context->machine.target, &call));
  const ts_flatmm_args flat = plan_flatmm_args(&call, args);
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
  if (!scales->data) return;
  add_input(load, (void *)&scales->data, values,
            matrices_span(p->batch, scales->batch_stride, shape.rows, scales->row_stride,
                          1 + (shape.k_blocks - 1) * scales->k_stride));
}

static double tolerance_for(const ts_gemm_problem *p) {
  // Products of fp8 are exact, but Hopper keeps only 13 bits of their partial sums.
  if (ts_is_fp8(p->dtype) || ts_is_mx(p->dtype)) return tolerance_of(TS_BF16);
  return fmax(tolerance_of(p->out), tolerance_of(p->dtype));
}

// A D that the line has in place gets memory of its own: launches would feed on each other.
const char *gemm_workload(workload *load, const ts_target *target) {
  gemm_call_plan own;
  gemm_call_on(problem_gemm_call(load->item), target, &own); // or nothing serves it
  const gemm_call_plan *call = &own;
  const ts_gemm_problem *p = &call->checked;
  if (!p->m || !p->n || !p->k || !p->batch) return "it is empty";
  ts_gemm_args *args = (ts_gemm_args *)load->args;
  *args = call->args;
  load->schema = &ts_gemm_schema;
  if (p->weights != TS_B_PLAIN) load->launch = launch_flatmm;
  load->is_invariant = p->invariant;
  load->tolerance = tolerance_for(p);

  const product_values values = values_for_product(p->dtype, p->weights, p->scale, p->e8m0, p->k);
  add_input(load, (void *)&args->a.data,
            p->x_type ? (value_kind){LEFT_FACTORS, p->x_type, 1} : values.a, span_of(p, &p->a));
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
  add_scales(load, p, false, values.a_scales);
  add_scales(load, p, true, values.b_scales);
  add_output(load, (void *)&args->e.data, p->out, span_of(p, &p->e));
  return NULL;
}
