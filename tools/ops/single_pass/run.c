// Runs one problem of a single-pass operator on poisoned memory: twice with ordinary values, and
// once with hard ones. A quantised result then gets values that are hard to quantise.
#include "runtime/core/names.h"
#include "tools/harness/numbers.h"
#include "tools/harness/operator_tools.h"
#include "tools/ops/single_pass/quantised.h"
#include "tools/ops/single_pass/reference.h"
#include "tools/ops/single_pass/trial.h"

typedef enum trial_kind {
  ORDINARY_TRIAL,
  HARD_TRIAL,
  TIES_TRIAL,
  LAST_VALUE_TRIAL // ties again, and only the last value gives a tensor its scale
} trial_kind;

enum { WORKSPACE = TS_MAX_TENSORS };

const operator_tools single_pass_tools = {TOOLS_OF(single_pass)};

demand single_pass_measure(const problem *item) {
  const ts_pass_problem *p = &problem_pass_plan(item)->checked;
  double elements = 0;
  for (int i = 0; i < TS_MAX_TENSORS; ++i) {
    const ts_pass_tensor *t = &p->tensors[i];
    elements += (double)t->batches * (double)t->rows * (double)t->columns;
  }
  // An element costs the simulator and the reference about as much as 32 of a product's terms.
  return (demand){32 * elements, elements * sizeof(float) * (3 + PASS_RUNS)};
}

static bool make_operand(pass_trial *x, int slot, uint64_t seed, trial_kind trial, failure *why) {
  const pass_plan *plan = x->plan;
  const ts_pass_problem *p = &plan->checked;
  const ts_tensor *tensor = &p->schema->tensors[slot];
  const ts_pass_tensor *t = &p->tensors[slot], *result = &p->tensors[p->result];
  const int role = ts_pass_role(p, tensor);
  operand *item = &x->operands[slot];
  *item = (operand){tensor->name, t->type,      t->batches,
                    t->rows,      t->columns,   t->batch_stride,
                    t->ld,        plan->offset, .written = role != TS_TENSOR_INPUT};
  if (!pass_place(x, slot, why)) return false;
  if (role == TS_TENSOR_OUTPUT) return true;
  if (tensor == p->schema->quantised.scales) {
    // Small enough that the largest values saturate.
    const double share = trial == TIES_TRIAL ? 0 : 0.5 + (double)(mix_bits(seed, slot) % 99) / 200;
    const double scale = share ? share * PASS_MAGNITUDE / type_largest(result->type) : tie_unit(p);
    operand_set_floats(item, &(float){(float)scale});
    return true;
  }
  if (!pass_draw(item, mix_bits(seed, slot), why)) return false;
  // What all rows share stays ordinary, or one NaN in it would hide every row.
  const bool has_all_rows =
      t->batches == result->batches && t->rows == result->rows && tensor->axes[1];
  if (has_all_rows && trial == HARD_TRIAL) pass_harden(item, seed);
  if (has_all_rows && trial >= TIES_TRIAL) fill_with_ties(item, p, seed, trial == LAST_VALUE_TRIAL);
  operand_settle(item, x->dev);
  return true;
}

static ts_status enqueue(ts_context *context, const void *call) {
  const pass_trial *x = call;
  pass_plan plan = *(const pass_plan *)x->plan;
  const ts_schema *schema = plan.op->schema;
  for (int slot = 0; slot < TS_MAX_TENSORS; ++slot)
    if (x->operands[slot].name)
      ts_pass_argument(plan.args, &schema->tensors[slot])->data = operand_data(&x->operands[slot]);
  const operand *workspace = &x->operands[WORKSPACE];
  ts_set_options(schema, plan.args,
                 (ts_call_options){x->instance, workspace->name ? operand_data(workspace) : NULL,
                                   (size_t)workspace->columns});
  return ts_request_launch(context, plan.op, plan.args, NULL);
}

static bool run_trial(pass_trial *x, uint64_t seed, trial_kind trial, double *bound_used,
                      failure *why) {
  const pass_plan *plan = x->plan;
  pass_evidence evidence = {.plan = plan};
  if (x->operands[WORKSPACE].name &&
      !operand_place(&x->operands[WORKSPACE], x->dev, WORKSPACE, why))
    return false;
  for (int slot = 0; slot < TS_MAX_TENSORS; ++slot) {
    if (plan->checked.tensors[slot].type && !make_operand(x, slot, seed, trial, why)) return false;
    evidence.before[slot] = x->operands[slot].values;
    evidence.after[slot] = x->results[0][slot];
  }
  return pass_run(x, enqueue, why) && pass_matches_reference(&evidence, bound_used, why) &&
         (trial != ORDINARY_TRIAL || pass_repeats(x, enqueue, why));
}

bool single_pass_run(device *dev, const problem *item, const ts_selection *selection,
                     const char *what, double *bound_used, failure *why) {
  const uint64_t seed = mix_text(dev->options.seed, problem_line(item));
  pass_plan plan;
  bool right =
      accepted(pass_plan_on(problem_pass_plan(item), dev->one_target.targets, &plan), why) &&
      device_load_instance(dev, selection->instance, why);
  const trial_kind last = plan.checked.scaling == TS_SCALING_TENSOR ? LAST_VALUE_TRIAL
                          : plan.checked.scaling                    ? TIES_TRIAL
                                                                    : HARD_TRIAL;
  for (trial_kind trial = ORDINARY_TRIAL; right && trial <= last; ++trial) {
    pass_trial x = {&plan, dev, selection->instance, .what = what};
    if (selection->workspace_size)
      x.operands[WORKSPACE] = (operand){
          "the workspace", TS_I8, 1, 1, (int64_t)selection->workspace_size, .written = true};
    right = run_trial(&x, seed, trial, bound_used, why);
    if (!right && trial != ORDINARY_TRIAL)
      fail_within(why, "with %s", trial == HARD_TRIAL ? "hard values" : "ties");
    pass_trial_end(&x);
  }
  return right;
}
