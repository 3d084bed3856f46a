// flatmm's weights: drawn as plain rows for the reference, and packed by the runtime for the
// kernel.
#ifndef VERIFY_WEIGHTS_H
#define VERIFY_WEIGHTS_H

#include "tools/ops/gemm/inputs.h"

// Whether scales are packed with them.
bool has_group_scales(const ts_gemm_problem *p);
void weights_describe(plain_weights *weights, const ts_gemm_problem *p);

// Draws codes and scales for values of about this magnitude. False when out of memory.
bool weights_draw_groups(trial *t, uint64_t seed, double magnitude);
// In a trial of exact sums, those values are multiples of this.
double weights_grid(const ts_gemm_problem *p, double magnitude);

// A row's own K counts pairs in mxfp4.
static inline int64_t tile_depth(const ts_gemm_row *row) {
  return (int64_t)row->tile_k * (ts_type_named(row->dtype) == TS_MXFP4 ? 2 : 1);
}

// Takes turns among the orders that an instance reads. `by_tma` is one that has TMA load the
// scales.
ts_order some_order(ts_type dtype, ts_weights weights, bool by_tma, uint64_t variant);

// Sets the values of the operand B, with `poison` in the padding that may hold anything.
bool weights_pack(trial *t, int poison, failure *why);
void weights_free(plain_weights *weights);

#endif
