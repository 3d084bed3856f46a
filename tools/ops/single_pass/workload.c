// The operands of a single-pass operator.
#include "tools/workload/workload.h"

#include <math.h>

#include "tools/harness/operator_tools.h"
#include "tools/ops/single_pass/evidence.h"

// Under it, values of about 1 use most of i8's range.
static const double GIVEN_SCALE = 0x1p-4;

// Values that differ in their last bit may get neighbouring codes, or the next power of two as
// their scale. A copy has no such excuse.
static double quantised_tolerance(const ts_pass_problem *problem) {
  if (pass_only_copies(problem->schema)) return 0;
  return problem->scaling >= TS_SCALING_POWER_BLOCK ? 1.5 : 0.25;
}

const char *single_pass_workload(workload *load, const ts_target *target) {
  pass_plan own, *const plan = &own;
  if (pass_plan_on(problem_pass_plan(load->item), target, plan) != TS_OK) return ts_last_error();
  const ts_pass_tensor *t = plan->checked.tensors, *result = t + plan->checked.result;
  if (!result->batches || !result->rows || !result->columns) return "it is empty";
  memcpy(load->args, plan->args, sizeof plan->args);
  for (const ts_tensor *tensor = plan->op->schema->tensors; tensor->name; ++tensor, ++t) {
    if (!t->type) continue;
    void *pointer = (void *)&ts_pass_argument(load->args, tensor)->data;
    const int64_t span = matrices_span(t->batches, t->batch_stride, t->rows, t->ld, t->columns);
    const bool is_matrix = tensor->axes[1] && tensor != plan->op->schema->quantised.scales;
    const value_kind values = {is_matrix ? LEFT_FACTORS : SCALES, t->type,
                               tensor->role == TS_TENSOR_OUTPUT ? GIVEN_SCALE : 1};
    if (ts_pass_role(&plan->checked, tensor) == TS_TENSOR_OUTPUT)
      add_output(load, pointer, t->type, span);
    else
      add_input(load, pointer, values, span)->is_updated = tensor->role == TS_TENSOR_UPDATE;
    load->tolerance = fmax(load->tolerance, tolerance_of(t->type));
  }
  if (plan->checked.scaling) load->tolerance = quantised_tolerance(&plan->checked);
  return NULL;
}
