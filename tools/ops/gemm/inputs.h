// The operands of one trial of gemm or flatmm, on the host and on the device.
#ifndef VERIFY_GEMM_INPUTS_H
#define VERIFY_GEMM_INPUTS_H

#include "gen/ops/gemm/problem.h"
#include "tools/harness/operand.h"

// A slot whose operand has no name is unused.
enum { A, B, D0, E = D0 + TS_MAX_D, WORKSPACE, A_SCALES, B_SCALES, OPERAND_COUNT };

typedef enum trial_kind {
  RANDOM_VALUES,
  EXACT_SUMS, // inputs lie on a grid so coarse that no addition rounds
  CODES_OF_A, // A holds every code of its type, and each row of B picks one of them
  CODES_OF_B,
  HARD_VALUES,
  TRIAL_KINDS
} trial_kind;

// flatmm's weights before packing. They never reach the device.
typedef struct plain_weights {
  operand values; // with group scales, what those and the codes stand for
  operand codes, group_scales, zero_points, g_idx; // as the packer takes them
  operand factors;                                 // nvfp4's, of gate and up
} plain_weights;

typedef struct trial {
  const gemm_call_plan *call;
  ts_gemm_problem problem; // with `fp8` resolved
  trial_kind kind;
  double grid; // exact sums: each scaled product is a multiple of its square
  operand operands[OPERAND_COUNT];
  plain_weights weights;
  operand x; // what the A of an MX type is quantised from, unless the call does that
  // A as the product takes it, where that is not the operand: [batch][M][K], and its scales.
  void *a_codes;
  float *a_scales;
} trial;

// Hard rows and columns have their largest values at both ends of K, and so in different slices.
static inline bool is_at_an_end(int64_t k, int64_t depth) {
  const int64_t run = depth < 16 ? depth / 2 : 8;
  return k < run || k >= depth - run;
}

#endif
