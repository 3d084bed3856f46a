// Fits a card's constants to measured times.
#ifndef PREDICT_FIT_H
#define PREDICT_FIT_H

#include "tools/predict/device_model.h"

typedef struct timed_call {
  ts_launch_record launches[2];
  int launch_count;
  double measured_us;
  double weight; // in the fit; 0 leaves it out
} timed_call;

double call_us(const device_model *model, const timed_call *call);

// Starts from the first guesses, whatever `card` has now. A constant that the calls say little
// about stays near its guess.
device_model fit_device(const device_model *card, const timed_call *calls, size_t count);

#endif
