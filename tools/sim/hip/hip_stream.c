// HIP's streams. All work is done by the time its call returns, so a stream is only a handle.
#include <stdlib.h>

#include "tools/sim/hip/device.h"
#include "tools/sim/hip/hip.h"

typedef struct stream_handle {
  struct stream_handle *next;
} stream_handle;

// The default, legacy and per-thread streams are 0, 1 and 2.
enum { LAST_BUILT_IN_STREAM = 2 };

static stream_handle *streams;

static stream_handle **link_to(const void *stream, sim_error *error) {
  for (stream_handle **link = &streams; *link; link = &(*link)->next)
    if (*link == stream) return link;
  sim_reject(error, SIM_INVALID_HANDLE, "%p is not a stream that hipStreamCreate made", stream);
  return NULL;
}

bool stream_check(const void *stream, sim_error *error) {
  return (uintptr_t)stream <= LAST_BUILT_IN_STREAM || link_to(stream, error);
}

static bool create_stream(void **stream, sim_error *error) {
  if (!stream) return sim_reject(error, SIM_INVALID_VALUE, "the pointer for the stream is null");
  stream_handle *created = malloc(sizeof *created);
  if (!created) return sim_out_of_memory(error);
  created->next = streams;
  *stream = streams = created;
  return true;
}

sim_status hipStreamCreate(void **stream) {
  sim_device *device = device_enter();
  if (device) create_stream(stream, &device->error);
  return device_leave();
}

sim_status hipStreamCreateWithFlags(void **stream, unsigned flags) {
  (void)flags;
  return hipStreamCreate(stream);
}

sim_status hipStreamDestroy(void *stream) {
  sim_device *device = device_enter();
  stream_handle **link = device ? link_to(stream, &device->error) : NULL;
  if (link) {
    *link = (*link)->next;
    free(stream);
  }
  return device_leave();
}

sim_status hipStreamSynchronize(void *stream) {
  sim_device *device = device_enter();
  if (device) stream_check(stream, &device->error);
  return device_leave();
}

sim_status hipStreamQuery(void *stream) {
  return hipStreamSynchronize(stream);
}

sim_status hipDeviceSynchronize(void) {
  return hipStreamSynchronize(NULL);
}
