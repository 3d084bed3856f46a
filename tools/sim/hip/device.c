#include "tools/sim/hip/device.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "gen/base/threads.h"
#include "tools/sim/state/device_memory.h"
#include "tools/sim/state/profile.h"

// A wave's tickets are 32 bits, which limits its budget.
#define MAX_BUDGET UINT32_MAX
enum { DEFAULT_BUDGET = 50000000, MAX_THREADS = 4096, MAX_COMPUTE_UNITS = 65536 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sim_device device;
static sim_error last_report;
static _Thread_local sim_error thread_error;

// Replaces a zero with the variable's value, or else the default.
static bool settle(uint64_t *value, const char *variable, uint64_t fallback, uint64_t limit) {
  const char *text = getenv(variable);
  if (!*value && text && *text) {
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 10);
    if (*end || errno || *text == '-')
      return sim_reject(&device.error, SIM_INVALID_VALUE, "%s=%s is not a whole number", variable,
                        text);
  }
  if (!*value) *value = fallback;
  return *value <= limit ||
         sim_reject(&device.error, SIM_INVALID_VALUE,
                    "%s, or the option that it stands for, must be at most %" PRIu64, variable,
                    limit);
}

static bool apply_options(ts_sim_options options) {
  const char *arch = options.arch ? options.arch : getenv("TILESMITH_SIM_ARCH");
  const sim_target *target = sim_target_named(arch && *arch ? arch : "gfx942");
  if (!target)
    return sim_reject(&device.error, SIM_INVALID_VALUE,
                      "the simulator has no architecture %s, only " SIM_TARGET_NAMES, arch);
  uint64_t units = (uint64_t)options.compute_units, threads = (uint64_t)options.threads;
  uint64_t inexact = options.inexact_wmma;
  if (!settle(&inexact, "TILESMITH_SIM_INEXACT_WMMA", 0, 1) ||
      !settle(&units, "TILESMITH_SIM_CUS", (uint64_t)target->compute_units, MAX_COMPUTE_UNITS) ||
      !settle(&threads, "TILESMITH_SIM_THREADS", cpu_count(), MAX_THREADS) ||
      !settle(&options.seed, "TILESMITH_SIM_SEED", 0, UINT64_MAX) ||
      !settle(&options.instruction_budget, "TILESMITH_SIM_BUDGET", DEFAULT_BUDGET, MAX_BUDGET))
    return false;
  options.arch = target->name;
  options.inexact_wmma = inexact;
  options.compute_units = (int32_t)units;
  options.threads = (int32_t)threads;
  device.options = options;
  device.target = target;
  return true;
}

void device_lock(void) {
  pthread_mutex_lock(&lock);
  device.error.status = SIM_SUCCESS;
}

sim_device *device_enter(void) {
  device_lock();
  return device.target || apply_options((ts_sim_options){0}) ? &device : NULL;
}

sim_status device_leave(void) {
  sim_status status = device.error.status;
  if (status) last_report = thread_error = device.error;
  // Many programs show only a status's name. Looking for a symbol that may be absent is no fault.
  if (status && status != SIM_NOT_FOUND && !device.options.quiet)
    fprintf(stderr, "tilesmith simulator: %s\n", device.error.text);
  pthread_mutex_unlock(&lock);
  return status;
}

sim_error *device_last_error(void) {
  return &thread_error;
}

bool ts_sim_configure(const ts_sim_options *options) {
  device_lock();
  device.options.quiet = options && options->quiet;
  if (apply_options(options ? *options : (ts_sim_options){0})) profile_clear();
  return device_leave() == SIM_SUCCESS;
}

bool ts_sim_declare_region(const ts_sim_region *region) {
  device_lock();
  memory_declare_region(region, &device.error);
  return device_leave() == SIM_SUCCESS;
}

void ts_sim_clear_regions(void) {
  device_lock();
  memory_clear_regions();
  device_leave();
}

const char *ts_sim_fault(void) {
  static _Thread_local sim_error copy;
  device_lock();
  copy = last_report;
  device_leave();
  return copy.status ? copy.text : NULL;
}

void ts_sim_clear_fault(void) {
  device_lock();
  last_report.status = SIM_SUCCESS;
  device_leave();
}

void ts_sim_take_statistics(ts_sim_statistics *statistics) {
  device_lock();
  *statistics = device.statistics;
  device.statistics = (ts_sim_statistics){0};
  device_leave();
}
