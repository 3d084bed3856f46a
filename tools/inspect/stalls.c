#include "tools/inspect/stalls.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

double stalled_cycles(const loop_cycles *cycles) {
  double sum = 0;
  for (ts_stall cause = 0; cause < TS_STALL_COUNT; ++cause)
    sum += cycles->stalls[cause];
  return sum;
}

static void add_cycles(loop_cycles *to, const ts_timed_instruction *timed, double times) {
  to->issue += times * timed->issue;
  for (ts_stall cause = 0; cause < TS_STALL_COUNT; ++cause)
    to->stalls[cause] += times * timed->stalls[cause];
}

// NULL if it never ran.
static const ts_timed_instruction *timed_at(const ts_launch_record *launch, uint32_t address) {
  for (uint32_t i = 0; i < launch->instruction_count; ++i)
    if (launch->instructions[i].address == address) return &launch->instructions[i];
  return NULL;
}

// An instruction in a branch counts for the share of the iterations that take it.
static bool match_loop(loop_stalls *result, const ts_launch_record *launch, const ts_loop *loop) {
  double iterations = 0;
  for (uint32_t i = 0; i < loop->length; ++i) {
    const ts_timed_instruction *timed = timed_at(launch, loop->instructions[i].address);
    if (timed) iterations = fmax(iterations, timed->executions);
  }
  if (!iterations) return false;
  result->instructions = allocate_zeroed(loop->length, sizeof *result->instructions);
  for (uint32_t i = 0; i < loop->length; ++i) {
    const ts_timed_instruction *timed = timed_at(launch, loop->instructions[i].address);
    if (!timed) continue;
    add_cycles(&result->instructions[i], timed, timed->executions / iterations);
    add_cycles(&result->sum, timed, timed->executions / iterations);
  }
  return true;
}

static bool replay(loop_stalls *result, predictor *tool, const problem *item,
                   const ts_instance *instance, const ts_loop *loop, failure *why) {
  (void)snprintf(result->problem, sizeof result->problem, "%s", problem_line(item));
  tool->options.fills_device = true;
  prediction found;
  bool ok = predict(tool, item, instance->name, 0, &found, why);
  const ts_launch_record *own = NULL;
  for (size_t i = 0; ok && !own && i < found.recording.count; ++i)
    if (!strcmp(found.recording.launches[i].kernel, instance->name))
      own = &found.recording.launches[i];
  if (ok && own && match_loop(result, own, loop))
    result->matrix_busy = matrix_share(tool->model, own);
  else if (ok)
    ok = fail_with(why, EXIT_CHECK_FAILED, "'%s' does not reach this loop", problem_line(item));
  prediction_free(tool, &found);
  return ok;
}

void predict_stalls(loop_stalls *result, kernel_set *files, const device_model *card,
                    const ts_instance *instance, const char *line, const ts_loop *loop) {
  *result = (loop_stalls){.card = card};
  const device_options options = {.registry = kernel_set_registry(files), .files = files};
  problem_list parsed = {0};
  predictor tool = {0};
  failure why;
  if (!problem_list_add_line(&parsed, line, options.registry, &why) ||
      !predictor_open(&tool, options, card, &why) ||
      !replay(result, &tool, parsed.items[0], instance, loop, &why))
    result->error = new_string("%s", why.message);
  predictor_close(&tool);
  problem_list_free(&parsed);
}

void loop_stalls_free(loop_stalls *self) {
  free(self->error);
  free(self->instructions);
}
