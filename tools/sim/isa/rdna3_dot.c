#include "tools/sim/isa/rdna3_dot.h"

#include <float.h>
#include <math.h>

#include "tools/sim/isa/bits.h"

enum { TERMS = 3, NO_EXPONENT = -1000, LEAST_F16_EXPONENT = -14 };

static float flushed(float x) {
  return fabsf(x) < FLT_MIN ? copysignf(0, x) : x;
}

// What the factor's exponent field says, which for a subnormal f16 is more than its magnitude.
static int stored_exponent(float x, bool bf16) {
  return bf16 ? ilogbf(x) : GREATER(ilogbf(x), LEAST_F16_EXPONENT);
}

float rdna3_dot2(const float a[2], const float b[2], float c, bool bf16) {
  const double terms[TERMS] = {(double)flushed(a[0]) * flushed(b[0]),
                               (double)flushed(a[1]) * flushed(b[1]), flushed(c)};
  if (!isfinite(terms[0] + terms[1] + terms[2])) return (float)(terms[0] + terms[1] + terms[2]);

  int unit = NO_EXPONENT; // every term is cut to a multiple of 2^unit
  for (int i = 0; i < TERMS; i++) {
    if (terms[i] == 0) continue;
    unit = GREATER(unit, ilogb(terms[i]) - 26);
    if (i < 2) unit = GREATER(unit, stored_exponent(a[i], bf16) + stored_exponent(b[i], bf16) - 24);
  }
  if (unit == NO_EXPONENT) return 0;

  // A term of the other sign than C is negated by ones' complement, so it is one unit too large.
  double sum = 0;
  for (int i = 0; i < TERMS; i++) {
    const double units = trunc(ldexp(fabs(terms[i]), -unit));
    sum += !signbit(terms[i]) == !signbit(c) ? units : -units - 1;
  }
  return sum == 0 ? 0 : flushed((float)ldexp(signbit(c) ? -sum : sum, unit));
}
