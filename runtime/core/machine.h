// The device as the cost model and the tile order see it.
#ifndef TS_MACHINE_H
#define TS_MACHINE_H

#include "registry.h"

typedef struct ts_machine {
  const ts_target *target;
  int64_t compute_units;
  int64_t xcds; // among which consecutive blocks are dealt out; 1 without chiplets
  double memory_gbps, cache_gbps, fabric_gbps;
} ts_machine;

// The card, or the partition of one, that has so many compute units.
ts_machine ts_machine_of(const ts_target *target, int64_t compute_units);

// How many clusters of so many blocks run at once, where a block takes a whole compute unit.
int64_t ts_clusters_at_once(const ts_machine *machine, int64_t blocks);

// What so many loads add, each of which waits for the last.
static inline double waiting_us(const ts_machine *machine, double loads) {
  return loads * machine->target->latency_ns / 1e3;
}

#endif
