// The recorder, in libtilesmith-sim.so: what a launch asks of a CDNA device, in cycles and bytes.
//
// While it is on, a launch computes and stores nothing. A few of its workgroups run with their
// loops shortened, and one of them is replayed on a model of a compute unit. Loads see only what
// hipMemcpy has written, and otherwise zeros. tools/predict turns a record into a time.
#ifndef TS_TIMING_H
#define TS_TIMING_H

#include "tools/sim/sim.h"

// Replays are made at each of these latencies of memory, which double.
enum { TS_LATENCY_POINTS = 4, TS_LEAST_LATENCY = 400 };

// What keeps a wave from issuing: X(enumerator, name). The first four are pipes.
#define TS_STALLS(X)                                                                               \
  X(TS_STALL_MATRIX, "matrix")                                                                     \
  X(TS_STALL_VECTOR, "vector")                                                                     \
  X(TS_STALL_LDS, "lds")                                                                           \
  X(TS_STALL_L1, "l1")                                                                             \
  X(TS_STALL_MEMORY_LATENCY, "memory latency")                                                     \
  X(TS_STALL_LDS_LATENCY, "lds latency")                                                           \
  X(TS_STALL_BARRIER, "barriers")                                                                  \
  X(TS_STALL_ISSUE, "issue")

#define TS_DECLARE_STALL(enumerator, name) enumerator,
typedef enum ts_stall { TS_STALLS(TS_DECLARE_STALL) TS_STALL_COUNT } ts_stall;
enum { TS_PIPE_COUNT = TS_STALL_L1 + 1 };

typedef struct ts_timing_options {
  int32_t compute_units, xcds;
  double l2_bytes, cache_bytes; // of one XCD, and the memory-side cache
  double stall_latency;         // of memory, in cycles, when stalls are counted; 0 counts none
  bool fills_device;            // replay as many workgroups as a CU holds, whatever the grid
} ts_timing_options;

// Workgroups that are on the device together. Each counts as its share of the longest one's work.
typedef struct ts_round {
  double repeats, workgroups;
  double load;                      // those on the busiest CU
  double cycles[TS_LATENCY_POINTS]; // until that CU has finished them
} ts_round;

// An instruction in the steady state.
typedef struct ts_timed_instruction {
  uint32_t address;
  double executions;            // by all waves of the longest workgroup
  float issue;                  // cycles for which it holds its wave, if nothing is in the way
  float stalls[TS_STALL_COUNT]; // and those that the wave waits before it
} ts_timed_instruction;

typedef struct ts_launch_record {
  char kernel[256];
  double workgroups;
  ts_round rounds[2];         // those that fill the device, and the rest
  double busy[TS_PIPE_COUNT]; // cycles that the longest workgroup takes of a CU's pipes
  // Of the whole launch: read from L2, from beyond it, and from beyond the memory-side cache.
  double l2_bytes, fabric_bytes, memory_bytes;
  double written_bytes, atomic_bytes;
  double code_bytes; // that a wave runs through
  ts_timed_instruction *instructions;
  uint32_t instruction_count;
} ts_launch_record;

static inline const ts_round *ts_first_round(const ts_launch_record *launch) {
  return &launch->rounds[launch->rounds[0].repeats > 0 ? 0 : 1];
}

typedef struct ts_recording {
  ts_launch_record *launches;
  size_t count;
} ts_recording;

// The launches between these two are one call's, so each finds in the cache what an earlier wrote.
typedef void ts_timing_begin_fn(const ts_timing_options *options);
typedef void ts_timing_end_fn(ts_recording *recording);
typedef void ts_recording_free_fn(ts_recording *recording);

TS_SIM_API ts_timing_begin_fn ts_timing_begin;
TS_SIM_API ts_timing_end_fn ts_timing_end;
TS_SIM_API ts_recording_free_fn ts_recording_free;

#endif
