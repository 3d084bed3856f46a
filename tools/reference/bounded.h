// Arithmetic on exact values that carries along how far a correct kernel may be from them.
#ifndef REFERENCE_BOUNDED_H
#define REFERENCE_BOUNDED_H

#include <math.h>
#include <stdbool.h>

#include "runtime/include/tilesmith.h"

// A value of NaN demands NaN. Otherwise an infinite or NaN error says that any result is correct,
// as after a division by nearly zero.
typedef struct bounded {
  double value, error;
} bounded;

#define UNBOUNDED ((bounded){0, INFINITY})

static inline bool is_unbounded(bounded x) {
  return !isnan(x.value) && !isfinite(x.error);
}

// How the kernel evaluates expressions.
typedef struct arithmetic {
  bool in_double; // else in f32
} arithmetic;

typedef enum operation {
  OP_ADD,
  OP_SUBTRACT,
  OP_MULTIPLY,
  OP_DIVIDE,
  OP_MIN,
  OP_MAX,
  OP_NEGATE, // this and the following take one operand
  OP_ABS,
  OP_RELU,
  OP_EXP,
  OP_LOG,
  OP_SQRT,
  OP_RSQRT,
  OP_SIGMOID,
  OP_TANH,
  OP_GELU,
  OP_GELU_TANH,
  OP_SILU,
} operation;

// Adds the error of rounding to the kernel's working type.
bounded bounded_round(bounded x, arithmetic how);
bounded bounded_binary(operation op, bounded x, bounded y, arithmetic how);
bounded bounded_unary(operation op, bounded x, arithmetic how);

// Whether a correct kernel may have stored `got`. Raises `bound_used` to the share of the error
// that it needed.
bool bounded_admits(bounded x, ts_type type, double got, double *bound_used);

#endif
