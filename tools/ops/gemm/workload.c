// The operands of gemm and flatmm.
#include <math.h>

#include "gen/ops/gemm/problem.h"
#include "runtime/core/names.h"
#include "tools/tune/workload.h"

static ts_status launch(const workload *load, call_args *args, ts_context *context,
                        const char *instance) {
  const gemm_call_plan *call = problem_gemm_call(load->item);
  args->gemm.instance = instance;
  args->gemm.workspace = load->workspace;
  args->gemm.workspace_size = load->workspace_size;
  if (call->checked.weights == TS_B_PLAIN) return ts_gemm(context, &args->gemm, NULL);
  const ts_flatmm_args flat = plan_flatmm_args(call, &args->gemm);
  return ts_flatmm(context, &flat, NULL);
}

static int64_t span_of(const ts_gemm_problem *p, const ts_gemm_operand *operand) {
  return matrices_span(p->batch, operand->batch_stride, operand->rows, operand->ld,
                       operand->columns);
}

static void add_scales(workload *load, const ts_gemm_problem *p, bool of_b, value_kind values) {
  ts_scales *scales = of_b ? &load->args.gemm.b_scale : &load->args.gemm.a_scale;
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
const char *describe_gemm(workload *load, const ts_target *target) {
  const gemm_call_plan *call = problem_gemm_call(load->item);
  const ts_gemm_problem *p = &call->checked;
  if (!p->m || !p->n || !p->k || !p->batch) return "it is empty";
  ts_type dtype = p->dtype;
  ts_resolve_type(target, &dtype);
  ts_gemm_args *args = &load->args.gemm;
  *args = call->args;
  load->launch = launch;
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
