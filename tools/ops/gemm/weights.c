#include "tools/ops/gemm/weights.h"

#include <math.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/core/names.h"
#include "runtime/weights/packing.h"
#include "tools/harness/numbers.h"
#include "tools/harness/tasks.h"

enum { HARD_SCALE = 16, NVFP4_GROUP_SHIFT = 4 };
// With scales from 2^-13 to 2^12, every 4-bit weight is a normal f16.
enum { LOWEST_EXPONENT = -13, EXPONENTS = 26 };

bool has_group_scales(const ts_gemm_problem *p) {
  return p->weights > TS_B_PACKED && !ts_are_bytes(p->weights);
}

static int64_t sides_of(const ts_gemm_problem *p) {
  return p->gate.step == TS_STEP_END ? 1 : 2;
}

static int shift_of(const ts_gemm_problem *p) {
  return p->weights == TS_B_NVFP4 ? NVFP4_GROUP_SHIFT : p->group_shift;
}

static operand host_rows(const ts_gemm_problem *p, ts_type type, int64_t rows, int64_t columns) {
  return (operand){.type = type,
                   .batches = p->batch,
                   .rows = rows,
                   .columns = columns,
                   .row_stride = columns,
                   .batch_stride = p->b.batch_stride ? rows * columns : 0};
}

void weights_describe(plain_weights *weights, const ts_gemm_problem *p) {
  const int64_t rows = sides_of(p) * p->n, groups = p->k ? ((p->k - 1) >> shift_of(p)) + 1 : 0;
  const ts_type type = p->weights == TS_B_FP8  ? TS_E4M3
                       : p->weights == TS_B_I8 ? TS_I8
                       : ts_is_mx(p->dtype)    ? TS_BF16
                                               : p->dtype;
  weights->values = host_rows(p, type, rows, p->k);
  if (!has_group_scales(p)) return;
  weights->codes = host_rows(p, TS_I8, rows, p->weights == TS_B_MXFP8 ? p->k : (p->k + 1) / 2);
  weights->group_scales = host_rows(p,
                                    p->weights == TS_B_INT4    ? p->dtype
                                    : p->weights == TS_B_NVFP4 ? TS_E4M3
                                                               : TS_E8M0,
                                    rows, groups);
  weights->zero_points = host_rows(p, TS_I8, rows, p->zeros ? groups : 0);
  weights->g_idx = host_rows(p, TS_I32, 1, p->act_order ? p->k : 0);
  weights->factors = host_rows(p, TS_F32, 1, p->weights == TS_B_NVFP4 ? sides_of(p) : 0);
}

// The scale under which the largest codes come to about `magnitude`.
static double base_scale(const ts_gemm_problem *p, double magnitude) {
  return magnitude / (p->weights == TS_B_INT4 ? 16 : p->weights == TS_B_MXFP8 ? 256 : 8);
}

// The smallest step between nibbles is 1 in int4, and 0.5 in e2m1.
double weights_grid(const ts_gemm_problem *p, double magnitude) {
  return base_scale(p, magnitude) * (p->weights == TS_B_INT4 ? 1 : 0.5);
}

typedef struct drawing {
  const trial *t;
  uint64_t seed;
  double base;
} drawing;

static double draw_scale(const drawing *d, uint64_t bits) {
  const ts_gemm_problem *p = &d->t->problem;
  const bool hard = d->t->kind == HARD_VALUES, exact = hard || d->t->kind == EXACT_SUMS;
  const bool wide = d->t->kind == CODES_OF_B;
  if (p->weights == TS_B_NVFP4) { // its factor has the magnitude
    const double any = load_element(TS_E4M3, &(uint8_t){(uint8_t)bits}, 0);
    return wide ? (isnan(any) ? 0 : any) : ldexp(8 + (double)(bits % 8), -(int)(bits >> 8 & 1));
  }
  // The largest e4m3 needs 9 bits of f16's range, and the smallest 9 too.
  const int spared = p->weights == TS_B_MXFP8 ? 8 : 0;
  double scale = wide ? ldexp(1, LOWEST_EXPONENT + spared + (int)(bits % (EXPONENTS - 2 * spared)))
                      : ldexp(d->base, (int)(bits % (exact ? 2 : 3)));
  if (hard) scale = p->weights == TS_B_MXFP8 ? 0.25 : HARD_SCALE;
  if (p->weights != TS_B_INT4) return scale;
  if (wide && p->zeros) scale /= 2;
  // Checkpoints have negative scales too.
  if (!exact) scale *= (1 + (double)(bits >> 40) * 0x1.cp-25) * (bits >> 32 & 1 ? -1 : 1);
  return round_to_type(p->dtype, scale);
}

// Returns the code's value.
static double draw_code(const drawing *d, uint64_t bits, double scale, uint8_t *row, int64_t k) {
  const ts_gemm_problem *p = &d->t->problem;
  const bool largest = d->t->kind == HARD_VALUES && is_at_an_end(k, p->k);
  if (p->weights == TS_B_MXFP8) {
    row[k] = largest ? 0x7e : (uint8_t)bits - ((bits & 0x7f) == 0x7f);
    // Like unquantised weights, these keep away from subnormals, which some matrix units flush.
    if (p->dtype == TS_F16 &&
        fabs(load_element(TS_E4M3, row, k) * scale) < type_smallest_normal(TS_F16))
      row[k] = 0;
    return load_element(TS_E4M3, row, k);
  }
  const unsigned nibble = !largest ? bits & 15 : p->weights == TS_B_INT4 ? 15 : 7;
  row[k / 2] = (uint8_t)(k % 2 ? (row[k / 2] & 15) | nibble << 4 : nibble | (bits & 0xf0));
  return p->weights == TS_B_INT4 ? nibble : load_element(TS_MXFP4, row, k);
}

static uint64_t seed_of(const drawing *d, const operand *item, int64_t row) {
  return mix_bits(d->seed, (uint64_t)(item->batch_stride ? row : row % item->rows));
}

// Rows count through all batches.
static void draw_row(void *shared, int64_t row) {
  const drawing *d = shared;
  const ts_gemm_problem *p = &d->t->problem;
  const plain_weights *w = &d->t->weights;
  const uint64_t seed = seed_of(d, &w->values, row);
  const int64_t first = row * w->group_scales.columns;
  uint8_t *zeros = w->zero_points.values;
  for (int64_t group = 0; group < w->group_scales.columns; ++group) {
    const uint64_t bits = mix_bits(~seed, (uint64_t)group);
    store_element(w->group_scales.type, w->group_scales.values, first + group, draw_scale(d, bits));
    if (p->zeros) zeros[first + group] = bits >> 16 & 15;
  }
  const int32_t *g_idx = (int32_t *)w->g_idx.values + row / w->values.rows * w->g_idx.columns;
  for (int64_t k = 0; k < p->k; ++k) {
    const int64_t group = first + (p->act_order ? g_idx[k] : k >> shift_of(p));
    const double scale = load_element(w->group_scales.type, w->group_scales.values, group);
    const double code = draw_code(d, mix_bits(seed, (uint64_t)k), scale,
                                  (uint8_t *)w->codes.values + row * w->codes.columns, k);
    const int zero = p->zeros ? zeros[group] : p->weights == TS_B_INT4 ? 8 : 0;
    store_element(w->values.type, w->values.values, row * p->k + k,
                  round_to_type(w->values.type, (code - zero) * scale));
  }
}

static void draw_matrix(const drawing *d, int64_t batch) {
  const plain_weights *w = &d->t->weights;
  const uint64_t seed = ~seed_of(d, &w->values, batch * w->values.rows);
  int32_t *g_idx = (int32_t *)w->g_idx.values + batch * w->g_idx.columns;
  for (int64_t k = 0; k < w->g_idx.columns; ++k) {
    const int64_t other = (int64_t)(mix_bits(seed, (uint64_t)k) % (uint64_t)(k + 1));
    g_idx[k] = other < k ? g_idx[other] : 0;
    g_idx[other] = (int32_t)(k >> d->t->problem.group_shift);
  }
  const double usual = d->t->kind == HARD_VALUES ? 1 : d->base / 8;
  for (int64_t side = 0; side < w->factors.columns; ++side)
    ((float *)w->factors.values)[batch * w->factors.columns + side] =
        (float)(usual * (1 + (double)(mix_bits(seed, (uint64_t)side) >> 40) * 0x1p-24));
}

static bool allocate_values(operand *item) {
  if (!item->values) item->values = malloc(operand_packed_size(item) + 1);
  return item->values != NULL;
}

bool weights_draw_groups(trial *t, uint64_t seed, double magnitude) {
  plain_weights *w = &t->weights;
  if (!allocate_values(&w->values) || !allocate_values(&w->codes) ||
      !allocate_values(&w->group_scales) || !allocate_values(&w->zero_points) ||
      !allocate_values(&w->g_idx) || !allocate_values(&w->factors))
    return false;
  drawing d = {t, seed, base_scale(&t->problem, magnitude)};
  for (int64_t batch = 0; w->values.rows && batch < w->values.batches; ++batch)
    draw_matrix(&d, batch);
  run_tasks(w->values.batches * w->values.rows, 20.0 * (double)t->problem.k, draw_row, &d);
  return true;
}

ts_order some_order(ts_type dtype, ts_weights weights, bool by_tma, uint64_t variant) {
  const bool has_choice = ts_weight_formats[weights].has_mx_order && !by_tma;
  return !has_choice || variant % 3 == 2 ? ts_usual_order(NULL, dtype, weights)
         : variant % 3                   ? TS_ORDER_MX_PAIRED
                                         : TS_ORDER_MX;
}

// One side of one batch of `from`, grown to whole bands and to `columns`. The caller frees it.
static void *grown(const operand *from, const ts_gemm_problem *p, int64_t matrix, int64_t columns,
                   int poison) {
  if (!from->columns) return NULL;
  const size_t bytes = (size_t)ts_type_bytes(from->type), row_bytes = from->columns * bytes;
  const size_t stride = columns * bytes, size = p->packed.bands * TS_BAND_ROWS * stride;
  char *to = memset(allocated(malloc(size + 1)), poison, size);
  for (int64_t row = 0; row < p->n; ++row)
    memcpy(to + row * stride, (const char *)from->values + (matrix * p->n + row) * row_bytes,
           row_bytes);
  return to;
}

// Weights that have been grown by their padding have the same geometry. Columns with group scales
// are not grown: kernels may rely on the packer's zeros there.
static ts_checkpoint_matrix grown_side(const trial *t, int64_t batch, int64_t side, int64_t k,
                                       int poison) {
  const ts_gemm_problem *p = &t->problem;
  const plain_weights *w = &t->weights;
  const int64_t matrix = batch * sides_of(p) + side;
  if (!has_group_scales(p))
    return (ts_checkpoint_matrix){.weight = grown(&w->values, p, matrix, k, poison)};
  return (ts_checkpoint_matrix){grown(&w->codes, p, matrix, w->codes.columns, poison),
                                grown(&w->group_scales, p, matrix, w->group_scales.columns, poison),
                                grown(&w->zero_points, p, matrix, w->zero_points.columns, poison),
                                p->act_order ? (int32_t *)w->g_idx.values + batch * p->k : NULL,
                                w->factors.columns ? (float *)w->factors.values + matrix : NULL};
}

static void free_side(const ts_checkpoint_matrix *side) {
  free((void *)side->weight);
  free((void *)side->scale);
  free((void *)side->zero_point);
}

static bool pack_batch(const trial *t, int64_t batch, int poison, failure *why) {
  const ts_gemm_problem *p = &t->problem;
  const ts_flatmm_args args = plan_flatmm_args(t->call, &t->call->args);
  ts_packing packing = ts_flatmm_packing(&args);
  packing.ld = 0; // the operand spreads the bands out
  packing.n = p->packed.bands * TS_BAND_ROWS;
  if (!has_group_scales(p))
    packing.k = p->packed.band_bytes / TS_BAND_ROWS / ts_type_bytes(t->weights.values.type);
  ts_checkpoint plain = {sizeof plain, .matrix = grown_side(t, batch, 0, packing.k, poison)};
  if (packing.gated && p->k) plain.up = grown_side(t, batch, 1, packing.k, poison);
  const size_t size = operand_packed_size(&t->operands[B]) / (size_t)p->batch;
  char *packed = (char *)t->operands[B].values + batch * size;
  const bool done = ts_load_weights(&packing, &plain, packed, size, NULL) == TS_OK ||
                    fail_with(why, EXIT_CHECK_FAILED, "packing: %s", ts_last_error());
  free_side(&plain.matrix);
  free_side(&plain.up);
  return done;
}

bool weights_pack(trial *t, int poison, failure *why) {
  if (!allocate_values(&t->operands[B]))
    return fail_with(why, EXIT_CHECK_FAILED, "out of host memory");
  for (int64_t batch = 0; batch < t->problem.batch; ++batch)
    if (!pack_batch(t, batch, poison, why)) return false;
  return true;
}

void weights_free(plain_weights *w) {
  operand *const all[] = {&w->values,      &w->codes, &w->group_scales,
                          &w->zero_points, &w->g_idx, &w->factors};
  for (size_t i = 0; i < sizeof all / sizeof *all; ++i)
    operand_free(all[i]);
}
