#include "tools/workload/values.h"

#include <math.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/core/names.h"
#include "tools/harness/numbers.h"

// A prime, so that rows of any length all differ.
enum { POOL_ELEMENTS = 262147, COPY_ALIGNMENT = 16 };

// It lies on the device twice in a row, so that a period may begin anywhere.
typedef struct value_pool {
  value_kind kind;
  void *memory;
} value_pool;

// The sum of four uniform numbers: at most 3.5 times its root mean square of 1.
static double bell(uint64_t bits) {
  double sum = 0;
  for (int part = 0; part < 4; ++part, bits >>= 16)
    sum += (double)(bits & 0xffff) * 0x1p-16 - 0.5;
  return sum * sqrt(3);
}

static size_t period_of(value_kind kind) {
  return (size_t)POOL_ELEMENTS * ts_type_bytes(kind.type) *
         (kind.shape == SCALES_AND_ZEROS ? 2 : 1);
}

static void draw(value_kind kind, uint64_t bits, void *elements, int64_t index) {
  const bool paired = kind.shape == SCALES_AND_ZEROS;
  const double unit =
      kind.shape == SCALES || paired ? 0.5 + (double)(bits >> 40) * 0x1p-25 : bell(bits);
  if (kind.shape == ANY_BYTES)
    ((uint8_t *)elements)[index] = (uint8_t)bits;
  else if (kind.shape == INDICES)
    ((int32_t *)elements)[index] = (int32_t)(bits % (uint64_t)kind.magnitude);
  else
    store_element(kind.type, elements, paired ? 2 * index : index,
                  round_to_type(kind.type, unit * kind.magnitude));
  if (paired) ((uint16_t *)elements)[2 * index + 1] = 7 + (bits & 1);
}

static bool make_pool(value_pool *pool, gpu *device, failure *why) {
  const size_t period = period_of(pool->kind);
  char *elements = allocate_zeroed(2, period);
  for (int64_t i = 0; i < POOL_ELEMENTS; ++i)
    draw(pool->kind, mix_bits(mix_bits(0, pool->kind.shape), (uint64_t)i), elements, i);
  memcpy(elements + period, elements, period);
  ts_context *context = gpu_context(device);
  const bool made =
      runtime_succeeded(ts_malloc(context, 2 * period, &pool->memory), why) &&
      runtime_succeeded(ts_copy_to_device(context, pool->memory, elements, 2 * period), why);
  free(elements);
  return made;
}

static const char *pool_of(value_pools *pools, gpu *device, value_kind kind, failure *why) {
  for (size_t i = 0; i < pools->count; ++i) {
    const value_kind known = pools->items[i].kind;
    if (known.shape == kind.shape && known.type == kind.type && known.magnitude == kind.magnitude)
      return pools->items[i].memory;
  }
  value_pool pool = {kind, NULL};
  if (!make_pool(&pool, device, why)) return NULL;
  pools->items = with_room(pools->items, &pools->capacity, pools->count + 1, sizeof pool);
  pools->items[pools->count++] = pool;
  return pool.memory;
}

bool fill_with_values(value_pools *pools, gpu *device, value_kind kind, char *to, size_t bytes,
                      failure *why) {
  const char *pool = pool_of(pools, device, kind, why);
  if (!pool) return false;
  const size_t period = period_of(kind);
  const size_t start = mix_bits(0, pools->uses++) % period / COPY_ALIGNMENT * COPY_ALIGNMENT;
  if (!gpu_copy(device, to, pool + start, bytes < period ? bytes : period, why)) return false;
  for (size_t done = period; done < bytes; done *= 2)
    if (!gpu_copy(device, to + done, to, bytes - done < done ? bytes - done : done, why))
      return false;
  return true;
}

void value_pools_free(value_pools *pools, gpu *device) {
  for (size_t i = 0; device && i < pools->count; ++i)
    ts_free(gpu_context(device), pools->items[i].memory);
  free(pools->items);
  *pools = (value_pools){0};
}
