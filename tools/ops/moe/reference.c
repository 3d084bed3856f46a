// docs/internals/error-bounds.md derives the bounds.
#include "tools/ops/moe/reference.h"

#include <math.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/core/names.h"
#include "tools/harness/numbers.h"
#include "tools/harness/tasks.h"
#include "tools/reference/product.h"

// What a product may lose where it, or the product of its scales, is subnormal in f32.
#define UNDERFLOW 0x1p-110
// Hoeffding's inequality leaves a chance of 3e-8 that terms of random signs add up to more than
// this many times their norm, even if every doubtful element is off by all that it may be.
#define RANDOM_SIGNS 6

enum { LANES = 4 };

static const arithmetic in_f32 = {0};

// A row of inputs or of weights, along K.
typedef struct line {
  double *values;
  line_measures size;
  double doubt_norm2, doubt_norm4; // of what its elements may differ by
} line;

// What the terms of one element of the output add up to.
typedef struct total {
  bounded sum;
  double magnitudes, count;
} total;

// One product of one expert.
typedef struct job {
  const moe_inputs *in;
  const moe_rounding *how;
  const expert_bank *bank;
  int64_t expert, depth, count;
  int64_t piece; // of K, whose sum may be rounded by itself
  const int32_t *entries;
  line *inputs; // one for each entry
  const bounded *intermediate;
  bounded *activated;
  total *totals;
} job;

static int64_t divide_up(int64_t x, int64_t y) {
  return (x + y - 1) / y;
}

static void append(line *l, int64_t k, bounded x) {
  const double size = fabs(x.value) + x.error, doubt = x.error * x.error;
  l->values[k] = x.value;
  l->size.norm2 += size * size;
  l->size.norm4 += size * size * size * size;
  if (size > l->size.largest) l->size.largest = size;
  l->size.doubt += x.error;
  l->doubt_norm2 += doubt;
  l->doubt_norm4 += doubt * doubt;
}

static line new_line(int64_t depth) {
  return (line){.values = allocated(malloc((size_t)(depth + 1) * sizeof(double)))};
}

static line finished(line l) {
  l.size.norm2 = sqrt(l.size.norm2);
  l.size.norm4 = sqrt(sqrt(l.size.norm4));
  l.doubt_norm2 = sqrt(l.doubt_norm2);
  l.doubt_norm4 = sqrt(sqrt(l.doubt_norm4));
  return l;
}

static line weight_line(const job *j, int64_t row) {
  const operand *plain = trial_plain_b(j->bank->experts[j->expert]);
  line l = new_line(j->depth);
  double scale = 1;
  for (int64_t k = 0; k < j->depth; ++k) {
    if (k % TS_SCALE_BLOCK_SIZE == 0) scale = weight_scale(j->in, j->bank, j->expert, row, k);
    const double stored = load_element(plain->type, plain->values, row * j->depth + k);
    append(&l, k, (bounded){stored * scale, 0});
  }
  return finished(l);
}

// An intermediate on its way to 8 bits is rounded only to bf16, and only by the staged form.
static ts_type input_type(const job *j) {
  const ts_moe_problem *p = &j->in->problem;
  const bool unrounded = j->how->fused_columns || p->x_type == TS_F16;
  return j->intermediate && ts_moe_is_quantised(p) && unrounded ? TS_F32 : p->x_type;
}

static void make_input_line(void *shared, int64_t i) {
  const job *j = shared;
  const ts_moe_problem *p = &j->in->problem;
  const int64_t entry = j->entries[i];
  bounded *row = allocate_zeroed((size_t)j->depth + 1, sizeof *row);
  for (int64_t k = 0; k < j->depth; ++k)
    row[k] = j->intermediate
                 ? j->intermediate[entry * j->depth + k]
                 : (bounded){load_element(p->x_type, j->in->x, entry / p->topk * j->depth + k), 0};
  quantiser q = moe_quantiser(p);
  if (j->intermediate && j->how->fused_columns && !q.width) q.width = j->how->fused_columns;
  round_as_input(ts_moe_is_quantised(p) ? &q : NULL, input_type(j), row, j->depth);
  const double flushed = flushed_below(j->how->unit, p->dtype);
  line l = new_line(j->depth);
  for (int64_t k = 0; k < j->depth; ++k) {
    const double size = fabs(row[k].value);
    if (size - row[k].error < flushed) row[k].error = fmax(row[k].error, size);
    append(&l, k, row[k]);
  }
  j->inputs[i] = finished(l);
  free(row);
}

static double dot(const double *a, const double *b, int64_t depth) {
  double sums[LANES] = {0};
  int64_t k = 0;
  for (; k + LANES <= depth; k += LANES)
    for (int lane = 0; lane < LANES; ++lane)
      sums[lane] += a[k + lane] * b[k + lane];
  for (; k < depth; ++k)
    sums[0] += a[k] * b[k];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Weights have random signs, whichever way the inputs were rounded.
static double input_error(const line *input, const line *weights) {
  const double norm =
      fmin(input->doubt_norm2 * weights->size.largest, input->doubt_norm4 * weights->size.norm4);
  return fmin(input->size.doubt * weights->size.largest, RANDOM_SIGNS * norm);
}

static bounded bound_sum(const job *j, double sum, const line *input, const line *weights) {
  const ts_moe_problem *p = &j->in->problem;
  if (isnan(sum)) return (bounded){NAN, 0};
  if (isinf(input->size.doubt)) return UNBOUNDED;
  const int64_t slices = j->how->f32_slices + divide_up(j->depth, j->piece);
  double relative = accumulation_error(p->dtype, j->depth, slices);
  if (p->scale != TS_SCALE_NONE || p->weights == TS_B_NVFP4)
    relative += scaling_error(divide_up(j->depth, TS_SCALE_BLOCK_SIZE) + slices);
  double error = relative * largest_partial_sum(sum, &input->size, &weights->size);
  // Matrix units align a subnormal input as the smallest normal one, and f32 ends somewhere too.
  const double normal = ts_moe_is_quantised(p) ? 0 : type_smallest_normal(p->dtype);
  if (input->size.largest > 0)
    error += (double)j->depth * (normal * weights->size.largest * 0x1p-23 + UNDERFLOW);
  if (j->intermediate ? j->how->narrow_down : j->how->narrow_gate_up && !j->in->on_grid)
    error += narrow_sum_error(j->depth, &input->size, &weights->size);
  return bounded_round((bounded){sum, error + input_error(input, weights)}, in_f32);
}

static double bias_of(const job *j, int64_t row) {
  const ts_moe_problem *p = &j->in->problem;
  const int64_t index = j->expert * ts_moe_weight_rows(p, j->bank->product) + row;
  return p->bias ? load_element(p->x_type, j->bank->bias, index) : 0;
}

static double routed_weight(const job *j, int64_t i) {
  const bool on_output = j->in->problem.weight_on == TS_WEIGHT_ON_OUTPUT;
  return on_output == (j->intermediate != NULL) ? j->in->routing.weights[j->entries[i]] : 1;
}

// (sum + bias) * weight, whether or not the kernel multiplies first.
static bounded biased_and_weighted(bounded sum, double bias, double weight) {
  const double rounding = 0x1p-22 * (fabs(sum.value) + sum.error + fabs(bias));
  return (bounded){(sum.value + bias) * weight, (sum.error + rounding) * weight};
}

static void gate_up_column(void *shared, int64_t column) {
  const job *j = shared;
  const ts_moe_problem *p = &j->in->problem;
  const int sides = p->gated ? 2 : 1;
  line weights[2] = {0};
  for (int side = 0; side < sides; ++side)
    weights[side] = weight_line(j, side * p->inter + column);
  for (int64_t i = 0; i < j->count; ++i) {
    bounded sums[2] = {0};
    for (int side = 0; side < sides; ++side) {
      const double sum = dot(j->inputs[i].values, weights[side].values, j->depth);
      sums[side] = biased_and_weighted(bound_sum(j, sum, &j->inputs[i], &weights[side]),
                                       bias_of(j, side * p->inter + column), routed_weight(j, i));
    }
    j->activated[j->entries[i] * p->inter + column] =
        gate_evaluate(&j->in->gate, sums[0], sums[1], in_f32);
  }
  free(weights[0].values);
  free(weights[1].values);
}

// How many terms one slot gives an element of the output.
static int64_t rounded_slices(const job *j) {
  const int64_t pieces = divide_up(j->depth, j->piece), forced = j->in->problem.split_k;
  return pieces <= 1 ? 1 : j->how->fused_columns || pieces < forced ? pieces : forced;
}

// Half a spacing for each of `count` numbers whose magnitudes add up to `magnitudes`.
static double rounding_error(ts_type type, double magnitudes, int64_t count) {
  if (count == 1) return type_spacing(type, magnitudes) / 2;
  return (magnitudes * type_spacing(type, 1) + (double)count * type_spacing(type, 0)) / 2;
}

static void down_column(void *shared, int64_t column) {
  const job *j = shared;
  const ts_moe_problem *p = &j->in->problem;
  const line weights = weight_line(j, column);
  const double bias = bias_of(j, column);
  const int64_t slices = rounded_slices(j);
  // Like PyTorch, a kernel may round a slot's whole term, but only to a type of f32's range.
  const bool whole = slices == 1 && !j->how->keeps_f32_terms && p->reduce == TS_REDUCE_ORDERED;
  const ts_type term_type = whole && p->out == TS_BF16 ? TS_BF16 : TS_F32;
  for (int64_t i = 0; i < j->count; ++i) {
    double sum = 0, pieces = fabs(bias);
    for (int64_t k = 0; k < j->depth; k += j->piece) {
      const double part = dot(j->inputs[i].values + k, weights.values + k,
                              j->depth - k < j->piece ? j->depth - k : j->piece);
      sum += part;
      pieces += fabs(part);
    }
    const double weight = routed_weight(j, i);
    const bounded term =
        biased_and_weighted(bound_sum(j, sum, &j->inputs[i], &weights), bias, weight);
    const double magnitudes = (slices == 1 ? fabs(term.value) : pieces * weight) + term.error;
    total *t = &j->totals[j->entries[i] / p->topk * p->hidden + column];
    t->sum.value += term.value;
    t->sum.error += term.error + rounding_error(term_type, magnitudes, slices);
    t->magnitudes += magnitudes;
    t->count += (double)slices;
  }
  free(weights.values);
}

// Columns are the tasks, so no two threads touch one element.
static void run_experts(job j, int64_t columns, void (*column_task)(void *shared, int64_t column)) {
  const routes *r = &j.in->routing;
  for (j.expert = 0; j.expert < r->experts; ++j.expert) {
    j.count = routes_to(r, j.expert);
    if (!j.count) continue;
    j.entries = r->by_expert + r->first[j.expert];
    j.inputs = allocate_zeroed((size_t)j.count, sizeof *j.inputs);
    run_tasks(j.count, 60 * (double)j.depth, make_input_line, &j);
    run_tasks(columns, 10 * (double)j.depth + (double)j.count * (100 + (double)j.depth / 2),
              column_task, &j);
    for (int64_t i = 0; i < j.count; ++i)
      free(j.inputs[i].values);
    free(j.inputs);
  }
}

static bounded *new_intermediate(const ts_moe_problem *p) {
  return allocate_zeroed((size_t)(p->tokens * p->topk * p->inter) + 1, sizeof(bounded));
}

bounded *moe_expect_intermediate(const moe_inputs *in, const moe_rounding *how) {
  const ts_moe_problem *p = &in->problem;
  const job j = {in,
                 how,
                 &in->w1,
                 .depth = p->hidden,
                 .piece = p->hidden + 1,
                 .activated = new_intermediate(p)};
  run_experts(j, p->inter, gate_up_column);
  return j.activated;
}

bounded *moe_known_intermediate(const moe_inputs *in, const void *written) {
  const ts_moe_problem *p = &in->problem;
  bounded *known = new_intermediate(p);
  for (int64_t i = 0; i < p->tokens * p->topk * p->inter; ++i)
    known[i].value = load_element(p->x_type, written, i);
  return known;
}

// In any order, no running sum is larger than the terms of one sign together.
static bounded added_up(total t) {
  if (t.count <= 1 || !isfinite(t.sum.error)) return t.sum;
  const double running = (t.magnitudes + fabs(t.sum.value)) / 2 + t.sum.error;
  const double spacing = type_spacing(TS_F32, running);
  const double additions = fmin(t.count - 1, RANDOM_SIGNS * sqrt(t.count));
  return (bounded){t.sum.value, t.sum.error + additions * spacing / 2};
}

bounded *moe_expect_output(const moe_inputs *in, const moe_rounding *how,
                           const bounded *intermediate) {
  const ts_moe_problem *p = &in->problem;
  const size_t count = (size_t)(p->tokens * p->hidden);
  const job j = {in,
                 how,
                 &in->w2,
                 .depth = p->inter,
                 .piece = how->fused_columns ? how->fused_columns
                          : p->split_k > 1   ? how->down_tile_k
                                             : p->inter + 1,
                 .intermediate = intermediate,
                 .totals = allocate_zeroed(count + 1, sizeof(total))};
  run_experts(j, p->hidden, down_column);
  bounded *output = allocate_zeroed(count + 1, sizeof *output);
  for (size_t i = 0; i < count; ++i)
    output[i] = added_up(j.totals[i]);
  free(j.totals);
  return output;
}
