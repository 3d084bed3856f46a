// The kernels' quantiser, on exact values and on values that are only known within a bound.
#ifndef REFERENCE_QUANTISER_H
#define REFERENCE_QUANTISER_H

#include "tools/reference/bounded.h"

typedef struct quantiser {
  ts_type dtype;      // 8 bits or an MX type
  int64_t width;      // columns that share a scale; 0 for a whole row
  bool powers_of_two; // whether scales are rounded up to those
} quantiser;

// For a product's A. `e8m0` says that block scales are of that type.
quantiser quantiser_for(ts_type dtype, ts_scale scale, bool e8m0);
int64_t scales_in_a_row(quantiser q, int64_t columns);

// The scale of values up to this finite magnitude, and a value's code as a number.
float quantiser_scale(quantiser q, double largest);
double quantiser_code(quantiser q, double value, double scale);

// Replaces a row by what a product takes from it: each value rounded to `type` and, unless `q` is
// NULL, quantised and scaled back. Errors then cover every code that a right kernel may come to.
void round_as_input(const quantiser *q, ts_type type, bounded *row, int64_t columns);

// What the largest magnitude of a group may be. NaN counts as infinity. Starts zeroed.
typedef struct magnitude_range {
  double low, high;
} magnitude_range;

// Adds a value to the group, once it is rounded to `type`.
void raise_magnitude(magnitude_range *largest, ts_type type, bounded x);
// Whether a right kernel may have stored this scale for the group, and this code under that scale.
bool quantiser_admits_scale(quantiser q, magnitude_range largest, double scale);
bool quantiser_admits_code(quantiser q, ts_type type, bounded x, double scale, double code);

// Quantises rows of `type` into `codes` and `scales`, without gaps. NaN or infinity gives a scale
// of NaN. With `given`, the scales are inputs instead.
void quantise_rows(quantiser q, ts_type type, const void *values, int64_t rows, int64_t columns,
                   void *codes, float *scales, bool given);

#endif
