// How long a workgroup takes with its whole loops. It is replayed as it was recorded, and again
// with a few more iterations; the difference stands for all that were skipped.
#ifndef TIMING_STEADY_STATE_H
#define TIMING_STEADY_STATE_H

#include "tools/sim/timing/replay.h"
#include "tools/sim/timing/sampler.h"

typedef struct steady_state {
  const sampler *recorded;
  trace longer[MAX_WAVES];
  double added_work, inner_work, recorded_work, whole_work; // of all waves
} steady_state;

// `recorded` has just run with SAMPLE_COSTS. False when out of memory; free the result either way.
bool steady_state_prepare(steady_state *self, const sampler *recorded);
void steady_state_free(steady_state *self);

// Until this many such workgroups on one CU have ended.
double steady_cycles(const steady_state *self, int workgroups, int64_t latency);
// Writes `stalls` of each instruction of the program. False when out of memory.
bool steady_stalls(const steady_state *self, int workgroups, int64_t latency,
                   ts_timed_instruction *instructions);

#endif
