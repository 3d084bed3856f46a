#include "tools/sim/inspect/occupancy.h"

static uint32_t granules(uint32_t amount, uint32_t granule) {
  return amount ? (amount - 1) / granule + 1 : 1;
}

void find_occupancy(occupancy_limits limits, uint32_t threads, ts_inspection *inspection) {
  uint32_t waves = granules(threads, limits.wave_size);
  uint32_t by_registers = limits.register_capacity / limits.register_granule /
                          granules(limits.registers, limits.register_granule);
  const struct {
    const char *name;
    uint32_t workgroups;
  } bounds[] = {
      {"hardware", limits.most_waves * limits.simds / waves},
      {"registers", by_registers * limits.simds / waves},
      {"lds",
       limits.lds_capacity / limits.lds_granule / granules(limits.lds_bytes, limits.lds_granule)},
  };
  size_t tightest = 0;
  for (size_t i = 1; i < sizeof bounds / sizeof *bounds; i++)
    if (bounds[i].workgroups < bounds[tightest].workgroups) tightest = i;
  inspection->waves_per_simd =
      (bounds[tightest].workgroups * waves + limits.simds - 1) / limits.simds;
  inspection->workgroups_per_cu = bounds[tightest].workgroups;
  inspection->limited_by = bounds[tightest].name;
}
