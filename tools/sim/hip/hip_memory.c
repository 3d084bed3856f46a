// HIP's allocations, copies and fills.
#include <string.h>

#include "tools/sim/hip/device.h"
#include "tools/sim/hip/hip.h"
#include "tools/sim/state/device_memory.h"

// hipMemcpyKind
enum { HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, BY_ADDRESS };

sim_status hipMalloc(void **pointer, size_t size) {
  sim_device *device = device_enter();
  if (device && !pointer)
    sim_reject(&device->error, SIM_INVALID_VALUE, "the pointer for the allocation is null");
  else if (device)
    *pointer = size ? memory_allocate(size, &device->error) : NULL;
  return device_leave();
}

sim_status hipFree(void *pointer) {
  sim_device *device = device_enter();
  if (device && pointer && !memory_free(pointer))
    sim_reject(&device->error, SIM_INVALID_VALUE, "no allocation starts at %p", pointer);
  return device_leave();
}

sim_status hipHostMalloc(void **pointer, size_t size, unsigned flags) {
  (void)flags;
  return hipMalloc(pointer, size);
}

sim_status hipHostFree(void *pointer) {
  return hipFree(pointer);
}

// `rows` rows of `width` bytes. Where `on_device` is false they may be in host memory too.
static bool check_rows(const void *first, size_t pitch, size_t width, size_t rows, bool on_device,
                       sim_error *error) {
  size_t size;
  if (width > pitch || __builtin_mul_overflow(pitch, rows - 1, &size) ||
      __builtin_add_overflow(size, width, &size))
    return sim_reject(error, SIM_INVALID_VALUE, "%zu rows of %zu bytes cannot be %zu apart", rows,
                      width, pitch);
  memory_place place = memory_place_of(first, size);
  if (place == IN_ALLOCATION || (place == IN_HOST_MEMORY && first && !on_device)) return true;
  return sim_reject(error, SIM_INVALID_VALUE, "the %zu bytes at %p are not inside one allocation",
                    size, first);
}

sim_status hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                            size_t width, size_t height, int kind, void *stream) {
  sim_device *device = device_enter();
  if (!device || !stream_check(stream, &device->error) || !width || !height) return device_leave();
  bool to_device = kind == HOST_TO_DEVICE || kind == DEVICE_TO_DEVICE;
  bool from_device = kind == DEVICE_TO_HOST || kind == DEVICE_TO_DEVICE;
  if (kind < HOST_TO_HOST || kind > BY_ADDRESS)
    sim_reject(&device->error, SIM_INVALID_VALUE, "%d is not a kind of copy", kind);
  else if (check_rows(to, to_pitch, width, height, to_device, &device->error) &&
           check_rows(from, from_pitch, width, height, from_device, &device->error))
    for (size_t row = 0; row < height; row++)
      memory_copy((char *)to + row * to_pitch, (const char *)from + row * from_pitch, width);
  return device_leave();
}

sim_status hipMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                       size_t height, int kind) {
  return hipMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind, NULL);
}

sim_status hipMemcpyAsync(void *to, const void *from, size_t size, int kind, void *stream) {
  return hipMemcpy2DAsync(to, size, from, size, size, 1, kind, stream);
}

sim_status hipMemcpyWithStream(void *to, const void *from, size_t size, int kind, void *stream) {
  return hipMemcpyAsync(to, from, size, kind, stream);
}

sim_status hipMemcpy(void *to, const void *from, size_t size, int kind) {
  return hipMemcpyAsync(to, from, size, kind, NULL);
}

#define DIRECTED_COPY(name, kind)                                                                  \
  sim_status name##Async(void *to, const void *from, size_t size, void *stream) {                  \
    return hipMemcpyAsync(to, from, size, kind, stream);                                           \
  }                                                                                                \
  sim_status name(void *to, const void *from, size_t size) {                                       \
    return hipMemcpy(to, from, size, kind);                                                        \
  }
DIRECTED_COPY(hipMemcpyHtoD, HOST_TO_DEVICE)
DIRECTED_COPY(hipMemcpyDtoH, DEVICE_TO_HOST)
DIRECTED_COPY(hipMemcpyDtoD, DEVICE_TO_DEVICE)

static sim_status fill(void *to, uint32_t pattern, size_t pattern_size, size_t count,
                       void *stream) {
  sim_device *device = device_enter();
  if (device && stream_check(stream, &device->error) && count &&
      check_rows(to, pattern_size, pattern_size, count, true, &device->error))
    memory_fill(to, &pattern, pattern_size, count);
  return device_leave();
}

#define FILL(name, type, bytes)                                                                    \
  sim_status name##Async(void *to, type value, size_t count, void *stream) {                       \
    return fill(to, (uint32_t)value, bytes, count, stream);                                        \
  }                                                                                                \
  sim_status name(void *to, type value, size_t count) {                                            \
    return fill(to, (uint32_t)value, bytes, count, NULL);                                          \
  }
FILL(hipMemset, int, 1)
FILL(hipMemsetD8, unsigned char, 1)
FILL(hipMemsetD16, unsigned short, 2)
FILL(hipMemsetD32, int, 4)
