// The part of HIP's binary interface that the runtime uses; the same in ROCm 5, 6 and 7.
#ifndef TS_HIP_API_H
#define TS_HIP_API_H

#include "library.h"

enum {
  TS_HIP_ERROR_OUT_OF_MEMORY = 2,
  TS_HIP_ERROR_NO_BINARY_FOR_GPU = 209,
  TS_HIP_ATTRIBUTE_MULTIPROCESSOR_COUNT = 63,
  TS_HIP_MEMCPY_HOST_TO_DEVICE = 1,
  TS_HIP_MEMCPY_DEVICE_TO_HOST = 2,
  TS_HIP_LAUNCH_BUFFER_POINTER = 1,
  TS_HIP_LAUNCH_BUFFER_SIZE = 2,
  TS_HIP_LAUNCH_END = 3,
};

// hipDeviceProp_t begins with the device's name. ROCm 6 moved gcnArchName, and gave the call
// that fills the new layout the suffix R0600.
enum {
  TS_HIP_PROPERTIES_ROOM = 4096,
  TS_HIP_ARCH_OFFSET_ROCM5 = 396,
  TS_HIP_ARCH_OFFSET_R0600 = 1160,
};

#define TS_HIP_CALLS(X)                                                                            \
  X(const char *, hipGetErrorString, (int error))                                                  \
  X(int, hipGetDeviceCount, (int *count))                                                          \
  X(int, hipGetDevice, (int *device))                                                              \
  X(int, hipSetDevice, (int device))                                                               \
  X(int, hipDeviceGetAttribute, (int *value, int attribute, int device))                           \
  X(int, hipModuleLoadData, (void **module, const void *image))                                    \
  X(int, hipModuleUnload, (void *module))                                                          \
  X(int, hipModuleGetFunction, (void **function, void *module, const char *name))                  \
  X(int, hipModuleLaunchKernel,                                                                    \
    (void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,          \
     unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **parameters,   \
     void **extra))                                                                                \
  X(int, hipMalloc, (void **pointer, size_t bytes))                                                \
  X(int, hipFree, (void *pointer))                                                                 \
  X(int, hipMemcpy, (void *to, const void *from, size_t bytes, int kind))                          \
  X(int, hipStreamSynchronize, (void *stream))

typedef struct ts_hip_calls {
  TS_HIP_CALLS(TS_DECLARE_CALL)
} ts_hip_calls;

#endif
