#include "tools/verify/check.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "tools/harness/numbers.h"
#include "tools/ops/operators.h"

// Multiply-adds: a minute of one core for the simulator, and a few for the reference.
#define MAX_SIMULATED_WORK 0x1p32
#define MAX_REFERENCE_WORK 0x1p41
#define SMALL_WORK 0x1p21

enum { RANDOM_ATTEMPTS = 16 };

// Sets the outcome and returns NULL if this operator cannot be run now.
static const operator_tools *usable_checker(const device *dev, const char *op,
                                            check_result *result) {
  if (!dev->context) {
    result->outcome = CHECK_SKIPPED;
    fail_with(&result->why, EXIT_CHECK_FAILED, "an earlier fault has left the GPU unusable");
    return NULL;
  }
  return tools_for(op);
}

static bool fits(const device *dev, demand needs, const ts_selection *selection, failure *why) {
  double limit = dev->simulated ? MAX_SIMULATED_WORK : MAX_REFERENCE_WORK;
  if (needs.multiply_adds > limit)
    return fail_with(why, EXIT_CHECK_FAILED, "too large %s: %.2g multiply-adds, limit %.2g",
                     dev->simulated ? "to simulate" : "for the reference", needs.multiply_adds,
                     limit);
  double bytes = needs.host_bytes + 2 * (double)selection->workspace_size;
  double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
  if (bytes <= memory / 2) return true;
  fail_with(why, EXIT_CHECK_FAILED, "too large for the host: %.0f GB of its %.0f GB", bytes / 1e9,
            memory / 1e9);
  why->lacks_memory = true;
  return false;
}

static check_outcome run_problem(device *dev, const operator_tools *op, const problem *item,
                                 check_result *result) {
  (void)snprintf(result->problem, sizeof result->problem, "%s", problem_line(item));
  ts_selection selection;
  if (problem_select(item, dev->context, result->instance, &selection) != TS_OK) {
    fail_with(&result->why, EXIT_CHECK_FAILED, "%s", ts_last_error());
    // One file serves all architectures, whatever types each has.
    bool foreign = *problem_origin(item) && !problem_type_exists(item, dev->one_target.targets);
    return foreign ? CHECK_SKIPPED : CHECK_FAILED;
  }
  result->instance = selection.instance;
  if (!fits(dev, op->measure(item), &selection, &result->why)) return CHECK_SKIPPED;
  char what[2 * TS_LINE_SIZE];
  (void)snprintf(what, sizeof what, "'%s' --instance %s", result->problem, selection.instance);
  bool right = op->run(dev, item, &selection, what, &result->bound_used, &result->why);
  if (!right && result->why.lacks_memory) {
    fail_within(&result->why, "too large for the device's free memory");
    return CHECK_SKIPPED;
  }
  ++result->shapes_run;
  return right ? CHECK_PASSED : CHECK_FAILED;
}

void check_problem(device *dev, const problem *item, const char *instance, check_result *result) {
  *result = (check_result){.instance = instance};
  (void)snprintf(result->problem, sizeof result->problem, "%s", problem_line(item));
  const operator_tools *op = usable_checker(dev, problem_operator(item), result);
  if (op) result->outcome = run_problem(dev, op, item, result);
}

static check_outcome run_shapes(device *dev, const operator_tools *op, const shape_list *shapes,
                                check_result *result) {
  result->shapes_refused = shapes->refused;
  if (!shapes->problems.count) {
    fail_with(&result->why, EXIT_CHECK_FAILED, "it refuses every shape made for it; last: %s",
              ts_last_error());
    return CHECK_FAILED;
  }
  check_result skipped = {.outcome = CHECK_PASSED};
  for (size_t i = 0; i < shapes->problems.count; ++i) {
    result->outcome = run_problem(dev, op, shapes->problems.items[i], result);
    if (result->outcome == CHECK_FAILED) return CHECK_FAILED;
    if (result->outcome == CHECK_SKIPPED) skipped = *result;
  }
  result->why = skipped.why;
  if (*skipped.problem) memcpy(result->problem, skipped.problem, sizeof result->problem);
  return skipped.outcome;
}

void check_instance(device *dev, const ts_instance *instance, check_result *result) {
  *result = (check_result){.instance = instance->name};
  const operator_tools *op = usable_checker(dev, instance->op, result);
  if (!op) return;
  shape_list shapes = {0};
  result->outcome = op->edge_shapes(dev, instance, &shapes, &result->why)
                        ? run_shapes(dev, op, &shapes, result)
                        : CHECK_FAILED;
  if (result->outcome == CHECK_PASSED) result->problem[0] = 0;
  problem_list_free(&shapes.problems);
}

void check_random_shape(device *dev, const ts_instance *instance, uint64_t seed,
                        check_result *result) {
  *result = (check_result){.instance = instance->name};
  const operator_tools *op = usable_checker(dev, instance->op, result);
  if (!op) return;
  shape_list shapes = {0};
  bool made = true;
  for (uint64_t i = 0; made && !shapes.problems.count && i < RANDOM_ATTEMPTS; ++i)
    made = op->random_shape(dev, instance, mix_bits(seed, i), &shapes, &result->why);
  shapes.refused = 0;
  result->outcome = made ? run_shapes(dev, op, &shapes, result) : CHECK_FAILED;
  problem_list_free(&shapes.problems);
}

static double distance_from_small(const operator_tools *op, const problem *item) {
  return fabs(log((op->measure(item).multiply_adds + 1) / SMALL_WORK));
}

void check_small_shape(device *dev, const ts_instance *instance, check_result *result) {
  *result = (check_result){.instance = instance->name};
  const operator_tools *op = usable_checker(dev, instance->op, result);
  if (!op) return;
  shape_list shapes = {0};
  bool made = true;
  for (uint64_t i = 0; made && i < RANDOM_ATTEMPTS; ++i)
    made = op->random_shape(dev, instance, mix_text(i, instance->name), &shapes, &result->why);
  problem **items = shapes.problems.items;
  while (shapes.problems.count > 1) {
    problem *first = items[0], **last = &items[shapes.problems.count - 1];
    if (distance_from_small(op, *last) < distance_from_small(op, first)) {
      items[0] = *last;
      *last = first;
    }
    problem_list_drop_last(&shapes.problems);
  }
  result->outcome = made ? run_shapes(dev, op, &shapes, result) : CHECK_FAILED;
  problem_list_free(&shapes.problems);
}
