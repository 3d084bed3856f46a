#include "tools/ops/rope/reference.h"

#include <float.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/core/names.h"
#include "tools/harness/numbers.h"
#include "tools/ops/rope/operands.h"
#include "tools/reference/bounded.h"

// A kernel adds at most this many squares in a row.
enum { LONGEST_CHAIN = 64, ABSENT = -1 };

typedef struct part {
  const char *name;
  int from, to, cache, weight, scale;
} part;

static const part parts[] = {
    {"q", TS_ROPE_Q, TS_ROPE_Q_OUT, ABSENT, TS_ROPE_Q_WEIGHT, ABSENT},
    {"k", TS_ROPE_K, TS_ROPE_K_OUT, TS_ROPE_K_CACHE, TS_ROPE_K_WEIGHT, TS_ROPE_K_SCALE},
    {"v", TS_ROPE_V, ABSENT, TS_ROPE_V_CACHE, ABSENT, TS_ROPE_V_SCALE},
};

typedef struct judge {
  const pass_trial *x;
  const rope_plan *plan;
  // What each written tensor would hold if nothing but the elements judged so far had changed.
  char *expected[TS_ROPE_TENSORS];
  double bound_used;
} judge;

typedef struct head {
  const part *part;
  int64_t token, number, dim;
  bounded *values;
} head;

static bounded times(bounded x, bounded y) {
  return bounded_binary(OP_MULTIPLY, x, y, (arithmetic){0});
}

static bounded plus(bounded x, bounded y) {
  return bounded_binary(OP_ADD, x, y, (arithmetic){0});
}

static bounded exactly(double value) {
  return (bounded){value, 0};
}

static double input(const judge *j, int tensor, int64_t index) {
  return load_element(j->x->operands[tensor].type, j->x->operands[tensor].values, index);
}

// Among the packed elements of the tensor's home.
static int64_t place_of(const judge *j, int tensor, const head *h, int64_t column) {
  const operand *home = &j->x->operands[rope_home(j->plan, tensor)];
  return h->token * home->rows * home->columns + rope_first_column(j->plan, tensor) +
         h->number * h->dim + column;
}

static int64_t place_in_cache(const judge *j, const head *h, int64_t slot, int64_t column) {
  const ts_rope_args *a = &j->plan->args;
  const int64_t page = slot / a->page, token = slot % a->page;
  const int64_t in_page = page * a->kv_heads + h->number, x = a->kv_type == a->dtype ? 8 : 16;
  if (a->kv_layout && h->part->cache == TS_ROPE_K_CACHE)
    return ((in_page * (h->dim / x) + column / x) * a->page + token) * x + column % x;
  if (a->kv_layout) return (in_page * h->dim + column) * a->page + token;
  const bool heads_first = j->plan->line.layout == TS_ROPE_LINE_LAYOUT_BHSD;
  return (heads_first ? in_page * a->page + token : slot * a->kv_heads + h->number) * h->dim +
         column;
}

static void normalise(const judge *j, const head *h) {
  const ts_rope_args *a = &j->plan->args;
  double square = 0;
  for (int64_t i = 0; i < h->dim; ++i)
    square += h->values[i].value * h->values[i].value / (double)h->dim;
  const bounded mean = {square, isfinite(square) ? LONGEST_CHAIN * 0x1p-24 * square + FLT_MIN : 0};
  const bounded scale = bounded_unary(OP_RSQRT, plus(mean, exactly(a->epsilon)), (arithmetic){0});
  for (int64_t i = 0; i < h->dim; ++i) {
    h->values[i] = times(h->values[i], scale);
    if (j->x->operands[h->part->weight].name)
      h->values[i] = times(h->values[i],
                           plus(exactly(input(j, h->part->weight, i)), exactly(a->weight_offset)));
  }
}

static void rotate(const judge *j, const head *h) {
  const ts_rope_args *a = &j->plan->args;
  const int64_t position = rope_index(&j->x->operands[TS_ROPE_POSITIONS], h->token);
  const int64_t pairs = a->rotary / 2;
  const bool is_listed = position >= 0 && position < a->table_rows;
  for (int64_t i = 0; i < pairs; ++i) {
    const double cosine = is_listed ? input(j, TS_ROPE_COS_SIN, position * a->rotary + i) : NAN;
    const double sine =
        is_listed ? input(j, TS_ROPE_COS_SIN, position * a->rotary + pairs + i) : NAN;
    bounded *first = &h->values[a->pairs ? 2 * i : i];
    bounded *second = &h->values[a->pairs ? 2 * i + 1 : pairs + i];
    const bounded real = *first, imaginary = *second;
    *first = plus(times(real, exactly(cosine)), times(imaginary, exactly(-sine)));
    *second = plus(times(real, exactly(sine)), times(imaginary, exactly(cosine)));
  }
}

// Notes that the element may have changed, and returns it.
static double take_result(judge *j, int tensor, int64_t place) {
  const ts_type type = j->x->operands[tensor].type;
  const int64_t bytes = ts_type_bytes(type);
  const char *results = j->x->results[0][tensor];
  if (j->expected[tensor])
    memcpy(j->expected[tensor] + place * bytes, results + place * bytes, (size_t)bytes);
  return load_element(type, results, place);
}

// Each step is monotonic, so a right code lies between those of the bound's ends.
static double code_of(const ts_rope_args *a, double value, double scale) {
  const double quotient = (float)(round_to_type(a->dtype, value) / scale);
  return round_to_type(a->kv_type,
                       fmax(-type_largest(a->kv_type), fmin(quotient, type_largest(a->kv_type))));
}

static bool is_right_code(const ts_rope_args *a, bounded x, double scale, double got) {
  if (isnan(x.value) || is_unbounded(x)) return isnan(got) || !isnan(x.value);
  return got >= code_of(a, x.value - x.error, scale) && got <= code_of(a, x.value + x.error, scale);
}

static bool wrong(const head *h, const char *where, int64_t i, double got, bounded x,
                  failure *why) {
  return fail_with(why, EXIT_CHECK_FAILED,
                   "%s[%lld][%lld][%lld] is %.9g in its %s, but should be %.9g within %.3g",
                   h->part->name, (long long)h->token, (long long)h->number, (long long)i, got,
                   where, x.value, x.error);
}

static bool judge_output(judge *j, const head *h, failure *why) {
  for (int64_t i = 0; i < h->dim; ++i) {
    const double got =
        take_result(j, rope_home(j->plan, h->part->to), place_of(j, h->part->to, h, i));
    if (!bounded_admits(h->values[i], j->plan->args.dtype, got, &j->bound_used))
      return wrong(h, "output", i, got, h->values[i], why);
    h->values[i] = exactly(got); // the cache must agree with it
  }
  return true;
}

static bool judge_cache(judge *j, const head *h, failure *why) {
  const ts_rope_args *a = &j->plan->args;
  const int64_t slot = rope_index(&j->x->operands[TS_ROPE_SLOTS], h->token);
  if (slot < 0 || slot >= a->pages * a->page) return true;
  const double scale = j->x->operands[h->part->scale].name
                           ? input(j, h->part->scale, h->number % a->scale_count)
                           : 1;
  for (int64_t i = 0; i < h->dim; ++i) {
    const double got = take_result(j, h->part->cache, place_in_cache(j, h, slot, i));
    const bounded x = h->values[i];
    if (a->kv_type == a->dtype ? !bounded_admits(x, a->dtype, got, &j->bound_used)
                               : !is_right_code(a, x, scale, got))
      return wrong(h, "cache", i, got * scale, x, why);
  }
  return true;
}

static bool is_given(const judge *j, int tensor) {
  return tensor != ABSENT && *rope_pointer((ts_rope_args *)&j->plan->args, tensor);
}

static bool judge_head(judge *j, const head *h, failure *why) {
  const part *p = h->part;
  for (int64_t i = 0; i < h->dim; ++i)
    h->values[i] = exactly(input(j, rope_home(j->plan, p->from), place_of(j, p->from, h, i)));
  if (p->from != TS_ROPE_V && j->plan->args.qk_norm) normalise(j, h);
  if (p->from != TS_ROPE_V) rotate(j, h);
  return (!is_given(j, p->to) || judge_output(j, h, why)) &&
         (!is_given(j, p->cache) || judge_cache(j, h, why));
}

static bool judge_part(judge *j, const part *p, failure *why) {
  const ts_rope_args *a = &j->plan->args;
  const int64_t heads = p->from == TS_ROPE_Q ? a->heads : a->kv_heads;
  head h = {p, .dim = p->from == TS_ROPE_V ? a->v_dim : a->dim};
  h.values = allocate_zeroed((size_t)h.dim + 1, sizeof *h.values);
  bool right = true;
  for (int64_t i = 0; right && is_given(j, p->from) && i < a->tokens * heads; ++i) {
    h.token = i / heads, h.number = i % heads;
    right = judge_head(j, &h, why);
  }
  free(h.values);
  return right;
}

bool rope_matches_reference(const pass_trial *x, double *bound_used, failure *why) {
  judge j = {x, x->plan, .bound_used = *bound_used};
  for (int t = 0; t < TS_ROPE_TENSORS; ++t) {
    const size_t size = operand_packed_size(&x->operands[t]);
    if (x->operands[t].written && x->operands[t].values)
      j.expected[t] = memcpy(allocate_zeroed(size + 1, 1), x->operands[t].values, size);
  }
  bool right = true;
  for (size_t i = 0; right && i < sizeof parts / sizeof *parts; ++i)
    right = judge_part(&j, &parts[i], why);
  for (int t = 0; t < TS_ROPE_TENSORS; ++t) {
    if (right && j.expected[t] &&
        memcmp(j.expected[t], x->results[0][t], operand_packed_size(&x->operands[t])) != 0)
      right = fail_with(why, EXIT_CHECK_FAILED, "changed an element of %s that is no output",
                        x->operands[t].name);
    free(j.expected[t]);
  }
  *bound_used = j.bound_used;
  return right;
}
