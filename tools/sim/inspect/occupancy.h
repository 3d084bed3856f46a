// How many waves of a kernel a SIMD can hold at once.
#ifndef INSPECT_OCCUPANCY_H
#define INSPECT_OCCUPANCY_H

#include "tools/sim/inspect/inspect.h"

// Of what holds whole workgroups: a compute unit, a pair of them, or an NVIDIA multiprocessor.
typedef struct occupancy_limits {
  uint32_t wave_size, simds, most_waves;                   // the last for each SIMD
  uint32_t registers, register_granule, register_capacity; // for each lane of a SIMD
  uint32_t lds_bytes, lds_granule, lds_capacity;
} occupancy_limits;

// Sets `waves_per_simd`, `workgroups_per_cu` and `limited_by`. Only whole workgroups count.
void find_occupancy(occupancy_limits limits, uint32_t threads, ts_inspection *inspection);

#endif
