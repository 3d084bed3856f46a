// Runs one problem of a single-pass operator on poisoned memory: twice with ordinary values, and
// once with hard ones. A quantised result then gets values that are hard to quantise.
#include <math.h>
#include <stdlib.h>

#include "runtime/core/names.h"
#include "tools/harness/numbers.h"
#include "tools/harness/operand.h"
#include "tools/ops/single_pass/quantised.h"
#include "tools/verify/checker.h"

typedef enum row_kind {
  ORDINARY,
  HUGE_VALUES,
  SUBNORMAL,
  ZEROS,
  CONSTANT,
  FAR_FROM_ZERO,
  OUTLIER,
  WITH_NAN,
  WITH_INFINITY,
  ROW_KINDS
} row_kind;

typedef enum trial_kind {
  ORDINARY_TRIAL,
  HARD_TRIAL,
  TIES_TRIAL,
  LAST_VALUE_TRIAL // ties again, and only the last value gives a tensor its scale
} trial_kind;

enum { RUNS = 2, MAGNITUDE = 4, WORKSPACE = TS_MAX_TENSORS, OPERANDS };

typedef struct execution {
  const pass_plan *plan;
  device *dev;
  const char *instance, *what;
  operand operands[OPERANDS]; // without a name if absent
  void *results[RUNS][OPERANDS];
} execution;

const operator_tools single_pass_tools = {TOOLS_OF(single_pass)};

demand single_pass_measure(const problem *item) {
  const ts_pass_problem *p = &problem_pass_plan(item)->checked;
  double elements = 0;
  for (int i = 0; i < TS_MAX_TENSORS; ++i) {
    const ts_pass_tensor *t = &p->tensors[i];
    elements += (double)t->batches * (double)t->rows * (double)t->columns;
  }
  // An element costs the simulator and the reference about as much as 32 of a product's terms.
  return (demand){32 * elements, elements * sizeof(float) * (3 + RUNS)};
}

static double hard_element(ts_type type, row_kind kind, double value, bool chosen) {
  // Its square is still far from overflowing f32.
  const double huge = fmin(type_largest(type), 0x1p40);
  switch (kind) {
  case HUGE_VALUES:
    return value / MAGNITUDE * huge / 2;
  case SUBNORMAL:
    return value / MAGNITUDE * type_smallest_normal(type);
  case ZEROS:
    return 0;
  case CONSTANT:
    return -MAGNITUDE;
  case FAR_FROM_ZERO:
    return value + (type == TS_F32 ? 4096 : 64) * MAGNITUDE;
  case OUTLIER:
    return chosen ? -huge / 2 : value;
  case WITH_NAN:
    return chosen ? NAN : value;
  case WITH_INFINITY:
    return chosen ? copysign(INFINITY, value) : value;
  default:
    return value;
  }
}

static void harden(const operand *item, uint64_t seed) {
  for (int64_t row = 0; item->columns && row < item->batches * item->rows; ++row) {
    const row_kind kind = (row_kind)((seed % ROW_KINDS + (uint64_t)row) % ROW_KINDS);
    const int64_t chosen = (int64_t)(mix_bits(seed, (uint64_t)row) % (uint64_t)item->columns);
    for (int64_t column = 0, at = row * item->columns; column < item->columns; ++column, ++at) {
      const double value = load_element(item->type, item->values, at);
      store_element(
          item->type, item->values, at,
          round_to_type(item->type, hard_element(item->type, kind, value, column == chosen)));
    }
  }
}

static bool make_operand(execution *x, int slot, uint64_t seed, trial_kind trial, failure *why) {
  const ts_pass_problem *p = &x->plan->checked;
  const ts_tensor *tensor = &p->schema->tensors[slot];
  const ts_pass_tensor *t = &p->tensors[slot], *result = &p->tensors[p->result];
  const int role = ts_pass_role(p, tensor);
  operand *item = &x->operands[slot];
  *item = (operand){tensor->name, t->type,         t->batches,
                    t->rows,      t->columns,      t->batch_stride,
                    t->ld,        x->plan->offset, .written = role != TS_TENSOR_INPUT};
  for (int run = 0; item->written && run < RUNS; ++run)
    x->results[run][slot] = allocate_zeroed(operand_packed_size(item) + 1, 1);
  if (!operand_place(item, x->dev, slot, why)) return false;
  if (role == TS_TENSOR_OUTPUT) return true;
  if (tensor == p->schema->quantised.scales) {
    // Small enough that the largest values saturate.
    const double share = trial == TIES_TRIAL ? 0 : 0.5 + (double)(mix_bits(seed, slot) % 99) / 200;
    const double scale = share ? share * MAGNITUDE / type_largest(result->type) : tie_unit(p);
    operand_set_floats(item, &(float){(float)scale});
    return true;
  }
  if (!operand_draw_values(item,
                           (distribution){mix_bits(seed, slot), .magnitudes = {1, MAGNITUDE}}))
    return fail_with(why, EXIT_CHECK_FAILED, "out of host memory");
  // What all rows share stays ordinary, or one NaN in it would hide every row.
  const bool has_all_rows =
      t->batches == result->batches && t->rows == result->rows && tensor->axes[1];
  if (has_all_rows && trial == HARD_TRIAL) harden(item, seed);
  if (has_all_rows && trial >= TIES_TRIAL) fill_with_ties(item, p, seed, trial == LAST_VALUE_TRIAL);
  operand_settle(item, x->dev);
  return true;
}

static ts_status enqueue(ts_context *context, const void *call) {
  const execution *x = call;
  pass_plan plan = *x->plan;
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

static bool run_once(execution *x, int run, failure *why) {
  const operand *const end = x->operands + OPERANDS;
  for (const operand *o = x->operands; o < end; ++o)
    if (o->name && !operand_upload(o, x->dev, operand_poison(o, run), why)) return false;
  if (!device_launch(x->dev, enqueue, x, x->what, why)) return false;
  for (const operand *o = x->operands; o < end; ++o)
    if (o->name &&
        !operand_download(o, x->dev, operand_poison(o, run), x->results[run][o - x->operands], why))
      return false;
  return true;
}

static bool runs_agree(const execution *x, failure *why) {
  for (int slot = 0; slot < TS_MAX_TENSORS; ++slot)
    if (x->results[0][slot] && memcmp(x->results[0][slot], x->results[1][slot],
                                      operand_packed_size(&x->operands[slot])) != 0)
      return fail_with(why, EXIT_CHECK_FAILED, "two runs differ in %s; a race, or a read of a gap",
                       x->operands[slot].name);
  return true;
}

static bool run_trial(execution *x, uint64_t seed, trial_kind trial, double *bound_used,
                      failure *why) {
  pass_evidence evidence = {.plan = x->plan};
  operand *workspace = &x->operands[WORKSPACE];
  if (workspace->name && !operand_place(workspace, x->dev, WORKSPACE, why)) return false;
  for (int slot = 0; slot < TS_MAX_TENSORS; ++slot) {
    if (x->plan->checked.tensors[slot].type && !make_operand(x, slot, seed, trial, why))
      return false;
    evidence.before[slot] = x->operands[slot].values;
    evidence.after[slot] = x->results[0][slot];
  }
  return run_once(x, 0, why) && pass_matches_reference(&evidence, bound_used, why) &&
         (trial != ORDINARY_TRIAL || (run_once(x, 1, why) && runs_agree(x, why)));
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
    execution x = {&plan, dev, selection->instance, .what = what};
    if (selection->workspace_size)
      x.operands[WORKSPACE] = (operand){
          "the workspace", TS_I8, 1, 1, (int64_t)selection->workspace_size, .written = true};
    right = run_trial(&x, seed, trial, bound_used, why);
    if (!right && trial != ORDINARY_TRIAL)
      fail_within(why, "with %s", trial == HARD_TRIAL ? "hard values" : "ties");
    for (int slot = 0; slot < OPERANDS; ++slot) {
      operand_free(&x.operands[slot]);
      for (int run = 0; run < RUNS; ++run)
        free(x.results[run][slot]);
    }
    device_reset(dev);
  }
  return right;
}
