// The part of the CUDA driver's binary interface that the runtime uses; CUDA 12.0 and later.
#ifndef TS_CUDA_API_H
#define TS_CUDA_API_H

#include "library.h"

enum {
  TS_CUDA_ERROR_OUT_OF_MEMORY = 2,
  TS_CUDA_ERROR_NO_DEVICE = 100,
  TS_CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
  TS_CUDA_DEVICE_MULTIPROCESSOR_COUNT = 16,
  TS_CUDA_DEVICE_CAPABILITY_MAJOR = 75,
  TS_CUDA_DEVICE_CAPABILITY_MINOR = 76,
  TS_CUDA_FUNCTION_MAX_DYNAMIC_SHARED_BYTES = 8,
  TS_CUDA_FUNCTION_SHARED_PERCENT = 9,
  TS_CUDA_LAUNCH_CLUSTER_DIMENSION = 4,
  TS_CUDA_LAUNCH_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
  TS_CUDA_MAP_UINT8 = 0,
  TS_CUDA_MAP_UINT16 = 1,
  TS_CUDA_MAP_UINT32 = 2,
  TS_CUDA_MAP_INTERLEAVE_NONE = 0,
  TS_CUDA_MAP_SWIZZLE_NONE = 0,
  TS_CUDA_MAP_SWIZZLE_128B = 3,
  TS_CUDA_MAP_L2_PROMOTION_128B = 2,
  TS_CUDA_MAP_L2_PROMOTION_256B = 3,
  TS_CUDA_MAP_FILL_ZERO = 0,
};

typedef struct ts_cuda_tensor_map {
  _Alignas(128) uint64_t opaque[16];
} ts_cuda_tensor_map;

typedef struct ts_cuda_launch_attribute {
  int id;
  union {
    int flag;
    unsigned cluster[3];
    uint64_t room[8];
  } value;
} ts_cuda_launch_attribute;

typedef struct ts_cuda_launch_config {
  unsigned grid[3], block[3], shared_bytes;
  void *stream;
  ts_cuda_launch_attribute *attributes;
  unsigned attribute_count;
} ts_cuda_launch_config;

// The names are the library's symbols: cuda.h maps several calls to a _v2.
#define TS_CUDA_CALLS(X)                                                                           \
  X(int, cuInit, (unsigned flags))                                                                 \
  X(int, cuGetErrorString, (int error, const char **text))                                         \
  X(int, cuDeviceGet, (int *device, int ordinal))                                                  \
  X(int, cuDeviceGetName, (char *name, int size, int device))                                      \
  X(int, cuDeviceGetAttribute, (int *value, int attribute, int device))                            \
  X(int, cuDevicePrimaryCtxRetain, (void **context, int device))                                   \
  X(int, cuDevicePrimaryCtxRelease_v2, (int device))                                               \
  X(int, cuCtxGetCurrent, (void **context))                                                        \
  X(int, cuCtxGetDevice, (int *device))                                                            \
  X(int, cuCtxPushCurrent_v2, (void *context))                                                     \
  X(int, cuCtxPopCurrent_v2, (void **context))                                                     \
  X(int, cuModuleLoadData, (void **module, const void *image))                                     \
  X(int, cuModuleUnload, (void *module))                                                           \
  X(int, cuModuleGetFunction, (void **function, void *module, const char *name))                   \
  X(int, cuFuncSetAttribute, (void *function, int attribute, int value))                           \
  X(int, cuTensorMapEncodeTiled,                                                                   \
    (ts_cuda_tensor_map * map, int type, uint32_t rank, void *address, const uint64_t *sizes,      \
     const uint64_t *strides, const uint32_t *box, const uint32_t *element_strides,                \
     int interleave, int swizzle, int promotion, int fill))                                        \
  X(int, cuLaunchKernelEx,                                                                         \
    (const ts_cuda_launch_config *config, void *function, void **parameters, void **extra))        \
  X(int, cuMemAlloc_v2, (void **pointer, size_t bytes))                                            \
  X(int, cuMemFree_v2, (void *pointer))                                                            \
  X(int, cuMemcpyHtoD_v2, (void *to, const void *from, size_t bytes))                              \
  X(int, cuMemcpyDtoH_v2, (void *to, const void *from, size_t bytes))                              \
  X(int, cuStreamSynchronize, (void *stream))

typedef struct ts_cuda_calls {
  TS_CUDA_CALLS(TS_DECLARE_CALL)
} ts_cuda_calls;

#endif
