// Matrix products in double precision, with a bound on what accumulating in f32 may change.
#ifndef REFERENCE_PRODUCT_H
#define REFERENCE_PRODUCT_H

#include "runtime/include/tilesmith.h"
#include "tools/reference/expression.h"
#include "tools/reference/matrix_unit.h"

enum { PANEL_LINES = 8 };

// Element `k` of a line is scaled by values[batch][line >> line_shift][k >> depth_shift].
typedef struct factor_scales {
  const float *values; // or NULL
  int64_t batch_stride, line_stride, depth_stride;
  int line_shift, depth_shift;
} factor_scales;

// A line is a row of A or a column of B: `depth` elements along K.
typedef struct factor_source {
  ts_type type;
  const void *elements; // packed, [batches][lines][depth], or [batches][depth][lines]
  bool depth_is_outer;
  int64_t batches, lines, depth;
  int64_t batch_stride;                // elements
  factor_scales scales;                // applied after the element operation
  const expression *element_operation; // of `x`; or NULL
  matrix_unit unit;
} factor_source;

typedef struct line_measures {
  double norm2, norm4, largest;
  double doubt; // the sum of what its elements may differ by, having been rounded either way
} line_measures;

// Lines in panels of PANEL_LINES, padded with zeros.
typedef struct factor {
  factor_source source;
  int64_t panels_per_batch;
  double *values; // [panel][depth][PANEL_LINES]
  line_measures *measures;
} factor;

// False when out of memory.
bool factor_pack(factor *packed, const factor_source *source);
void factor_free(factor *packed);

// Panels count through all batches.
void multiply_panels(const factor *a, int64_t a_panel, const factor *b, int64_t b_panel,
                     double sums[PANEL_LINES][PANEL_LINES]);

// No partial sum of the dot product, in whatever order, is larger.
double largest_partial_sum(double sum, const line_measures *a, const line_measures *b);
// Sums of at most this many steps of a grid are exact in f32, with two bits to spare for the
// alignment inside a matrix unit.
#define EXACT_GRID_STEPS 0x1p22
// The error of accumulating, as a multiple of that largest partial sum.
double accumulation_error(ts_type type, int64_t depth, int64_t slices);
// What applying scales adds to it, for sums that are scaled in so many pieces.
double scaling_error(int64_t pieces);
// The error of a matrix unit that keeps 13 bits while it adds each 128 products of fp8.
double narrow_sum_error(int64_t depth, const line_measures *a, const line_measures *b);
// What the doubt of the two lines' elements adds.
double element_error(const line_measures *a, const line_measures *b);

#endif
