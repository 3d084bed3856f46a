// The operands of a single-pass operator.
#include "tools/tune/workload.h"

#include <math.h>

#include "gen/problem/single_pass.h"
#include "tools/verify/checker.h"

const char *single_pass_workload(workload *load, const ts_target *target) {
  (void)target;
  const pass_plan *plan = problem_pass_plan(load->item);
  const ts_pass_tensor *t = plan->checked.tensors, *result = t + plan->checked.result;
  if (!result->batches || !result->rows || !result->columns) return "it is empty";
  memcpy(load->args, plan->args, sizeof plan->args);
  for (const ts_tensor *tensor = plan->op->schema->tensors; tensor->name; ++tensor, ++t) {
    if (!t->type) continue;
    void *pointer = (void *)&ts_pass_argument(load->args, tensor)->data;
    const int64_t span = matrices_span(t->batches, t->batch_stride, t->rows, t->ld, t->columns);
    const value_kind values = {tensor->axes[1] ? LEFT_FACTORS : SCALES, t->type, 1};
    if (tensor->role == TS_TENSOR_OUTPUT)
      add_output(load, pointer, t->type, span);
    else
      add_input(load, pointer, values, span)->is_updated = tensor->role == TS_TENSOR_UPDATE;
    load->tolerance = fmax(load->tolerance, tolerance_of(t->type));
  }
  return NULL;
}
