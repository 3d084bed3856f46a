// A layer of experts on the host, in f32 and with a kernel's roundings, into which faults go.
#ifndef TESTS_SUPPORT_HOST_MOE_H
#define TESTS_SUPPORT_HOST_MOE_H

#include "tools/ops/moe/reference.h"

// All but those of the quantiser touch only one slot of one token.
typedef enum moe_fault {
  MOE_NO_FAULT,
  MOE_DROPPED_SLOT,
  MOE_DROPPED_GATE_UP_TILE, // 32 of K
  MOE_DROPPED_DOWN_TILE,
  MOE_OTHER_W1,
  MOE_OTHER_W2,
  MOE_OTHER_W1_SCALES,
  MOE_OTHER_W2_SCALES,
  MOE_OTHER_BIAS1,
  MOE_OTHER_BIAS2,
  MOE_GATE_AND_UP_SWAPPED,
  MOE_WEIGHT_ON_WRONG_SIDE,
  MOE_UNCLAMPED,
  MOE_TRUNCATING_QUANTISER,
  MOE_UNQUANTISED_INTERMEDIATE,
  MOE_BIAS_IN_EVERY_SLICE,
  MOE_UNWRITTEN_ROW, // of a token without any expert
  // Wrong only on hard values, and in every token.
  MOE_OVERFLOWING_TERMS,
  MOE_OVERFLOWING_INTERMEDIATE,
  MOE_QUANTISER_HIDES_NAN,
} moe_fault;

// Writes [tokens][hidden] in `out`. With `intermediate`, which is [tokens * topk][inter] in x_type,
// it runs as the layer's parts do.
void host_moe(const moe_inputs *in, const moe_rounding *how, moe_fault fault, void *intermediate,
              void *output);

#endif
