// A HIP library that passes for a GPU. The simulator runs its kernels, and its events read a clock
// that launches advance as the environment says:
//
//   MOCK_SIMULATOR  the simulator's library
//   MOCK_TIMES      "PART=US,...": a kernel takes the time of the first PART in its name, else 100
//   MOCK_BROKEN     kernels with this in their name do nothing, from launch MOCK_BROKEN_FROM on
//   MOCK_KILLS      loading a kernel with this in its name kills the process
//   MOCK_STALLS     or takes a second
//   MOCK_SCARCE     a file that an allocation past 4 GiB removes, and fails if it could
//   MOCK_SMALL      if set, all those allocations fail
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, MOST_KERNELS = 1024 };

typedef struct kernel {
  void *function;
  double us;
  bool broken;
  long launches;
} kernel;

static void *simulator;
static kernel kernels[MOST_KERNELS];
static int kernel_count;
static double now_us;
// From a fill with zeros or an event to the next wait for one, kernels only take time: they would
// be slow to simulate, and nobody looks at their results.
static bool is_timing;

static void *simulated(const char *name) {
  // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the test names the library
  if (!simulator) simulator = dlopen(getenv("MOCK_SIMULATOR"), RTLD_NOW | RTLD_LOCAL);
  if (!simulator) abort();
  return dlsym(simulator, name);
}

#define SIMULATED(name) ((__typeof__(name) *)simulated(#name))
#define FORWARD(result, name, parameters, ...)                                                     \
  result name parameters {                                                                         \
    return SIMULATED(name)(__VA_ARGS__);                                                           \
  }

FORWARD(const char *, hipGetErrorString, (int error), error)
FORWARD(int, hipGetDeviceCount, (int *count), count)
FORWARD(int, hipGetDevice, (int *device), device)
FORWARD(int, hipSetDevice, (int device), device)
FORWARD(int, hipDeviceGetAttribute, (int *value, int which, int device), value, which, device)
FORWARD(int, hipGetDevicePropertiesR0600, (void *properties, int device), properties, device)
FORWARD(int, hipModuleLoadData, (void **module, const void *image), module, image)
FORWARD(int, hipModuleUnload, (void *module), module)
FORWARD(int, hipMemcpy, (void *to, const void *from, size_t bytes, int kind), to, from, bytes, kind)
FORWARD(int, hipStreamSynchronize, (void *stream), stream)
FORWARD(int, hipFree, (void *pointer), pointer)
FORWARD(int, hipMemcpyDtoDAsync, (void *to, const void *from, size_t bytes, void *stream), to, from,
        bytes, stream)

int hipMalloc(void **pointer, size_t bytes) {
  const char *scarce = getenv("MOCK_SCARCE");
  if (bytes >> 32 && (getenv("MOCK_SMALL") || (scarce && !unlink(scarce)))) return OUT_OF_MEMORY;
  return SIMULATED(hipMalloc)(pointer, bytes);
}

static bool is_named_by(const char *variable, const char *name) {
  const char *part = getenv(variable);
  return part && strstr(name, part);
}

static double scripted_us(const char *name) {
  const char *script = getenv("MOCK_TIMES");
  char copy[256], *rest = copy;
  (void)snprintf(copy, sizeof copy, "%s", script ? script : "");
  for (char *time; (time = strsep(&rest, ","));) {
    const char *part = strsep(&time, "=");
    if (time && strstr(name, part)) return strtod(time, NULL);
  }
  return 100;
}

int hipModuleGetFunction(void **function, void *module, const char *name) {
  if (is_named_by("MOCK_KILLS", name)) (void)raise(SIGKILL);
  if (is_named_by("MOCK_STALLS", name)) sleep(1);
  if (kernel_count == MOST_KERNELS) return INVALID_VALUE;
  kernel *found = *function = &kernels[kernel_count++];
  *found = (kernel){.us = scripted_us(name), .broken = is_named_by("MOCK_BROKEN", name)};
  return SIMULATED(hipModuleGetFunction)(&found->function, module, name);
}

int hipModuleLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, void *stream, void **parameters, void **extra) {
  kernel *launched = function;
  now_us += launched->us;
  const char *from = getenv("MOCK_BROKEN_FROM");
  if (is_timing ||
      (launched->broken && ++launched->launches >= (from ? strtol(from, NULL, 10) : 1)))
    return 0;
  return SIMULATED(hipModuleLaunchKernel)(launched->function, grid_x, grid_y, grid_z, block_x,
                                          block_y, block_z, shared_bytes, stream, parameters,
                                          extra);
}

int hipMemsetD8Async(void *to, unsigned char value, size_t bytes, void *stream) {
  is_timing = !value;
  now_us += (double)bytes / 5e6;
  return SIMULATED(hipMemsetD8Async)(to, value, bytes, stream);
}

int hipEventCreateWithFlags(void **event, unsigned flags) {
  *event = calloc(1, sizeof now_us);
  return flags || !*event ? INVALID_VALUE : 0;
}

int hipEventDestroy(void *event) {
  free(event);
  return 0;
}

int hipEventRecord(void *event, void *stream) {
  is_timing = true;
  *(double *)event = now_us;
  return stream ? INVALID_VALUE : 0;
}

int hipEventSynchronize(void *event) {
  is_timing = false;
  return event ? 0 : INVALID_VALUE;
}

int hipEventElapsedTime(float *ms, void *start, void *end) {
  *ms = (float)((*(double *)end - *(double *)start) / 1e3);
  return 0;
}

int hipHostRegister(void *host, size_t bytes, unsigned flags) {
  return host && bytes && !flags ? 0 : INVALID_VALUE;
}

int hipHostUnregister(void *host) {
  return host ? 0 : INVALID_VALUE;
}
