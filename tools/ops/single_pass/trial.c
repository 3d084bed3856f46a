#include "tools/ops/single_pass/trial.h"

#include <math.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "tools/harness/numbers.h"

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

static double hard_element(ts_type type, row_kind kind, double value, bool chosen) {
  // Its square is still far from overflowing f32.
  const double huge = fmin(type_largest(type), 0x1p40);
  switch (kind) {
  case HUGE_VALUES:
    return value / PASS_MAGNITUDE * huge / 2;
  case SUBNORMAL:
    return value / PASS_MAGNITUDE * type_smallest_normal(type);
  case ZEROS:
    return 0;
  case CONSTANT:
    return -PASS_MAGNITUDE;
  case FAR_FROM_ZERO:
    return value + (type == TS_F32 ? 4096 : 64) * PASS_MAGNITUDE;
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

void pass_harden(const operand *item, uint64_t seed) {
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

bool pass_place(pass_trial *x, int slot, failure *why) {
  operand *item = &x->operands[slot];
  for (int run = 0; item->written && run < PASS_RUNS; ++run)
    x->results[run][slot] = allocate_zeroed(operand_packed_size(item) + 1, 1);
  return operand_place(item, x->dev, slot, why);
}

bool pass_draw(operand *item, uint64_t seed, failure *why) {
  return operand_draw_values(item, (distribution){seed, .magnitudes = {1, PASS_MAGNITUDE}}) ||
         fail_with(why, EXIT_CHECK_FAILED, "out of host memory");
}

static bool run_once(pass_trial *x, pass_enqueue_fn *enqueue, int run, failure *why) {
  const operand *const end = x->operands + PASS_OPERANDS;
  for (const operand *o = x->operands; o < end; ++o)
    if (o->name && !operand_upload(o, x->dev, operand_poison(o, run), why)) return false;
  if (!device_launch(x->dev, enqueue, x, x->what, why)) return false;
  for (const operand *o = x->operands; o < end; ++o)
    if (o->name &&
        !operand_download(o, x->dev, operand_poison(o, run), x->results[run][o - x->operands], why))
      return false;
  return true;
}

bool pass_run(pass_trial *x, pass_enqueue_fn *enqueue, failure *why) {
  return run_once(x, enqueue, 0, why);
}

bool pass_repeats(pass_trial *x, pass_enqueue_fn *enqueue, failure *why) {
  if (!run_once(x, enqueue, 1, why)) return false;
  for (int slot = 0; slot < PASS_OPERANDS; ++slot)
    if (x->results[0][slot] && memcmp(x->results[0][slot], x->results[1][slot],
                                      operand_packed_size(&x->operands[slot])) != 0)
      return fail_with(why, EXIT_CHECK_FAILED, "two runs differ in %s; a race, or a read of a gap",
                       x->operands[slot].name);
  return true;
}

void pass_trial_end(pass_trial *x) {
  for (int slot = 0; slot < PASS_OPERANDS; ++slot) {
    operand_free(&x->operands[slot]);
    for (int run = 0; run < PASS_RUNS; ++run)
      free(x->results[run][slot]);
  }
  device_reset(x->dev);
}

bool pass_add_shape(device *dev, const ts_instance *instance, buffer *line, shape_list *shapes,
                    failure *why) {
  problem_list *list = &shapes->problems;
  ts_selection selection;
  const bool added = problem_list_add_line(list, line->data, &dev->one_target, why);
  buffer_free(line);
  if (added && problem_select(list->items[list->count - 1], dev->context, instance->name,
                              &selection) != TS_OK) {
    problem_list_drop_last(list);
    ++shapes->refused;
  }
  return added;
}
