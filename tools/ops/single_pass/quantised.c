#include "tools/ops/single_pass/quantised.h"

#include "runtime/core/names.h"
#include "tools/harness/numbers.h"

enum { TIE_GROUP = 32, ZERO_GROUP = 128 };

// What is stored, and how it came about.
typedef struct result {
  quantiser q;
  ts_type from, scale_type;
  const void *codes, *scales;
  bool keeps_signs; // of zeros
} result;

static result result_of(const pass_evidence *evidence) {
  const ts_pass_problem *p = &evidence->plan->checked;
  const ts_quantised_output *own = &p->schema->quantised;
  const int64_t slot = own->scales - p->schema->tensors;
  const ts_type type = p->tensors[p->result].type;
  const ts_scale scale = p->scaling >= TS_SCALING_BLOCK ? TS_SCALE_BLOCK : TS_SCALE_ROW;
  return (result){
      .q = quantiser_for(type, scale, p->scaling == TS_SCALING_POWER_BLOCK),
      .from = own->from ? (ts_type)ts_number_of(evidence->plan->args, own->from) : TS_F32,
      .scale_type = p->tensors[slot].type,
      .codes = evidence->after[p->result],
      .scales = p->scaling == TS_SCALING_GIVEN ? evidence->before[slot] : evidence->after[slot],
      .keeps_signs = pass_only_copies(p->schema) && !is_integer_type(type) && !ts_is_fnuz(type)};
}

static void judge_scale(const result *r, magnitude_range largest, double scale, int64_t group,
                        quantised_verdict *v) {
  if (quantiser_admits_scale(r->q, largest, scale)) return;
  // It explains the codes that are wrong.
  v->finding = WRONG_SCALE, v->column = group, v->got = scale;
  v->expected = isinf(largest.low) ? NAN : quantiser_scale(r->q, largest.low);
}

static void judge_code(const result *r, bounded x, double scale, int64_t first, int64_t column,
                       quantised_verdict *v) {
  const double code = load_element(r->q.dtype, r->codes, first + column);
  const bool has_its_sign = !r->keeps_signs || code != 0 || !signbit(code) == !signbit(x.value);
  if (has_its_sign && quantiser_admits_code(r->q, r->from, x, scale, code)) return;
  v->finding = WRONG_CODE, v->column = column, v->got = code;
  v->expected = copysign(quantiser_code(r->q, round_to_type(r->from, x.value), scale), x.value);
}

quantised_verdict judge_quantised_row(const pass_evidence *evidence, int64_t row,
                                      const bounded *values, int64_t stride) {
  const ts_pass_problem *p = &evidence->plan->checked;
  const result r = result_of(evidence);
  const int64_t width = r.q.width ? r.q.width : p->columns;
  const int64_t groups = scales_in_a_row(r.q, p->columns);
  const bool is_shared = p->scaling < TS_SCALING_ROW;
  quantised_verdict v = {.row = row};
  for (int64_t group = 0; group < groups && !v.finding; ++group) {
    const int64_t first = group * width, end = group + 1 < groups ? first + width : p->columns;
    const double scale = load_element(r.scale_type, r.scales, is_shared ? 0 : row * groups + group);
    v.largest = (magnitude_range){0};
    for (int64_t column = first; column < end; ++column)
      raise_magnitude(&v.largest, r.from, values[column * stride]);
    if (!is_shared) judge_scale(&r, v.largest, scale, group, &v);
    // Under a scale of NaN, codes mean nothing.
    for (int64_t column = first; column < end && !v.finding && !isnan(scale); ++column)
      judge_code(&r, values[column * stride], scale, row * p->columns, column, &v);
  }
  return v;
}

void join_quantised_verdicts(quantised_verdict *whole, const quantised_verdict *part) {
  const magnitude_range largest = {fmax(whole->largest.low, part->largest.low),
                                   fmax(whole->largest.high, part->largest.high)};
  if (!whole->finding && part->finding) *whole = *part;
  whole->largest = largest;
}

bool quantised_result_is_right(const pass_evidence *evidence, const quantised_verdict *whole,
                               failure *why) {
  const ts_pass_problem *p = &evidence->plan->checked;
  const result r = result_of(evidence);
  quantised_verdict v = {0};
  if (p->scaling == TS_SCALING_TENSOR)
    judge_scale(&r, whole->largest, load_element(r.scale_type, r.scales, 0), 0, &v);
  join_quantised_verdicts(&v, whole);
  const ts_quantised_output *own = &p->schema->quantised;
  return !v.finding ||
         fail_with(why, EXIT_CHECK_FAILED, "%s[%lld][%lld] is %.9g, but should be %.9g",
                   (v.finding == WRONG_SCALE ? own->scales : own->values)->name, (long long)v.row,
                   (long long)v.column, v.got, v.expected);
}

// A seventh is inexact, so a kernel that multiplies in place of dividing misses the ties.
double tie_unit(const ts_pass_problem *problem) {
  const ts_type type = problem->tensors[problem->result].type;
  bool has_sevens = problem->scaling < TS_SCALING_POWER_BLOCK;
  for (int i = 0; i < TS_MAX_TENSORS; ++i) // bf16 has no bits to spare for i8's ties
    if (type == TS_I8 && problem->tensors[i].type == TS_BF16) has_sevens = false;
  return ldexp(has_sevens ? 1.75 : 1, -ilogb(type_largest(type)));
}

// In units of the codes. Each binade is as likely as any other, down to the subnormal ones.
static double tie(ts_type type, uint64_t bits) {
  const double largest = type_largest(type);
  const int binades = ilogb(largest / type_spacing(type, 0)) + 2;
  const double fraction = (double)(bits >> 48) * 0x1p-16;
  const double near = ldexp(largest * fraction, -(int)((bits >> 32 & 0xffff) % (uint64_t)binades));
  const double spacing = type_spacing(type, near);
  return bits >> 1 & 7 ? (floor(near / spacing) + 0.5) * spacing : 0;
}

void fill_with_ties(const operand *item, const ts_pass_problem *problem, uint64_t seed,
                    bool ends_largest) {
  const ts_type type = problem->tensors[problem->result].type;
  const double unit = tie_unit(problem);
  const int64_t count = item->batches * item->rows * item->columns;
  const int64_t largest_at = ends_largest || !count ? count - 1 : (int64_t)(seed % (uint64_t)count);
  for (int64_t at = 0; at < count; ++at) {
    const uint64_t row = mix_bits(seed, (uint64_t)(at / item->columns));
    const uint64_t column = (uint64_t)(at % item->columns), bits = mix_bits(~row, column);
    const uint64_t group = mix_bits(row, column / TIE_GROUP);
    const uint64_t block = mix_bits(row + 1, column / ZERO_GROUP);
    const bool is_largest = at == largest_at;
    const bool leads = is_largest || column % TIE_GROUP == (group >> 8) % TIE_GROUP;
    const int exponent = is_largest ? 2 : 1 - (int)((block >> 8) % 4 + group % 2);
    const double code = block % 8 == 0 && !is_largest ? 0
                        : leads                       ? type_largest(type)
                                                      : tie(type, bits);
    const double value = round_to_type(item->type, ldexp(code * unit, exponent));
    store_element(item->type, item->values, at, bits & 1 ? -value : value);
  }
}
