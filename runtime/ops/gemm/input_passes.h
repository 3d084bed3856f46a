// The launches that turn a call's inputs into what its product takes: they quantise A, put its K in
// the weights' order, or widen e8m0 scales. Their results lie at the start of the workspace.
#ifndef TS_INPUT_PASSES_H
#define TS_INPUT_PASSES_H

#include "gemm_scales.h"
#include "product.h"

enum { TS_MOST_INPUT_PASSES = 2, TS_MOST_HELPER_BLOCKS = 1 << 16 };

unsigned ts_helper_blocks(int64_t threads);

typedef struct ts_prepared {
  ts_gemm_problem problem;                      // as the product sees it
  double a_bytes, a_scale_bytes, b_scale_bytes; // of each result, or 0
} ts_prepared;

// Returns the problem as an instance with this row multiplies it, which may be `given` itself.
const ts_gemm_problem *ts_prepare_inputs(const ts_gemm_row *row, const ts_gemm_problem *given,
                                         ts_prepared *prepared);
// Adds their time and room to the product's.
void ts_add_input_passes(const ts_prepared *prepared, const ts_machine *machine,
                         ts_estimate *estimate);
// Writes the launches, and points `call` at their results and the rest of the workspace. Returns
// their count.
int ts_input_steps(const ts_gemm_row *row, const ts_gemm_problem *given,
                   const ts_prepared *prepared, const ts_machine *machine, ts_gemm_args *call,
                   ts_step steps[TS_MOST_INPUT_PASSES]);

// ---- Experts share these.

static inline bool ts_must_permute(const ts_gemm_row *row, const ts_gemm_problem *problem) {
  return problem->act_order ||
         (problem->weights == TS_B_MXFP4 && row->mx_nibbles != problem->packed.is_mx_order);
}

// The copy of A has its K along the rows.
static inline ts_layout ts_multiplied_layout(const ts_gemm_problem *problem) {
  return !problem->x_type ? problem->layout : b_is_transposed(problem) ? TS_NN : TS_NT;
}

// From here on K counts the elements of `dtype`.
void ts_count_k_in_elements(ts_gemm_problem *problem);
// Completes a job that has its matrices and sizes. `width` columns share a scale, or with 0 a row.
void ts_size_quantising(ts_quantising *job, ts_type from, int64_t width, const ts_machine *machine);
// Likewise, from the problem whose A it writes.
void ts_size_permuting(ts_permuting *job, const ts_gemm_row *row, const ts_gemm_problem *problem,
                       const void *weights);
// Adds a job, and points `scales` at its result.
void ts_add_widening(ts_widening_args *args, ts_scales *scales, ts_scale_shape shape, int64_t batch,
                     float *to);
ts_step ts_helper_step(ts_entry entry, unsigned blocks, const void *args, size_t size);

#endif
