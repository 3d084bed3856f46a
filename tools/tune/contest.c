#include "tools/tune/contest.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "gen/memory.h"
#include "tools/tune/agreement.h"
#include "tools/tune/timing.h"
#include "tools/verify/check.h"
#include "tools/verify/last_words.h"

// A smaller gain is noise, and would only make tables differ from run to run.
static const double LEAST_GAIN = 1.01;
// Beyond it, zeros would pass for a result.

typedef struct examination {
  tuner *judge;
  workload load;
  expected_output expected[MOST_TENSORS]; // for the outputs among the workload's tensors
  const contender *entry;                 // that runs now
} examination;

bool tuner_open(tuner *judge, const rig_options *options, failure *why) {
  rig_options on_gpu = *options;
  on_gpu.needs_gpu = true; // the simulator tells no speed
  rig *bench = rig_open(&on_gpu, why);
  if (!bench) return false;
  judge->device = gpu_open(bench->context, why);
  if (!judge->device) {
    rig_close(bench);
    return false;
  }
  judge->bench = bench;
  judge->verdicts = (char **)allocate_zeroed(options->registry->instance_count + 1, sizeof(char *));
  return true;
}

void tuner_close(tuner *judge) {
  if (!judge->bench) return;
  const bool faulted = judge->bench->faulted;
  value_pools_free(&judge->pools, faulted ? NULL : judge->device);
  (faulted ? gpu_abandon : gpu_close)(judge->device);
  for (size_t i = 0; i < judge->bench->one_target.instance_count; ++i)
    free(judge->verdicts[i]);
  free((void *)judge->verdicts);
  rig_close(judge->bench);
  *judge = (tuner){0};
}

static bool passes_reference(tuner *judge, const ts_instance *instance, failure *why) {
  char **verdict = &judge->verdicts[instance - judge->bench->one_target.instances];
  if (!*verdict) {
    check_result checked;
    check_small_shape(judge->bench, instance, &checked);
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
static const char *run_once(examination *x, const contender *entry, host_block into, failure *why) {
  gpu *device = x->judge->device;
  const tensor *const tensors = x->load.tensors, *const end = tensors + x->load.tensor_count;
  if (!passes_reference(x->judge, entry->instance, why) ||
      !gpu_fill(device, x->load.workspace, POISON_BYTE, entry->selection.workspace_size, why))
    return NULL;
  size_t bytes = 0;
  for (const tensor *t = tensors; t < end; ++t) {
    if (t->output && !gpu_fill(device, t->memory, POISON_BYTE, t->stride, why)) return NULL;
    bytes += t->output ? t->stride : 0;
  }
  char what[2 * PROBLEM_LINE_SIZE];
  (void)snprintf(what, sizeof what, "'%s' on %s", problem_line(x->load.item),
                 entry->instance->name);
  x->entry = entry;
  if (!rig_launch(x->judge->bench, enqueue, x, what, why)) return NULL;
  char *const outputs = gpu_host_block(device, into, bytes), *next = outputs;
  for (const tensor *t = tensors; t < end; ++t) {
    if (!t->output) continue;
    if (!runtime_succeeded(ts_copy_to_host(gpu_context(device), next, t->memory, t->stride), why))
      return NULL;
    next += t->stride;
  }
  return outputs;
}

static bool learn_expected(examination *x, const contender *general, failure *why) {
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

static bool is_right(examination *x, const contender *entry, failure *why) {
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
static void disqualify(contenders *field, const contender *culprit, const char *message) {
  for (contender *entry = field->items; entry < field->items + field->count; ++entry)
    if (entry->instance == culprit->instance)
      entry->wrong =
          new_string("with split %lld, %s", (long long)culprit->selection.split_k, message);
}

static contest_outcome check_contenders(examination *x, contenders *field, failure *why) {
  size_t workspace_size = field->judge.selection.workspace_size;
  for (const contender *entry = field->items; entry < field->items + field->count; ++entry) {
    if (!rig_load_instance(x->judge->bench, entry->instance->name, why)) return CONTEST_FAILED;
    if (entry->selection.workspace_size > workspace_size)
      workspace_size = entry->selection.workspace_size;
  }
  if (!workload_place(&x->load, x->judge->device, &x->judge->pools, workspace_size, why) ||
      !learn_expected(x, &field->judge, why))
    return CONTEST_FAILED;
  for (contender *entry = field->items; entry < field->items + field->count; ++entry) {
    if (seconds_now() > x->judge->deadline) return CONTEST_OUT_OF_TIME;
    if (!entry->wrong && !is_right(x, entry, why)) disqualify(field, entry, why->message);
    if (x->judge->bench->faulted) {
      fail_with(why, EXIT_CHECK_FAILED, "%s has left the GPU unusable", entry->instance->name);
      return CONTEST_FAILED;
    }
  }
  return CONTEST_WON;
}

// Selection must not be left to a wrong instance, so the general one stands in if none is right.
static void ensure_a_right_one(contenders *field) {
  for (size_t i = 0; i < field->count; ++i)
    if (!field->items[i].wrong) return;
  field->items = with_room(field->items, &field->capacity, field->count + 1, sizeof field->judge);
  field->items[field->count++] = field->judge;
}

static void name_winner(contest *result) {
  const contender *chosen = result->field.items, *best = NULL;
  for (const contender *entry = chosen; entry < chosen + result->field.count; ++entry)
    if (!entry->wrong && !entry->dropped && (!best || entry->us < best->us)) best = entry;
  result->best_us = best ? best->us : 0;
  result->winner = !chosen->wrong && chosen->us <= LEAST_GAIN * result->best_us ? chosen : best;
}

// Outside a check, no single instance is to blame.
static void announce(const problem *item, const char *activity) {
  char *what = new_string("'%s' while %s", problem_line(item), activity);
  last_words_prepare(what, 0);
  free(what);
}

static contest_outcome measure(examination *x, const problem *item, double hurry_at,
                               contest *result) {
  tuner *judge = x->judge;
  const ts_target *target = judge->bench->one_target.targets;
  const char *nothing = problem_type_exists(item, target)
                            ? workload_describe(&x->load, item, target)
                            : ts_last_error();
  if (nothing) {
    fail_with(&result->why, EXIT_DONE, "%s", nothing);
    // A file may hold anything that a program calls, but an operand was meant.
    return *problem_origin(item) ? CONTEST_SKIPPED : CONTEST_FAILED;
  }
  announce(item, "its operands were made");
  if (!choose_contenders(&result->field, judge->bench->context, item, judge->most_contenders,
                         &result->why))
    return CONTEST_FAILED;
  const contest_outcome checked = check_contenders(x, &result->field, &result->why);
  if (checked != CONTEST_WON) return checked;
  ensure_a_right_one(&result->field);
  announce(item, "its candidates were timed");
  if (!time_contenders(&result->field, &x->load, judge->device, hurry_at, &result->why)) {
    judge->bench->faulted = ts_synchronize(judge->bench->context, NULL) != TS_OK;
    return CONTEST_FAILED;
  }
  name_winner(result);
  return CONTEST_WON;
}

void run_contest(tuner *judge, const problem *item, double seconds, contest *result) {
  *result = (contest){0};
  examination x = {.judge = judge};
  result->outcome = measure(&x, item, seconds_now() + seconds, result);
  for (int i = 0; i < x.load.tensor_count; ++i)
    expected_output_free(&x.expected[i]);
  workload_free(&x.load);
}
