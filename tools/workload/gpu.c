#include "tools/workload/gpu.h"

#include <stdlib.h>
#include <string.h>

#include "gen/base/memory.h"
#include "runtime/dispatch/context.h"
#include "runtime/drivers/library.h"
#include "tools/workload/driver_calls.h"

enum { HOST_ALIGNMENT = 1 << 16 }; // a whole page on any system

typedef struct block {
  char *memory;
  size_t size;
  bool pinned;
} block;

struct gpu {
  ts_context *context;
  ts_visit visit;
#define DECLARE(name, hip, cuda, parameters)                                                       \
  struct {                                                                                         \
    const char *symbol;                                                                            \
    int(*call) parameters; /* NOLINT(bugprone-macro-parentheses) */                                \
  } name;
  TUNE_DRIVER_CALLS(DECLARE)
  block on_device[DEVICE_BLOCKS], on_host[HOST_BLOCKS];
  void **events;
  size_t event_count, event_capacity;
};

static bool driver_succeeded(const char *symbol, int error, failure *why) {
  return !error || fail_with(why, EXIT_CHECK_FAILED, "%s failed with error %d", symbol, error);
}

#define CALL(name, ...) driver_succeeded(device->name.symbol, device->name.call(__VA_ARGS__), why)

static bool find_calls(gpu *device, const ts_device *opened, failure *why) {
#define FIND(name, hip, cuda, parameters)                                                          \
  device->name.symbol = opened->driver == &ts_hip_driver ? #hip : #cuda;                           \
  if (!ts_library_find(opened->library, device->name.symbol, (void *)&device->name.call))          \
    return fail_with(why, EXIT_CHECK_FAILED, "the driver lacks %s", device->name.symbol);
  TUNE_DRIVER_CALLS(FIND)
  return true;
}

gpu *gpu_open(ts_context *context, failure *why) {
  gpu *device = allocate_zeroed(1, sizeof *device);
  device->context = context;
  if (find_calls(device, context->device, why) &&
      runtime_succeeded(ts_enter_device(context, &device->visit), why))
    return device;
  free(device);
  return NULL;
}

void gpu_abandon(gpu *device) {
  for (int which = 0; which < HOST_BLOCKS; ++which)
    free(device->on_host[which].memory);
  free((void *)device->events);
  free(device);
}

void gpu_close(gpu *device) {
  if (!device) return;
  for (size_t i = 0; i < device->event_count; ++i)
    device->destroy_event.call(device->events[i]);
  for (int which = 0; which < DEVICE_BLOCKS; ++which)
    ts_free(device->context, device->on_device[which].memory);
  for (int which = 0; which < HOST_BLOCKS; ++which)
    if (device->on_host[which].pinned) device->unpin.call(device->on_host[which].memory);
  ts_device *opened = device->context->device;
  opened->driver->leave(opened, &device->visit);
  gpu_abandon(device);
}

// Twice MI300's Infinity Cache, and five times Hopper's L2.
int64_t gpu_cold_bytes(const gpu *device) {
  return strcmp(device->context->machine.target->driver, "hip") == 0 ? 512 << 20 : 256 << 20;
}

ts_context *gpu_context(const gpu *device) {
  return device->context;
}

bool gpu_device_block(gpu *device, device_block which, size_t bytes, char **memory, failure *why) {
  block *kept = &device->on_device[which];
  if (kept->size < bytes) {
    ts_free(device->context, kept->memory);
    *kept = (block){0};
    void *fresh;
    if (ts_malloc(device->context, bytes, &fresh) != TS_OK)
      return fail_with(why, EXIT_CHECK_FAILED, "no room for %.1f GB on the GPU: %s",
                       (double)bytes / 1e9, ts_last_error());
    *kept = (block){.memory = fresh, .size = bytes};
  }
  *memory = kept->memory;
  return true;
}

// Pinning is slow, so a block at least doubles. Without it, copies are only slower.
char *gpu_host_block(gpu *device, host_block which, size_t bytes) {
  block *kept = &device->on_host[which];
  if (kept->size >= bytes) return kept->memory;
  if (kept->pinned) device->unpin.call(kept->memory);
  free(kept->memory);
  if (bytes < 2 * kept->size) bytes = 2 * kept->size;
  kept->size = (bytes + HOST_ALIGNMENT - 1) / HOST_ALIGNMENT * HOST_ALIGNMENT;
  kept->memory = allocated(aligned_alloc(HOST_ALIGNMENT, kept->size));
  kept->pinned = device->pin.call(kept->memory, kept->size, 0) == 0;
  return kept->memory;
}

bool gpu_copy(gpu *device, void *to, const void *from, size_t bytes, failure *why) {
  return !bytes || CALL(copy, to, from, bytes, NULL);
}

bool gpu_fill(gpu *device, void *to, unsigned char value, size_t bytes, failure *why) {
  return !bytes || CALL(fill, to, value, bytes, NULL);
}

bool gpu_mark(gpu *device, size_t mark, failure *why) {
  device->events =
      (void **)with_room((void *)device->events, &device->event_capacity, mark + 1, sizeof(void *));
  for (; device->event_count <= mark; ++device->event_count)
    if (!CALL(create_event, &device->events[device->event_count], 0)) return false;
  return CALL(record_event, device->events[mark], NULL);
}

bool gpu_us_between(gpu *device, size_t earlier, size_t later, double *us, failure *why) {
  float ms = 0;
  if (!CALL(await_event, device->events[later]) ||
      !CALL(time_between, &ms, device->events[earlier], device->events[later]))
    return false;
  *us = 1e3 * ms;
  return true;
}
