#include "tools/ops/moe/quantiser.h"

#include <math.h>

#include "tools/harness/numbers.h"

typedef struct range {
  double low, middle, high;
} range;

static float scale_for(ts_type type, double largest) {
  return largest == 0 ? 1 : (float)largest / (float)type_largest(type);
}

static double code_for(ts_type type, double value, double scale) {
  const float limit = (float)type_largest(type);
  return round_to_type(type, fmaxf(-limit, fminf((float)value / (float)scale, limit)));
}

int64_t scale_group_width(const ts_moe_problem *p, int64_t columns) {
  return p->scale == TS_SCALE_BLOCK ? TS_SCALE_BLOCK_SIZE : columns;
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
static range quantised(ts_type type, range x, range scale) {
  const double low = code_for(type, x.low, x.low < 0 ? scale.low : scale.high);
  const double high = code_for(type, x.high, x.high < 0 ? scale.high : scale.low);
  return (range){low * (low < 0 ? scale.high : scale.low),
                 code_for(type, x.middle, scale.middle) * scale.middle,
                 high * (high < 0 ? scale.low : scale.high)};
}

// Whatever overflows `type` may come out as anything.
static bounded rounded_input(ts_type type, bounded x) {
  if (isnan(x.value)) return (bounded){NAN, 0};
  const bounded around = around_middle(rounded(type, x));
  return isfinite(around.value) && isfinite(around.error) && !is_unbounded(x) ? around : UNBOUNDED;
}

static void quantise_group(const ts_moe_problem *p, ts_type type, bounded *group, int64_t count) {
  bool spoilt = false, unbounded = false;
  for (int64_t i = 0; i < count; ++i) {
    spoilt |= !isfinite(group[i].value) && !is_unbounded(group[i]);
    unbounded |= is_unbounded(rounded_input(type, group[i]));
  }
  const range largest = largest_magnitude(type, group, count);
  const range scale = {scale_for(p->dtype, largest.low), scale_for(p->dtype, largest.middle),
                       scale_for(p->dtype, largest.high)};
  for (int64_t i = 0; i < count; ++i)
    group[i] = spoilt      ? (bounded){NAN, 0}
               : unbounded ? UNBOUNDED
               : largest.low == 0 // the group may be all zeros, or tiny with any scale
                   ? (bounded){0, largest.high * (1 + 0x1p-22)}
                   : around_middle(quantised(p->dtype, rounded(type, group[i]), scale));
}

void round_as_input(const ts_moe_problem *p, ts_type type, bounded *row, int64_t columns,
                    int64_t width) {
  if (p->scale != TS_SCALE_NONE) {
    for (int64_t first = 0; first < columns; first += width)
      quantise_group(p, type, row + first, columns - first < width ? columns - first : width);
    return;
  }
  for (int64_t i = 0; i < columns; ++i)
    row[i] = rounded_input(type, row[i]);
}

void quantise_rows(const ts_moe_problem *p, const void *values, int64_t rows, int64_t columns,
                   void *codes, float *scales) {
  const int64_t width = scale_group_width(p, columns);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; column += width) {
      const int64_t first = row * columns + column;
      const int64_t end = first + (columns - column < width ? columns - column : width);
      double largest = 0;
      for (int64_t i = first; i < end; ++i) {
        const double value = load_element(p->x_type, values, i);
        largest = isnan(value) ? INFINITY : fmax(largest, fabs(value));
      }
      const float scale = scale_for(p->dtype, largest);
      for (int64_t i = first; i < end; ++i)
        store_element(p->dtype, codes, i,
                      code_for(p->dtype, load_element(p->x_type, values, i), scale));
      *scales++ = isinf(largest) ? NAN : scale;
    }
}
