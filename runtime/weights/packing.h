// The geometry of packed weights, for the packer and for the check of a call alike.
#ifndef TS_PACKING_H
#define TS_PACKING_H

#include "tilesmith.h"

// A band is TS_BAND_ROWS rows. Within it, each row in turn gives one chunk of K.
enum { TS_BAND_ROWS = 16, TS_CHUNK_BYTES = 16, TS_PACKED_K_MULTIPLE = 32 };
// The `group_shift` that puts every k into group 0.
enum { TS_ONE_GROUP = 62 };

// Where packed weights keep what, in bytes. A "band" is 16 rows of one side (gate or up).
typedef struct ts_packed_geometry {
  int64_t bands, band_bytes; // of one side, without any gap
  int64_t band_stride, up;   // to the next band, and to the up side's first
  int64_t scales;            // 4-bit: from the weights to their group scales
  int64_t scale_band_stride, up_scales;
} ts_packed_geometry;

typedef struct ts_groups {
  int64_t count; // in one row
  int shift;     // k >> shift is the group
  int scale_bytes;
} ts_groups;

typedef struct ts_packed_plan {
  ts_packing packing; // this release's, with `dtype` filled in
  ts_packed_geometry at;
  ts_groups groups; // zero unless the weights have 4 bits
  int sides, weight_bits;
  int64_t padded_k, bytes;
} ts_packed_plan;

// 0 for weights without groups.
int64_t ts_default_group(ts_weights weights);
// Checks a format with its `dtype` and `group`, for rows of `k` weights.
ts_status ts_plan_groups(ts_weights weights, ts_type dtype, int64_t group, int64_t k,
                         ts_groups *groups);
// Checks everything in a caller's description.
ts_status ts_plan_packing(const ts_packing *theirs, ts_packed_plan *plan);
// The order in which the kernels of all targets read this format.
ts_weight_order ts_order_of(ts_weights weights);

#endif
