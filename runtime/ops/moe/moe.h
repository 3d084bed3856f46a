// A mixture-of-experts problem after its arguments have been checked.
#ifndef TS_MOE_H
#define TS_MOE_H

#include "gemm.h"

// Holds no pointers, and is zeroed first: its bytes are the key of the selection cache.
typedef struct ts_moe_problem {
  int64_t tokens, hidden, inter, topk, experts;
  int64_t global_experts; // 0 without a map
  int64_t block_size;     // 0 for a layer
  int64_t split_k;        // 0: choose
  // Those that the part does not take are zero, with an alignment of 16. Of the weights and biases,
  // only `element_bytes`, `batch_stride` (the experts') and `alignment` are set.
  ts_gemm_operand x, intermediate, output, w1, w2, bias1, bias2;
  ts_packed_geometry packed1, packed2;
  int32_t group_shift1, group_shift2;
  ts_moe_part part;
  ts_moe_form form;
  ts_type dtype, x_type, out; // resolved
  ts_gemm_weights weights;
  ts_scale scale;
  ts_reduce reduce;
  ts_weight_on weight_on;
  ts_gate act;
  int32_t gated, bias, quantised_input; // 0 or 1
  int32_t zeros, act_order, e8m0;       // likewise
  int32_t invariant;
  int32_t scales_apart1, scales_apart2; // as in ts_gemm_problem
} ts_moe_problem;

// Whether its products take 8 bits or an MX type, and not x's own.
static inline bool ts_moe_is_quantised(const ts_moe_problem *problem) {
  return problem->dtype != problem->x_type;
}

// The columns of a quantised row that share a scale; 0 for all.
static inline int64_t ts_moe_scale_width(const ts_moe_problem *problem) {
  return ts_is_mx(problem->dtype)           ? TS_MX_BLOCK
         : problem->scale == TS_SCALE_BLOCK ? TS_SCALE_BLOCK_SIZE
                                            : 0;
}

// The most rows that sorting can give: a whole number of blocks.
static inline int64_t ts_moe_most_rows(const ts_moe_problem *problem, int64_t block_size) {
  const int64_t entries = problem->tokens * problem->topk;
  const int64_t busy = entries < problem->experts ? entries : problem->experts;
  return (entries + busy * (block_size - 1)) / block_size * block_size;
}

ts_refusal_fn ts_moe_refusal;
ts_cost_fn ts_moe_cost;
ts_to_line_fn ts_moe_to_line;

#endif
