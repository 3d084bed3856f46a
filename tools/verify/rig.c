#include "tools/verify/rig.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "gen/files.h"
#include "runtime/library.h"
#include "tools/verify/last_words.h"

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

static bool open_context(rig *bench, failure *why) {
  ts_options options = {.size = sizeof options,
                        .library =
                            bench->simulated ? bench->simulator.path : bench->options.library};
  return runtime_succeeded(ts_open(&bench->one_target, &options, &bench->context), why);
}

// The user may have pointed the runtime at the simulator, and results must still say so.
static bool find_chosen_simulator(rig *bench) {
  const char *path = bench->options.library;
  if (!path) path = getenv("TILESMITH_HIP_LIBRARY");
  void *library = ts_library_open(path && *path ? path : NULL);
  void *symbol = library ? dlsym(library, "ts_sim_configure") : NULL;
  Dl_info found;
  bool chosen = symbol && dladdr(symbol, &found);
  if (chosen)
    (void)snprintf(bench->simulator.path, sizeof bench->simulator.path, "%s", found.dli_fname);
  ts_library_close(library);
  return chosen;
}

static void find_own_simulator(rig *bench) {
  char *path = shipped_file("libtilesmith-sim.so", "lib");
  (void)snprintf(bench->simulator.path, sizeof bench->simulator.path, "%s", path);
  free(path);
}

static bool open_simulator(rig *bench, failure *why) {
  void *library = ts_library_open(bench->simulator.path);
  if (!library) return fail_with(why, EXIT_CHECK_FAILED, "no simulator: %s", ts_last_error());
  ts_sim_configure_fn *configure;
#define FIND(name) ts_library_find(library, "ts_sim_" #name, (void *)&bench->simulator.name)
  bool complete = ts_library_find(library, "ts_sim_configure", (void *)&configure) &&
                  FIND(declare_region) && FIND(clear_regions) && FIND(fault) && FIND(clear_fault);
  ts_library_close(library); // it stays mapped
  if (!complete)
    return fail_with(why, EXIT_CHECK_FAILED, "%s is not this release's simulator",
                     bench->simulator.path);
  ts_sim_options options = {
      .arch = bench->options.arch, .seed = bench->options.seed, .quiet = true};
  if (!configure(&options))
    return fail_with(why, EXIT_CHECK_FAILED, "%s", bench->simulator.fault());
  bench->simulated = true;
  return open_context(bench, why);
}

static bool open_device(rig *bench, failure *why) {
  if (strcmp(bench->one_target.targets->driver, "hip") != 0)
    return bench->options.simulate
               ? fail_with(why, EXIT_CHECK_FAILED, "the simulator runs only AMD's architectures")
               : open_context(bench, why);
  failure *no_gpu = &bench->no_gpu, no_simulator;
  const bool redirected = find_chosen_simulator(bench);
  if (redirected && !bench->options.simulate)
    fail_with(no_gpu, EXIT_CHECK_FAILED, "only the simulator, %.1000s, stands for the HIP driver",
              bench->simulator.path);
  else if (!bench->options.simulate && open_context(bench, no_gpu))
    return true;
  // A GPU that lacks memory exists.
  if (no_gpu->lacks_memory || bench->options.needs_gpu) {
    *why = *no_gpu;
    return false;
  }
  if (redirected) return open_simulator(bench, why);
  find_own_simulator(bench);
  return open_simulator(bench, &no_simulator) ||
         fail_with(why, EXIT_CHECK_FAILED, "%s%s%s", no_gpu->message, *no_gpu->message ? "; " : "",
                   no_simulator.message);
}

static bool narrow_to_target(rig *bench, failure *why) {
  const ts_set *registry = bench->options.registry;
  bench->one_target = *registry;
  bench->one_target.target_count = 1;
  for (size_t i = 0; i < registry->target_count; ++i) {
    bench->one_target.targets = &registry->targets[i];
    if (strcmp(registry->targets[i].arch, bench->options.arch) == 0) return true;
  }
  return fail_with(why, EXIT_BAD_INPUT, "the set has no instances for %s", bench->options.arch);
}

rig *rig_open(const rig_options *options, failure *why) {
  rig *bench = calloc(1, sizeof *bench);
  if (!bench) {
    fail_with(why, EXIT_CHECK_FAILED, "out of memory");
    return NULL;
  }
  bench->options = *options;
  if (!narrow_to_target(bench, why) || !open_device(bench, why)) {
    free(bench);
    return NULL;
  }
  (void)snprintf(bench->device, sizeof bench->device, "%s",
                 bench->simulated ? "simulated" : ts_device_name(bench->context));
  return bench;
}

static void free_slot(rig *bench, int slot) {
  ts_free(bench->context, bench->slots[slot].pointer);
  memset(&bench->slots[slot], 0, sizeof bench->slots[slot]);
}

static void close_context(rig *bench) {
  for (int slot = 0; slot < RIG_SLOTS; ++slot)
    free_slot(bench, slot);
  ts_close(bench->context);
  bench->context = NULL;
}

void rig_close(rig *bench) {
  if (!bench) return;
  close_context(bench);
  last_words_forget();
  free(bench->staging.pointer);
  free(bench);
}

bool rig_device_memory(rig *bench, int slot, size_t bytes, void **pointer, failure *why) {
  if (bench->slots[slot].size < bytes) {
    free_slot(bench, slot);
    size_t size = bytes < SMALLEST_SLOT ? SMALLEST_SLOT : bytes;
    if (!runtime_succeeded(ts_malloc(bench->context, size, &bench->slots[slot].pointer), why))
      return false;
    bench->slots[slot].size = size;
  }
  *pointer = bench->slots[slot].pointer;
  return true;
}

void *rig_staging(rig *bench, size_t bytes) {
  if (bench->staging.size < bytes) {
    free(bench->staging.pointer);
    bench->staging.pointer = malloc(bytes);
    bench->staging.size = bench->staging.pointer ? bytes : 0;
  }
  return bench->staging.pointer;
}

void rig_reset(rig *bench) {
  if (bench->simulated) bench->simulator.clear_regions();
  for (int slot = 0; slot < RIG_SLOTS; ++slot)
    if (bench->slots[slot].size > LARGEST_KEPT_SLOT) free_slot(bench, slot);
}

const ts_instance *rig_load_instance(rig *bench, const char *name, failure *why) {
  const ts_set *set = &bench->one_target;
  kernel_set *files = bench->options.files;
  const ts_instance *instance = instance_named(set, bench->options.arch, name);
  if (instance)
    return !files || kernel_set_read_code(files, (size_t)(instance - set->instances), why)
               ? instance
               : NULL;
  fail_with(why, EXIT_BAD_INPUT, "the set has no instance %s for %s", name, bench->options.arch);
  return NULL;
}

// A fault spoils a GPU's context for all later calls. Some drivers grant a fresh one.
static void recover(rig *bench) {
  if (ts_synchronize(bench->context, NULL) == TS_OK) return;
  bench->faulted = true;
  close_context(bench);
  failure ignored;
  if (open_context(bench, &ignored) && ts_synchronize(bench->context, NULL) != TS_OK)
    close_context(bench);
}

bool rig_launch(rig *bench, ts_status (*enqueue)(ts_context *context, const void *call),
                const void *call, const char *what, failure *why) {
  if (bench->options.before_launch)
    bench->options.before_launch(what);
  else if (!bench->simulated)
    last_words_prepare(what, bench->options.gpu_seconds);
  if (bench->simulated) bench->simulator.clear_fault();
  // A copy from pageable memory may still be under way, but the null stream waits for it.
  bool ran = runtime_succeeded(enqueue(bench->context, call), why) &&
             runtime_succeeded(ts_synchronize(bench->context, NULL), why);
  if (!ran && !bench->simulated) recover(bench);
  last_words_stop_clock();
  const char *fault = bench->simulated ? bench->simulator.fault() : NULL;
  return fault ? fail_with(why, EXIT_CHECK_FAILED, "%s", fault) : ran;
}
