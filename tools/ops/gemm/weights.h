// flatmm's weights: drawn as plain rows for the reference, and packed by the runtime for the
// kernel.
#ifndef VERIFY_WEIGHTS_H
#define VERIFY_WEIGHTS_H

#include "tools/ops/gemm/inputs.h"

bool has_4bit_weights(const ts_gemm_problem *p);
void weights_describe(plain_weights *weights, const ts_gemm_problem *p);

// Draws nibbles and scales for values of about this magnitude. False when out of memory.
bool weights_draw_4bit(trial *t, uint64_t seed, double magnitude);
// In a trial of exact sums, those values are multiples of this.
double weights_grid(const ts_gemm_problem *p, double magnitude);

// Sets the values of the operand B, with `poison` in the padding that may hold anything.
bool weights_pack(trial *t, int poison, failure *why);

#endif
