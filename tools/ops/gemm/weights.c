#include "tools/ops/gemm/weights.h"

#include <math.h>
#include <stdlib.h>

#include "runtime/core/names.h"
#include "runtime/weights/packing.h"
#include "tools/harness/numbers.h"
#include "tools/harness/tasks.h"

enum { E8M0_BIAS = 127, HARD_SCALE = 16 };
// With scales from 2^-13 to 2^12, every 4-bit weight is a normal f16.
enum { LOWEST_EXPONENT = -13, EXPONENTS = 26 };

bool has_4bit_weights(const ts_gemm_problem *p) {
  return p->weights == TS_B_INT4 || p->weights == TS_B_MXFP4;
}

static int64_t sides_of(const ts_gemm_problem *p) {
  return p->gate.step == TS_STEP_END ? 1 : 2;
}

static operand host_rows(const ts_gemm_problem *p, ts_type type, int64_t columns) {
  int64_t rows = sides_of(p) * p->n;
  return (operand){.type = type,
                   .batches = p->batch,
                   .rows = rows,
                   .columns = columns,
                   .row_stride = columns,
                   .batch_stride = p->b.batch_stride ? rows * columns : 0};
}

void weights_describe(plain_weights *weights, const ts_gemm_problem *p) {
  weights->values = host_rows(p, p->dtype, p->k);
  if (!has_4bit_weights(p)) return;
  weights->nibbles = host_rows(p, TS_I8, (p->k + 1) / 2);
  weights->group_scales = host_rows(p, p->weights == TS_B_INT4 ? p->dtype : TS_I8,
                                    p->k ? ((p->k - 1) >> p->group_shift) + 1 : 0);
}

static double nibble_value(const ts_gemm_problem *p, unsigned nibble) {
  static const double e2m1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  if (p->weights == TS_B_INT4) return (double)nibble - 8;
  return nibble & 8 ? -e2m1[nibble & 7] : e2m1[nibble];
}

// The smallest step between nibbles is 1 in int4, and 0.5 in e2m1.
static double base_scale(const ts_gemm_problem *p, double magnitude) {
  return magnitude / (p->weights == TS_B_INT4 ? 16 : 8);
}

double weights_grid(const ts_gemm_problem *p, double magnitude) {
  return base_scale(p, magnitude) * nibble_value(p, p->weights == TS_B_INT4 ? 9 : 1);
}

typedef struct drawing {
  const trial *t;
  uint64_t seed;
  double base;
} drawing;

static double draw_scale(const drawing *d, uint64_t bits, int64_t index) {
  const ts_gemm_problem *p = &d->t->problem;
  const bool hard = d->t->kind == HARD_VALUES, exact = hard || d->t->kind == EXACT_SUMS;
  void *scales = d->t->weights.group_scales.values;
  double scale = d->t->kind == CODES_OF_B ? ldexp(1, LOWEST_EXPONENT + (int)(bits % EXPONENTS))
                                          : ldexp(d->base, (int)(bits % (exact ? 2 : 3)));
  if (hard) scale = HARD_SCALE;
  if (p->weights == TS_B_MXFP4) {
    ((uint8_t *)scales)[index] = (uint8_t)(ilogb(scale) + E8M0_BIAS);
    return scale;
  }
  // Checkpoints have negative scales too.
  if (!exact) scale *= (1 + (double)(bits >> 40) * 0x1.cp-25) * (bits >> 32 & 1 ? -1 : 1);
  scale = round_to_type(p->dtype, scale);
  store_element(p->dtype, scales, index, scale);
  return scale;
}

// Rows count through all batches.
static void draw_row(void *shared, int64_t row) {
  const drawing *d = shared;
  const ts_gemm_problem *p = &d->t->problem;
  const plain_weights *w = &d->t->weights;
  const uint64_t seed =
      mix_bits(d->seed, (uint64_t)(p->b.batch_stride ? row : row % w->values.rows));
  uint8_t *pairs = (uint8_t *)w->nibbles.values + row * w->nibbles.columns;
  for (int64_t i = 0; i < w->nibbles.columns; ++i)
    pairs[i] = (uint8_t)mix_bits(seed, (uint64_t)i);
  double scale = 0;
  for (int64_t k = 0, drawn = 0; k < p->k; ++k) {
    if (k >> p->group_shift == drawn) {
      scale =
          draw_scale(d, mix_bits(~seed, (uint64_t)drawn), row * w->group_scales.columns + drawn);
      ++drawn;
    }
    if (d->t->kind == HARD_VALUES && is_at_an_end(k, p->k)) {
      const int shift = (int)(k % 2 * 4), largest = p->weights == TS_B_INT4 ? 15 : 7;
      pairs[k / 2] = (uint8_t)((pairs[k / 2] & ~(15 << shift)) | largest << shift);
    }
    double value = nibble_value(p, pairs[k / 2] >> (k % 2 * 4) & 15) * scale;
    store_element(p->dtype, w->values.values, row * p->k + k, round_to_type(p->dtype, value));
  }
}

static bool allocate_values(operand *item) {
  if (!item->values) item->values = malloc(operand_packed_size(item) + 1);
  return item->values != NULL;
}

bool weights_draw_4bit(trial *t, uint64_t seed, double magnitude) {
  plain_weights *w = &t->weights;
  if (!allocate_values(&w->values) || !allocate_values(&w->nibbles) ||
      !allocate_values(&w->group_scales))
    return false;
  run_tasks(w->values.batches * w->values.rows, 10.0 * (double)t->problem.k, draw_row,
            &(drawing){t, seed, base_scale(&t->problem, magnitude)});
  return true;
}

// One batch of `from`, grown to whole bands on each side and to `columns`. The caller frees it.
static void *grown(const operand *from, const ts_gemm_problem *p, int64_t batch, int64_t columns,
                   int poison) {
  const size_t bytes = (size_t)ts_type_bytes(from->type), row_bytes = from->columns * bytes;
  const size_t side_rows = p->packed.bands * TS_BAND_ROWS, stride = columns * bytes;
  const size_t size = sides_of(p) * side_rows * stride;
  char *to = malloc(size + 1);
  if (!to) return NULL;
  memset(to, poison, size);
  for (int64_t row = 0; row < from->rows; ++row)
    memcpy(to + (row / p->n * side_rows + row % p->n) * stride,
           (const char *)from->values + (batch * from->rows + row) * row_bytes, row_bytes);
  return to;
}

// Weights that have been grown by their padding have the same geometry. 4-bit columns are not
// grown: kernels may rely on the packer's zeros there.
static bool pack_batch(const trial *t, int64_t batch, int poison, failure *why) {
  const ts_gemm_problem *p = &t->problem;
  const plain_weights *w = &t->weights;
  const bool nibbles = has_4bit_weights(p);
  const ts_flatmm_args args = plan_flatmm_args(t->call, &t->call->args);
  ts_packing packing = ts_flatmm_packing(&args);
  packing.ld = 0; // the operand spreads the bands out
  packing.n = p->packed.bands * TS_BAND_ROWS;
  if (!nibbles) packing.k = p->b.columns / TS_BAND_ROWS;
  void *plain = nibbles ? grown(&w->nibbles, p, batch, w->nibbles.columns, poison)
                        : grown(&w->values, p, batch, packing.k, poison);
  void *scales =
      nibbles ? grown(&w->group_scales, p, batch, w->group_scales.columns, poison) : NULL;
  const size_t size = operand_packed_size(&t->operands[B]) / (size_t)p->batch;
  char *packed = (char *)t->operands[B].values + batch * size;
  bool done = plain && (scales || !nibbles)
                  ? ts_pack_weights(&packing, plain, 0, scales, packed, size) == TS_OK ||
                        fail_with(why, EXIT_CHECK_FAILED, "packing: %s", ts_last_error())
                  : fail_with(why, EXIT_CHECK_FAILED, "out of host memory");
  free(plain);
  free(scales);
  return done;
}

bool weights_pack(trial *t, int poison, failure *why) {
  if (!allocate_values(&t->operands[B]))
    return fail_with(why, EXIT_CHECK_FAILED, "out of host memory");
  for (int64_t batch = 0; batch < t->problem.batch; ++batch)
    if (!pack_batch(t, batch, poison, why)) return false;
  return true;
}
