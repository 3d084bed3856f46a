// Times candidates in turn, with cold caches and without the host's latency.
#ifndef TUNE_TIMING_H
#define TUNE_TIMING_H

#include "tools/tune/candidates.h"
#include "tools/workload/workload.h"

// On a clock that only runs forwards.
double seconds_now(void);

// Gives each candidate that is not wrong its `us`. Past `hurry_at` it takes the fewest rounds.
bool time_candidates(candidates *field, const workload *load, gpu *device, double hurry_at,
                     failure *why);

#endif
