// One kernel launch, as its waves see it.
#ifndef SIM_LAUNCH_H
#define SIM_LAUNCH_H

#include "tools/sim/loader/code_object.h"
#include "tools/sim/sim.h"
#include "tools/sim/state/profile.h"
#include "tools/sim/state/program.h"

typedef struct sim_launch {
  const code_object *object;
  const sim_program *program;
  const sim_kernel *kernel;
  uint64_t image; // where the code object lies in device memory
  uint32_t grid[3], block[3], dynamic_lds;
  // The arguments: one pointer for each, or else packed.
  void *const *parameters;
  const void *packed;
  size_t packed_size;
  ts_sim_options options; // with the defaults filled in

  // Set by launch_run.
  uint32_t threads, lds_bytes, scratch_bytes;
  uint64_t arguments, dispatch_packet; // device addresses
} sim_launch;

#endif
