// Predicts the time of a call from its compiled code, without a GPU.
#ifndef PREDICT_PREDICTOR_H
#define PREDICT_PREDICTOR_H

#include "gen/problem/problem.h"
#include "tools/harness/device.h"
#include "tools/predict/device_model.h"

// One at a time: the simulator is one device.
typedef struct predictor {
  device *dev; // whose context selects as that card's would
  const device_model *model;
  ts_timing_options options;
  ts_timing_begin_fn *begin;
  ts_timing_end_fn *end;
  ts_recording_free_fn *free_recording;
} predictor;

typedef struct prediction {
  ts_selection selection;
  double us; // of all its kernels
  ts_recording recording;
} prediction;

// Fails with a message that lists the calibrated cards. `compute_units` may be 0 for the largest.
const device_model *find_device_model(const char *arch, int64_t compute_units, failure *why);

// Takes `registry` and `files` of the options.
bool predictor_open(predictor *self, device_options options, const device_model *model,
                    failure *why);
void predictor_close(predictor *self);

// `instance` is NULL for the selected one. `split` is 0, or a suggestion for a named instance. Free
// the result even after a failure.
bool predict(predictor *self, const problem *item, const char *instance, int64_t split,
             prediction *result, failure *why);
// The launch's part in its call: "main", "sort", "down" and so on.
const char *launch_step(const prediction *found, size_t launch);
void prediction_free(const predictor *self, prediction *result);

#endif
