// A real GPU as the tuner uses it: events, copies and fills on the null stream, and memory that is
// kept from one problem to the next.
#ifndef WORKLOAD_GPU_H
#define WORKLOAD_GPU_H

#include "tools/harness/device.h"

typedef struct gpu gpu;

typedef enum device_block { OPERAND_BLOCK, BALLAST_BLOCK, DEVICE_BLOCKS } device_block;
typedef enum host_block { EXPECTED_BLOCK, FOUND_BLOCK, HOST_BLOCKS } host_block;

// Makes the context's device current on this thread until gpu_close. NULL on failure.
gpu *gpu_open(ts_context *context, failure *why);
// Takes NULL.
void gpu_close(gpu *device);
// In its place once a fault has ended the context: frees only what the host holds.
void gpu_abandon(gpu *device);

ts_context *gpu_context(const gpu *device);
// Reading or filling this many bytes leaves nothing else in the device's caches.
int64_t gpu_cold_bytes(const gpu *device);

// A block that grows loses its contents. Host blocks are pinned where the driver allows it.
bool gpu_device_block(gpu *device, device_block which, size_t bytes, char **memory, failure *why);
char *gpu_host_block(gpu *device, host_block which, size_t bytes);

bool gpu_copy(gpu *device, void *to, const void *from, size_t bytes, failure *why);
bool gpu_fill(gpu *device, void *to, unsigned char value, size_t bytes, failure *why);

// Marks count from 0.
bool gpu_mark(gpu *device, size_t mark, failure *why);
// Waits for the later mark.
bool gpu_us_between(gpu *device, size_t earlier, size_t later, double *us, failure *why);

#endif
