// Runs one problem of route on poisoned memory: twice with ordinary values, once with hard ones,
// and once with many ties.
#include <math.h>

#include "gen/ops/route/problem.h"
#include "tools/harness/numbers.h"
#include "tools/ops/route/reference.h"
#include "tools/workload/workload.h"

typedef enum trial_kind { ORDINARY, HARD, TIES, TRIAL_KINDS } trial_kind;

const operator_tools route_tools = {TOOLS_OF(route)};

static operand shape_of(const route_plan *plan, int tensor) {
  const ts_route_args *a = &plan->args;
  const int64_t at = plan->line.offset;
  const operand shapes[ROUTE_TENSORS] = {
      {"logits", a->dtype, 1, a->tokens, a->experts, 0, a->logits.ld, at, .written = false},
      {a->bias.data ? "bias" : NULL, TS_F32, 1, 1, a->experts, 0, a->experts, at, .written = false},
      {"ids", TS_I32, 1, a->tokens, a->topk, 0, a->ids.ld, at, .written = true},
      {"weights", TS_F32, 1, a->tokens, a->topk, 0, a->weights.ld, at, .written = true}};
  return shapes[tensor];
}

static void **pointer_of(ts_route_args *args, int tensor) {
  void **const pointers[ROUTE_TENSORS] = {(void **)&args->logits.data, (void **)&args->bias.data,
                                          &args->ids.data, &args->weights.data};
  return pointers[tensor];
}

demand route_measure(const problem *item) {
  const ts_route_problem *p = &problem_route_plan(item)->checked;
  const double logits = (double)p->tokens * (double)p->experts;
  return (demand){32 * logits * (double)p->topk, logits * sizeof(float) * (3 + PASS_RUNS)};
}

// A few values, of which two are zeros, and one masks its expert. Every fifth token has logits that
// differ only in their last bits. All biases are the same.
static void fill_with_ties(const operand *item, int tensor, uint64_t seed) {
  static const double logits[] = {0.0, -0.0, -INFINITY, 1, 2};
  for (int64_t i = 0; i < item->rows * item->columns; ++i) {
    const uint64_t token = (uint64_t)(i / item->columns), drawn = mix_bits(seed, (uint64_t)i);
    const double close = 1 + (double)(drawn % (4 * (uint64_t)item->columns)) * 0x1p-23;
    const double logit = token % 5 == 4 ? close : logits[drawn % (2 + token % 4)];
    store_element(item->type, item->values, i, tensor == ROUTE_BIAS ? -0.75 : logit);
  }
}

static bool make_operand(pass_trial *x, int tensor, uint64_t seed, trial_kind trial, failure *why) {
  operand *item = &x->operands[tensor];
  *item = shape_of(x->plan, tensor);
  if (!item->name) return true;
  if (!pass_place(x, tensor, why)) return false;
  if (item->written) return true;
  if (!pass_draw(item, seed, why)) return false;
  // Neither the scores nor the biases may decide alone.
  const ts_route_problem *p = &((const route_plan *)x->plan)->checked;
  for (int64_t e = 0; tensor == ROUTE_BIAS && e < item->columns; ++e)
    ((float *)item->values)[e] /= p->score == TS_ROUTE_SCORE_SIGMOID ? 16 : (float)p->experts;
  if (trial == HARD && tensor == ROUTE_LOGITS) pass_harden(item, seed);
  if (trial == HARD && tensor == ROUTE_LOGITS && item->rows > 1) // NaNs with every bit set
    memset(item->values, 0xff, operand_packed_size(item) / (size_t)item->rows);
  if (trial == TIES) fill_with_ties(item, tensor, seed);
  return true;
}

static ts_status enqueue(ts_context *context, const void *trial) {
  const pass_trial *x = trial;
  ts_route_args args = ((const route_plan *)x->plan)->args;
  args.instance = x->instance;
  for (int tensor = 0; tensor < ROUTE_TENSORS; ++tensor)
    if (x->operands[tensor].name) *pointer_of(&args, tensor) = operand_data(&x->operands[tensor]);
  return ts_route(context, &args, NULL);
}

bool route_run(device *dev, const problem *item, const ts_selection *selection, const char *what,
               double *bound_used, failure *why) {
  const uint64_t seed = mix_text(dev->options.seed, problem_line(item));
  bool right = device_load_instance(dev, selection->instance, why);
  for (trial_kind trial = ORDINARY; right && trial < TRIAL_KINDS; ++trial) {
    pass_trial x = {problem_route_plan(item), dev, selection->instance, .what = what};
    for (int tensor = 0; right && tensor < ROUTE_TENSORS; ++tensor)
      right = make_operand(&x, tensor, mix_bits(seed, (uint64_t)tensor), trial, why);
    right = right && pass_run(&x, enqueue, why) && route_matches_reference(&x, bound_used, why) &&
            (trial != ORDINARY || pass_repeats(&x, enqueue, why));
    if (!right && trial != ORDINARY)
      fail_within(why, "with %s", trial == HARD ? "hard values" : "ties");
    pass_trial_end(&x);
  }
  return right;
}

const char *route_workload(workload *load, const ts_target *target) {
  (void)target;
  const route_plan *plan = problem_route_plan(load->item);
  if (!plan->args.tokens) return "it is empty";
  ts_route_args *args = (ts_route_args *)load->args;
  *args = plan->args;
  load->tolerance = tolerance_of(TS_F32);
  for (int tensor = 0; tensor < ROUTE_TENSORS; ++tensor) {
    const operand it = shape_of(plan, tensor);
    void *pointer = (void *)pointer_of(args, tensor);
    const int64_t span = matrices_span(1, 0, it.rows, it.row_stride, it.columns);
    if (it.written)
      add_output(load, pointer, it.type, span);
    else if (it.name)
      add_input(load, pointer,
                (value_kind){LEFT_FACTORS, it.type, tensor == ROUTE_BIAS ? 0x1p-4 : 1}, span);
  }
  return NULL;
}
