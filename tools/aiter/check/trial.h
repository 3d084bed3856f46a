// One kernel on one small random problem: its operands, its launch, and the judging of its result.
#ifndef AITER_TRIAL_H
#define AITER_TRIAL_H

#include "runtime/include/tilesmith.h"
#include "tools/aiter/calls/call.h"
#include "tools/aiter/check/quirks.h"

// E2M1, which the runtime has no element type for.
#define TYPE_FP4 TS_TYPE_DEFAULT

enum { MAX_HOST_ARRAYS = 24 };

typedef struct trial {
  call call;
  quirk quirk;
  uint64_t seed, draws;
  void *arrays[MAX_HOST_ARRAYS];
  size_t array_count;

  uint32_t broken; // the ts_sim_rule bits that it ran only without
  buffer reports;  // the first of each, a line each

  // Sums over the judged elements.
  double count, value_squares, error_squares, noise_squares, score_squares;
  double worst_score, worst_value, worst_result; // a score is an error in units of its noise
  int64_t worst_index;
} trial;

// Zeroed, and freed with the trial.
void *trial_array(trial *t, int64_t count, size_t size);
void trial_close(trial *t);

// What random_values spreads over: its root mean square.
double typical_value(ts_type type);
// Values of the type, exactly.
float *random_values(trial *t, ts_type type, int64_t count);
// Between 0.5 and 1.5 times `typical`.
float random_factor(trial *t, double typical);
void store_value(ts_type type, void *elements, int64_t index, double value);

// The standard deviation of rounding the value to the type, even if that truncates.
double rounding_noise(ts_type type, double value);
// The same as a share of the value, for one whose exponent is unknown.
double relative_noise(ts_type type);

// Launches under the strict rules. After a report it waives that rule, and starts again.
bool trial_launch(trial *t, failure *why);
// NULL if the bit is no rule that trial_launch waives.
const char *rule_name(uint32_t rule);

// `noise` is the standard deviation of what a correct kernel's roundings add to `value`.
void trial_judge(trial *t, int64_t index, double result, double value, double noise);
bool trial_verdict(const trial *t, failure *why);

#endif
