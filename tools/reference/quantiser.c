#include "tools/reference/quantiser.h"

#include <float.h>
#include <math.h>

#include "runtime/core/names.h"
#include "tools/harness/numbers.h"

typedef struct range {
  double low, middle, high;
} range;

quantiser quantiser_for(ts_type dtype, ts_scale scale, bool e8m0) {
  if (ts_is_mx(dtype)) return (quantiser){dtype, 32, true};
  return (quantiser){dtype, scale == TS_SCALE_BLOCK ? 128 : 0, e8m0};
}

int64_t scales_in_a_row(quantiser q, int64_t columns) {
  return q.width ? (columns + q.width - 1) / q.width : 1;
}

float quantiser_scale(quantiser q, double largest) {
  if (largest == 0) return 1;
  if (!q.powers_of_two) return fmaxf((float)largest / (float)type_largest(q.dtype), FLT_MIN);
  int exponent;
  const double fraction = frexp(largest / type_largest(q.dtype), &exponent);
  return (float)fmax(ldexp(1, exponent - (fraction == 0.5)), type_smallest_normal(TS_E8M0));
}

double quantiser_code(quantiser q, double value, double scale) {
  const float limit = (float)type_largest(q.dtype);
  if (isnan(value)) return is_integer_type(q.dtype) || q.dtype == TS_MXFP4 ? 0 : NAN;
  const float lowest = -limit - (float)is_integer_type(q.dtype);
  return round_to_type(q.dtype, fmaxf(lowest, fminf((float)value / (float)scale, limit)));
}

// Rounding is monotonic, so the rounded ends of a bound hold every right result.
static range rounded(ts_type type, bounded x) {
  return (range){round_to_type(type, x.value - x.error), round_to_type(type, x.value),
                 round_to_type(type, x.value + x.error)};
}

static bounded around_middle(range r) {
  return (bounded){r.middle, fmax(r.high - r.middle, r.middle - r.low)};
}

static range largest_magnitude(ts_type type, const bounded *group, int64_t count) {
  range largest = {0};
  for (int64_t i = 0; i < count; ++i) {
    const range r = rounded(type, group[i]);
    largest.low = fmax(largest.low, fmax(r.low, -r.high));
    largest.middle = fmax(largest.middle, fabs(r.middle));
    largest.high = fmax(largest.high, fmax(r.high, -r.low));
  }
  return largest;
}

// Codes rise with the value, and for either sign are monotonic in the scale.
static range quantised(quantiser q, range x, range scale) {
  if (q.powers_of_two && scale.low != scale.high &&
      isfinite(scale.high)) { // each has a grid of its own
    range all = quantised(q, x, (range){scale.middle, scale.middle, scale.middle});
    for (int exponent = ilogb(scale.low); exponent <= ilogb(scale.high); ++exponent) {
      const double own = ldexp(1, exponent);
      all.low = fmin(all.low, quantiser_code(q, x.low, own) * own);
      all.high = fmax(all.high, quantiser_code(q, x.high, own) * own);
    }
    return all;
  }
  const double low = quantiser_code(q, x.low, x.low < 0 ? scale.low : scale.high);
  const double high = quantiser_code(q, x.high, x.high < 0 ? scale.high : scale.low);
  return (range){low * (low < 0 ? scale.high : scale.low),
                 quantiser_code(q, x.middle, scale.middle) * scale.middle,
                 high * (high < 0 ? scale.low : scale.high)};
}

// Whatever overflows `type` may come out as anything.
static bounded rounded_input(ts_type type, bounded x) {
  if (isnan(x.value)) return (bounded){NAN, 0};
  const bounded around = around_middle(rounded(type, x));
  return isfinite(around.value) && isfinite(around.error) && !is_unbounded(x) ? around : UNBOUNDED;
}

static void quantise_group(quantiser q, ts_type type, bounded *group, int64_t count) {
  bool spoilt = false, unbounded = false;
  for (int64_t i = 0; i < count; ++i) {
    spoilt |= !isfinite(group[i].value) && !is_unbounded(group[i]);
    unbounded |= is_unbounded(rounded_input(type, group[i]));
  }
  const range largest = largest_magnitude(type, group, count);
  const range scale = {quantiser_scale(q, largest.low), quantiser_scale(q, largest.middle),
                       quantiser_scale(q, largest.high)};
  for (int64_t i = 0; i < count; ++i)
    group[i] = spoilt      ? (bounded){NAN, 0}
               : unbounded ? UNBOUNDED
               : largest.low == 0 // the group may be all zeros, or tiny with any scale
                   ? (bounded){0, largest.high * (1 + 0x1p-22)}
                   : around_middle(quantised(q, rounded(type, group[i]), scale));
}

void round_as_input(const quantiser *q, ts_type type, bounded *row, int64_t columns) {
  const int64_t width = q && q->width ? q->width : columns;
  for (int64_t first = 0; q && first < columns; first += width)
    quantise_group(*q, type, row + first, columns - first < width ? columns - first : width);
  for (int64_t i = 0; !q && i < columns; ++i)
    row[i] = rounded_input(type, row[i]);
}

void raise_magnitude(magnitude_range *largest, ts_type type, bounded x) {
  const range own = isnan(x.value)    ? (range){INFINITY, INFINITY, INFINITY}
                    : is_unbounded(x) ? (range){.high = INFINITY}
                                      : largest_magnitude(type, &x, 1);
  *largest = (magnitude_range){fmax(largest->low, own.low), fmax(largest->high, own.high)};
}

// Scales rise with the magnitude, but for that of all zeros.
bool quantiser_admits_scale(quantiser q, magnitude_range largest, double scale) {
  if (isnan(scale)) return isinf(largest.high);
  if (largest.low == 0 && scale == 1) return true;
  return largest.high > 0 && isfinite(largest.low) &&
         scale >= quantiser_scale(q, fmax(largest.low, FLT_TRUE_MIN)) &&
         scale <= quantiser_scale(q, fmin(largest.high, FLT_MAX));
}

bool quantiser_admits_code(quantiser q, ts_type type, bounded x, double scale, double code) {
  if (is_unbounded(x)) return true;
  const range r = rounded(type, x);
  const double low = quantiser_code(q, r.low, scale), high = quantiser_code(q, r.high, scale);
  return isnan(low) ? isnan(code) : code >= low && code <= high;
}

void quantise_rows(quantiser q, ts_type type, const void *values, int64_t rows, int64_t columns,
                   void *codes, float *scales, bool given) {
  const int64_t width = q.width ? q.width : columns;
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t block = 0; block < scales_in_a_row(q, columns); ++block, ++scales) {
      const int64_t first = row * columns + block * width, left = columns - block * width;
      const int64_t end = first + (left < width ? left : width);
      double largest = 0;
      for (int64_t i = first; i < end; ++i) {
        const double value = load_element(type, values, i);
        largest = isnan(value) ? INFINITY : fmax(largest, fabs(value));
      }
      const bool spoilt = !given && isinf(largest);
      if (!given) *scales = spoilt ? NAN : quantiser_scale(q, largest);
      for (int64_t i = first; i < end; ++i)
        store_element(q.dtype, codes, i,
                      spoilt ? 0 : quantiser_code(q, load_element(type, values, i), *scales));
    }
}
