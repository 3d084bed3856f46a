#include "tools/tune/measure.h"

#include "tools/ops/operators.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "tools/harness/watchdog.h"
#include "tools/tune/agreement.h"
#include "tools/tune/timing.h"
#include "tools/verify/check.h"

// A smaller gain is noise, and would only make tables differ from run to run.
static const double LEAST_GAIN = 1.01;
// Beyond it, zeros would pass for a result.

typedef struct examination {
  tuner *judge;
  workload load;
  expected_output expected[MOST_TENSORS]; // for the outputs among the workload's tensors
  const candidate *entry;                 // that runs now
} examination;

static void take_device(tuner *judge, device *dev) {
  judge->dev = dev;
  judge->verdicts = (char **)allocate_zeroed(dev->one_target.instance_count + 1, sizeof(char *));
}

bool tuner_open(tuner *judge, const device_options *options, failure *why) {
  device_options on_gpu = *options;
  on_gpu.needs_gpu = true; // the simulator tells no speed
  device *dev = device_open(&on_gpu, why);
  if (!dev) return false;
  judge->device = gpu_open(dev->context, why);
  if (!judge->device) {
    device_close(dev);
    return false;
  }
  take_device(judge, dev);
  return true;
}

bool tuner_open_predicting(tuner *judge, const device_options *options, const device_model *card,
                           failure *why) {
  if (!predictor_open(&judge->model, *options, card, why)) return false;
  take_device(judge, judge->model.dev);
  return true;
}

void tuner_close(tuner *judge) {
  if (!judge->dev) return;
  for (size_t i = 0; i < judge->dev->one_target.instance_count; ++i)
    free(judge->verdicts[i]);
  free((void *)judge->verdicts);
  if (judge->device) {
    const bool faulted = judge->dev->faulted;
    value_pools_free(&judge->pools, faulted ? NULL : judge->device);
    (faulted ? gpu_abandon : gpu_close)(judge->device);
    device_close(judge->dev);
  } else {
    predictor_close(&judge->model);
  }
  *judge = (tuner){.most_candidates = judge->most_candidates, .deadline = judge->deadline};
}

static bool passes_reference(tuner *judge, const ts_instance *instance, failure *why) {
  char **verdict = &judge->verdicts[instance - judge->dev->one_target.instances];
  if (!*verdict) {
    check_result checked;
    check_small_shape(judge->dev, instance, &checked);
    *verdict = checked.outcome == CHECK_PASSED
                   ? new_string("%s", "")
                   : new_string("on '%s': %s", checked.problem, checked.why.message);
  }
  return !**verdict || fail_with(why, EXIT_CHECK_FAILED, "%s", *verdict);
}

static ts_status enqueue(ts_context *context, const void *call) {
  const examination *x = call;
  return workload_launch(&x->load, context, x->entry->instance->name, x->entry->selection.split_k,
                         0);
}

// Returns the outputs, one after the other, each with its padding. NULL on failure.
static const char *run_once(examination *x, const candidate *entry, host_block into, failure *why) {
  gpu *device = x->judge->device;
  const tensor *const tensors = x->load.tensors, *const end = tensors + x->load.tensor_count;
  if (!passes_reference(x->judge, entry->instance, why) ||
      !workload_restore(&x->load, device, why) ||
      !gpu_fill(device, x->load.workspace, POISON_BYTE, entry->selection.workspace_size, why))
    return NULL;
  size_t bytes = 0;
  for (const tensor *t = tensors; t < end; ++t) {
    if (t->output && !gpu_fill(device, t->memory, POISON_BYTE, t->stride, why)) return NULL;
    bytes += t->output ? t->stride : 0;
  }
  char what[2 * TS_LINE_SIZE];
  (void)snprintf(what, sizeof what, "'%s' on %s", problem_line(x->load.item),
                 entry->instance->name);
  x->entry = entry;
  if (!device_launch(x->judge->dev, enqueue, x, what, why)) return NULL;
  char *const outputs = gpu_host_block(device, into, bytes), *next = outputs;
  for (const tensor *t = tensors; t < end; ++t) {
    if (!t->output) continue;
    if (!runtime_succeeded(ts_copy_to_host(gpu_context(device), next, t->memory, t->stride), why))
      return NULL;
    next += t->stride;
  }
  return outputs;
}

static bool learn_expected(examination *x, const candidate *general, failure *why) {
  const char *next = run_once(x, general, EXPECTED_BLOCK, why);
  if (!next) return fail_within(why, "%s", general->instance->name);
  bool finite = false;
  for (int i = 0; i < x->load.tensor_count; ++i) {
    const tensor *t = &x->load.tensors[i];
    if (!t->output) continue;
    finite |= expected_output_init(&x->expected[i], t->output, next, t->stride);
    next += t->stride;
  }
  return finite || fail_with(why, EXIT_CHECK_FAILED, "%s gives no finite result to compare with",
                             general->instance->name);
}

static bool is_right(examination *x, const candidate *entry, failure *why) {
  const char *next = run_once(x, entry, FOUND_BLOCK, why);
  if (!next) return false;
  for (int i = 0; i < x->load.tensor_count; ++i) {
    if (!x->load.tensors[i].output) continue;
    if (!output_agrees(&x->expected[i], next, x->load.tolerance, why)) return false;
    next += x->load.tensors[i].stride;
  }
  return true;
}

// An instance that is wrong with one split is not trusted with another.
static void disqualify(candidates *field, const candidate *culprit, const char *message) {
  for (candidate *entry = field->items; entry < field->items + field->count; ++entry)
    if (entry->instance == culprit->instance)
      entry->wrong =
          new_string("with split %lld, %s", (long long)culprit->selection.split_k, message);
}

static measurement_outcome check_candidates(examination *x, candidates *field, failure *why) {
  size_t workspace_size = field->judge.selection.workspace_size;
  for (const candidate *entry = field->items; entry < field->items + field->count; ++entry) {
    if (!device_load_instance(x->judge->dev, entry->instance->name, why)) return MEASUREMENT_FAILED;
    if (entry->selection.workspace_size > workspace_size)
      workspace_size = entry->selection.workspace_size;
  }
  if (!workload_place(&x->load, x->judge->device, &x->judge->pools, workspace_size, why) ||
      !learn_expected(x, &field->judge, why))
    return MEASUREMENT_FAILED;
  for (candidate *entry = field->items; entry < field->items + field->count; ++entry) {
    if (seconds_now() > x->judge->deadline) return MEASUREMENT_OUT_OF_TIME;
    if (!entry->wrong && !is_right(x, entry, why)) disqualify(field, entry, why->message);
    if (x->judge->dev->faulted) {
      fail_with(why, EXIT_CHECK_FAILED, "%s has left the GPU unusable", entry->instance->name);
      return MEASUREMENT_FAILED;
    }
  }
  return MEASUREMENT_WON;
}

// Selection must not be left to a wrong instance, so the general one stands in if none is right.
static void ensure_a_right_one(candidates *field) {
  for (size_t i = 0; i < field->count; ++i)
    if (!field->items[i].wrong) return;
  field->items = with_room(field->items, &field->capacity, field->count + 1, sizeof field->judge);
  field->items[field->count++] = field->judge;
}

static void name_winner(measurement *result) {
  const candidate *chosen = result->field.items, *best = NULL;
  for (const candidate *entry = chosen; entry < chosen + result->field.count; ++entry)
    if (!entry->wrong && !entry->dropped && (!best || entry->us < best->us)) best = entry;
  result->best_us = best ? best->us : 0;
  result->winner = !chosen->wrong && chosen->us <= LEAST_GAIN * result->best_us ? chosen : best;
}

static measurement_outcome predict_candidates(tuner *judge, const problem *item, candidates *field,
                                              failure *why) {
  device_reset(judge->dev); // the last check's operands would count as the only valid memory
  for (candidate *entry = field->items; entry < field->items + field->count; ++entry) {
    if (seconds_now() > judge->deadline) return MEASUREMENT_OUT_OF_TIME;
    prediction found;
    const bool ok =
        predict(&judge->model, item, entry->instance->name, entry->selection.split_k, &found, why);
    entry->us = found.us;
    prediction_free(&judge->model, &found);
    if (!ok) {
      fail_within(why, "%s", entry->instance->name);
      return MEASUREMENT_FAILED;
    }
  }
  return MEASUREMENT_WON;
}

// A prediction computes no result, and a kernel that lacks a barrier would look fast. Simulating is
// slow, so only an instance that is about to win is checked.
static measurement_outcome name_checked_winner(tuner *judge, measurement *result) {
  for (name_winner(result); result->winner; name_winner(result)) {
    if (passes_reference(judge, result->winner->instance, &result->why)) return MEASUREMENT_WON;
    disqualify(&result->field, result->winner, result->why.message);
  }
  fail_with(&result->why, EXIT_CHECK_FAILED, "every candidate is wrong");
  return MEASUREMENT_FAILED;
}

// Outside a check, no single instance is to blame.
static void announce(const problem *item, const char *activity) {
  char *what = new_string("'%s' while %s", problem_line(item), activity);
  watchdog_arm(what, 0);
  free(what);
}

static measurement_outcome measure(examination *x, const problem *item, double hurry_at,
                                   measurement *result) {
  tuner *judge = x->judge;
  const ts_target *target = judge->dev->one_target.targets;
  const char *nothing = problem_type_exists(item, target)
                            ? tools_for(problem_operator(item))->workload(&x->load, target)
                            : ts_last_error();
  if (!nothing && x->load.is_invariant) nothing = "no table applies to an invariant call";
  if (nothing) {
    fail_with(&result->why, EXIT_DONE, "%s", nothing);
    // A file may hold anything that a program calls, but an operand was meant.
    return *problem_origin(item) ? MEASUREMENT_SKIPPED : MEASUREMENT_FAILED;
  }
  announce(item, "its operands were made");
  if (!choose_candidates(&result->field, judge->dev->context, item, judge->most_candidates,
                         &result->why))
    return MEASUREMENT_FAILED;
  if (!judge->device) {
    announce(item, "its candidates were predicted");
    const measurement_outcome timed = predict_candidates(judge, item, &result->field, &result->why);
    return timed == MEASUREMENT_WON ? name_checked_winner(judge, result) : timed;
  }
  if (!check_has_judge(&result->field, &result->why)) return MEASUREMENT_FAILED;
  const measurement_outcome checked = check_candidates(x, &result->field, &result->why);
  if (checked != MEASUREMENT_WON) return checked;
  ensure_a_right_one(&result->field);
  announce(item, "its candidates were timed");
  if (!time_candidates(&result->field, &x->load, judge->device, hurry_at, &result->why)) {
    judge->dev->faulted = ts_synchronize(judge->dev->context, NULL) != TS_OK;
    return MEASUREMENT_FAILED;
  }
  name_winner(result);
  return MEASUREMENT_WON;
}

void run_measurement(tuner *judge, const problem *item, double seconds, measurement *result) {
  *result = (measurement){0};
  examination x = {.judge = judge, .load = workload_of(item)};
  result->outcome = measure(&x, item, seconds_now() + seconds, result);
  for (int i = 0; i < x.load.tensor_count; ++i)
    expected_output_free(&x.expected[i]);
  workload_free(&x.load);
}
