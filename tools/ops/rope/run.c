// Runs one problem of rope on poisoned memory: twice with ordinary values, and once with hard ones
// and with positions and slots that lie outside.
#include <stdlib.h>

#include "gen/base/memory.h"
#include "tools/harness/numbers.h"
#include "tools/ops/rope/operands.h"
#include "tools/ops/rope/reference.h"

const operator_tools rope_tools = {TOOLS_OF(rope)};

demand rope_measure(const problem *item) {
  double elements = 0;
  for (int tensor = 0; tensor < TS_ROPE_TENSORS; ++tensor) {
    const operand it = rope_operand(problem_rope_plan(item), tensor);
    elements += (double)it.batches * (double)it.rows * (double)it.columns;
  }
  return (demand){32 * elements, elements * sizeof(uint16_t) * (3 + PASS_RUNS)};
}

// Distinct ones below `count`. Some slots are always negative, as padding's are.
static void draw_indices(operand *item, int64_t count, bool has_padding, bool is_hard,
                         uint64_t seed) {
  const int64_t outside[] = {-1, count, item->type == TS_I64 ? INT64_C(1) << 32 : INT32_MIN};
  int64_t *indices = rope_shuffled(count, seed);
  item->values = allocate_zeroed(operand_packed_size(item) + 1, 1);
  for (int64_t token = 0; token < item->columns; ++token) {
    const bool lies_outside = is_hard ? token % 4 == 1 : has_padding && token % 7 == 3;
    rope_set_index(item->type, item->values, token,
                   lies_outside ? outside[is_hard ? (seed % 3 + token / 4) % 3 : 0]
                                : indices[token]);
  }
  free(indices);
}

// Small enough that the largest values saturate.
static void draw_scales(operand *item, ts_type cached, uint64_t seed) {
  item->values = allocate_zeroed(operand_packed_size(item), 1);
  for (int64_t i = 0; i < item->columns; ++i)
    ((float *)item->values)[i] = (float)((0.5 + (double)(mix_bits(seed, (uint64_t)i) % 99) / 200) *
                                         PASS_MAGNITUDE / type_largest(cached));
}

static bool make_operand(pass_trial *x, int tensor, uint64_t seed, bool is_hard, failure *why) {
  const rope_plan *plan = x->plan;
  const ts_rope_args *a = &plan->args;
  operand *item = &x->operands[tensor];
  *item = rope_operand(plan, tensor);
  if (!item->name) return true;
  if (!pass_place(x, tensor, why)) return false;
  if (tensor == TS_ROPE_POSITIONS)
    draw_indices(item, a->table_rows, false, is_hard, seed);
  else if (tensor == TS_ROPE_SLOTS)
    draw_indices(item, a->pages * a->page, true, is_hard, seed);
  else if (tensor == TS_ROPE_K_SCALE || tensor == TS_ROPE_V_SCALE)
    draw_scales(item, a->kv_type, seed);
  else if (tensor != TS_ROPE_Q_OUT && tensor != TS_ROPE_K_OUT && !pass_draw(item, seed, why))
    return false;
  if (is_hard && tensor <= TS_ROPE_V) pass_harden(item, seed);
  return true;
}

static ts_status enqueue(ts_context *context, const void *trial) {
  const pass_trial *x = trial;
  const rope_plan *plan = x->plan;
  ts_rope_args args = plan->args;
  args.instance = x->instance;
  for (int tensor = 0; tensor < TS_ROPE_TENSORS; ++tensor)
    if (x->operands[tensor].name) *rope_pointer(&args, tensor) = operand_data(&x->operands[tensor]);
  rope_point_into_homes(plan, &args);
  return ts_rope(context, &args, NULL);
}

bool rope_run(device *dev, const problem *item, const ts_selection *selection, const char *what,
              double *bound_used, failure *why) {
  const uint64_t seed = mix_text(dev->options.seed, problem_line(item));
  rope_plan plan;
  bool right =
      accepted(rope_plan_on(problem_rope_plan(item), dev->one_target.targets, &plan), why) &&
      device_load_instance(dev, selection->instance, why);
  for (int is_hard = 0; right && is_hard <= 1; ++is_hard) {
    pass_trial x = {&plan, dev, selection->instance, .what = what};
    for (int tensor = 0; right && tensor < TS_ROPE_TENSORS; ++tensor)
      right = make_operand(&x, tensor, mix_bits(seed, (uint64_t)tensor), is_hard, why);
    right = right && pass_run(&x, enqueue, why) && rope_matches_reference(&x, bound_used, why) &&
            (is_hard || pass_repeats(&x, enqueue, why));
    if (!right && is_hard) fail_within(why, "with hard values");
    pass_trial_end(&x);
  }
  return right;
}
