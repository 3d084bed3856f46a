// Finds the fastest right instance for one problem after another.
#ifndef TUNE_MEASUREMENT_H
#define TUNE_MEASUREMENT_H

#include "tools/predict/predictor.h"
#include "tools/tune/candidates.h"
#include "tools/workload/values.h"

typedef struct tuner {
  device *dev;
  gpu *device;     // NULL if it predicts
  predictor model; // which then owns `dev`
  value_pools pools;
  char **verdicts; // of the reference on each instance: NULL before, then "" or the failure
  size_t most_candidates;
  double deadline; // as seconds_now() counts
} tuner;

typedef enum measurement_outcome {
  MEASUREMENT_WON,
  MEASUREMENT_SKIPPED, // there is nothing to measure
  MEASUREMENT_FAILED,
  MEASUREMENT_OUT_OF_TIME
} measurement_outcome;

typedef struct measurement {
  measurement_outcome outcome;
  candidates field;
  const candidate *winner;
  double best_us; // the winner's, or that of one too little ahead to displace the model's choice
  failure why;    // if skipped or failed
} measurement;

// `judge` starts zeroed but for its limits. Refuses the simulator.
bool tuner_open(tuner *judge, const device_options *options, failure *why);
// Opens the simulator instead.
bool tuner_open_predicting(tuner *judge, const device_options *options, const device_model *card,
                           failure *why);
// Keeps the limits, for another device.
void tuner_close(tuner *judge);

// On a GPU, takes fewer rounds once `seconds` have passed. Free `result->field` afterwards.
void run_measurement(tuner *judge, const problem *item, double seconds, measurement *result);

#endif
