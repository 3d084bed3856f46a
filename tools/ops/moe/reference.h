// Mixture of experts in double precision, with a bound for each element.
#ifndef VERIFY_MOE_REFERENCE_H
#define VERIFY_MOE_REFERENCE_H

#include "tools/ops/moe/inputs.h"
#include "tools/reference/bounded.h"
#include "tools/reference/matrix_unit.h"

// Where the instance that ran rounds.
typedef struct moe_rounding {
  bool narrow_gate_up, narrow_down; // that product adds fp8 in 13 bits, 128 at a time
  int64_t f32_slices;               // of K, whose sums are added in f32
  int64_t fused_columns;            // of the intermediate that one block keeps; 0 if staged
  bool keeps_f32_terms;             // even a slot's whole term
  int64_t down_tile_k;              // a forced split cuts the down product at multiples of this
  matrix_unit unit;
} moe_rounding;

// The caller frees what these three return.
// [tokens * topk][inter], before it is rounded to x_type. Unrouted entries may be anything.
bounded *moe_expect_intermediate(const moe_inputs *in, const moe_rounding *how);
// The same array from what a kernel wrote.
bounded *moe_known_intermediate(const moe_inputs *in, const void *written);
// [tokens][hidden], before it is rounded to `out`.
bounded *moe_expect_output(const moe_inputs *in, const moe_rounding *how,
                           const bounded *intermediate);

// Changes x and the routed weights. `output` is what they gave before.
void moe_inputs_harden(moe_inputs *in, const bounded *output, uint64_t seed);

// `bound_used` is the largest share of its error bound that an element needed.
bool moe_intermediate_matches(const moe_inputs *in, const bounded *expected, const void *got,
                              double *bound_used, failure *why);
bool moe_output_matches(const moe_inputs *in, const bounded *expected, const void *got,
                        double *bound_used, failure *why);

#endif
