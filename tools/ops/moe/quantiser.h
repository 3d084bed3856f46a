// The layer's quantiser, on exact values and on values that are only known within a bound.
#ifndef VERIFY_MOE_QUANTISER_H
#define VERIFY_MOE_QUANTISER_H

#include "runtime/ops/moe/moe.h"
#include "tools/verify/bounded.h"

// How many of a row's `columns` share a scale, outside a fused instance's intermediate.
int64_t scale_group_width(const ts_moe_problem *p, int64_t columns);

// Replaces a row by what a product takes from it: each value rounded to `type` and, for 8-bit
// types, quantised in groups of `width` and scaled back. Errors then cover every code that a right
// kernel may come to.
void round_as_input(const ts_moe_problem *p, ts_type type, bounded *row, int64_t columns,
                    int64_t width);

// Quantises rows of x_type into `codes` and `scales`, without gaps. NaN or infinity gives a scale
// of NaN.
void quantise_rows(const ts_moe_problem *p, const void *values, int64_t rows, int64_t columns,
                   void *codes, float *scales);

#endif
