// From a caller's mixture-of-experts arguments to a checked problem.
#ifndef TS_MOE_CHECK_H
#define TS_MOE_CHECK_H

#include "gemm_scales.h"
#include "moe.h"

// A sorted entry is token | slot << TS_MOE_TOKEN_BITS, and padding must fit as well.
enum { TS_MOE_TOKEN_BITS = 24, TS_MOE_MOST_SLOTS = 127 };

// The activation of the instances that serve it: built-in ones may differ only in their limit.
const char *ts_moe_kernel_act(const ts_moe_problem *problem);

// Whether a call of `part` does `stage`: TS_MOE_SORT, TS_MOE_GATE_UP or TS_MOE_DOWN.
static inline bool ts_moe_includes(ts_moe_part part, ts_moe_part stage) {
  return part == TS_MOE_LAYER || part == stage;
}

// These five take TS_MOE_GATE_UP or TS_MOE_DOWN as `product`.
ts_packing ts_moe_packing(const ts_moe_args *args, ts_moe_part product);
// Its weights' rows for one expert, gate and up together: also the length of its bias.
int64_t ts_moe_weight_rows(const ts_moe_problem *problem, ts_moe_part product);
// The bytes of those weights, with their scales unless those lie apart.
int64_t ts_moe_weight_bytes(const ts_moe_problem *problem, ts_moe_part product);
// The scales of one expert's weights, and those of the quantised input.
ts_scale_shape ts_moe_weight_scales(const ts_moe_problem *problem, ts_moe_part product);
ts_scale_shape ts_moe_input_scales(const ts_moe_problem *problem, ts_moe_part product);

// As their namesakes of gemm.
ts_status ts_moe_shape(const ts_set *set, const ts_moe_args *args, ts_moe_problem *problem);
// The part of that which depends on the weights' order.
ts_status ts_moe_shape_weights(const ts_moe_args *args, ts_moe_problem *problem);
// Also sets the scales' strides in `args` to 0 along each axis that has only one scale.
ts_status ts_moe_check_operands(ts_moe_args *args, ts_moe_problem *problem);
ts_status ts_moe_check_pointers(const ts_moe_args *args, const ts_moe_problem *problem);

#endif
