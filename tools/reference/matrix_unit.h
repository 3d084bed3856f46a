// Where an architecture's matrix instructions fall short of IEEE arithmetic.
#ifndef REFERENCE_MATRIX_UNIT_H
#define REFERENCE_MATRIX_UNIT_H

#include <stdbool.h>

#include "runtime/include/tilesmith.h"

typedef struct matrix_unit {
  bool flushes_f16, flushes_bf16; // it takes subnormal inputs for zero
  bool never_exact;               // even sums of small integers may be a last bit off
} matrix_unit;

matrix_unit matrix_unit_of(const char *arch);
// Inputs of a smaller magnitude may count as zero.
double flushed_below(matrix_unit unit, ts_type type);

#endif
