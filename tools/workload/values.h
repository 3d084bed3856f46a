// Random operands of any size, which the device copies together from small pools.
#ifndef WORKLOAD_VALUES_H
#define WORKLOAD_VALUES_H

#include "tools/workload/gpu.h"

typedef enum value_shape {
  LEFT_FACTORS,     // bell-shaped around 0, with `magnitude` as their root mean square
  RIGHT_FACTORS,    // likewise, but from another pool: a sum of products must not meet squares
  SCALES,           // from half of `magnitude` up to it
  SCALES_AND_ZEROS, // such a scale in each even place, and a zero point after it
  INDICES,          // below `magnitude`
  ANY_BYTES
} value_shape;

typedef struct value_kind {
  value_shape shape;
  ts_type type;
  double magnitude; // a power of two, so that few kinds occur
} value_kind;

// Starts zeroed.
typedef struct value_pools {
  struct value_pool *items;
  size_t count, capacity;
  uint64_t uses;
} value_pools;

bool fill_with_values(value_pools *pools, gpu *device, value_kind kind, char *to, size_t bytes,
                      failure *why);
// `device` is NULL once a fault has ended its context.
void value_pools_free(value_pools *pools, gpu *device);

#endif
