// docs/internals/error-bounds.md derives the bounds.
#include "tools/reference/product.h"

#include <math.h>
#include <stdlib.h>

#include "tools/harness/numbers.h"
#include "tools/harness/tasks.h"

// The value after the element operation, and how far off a neighbour that is also right lies.
static bounded operate(const factor_source *source, double x) {
  bounded exact = expression_evaluate(source->element_operation, &(bounded){x, 0}, (arithmetic){0});
  if (isnan(exact.value) && !is_integer_type(source->type)) return exact;
  double value = round_to_type(source->type, exact.value);
  if (!isfinite(value) || !isfinite(exact.error)) return UNBOUNDED;
  return (bounded){value, fmax(round_to_type(source->type, exact.value + exact.error) - value,
                               value - round_to_type(source->type, exact.value - exact.error))};
}

static double scale_at(const factor_scales *s, int64_t batch, int64_t line, int64_t k) {
  if (!s->values) return 1;
  return s->values[batch * s->batch_stride + (line >> s->line_shift) * s->line_stride +
                   (k >> s->depth_shift) * s->depth_stride];
}

static void pack_panel(void *shared, int64_t panel) {
  const factor *packed = shared;
  const factor_source *source = &packed->source;
  int64_t batch = panel / packed->panels_per_batch;
  int64_t first = panel % packed->panels_per_batch * PANEL_LINES;
  int64_t line_step = source->depth_is_outer ? 1 : source->depth;
  int64_t depth_step = source->depth_is_outer ? source->lines : 1;
  int64_t start = batch * source->batch_stride + first * line_step;
  line_measures *measures = &packed->measures[panel * PANEL_LINES];
  const double flushed = flushed_below(source->unit, source->type);
  const double normal = type_smallest_normal(source->type);
  for (int64_t k = 0; k < source->depth; ++k)
    for (int i = 0; i < PANEL_LINES && first + i < source->lines; ++i) {
      int64_t index = start + i * line_step + k * depth_step;
      bounded x = {load_element(source->type, source->elements, index), 0};
      if (source->element_operation) x = operate(source, x.value);
      if (fabs(x.value) - x.error < flushed && x.error < fabs(x.value)) x.error = fabs(x.value);
      double size = fabs(x.value) + x.error;
      if (size > 0 && size < normal) size = normal; // matrix units align by the exponent's bits
      const double scale = scale_at(&source->scales, batch, first + i, k);
      packed->values[(panel * source->depth + k) * PANEL_LINES + i] = x.value * scale;
      size *= fabs(scale);
      measures[i].norm2 += size * size;
      measures[i].norm4 += size * size * size * size;
      measures[i].largest = size > measures[i].largest ? size : measures[i].largest;
      measures[i].doubt += x.error * fabs(scale);
    }
  for (int i = 0; i < PANEL_LINES; ++i) {
    measures[i].norm2 = sqrt(measures[i].norm2);
    measures[i].norm4 = sqrt(sqrt(measures[i].norm4));
  }
}

bool factor_pack(factor *packed, const factor_source *source) {
  packed->source = *source;
  packed->panels_per_batch = (source->lines + PANEL_LINES - 1) / PANEL_LINES;
  int64_t panels = packed->panels_per_batch * source->batches;
  size_t lines = (size_t)panels * PANEL_LINES;
  packed->values = calloc(lines * (size_t)source->depth + 1, sizeof(double));
  packed->measures = calloc(lines + 1, sizeof(line_measures));
  if (!packed->values || !packed->measures) return false;
  run_tasks(panels, 50.0 * (double)source->depth, pack_panel, packed);
  return true;
}

void factor_free(factor *packed) {
  free(packed->values);
  free(packed->measures);
}

enum { LANES = 4, ROWS_AT_ONCE = 4 };
typedef double lanes __attribute__((vector_size(LANES * sizeof(double)), aligned(8), may_alias));

#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
static void multiply_rows(const double *a, const double *b, int64_t depth, double *sums) {
  lanes left[ROWS_AT_ONCE] = {0}, right[ROWS_AT_ONCE] = {0};
  for (int64_t k = 0; k < depth; ++k, a += PANEL_LINES, b += PANEL_LINES) {
#pragma GCC unroll 4
    for (int i = 0; i < ROWS_AT_ONCE; ++i) {
      left[i] += a[i] * *(const lanes *)b;
      right[i] += a[i] * *(const lanes *)(b + LANES);
    }
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < ROWS_AT_ONCE; ++i) {
    *(lanes *)(sums + i * PANEL_LINES) = left[i];
    *(lanes *)(sums + i * PANEL_LINES + LANES) = right[i];
  }
}

void multiply_panels(const factor *a, int64_t a_panel, const factor *b, int64_t b_panel,
                     double sums[PANEL_LINES][PANEL_LINES]) {
  int64_t depth = a->source.depth;
  for (int64_t row = 0; row < PANEL_LINES; row += ROWS_AT_ONCE)
    multiply_rows(a->values + a_panel * depth * PANEL_LINES + (depth ? row : 0),
                  b->values + b_panel * depth * PANEL_LINES, depth,
                  (double *)sums + row * PANEL_LINES);
}

double largest_partial_sum(double sum, const line_measures *a, const line_measures *b) {
  double certain = a->norm2 * b->norm2, for_random_signs = fabs(sum) + 3 * a->norm4 * b->norm4;
  return certain < for_random_signs ? certain : for_random_signs;
}

// What so many errors of at most 1 and of random signs add up to.
static double summed(double errors) {
  return fmin(errors, 8 * sqrt(errors));
}

double accumulation_error(ts_type type, int64_t depth, int64_t slices) {
  if (is_integer_type(type)) return 0;
  double to_nearest = summed((double)(depth + slices)) * 0x1p-24;
  double truncated = 2 * ceil((double)depth / 16) * 0x1p-23;
  return to_nearest + (type == TS_F32 ? 0 : truncated);
}

// A piece is converted, multiplied by two scales, and added.
double scaling_error(int64_t pieces) {
  return summed(4 * (double)pieces) * 0x1p-24;
}

double narrow_sum_error(int64_t depth, const line_measures *a, const line_measures *b) {
  enum { BLOCK = 128, INSTRUCTION = 32 };
  // An instruction truncates each product, the sum that it takes, and the sum that it gives.
  double products = fmin((double)depth, BLOCK);
  double truncations = products + 2 * ceil(products / INSTRUCTION);
  return summed(truncations) * 0x1p-13 * largest_partial_sum(0, a, b);
}

double element_error(const line_measures *a, const line_measures *b) {
  return a->doubt * b->largest + b->doubt * a->largest;
}
