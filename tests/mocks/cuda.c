// A mock of libcuda that refuses what the real one's documentation rules out.
#include "runtime/drivers/cuda_api.h"
#include "tests/mocks/mock_core.h"

enum { DEFAULT_SHARED_LIMIT = 48 << 10, MAX_CONTEXT_DEPTH = 4 };

static int primary_context;
// Not on the heap, where at some addresses LeakSanitizer misreads their bounds and crashes.
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))
static PER_THREAD void *context_stack[MAX_CONTEXT_DEPTH + 1];
static PER_THREAD int context_depth;

static bool is_current(void) {
  return context_depth > 0;
}

int cuInit(unsigned flags) {
  return flags ? INVALID_VALUE : mock.device_count ? 0 : NO_DEVICE;
}

int cuGetErrorString(int error, const char **text) {
  *text = error == NO_DEVICE ? "no device" : "mock error";
  return 0;
}

int cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return 0;
}

int cuDeviceGetName(char *name, int size, int device) {
  (void)device;
  (void)snprintf(name, (size_t)size, "Mock GPU");
  return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  (void)device;
  *value = attribute == 75   ? mock.cuda_capability / 10
           : attribute == 76 ? mock.cuda_capability % 10
                             : mock.compute_units;
  return attribute == 16 || attribute == 75 || attribute == 76 ? 0 : INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
  *context = &primary_context;
  ++mock.primary_retains;
  return device ? INVALID_VALUE : 0;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
  --mock.primary_retains;
  return device ? INVALID_VALUE : 0;
}

int cuCtxGetCurrent(void **context) {
  *context = context_stack[context_depth];
  return 0;
}

int cuCtxGetDevice(int *device) {
  ENTER();
  *device = 0;
  return 0;
}

int cuCtxPushCurrent_v2(void *context) {
  if (context_depth == MAX_CONTEXT_DEPTH) return INVALID_VALUE;
  context_stack[++context_depth] = context;
  return 0;
}

int cuCtxPopCurrent_v2(void **context) {
  ENTER();
  *context = context_stack[context_depth--];
  return 0;
}

int cuModuleLoadData(void **module, const void *image) {
  ENTER();
  return image ? load_module(module) : INVALID_VALUE;
}

int cuModuleUnload(void *module) {
  ENTER();
  return unload_module(module);
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
  ENTER();
  return find_kernel(function, module, name);
}

int cuFuncSetAttribute(void *function, int attribute, int value) {
  ENTER();
  if (attribute == 9) return value >= -1 && value <= 100 ? 0 : INVALID_VALUE;
  ((mock_kernel *)function)->shared_limit = value;
  return attribute == 8 ? 0 : INVALID_VALUE;
}

int cuTensorMapEncodeTiled(ts_cuda_tensor_map *map, int type, uint32_t rank, void *address,
                           const uint64_t *sizes, const uint64_t *strides, const uint32_t *box,
                           const uint32_t *element_strides, int interleave, int swizzle,
                           int promotion, int fill) {
  ENTER();
  bool valid = rank == 3 && (uintptr_t)map % 64 == 0 && (uintptr_t)address % 16 == 0 &&
               (strides[0] | strides[1]) % 16 == 0 && (strides[0] | strides[1]) >> 40 == 0 &&
               box[0] << type <= 128 && !interleave && promotion <= 3 && !fill;
  for (int i = 0; i < 3; ++i)
    valid = valid && sizes[i] && box[i] && box[i] <= 256 && element_strides[i] == 1;
  mock_tensor_map record = {.address = address, .type = type, .swizzle = swizzle};
  memcpy(record.sizes, sizes, sizeof record.sizes);
  memcpy(record.strides, strides, sizeof record.strides);
  memcpy(record.box, box, sizeof record.box);
  memcpy(map, &record, sizeof record);
  return valid ? 0 : INVALID_VALUE;
}

int cuLaunchKernelEx(const ts_cuda_launch_config *config, void *function, void **parameters,
                     void **extra) {
  ENTER();
  const mock_kernel *kernel = function;
  int limit = kernel->shared_limit ? kernel->shared_limit : DEFAULT_SHARED_LIMIT;
  if (extra || (int)config->shared_bytes > limit) return INVALID_VALUE;
  mock_launch launch = {.blocks = config->grid[0] * config->grid[1] * config->grid[2],
                        .threads = config->block[0] * config->block[1] * config->block[2],
                        .shared_bytes = config->shared_bytes,
                        .stream = config->stream,
                        .starts_early = config->attribute_count && config->attributes->id == 6 &&
                                        config->attributes->value.flag,
                        .args = *(ts_gemm_kernel_args *)parameters[0]};
  for (int i = 0; i < mock.tensor_maps && !strstr(kernel->name, "_finish"); ++i)
    launch.maps[i] = *(mock_tensor_map *)parameters[1 + i];
  return record(&launch, kernel);
}

int cuMemAlloc_v2(void **pointer, size_t bytes) {
  ENTER();
  return bytes ? allocate(pointer, bytes) : INVALID_VALUE;
}

int cuMemFree_v2(void *pointer) {
  ENTER();
  return release(pointer);
}

int cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes) {
  ENTER();
  memcpy(to, from, bytes);
  return 0;
}

int cuMemcpyDtoH_v2(void *to, const void *from, size_t bytes) {
  return cuMemcpyHtoD_v2(to, from, bytes);
}

int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream) {
  return stream ? INVALID_VALUE : cuMemcpyHtoD_v2(to, from, bytes);
}

int cuMemsetD8Async(void *to, unsigned char value, size_t bytes, void *stream) {
  ENTER();
  const bool zeroes_pages = !value && ((uintptr_t)to | bytes) % PAGE == 0;
  if (!zeroes_pages || madvise(to, bytes, MADV_DONTNEED)) memset(to, value, bytes);
  return stream ? INVALID_VALUE : 0;
}

int cuMemHostRegister_v2(void *host, size_t bytes, unsigned flags) {
  ENTER();
  return (uintptr_t)host % PAGE || !bytes || flags ? INVALID_VALUE : 0;
}

int cuMemHostUnregister(void *host) {
  ENTER();
  return host ? 0 : INVALID_VALUE;
}

// An event holds the count of launches, each of which takes a millisecond.
int cuEventCreate(void **event, unsigned flags) {
  ENTER();
  return flags ? INVALID_VALUE : allocate(event, sizeof(int));
}

int cuEventDestroy_v2(void *event) {
  ENTER();
  return release(event);
}

int cuEventRecord(void *event, void *stream) {
  ENTER();
  *(int *)event = mock.launch_count;
  return stream ? INVALID_VALUE : 0;
}

int cuEventSynchronize(void *event) {
  ENTER();
  return event ? 0 : INVALID_VALUE;
}

int cuEventElapsedTime(float *ms, void *start, void *end) {
  ENTER();
  *ms = (float)(*(int *)end - *(int *)start);
  return 0;
}

int cuStreamSynchronize(void *stream) {
  ENTER();
  (void)stream;
  ++mock.synchronizations;
  return 0;
}
