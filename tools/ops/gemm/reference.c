#include "tools/ops/gemm/reference.h"

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/core/names.h"
#include "runtime/ops/gemm/gemm_scales.h"
#include "tools/harness/numbers.h"
#include "tools/harness/tasks.h"
#include "tools/ops/gemm/gate.h"
#include "tools/reference/product.h"

enum { ACC, ALPHA, BETA, D0, VARIABLE_COUNT = D0 + TS_MAX_D };

enum { BLOCK_PANELS = 4 };

typedef struct position {
  int64_t batch, row, column;
} position;

typedef struct tally {
  int64_t wrong, unbounded;
  double bound_used;
  int64_t first_wrong, rows[2], columns[2]; // the range that wrong elements lie in
  double got;
  bounded expected;
} tally;

static const tally empty_tally = {
    .first_wrong = INT64_MAX, .rows = {INT64_MAX, -1}, .columns = {INT64_MAX, -1}};

typedef struct comparison {
  const gemm_evidence *evidence;
  const ts_gemm_problem *problem;
  expression steps[TS_MAX_CHAIN], a_op, b_op;
  int step_count;
  gate_reference gate;
  arithmetic how;
  factor a, b[2]; // if gated, the gate and up
  int sides;
  double product_factor;
  double accumulation_error, gain; // gain: what a linear epilogue multiplies the sum by
  int64_t blocks_down, blocks_across;
  pthread_mutex_t lock;
  tally total;
} comparison;

// A step as an expression in which its own D tensors count from d0, and a built-in activation's
// `gate` is the sum. As in BLAS, a beta of 0 leaves its D unused.
static const char *spell_step(const comparison *c, const char *name, bool add_takes_beta,
                              int *d_count) {
  const ts_definition *defined = ts_definition_named(c->evidence->set, "epilogue", name);
  const bool without_d = c->evidence->beta == 0;
  *d_count = defined ? defined->d_count : 1;
  if (defined) return defined->expr;
  if (!strcmp(name, "bilinear")) return without_d ? "alpha * acc + 0" : "alpha * acc + beta * d0";
  if (!strcmp(name, "add") && add_takes_beta) return without_d ? "acc + 0" : "acc + beta * d0";
  if (!strcmp(name, "add") || !strcmp(name, "bias")) return "acc + d0";
  if (!strcmp(name, "mul")) return "acc * d0";
  *d_count = 0;
  for (const ts_activation *built_in = ts_activations; built_in->name; ++built_in)
    if (!strcmp(name, built_in->name)) return built_in->expr;
  return "acc";
}

static bool some_step_names(const comparison *c, const char *variable) {
  char names[TS_EPILOGUE_SIZE], *rest = memcpy(names, c->problem->epilogue, sizeof names);
  int d_count;
  for (const char *name; (name = strsep(&rest, "+"));)
    if (!strcmp(name, "bilinear") || strstr(spell_step(c, name, false, &d_count), variable))
      return true;
  return false;
}

// From the problem's text, and not from the runtime's chain.
static bool parse_epilogue(comparison *c, failure *why) {
  static const char *const d_names[TS_MAX_D] = {"d0", "d1", "d2", "d3"};
  char names[TS_EPILOGUE_SIZE], *rest = memcpy(names, c->problem->epilogue, sizeof names);
  const bool add_takes_beta = c->evidence->beta != 1 && !some_step_names(c, "beta");
  int first_d = 0, d_count;
  for (const char *name; (name = strsep(&rest, "+")); first_d += d_count) {
    const char *text = spell_step(c, name, add_takes_beta, &d_count);
    const char *variables[VARIABLE_COUNT + 1] = {strstr(text, "gate") ? "gate" : "acc", "alpha",
                                                 "beta"};
    for (int i = 0; i < TS_MAX_D; ++i)
      variables[D0 + i] = i < first_d ? "an earlier step's" : d_names[i - first_d];
    if (!expression_parse(&c->steps[c->step_count++], text, variables, why)) return false;
  }
  // An alpha that the epilogue does not name multiplies the product, and one of 0 discards it.
  const float alpha = c->evidence->alpha;
  c->product_factor =
      !some_step_names(c, "alpha") || (alpha == 0 && !c->problem->defined_epilogue) ? alpha : 1;
  return true;
}

static bounded run_epilogue(const comparison *c, const bounded given[VARIABLE_COUNT]) {
  bounded variables[VARIABLE_COUNT];
  memcpy(variables, given, sizeof variables);
  for (int i = 0; i < c->step_count; ++i)
    variables[ACC] = expression_evaluate(&c->steps[i], variables, c->how);
  return variables[ACC];
}

static bool pack_operand(comparison *c, factor *packed, factor_source source, const char *op_name,
                         expression *op, failure *why) {
  const ts_definition *defined = ts_definition_named(c->evidence->set, "elementwise", op_name);
  if (defined && !expression_parse(op, defined->expr, (const char *const[]){"x", NULL}, why))
    return false;
  source.batches = c->problem->batch;
  source.depth = c->problem->k;
  source.element_operation = defined ? op : NULL;
  source.unit = c->evidence->unit;
  return factor_pack(packed, &source) ||
         fail_with(why, EXIT_CHECK_FAILED, "out of memory for the reference");
}

static factor_scales scales_of(const comparison *c, bool of_b, int side) {
  enum { WHOLE_AXIS = 62, BLOCK_SHIFT = 7, MX_SHIFT = 5 };
  const ts_gemm_problem *p = c->problem;
  const float *values = of_b ? c->evidence->b_scales : c->evidence->a_scales;
  if (of_b && c->evidence->b_factors)
    return (factor_scales){c->evidence->b_factors + side, .batch_stride = c->sides};
  if (!values) return (factor_scales){0};
  if (p->scale == TS_SCALE_TENSOR) return (factor_scales){values, .batch_stride = 1};
  const int shift = ts_is_mx(p->dtype) ? MX_SHIFT : BLOCK_SHIFT;
  const bool blocks = p->scale != TS_SCALE_ROW, across = c->evidence->scale_rows_contiguous;
  const int64_t side_rows = !of_b ? p->m : blocks ? (p->n + 127) >> BLOCK_SHIFT : p->n;
  const int64_t rows = side_rows * (of_b ? c->sides : 1);
  const int64_t columns = blocks ? (p->k + (1 << shift) - 1) >> shift : 1;
  return (factor_scales){.values =
                             values + (columns ? side * side_rows * (across ? 1 : columns) : 0),
                         .batch_stride = rows * columns,
                         .line_stride = across ? 1 : columns,
                         .depth_stride = across ? rows : 1,
                         .line_shift = blocks && of_b ? BLOCK_SHIFT : 0,
                         .depth_shift = blocks ? shift : WHOLE_AXIS};
}

static bool pack_operands(comparison *c, failure *why) {
  const ts_gemm_problem *p = c->problem;
  const char *layout = ts_layout_name(p->layout);
  const ts_type b_type = c->evidence->b_type ? c->evidence->b_type : p->dtype;
  factor_source a = {.type = p->dtype,
                     .elements = c->evidence->a,
                     .lines = p->m,
                     .batch_stride = p->m * p->k,
                     .depth_is_outer = layout[0] == 't' && !p->x_type,
                     .scales = scales_of(c, false, 0)};
  bool packed = pack_operand(c, &c->a, a, p->a_op, &c->a_op, why);
  for (int side = 0; packed && side < c->sides; ++side) {
    const int64_t side_bytes = p->n * p->k * ts_type_bytes(b_type);
    factor_source b = {.type = b_type,
                       .elements = (const char *)c->evidence->b + side * side_bytes,
                       .lines = p->n,
                       .batch_stride = c->sides * p->n * p->k,
                       .depth_is_outer = layout[1] == 'n',
                       .scales = scales_of(c, true, side)};
    packed = pack_operand(c, &c->b[side], b, p->b_op, &c->b_op, why);
  }
  return packed;
}

static bool prepare(comparison *c, failure *why) {
  const gemm_evidence *evidence = c->evidence;
  const ts_gemm_problem *p = c->problem;
  c->sides = p->gate.step == TS_STEP_END ? 1 : 2;
  c->how = (arithmetic){.in_double = p->out == TS_I32};
  if (!parse_epilogue(c, why) ||
      (c->sides == 2 && !gate_parse(&c->gate, &p->gate, true, p->limit, why)) ||
      !pack_operands(c, why))
    return false;
  c->accumulation_error = accumulation_error(p->dtype, p->k, evidence->split_k);
  if (p->scale != TS_SCALE_NONE || evidence->b_factors)
    c->accumulation_error +=
        scaling_error(ts_gemm_scale_shape(p, true).k_blocks + evidence->split_k);
  const bounded unit[VARIABLE_COUNT] = {[ACC] = {c->product_factor, 0},
                                        [ALPHA] = {evidence->alpha, 0}};
  c->gain = run_epilogue(c, unit).value;
  c->blocks_down = (c->a.panels_per_batch + BLOCK_PANELS - 1) / BLOCK_PANELS;
  c->blocks_across = (c->b[0].panels_per_batch + BLOCK_PANELS - 1) / BLOCK_PANELS;
  return true;
}

static int64_t full_index(const ts_gemm_problem *p, position at) {
  return (at.batch * p->m + at.row) * p->n + at.column;
}

static bounded load_d(const comparison *c, int i, position at) {
  const ts_gemm_problem *p = c->problem;
  int64_t index = p->d_shape[i] == TS_D_FULL  ? full_index(p, at)
                  : p->d_shape[i] == TS_D_ROW ? at.batch * p->m + at.row
                                              : at.batch * p->n + at.column;
  return bounded_round((bounded){load_element(p->d_type[i], c->evidence->d[i], index), 0}, c->how);
}

// E holds the first pass, and each slice adds its term and rounds again.
static double atomic_error(const comparison *c, bounded *variables, double partial_sum) {
  double slices = (double)c->evidence->split_k, term = fabs(c->gain) * partial_sum;
  variables[ACC] = (bounded){0, 0};
  bounded first = run_epilogue(c, variables);
  return first.error + slices * (term * 0x1p-22 + (fabs(first.value) + term) * 0x1p-24 + FLT_MIN);
}

// One dot product, before any activation.
typedef struct dot {
  bounded sum;
  double partial_sum; // none is larger
} dot;

static dot bound_dot(const comparison *c, double sum, const line_measures *a,
                     const line_measures *b) {
  const gemm_evidence *evidence = c->evidence;
  if (!isfinite(sum)) { // an element in doubt may or may not be a zero beside an infinity
    const bool certain = a->doubt + b->doubt == 0 || isnan(a->norm2 + b->norm2);
    return (dot){certain ? (bounded){sum, 0} : UNBOUNDED, 0};
  }
  double partial_sum = evidence->single_products ? fabs(sum) : largest_partial_sum(sum, a, b);
  bool exact = a->norm2 * b->norm2 <= EXACT_GRID_STEPS * evidence->grid * evidence->grid;
  double error = exact ? 0 : c->accumulation_error * partial_sum;
  if (error) error += (double)c->problem->k * FLT_MIN; // subnormal products may be lost
  if (evidence->narrow_sums && !exact && !evidence->single_products)
    error += narrow_sum_error(c->problem->k, a, b);
  return (dot){bounded_round((bounded){sum, error + element_error(a, b)}, c->how), partial_sum};
}

static bounded expect(const comparison *c, position at, const dot sides[2]) {
  bounded variables[VARIABLE_COUNT];
  variables[ACC] = sides[0].sum;
  if (c->sides == 2) variables[ACC] = gate_evaluate(&c->gate, sides[0].sum, sides[1].sum, c->how);
  const bounded factor = {c->product_factor, 0};
  if (factor.value != 1)
    variables[ACC] =
        factor.value == 0 ? factor : bounded_binary(OP_MULTIPLY, variables[ACC], factor, c->how);
  variables[ALPHA] = (bounded){c->evidence->alpha, 0};
  variables[BETA] = (bounded){c->evidence->beta, 0};
  for (int i = 0; i < TS_MAX_D; ++i)
    variables[D0 + i] = i < c->problem->d_count ? load_d(c, i, at) : (bounded){0, 0};
  bounded result = run_epilogue(c, variables);
  if (c->problem->reduce == TS_REDUCE_ATOMIC && c->problem->out == TS_F32 && isfinite(result.value))
    result.error += atomic_error(c, variables, sides[0].partial_sum);
  return result;
}

static void widen(int64_t range[2], const int64_t other[2]) {
  if (other[0] < range[0]) range[0] = other[0];
  if (other[1] > range[1]) range[1] = other[1];
}

static void merge(tally *into, const tally *part) {
  into->wrong += part->wrong;
  into->unbounded += part->unbounded;
  into->bound_used = fmax(into->bound_used, part->bound_used);
  widen(into->rows, part->rows);
  widen(into->columns, part->columns);
  if (part->first_wrong >= into->first_wrong) return;
  into->first_wrong = part->first_wrong;
  into->got = part->got;
  into->expected = part->expected;
}

static void judge(const comparison *c, position at, bounded expected, tally *result) {
  ts_type out = c->problem->out;
  int64_t index = full_index(c->problem, at);
  double got = load_element(out, c->evidence->e, index);
  result->unbounded += is_unbounded(expected);
  if (!bounded_admits(expected, out, got, &result->bound_used)) {
    merge(result, &(tally){.wrong = 1,
                           .first_wrong = index,
                           .rows = {at.row, at.row},
                           .columns = {at.column, at.column},
                           .got = got,
                           .expected = expected});
  }
}

static void compare_panels(const comparison *c, position corner, tally *result) {
  int64_t a_panel = corner.batch * c->a.panels_per_batch + corner.row / PANEL_LINES;
  int64_t b_panel = corner.batch * c->b[0].panels_per_batch + corner.column / PANEL_LINES;
  double sums[2][PANEL_LINES][PANEL_LINES];
  for (int side = 0; side < c->sides; ++side)
    multiply_panels(&c->a, a_panel, &c->b[side], b_panel, sums[side]);
  for (int i = 0; i < PANEL_LINES && corner.row + i < c->problem->m; ++i)
    for (int j = 0; j < PANEL_LINES && corner.column + j < c->problem->n; ++j) {
      position at = {corner.batch, corner.row + i, corner.column + j};
      dot sides[2] = {0};
      for (int side = 0; side < c->sides; ++side)
        sides[side] = bound_dot(c, sums[side][i][j], &c->a.measures[a_panel * PANEL_LINES + i],
                                &c->b[side].measures[b_panel * PANEL_LINES + j]);
      judge(c, at, expect(c, at, sides), result);
    }
}

enum { BLOCK = BLOCK_PANELS * PANEL_LINES };

static void compare_block(void *shared, int64_t block) {
  comparison *c = shared;
  int64_t batch = block / c->blocks_across / c->blocks_down;
  int64_t top = block / c->blocks_across % c->blocks_down * BLOCK;
  int64_t left = block % c->blocks_across * BLOCK;
  tally result = empty_tally;
  for (int64_t row = top; row < top + BLOCK && row < c->problem->m; row += PANEL_LINES)
    for (int64_t column = left; column < left + BLOCK && column < c->problem->n;
         column += PANEL_LINES)
      compare_panels(c, (position){batch, row, column}, &result);
  pthread_mutex_lock(&c->lock);
  merge(&c->total, &result);
  pthread_mutex_unlock(&c->lock);
}

static bool conclude(const gemm_evidence *evidence, const tally *t, failure *why) {
  const ts_gemm_problem *p = evidence->problem;
  long long count = p->batch * p->m * p->n;
  if (t->wrong)
    return fail_with(why, EXIT_CHECK_FAILED,
                     "%lld of %lld elements are wrong, in rows %lld to %lld and columns %lld to "
                     "%lld; E[%lld][%lld][%lld] is %.9g, not %.9g within %.2g",
                     (long long)t->wrong, count, (long long)t->rows[0], (long long)t->rows[1],
                     (long long)t->columns[0], (long long)t->columns[1],
                     (long long)(t->first_wrong / p->n / p->m),
                     (long long)(t->first_wrong / p->n % p->m), (long long)(t->first_wrong % p->n),
                     t->got, t->expected.value, t->expected.error);
  // In a handful of elements, all may sit on a pole by chance.
  if (count >= BLOCK && t->unbounded == count && p->k && !evidence->hard)
    return fail_with(why, EXIT_CHECK_FAILED,
                     "nothing could be checked: every element overflows or divides by zero");
  return true;
}

bool gemm_matches_reference(const gemm_evidence *evidence, double *bound_used, failure *why) {
  const ts_gemm_problem *p = evidence->problem;
  comparison *c = calloc(1, sizeof *c);
  if (!c) return fail_with(why, EXIT_CHECK_FAILED, "out of memory for the reference");
  c->evidence = evidence;
  c->problem = p;
  c->total = empty_tally;
  pthread_mutex_init(&c->lock, NULL);
  bool matches = prepare(c, why);
  if (matches) {
    run_tasks(p->batch * c->blocks_down * c->blocks_across, BLOCK * BLOCK * (40 + (double)p->k / 8),
              compare_block, c);
    *bound_used = fmax(*bound_used, c->total.bound_used);
    matches = conclude(evidence, &c->total, why);
  }
  pthread_mutex_destroy(&c->lock);
  factor_free(&c->a);
  factor_free(&c->b[0]);
  factor_free(&c->b[1]);
  free(c);
  return matches;
}
