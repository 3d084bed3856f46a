// Runs single workgroups of a launch for their paths and addresses, and not for their results.
#ifndef TIMING_SAMPLER_H
#define TIMING_SAMPLER_H

#include "tools/sim/timing/loop_skip.h"

enum { SECTOR_BYTES = 64, MOST_ALLOCATIONS = 32 };

// Where a load of the first wave began and ended. 0 if it touched nothing.
typedef struct stream {
  uint64_t first, last;
} stream;

typedef enum sample_depth {
  SAMPLE_FIRST_WAVE,
  SAMPLE_ALL_WAVES,
  SAMPLE_COSTS // all waves, with each step's cycles and sectors
} sample_depth;

typedef struct sampler {
  const sim_launch *launch;
  const operation *operations;
  workgroup *group;
  loop_skipper *skippers[MAX_WAVES];
  uint32_t *seen_sectors;
  sample_depth depth;

  // Of the last run.
  trace traces[MAX_WAVES];
  stream *streams; // for each instruction
  // Those that any run has touched. The first stands for none.
  memory_span allocations[MOST_ALLOCATIONS];
  int allocation_count;
} sampler;

// Close it even after a failure.
bool sampler_open(sampler *self, const sim_launch *launch, const operation *operations);
void sampler_close(sampler *self);

// False with a report in `self->group->fault`.
bool sampler_run(sampler *self, uint64_t index, sample_depth depth);

#endif
