// The values of a trial of attention, chosen so that faults show.
#include <math.h>

#include "gen/base/memory.h"
#include "tools/harness/numbers.h"
#include "tools/ops/attention/trial.h"

// Q and K of this magnitude give scores with a deviation of 2 at the default scale.
#define TYPICAL_MAGNITUDE 2.45
// V is a multiple of this share of its magnitude, so that sums with equal weights are exact.
#define V_GRID 0x1p-10

// A scaled cache uses most of its type's range, as a quantiser's would.
enum { SCALED_MAGNITUDE = 128 };
// Its exponential overflows f32 unless the maximum is taken off first.
enum { HUGE_SINK = 120 };

// Seven is coprime to every tile, so each position in a tile meets each kind.
static const query_kind kinds[] = {QUERY_PLAIN, QUERY_ZERO,  QUERY_PLAIN, QUERY_STEEP,
                                   QUERY_ZERO,  QUERY_PLAIN, QUERY_HUGE};
enum { KIND_CYCLE = sizeof kinds / sizeof *kinds };

static bool draw(attention_trial *t, attention_slot slot, distribution from) {
  from.seed = mix_bits(t->seed, slot);
  return !t->operands[slot].name || operand_draw_values(&t->operands[slot], from);
}

static distribution up_to(double magnitude) {
  return (distribution){.magnitudes = {magnitude, magnitude}};
}

static distribution positive(double small, double large) {
  return (distribution){.magnitudes = {small, large}, .positive_from = 0.4};
}

// Calls `change` for each query. Rows that a stride of 0 makes one get the same `ordinal`.
static void each_query(attention_trial *t, const ts_attention_operand *shape, bool packed,
                       void (*change)(attention_trial *t, const sequence *s, int64_t row,
                                      uint64_t ordinal)) {
  int64_t row = 0;
  for (int64_t b = 0; b < t->problem.batch; ++b) {
    const sequence *s = &t->sequences[b];
    const int64_t outer = shape->batch_stride || (packed && shape->token_stride) ? b : 0;
    for (int64_t head = 0; head < shape->heads; ++head)
      for (int64_t i = 0; i < s->queries; ++i)
        change(t, s, row++,
               (uint64_t)(3 * outer + (shape->head_stride ? head : 0) +
                          (shape->token_stride ? 2 * i : 0)));
  }
}

static void give_kind(attention_trial *t, const sequence *s, int64_t row, uint64_t ordinal) {
  (void)s;
  const operand *q = &t->operands[SLOT_Q];
  const double factors[] = {[QUERY_PLAIN] = 1,
                            [QUERY_ZERO] = 0,
                            [QUERY_STEEP] = 8,
                            [QUERY_HUGE] = q->type == TS_F16 ? 0x1p12 : 0x1p20};
  // Few rows get the kinds that show most.
  const uint64_t shift = q->rows >= KIND_CYCLE ? t->seed % KIND_CYCLE : 0;
  const double factor = factors[t->kinds[row] = kinds[(ordinal + shift) % KIND_CYCLE]];
  for (int64_t at = row * q->columns; factor != 1 && at < (row + 1) * q->columns; ++at)
    store_element(q->type, q->values, at, factor * load_element(q->type, q->values, at));
}

// As masks do, the bias hides all keys of some rows, the first two thirds of others, and a few
// keys anywhere.
static void hide_keys(attention_trial *t, const sequence *s, int64_t row, uint64_t ordinal) {
  const operand *bias = &t->operands[SLOT_BIAS];
  const uint64_t seed = mix_bits(t->seed, ordinal);
  const int64_t hidden = ordinal % 11 == 4   ? bias->columns
                         : ordinal % 11 == 2 ? 2 * bias->columns / 3
                                             : 0;
  const bool own_row = t->problem.full_bias.batch_stride || t->problem.batch == 1;
  for (int64_t key = 0; key < bias->columns; ++key) {
    const int64_t at = row * bias->columns + key;
    if (own_row && key >= s->keys)
      store_element(bias->type, bias->values, at, NAN);
    else if (key < hidden || mix_bits(seed, (uint64_t)key) % 16 == 0)
      store_element(bias->type, bias->values, at, -INFINITY);
  }
}

// A sink shows only if it weighs about as much as all the keys.
static void raise_sinks(attention_trial *t) {
  const operand *sinks = &t->operands[SLOT_SINKS];
  const ts_attention_problem *p = &t->problem;
  double keys = (double)t->sequences[p->batch].keys_before / (double)p->batch;
  if (p->left > 0) keys = fmin(keys, (double)p->left);
  float *values = sinks->values;
  for (int64_t at = 0; at < sinks->batches * sinks->rows; ++at) {
    const int64_t head = sinks->row_stride ? at % sinks->rows % 8 : 0;
    values[at] = head == 5 ? -INFINITY : head == 6 ? HUGE_SINK : values[at] + (float)log1p(keys);
  }
}

bool attention_trial_draw(attention_trial *t) {
  const ts_attention_problem *p = &t->problem;
  const bool scaled = t->operands[SLOT_K_SCALE].name != NULL;
  const double given_scale = t->plan->args.softmax_scale * sqrt((double)p->dim);
  // Within these limits Q is a normal f16, also when it is made huge.
  const double q = fmin(fmax(TYPICAL_MAGNITUDE / (given_scale ? given_scale : 1), 0x1p-6), 8);
  const double k = scaled ? SCALED_MAGNITUDE : TYPICAL_MAGNITUDE, v = scaled ? SCALED_MAGNITUDE : 1;
  const double k_scale = TYPICAL_MAGNITUDE / k;
  const distribution k_scales =
      t->hard ? (distribution){.magnitudes = {k_scale, k_scale}, .positive_from = 1}
              : positive(k_scale, 2 * k_scale);
  const distribution keys = {.magnitudes = {k, k}, .grid = p->latent ? 2 * v * V_GRID : 0};
  if (!draw(t, SLOT_Q, up_to(q)) || !draw(t, SLOT_K, keys) ||
      !draw(t, SLOT_V, (distribution){.magnitudes = {v, v}, .grid = v * V_GRID}) ||
      !draw(t, SLOT_BIAS, up_to(3)) || !draw(t, SLOT_SINKS, up_to(1.5)) ||
      !draw(t, SLOT_SLOPES, positive(0.02, 0.3)) || !draw(t, SLOT_K_SCALE, k_scales) ||
      !draw(t, SLOT_V_SCALE, positive(1 / v, 2 / v)))
    return false;
  t->kinds = allocate_zeroed((size_t)t->operands[SLOT_Q].rows + 1, sizeof *t->kinds);
  if (!t->hard) each_query(t, &p->q, p->packed_q, give_kind);
  if (p->bias == TS_BIAS_FULL) each_query(t, &p->full_bias, false, hide_keys);
  if (p->has_sinks) raise_sinks(t);
  return true;
}

// ---- Hard values. All keys are alike in K's first column, and its second singles out the last.

enum { TIED_COLUMN, DOMINANT_COLUMN, HARD_KEY = 128 };

static const query_kind hard_kinds[KIND_CYCLE] = {
    QUERY_TIED, QUERY_DOMINANT, QUERY_ZERO, QUERY_NAN, QUERY_TIED, QUERY_PLAIN, QUERY_INFINITE};

static void put(const operand *item, int64_t row, int64_t column, double value) {
  if (column < item->columns)
    store_element(item->type, item->values, row * item->columns + column,
                  round_to_type(item->type, value));
}

static void give_hard_kind(attention_trial *t, const sequence *s, int64_t row, uint64_t ordinal) {
  (void)s;
  const operand *q = &t->operands[SLOT_Q], *k_scales = &t->operands[SLOT_K_SCALE];
  const uint64_t shift = q->rows >= KIND_CYCLE ? t->seed % KIND_CYCLE : 0;
  const uint64_t bits = mix_bits(t->seed, ordinal);
  const query_kind kind = t->kinds[row] = hard_kinds[(ordinal + shift) % KIND_CYCLE];
  const bool sparse = kind == QUERY_TIED || kind == QUERY_DOMINANT || kind == QUERY_ZERO;
  for (int64_t column = 0; column < (sparse ? q->columns : DOMINANT_COLUMN + 1); ++column)
    put(q, row, column, 0);
  const double huge =
      q->type == TS_BF16 && (ordinal + shift) % KIND_CYCLE == 0 ? 0x1.8p24 : 0x1.8p15;
  if (kind == QUERY_TIED) put(q, row, TIED_COLUMN, bits & 2 ? huge : -huge);
  if (kind == QUERY_NAN) put(q, row, q->columns - 1, NAN);
  if (kind == QUERY_INFINITE) put(q, row, q->columns - 1, INFINITY);
  if (kind != QUERY_DOMINANT) return;
  const double given = t->plan->args.softmax_scale;
  const double slope = HARD_KEY * (given ? given : 1 / sqrt((double)q->columns)) *
                       (k_scales->name ? load_element(TS_F32, k_scales->values, 0) : 1);
  put(q, row, DOMINANT_COLUMN, fmin((10.5 + (double)(bits % 3)) / slope, 0x1p15));
}

// Masks that were made for f32 hide keys behind a large finite number, and padding hides them all.
static void mask_finitely(attention_trial *t, const sequence *s, int64_t row, uint64_t ordinal) {
  const operand *bias = &t->operands[SLOT_BIAS];
  const double lowest = -type_largest(bias->type);
  const uint64_t manner = ordinal % 5; // then two rows keep what they have
  for (int64_t key = manner == 2 ? s->keys / 3 : 0; manner < 3 && key < s->keys; ++key)
    put(bias, row, key, manner == 0 ? fmax(-1e9, lowest) : lowest);
}

static void harden_key(const attention_trial *t, int64_t row, bool last, int64_t group) {
  const operand keys = attention_cache_rows(t, SLOT_K), values = attention_cache_rows(t, SLOT_V);
  const operand *k = &keys, *v = &values;
  const double size = t->operands[SLOT_V_SCALE].name ? SCALED_MAGNITUDE : 1;
  put(k, row, TIED_COLUMN, HARD_KEY);
  put(k, row, DOMINANT_COLUMN, last ? HARD_KEY : 0);
  if (last && group % 3 == 1) put(k, row, k->columns - 1, NAN);
  if (t->problem.latent) return;
  for (int64_t column = 0; column < v->columns; ++column) {
    const double share = load_element(v->type, v->values, row * v->columns + column) / size;
    // The first shows the keys beside a dominant one, and the third's sums pass f16's range.
    if (column % 8 == 0) put(v, row, column, last ? 0 : fabs(share) * size);
    if (column % 8 == 1) put(v, row, column, share * type_smallest_normal(v->type));
    if (column % 8 == 2) put(v, row, column, share * fmin(type_largest(v->type), 0x1p80));
    if (column % 8 == 5) put(v, row, column, last ? size : 0); // one weight, which nothing averages
  }
  if (last) put(v, row, 3, NAN);
  if (last && type_has_infinity(v->type)) put(v, row, 4, INFINITY);
}

void attention_trial_harden(attention_trial *t) {
  const ts_attention_problem *p = &t->problem;
  if (p->empty) return;
  each_query(t, &p->q, p->packed_q, give_hard_kind);
  if (p->bias == TS_BIAS_FULL) each_query(t, &p->full_bias, false, mask_finitely);
  for (int64_t group = 0, row = 0; group < p->batch * p->kv_heads; ++group)
    for (int64_t left = t->sequences[group / p->kv_heads].keys; left > 0; --left)
      harden_key(t, row++, left == 1, group);
}
