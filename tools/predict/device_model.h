// From a launch's record to its time on one kind of card.
#ifndef PREDICT_DEVICE_MODEL_H
#define PREDICT_DEVICE_MODEL_H

#include "tools/sim/timing/timing.h"

// What calibration fits: X(name, its first guess, the least, the most). A guess may use `card`.
// docs/internals/prediction.md gives their meanings.
#define DEVICE_CONSTANTS(X)                                                                        \
  X(launch_us, 2, 1, 6)                                                                            \
  X(round_us, 0.3, 0.01, 4)                                                                        \
  X(fetch_us_per_kib, 0.05, 0.001, 1)                                                              \
  X(throttling, 0.3, 0.001, 2)                                                                     \
  X(latency_us, 0.3, 0.15, 1.6)                                                                    \
  X(memory_tbps, 0.75 * card->peak_tbps, 1, card->peak_tbps)                                       \
  X(fabric_tbps, 1.15 * card->xcds, 1, 18)                                                         \
  X(hit_bytes_per_cycle, 48, 8, 64)                                                                \
  X(miss_gbps, 60, 10, 160)                                                                        \
  X(write_tbps, 8, 0.5, 40)                                                                        \
  X(atomic_tbps, 1.5, 0.1, 18)                                                                     \
  X(overlap, 4, 1, 16)

#define DECLARE_CONSTANT(name, guess, least, most) double name;
typedef struct device_constants {
  DEVICE_CONSTANTS(DECLARE_CONSTANT)
} device_constants;

typedef struct device_model {
  const char *arch, *card;
  int32_t compute_units, xcds;
  double gigahertz, peak_tbps, memory_bytes; // from its datasheet
  bool is_weak;                              // it was fitted to few measurements
  device_constants fitted;
} device_model;

// Ends with a zeroed one. An architecture's largest card comes first.
extern const device_model device_models[];
// `compute_units` may be 0 for the largest card. NULL if there is no calibration.
const device_model *device_model_of(const char *arch, int64_t compute_units);

// What the recorder must know of it.
ts_timing_options timing_options_of(const device_model *model);

typedef struct kernel_time {
  double us;
  const char *bound; // what takes the most of it
} kernel_time;

double launch_us(const device_model *model, const ts_launch_record *launch);
kernel_time time_launch(const device_model *model, const ts_launch_record *launch);
// Of the cycles of the busiest CU, in the launch's first round.
double matrix_share(const device_model *model, const ts_launch_record *launch);

const char *stall_name(ts_stall cause);

#endif
