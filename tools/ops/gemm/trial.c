#include "tools/ops/gemm/trial.h"

#include <math.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/core/names.h"
#include "tools/harness/numbers.h"
#include "tools/ops/gemm/weights.h"
#include "tools/reference/product.h"
#include "tools/reference/quantiser.h"

// Scaled inputs use most of their type's range, as a quantiser's would.
enum { SCALED_MAGNITUDE = 128 };
// Grid steps of an input beside fp8 or 4 bits: 128 such products add exactly in 13 bits.
enum { NARROW_GRID_STEPS = 4 };
// Rows of codes, and the rows that pick from them, show 256 codes in a square of this side.
enum { CODES_IN_A_ROW = 16 };

static operand describe(const trial *t, const char *name, ts_type type,
                        const ts_gemm_operand *shape) {
  return (operand){.name = name,
                   .type = type,
                   .batches = t->problem.batch,
                   .rows = shape->rows,
                   .columns = shape->columns,
                   .batch_stride = shape->batch_stride,
                   .row_stride = shape->ld,
                   .offset = t->call->offset};
}

static operand describe_scales(const trial *t, bool of_b) {
  const ts_scale_shape count = ts_gemm_scale_shape(&t->problem, of_b);
  const ts_scales *at = of_b ? &t->call->args.b_scale : &t->call->args.a_scale;
  const bool across = t->call->scale_rows_contiguous;
  if (!at->data) return (operand){0};
  const ts_gemm_operand shape = {.rows = across ? count.k_blocks : count.rows,
                                 .columns = across ? count.rows : count.k_blocks,
                                 .ld = across ? at->k_stride : at->row_stride,
                                 .batch_stride = at->batch_stride};
  return describe(t, of_b ? "B's scales" : "A's scales", count.type, &shape);
}

int trial_slot_of_d(const trial *t, int i) {
  return i == t->call->in_place_d ? E : D0 + i;
}

const operand *trial_drawn_a(const trial *t) {
  return t->x.type ? &t->x : &t->operands[A];
}

const operand *trial_plain_b(const trial *t) {
  return t->problem.weights == TS_B_PLAIN ? &t->operands[B] : &t->weights.values;
}

void trial_describe(trial *t, size_t workspace_size) {
  static const char *const d_names[TS_MAX_D] = {"D0", "D1", "D2", "D3"};
  const ts_gemm_problem *p = &t->problem;
  t->operands[A] = describe(t, "A", p->x_type ? p->x_type : p->dtype, &p->a);
  if (ts_is_mx(p->dtype) && !p->x_type)
    t->x = describe(
        t, NULL, TS_BF16,
        &(ts_gemm_operand){p->m, p->k, p->k, .batch_stride = p->a.batch_stride ? p->m * p->k : 0});
  t->operands[B] = describe(t, "B", p->dtype, &p->b);
  for (int i = 0; i < p->d_count && i < TS_MAX_D; ++i)
    t->operands[trial_slot_of_d(t, i)] = describe(t, d_names[i], p->d_type[i], &p->d[i]);
  t->operands[E] = describe(t, "E", p->out, &p->e);
  t->operands[E].written = true;
  if (workspace_size)
    t->operands[WORKSPACE] = (operand){.name = "the workspace",
                                       .type = TS_I8,
                                       .batches = 1,
                                       .rows = 1,
                                       .columns = (int64_t)workspace_size,
                                       .written = true};
  t->operands[A_SCALES] = describe_scales(t, false);
  t->operands[B_SCALES] = describe_scales(t, true);
  if (p->weights != TS_B_PLAIN) weights_describe(&t->weights, p);
}

// Float sums come out near 1, where activations bend. Unscaled integers use their whole range,
// unless the result would overflow f16.
static double input_magnitude(const ts_gemm_problem *p, double root_k) {
  if (!is_integer_type(p->dtype) || p->scale != TS_SCALE_NONE)
    return exp2(round(log2(6 / root_k) / 2));
  if (p->out != TS_F16) return 128;
  return fmin(128, p->gate.step == TS_STEP_END ? sqrt(6000 / root_k) : fmax(1, sqrt(150 / root_k)));
}

static double finite_code(ts_type type, int64_t index) {
  double value = load_element(type, &(uint8_t){(uint8_t)index}, 0);
  return isfinite(value) ? value : 0;
}

// A line is a row of A or of B, along K.
static void fill_lines(const operand *item, bool k_is_outer, bool with_codes) {
  const int64_t depth = k_is_outer ? item->rows : item->columns;
  const int64_t count = item->batches * item->rows * item->columns; // one batch at most
  for (int64_t i = 0; i < count; ++i) {
    int64_t row = i / item->columns, column = i % item->columns;
    int64_t line = k_is_outer ? column : row, k = k_is_outer ? row : column;
    store_element(item->type, item->values, i,
                  with_codes ? finite_code(item->type, line * CODES_IN_A_ROW + k)
                             : k == line % depth);
  }
}

// So that blocks of an MX type differ in their scales.
static void vary_blocks(const operand *x, uint64_t seed) {
  for (int64_t i = 0; i < x->batches * x->rows * x->columns; ++i) {
    const int64_t own = x->batch_stride ? i : i % (x->rows * x->columns);
    const double factor = ldexp(1, -(int)(mix_bits(seed, (uint64_t)own / TS_MX_BLOCK) % 3));
    store_element(x->type, x->values, i,
                  round_to_type(x->type, factor * load_element(x->type, x->values, i)));
  }
}

static bool draw_inputs(trial *t, uint64_t seed, double input, double root_k) {
  const ts_gemm_problem *p = &t->problem;
  const bool scaled = p->scale != TS_SCALE_NONE, exact = t->kind == EXACT_SUMS;
  const bool codes = t->kind == CODES_OF_A || t->kind == CODES_OF_B;
  const bool hard = t->kind == HARD_VALUES;
  const double stored = scaled && !hard ? SCALED_MAGNITUDE : input, scale = input / stored;
  operand *a = (operand *)trial_drawn_a(t), *b = (operand *)trial_plain_b(t);
  const double of_a = ts_type_bytes(a->type) == 1 ? stored : input;
  distribution from = {mix_bits(seed, A), {of_a, of_a}, .grid = 0};
  if (exact)
    from.grid = ts_is_fp8(p->dtype) || has_group_scales(p)
                    ? stored / NARROW_GRID_STEPS
                    : stored * exp2(ceil(log2(root_k / sqrt(EXACT_GRID_STEPS))));
  t->grid = from.grid * scale;
  if (!operand_draw_values(a, from)) return false;
  if (ts_is_mx(p->dtype) && (t->x.type || p->batch <= 1)) vary_blocks(a, ~from.seed);
  if (codes) fill_lines(a, p->layout == TS_TN || p->layout == TS_TT, t->kind == CODES_OF_A);

  from.seed = mix_bits(seed, B);
  if (has_group_scales(p)) {
    t->grid = sqrt(t->grid * weights_grid(p, input));
    return weights_draw_groups(t, from.seed, input);
  }
  from.magnitudes[0] = from.magnitudes[1] = p->weights == TS_B_I8 && !scaled ? 4 : stored;
  if (!operand_draw_values(b, from)) return false;
  if (codes) fill_lines(b, p->layout == TS_NN || p->layout == TS_TN, t->kind == CODES_OF_B);

  // Neighbours differ by up to four times; by powers of two, where sums must stay exact.
  distribution scales = {.magnitudes = {exact ? scale : 2 * scale, 2 * scale},
                         .positive_from = exact ? 1 : 0.25};
  if (hard) scales = (distribution){.magnitudes = {1, 1}, .positive_from = 1};
  for (int slot = A_SCALES; slot <= B_SCALES; ++slot) {
    scales.seed = mix_bits(seed, (uint64_t)slot);
    if (t->operands[slot].name && !operand_draw_values(&t->operands[slot], scales)) return false;
  }
  return true;
}

// [batches][rows][columns] becomes [batches][columns][rows]. Frees `from`.
static void *transposed(void *from, size_t bytes, int64_t batches, int64_t rows, int64_t columns) {
  char *to = allocate_zeroed((size_t)(batches * rows * columns) + 1, bytes);
  for (int64_t i = 0; i < batches * rows * columns; ++i) {
    const int64_t own = i % (rows * columns),
                  place = i - own + own % columns * rows + own / columns;
    memcpy(to + (size_t)place * bytes, (char *)from + (size_t)i * bytes, bytes);
  }
  free(from);
  return to;
}

void trial_quantise(trial *t) {
  const ts_gemm_problem *p = &t->problem;
  operand *given = &t->operands[A_SCALES];
  if (!p->x_type && !t->x.type) {
    if (given->name) t->a_scales = operand_as_floats(given);
    return;
  }
  const quantiser q = quantiser_for(p->dtype, p->scale, p->e8m0);
  const int64_t rows = p->batch * p->m, blocks = scales_in_a_row(q, p->k);
  float *x = operand_as_floats(trial_drawn_a(t));
  if (p->layout == TS_TN || p->layout == TS_TT) x = transposed(x, sizeof *x, p->batch, p->k, p->m);
  t->a_codes = allocate_zeroed((size_t)(rows * p->k) + 1, 1);
  t->a_scales = allocate_zeroed((size_t)(rows * blocks) + 1, sizeof(float));
  const bool is_static = p->x_type && given->name;
  for (int64_t row = 0; is_static && row < rows; ++row)
    t->a_scales[row] = ((float *)given->values)[given->rows > 1 ? row : row / p->m];
  quantise_rows(q, TS_F32, x, rows, p->k, t->a_codes, t->a_scales, is_static);
  free(x);
  if (is_static) memcpy(t->a_scales, given->values, operand_packed_size(given));
  if (t->call->scale_rows_contiguous)
    t->a_scales = transposed(t->a_scales, sizeof(float), p->batch, p->m, blocks);
  if (p->x_type) return;
  const size_t bytes = operand_packed_size(&t->operands[A]);
  t->operands[A].values = memcpy(allocate_zeroed(bytes + 1, 1), t->a_codes, bytes);
  operand_set_floats(given, t->a_scales);
}

bool trial_draw(trial *t, uint64_t seed) {
  const ts_gemm_problem *p = &t->problem;
  double root_k = sqrt(fmax(1, (double)p->k));
  double input = t->kind == HARD_VALUES ? HARD_MAGNITUDE : input_magnitude(p, root_k);
  double typical_sum = input * input * root_k / 3;
  bool drawn = draw_inputs(t, seed, input, root_k);
  // A D shows beside the sum if it is added and large, or if it multiplies and is small.
  for (int i = 0; drawn && i < p->d_count; ++i) {
    double small = is_integer_type(p->d_type[i]) ? 8 : 2;
    double large = p->d_type[i] == TS_I8 ? 128 : fmin(fmax(typical_sum, small), 30000);
    distribution from = {mix_bits(seed, (uint64_t)D0 + i), {small, large}, .grid = 0};
    drawn = operand_draw_values(&t->operands[trial_slot_of_d(t, i)], from);
  }
  return drawn;
}

void trial_free(trial *t) {
  for (int slot = 0; slot < OPERAND_COUNT; ++slot)
    operand_free(&t->operands[slot]);
  weights_free(&t->weights);
  operand_free(&t->x);
  free(t->a_codes);
  free(t->a_scales);
}
