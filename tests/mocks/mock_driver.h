// What the mock HIP and CUDA libraries are told, and what they record. Each exports one
// `mock_driver mock`. Device memory is host memory.
#ifndef TESTS_MOCKS_MOCK_DRIVER_H
#define TESTS_MOCKS_MOCK_DRIVER_H

#include <stdatomic.h>

#include "runtime/core/operator.h"

enum { MOCK_KEPT_LAUNCHES = 8, MOCK_NAME_SIZE = 128 };

// The mock's 128 opaque bytes of a tensor map.
typedef struct mock_tensor_map {
  const void *address;
  uint64_t sizes[3], strides[2];
  uint32_t box[3];
  int type, swizzle;
} mock_tensor_map;

typedef struct mock_launch {
  char kernel[MOCK_NAME_SIZE];
  unsigned blocks, threads, shared_bytes;
  void *stream;
  bool starts_early;
  size_t args_size; // HIP only
  ts_gemm_kernel_args args;
  mock_tensor_map maps[TS_MAX_TENSOR_MAPS];
} mock_launch;

typedef struct mock_driver {
  int device_count, compute_units;
  const char *hip_arch;
  int cuda_capability;      // 90 for 9.0
  const char *failing_call; // fails from its `calls_before_failure`-th use on
  int calls_before_failure;
  int tensor_maps; // how many the kernels take
  void (*run_kernel)(const mock_launch *launch);

  atomic_int modules_loaded, modules_alive, allocations, synchronizations, primary_retains;
  atomic_int launch_count;
  mock_launch launches[MOCK_KEPT_LAUNCHES]; // the first ones
} mock_driver;

#endif
