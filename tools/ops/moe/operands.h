// The operands of a mixture-of-experts check on the device, and one call on them.
#ifndef VERIFY_MOE_DEVICE_H
#define VERIFY_MOE_DEVICE_H

#include "tools/ops/moe/inputs.h"

// A slot whose operand has no name is unused.
typedef enum moe_slot {
  SLOT_IDS,
  SLOT_IDS_WEIGHTS,
  SLOT_MAP,
  SLOT_TOKEN_IDS,
  SLOT_SORTED_WEIGHTS,
  SLOT_EXPERT_IDS,
  SLOT_NUM_VALID,
  SLOT_FIRST_BLOCKS,
  SLOT_X,
  SLOT_X_SCALES,
  SLOT_W1_SCALES,
  SLOT_BIAS1,
  SLOT_INTERMEDIATE, // as gate and up write it
  SLOT_DOWN_INPUT,   // as the down product reads it
  SLOT_DOWN_SCALES,
  SLOT_W2_SCALES,
  SLOT_BIAS2,
  SLOT_OUTPUT,
  SLOT_WORKSPACE,
  MOE_OPERANDS,
  SLOT_W1 = MOE_OPERANDS, // these two are no operands, since most of them may stay untouched
  SLOT_W2
} moe_slot;

typedef struct moe_device {
  device *dev;
  const moe_inputs *in;
  const char *instance, *what;
  operand operands[MOE_OPERANDS];
  void *results[MOE_OPERANDS]; // packed: what the last call left in the operands that it wrote
  char *w1, *w2;               // the first expert's, on the device
} moe_device;

// `d` arrives with its first four members. Free it even after a failure.
bool moe_device_place(moe_device *d, size_t workspace_size, failure *why);
void moe_device_free(moe_device *d);

// Run 0 poisons with NaN and passes `first_blocks`. Run 1 poisons with huge numbers, and does not.
// Fails if the call changed an input or a gap. Only the simulator watches the weights.
bool moe_device_call(moe_device *d, ts_moe_part part, int run, failure *why);

// The second run of an invariant layer takes its tokens in pieces.
bool moe_runs_in_pieces(const moe_device *d, int run);

// The arrays of `results`, and those that the products will be given, filled with poison.
ts_sorted_tokens moe_sorted_results(const moe_device *d, int run);
ts_sorted_tokens moe_sorted_inputs(moe_device *d, int run);
// Gives the down product these rows in x_type, with NaN in the unrouted ones.
void moe_set_down_input(moe_device *d, const void *intermediate);

#endif
