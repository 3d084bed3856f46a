// Opening a set on a device, and device memory for programs that link no GPU runtime.
#include "context.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "status.h"

static const ts_driver *const drivers[] = {&ts_hip_driver, &ts_cuda_driver};

static ts_status choose_target(ts_context *context, const char *arch, const char *whose) {
  const ts_set *set = context->set;
  char known[TS_MESSAGE_SIZE / 2] = "";
  for (size_t i = 0; i < set->target_count; ++i) {
    if (strcmp(set->targets[i].arch, arch) == 0) {
      context->machine = ts_machine_of(&set->targets[i], set->targets[i].compute_units);
      return TS_OK;
    }
    size_t used = strlen(known);
    snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", set->targets[i].arch);
  }
  return ts_fail(TS_WRONG_ARCHITECTURE, "%s is %s, but the set was generated for %s", whose, arch,
                 known);
}

static bool set_uses(const ts_set *set, const ts_driver *driver) {
  for (size_t i = 0; i < set->target_count; ++i)
    if (strcmp(set->targets[i].driver, driver->name) == 0) return true;
  return false;
}

static ts_status open_with(ts_context *context, const ts_driver *driver, const char *library) {
  ts_device *device = NULL;
  TS_TRY(driver->open(library, &device));
  ts_status status = choose_target(context, device->arch, *device->name ? device->name : "the GPU");
  if (status != TS_OK) {
    driver->close(device);
    return status;
  }
  context->device = device;
  if (device->compute_units > 0)
    context->machine = ts_machine_of(context->machine.target, device->compute_units);
  return TS_OK;
}

// When every driver fails, the message has all their reasons, and the status is that of the one
// that came furthest: the statuses from TS_NO_DRIVER on are in that order.
static ts_status open_device(ts_context *context, const char *library) {
  ts_status furthest = TS_NO_DRIVER;
  char reasons[TS_MESSAGE_SIZE] = "";
  for (size_t i = 0; i < sizeof drivers / sizeof drivers[0]; ++i) {
    if (!set_uses(context->set, drivers[i])) continue;
    ts_status status = open_with(context, drivers[i], library);
    if (status == TS_OK) return TS_OK;
    if (status > furthest) furthest = status;
    size_t used = strlen(reasons);
    snprintf(reasons + used, sizeof reasons - used, "%s%s", used ? "; " : "", ts_last_error());
  }
  return ts_fail(furthest, "%s", *reasons ? reasons : "the set has no target with a known driver");
}

static bool make_selectors(ts_context *context, bool ignore_tuning) {
  static const ts_set no_rows = {0};
  size_t count = 0;
  while (ts_operator_at(context->set, count))
    ++count;
  context->operators = (const ts_operator **)calloc(count + 1, sizeof(const ts_operator *));
  context->selectors = calloc(count + 1, sizeof *context->selectors);
  bool complete = context->operators && context->selectors;
  for (size_t i = 0; complete && i < count; ++i) {
    const ts_operator *op = context->operators[i] = ts_operator_at(context->set, i);
    ts_selector *selector = &context->selectors[i];
    selector->op = op;
    selector->index = ts_index_build(context->set, op, &context->machine);
    selector->tuning =
        ts_tuning_build(ignore_tuning ? &no_rows : context->set, op, &context->machine);
    selector->cache = ts_cache_create(op->problem_size);
    complete = selector->index && selector->tuning && selector->cache;
  }
  return complete;
}

ts_selector *ts_selector_for(const ts_context *context, const ts_operator *op) {
  for (size_t i = 0; context->operators[i]; ++i)
    if (context->operators[i] == op) return &context->selectors[i];
  return NULL;
}

ts_status ts_log_problems(ts_context *context, const char *path) {
  TS_TRY(ts_check_context(context));
  if (!path) return ts_log_report(atomic_exchange(&context->log, NULL));
  ts_problem_log *log;
  TS_TRY(ts_log_open(path, context->operators, &log));
  ts_log_keep(log, atomic_exchange(&context->latest_log, log));
  atomic_store(&context->log, log);
  return TS_OK;
}

static ts_status log_from_environment(ts_context *context) {
  const char *path = getenv("TILESMITH_PROBLEM_LOG");
  const ts_status status = path && *path ? ts_log_problems(context, path) : TS_OK;
  return status == TS_OK ? TS_OK : ts_fail(status, "TILESMITH_PROBLEM_LOG: %s", ts_last_error());
}

static ts_status set_up(ts_context *context, const ts_options *options) {
  TS_TRY(options->select_for_arch
             ? choose_target(context, options->select_for_arch, "the requested architecture")
             : open_device(context, options->library));
  if (options->compute_units)
    context->machine = ts_machine_of(context->machine.target, options->compute_units);
  context->loaded = calloc(context->set->instance_count + 1, sizeof *context->loaded);
  if (!context->loaded || !make_selectors(context, options->ignore_tuning))
    return ts_fail(TS_OUT_OF_MEMORY, "out of host memory");
  return context->device ? log_from_environment(context) : TS_OK;
}

ts_status ts_open(const ts_set *set, const ts_options *options, ts_context **opened) {
  enum { MAX_COMPUTE_UNITS = 1 << 16 };
  if (!opened) return ts_fail(TS_INVALID_ARGUMENT, "the place for the context is null");
  *opened = NULL;
  if (!set) return ts_fail(TS_INVALID_ARGUMENT, "the set is null");
  ts_options ours = {0};
  if (options)
    TS_TRY(ts_read_struct("ts_options", options, TS_SIZE_THROUGH(ts_options, compute_units), &ours,
                          sizeof ours));
  if (ours.compute_units < 0 || ours.compute_units > MAX_COMPUTE_UNITS)
    return ts_fail(TS_INVALID_ARGUMENT, "compute_units is %lld, outside 0 to %d",
                   (long long)ours.compute_units, MAX_COMPUTE_UNITS);
  if (ours.library && ours.select_for_arch)
    return TS_INVALID("library does not go with select_for_arch, which opens no device");

  ts_context *context = calloc(1, sizeof *context);
  if (!context) return ts_fail(TS_OUT_OF_MEMORY, "out of host memory");
  context->set = set;
  pthread_mutex_init(&context->loading, NULL);
  ts_status status = set_up(context, &ours);
  if (status == TS_OK)
    *opened = context;
  else
    ts_close(context);
  return status;
}

static void unload_modules(ts_context *context) {
  ts_device *device = context->device;
  ts_visit visit;
  if (!context->loaded || device->driver->enter(device, &visit) != TS_OK) return;
  for (size_t i = 0; i < context->set->instance_count; ++i)
    if (context->loaded[i].module) device->driver->unload(device, context->loaded[i].module);
  device->driver->leave(device, &visit);
}

void ts_close(ts_context *context) {
  if (!context) return;
  if (context->device) {
    unload_modules(context);
    context->device->driver->close(context->device);
  }
  for (ts_selector *selector = context->selectors; selector && selector->op; ++selector) {
    ts_index_free(selector->index);
    ts_tuning_free(selector->tuning);
    ts_cache_free(selector->cache);
  }
  free(context->selectors);
  free((void *)context->operators);
  ts_log_free(context->latest_log);
  pthread_mutex_destroy(&context->loading);
  free(context->loaded);
  free(context);
}

const char *ts_instance_name(const ts_set *set, size_t index) {
  return set && index < set->instance_count ? set->instances[index].name : NULL;
}

const char *ts_arch(const ts_context *context) {
  return context ? context->machine.target->arch : "";
}

const char *ts_device_name(const ts_context *context) {
  return context && context->device ? context->device->name : "";
}

int64_t ts_compute_units(const ts_context *context) {
  return context ? context->machine.compute_units : 0;
}

ts_status ts_check_context(const ts_context *context) {
  return context ? TS_OK : ts_fail(TS_INVALID_ARGUMENT, "the context is null");
}

ts_status ts_enter_device(ts_context *context, ts_visit *visit) {
  TS_TRY(ts_check_context(context));
  if (!context->device)
    return ts_fail(TS_NO_DEVICE, "this context only selects: it was opened with select_for_arch");
  return context->device->driver->enter(context->device, visit);
}

// The body of a function that makes one call of the driver.
#define RETURN_FROM_DEVICE(context, call, ...)                                                     \
  ts_visit visit;                                                                                  \
  TS_TRY(ts_enter_device(context, &visit));                                                        \
  ts_device *device = (context)->device;                                                           \
  ts_status status = device->driver->call(device, __VA_ARGS__);                                    \
  device->driver->leave(device, &visit);                                                           \
  return status

ts_status ts_malloc(ts_context *context, size_t bytes, void **pointer) {
  if (!pointer) return ts_fail(TS_INVALID_ARGUMENT, "the place for the pointer is null");
  *pointer = NULL;
  if (!bytes) return ts_check_context(context);
  RETURN_FROM_DEVICE(context, allocate, bytes, pointer);
}

ts_status ts_free(ts_context *context, void *pointer) {
  if (!pointer) return ts_check_context(context);
  RETURN_FROM_DEVICE(context, release, pointer);
}

static ts_status copy(ts_context *context, void *to, const void *from, size_t bytes,
                      ts_direction direction) {
  if (!bytes) return ts_check_context(context);
  if (!to || !from)
    return ts_fail(TS_INVALID_ARGUMENT, "the copy's %s is null", to ? "source" : "destination");
  RETURN_FROM_DEVICE(context, copy, to, from, bytes, direction);
}

ts_status ts_copy_to_device(ts_context *context, void *to, const void *from, size_t bytes) {
  return copy(context, to, from, bytes, TS_HOST_TO_DEVICE);
}

ts_status ts_copy_to_host(ts_context *context, void *to, const void *from, size_t bytes) {
  return copy(context, to, from, bytes, TS_DEVICE_TO_HOST);
}

ts_status ts_synchronize(ts_context *context, void *stream) {
  RETURN_FROM_DEVICE(context, synchronize, stream);
}
