// Where kernels run while they are verified: a GPU, or the simulator.
#ifndef HARNESS_DEVICE_H
#define HARNESS_DEVICE_H

#include "gen/set/kernel_set.h"
#include "tools/sim/sim.h"

enum { DEVICE_SLOTS = 24 };

typedef struct device_options {
  const ts_set *registry;
  kernel_set *files; // to read code objects from; NULL if the registry has them
  const char *arch;
  const char *library;   // as in ts_options
  int32_t compute_units; // of the simulator, or 0
  bool simulate;         // even if there is such a GPU
  bool needs_gpu;        // never fall back on the simulator
  uint64_t seed;         // of the data, and of the simulator's order
  unsigned gpu_seconds;  // a launch that takes longer ends the process; 0 waits for ever
  // For a caller whose process another one watches: told of each launch, in place of last words.
  void (*before_launch)(const char *what);
} device_options;

typedef struct device {
  device_options options;
  ts_set one_target;
  ts_context *context; // NULL once a fault has left the GPU unusable
  char device[256];    // "simulated", or the GPU's name
  bool simulated;
  failure no_gpu; // why the simulator stands in; empty if it was asked for
  bool faulted;   // a kernel has spoilt a context, and with it all device memory
  struct {
    char path[4096];
    ts_sim_declare_region_fn *declare_region;
    ts_sim_clear_regions_fn *clear_regions;
    ts_sim_fault_fn *fault;
    ts_sim_clear_fault_fn *clear_fault;
  } simulator;
  struct {
    void *pointer;
    size_t size;
  } slots[DEVICE_SLOTS], staging;
} device;

// False, with ts_last_error() as the cause, unless the status is TS_OK.
bool runtime_succeeded(ts_status status, failure *why);

// Refuses the options --gpu and --simulate together.
bool check_one_device(bool needs_gpu, bool simulate, failure *why);

// Takes the simulator when there is no GPU of this architecture. Fails when nothing can run it.
device *device_open(const device_options *options, failure *why);
void device_close(device *dev);

// Device memory and host memory, both kept from one problem to the next.
bool device_device_memory(device *dev, int slot, size_t bytes, void **pointer, failure *why);
void *device_staging(device *dev, size_t bytes);

// The instance's row, with its code read. NULL on failure.
const ts_instance *device_load_instance(device *dev, const char *name, failure *why);

// Calls `enqueue` and waits for the device. `what` names the work, should it end the process.
bool device_launch(device *dev, ts_status (*enqueue)(ts_context *context, const void *call),
                   const void *call, const char *what, failure *why);

// Forgets the last problem's operands.
void device_reset(device *dev);

#endif
