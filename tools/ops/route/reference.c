#include "tools/ops/route/reference.h"

#include <float.h>

#include "gen/ops/route/problem.h"
#include "tools/harness/numbers.h"
#include "tools/reference/bounded.h"

// The description's limits, and the most roundings in a sum of exponentials.
enum { MOST_EXPERTS = 1024, MOST_GROUPS = 32, SUM_ROUNDINGS = 64 };

typedef struct token {
  const ts_route_problem *p;
  long long number;
  const int32_t *ids;
  const float *weights;
  double logits[MOST_EXPERTS], biases[MOST_EXPERTS];
  bounded scores[MOST_EXPERTS], merits[MOST_EXPERTS], groups[MOST_GROUPS];
  bool is_open[MOST_GROUPS]; // whether the group is certainly among the best
} token;

// The exponent is rounded twice, so the error grows with it.
static bounded score(double value, double exponent, double roundings) {
  return (bounded){value, value * (roundings + fmin(fabs(exponent), 200)) * 0x1p-22 + 2 * FLT_MIN};
}

// False if they have a NaN, as softmax does after an infinity.
static bool find_scores(token *t) {
  const ts_route_problem *p = t->p;
  double peak = -INFINITY, total = 0;
  for (int64_t e = 0; e < p->experts; ++e)
    peak = fmax(peak, t->logits[e]);
  for (int64_t e = 0; e < p->experts; ++e)
    total += exp(t->logits[e] - peak);
  for (int64_t e = 0; e < p->experts; ++e) {
    const double x = t->logits[e];
    t->scores[e] = p->score == TS_ROUTE_SCORE_SIGMOID
                       ? score(1 / (1 + exp(-x)), fmin(x, 0), 4)
                       : score(exp(x - peak) / total, x - peak, SUM_ROUNDINGS / 4.0);
    if (isnan(t->scores[e].value)) return false;
    // Without a bias or groups, nothing is rounded before the choice.
    t->merits[e] =
        p->has_bias || p->groups > 1
            ? bounded_binary(OP_ADD, t->scores[e], (bounded){t->biases[e], 0}, (arithmetic){0})
            : (bounded){x, 0};
  }
  return true;
}

static bool is_surely_above(bounded x, bounded y) {
  return x.value - x.error > y.value + y.error;
}

static bool expert_wins(const token *t, int64_t one, int64_t other) {
  const bool tie = t->logits[one] == t->logits[other] && t->biases[one] == t->biases[other];
  return tie ? one < other : is_surely_above(t->merits[one], t->merits[other]);
}

static bool group_wins(const token *t, int64_t one, int64_t other) {
  const bool tie = t->groups[one].value == t->groups[other].value;
  return tie ? one < other : is_surely_above(t->groups[one], t->groups[other]);
}

static bounded group_merit(const token *t, int64_t group) {
  const int64_t size = t->p->experts / t->p->groups;
  double best = -INFINITY, second = -INFINITY, error = 0;
  for (int64_t e = 0; e < t->p->experts; ++e) {
    if (e / size != group) continue;
    const bounded *it = &t->merits[e];
    second = fmax(second, fmin(best, it->value));
    best = fmax(best, it->value);
    error = fmax(error, it->error);
  }
  if (t->p->group_score == TS_ROUTE_GROUP_SCORE_MAX) return (bounded){best, error};
  return bounded_round((bounded){best + second, 2 * error}, (arithmetic){0});
}

static bool judge_groups(token *t, failure *why) {
  const ts_route_problem *p = t->p;
  int64_t open = 0;
  for (int64_t g = 0; g < p->groups; ++g)
    t->groups[g] = group_merit(t, g);
  for (int64_t g = 0; g < p->groups; ++g) {
    int64_t above = 0, below = 0, chosen = 0;
    for (int64_t other = 0; other < p->groups; ++other)
      if (other != g) above += group_wins(t, other, g), below += group_wins(t, g, other);
    for (int64_t i = 0; i < p->topk; ++i)
      chosen += t->ids[i] / (p->experts / p->groups) == g;
    open += t->is_open[g] = chosen || below >= p->groups - p->top_groups;
    if ((chosen && above >= p->top_groups) || open > p->top_groups)
      return fail_with(why, EXIT_CHECK_FAILED,
                       "token %lld has experts outside its %lld best groups", t->number,
                       (long long)p->top_groups);
  }
  return true;
}

static bool judge_choices(const token *t, failure *why) {
  bool is_taken[MOST_EXPERTS] = {0};
  for (int i = 0; i < t->p->topk; ++i) {
    is_taken[t->ids[i]] = true;
    for (int e = 0; e < t->p->experts; ++e)
      if (!is_taken[e] && t->is_open[e / (t->p->experts / t->p->groups)] &&
          expert_wins(t, e, t->ids[i]))
        return fail_with(why, EXIT_CHECK_FAILED,
                         "ids[%lld][%d] is %d, but expert %d goes before it", t->number, i,
                         t->ids[i], e);
  }
  return true;
}

static bool judge_weights(const token *t, float factor, double *bound_used, failure *why) {
  bounded sum = {t->p->renormalise ? 1e-20 : 1, 0};
  for (int i = 0; t->p->renormalise && i < t->p->topk; ++i)
    sum = bounded_binary(OP_ADD, sum, t->scores[t->ids[i]], (arithmetic){0});
  for (int i = 0; i < t->p->topk; ++i) {
    const bounded share = bounded_binary(OP_DIVIDE, t->scores[t->ids[i]], sum, (arithmetic){0});
    const bounded weight =
        bounded_binary(OP_MULTIPLY, share, (bounded){factor, 0}, (arithmetic){0});
    if (!bounded_admits(weight, TS_F32, t->weights[i], bound_used))
      return fail_with(why, EXIT_CHECK_FAILED,
                       "weights[%lld][%d] is %.9g, but should be %.9g within %.3g", t->number, i,
                       (double)t->weights[i], weight.value, weight.error);
  }
  return true;
}

static bool has_distinct_experts(const token *t, failure *why) {
  bool is_taken[MOST_EXPERTS] = {0};
  for (int i = 0; i < t->p->topk; ++i) {
    const int32_t id = t->ids[i];
    if (id < 0 || id >= t->p->experts || is_taken[id])
      return fail_with(why, EXIT_CHECK_FAILED, "ids[%lld][%d] is %d, which is no further expert",
                       t->number, i, id);
    is_taken[id] = true;
  }
  return true;
}

bool route_matches_reference(const pass_trial *x, double *bound_used, failure *why) {
  const route_plan *plan = x->plan;
  const ts_route_problem *p = &plan->checked;
  token t = {.p = p};
  for (int64_t e = 0; p->has_bias && e < p->experts; ++e)
    t.biases[e] = load_element(TS_F32, x->operands[ROUTE_BIAS].values, e);
  for (; t.number < p->tokens; ++t.number) {
    t.ids = (const int32_t *)x->results[0][ROUTE_IDS] + t.number * p->topk;
    t.weights = (const float *)x->results[0][ROUTE_WEIGHTS] + t.number * p->topk;
    for (int64_t e = 0; e < p->experts; ++e)
      t.logits[e] = load_element((ts_type)p->dtype, x->operands[ROUTE_LOGITS].values,
                                 t.number * p->experts + e);
    if (!has_distinct_experts(&t, why)) return false;
    if (find_scores(&t) && !(judge_groups(&t, why) && judge_choices(&t, why) &&
                             judge_weights(&t, plan->args.factor, bound_used, why)))
      return false;
  }
  return true;
}
