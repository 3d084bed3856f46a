// A layer of experts as two products, and what lies between them in the workspace.
#ifndef TS_MOE_STAGES_H
#define TS_MOE_STAGES_H

#include "input_passes.h"
#include "moe.h"

// Offsets in bytes. A region that the call does not need is empty.
typedef struct ts_moe_workspace {
  int64_t token_ids, weights, expert_ids, first_blocks, num_valid, tallies, expert_rows, pair_rows;
  int64_t quantised, scales; // of one product's input at a time
  int64_t widened[3];        // e8m0 scales as floats: w1's, w2's and the input's
  int64_t sums, intermediate, terms;
  int64_t size;
} ts_moe_workspace;

// One instance's way through one problem.
typedef struct ts_moe_stages {
  const ts_moe_problem *layer;
  bool unsorted; // few tokens: a block for each of their slots, which saves the sort's launch
  bool sorts, runs_gate_up, runs_down, fused;
  bool quantises_x, quantises_intermediate, atomic;
  bool permutes; // each product's rows are first copied, with K in the order of their expert's
  bool presorts_x, presorts_intermediate; // so that the copy engine can load their rows
  int64_t block_size, rows;               // sorted
  int64_t segments, segment_size;
  bool tallies; // whether sorting counts in a launch of its own
  int64_t down_slices;
  ts_type intermediate_type, term_type;
  double term_rows; // in the workspace; none where atomics add to the output itself
  ts_gemm_problem gate_up_problem, down_problem;
  ts_product gate_up, down;
} ts_moe_stages;

static inline int64_t scales_in_row(const ts_moe_problem *layer, int64_t columns) {
  const int64_t width = ts_moe_scale_width(layer);
  return width ? divide_up(columns, width) : 1;
}

// Whether x passes through the workspace.
static inline bool copies_x(const ts_moe_stages *stages) {
  return stages->quantises_x || stages->presorts_x;
}

// Whether the first product can quantise the intermediate on its way out.
static inline bool folds_quantising(const ts_moe_stages *stages, int64_t gate_up_slices) {
  const ts_gemm_row *row = stages->gate_up.row;
  return row->quantises && stages->layer->part == TS_MOE_LAYER && !stages->fused &&
         !(stages->layer->bias && row->persistent) && gate_up_slices == 1;
}

// A term is what one slice of one slot adds to a token.
static inline int64_t terms_ld(const ts_moe_problem *layer) {
  return divide_up(layer->hidden, TS_CHUNK_BYTES) * TS_CHUNK_BYTES;
}

void ts_moe_plan_stages(const ts_instance *instance, const ts_moe_problem *layer,
                        ts_moe_stages *stages);
// The scales behind `widened[index]`, of one expert; none where the call does not read them.
ts_scale_shape ts_moe_widened_scales(const ts_moe_problem *layer, int index);
ts_moe_workspace ts_moe_map_workspace(const ts_moe_stages *stages, int64_t gate_up_slices);

int ts_moe_steps(const ts_instance *instance, const void *problem, const ts_machine *machine,
                 const ts_estimate *estimate, const void *call, ts_step steps[TS_MAX_STEPS]);

#endif
