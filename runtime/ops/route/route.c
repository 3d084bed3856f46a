// route's checks, its selection, its launch and its problem line.
#include "route.h"

#include "arithmetic.h"
#include "names.h"
#include "problem_line.h"
#include "single_pass.h"
#include "views.h"

enum { LOGITS, BIAS, IDS, WEIGHTS, TENSORS };
enum { MOST_HELD = 1024 }; // by the lanes of one token
// Cycles: a block's trips to memory, an exchange between lanes, and a lane's look at an expert.
enum { LATENCY = 1500, EXCHANGE = 30, LOOK = 10 };

TS_CHECK_PROBLEM_TYPE(ts_route_problem);

static ts_status check_views(const ts_route_args *a, ts_used_view views[TENSORS]) {
  const ts_axis one = {1, 0};
  views[LOGITS] =
      (ts_used_view){.view = ts_matrices("logits", a->logits.data, ts_type_bytes(a->dtype),
                                         a->experts, (ts_axis){a->tokens, a->logits.ld}, one)};
  views[BIAS] = (ts_used_view){ts_words("bias", a->bias.data, a->experts), .optional = true};
  views[IDS] = (ts_used_view){
      ts_matrices("ids", a->ids.data, 4, a->topk, (ts_axis){a->tokens, a->ids.ld}, one),
      .written = true};
  views[WEIGHTS] = (ts_used_view){
      ts_matrices("weights", a->weights.data, 4, a->topk, (ts_axis){a->tokens, a->weights.ld}, one),
      .written = true};
  return ts_check_views(views, TENSORS);
}

static ts_status check_groups(const ts_route_args *a, const ts_route_problem *p) {
  const long long groups = p->groups, size = p->experts / groups;
  if (groups == 1 && (a->top_groups > 1 || a->group_score))
    return TS_INVALID("%s needs groups", a->group_score ? "group_score" : "top_groups");
  if (p->experts % groups)
    return TS_INVALID("groups (%lld) must divide experts (%lld)", groups, (long long)p->experts);
  if (!p->top_groups || p->top_groups > groups)
    return TS_INVALID("top_groups (%lld) must be from 1 to groups (%lld)", (long long)p->top_groups,
                      groups);
  if (groups > 1 && size == 1 && a->group_score == TS_ROUTE_GROUP_SCORE_TOP2)
    return TS_INVALID("group_score=top2 needs two experts in each group");
  if (ts_route_group_room(p) * size > MOST_HELD)
    return TS_INVALID("%lld groups may have %lld experts each, not %lld", groups,
                      (long long)(MOST_HELD / ts_route_group_room(p)), size);
  if (p->topk && p->topk <= p->top_groups * size) return TS_OK;
  return TS_INVALID("topk (%lld) must be from 1 to the %lld experts%s", (long long)p->topk,
                    p->top_groups * size, groups > 1 ? " of the top groups" : "");
}

static ts_status check(const ts_operator *op, const ts_set *set, const ts_target *target,
                       void *args, void *checked) {
  (void)set, (void)target;
  ts_route_args *a = args;
  ts_route_problem *p = checked;
  TS_TRY(ts_check_members(op->schema, a));
  if (!a->dtype) a->dtype = TS_BF16;
  if (a->dtype != TS_BF16 && a->dtype != TS_F16 && a->dtype != TS_F32)
    return TS_INVALID("route has no dtype=%s, only bf16, f16 and f32", ts_type_name(a->dtype));
  *p = (ts_route_problem){.tokens = a->tokens,
                          .experts = a->experts,
                          .topk = a->topk,
                          .groups = a->groups ? a->groups : 1,
                          .top_groups = a->groups > 1 ? a->top_groups : 1,
                          .dtype = a->dtype,
                          .score = a->score,
                          .group_score = a->group_score,
                          .has_bias = a->bias.data != NULL,
                          .renormalise = a->renormalise};
  TS_TRY(check_groups(a, p));
  ts_used_view views[TENSORS];
  TS_TRY(check_views(a, views));
  const int64_t bias_alignment = ts_view_alignment(&views[BIAS].view);
  const int64_t bits = ts_view_alignment(&views[LOGITS].view) / ts_type_bytes(a->dtype) |
                       (bias_alignment < 16 ? bias_alignment / 4 : 0) | p->experts / p->groups;
  p->vector = bits & -bits;
  return TS_OK;
}

static ts_status check_launch(const void *args, const void *checked, ts_footprint *call) {
  (void)checked;
  ts_used_view views[TENSORS];
  TS_TRY(check_views(args, views));
  return ts_add_views(call, views, TENSORS);
}

static void wanted_row(const void *checked, ts_any_row *row) {
  row->route.dtype = ts_type_name((ts_type)((const ts_route_problem *)checked)->dtype);
}

static ts_tuning_facts tuning_facts(const void *checked) {
  const ts_route_problem *p = checked;
  return (ts_tuning_facts){.features = {p->experts, p->topk, p->groups, p->score, p->has_bias,
                                        p->renormalise, p->vector},
                           .sizes = {p->tokens}};
}

static const char *refusal(const ts_instance *instance, const void *checked) {
  const ts_route_problem *p = checked;
  const ts_route_row *row = &instance->row.route;
  if (strcmp(row->dtype, ts_type_name((ts_type)p->dtype)) != 0) return "it is for another type";
  if (ts_route_group_room(p) > row->lanes) return "it is for fewer groups";
  if (p->experts / p->groups > row->lanes / ts_route_group_room(p) * row->held)
    return "it is for fewer experts";
  if (p->topk > row->topk) return "it is for a smaller topk";
  if (row->vector <= p->vector) return NULL;
  return "pointers, strides and groups must be multiples of its vectors";
}

static int64_t blocks_for(const ts_instance *instance, const ts_route_problem *p) {
  return divide_up(p->tokens, instance->threads / instance->row.route.lanes);
}

static ts_estimate cost(const ts_instance *instance, const void *checked, const ts_machine *machine,
                        int64_t split) {
  (void)split;
  const ts_route_problem *p = checked;
  const ts_route_row *row = &instance->row.route;
  const int64_t bytes = p->tokens * (p->experts * ts_type_bytes((ts_type)p->dtype) + 8 * p->topk);
  const int64_t choice = EXCHANGE * __builtin_ctz((unsigned)row->lanes) + LOOK * row->held;
  return (ts_estimate){.us = ts_pass_us(instance, machine, (double)bytes, row->vector > 1,
                                        blocks_for(instance, p),
                                        (double)(LATENCY + (p->topk + 2) * choice)),
                       .split_k = 1};
}

static int list_steps(const ts_instance *instance, const void *checked, const ts_machine *machine,
                      const ts_estimate *estimate, const void *call, ts_step steps[TS_MAX_STEPS]) {
  (void)machine, (void)estimate;
  const ts_route_problem *p = checked;
  const ts_route_args *a = call;
  *steps = (ts_step){.blocks = (uint32_t)blocks_for(instance, p),
                     .threads = (uint32_t)instance->threads,
                     .starts_early = true,
                     .args_size = sizeof steps->args.route};
  steps->args.route = (ts_route_kernel_args){
      .logits = {(char *)a->logits.data, a->logits.ld, 0},
      .ids = {a->ids.data, a->ids.ld, 0},
      .weights = {a->weights.data, a->weights.ld, 0},
      .bias = a->bias.data,
      .tokens = (int)p->tokens,
      .topk = (int)p->topk,
      .groups = (int)p->groups,
      .top_groups = (int)p->top_groups,
      .group_size = (int)(p->experts / p->groups),
      .group_bits = __builtin_ctz((unsigned)(instance->row.route.lanes / ts_route_group_room(p))),
      .is_sigmoid = p->score == TS_ROUTE_SCORE_SIGMOID,
      .sums_two = p->group_score == TS_ROUTE_GROUP_SCORE_TOP2,
      .renormalise = (int)p->renormalise};
  ts_route_pass_on(a, &steps->args.route);
  return steps->blocks > 0;
}

static void to_line(const void *checked, const void *args, const ts_target *target, void *keys) {
  (void)args, (void)target;
  const ts_route_problem *p = checked;
  ts_route_line *line = keys;
  line->tokens = p->tokens, line->experts = p->experts, line->topk = p->topk;
  if (p->groups > 1) line->groups = p->groups, line->top_groups = p->top_groups;
  line->dtype = p->dtype, line->score = p->score, line->group_score = p->group_score;
  line->bias = p->has_bias, line->renormalise = p->renormalise;
  const int64_t bits = p->experts / p->groups | 16 / ts_type_bytes((ts_type)p->dtype);
  line->offset = p->vector < (bits & -bits) ? p->vector : 0;
}

const ts_operator ts_route_operator = {.schema = &ts_route_schema,
                                       .problem_size = sizeof(ts_route_problem),
                                       .check = check,
                                       .check_launch = check_launch,
                                       .wanted_row = wanted_row,
                                       .tuning_facts = tuning_facts,
                                       .refusal = refusal,
                                       .cost = cost,
                                       .steps = list_steps,
                                       .to_line = to_line};
