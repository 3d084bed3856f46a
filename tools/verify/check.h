// Verifies one problem or one instance on a device. `verify` and other commands are loops over
// these.
#ifndef VERIFY_CHECK_H
#define VERIFY_CHECK_H

#include "gen/problem/problem.h"
#include "tools/harness/device.h"

typedef enum check_outcome { CHECK_PASSED, CHECK_FAILED, CHECK_SKIPPED } check_outcome;

typedef struct check_result {
  check_outcome outcome;
  const char *instance;       // NULL if none serves the problem
  char problem[TS_LINE_SIZE]; // empty for an instance that passed on all its shapes
  int shapes_run, shapes_refused;
  double bound_used; // the largest share of its error bound that an element needed
  failure why;       // unless it passed
} check_result;

// `instance` forces one; NULL takes the one that the runtime selects.
void check_problem(device *dev, const problem *item, const char *instance, check_result *result);
// Runs shapes around the instance's own edges, up to the first that fails.
void check_instance(device *dev, const ts_instance *instance, check_result *result);
// Runs one shape that the instance serves, drawn from `seed`.
void check_random_shape(device *dev, const ts_instance *instance, uint64_t seed,
                        check_result *result);
// Likewise, but one that takes milliseconds: of several drawn, the nearest to a small size.
void check_small_shape(device *dev, const ts_instance *instance, check_result *result);

#endif
