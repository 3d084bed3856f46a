// docs/internals/error-bounds.md derives the bounds.
#include "tools/ops/attention/reference.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "tools/harness/numbers.h"
#include "tools/harness/tasks.h"
#include "tools/reference/bounded.h"

#define F32_ROUNDING 0x1p-24
// A sum of terms with random signs passes this many times their 2-norm once in 10^12.
#define DEVIATIONS 7.5
// A score so far below the largest has no weight in f32.
#define NEGLIGIBLE 200

enum { LANES = 4, LSE_COLUMN = -1, LEAST_GAIN_ROWS = 100 };

// What one row of the output came to.
typedef struct finding {
  bool wrong, has_gain;
  int64_t column;
  double found, expected, bound;
  double bound_used;
  double gain;  // how much larger than the reference the row is, as a share of it
  double drift; // the share that may be off in the same direction in every row
} finding;

// The query heads of one KV head of one sequence.
typedef struct head_group {
  const attention_evidence *evidence;
  const attention_trial *t;
  int64_t b, kv_head, size;
  int64_t queries, keys, first_row, first_key;
  int64_t k_width, v_width;   // whole LANES, padded with zeros
  double *k, *v, *k_norms;    // with their scales applied
  double rounding, underflow; // of a weight in `dtype`: its relative and its absolute error
  bool spoilt[TS_ATTENTION_WIDEST_DIM]; // columns of V with NaN or infinity
  finding *findings;
} head_group;

typedef struct score {
  double value, error;
  bool may_tie; // a kernel gives the same bits to all such scores of this value
} score;

// A row's weights are exp(score - peak). Each has a slack: how far off a right kernel may have it.
typedef struct row_sums {
  double weights, slack, rounding_slack;
  double values[TS_ATTENTION_WIDEST_DIM];
  double slack_1[TS_ATTENTION_WIDEST_DIM], slack_2[TS_ATTENTION_WIDEST_DIM]; // norms of slack * v
} row_sums;

static double head_value(const head_group *g, attention_slot slot, int64_t head, double absent) {
  const operand *item = &g->t->operands[slot];
  return item->name ? load_element(TS_F32, item->values, g->b * item->rows + head) : absent;
}

static double dot(const double *x, const double *y, int64_t width) {
  double sums[LANES] = {0};
  for (int64_t at = 0; at < width; at += LANES)
    for (int lane = 0; lane < LANES; ++lane)
      sums[lane] += x[at + lane] * y[at + lane];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

static void load_row(operand item, int64_t row, int64_t columns, double scale, double *to) {
  for (int64_t column = 0; column < columns; ++column)
    to[column] = scale * load_element(item.type, item.values, row * item.columns + column);
}

static void load_key(void *shared, int64_t key) {
  const head_group *g = shared;
  const ts_attention_problem *p = &g->t->problem;
  double *k = g->k + key * g->k_width, *v = g->v + key * g->v_width;
  load_row(attention_cache_rows(g->t, SLOT_K), g->first_key + key, p->dim,
           head_value(g, SLOT_K_SCALE, g->kv_head, 1), k);
  load_row(attention_cache_rows(g->t, SLOT_V), g->first_key + key, p->v_dim,
           head_value(g, p->latent ? SLOT_K_SCALE : SLOT_V_SCALE, g->kv_head, 1), v);
  if (attention_is_hole(g->t, g->b, key)) memset(v, 0, (size_t)p->v_dim * sizeof *v);
  g->k_norms[key] = sqrt(dot(k, k, g->k_width));
}

static bool is_visible(const ts_attention_args *args, int64_t key, int64_t own) {
  const int64_t ahead = key - own;
  if (args->chunk && (own < 0 || key / args->chunk != own / args->chunk)) return false;
  if (args->window && -ahead >= args->window) return false;
  if (args->window_right != TS_WINDOW_BY_MASK) return ahead <= args->window_right;
  return args->mask == TS_MASK_NONE || ahead <= 0;
}

static score capped(score s, double cap) {
  const double value = cap * tanh(s.value / cap);
  const double flattest = tanh(fmax(0, fabs(s.value) - s.error) / cap);
  return (score){value, s.error * (1 - flattest * flattest) + cap * 8 * F32_ROUNDING, s.may_tie};
}

// Kernels add in f32, as PyTorch does, where a huge bias absorbs a score whole.
static score biased(score s, double bias) {
  const double reach = fabs(s.value) + s.error;
  const bool absorbed = (float)(bias + reach) == bias && (float)(bias - reach) == bias;
  return (score){absorbed ? bias : s.value + bias,
                 s.error + 8 * F32_ROUNDING * (fabs(s.value) + fabs(bias)), s.may_tie || absorbed};
}

// Minus infinity for the keys that the query does not see. False for a query with an infinity.
static bool compute_scores(const head_group *g, int64_t index, score *scores) {
  const ts_attention_args *args = &g->t->plan->args;
  const operand *bias = &g->t->operands[SLOT_BIAS];
  const int64_t row = g->first_row + index, query = index % g->queries;
  const int64_t own = args->mask == TS_MASK_CAUSAL_TOP ? query : query + g->keys - g->queries;
  const double slope = head_value(g, SLOT_SLOPES, g->kv_head * g->size + index / g->queries, 0);
  double q[TS_ATTENTION_WIDEST_DIM] = {0};
  load_row(g->t->operands[SLOT_Q], row, args->dim,
           args->softmax_scale ? args->softmax_scale : 1 / sqrt((double)args->dim), q);
  const double q_error = sqrt(dot(q, q, g->k_width)) * (double)(args->dim + 8) * F32_ROUNDING;
  int terms = 0;
  for (int64_t column = 0; column < args->dim; ++column)
    terms += q[column] != 0;
  for (int64_t key = 0; key < g->keys; ++key) {
    scores[key] = (score){.value = -INFINITY};
    if (!is_visible(args, key, own) || attention_is_hole(g->t, g->b, key)) continue;
    const double added = bias->name
                             ? load_element(bias->type, bias->values, row * bias->columns + key)
                             : -slope * fabs((double)(key - own));
    score s = {dot(q, g->k + key * g->k_width, g->k_width), q_error * g->k_norms[key], terms <= 1};
    if (args->softcap) s = capped(s, args->softcap);
    if (added != -INFINITY || isnan(s.value)) scores[key] = biased(s, added);
  }
  return !isinf(q_error);
}

static bool is_negligible(const score *s, const score *top) {
  return s->value + s->error < top->value - top->error - NEGLIGIBLE || s->value == -INFINITY;
}

// Then the weights are equal, however large the scores and their errors are.
static bool is_tied(const head_group *g, const score *scores, const score *top) {
  for (const score *s = scores; s <= scores + g->keys; ++s)
    if (!is_negligible(s, top) && !(s->may_tie && s->value == top->value)) return false;
  return true;
}

static void add_values(row_sums *restrict sums, const double *restrict v, int64_t width,
                       double weight, double slack) {
  for (int64_t at = 0; at < width; at += LANES) {
    for (int lane = 0; lane < LANES; ++lane) {
      const double value = v[at + lane], off = slack * fabs(value);
      sums->values[at + lane] += weight * value;
      sums->slack_1[at + lane] += off;
      sums->slack_2[at + lane] += off * off;
    }
  }
}

// The sink is the last of `scores`. An error common to all scores cancels, so each is taken
// relative to that of `top`.
static void sum_row(const head_group *g, const score *scores, const score *top, bool exact,
                    row_sums *sums) {
  const double keys = (double)g->keys;
  const bool exact_sums = exact && !g->evidence->unit.never_exact, tied = is_tied(g, scores, top);
  const double roundings =
      64 + 4 * (double)g->evidence->splits + (exact_sums ? 0 : 8 * sqrt(keys) + keys / 2);
  const double relative = roundings * F32_ROUNDING + (exact ? 0 : g->rounding);
  for (const score *s = scores; s <= scores + g->keys; ++s) {
    if (s->value == -INFINITY) continue;
    const double weight = exp(s->value - top->value);
    const double error = s == top || tied ? 0 : s->error + top->error;
    const double highest = exp(fmin(s->value - top->value + error, 1));
    const double rounded = weight * relative + (exact ? 0 : fmin(weight, g->underflow));
    const double slack = (highest - weight) * (1 + relative) + rounded;
    sums->weights += weight;
    sums->slack += slack;
    sums->rounding_slack += rounded;
    if (s < scores + g->keys && slack > 0)
      add_values(sums, g->v + (s - scores) * g->v_width, g->v_width, weight, slack);
  }
}

static void judge(finding *f, int64_t column, ts_type type, double found, bounded expected) {
  if (!bounded_admits(expected, type, found, &f->bound_used) && !f->wrong) {
    *f = (finding){.wrong = true,
                   .column = column,
                   .found = found,
                   .expected = expected.value,
                   .bound = expected.error};
  }
}

// Any mean of V's rows lies within this of 0.
static double largest_value(const head_group *g, int64_t column) {
  double largest = 0;
  for (int64_t key = 0; key < g->keys; ++key)
    largest = fmax(largest, fabs(g->v[key * g->v_width + column]));
  return largest;
}

// Huge scores may be too close for f32 to tell which is larger.
static bool is_undecided(const row_sums *sums) {
  return sums->slack > sums->weights / 2;
}

static bounded expected_element(const head_group *g, const row_sums *sums, int64_t column) {
  if (!sums->weights) return (bounded){0, 0};
  if (is_undecided(sums)) return (bounded){0, 1.01 * largest_value(g, column) + 0x1p-120};
  const double value = sums->values[column] / sums->weights;
  // Hard values have no random signs to rely on.
  const double spread = g->t->hard
                            ? sums->slack_1[column]
                            : fmin(sums->slack_1[column], DEVIATIONS * sqrt(sums->slack_2[column]));
  const double flushed = g->t->hard ? flushed_below(g->evidence->unit, g->t->problem.kv_type) : 0;
  return (bounded){value, (spread + fabs(value) * sums->slack) / (sums->weights - sums->slack) +
                              (spread ? 0x1p-120 + flushed : 0)};
}

static void judge_output(const head_group *g, int64_t row, const row_sums *sums, finding *f) {
  const ts_attention_problem *p = &g->t->problem;
  double excess = 0, squares = 0;
  for (int64_t column = 0; column < p->v_dim; ++column) {
    const double found = load_element(p->out, g->evidence->o, row * p->v_dim + column);
    // A weight of 0 turns infinity into NaN, and passes NaN on from a key that is not seen.
    if (g->spoilt[column] && (!isfinite(found) || isfinite(sums->values[column]))) continue;
    const bounded expected =
        g->spoilt[column] ? (bounded){NAN, 0} : expected_element(g, sums, column);
    judge(f, column, p->out, found, expected);
    excess += (found - expected.value) * expected.value;
    squares += expected.value * expected.value;
  }
  if (is_undecided(sums)) f->bound_used = 0; // a range is no measure of accuracy
  // Tiny rows are subnormal in f16, and in short ones the values may cancel. Rows that one key
  // rules all repeat its values, and so round alike.
  f->has_gain = !g->t->hard && g->t->kinds[row] == QUERY_PLAIN && p->v_dim >= 16 &&
                squares > 0x1p-16 && sums->weights > 1.25;
  if (!f->has_gain) return;
  f->gain = excess / squares;
  f->drift = fmax(0, sums->slack / sums->weights - g->rounding) + g->rounding / 16;
}

static bounded expected_lse(const head_group *g, const score *scores, const score *top,
                            const row_sums *sums) {
  if (!sums->weights) return (bounded){-INFINITY, 0};
  double worst = 0;
  for (const score *s = scores; s <= scores + g->keys; ++s)
    if (!is_negligible(s, top)) worst = fmax(worst, s->error);
  // f16's weights are lifted by up to 2^15, whose logarithm is then taken off again.
  const double logarithm = log(sums->weights), lift = g->t->problem.dtype == TS_F16 ? 21 : 0;
  return (bounded){top->value + logarithm,
                   worst - log1p(-fmin(0.5, sums->rounding_slack / sums->weights)) +
                       8 * F32_ROUNDING * (fabs(top->value) + logarithm + lift)};
}

static void judge_alike(const attention_evidence *evidence, int64_t row, bounded o, bounded lse,
                        finding *f) {
  const ts_attention_problem *p = &evidence->trial->problem;
  for (int64_t column = 0; column < p->v_dim; ++column)
    judge(f, column, p->out, load_element(p->out, evidence->o, row * p->v_dim + column), o);
  if (evidence->lse) judge(f, LSE_COLUMN, TS_F32, evidence->lse[row], lse);
}

static void judge_scores(const head_group *g, int64_t row, const score *scores, finding *f) {
  const score *top = scores;
  for (const score *s = scores; s <= scores + g->keys; ++s) {
    if (isnan(s->value)) {
      judge_alike(g->evidence, row, (bounded){NAN, 0}, (bounded){NAN, 0}, f);
      return;
    }
    if (s->value > top->value) top = s;
  }
  // Then every weight is 1, which no type rounds, and V's grid keeps the sums exact.
  const bool exact = !g->t->hard && g->t->kinds[row] == QUERY_ZERO &&
                     g->t->problem.bias == TS_BIAS_NONE && scores[g->keys].value == -INFINITY;
  row_sums sums = {0};
  sum_row(g, scores, top, exact, &sums);
  judge_output(g, row, &sums, f);
  if (g->evidence->lse)
    judge(f, LSE_COLUMN, TS_F32, g->evidence->lse[row], expected_lse(g, scores, top, &sums));
}

static void check_row(void *shared, int64_t index) {
  const head_group *g = shared;
  const int64_t row = g->first_row + index;
  finding *f = &g->findings[index];
  *f = (finding){0};
  if (mix_bits(g->t->seed, (uint64_t)row) % g->evidence->sampling) {
    const bounded any_number = {0, DBL_MAX};
    if (!g->t->hard) judge_alike(g->evidence, row, any_number, any_number, f);
    return;
  }
  score *scores = allocate_zeroed((size_t)g->keys + 1, sizeof *scores);
  const double sink =
      head_value(g, SLOT_SINKS, g->kv_head * g->size + index / g->queries, -INFINITY);
  scores[g->keys] = (score){sink, isfinite(sink) ? 8 * F32_ROUNDING * fabs(sink) : 0, false};
  if (compute_scores(g, index, scores)) judge_scores(g, row, scores, f);
  free(scores);
}

typedef struct tally {
  int64_t rows, wrong_rows, gain_rows;
  double bound_used, gains, gain_squares, drifts;
  char first[256];
} tally;

static void describe_finding(const head_group *g, int64_t index, tally *total) {
  static const char *const kinds[] = {[QUERY_PLAIN] = "plain", [QUERY_ZERO] = "zero",
                                      [QUERY_STEEP] = "steep", [QUERY_HUGE] = "huge",
                                      [QUERY_TIED] = "tied",   [QUERY_DOMINANT] = "dominated",
                                      [QUERY_NAN] = "NaN",     [QUERY_INFINITE] = "infinite"};
  const finding *f = &g->findings[index];
  const int64_t head = g->kv_head * g->size + index / g->queries;
  char what[32] = "the LSE";
  if (f->column != LSE_COLUMN) (void)snprintf(what, sizeof what, "O[%lld]", (long long)f->column);
  (void)snprintf(total->first, sizeof total->first,
                 "%s of sequence %lld, head %lld, query %lld (a %s one) is %.9g, not %.9g +- %.3g",
                 what, (long long)g->b, (long long)head, (long long)(index % g->queries),
                 kinds[g->t->kinds[g->first_row + index]], f->found, f->expected, f->bound);
}

static void check_group(head_group *g, tally *total) {
  const ts_attention_problem *p = &g->t->problem;
  const sequence *s = &g->t->sequences[g->b];
  g->queries = s->queries;
  g->keys = s->keys;
  g->first_row = s->queries_before * p->heads + g->kv_head * g->size * s->queries;
  g->first_key = s->keys_before * p->kv_heads + g->kv_head * s->keys;
  const int64_t rows = g->size * g->queries;
  const double width = (double)(g->k_width + g->v_width);
  run_tasks(g->keys, 4 * width, load_key, g);
  memset(g->spoilt, 0, sizeof g->spoilt);
  for (int64_t at = 0; g->t->hard && at < g->keys * g->v_width; ++at)
    if (!isfinite(g->v[at])) g->spoilt[at % g->v_width] = true;
  run_tasks(rows, (double)g->keys * width / (double)g->evidence->sampling, check_row, g);
  total->rows += rows;
  for (int64_t index = 0; index < rows; ++index) {
    const finding *f = &g->findings[index];
    if (f->wrong && !total->wrong_rows++) describe_finding(g, index, total);
    total->bound_used = fmax(total->bound_used, f->bound_used);
    total->gain_rows += f->has_gain;
    total->gains += f->gain;
    total->gain_squares += f->gain * f->gain;
    total->drifts += f->drift;
  }
}

static bool repeats_rows(const ts_attention_operand *q) {
  return (q->batches > 1 && !q->batch_stride) || (q->heads > 1 && !q->head_stride) ||
         (q->tokens > 1 && !q->token_stride);
}

// Truncated weights pass every element's bound, but make all rows a little too small. It takes
// many independent rows to tell.
static bool is_unbiased(const ts_attention_problem *p, const tally *total, failure *why) {
  if (total->gain_rows < LEAST_GAIN_ROWS || repeats_rows(&p->q)) return true;
  const double rows = (double)total->gain_rows, gain = total->gains / rows;
  const double variance = fmax(0, total->gain_squares / rows - gain * gain);
  const double limit = DEVIATIONS * sqrt(variance / rows) + total->drifts / rows;
  return fabs(gain) <= limit ||
         fail_with(why, EXIT_CHECK_FAILED,
                   "O is biased: %lld rows are on average %.3g of their size too %s, and rounding "
                   "explains %.3g",
                   (long long)total->gain_rows, fabs(gain), gain < 0 ? "small" : "large", limit);
}

static bool spare_rows_are_clear(const attention_evidence *evidence, failure *why) {
  const attention_trial *t = evidence->trial;
  const int64_t end = t->operands[SLOT_O].rows;
  finding f = {0};
  for (int64_t row = end - t->spare_tokens * t->problem.heads; row < end; ++row)
    judge_alike(evidence, row, (bounded){0, 0}, (bounded){-INFINITY, 0}, &f);
  return !f.wrong ||
         fail_with(why, EXIT_CHECK_FAILED, "%s of a token that no sequence has is %.9g, not %.9g",
                   f.column == LSE_COLUMN ? "the LSE" : "O", f.found, f.expected);
}

bool attention_matches_reference(const attention_evidence *evidence, double *bound_used,
                                 failure *why) {
  const attention_trial *t = evidence->trial;
  const ts_attention_problem *p = &t->problem;
  if (!spare_rows_are_clear(evidence, why)) return false;
  if (p->empty) return true;
  size_t queries = 1, keys = 1;
  for (const sequence *s = t->sequences; s < t->sequences + p->batch; ++s) {
    if ((size_t)s->queries > queries) queries = (size_t)s->queries;
    if ((size_t)s->keys > keys) keys = (size_t)s->keys;
  }
  head_group g = {.evidence = evidence,
                  .t = t,
                  .size = p->heads / p->kv_heads,
                  .k_width = (p->dim + LANES - 1) / LANES * LANES,
                  .v_width = (p->v_dim + LANES - 1) / LANES * LANES,
                  .rounding = type_spacing(p->dtype, 1) / 2,
                  .underflow = p->dtype == TS_F16 ? 0x1p-25 : 0x1p-120};
  g.k = allocate_zeroed(keys * (size_t)g.k_width, sizeof(double));
  g.v = allocate_zeroed(keys * (size_t)g.v_width, sizeof(double));
  g.k_norms = allocate_zeroed(keys, sizeof(double));
  g.findings = allocate_zeroed(queries * (size_t)g.size, sizeof(finding));
  tally total = {0};
  for (g.b = 0; g.b < p->batch; ++g.b)
    for (g.kv_head = 0; g.kv_head < p->kv_heads; ++g.kv_head)
      check_group(&g, &total);
  free(g.k);
  free(g.v);
  free(g.k_norms);
  free(g.findings);
  *bound_used = fmax(*bound_used, total.bound_used);
  if (!total.wrong_rows) return is_unbiased(p, &total, why);
  return fail_with(why, EXIT_CHECK_FAILED, "%lld of %lld rows are wrong; first: %s",
                   (long long)total.wrong_rows, (long long)total.rows, total.first);
}
