#include "tools/aiter/calls/call.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

void *call_tensor(call *c, int64_t bytes) {
  void *base = NULL;
  assert(c->tensor_count < MAX_TENSORS);
  if (hipMalloc(&base, (size_t)bytes)) {
    c->lacks_memory = true;
    return NULL;
  }
  c->tensors[c->tensor_count].base = base;
  c->tensors[c->tensor_count++].bytes = (size_t)bytes;
  return base;
}

void *call_tensor_of(call *c, const void *bytes, int64_t size) {
  enum { HOST_TO_DEVICE = 1 };
  void *base = call_tensor(c, size);
  if (base) hipMemcpy(base, bytes, (size_t)size, HOST_TO_DEVICE);
  return base;
}

void *call_multiples(call *c, int64_t count, int64_t step) {
  int32_t *values = allocate_zeroed((size_t)count, sizeof *values);
  for (int64_t i = 0; i < count; ++i)
    values[i] = (int32_t)(i * step);
  void *base = call_tensor_of(c, values, count * 4);
  free(values);
  return base;
}

bool call_is_complete(const call *c, failure *why) {
  return !c->lacks_memory || fail_with(why, EXIT_CHECK_FAILED,
                                       "the tensors of %s do not fit in memory", c->kernel->name);
}

uint64_t real_argument(double value) {
  const float single = (float)value;
  uint32_t bits;
  memcpy(&bits, &single, sizeof bits);
  return bits;
}

void call_set_arguments(call *c, const uint64_t *values, size_t count) {
  assert(count <= MAX_ARGUMENTS);
  for (size_t i = 0; i < count; ++i)
    c->arguments[i][0] = values[i];
  c->argument_count = count;
}

void call_set_grid(call *c, int64_t x, int64_t y, int64_t z, int64_t threads) {
  c->grid[0] = x, c->grid[1] = y, c->grid[2] = z;
  c->threads = threads;
}

static bool succeeded(sim_status status, failure *why) {
  return !status || fail_with(why, EXIT_CHECK_FAILED, "%s", hipGetErrorString(status));
}

bool call_launch(const call *c, uint32_t waived, failure *why) {
  aiter_kernel *kernel = c->kernel;
  const ts_sim_options options = {
      .arch = kernel->arch, .compute_units = c->compute_units, .quiet = true, .waived = waived};
  if (!call_is_complete(c, why)) return false;
  if (!ts_sim_configure(&options)) return fail_with(why, EXIT_BAD_INPUT, "%s", ts_sim_fault());
  size_t size = c->argument_count * sizeof *c->arguments;
  void *extra[] = {(void *)EXTRA_BUFFER_POINTER, (void *)c->arguments, (void *)EXTRA_BUFFER_SIZE,
                   &size, (void *)EXTRA_END};
  sim_function *function;
  return (kernel->module || succeeded(hipModuleLoad(&kernel->module, kernel->path), why)) &&
         succeeded(hipModuleGetFunction(&function, kernel->module, kernel->name), why) &&
         succeeded(hipModuleLaunchKernel(function, (unsigned)c->grid[0], (unsigned)c->grid[1],
                                         (unsigned)c->grid[2], (unsigned)c->threads, 1, 1, 0, NULL,
                                         NULL, extra),
                   why);
}

void call_free(call *c) {
  while (c->tensor_count)
    hipFree(c->tensors[--c->tensor_count].base);
}
