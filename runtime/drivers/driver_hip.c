// HIP's module API, from libamdhip64 or a stand-in such as the simulator.
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"
#include "hip_api.h"
#include "status.h"

typedef struct hip_device {
  ts_device base;
  ts_hip_calls calls;
  int ordinal;
} hip_device;

static hip_device *hip(ts_device *device) {
  return (hip_device *)device;
}

static ts_status checked(const hip_device *device, const char *call, int error) {
  if (!error) return TS_OK;
  ts_status status = error == TS_HIP_ERROR_OUT_OF_MEMORY       ? TS_OUT_OF_MEMORY
                     : error == TS_HIP_ERROR_NO_BINARY_FOR_GPU ? TS_WRONG_ARCHITECTURE
                                                               : TS_DRIVER_ERROR;
  return ts_fail(status, "%s failed: %s (%d)", call, device->calls.hipGetErrorString(error), error);
}

#define CALL(device, name, ...) checked(device, #name, (device)->calls.name(__VA_ARGS__))

static const char *const sonames[] = {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6",
                                      "libamdhip64.so.5"};
enum { SONAME_COUNT = sizeof sonames / sizeof *sonames };

// Streams and pointers belong to the copy of HIP that made them, so one in use comes first.
static void *library_in_process(void) {
  void *library = ts_library_open(NULL);
  void (*launch)(void);
  if (library && ts_library_find(library, "hipModuleLaunchKernel", (void *)&launch)) return library;
  ts_library_close(library);
  library = NULL;
  for (int i = 0; !library && i < SONAME_COUNT; ++i)
    library = ts_library_if_loaded(sonames[i]);
  return library;
}

static void *library_under(const char *root) {
  void *library = NULL;
  for (int i = 0; !library && i < SONAME_COUNT; ++i) {
    char path[4096];
    snprintf(path, sizeof path, "%s%s%s", root, *root ? "/lib/" : "", sonames[i]);
    library = ts_library_open(path);
  }
  return library;
}

static ts_status open_library(const char *path, void **library) {
  if (!path) path = getenv("TILESMITH_HIP_LIBRARY");
  if (path && *path) {
    *library = ts_library_open(path);
    return *library ? TS_OK : ts_fail(TS_NO_DRIVER, "no HIP driver: %s", ts_last_error());
  }
  const char *rocm = getenv("ROCM_PATH");
  *library = library_in_process();
  if (!*library && rocm && *rocm) *library = library_under(rocm);
  if (!*library) *library = library_under("");
  if (!*library) *library = library_under("/opt/rocm");
  if (*library) return TS_OK;
  return ts_fail(TS_NO_DRIVER, "no HIP driver: libamdhip64 is not under ROCM_PATH, on the "
                               "library path or under /opt/rocm");
}

static ts_status find_calls(hip_device *device) {
#define FIND(result, name, parameters)                                                             \
  if (!ts_library_find(device->base.library, #name, (void *)&device->calls.name))                  \
    return ts_fail(TS_NO_DRIVER, "no HIP driver: the library lacks %s", #name);
  TS_HIP_CALLS(FIND)
#undef FIND
  return TS_OK;
}

static ts_status read_names(hip_device *device) {
  int (*get_properties)(void *properties, int device);
  size_t arch_offset = TS_HIP_ARCH_OFFSET_R0600;
  if (!ts_library_find(device->base.library, "hipGetDevicePropertiesR0600",
                       (void *)&get_properties)) {
    arch_offset = TS_HIP_ARCH_OFFSET_ROCM5;
    if (!ts_library_find(device->base.library, "hipGetDeviceProperties", (void *)&get_properties))
      return ts_fail(TS_NO_DRIVER, "no HIP driver: the library lacks hipGetDeviceProperties");
  }
  _Alignas(16) char properties[TS_HIP_PROPERTIES_ROOM] = {0};
  TS_TRY(checked(device, "hipGetDeviceProperties", get_properties(properties, device->ordinal)));
  const char *arch = properties + arch_offset; // such as "gfx942:sramecc+:xnack-"
  snprintf(device->base.arch, sizeof device->base.arch, "%.*s", (int)strcspn(arch, ":"), arch);
  snprintf(device->base.name, sizeof device->base.name, "%.255s", properties);
  return TS_OK;
}

static ts_status connect_device(hip_device *device, const char *library) {
  TS_TRY(open_library(library, &device->base.library));
  TS_TRY(find_calls(device));
  int count = 0, units = 0;
  if (CALL(device, hipGetDeviceCount, &count) != TS_OK)
    return ts_fail(TS_NO_DEVICE, "no HIP device: %s", ts_last_error());
  if (count == 0) return ts_fail(TS_NO_DEVICE, "no HIP device: the driver reports none");
  TS_TRY(CALL(device, hipGetDevice, &device->ordinal));
  TS_TRY(CALL(device, hipDeviceGetAttribute, &units, TS_HIP_ATTRIBUTE_MULTIPROCESSOR_COUNT,
              device->ordinal));
  device->base.compute_units = units;
  return read_names(device);
}

static void close_device(ts_device *device) {
  ts_library_close(device->library);
  free(device);
}

static ts_status open_device(const char *library, ts_device **opened) {
  hip_device *device = calloc(1, sizeof *device);
  if (!device) return ts_fail(TS_OUT_OF_MEMORY, "out of host memory");
  device->base.driver = &ts_hip_driver;
  device->base.calls = &device->calls;
  ts_status status = connect_device(device, library);
  if (status == TS_OK)
    *opened = &device->base;
  else
    close_device(&device->base);
  return status;
}

static ts_status enter(ts_device *device, ts_visit *visit) {
  TS_TRY(CALL(hip(device), hipGetDevice, &visit->previous_device));
  visit->switched = visit->previous_device != hip(device)->ordinal;
  return visit->switched ? CALL(hip(device), hipSetDevice, hip(device)->ordinal) : TS_OK;
}

static void leave(ts_device *device, const ts_visit *visit) {
  if (visit->switched) hip(device)->calls.hipSetDevice(visit->previous_device);
}

static ts_status load(ts_device *device, const void *code, void **module) {
  return CALL(hip(device), hipModuleLoadData, module, code);
}

static void unload(ts_device *device, void *module) {
  hip(device)->calls.hipModuleUnload(module);
}

static ts_status find_kernel(ts_device *device, void *module, const char *name, const ts_step *step,
                             void **kernel) {
  (void)step; // HIP grants any LDS that fits at launch
  return CALL(hip(device), hipModuleGetFunction, kernel, module, name);
}

static ts_status launch(ts_device *device, const ts_step *steps, void *const *kernels, int count,
                        void *stream) {
  for (int i = 0; i < count; ++i)
    if (steps[i].map_count) return ts_fail(TS_DRIVER_ERROR, "HIP has no tensor maps");
  for (int i = 0; i < count; ++i) {
    const ts_step *step = &steps[i];
    size_t size = step->args_size;
    void *extra[] = {(void *)TS_HIP_LAUNCH_BUFFER_POINTER, (void *)&step->args,
                     (void *)TS_HIP_LAUNCH_BUFFER_SIZE, &size, (void *)TS_HIP_LAUNCH_END};
    TS_TRY(CALL(hip(device), hipModuleLaunchKernel, kernels[i], step->blocks, 1, 1, step->threads,
                1, 1, step->dynamic_lds, stream, NULL, extra));
  }
  return TS_OK;
}

static ts_status allocate(ts_device *device, size_t bytes, void **pointer) {
  return CALL(hip(device), hipMalloc, pointer, bytes);
}

static ts_status release(ts_device *device, void *pointer) {
  return CALL(hip(device), hipFree, pointer);
}

static ts_status copy(ts_device *device, void *to, const void *from, size_t bytes,
                      ts_direction direction) {
  return CALL(hip(device), hipMemcpy, to, from, bytes,
              direction == TS_HOST_TO_DEVICE ? TS_HIP_MEMCPY_HOST_TO_DEVICE
                                             : TS_HIP_MEMCPY_DEVICE_TO_HOST);
}

static ts_status synchronize(ts_device *device, void *stream) {
  return CALL(hip(device), hipStreamSynchronize, stream);
}

const ts_driver ts_hip_driver = {
    .name = "hip",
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
