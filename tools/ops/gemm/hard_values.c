// Turns a product's well-behaved inputs into hard ones, a row of A or a column of B at a time.
#include <math.h>

#include "tools/harness/numbers.h"
#include "tools/ops/gemm/trial.h"
#include "tools/ops/gemm/weights.h"

typedef enum line_kind {
  ORDINARY,
  STEEP_ENDS, // two such lines overflow f16 for good
  RETURNING,  // with one of those, the sum leaves f16's range at once and comes back at the end
  SUBNORMAL,
  OUTLIER,
  WITH_NAN,
  WITH_INFINITY,
} line_kind;

// Both lengths are coprime to every tile, and to each other.
static const line_kind kinds_of_a[] = {RETURNING, SUBNORMAL,     WITH_NAN, STEEP_ENDS,
                                       OUTLIER,   WITH_INFINITY, ORDINARY};
static const line_kind kinds_of_b[] = {STEEP_ENDS, STEEP_ENDS,    OUTLIER,   STEEP_ENDS,
                                       SUBNORMAL,  STEEP_ENDS,    WITH_NAN,  STEEP_ENDS,
                                       STEEP_ENDS, WITH_INFINITY, STEEP_ENDS};

// Its square is still far from overflowing f32.
#define LARGEST_OUTLIER 0x1p40

static double hard_element(ts_type type, line_kind kind, double value, int64_t k, int64_t depth,
                           bool chosen) {
  const double steep = fmin(type == TS_F16 || type == TS_BF16 ? 256 : 128, type_largest(type));
  const bool is_float = !is_integer_type(type);
  switch (kind) {
  case STEEP_ENDS:
    return is_at_an_end(k, depth) ? steep : value;
  case RETURNING:
    return !is_at_an_end(k, depth) ? value : 2 * k < depth ? steep : -steep;
  case SUBNORMAL:
    return is_float ? value / HARD_MAGNITUDE * type_smallest_normal(type) : value;
  case OUTLIER:
    return chosen ? -fmin(type_largest(type), LARGEST_OUTLIER) : value;
  case WITH_NAN:
    return chosen && is_float ? NAN : value;
  case WITH_INFINITY:
    return chosen && type_has_infinity(type) ? copysign(INFINITY, value) : value;
  default:
    return value;
  }
}

// Kinds do not depend on the batch, since batches may share their elements.
static void harden_lines(const operand *item, bool k_is_outer, const line_kind *kinds,
                         int64_t cycle, uint64_t seed) {
  const int64_t lines = k_is_outer ? item->columns : item->rows;
  const int64_t depth = k_is_outer ? item->rows : item->columns;
  const int64_t shift = lines >= cycle || seed % 2 ? (int64_t)(seed / 2 % (uint64_t)cycle) : 0;
  for (int64_t line = 0; depth && line < item->batches * lines; ++line) {
    const int64_t own = line % lines, first = (line - own) * depth + own * (k_is_outer ? 1 : depth);
    const int64_t chosen = (int64_t)(mix_bits(seed, (uint64_t)own) % (uint64_t)depth);
    for (int64_t k = 0, at = first; k < depth; ++k, at += k_is_outer ? lines : 1) {
      const double value =
          hard_element(item->type, kinds[(own + shift) % cycle],
                       load_element(item->type, item->values, at), k, depth, k == chosen);
      store_element(item->type, item->values, at, round_to_type(item->type, value));
    }
  }
}

static void harden_d(const operand *d, uint64_t seed) {
  for (int64_t at = 0; !is_integer_type(d->type) && at < d->batches * d->rows * d->columns; ++at) {
    const uint64_t lot = mix_bits(seed, (uint64_t)at) % 32;
    if (lot == 0) store_element(d->type, d->values, at, NAN);
    if (lot == 1 && type_has_infinity(d->type)) store_element(d->type, d->values, at, INFINITY);
  }
}

void trial_harden(trial *t, uint64_t seed) {
  const ts_gemm_problem *p = &t->problem;
  harden_lines(trial_drawn_a(t), p->layout == TS_TN || p->layout == TS_TT, kinds_of_a,
               sizeof kinds_of_a / sizeof *kinds_of_a, mix_bits(~seed, A));
  if (!has_group_scales(p))
    harden_lines(trial_plain_b(t), p->layout == TS_NN || p->layout == TS_TN, kinds_of_b,
                 sizeof kinds_of_b / sizeof *kinds_of_b, mix_bits(~seed, B));
  for (int i = 0; i < p->d_count; ++i)
    harden_d(&t->operands[trial_slot_of_d(t, i)], mix_bits(~seed, (uint64_t)D0 + i));
}
