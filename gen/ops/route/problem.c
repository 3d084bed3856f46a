#include "gen/ops/route/problem.h"

#include "gen/base/memory.h"
#include "gen/problem/needs.h"
#include "runtime/core/names.h"
#include "runtime/dispatch/request.h"

static bool complete(const ts_operator *op, void *fields, const ts_set *set, failure *idle,
                     failure *why) {
  (void)idle;
  route_plan *plan = fields;
  ts_route_line *line = &plan->line;
  ts_route_args *a = &plan->args;
  if (line->gap > MAX_PADDING || line->offset > MAX_PADDING)
    return fail_with(why, EXIT_BAD_INPUT, "gap or offset is larger than %d", MAX_PADDING);
  if (line->groups <= 1 && line->top_groups <= 1) line->groups = line->top_groups = 0;
  line_arguments(op->schema, line, a);
  if (!accepted(ts_check_members(op->schema, a), why)) return false;
  void *const words = made_up_address(line->offset, TS_F32);
  a->logits = (ts_input){made_up_address(line->offset, a->dtype), a->experts + line->gap, 0};
  a->bias.data = line->bias ? words : NULL;
  a->ids = (ts_output){words, a->topk + 2 * line->gap, 0};
  a->weights = (ts_output){words, a->topk + 3 * line->gap, 0};
  return accepted(op->check(op, set, NULL, a, &plan->checked), why);
}

static ts_status on_target(const void *fields, const ts_target *target, void *checked) {
  (void)target;
  *(ts_route_problem *)checked = ((const route_plan *)fields)->checked;
  return TS_OK;
}

static ts_status select_instance(const void *fields, ts_context *context, const char *instance,
                                 ts_selection *selection) {
  ts_route_args args = ((const route_plan *)fields)->args;
  args.instance = instance;
  return ts_request_select(context, &ts_route_operator, &args, selection);
}

static void list_needs(const problem *item, json_t *needs) {
  const ts_route_problem *p = &problem_route_plan(item)->checked;
  json_t *need = allocated(json_object());
  set_word(need, "dtype", ts_type_name((ts_type)p->dtype), "");
  json_array_append_new(needs, need_with(need, "general", json_true()));
  json_object_set_new(need, "experts",
                      json_integer(ts_route_group_room(p) * (p->experts / p->groups)));
  json_object_set_new(need, "topk", json_integer(p->topk));
  json_array_append_new(needs, need);
  if (p->vector * ts_type_bytes((ts_type)p->dtype) < 16)
    json_array_append_new(needs, need_with(need, "aligned", json_false()));
}

const problem_syntax route_syntax = {.fields_size = sizeof(route_plan),
                                     .complete = complete,
                                     .on_target = on_target,
                                     .select = select_instance,
                                     .list_needs = list_needs};
