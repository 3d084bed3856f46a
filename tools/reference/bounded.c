// docs/internals/error-bounds.md derives these bounds.
#include "tools/reference/bounded.h"

#include <float.h>
#include <stdint.h>

#include "tools/harness/numbers.h"

#define F32_ULP 0x1p-23
// A few fast exp2 and rcp instructions and the roundings between them, on a value of at most 1.
#define FAST_FUNCTION_ERROR 0x1p-20
// The largest slope of gelu, gelu_tanh and silu.
#define GATE_SLOPE 1.13

static bool is_exact(double value, arithmetic how) {
  if (!how.in_double) return (double)(float)value == value;
  // Short enough that computing it here has not rounded it either.
  return fabs(value) < 0x1p32 && value * 0x1p16 == (double)(int64_t)(value * 0x1p16);
}

bounded bounded_round(bounded x, arithmetic how) {
  if (!isfinite(x.value)) return x;
  double largest = fabs(x.value) + x.error;
  if (!how.in_double && largest > FLT_MAX) return UNBOUNDED;
  if (x.error == 0 && is_exact(x.value, how)) return x;
  // FLT_MIN covers hardware that flushes subnormal numbers.
  return (bounded){x.value, x.error + largest * (how.in_double ? 0x1p-52 : 0x1p-24) + FLT_MIN};
}

static bounded divide(bounded x, bounded y) {
  double quotient = x.value / y.value, room = fabs(y.value) - y.error;
  if (!(room > 0)) return UNBOUNDED;
  double reciprocal_error = 2 * F32_ULP * fabs(quotient) + fabs(x.value) * FLT_MIN;
  return (bounded){quotient, (x.error + fabs(quotient) * y.error) / room + reciprocal_error};
}

static bounded larger(bounded x, bounded y) {
  if (x.value - x.error >= y.value + y.error) return x;
  if (y.value - y.error >= x.value + x.error) return y;
  return (bounded){x.value > y.value ? x.value : y.value, x.error + y.error};
}

static bounded negated(bounded x) {
  return (bounded){-x.value, x.error};
}

// Beside an infinity, a factor counts by its sign, which must be certain.
static bounded with_infinity(operation op, bounded x, bounded y) {
  if (op == OP_ADD || op == OP_SUBTRACT)
    return (bounded){op == OP_ADD ? x.value + y.value : x.value - y.value, 0};
  const bool certain = fabs(x.value) > x.error && fabs(y.value) > y.error;
  return op == OP_MULTIPLY && certain ? (bounded){x.value * y.value, 0} : UNBOUNDED;
}

bounded bounded_binary(operation op, bounded x, bounded y, arithmetic how) {
  if (isnan(x.value) || isnan(y.value)) return (bounded){NAN, 0};
  if (is_unbounded(x) || is_unbounded(y)) return UNBOUNDED;
  if (op < OP_MIN && (isinf(x.value) || isinf(y.value))) return with_infinity(op, x, y);
  switch (op) {
  case OP_ADD:
    return bounded_round((bounded){x.value + y.value, x.error + y.error}, how);
  case OP_SUBTRACT:
    return bounded_round((bounded){x.value - y.value, x.error + y.error}, how);
  case OP_MULTIPLY: {
    double error = fabs(x.value) * y.error + fabs(y.value) * x.error + x.error * y.error;
    return bounded_round((bounded){x.value * y.value, error}, how);
  }
  case OP_DIVIDE:
    return bounded_round(divide(x, y), how);
  case OP_MIN:
    return negated(larger(negated(x), negated(y)));
  default:
    return larger(x, y);
  }
}

static double sigmoid(double x) {
  return 1 / (1 + exp(-x));
}

// exp2(x * log2(e)): the product's rounding grows with x.
static bounded exponential(bounded x) {
  double value = exp(x.value);
  return (bounded){value, value * expm1(x.error + (2 + fabs(x.value)) * 2 * F32_ULP) + FLT_MIN};
}

static double reciprocal_root(double x) {
  return 1 / sqrt(x);
}

// Of a monotonic function that is NaN below 0, and steepest near it.
static bounded of_positive(double (*function)(double), bounded x) {
  const double value = function(x.value), low = x.value - x.error;
  if (x.value + x.error < 0 || (x.error == 0 && !isfinite(value))) return (bounded){value, 0};
  if (low < 0) return UNBOUNDED;
  const double error = fabs(function(low) - value) + 4 * F32_ULP * fabs(value);
  return isfinite(error) ? (bounded){value, error + (function == log ? F32_ULP : 0)} : UNBOUNDED;
}

// x times a gate between 0 and 1.
static bounded gated(bounded x, double gate) {
  if (isinf(x.value)) return x.value > 0 ? x : UNBOUNDED;
  return (bounded){x.value * gate,
                   GATE_SLOPE * x.error + (fabs(x.value) + x.error) * FAST_FUNCTION_ERROR};
}

bounded bounded_unary(operation op, bounded x, arithmetic how) {
  double v = x.value;
  if (isnan(v) || is_unbounded(x)) return x;
  switch (op) {
  case OP_NEGATE:
    return negated(x);
  case OP_ABS:
    return (bounded){fabs(v), x.error};
  case OP_RELU:
    return larger(x, (bounded){0, 0});
  case OP_EXP:
    return bounded_round(exponential(x), how);
  case OP_LOG:
    return of_positive(log, x);
  case OP_SQRT:
    return of_positive(sqrt, x);
  case OP_RSQRT:
    return of_positive(reciprocal_root, x);
  case OP_SIGMOID: {
    const double steepest = sigmoid(fmax(fabs(v) - x.error, 0));
    return (bounded){sigmoid(v), x.error * steepest * (1 - steepest) + FAST_FUNCTION_ERROR};
  }
  case OP_TANH:
    return (bounded){tanh(v), x.error + FAST_FUNCTION_ERROR};
  case OP_GELU:
    return gated(x, (1 + erf(v * M_SQRT1_2)) / 2);
  case OP_GELU_TANH: // (1 + tanh(u)) / 2 is sigmoid(2u)
    return gated(x, sigmoid(M_SQRT2 * M_2_SQRTPI * (v + 0.044715 * v * v * v)));
  default:
    return gated(x, sigmoid(v));
  }
}

// Rounding is monotonic, so a right element lies between the rounded ends of the bound.
bool bounded_admits(bounded x, ts_type type, double got, double *bound_used) {
  if (isnan(x.value)) return isnan(got) || is_integer_type(type);
  if (is_unbounded(x) || got == round_to_type(type, x.value)) return true;
  if (!(got >= round_to_type(type, x.value - x.error) &&
        got <= round_to_type(type, x.value + x.error)))
    return false;
  // Past a type's range, the distance says nothing of the bound.
  if (fabs(got) < type_largest(type) && fabs(x.value) < type_largest(type))
    *bound_used = fmax(*bound_used, (fabs(got - x.value) - type_spacing(type, got) / 2) / x.error);
  return true;
}
