#include "tools/aiter/check/trial.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/harness/numbers.h"

// In standard deviations: for any one element, and for the root mean square of them all.
#define MOST_SCORE 6.0
#define MOST_MEAN_SCORE 1.25
// Of the result. With more noise than this a check would say little.
#define MOST_NOISE 0.25

static const float fp4_magnitudes[] = {0, 0.5f, 1, 1.5f, 2, 3, 4, 6};

void *trial_array(trial *t, int64_t count, size_t size) {
  assert(t->array_count < MAX_HOST_ARRAYS);
  return t->arrays[t->array_count++] = allocate_zeroed((size_t)count, size);
}

void trial_close(trial *t) {
  call_free(&t->call);
  buffer_free(&t->reports);
  while (t->array_count)
    free(t->arrays[--t->array_count]);
}

double typical_value(ts_type type) {
  return type == TYPE_FP4 ? 2.93 : type == TS_I8 ? 64 : 1;
}

static double uniform(trial *t) {
  return (double)(mix_bits(t->seed, t->draws++) >> 11) * 0x1p-53;
}

float *random_values(trial *t, ts_type type, int64_t count) {
  float *values = trial_array(t, count, sizeof *values);
  const double largest = sqrt(3) * typical_value(type);
  for (int64_t i = 0; i < count; ++i) {
    const double drawn = 2 * uniform(t) - 1;
    values[i] = type == TYPE_FP4
                    ? copysignf(fp4_magnitudes[(int)(fabs(drawn) * 8) % 8], (float)drawn)
                    : (float)round_to_type(type, drawn * largest);
  }
  return values;
}

float random_factor(trial *t, double typical) {
  return (float)((0.5 + uniform(t)) * typical);
}

void store_value(ts_type type, void *elements, int64_t index, double value) {
  if (type != TYPE_FP4) {
    store_element(type, elements, index, value);
    return;
  }
  int code = 0;
  while (fp4_magnitudes[code] < fabs(value))
    ++code;
  ((uint8_t *)elements)[index / 2] |= (uint8_t)((code | (value < 0) << 3) << index % 2 * 4);
}

// AITER's kernels often truncate to 16 bits, but the instructions for fewer bits round.
static double noise_in_steps(ts_type type) {
  return type == TS_E4M3 || type == TS_E4M3FNUZ ? sqrt(1.0 / 12) : sqrt(1.0 / 3);
}

double rounding_noise(ts_type type, double value) {
  return noise_in_steps(type) * type_spacing(type, value);
}

double relative_noise(ts_type type) {
  return 0.75 * rounding_noise(type, 1); // the root mean square of 1 / x, from 1 to 2
}

static const struct {
  ts_sim_rule rule;
  const char *report; // how it begins
} rules[] = {
    {TS_SIM_WAITS, "missing wait"},
    {TS_SIM_LDS_RACES, "LDS race"},
    {TS_SIM_LDS_WRITTEN, "read of unwritten LDS"},
    {TS_SIM_SCALAR_OFFSET, "buffer access out of bounds"},
    {TS_SIM_BARRIERS, "barrier not reached"},
    {TS_SIM_READ_BOUNDS, "global read out of bounds"},
};
enum { RULE_COUNT = sizeof rules / sizeof *rules };

const char *rule_name(uint32_t rule) {
  for (int i = 0; i < RULE_COUNT; ++i)
    if (rules[i].rule == rule) return rules[i].report;
  return NULL;
}

static uint32_t rule_of(const char *report) {
  for (int i = 0; i < RULE_COUNT; ++i)
    if (!strncmp(report, rules[i].report, strlen(rules[i].report))) return rules[i].rule;
  return 0;
}

bool trial_launch(trial *t, failure *why) {
  const call *c = &t->call;
  buffer before = {0};
  for (size_t i = 0; i < c->tensor_count; ++i)
    buffer_append(&before, c->tensors[i].base, c->tensors[i].bytes);
  bool ran;
  while (!(ran = call_launch(c, ALWAYS_WAIVED | t->broken, why)) &&
         rule_of(why->message) & ~t->broken) {
    t->broken |= rule_of(why->message);
    buffer_printf(&t->reports, "  %s\n", why->message);
    for (size_t i = 0, at = 0; before.data && i < c->tensor_count; at += c->tensors[i++].bytes)
      memcpy(c->tensors[i].base, before.data + at, c->tensors[i].bytes);
  }
  buffer_free(&before);
  return ran;
}

void trial_judge(trial *t, int64_t index, double result, double value, double noise) {
  const double error = isfinite(result) ? fabs(result - value) : INFINITY;
  const double score = error > 0 ? error / noise : 0;
  t->count += 1;
  t->value_squares += value * value;
  t->error_squares += error * error;
  t->noise_squares += noise * noise;
  t->score_squares += score * score;
  if (score <= t->worst_score) return;
  t->worst_score = score, t->worst_value = value, t->worst_result = result, t->worst_index = index;
}

bool trial_verdict(const trial *t, failure *why) {
  const double mean_score = sqrt(t->score_squares / t->count);
  if (!(sqrt(t->noise_squares / t->value_squares) <= MOST_NOISE))
    return fail_with(why, EXIT_CHECK_FAILED, "the problem's noise would hide a wrong result");
  return (t->worst_score <= MOST_SCORE && mean_score <= MOST_MEAN_SCORE) ||
         fail_with(why, EXIT_CHECK_FAILED,
                   "wrong result: errors are %.2f times the noise; element %lld is %g for %g, "
                   "%.1f times",
                   mean_score, (long long)t->worst_index, t->worst_result, t->worst_value,
                   t->worst_score);
}
