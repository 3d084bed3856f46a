// The CUDA driver API, from libcuda.
#include <stdio.h>
#include <stdlib.h>

#include "cuda_api.h"
#include "driver.h"
#include "status.h"

typedef struct cuda_device {
  ts_device base;
  ts_cuda_calls calls;
  void *context;
  int handle;
  bool retained_primary;
} cuda_device;

static cuda_device *cuda(ts_device *device) {
  return (cuda_device *)device;
}

static ts_status checked(const cuda_device *device, const char *call, int error) {
  if (!error) return TS_OK;
  const char *text = NULL;
  device->calls.cuGetErrorString(error, &text);
  ts_status status = error == TS_CUDA_ERROR_OUT_OF_MEMORY       ? TS_OUT_OF_MEMORY
                     : error == TS_CUDA_ERROR_NO_DEVICE         ? TS_NO_DEVICE
                     : error == TS_CUDA_ERROR_NO_BINARY_FOR_GPU ? TS_WRONG_ARCHITECTURE
                                                                : TS_DRIVER_ERROR;
  return ts_fail(status, "%s failed: %s (%d)", call, text ? text : "unknown error", error);
}

#define CALL(device, name, ...) checked(device, #name, (device)->calls.name(__VA_ARGS__))

static ts_status find_calls(cuda_device *device) {
#define FIND(result, name, parameters)                                                             \
  if (!ts_library_find(device->base.library, #name, (void *)&device->calls.name))                  \
    return ts_fail(TS_NO_DRIVER, "no driver for CUDA 12 or later: the library lacks %s", #name);
  TS_CUDA_CALLS(FIND)
#undef FIND
  return TS_OK;
}

static ts_status choose_context(cuda_device *device) {
  TS_TRY(CALL(device, cuCtxGetCurrent, &device->context));
  if (device->context) return CALL(device, cuCtxGetDevice, &device->handle);
  TS_TRY(CALL(device, cuDeviceGet, &device->handle, 0));
  TS_TRY(CALL(device, cuDevicePrimaryCtxRetain, &device->context, device->handle));
  device->retained_primary = true;
  return TS_OK;
}

static ts_status describe_device(cuda_device *device) {
  int major = 0, minor = 0, units = 0, handle = device->handle;
  TS_TRY(CALL(device, cuDeviceGetAttribute, &major, TS_CUDA_DEVICE_CAPABILITY_MAJOR, handle));
  TS_TRY(CALL(device, cuDeviceGetAttribute, &minor, TS_CUDA_DEVICE_CAPABILITY_MINOR, handle));
  TS_TRY(CALL(device, cuDeviceGetAttribute, &units, TS_CUDA_DEVICE_MULTIPROCESSOR_COUNT, handle));
  snprintf(device->base.arch, sizeof device->base.arch, "sm_%d%d", major, minor);
  device->base.compute_units = units;
  return CALL(device, cuDeviceGetName, device->base.name, sizeof device->base.name, handle);
}

static ts_status connect_device(cuda_device *device, const char *library) {
  device->base.library = ts_library_open(library ? library : "libcuda.so.1");
  if (!device->base.library) return ts_fail(TS_NO_DRIVER, "no CUDA driver: %s", ts_last_error());
  TS_TRY(find_calls(device));
  ts_status status = CALL(device, cuInit, 0);
  if (status == TS_NO_DEVICE) return ts_fail(status, "no CUDA device: %s", ts_last_error());
  if (status != TS_OK) return ts_fail(TS_NO_DRIVER, "no CUDA driver: %s", ts_last_error());
  TS_TRY(choose_context(device));
  return describe_device(device);
}

static void close_device(ts_device *base) {
  cuda_device *device = cuda(base);
  if (device->retained_primary) device->calls.cuDevicePrimaryCtxRelease_v2(device->handle);
  ts_library_close(device->base.library);
  free(device);
}

static ts_status open_device(const char *library, ts_device **opened) {
  cuda_device *device = calloc(1, sizeof *device);
  if (!device) return ts_fail(TS_OUT_OF_MEMORY, "out of host memory");
  device->base.driver = &ts_cuda_driver;
  device->base.calls = &device->calls;
  ts_status status = connect_device(device, library);
  if (status == TS_OK)
    *opened = &device->base;
  else
    close_device(&device->base);
  return status;
}

static ts_status enter(ts_device *device, ts_visit *visit) {
  void *current = NULL;
  TS_TRY(CALL(cuda(device), cuCtxGetCurrent, &current));
  visit->switched = current != cuda(device)->context;
  return visit->switched ? CALL(cuda(device), cuCtxPushCurrent_v2, cuda(device)->context) : TS_OK;
}

static void leave(ts_device *device, const ts_visit *visit) {
  void *popped;
  if (visit->switched) cuda(device)->calls.cuCtxPopCurrent_v2(&popped);
}

static ts_status load(ts_device *device, const void *code, void **module) {
  return CALL(cuda(device), cuModuleLoadData, module, code);
}

static void unload(ts_device *device, void *module) {
  cuda(device)->calls.cuModuleUnload(module);
}

static ts_status find_kernel(ts_device *device, void *module, const char *name, const ts_step *step,
                             void **kernel) {
  TS_TRY(CALL(cuda(device), cuModuleGetFunction, kernel, module, name));
  if (step->makes_room)
    TS_TRY(CALL(cuda(device), cuFuncSetAttribute, *kernel, TS_CUDA_FUNCTION_SHARED_PERCENT, 100));
  if (!step->dynamic_lds) return TS_OK;
  return CALL(cuda(device), cuFuncSetAttribute, *kernel, TS_CUDA_FUNCTION_MAX_DYNAMIC_SHARED_BYTES,
              (int)step->dynamic_lds);
}

static ts_status encode_map(cuda_device *device, const ts_tensor_map_spec *spec,
                            ts_cuda_tensor_map *map) {
  int type = spec->element_bytes == 1   ? TS_CUDA_MAP_UINT8
             : spec->element_bytes == 2 ? TS_CUDA_MAP_UINT16
                                        : TS_CUDA_MAP_UINT32;
  int swizzle = spec->swizzled ? TS_CUDA_MAP_SWIZZLE_128B : TS_CUDA_MAP_SWIZZLE_NONE;
  int promotion =
      spec->wants_next_line ? TS_CUDA_MAP_L2_PROMOTION_256B : TS_CUDA_MAP_L2_PROMOTION_128B;
  static const uint32_t element_strides[TS_MAX_AXES] = {1, 1, 1, 1, 1};
  ts_status status = CALL(device, cuTensorMapEncodeTiled, map, type, spec->axes, (void *)spec->data,
                          spec->sizes, spec->strides, spec->box, element_strides,
                          TS_CUDA_MAP_INTERLEAVE_NONE, swizzle, promotion, TS_CUDA_MAP_FILL_ZERO);
  if (status == TS_OK) return TS_OK;
  return ts_fail(status, "%s, for %zu matrices of %zux%zu at %p, %zu and %zu bytes apart",
                 ts_last_error(), (size_t)spec->sizes[2], (size_t)spec->sizes[1],
                 (size_t)spec->sizes[0], spec->data, (size_t)spec->strides[1],
                 (size_t)spec->strides[0]);
}

static ts_status launch_step(cuda_device *device, const ts_step *step, void *kernel,
                             ts_cuda_tensor_map *maps, void *stream) {
  void *parameters[1 + TS_MAX_TENSOR_MAPS] = {(void *)&step->args};
  for (int i = 0; i < step->map_count; ++i)
    parameters[1 + i] = &maps[i];
  ts_cuda_launch_attribute attributes[2], *next = attributes;
  if (step->starts_early)
    *next++ =
        (ts_cuda_launch_attribute){TS_CUDA_LAUNCH_PROGRAMMATIC_STREAM_SERIALIZATION, {.flag = 1}};
  if (step->cluster)
    *next++ = (ts_cuda_launch_attribute){TS_CUDA_LAUNCH_CLUSTER_DIMENSION,
                                         {.cluster = {step->cluster, 1, 1}}};
  ts_cuda_launch_config config = {.grid = {step->blocks, 1, 1},
                                  .block = {step->threads, 1, 1},
                                  .shared_bytes = step->dynamic_lds,
                                  .stream = stream,
                                  .attributes = attributes,
                                  .attribute_count = (unsigned)(next - attributes)};
  return CALL(device, cuLaunchKernelEx, &config, kernel, parameters, NULL);
}

static ts_status launch(ts_device *device, const ts_step *steps, void *const *kernels, int count,
                        void *stream) {
  ts_cuda_tensor_map maps[TS_MAX_STEPS][TS_MAX_TENSOR_MAPS];
  for (int i = 0; i < count; ++i)
    for (int map = 0; map < steps[i].map_count; ++map)
      TS_TRY(encode_map(cuda(device), &steps[i].maps[map], &maps[i][map]));
  for (int i = 0; i < count; ++i)
    TS_TRY(launch_step(cuda(device), &steps[i], kernels[i], maps[i], stream));
  return TS_OK;
}

static ts_status allocate(ts_device *device, size_t bytes, void **pointer) {
  return CALL(cuda(device), cuMemAlloc_v2, pointer, bytes);
}

static ts_status release(ts_device *device, void *pointer) {
  return CALL(cuda(device), cuMemFree_v2, pointer);
}

static ts_status copy(ts_device *device, void *to, const void *from, size_t bytes,
                      ts_direction direction) {
  return direction == TS_HOST_TO_DEVICE ? CALL(cuda(device), cuMemcpyHtoD_v2, to, from, bytes)
                                        : CALL(cuda(device), cuMemcpyDtoH_v2, to, from, bytes);
}

static ts_status synchronize(ts_device *device, void *stream) {
  return CALL(cuda(device), cuStreamSynchronize, stream);
}

const ts_driver ts_cuda_driver = {
    .name = "cuda",
    .open = open_device,
    .close = close_device,
    .enter = enter,
    .leave = leave,
    .load = load,
    .unload = unload,
    .find_kernel = find_kernel,
    .launch = launch,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .synchronize = synchronize,
};
