#include "tools/harness/device.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "gen/base/files.h"
#include "runtime/drivers/library.h"
#include "tools/harness/watchdog.h"

enum { SMALLEST_SLOT = 1 << 20, LARGEST_KEPT_SLOT = 256 << 20 };

bool runtime_succeeded(ts_status status, failure *why) {
  if (status == TS_OK) return true;
  fail_with(why, EXIT_CHECK_FAILED, "%s", ts_last_error());
  why->lacks_memory = status == TS_OUT_OF_MEMORY;
  return false;
}

bool check_one_device(bool needs_gpu, bool simulate, failure *why) {
  return !needs_gpu || !simulate ||
         fail_with(why, EXIT_BAD_INPUT, "--gpu and --simulate do not go together");
}

static bool open_context(device *dev, failure *why) {
  ts_options options = {.size = sizeof options,
                        .library = dev->simulated ? dev->simulator.path : dev->options.library};
  return runtime_succeeded(ts_open(&dev->one_target, &options, &dev->context), why);
}

// The user may have pointed the runtime at the simulator, and results must still say so.
static bool find_chosen_simulator(device *dev) {
  const char *path = dev->options.library;
  if (!path) path = getenv("TILESMITH_HIP_LIBRARY");
  void *library = ts_library_open(path && *path ? path : NULL);
  void *symbol = library ? dlsym(library, "ts_sim_configure") : NULL;
  Dl_info found;
  bool chosen = symbol && dladdr(symbol, &found);
  if (chosen)
    (void)snprintf(dev->simulator.path, sizeof dev->simulator.path, "%s", found.dli_fname);
  ts_library_close(library);
  return chosen;
}

static void find_own_simulator(device *dev) {
  char *path = shipped_file("libtilesmith-sim.so", "lib");
  (void)snprintf(dev->simulator.path, sizeof dev->simulator.path, "%s", path);
  free(path);
}

static bool open_simulator(device *dev, failure *why) {
  void *library = ts_library_open(dev->simulator.path);
  if (!library) return fail_with(why, EXIT_CHECK_FAILED, "no simulator: %s", ts_last_error());
  ts_sim_configure_fn *configure;
#define FIND(name) ts_library_find(library, "ts_sim_" #name, (void *)&dev->simulator.name)
  bool complete = ts_library_find(library, "ts_sim_configure", (void *)&configure) &&
                  FIND(declare_region) && FIND(clear_regions) && FIND(fault) && FIND(clear_fault);
  ts_library_close(library); // it stays mapped
  if (!complete)
    return fail_with(why, EXIT_CHECK_FAILED, "%s is not this release's simulator",
                     dev->simulator.path);
  ts_sim_options options = {.arch = dev->options.arch,
                            .compute_units = dev->options.compute_units,
                            .seed = dev->options.seed,
                            .quiet = true};
  if (!configure(&options)) return fail_with(why, EXIT_CHECK_FAILED, "%s", dev->simulator.fault());
  dev->simulated = true;
  return open_context(dev, why);
}

static bool open_device(device *dev, failure *why) {
  if (strcmp(dev->one_target.targets->driver, "hip") != 0)
    return dev->options.simulate
               ? fail_with(why, EXIT_CHECK_FAILED, "the simulator runs only AMD's architectures")
               : open_context(dev, why);
  failure *no_gpu = &dev->no_gpu, no_simulator;
  const bool redirected = find_chosen_simulator(dev);
  if (redirected && !dev->options.simulate)
    fail_with(no_gpu, EXIT_CHECK_FAILED, "only the simulator, %.1000s, stands for the HIP driver",
              dev->simulator.path);
  else if (!dev->options.simulate && open_context(dev, no_gpu))
    return true;
  // A GPU that lacks memory exists.
  if (no_gpu->lacks_memory || dev->options.needs_gpu) {
    *why = *no_gpu;
    return false;
  }
  if (redirected) return open_simulator(dev, why);
  find_own_simulator(dev);
  return open_simulator(dev, &no_simulator) ||
         fail_with(why, EXIT_CHECK_FAILED, "%s%s%s", no_gpu->message, *no_gpu->message ? "; " : "",
                   no_simulator.message);
}

static bool narrow_to_target(device *dev, failure *why) {
  const ts_set *registry = dev->options.registry;
  dev->one_target = *registry;
  dev->one_target.target_count = 1;
  for (size_t i = 0; i < registry->target_count; ++i) {
    dev->one_target.targets = &registry->targets[i];
    if (strcmp(registry->targets[i].arch, dev->options.arch) == 0) return true;
  }
  return fail_with(why, EXIT_BAD_INPUT, "the set has no instances for %s", dev->options.arch);
}

device *device_open(const device_options *options, failure *why) {
  device *dev = calloc(1, sizeof *dev);
  if (!dev) {
    fail_with(why, EXIT_CHECK_FAILED, "out of memory");
    return NULL;
  }
  dev->options = *options;
  if (!narrow_to_target(dev, why) || !open_device(dev, why)) {
    free(dev);
    return NULL;
  }
  (void)snprintf(dev->device, sizeof dev->device, "%s",
                 dev->simulated ? "simulated" : ts_device_name(dev->context));
  return dev;
}

static void free_slot(device *dev, int slot) {
  ts_free(dev->context, dev->slots[slot].pointer);
  memset(&dev->slots[slot], 0, sizeof dev->slots[slot]);
}

static void close_context(device *dev) {
  for (int slot = 0; slot < DEVICE_SLOTS; ++slot)
    free_slot(dev, slot);
  ts_close(dev->context);
  dev->context = NULL;
}

void device_close(device *dev) {
  if (!dev) return;
  close_context(dev);
  watchdog_disarm();
  free(dev->staging.pointer);
  free(dev);
}

bool device_device_memory(device *dev, int slot, size_t bytes, void **pointer, failure *why) {
  if (dev->slots[slot].size < bytes) {
    free_slot(dev, slot);
    size_t size = bytes < SMALLEST_SLOT ? SMALLEST_SLOT : bytes;
    if (!runtime_succeeded(ts_malloc(dev->context, size, &dev->slots[slot].pointer), why))
      return false;
    dev->slots[slot].size = size;
  }
  *pointer = dev->slots[slot].pointer;
  return true;
}

void *device_staging(device *dev, size_t bytes) {
  if (dev->staging.size < bytes) {
    free(dev->staging.pointer);
    dev->staging.pointer = malloc(bytes);
    dev->staging.size = dev->staging.pointer ? bytes : 0;
  }
  return dev->staging.pointer;
}

void device_reset(device *dev) {
  if (dev->simulated) dev->simulator.clear_regions();
  for (int slot = 0; slot < DEVICE_SLOTS; ++slot)
    if (dev->slots[slot].size > LARGEST_KEPT_SLOT) free_slot(dev, slot);
}

const ts_instance *device_load_instance(device *dev, const char *name, failure *why) {
  const ts_set *set = &dev->one_target;
  kernel_set *files = dev->options.files;
  const ts_instance *instance = instance_named(set, dev->options.arch, name);
  if (instance)
    return !files || kernel_set_read_code(files, (size_t)(instance - set->instances), why)
               ? instance
               : NULL;
  fail_with(why, EXIT_BAD_INPUT, "the set has no instance %s for %s", name, dev->options.arch);
  return NULL;
}

// A fault spoils a GPU's context for all later calls. Some drivers grant a fresh one.
static void recover(device *dev) {
  if (ts_synchronize(dev->context, NULL) == TS_OK) return;
  dev->faulted = true;
  close_context(dev);
  failure ignored;
  if (open_context(dev, &ignored) && ts_synchronize(dev->context, NULL) != TS_OK)
    close_context(dev);
}

bool device_launch(device *dev, ts_status (*enqueue)(ts_context *context, const void *call),
                   const void *call, const char *what, failure *why) {
  if (dev->options.before_launch)
    dev->options.before_launch(what);
  else if (!dev->simulated)
    watchdog_arm(what, dev->options.gpu_seconds);
  if (dev->simulated) dev->simulator.clear_fault();
  // A copy from pageable memory may still be under way, but the null stream waits for it.
  bool ran = runtime_succeeded(enqueue(dev->context, call), why) &&
             runtime_succeeded(ts_synchronize(dev->context, NULL), why);
  if (!ran && !dev->simulated) recover(dev);
  watchdog_stop_clock();
  const char *fault = dev->simulated ? dev->simulator.fault() : NULL;
  return fault ? fail_with(why, EXIT_CHECK_FAILED, "%s", fault) : ran;
}
