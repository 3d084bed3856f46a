// The bytes of a strided operand.
#ifndef SIM_REGION_H
#define SIM_REGION_H

#include "tools/sim/sim.h"

typedef struct sim_region {
  char name[32];
  uint64_t base, run_bytes; // a run is a row, or as many rows as touch
  struct region_axis {
    uint64_t count, stride;
  } inner, outer; // rows and batches, the smaller stride first
  bool read_only;
} sim_region;

// `extent` is the distance from the base to the end of the last row. False if that overflows.
bool region_from(const ts_sim_region *declared, sim_region *region, uint64_t *extent);

// The run that holds the address, if one does.
bool region_find_run(const sim_region *region, uint64_t address, uint64_t *begin, uint64_t *end);

#endif
