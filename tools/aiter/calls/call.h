// One launch of an AITER kernel: its tensors in device memory, its arguments and its grid.
#ifndef AITER_CALL_H
#define AITER_CALL_H

#include "tools/aiter/checkout/kernels.h"

enum { MAX_TENSORS = 20, MAX_ARGUMENTS = 48 };

// What all of AITER's launches need: its host code and its kernels' notes disagree on the size of
// the arguments, and some kernels wait for an earlier workgroup.
enum { ALWAYS_WAIVED = TS_SIM_ARGUMENT_SIZE | TS_SIM_ANY_ORDER };

// Starts zeroed, but for the kernel and, for experts, the compute units.
typedef struct call {
  aiter_kernel *kernel;
  int32_t compute_units;
  int64_t grid[3], threads;
  uint64_t arguments[MAX_ARGUMENTS][2]; // each is padded to 16 bytes
  size_t argument_count;
  struct {
    void *base;
    size_t bytes;
  } tensors[MAX_TENSORS];
  size_t tensor_count;
  bool lacks_memory;
} call;

// Zeros. NULL if there is no room, and then call_is_complete says so.
void *call_tensor(call *c, int64_t bytes);
void *call_tensor_of(call *c, const void *bytes, int64_t size);
// 0, step, 2 * step and so on, as 32-bit integers.
void *call_multiples(call *c, int64_t count, int64_t step);
bool call_is_complete(const call *c, failure *why);

#define POINTER(pointer) ((uint64_t)(uintptr_t)(pointer))
uint64_t real_argument(double value);
void call_set_arguments(call *c, const uint64_t *values, size_t count);
#define SET_ARGUMENTS(c, ...)                                                                      \
  call_set_arguments(c, (const uint64_t[]){__VA_ARGS__},                                           \
                     sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))
void call_set_grid(call *c, int64_t x, int64_t y, int64_t z, int64_t threads);

// Configures the simulator, loads the kernel unless it has been, and launches it.
bool call_launch(const call *c, uint32_t waived, failure *why);
void call_free(call *c);

static inline int64_t parts_of(int64_t whole, int64_t part) {
  return (whole + part - 1) / part;
}

static inline int64_t padded_to(int64_t size, int64_t multiple) {
  return parts_of(size, multiple) * multiple;
}

#endif
