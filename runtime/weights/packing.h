// The geometry of packed weights, for the packer and for the check of a call alike.
#ifndef TS_PACKING_H
#define TS_PACKING_H

#include "packed_order.h"
#include "registry.h"

// The `group_shift` that puts every k into group 0.
enum { TS_ONE_GROUP = 62 };

// As the key `weight_order` lists them.
typedef enum ts_order {
  TS_ORDER_AUTO,
  TS_ORDER_SHUFFLE,
  TS_ORDER_NIBBLES,
  TS_ORDER_MX,
  TS_ORDER_MX_PAIRED,
  TS_ORDER_COUNT
} ts_order;

typedef struct ts_groups {
  int64_t count; // in one row
  int shift;     // k >> shift is the group
  int scale_bytes;
} ts_groups;

typedef struct ts_packed_plan {
  ts_packing packing; // this release's, with `dtype` and `weights` resolved
  ts_packed_geometry at;
  ts_groups groups; // zero unless the scales are packed too
  int sides, weight_bits;
  int64_t padded_k;
} ts_packed_plan;

// 0 for weights without groups.
int64_t ts_default_group(ts_weights weights);
// Checks a format with its `dtype` and `group`, for rows of `k` weights.
ts_status ts_plan_groups(ts_weights weights, ts_type dtype, int64_t group, int64_t k,
                         ts_groups *groups);
// Checks everything in a caller's description.
ts_status ts_plan_packing(const ts_packing *theirs, ts_packed_plan *plan);

ts_weight_order ts_weight_order_of(ts_order order);
// The one that the target's kernels read fastest; without a target, that most do.
ts_order ts_usual_order(const ts_target *target, ts_type dtype, ts_weights weights);
// That of weights whose geometry this is.
ts_order ts_order_in(const ts_packed_geometry *at, ts_weights weights);

#endif
