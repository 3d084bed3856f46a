// GEMM in double precision, compared element by element with what a kernel wrote.
#ifndef VERIFY_GEMM_REFERENCE_H
#define VERIFY_GEMM_REFERENCE_H

#include "gen/base/failure.h"
#include "runtime/ops/gemm/gemm.h"
#include "tools/reference/matrix_unit.h"

// Every array is packed, with a matrix or vector for each batch, in the problem's layout. `a` is
// as the product takes it.
// flatmm's `b` is its plain weights, with 2N rows if gated.
typedef struct gemm_evidence {
  const ts_gemm_problem *problem;
  const ts_set *set; // for the names that the config defined
  const void *a, *b, *d[TS_MAX_D], *e;
  ts_type b_type;                   // `dtype` by default
  const float *a_scales, *b_scales; // [batch][row][block of K], or NULL
  const float *b_factors;           // or else [batch][side]
  bool scale_rows_contiguous;       // [batch][block of K][row] instead
  float alpha, beta;
  double grid;          // if not 0, every scaled product is a multiple of its square
  bool single_products; // no sum has two terms that are not zero
  bool narrow_sums;     // the instance adds fp8 products in 13 bits, 128 at a time
  int64_t split_k;      // the slices that ran
  bool hard;            // the values are such that every element may be without a bound
  matrix_unit unit;
} gemm_evidence;

// `bound_used` is the largest share of its error bound that an element needed.
bool gemm_matches_reference(const gemm_evidence *evidence, double *bound_used, failure *why);

#endif
