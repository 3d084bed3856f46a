#include "tools/tune/agreement.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/core/names.h"
#include "tools/harness/numbers.h"
#include "tools/harness/tasks.h"

enum { NANOSECONDS_PER_RUN = 200, LANES = 8 };

static size_t run_bytes(ts_type type) {
  return (size_t)RUN_ELEMENTS * ts_type_bytes(type);
}

static float from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// A byte of mxfp4 counts by the magnitudes of its two values.
static double element_at(ts_type type, const void *elements, int64_t index) {
  if (type != TS_MXFP4) return load_element(type, elements, index);
  return fabs(load_element(type, elements, 2 * index)) +
         fabs(load_element(type, elements, 2 * index + 1));
}

// As element_at, but in loops that the compiler turns into vector instructions.
static void decode_run(ts_type type, const char *elements, int64_t run, float *restrict values) {
  const void *first = elements + (size_t)run * run_bytes(type);
  const uint16_t *restrict halves = first;
  if (type == TS_BF16) {
    for (int i = 0; i < RUN_ELEMENTS; ++i)
      values[i] = from_bits((uint32_t)halves[i] << 16);
  } else if (type == TS_F16) {
    for (int i = 0; i < RUN_ELEMENTS; ++i) {
      const uint32_t half = halves[i], not_finite = (half & 0x7c00) == 0x7c00;
      values[i] =
          from_bits((half & 0x8000) << 16 | (half & 0x7fff) << 13 | not_finite * 0x7f800000) *
          0x1p112F;
    }
  } else if (type == TS_I32) {
    for (int i = 0; i < RUN_ELEMENTS; ++i)
      values[i] = (float)((const int32_t *)first)[i];
  } else if (ts_type_bytes(type) == 1) {
    for (int i = 0; i < RUN_ELEMENTS; ++i)
      values[i] = (float)element_at(type, first, i);
  } else {
    memcpy(values, first, run_bytes(type));
  }
}

// Of the finite elements; NaN if there is none.
static void measure_run(void *shared, int64_t run) {
  expected_output *expected = shared;
  float values[RUN_ELEMENTS], lanes[LANES] = {0};
  decode_run(expected->type, expected->elements, run, values);
  for (int i = 0; i < RUN_ELEMENTS; i += LANES)
    for (int lane = 0; lane < LANES; ++lane)
      lanes[lane] += values[i + lane] * values[i + lane];
  double squares = 0;
  int count = RUN_ELEMENTS;
  for (int lane = 0; lane < LANES; ++lane)
    squares += lanes[lane];
  if (!isfinite(squares)) {
    squares = count = 0;
    for (int i = 0; i < RUN_ELEMENTS; ++i) {
      squares += isfinite(values[i]) ? (double)values[i] * values[i] : 0;
      count += isfinite(values[i]) != 0;
    }
  }
  expected->sizes[run] = count ? (float)sqrt(squares / count) : NAN;
}

bool expected_output_init(expected_output *expected, ts_type type, const char *elements,
                          size_t bytes) {
  const int64_t runs = (int64_t)(bytes / run_bytes(type));
  *expected = (expected_output){type, elements, runs, allocate_zeroed((size_t)runs, sizeof(float))};
  run_tasks(runs, NANOSECONDS_PER_RUN, measure_run, expected);
  double sum = 0, count = 0;
  for (int64_t run = 0; run < runs; ++run) {
    sum += isnan(expected->sizes[run]) ? 0 : expected->sizes[run];
    count += !isnan(expected->sizes[run]);
  }
  // A run that is mostly gaps, or that an activation has zeroed, says little about its sums' size.
  const float least = count ? (float)(sum / count / 4) : 0;
  for (int64_t run = 0; run < runs; ++run)
    if (!(expected->sizes[run] > least)) expected->sizes[run] = least;
  return count > 0;
}

void expected_output_free(expected_output *expected) {
  free(expected->sizes);
  expected->sizes = NULL;
}

typedef struct comparison {
  const expected_output *expected;
  const char *found;
  float tolerance;
  _Atomic int64_t first_wrong; // an element
} comparison;

static bool is_poison(ts_type type, const char *elements, int64_t index) {
  const int bytes = ts_type_bytes(type);
  for (int byte = 0; byte < bytes; ++byte)
    if ((unsigned char)elements[index * bytes + byte] != POISON_BYTE) return false;
  return true;
}

static bool is_near(float wanted, float got, float size, float tolerance) {
  return fabsf(got - wanted) - tolerance * (fabsf(wanted) + size) <= 0; // false unless finite
}

static void compare_run(void *shared, int64_t run) {
  comparison *c = shared;
  const ts_type type = c->expected->type;
  const size_t start = (size_t)run * run_bytes(type);
  if (memcmp(c->expected->elements + start, c->found + start, run_bytes(type)) == 0) return;
  float wanted[RUN_ELEMENTS], got[RUN_ELEMENTS];
  decode_run(type, c->expected->elements, run, wanted);
  decode_run(type, c->found, run, got);
  const float size = c->expected->sizes[run], tolerance = c->tolerance;
  int near = 0;
  for (int i = 0; i < RUN_ELEMENTS; ++i)
    near += is_near(wanted[i], got[i], size, tolerance);
  for (int i = 0; near < RUN_ELEMENTS && i < RUN_ELEMENTS; ++i) {
    const int64_t at = run * RUN_ELEMENTS + i;
    if (is_near(wanted[i], got[i], size, tolerance) ||
        (!isfinite(wanted[i]) && !isfinite(got[i]) &&
         is_poison(type, c->expected->elements, at) == is_poison(type, c->found, at)))
      continue;
    int64_t known = atomic_load(&c->first_wrong);
    while (at < known && !atomic_compare_exchange_weak(&c->first_wrong, &known, at)) {
    }
    return;
  }
}

bool output_agrees(const expected_output *expected, const char *found, double tolerance,
                   failure *why) {
  comparison c = {expected, found, (float)tolerance, INT64_MAX};
  run_tasks(expected->runs, NANOSECONDS_PER_RUN, compare_run, &c);
  const int64_t at = c.first_wrong;
  if (at == INT64_MAX) return true;
  const double wanted = element_at(expected->type, expected->elements, at);
  if (is_poison(expected->type, found, at))
    return fail_with(why, EXIT_CHECK_FAILED, "it leaves element %lld of the output unwritten",
                     (long long)at);
  return fail_with(why, EXIT_CHECK_FAILED,
                   "element %lld of the output is %.6g, but the general instance gives %.6g among "
                   "values of about %.2g",
                   (long long)at, element_at(expected->type, found, at), wanted,
                   expected->sizes[at / RUN_ELEMENTS]);
}
