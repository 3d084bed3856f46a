#include "tools/sim/state/region.h"

#include <stdio.h>

static bool add_axis(uint64_t *extent, struct region_axis axis) {
  uint64_t reach;
  return !__builtin_mul_overflow(axis.count - 1, axis.stride, &reach) &&
         !__builtin_add_overflow(*extent, reach, extent);
}

bool region_from(const ts_sim_region *declared, sim_region *region, uint64_t *extent) {
  const struct region_axis single = {1, 1};
  *region = (sim_region){.base = (uintptr_t)declared->base,
                         .inner = single,
                         .outer = single,
                         .read_only = declared->read_only};
  snprintf(region->name, sizeof region->name, "%s", declared->name ? declared->name : "a region");
  *extent = 0;
  if (!declared->row_bytes || !declared->rows || !declared->batches) return true;

  struct region_axis rows = {declared->rows, declared->row_stride};
  struct region_axis batches = {declared->batches, declared->batch_stride};
  *extent = region->run_bytes = declared->row_bytes;
  if (!add_axis(extent, rows) || !add_axis(extent, batches)) return false;
  region->inner = rows.stride <= batches.stride ? rows : batches;
  region->outer = rows.stride <= batches.stride ? batches : rows;
  // Rows that touch become one run, so that a dense operand needs a single look-up.
  for (int i = 0; i < 2 && (region->inner.count == 1 || region->inner.stride <= region->run_bytes);
       i++) {
    add_axis(&region->run_bytes, region->inner);
    region->inner = region->outer;
    region->outer = single;
  }
  if (region->outer.count == 1) region->outer = single;
  return true;
}

static uint64_t last_at_or_before(struct region_axis axis, uint64_t offset) {
  return axis.count == 1 || offset / axis.stride >= axis.count ? axis.count - 1
                                                               : offset / axis.stride;
}

bool region_find_run(const sim_region *region, uint64_t address, uint64_t *begin, uint64_t *end) {
  if (address < region->base) return false;
  uint64_t offset = address - region->base;
  uint64_t inner_extent = (region->inner.count - 1) * region->inner.stride + region->run_bytes;
  // Batches may interleave, so earlier ones can hold the address too.
  for (uint64_t outer = last_at_or_before(region->outer, offset) + 1; outer--;) {
    uint64_t within = offset - outer * region->outer.stride;
    if (within >= inner_extent) break;
    within -= last_at_or_before(region->inner, within) * region->inner.stride;
    if (within >= region->run_bytes) continue;
    *begin = address - within;
    *end = *begin + region->run_bytes;
    return true;
  }
  return false;
}
