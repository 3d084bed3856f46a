// The calls that measuring needs beyond the runtime's. HIP and CUDA differ only in their names.
#ifndef WORKLOAD_DRIVER_CALLS_H
#define WORKLOAD_DRIVER_CALLS_H

#include <stddef.h>

// X(our name, HIP's symbol, CUDA's symbol, parameters). Each returns 0, or an error's number.
#define TUNE_DRIVER_CALLS(X)                                                                       \
  X(create_event, hipEventCreateWithFlags, cuEventCreate, (void **event, unsigned flags))          \
  X(destroy_event, hipEventDestroy, cuEventDestroy_v2, (void *event))                              \
  X(record_event, hipEventRecord, cuEventRecord, (void *event, void *stream))                      \
  X(await_event, hipEventSynchronize, cuEventSynchronize, (void *event))                           \
  X(time_between, hipEventElapsedTime, cuEventElapsedTime, (float *ms, void *start, void *end))    \
  X(copy, hipMemcpyDtoDAsync, cuMemcpyDtoDAsync_v2,                                                \
    (void *to, const void *from, size_t bytes, void *stream))                                      \
  X(fill, hipMemsetD8Async, cuMemsetD8Async,                                                       \
    (void *to, unsigned char value, size_t bytes, void *stream))                                   \
  X(pin, hipHostRegister, cuMemHostRegister_v2, (void *host, size_t bytes, unsigned flags))        \
  X(unpin, hipHostUnregister, cuMemHostUnregister, (void *host))

#endif
