// Stands in for the kernels of the mock set: computes in f32 on the host, with a fault of choice.
#ifndef TESTS_SUPPORT_HOST_GEMM_H
#define TESTS_SUPPORT_HOST_GEMM_H

#include "tests/mocks/mock_driver.h"

typedef enum planted_fault {
  FAULT_NONE,
  // Inexact, but what correct hardware does.
  LIKE_TENSOR_CORES,
  LIKE_FP8_WGMMA,
  // Wrong.
  COARSE_TANH,
  IGNORES_ALPHA,
  IGNORES_BETA,
  DROPS_K_TILE,
  TRUNCATES_STORE,
  ROUNDS_TIES_AWAY,
  USES_TF32,
  SKIPS_ELEMENT,
  SKIPS_BIAS,
  SWAPS_GELUS,
  SKIPS_ELEMENT_ROUNDING,
  ADDS_D_FOR_EACH_SLICE,
  READS_PAST_K,
  READS_OLD_WORKSPACE,
  WRITES_GAP,
  WRITES_BEFORE_E,
  WRITES_PAST_WORKSPACE,
  WRITES_A,
  KEEPS_FIRST_K_SCALE,
  KEEPS_FIRST_COLUMN_SCALE,
  IGNORES_SCALE_GAPS,
  SHARES_SCALES_BETWEEN_BATCHES,
  SCALES_UP_AS_GATE,
  SCALES_SLIGHTLY_WRONG,
  READS_NIBBLES_IN_ORDER,
  DOUBLES_GROUP,
  TRUNCATES_QUANTISED,
  SHARES_PERMUTATION,
  SKIPS_WEIGHT_ROUNDING,
  MISREADS_ONE_CODE,
  FLUSHES_SMALLEST_CODE,
  SWAPS_GATE_AND_UP,
  READS_PADDING_COLUMN,
  READS_PADDING_ROW,
  // Wrong only on hard values.
  OVERFLOWS_BETWEEN_SLICES,
  MULTIPLIES_BY_ZERO,
  RECTIFIES_NAN,
  FLUSHES_SUBNORMALS,
} planted_fault;

extern planted_fault host_gemm_fault;

static inline bool planted(planted_fault fault) {
  return host_gemm_fault == fault;
}

// For mock_driver.run_kernel. The main kernel does all the work, and the finishing one none.
void host_gemm(const mock_launch *launch);

#endif
