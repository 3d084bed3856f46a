// Replays traces on a model of one CDNA compute unit.
//
// Each of four SIMDs issues at most one instruction of a kind in a turn, each from another wave,
// by priority and then age. They share LDS and L1, which serve requests in order. Memory answers
// after a fixed latency, unless the workgroup has read that sector before; its bandwidth is left to
// the model of the device.
#ifndef TIMING_REPLAY_H
#define TIMING_REPLAY_H

#include "tools/sim/timing/operations.h"
#include "tools/sim/timing/timing.h"
#include "tools/sim/timing/trace.h"

typedef struct stall_counts {
  double executions, cycles[TS_STALL_COUNT];
} stall_counts;

typedef struct replay_request {
  const operation *operations;
  const trace *traces; // one workgroup's, whose repeats are left out
  int waves, workgroups;
  int64_t latency;
  stall_counts *stalls; // NULL, or sums for each instruction
} replay_request;

// The cycles until all the workgroups have ended.
double replay(const replay_request *request);

#endif
