#include "tools/sim/inspect/resources.h"

#include <stdio.h>

#include "tools/sim/inspect/occupancy.h"

// In the kernel descriptor: a workgroup may spread over a pair of compute units.
enum { USES_PAIR = 1 << 29 };

void describe_resources(const code_object *object, const sim_kernel *kernel, uint32_t threads,
                        uint32_t dynamic_lds, ts_inspection *inspection) {
  snprintf(inspection->arch, sizeof inspection->arch, "%s", object->target->name);
  inspection->vgprs = kernel->vgprs;
  inspection->agprs = kernel->agprs;
  inspection->sgprs = kernel->sgprs;
  inspection->scratch_bytes = kernel->descriptor.scratch_bytes;
  inspection->lds_bytes = kernel->descriptor.lds_bytes + dynamic_lds;
  const sim_target *target = object->target;
  const sim_family *family = target->family;
  uint32_t units = family->pairs_compute_units && kernel->descriptor.resources1 & USES_PAIR ? 2 : 1;
  bool lacks_sgprs = family->simd_sgprs && kernel->sgprs * family->most_waves > family->simd_sgprs;
  occupancy_limits limits = {
      .wave_size = (uint32_t)family->lanes,
      .simds = family->pairs_compute_units ? 2 * units : 4,
      .most_waves = family->most_waves - lacks_sgprs,
      .register_granule = target->register_granule,
      .register_capacity = target->lane_registers,
      // What is allocated, which a launch bound can raise above what is used.
      .registers = ((kernel->descriptor.resources1 & 63) + 1) * 8,
      .lds_bytes = inspection->lds_bytes,
      .lds_granule = target->lds_granule,
      .lds_capacity = units * target->lds_bytes};
  find_occupancy(limits, threads ? threads : kernel->max_threads, inspection);
}
