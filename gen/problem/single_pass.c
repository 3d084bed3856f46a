#include "gen/problem/single_pass.h"

#include "gen/base/memory.h"
#include "gen/problem/needs.h"
#include "runtime/core/names.h"

enum { WIDEST_VECTOR = 8 };

#define BAD(why, ...) fail_with(why, EXIT_BAD_INPUT, __VA_ARGS__)

// Fills in a packed stride, and forgets a given one that is packed, or that addresses nothing.
static int64_t take_stride(pass_plan *plan, const char *prefix, const ts_tensor *tensor,
                           int64_t packed, failure *idle) {
  const ts_schema *schema = plan->op->schema;
  int64_t *given = ts_pass_key(schema, plan->keys, prefix, tensor->name);
  if (!given || *given == TS_UNSET) return packed;
  const int64_t stride = *given;
  const bool is_absent = !plan->checked.tensors[tensor - schema->tensors].type;
  if (is_absent && tensor == schema->quantised.scales)
    BAD(idle, "%s%s needs a quantised %s", prefix, tensor->name, schema->quantised.values->name);
  else if (is_absent)
    BAD(idle, "%s%s needs %s=1", prefix, tensor->name, tensor->name);
  if (is_absent || stride == packed) *given = TS_UNSET;
  return stride;
}

static void lay_out(pass_plan *plan, const ts_tensor *tensor, failure *idle) {
  const ts_pass_tensor *t = &plan->checked.tensors[tensor - plan->op->schema->tensors];
  const int64_t ld = take_stride(plan, "ld_", tensor, t->columns, idle);
  int64_t matrix;
  if (__builtin_mul_overflow(t->rows, ld, &matrix))
    matrix = INT64_MAX; // the runtime's check names the overflow
  const int64_t stride = take_stride(plan, "stride_", tensor, matrix, idle);
  if (t->type)
    *ts_pass_argument(plan->args, tensor) =
        (ts_input){made_up_address(plan->offset, t->type), ld, stride};
}

static bool complete(const ts_operator *op, void *fields, const ts_set *set, failure *idle,
                     failure *why) {
  const ts_schema *schema = op->schema;
  pass_plan *plan = fields;
  plan->op = op;
  plan->offset = *ts_pass_key(schema, plan->keys, "", "offset");
  if (plan->offset > MAX_PADDING) return BAD(why, "offset is larger than %d", MAX_PADDING);
  line_arguments(schema, plan->keys, plan->args);
  for (const ts_tensor *tensor = schema->tensors; tensor->name; ++tensor)
    if (tensor->optional && *ts_pass_key(schema, plan->keys, "", tensor->name))
      ts_pass_argument(plan->args, tensor)->data = plan;
  if (!accepted(ts_pass_shape(schema, NULL, plan->args, &plan->checked), why)) return false;
  for (const ts_tensor *tensor = schema->tensors; tensor->name; ++tensor)
    lay_out(plan, tensor, idle);
  for (const ts_member *type = schema->members; type->name; ++type)
    if (type->like && ts_number_of(plan->args, type) == ts_number_of(plan->args, type->like))
      *ts_pass_key(schema, plan->keys, "", type->name) = TS_TYPE_DEFAULT;
  const ts_member *scale_type = schema->quantised.scale_type;
  if (scale_type)
    *ts_pass_key(schema, plan->keys, "", scale_type->name) = ts_number_of(plan->args, scale_type);
  return accepted(ts_pass_check(op, set, NULL, plan->args, &plan->checked), why);
}

ts_status pass_plan_on(const pass_plan *plan, const ts_target *target, pass_plan *own) {
  *own = *plan;
  return ts_pass_check(own->op, NULL, target, own->args, &own->checked);
}

static ts_status on_target(const void *fields, const ts_target *target, void *checked) {
  pass_plan own;
  const ts_status status = pass_plan_on(fields, target, &own);
  *(ts_pass_problem *)checked = own.checked;
  return status;
}

static ts_status select_instance(const void *fields, ts_context *context, const char *instance,
                                 ts_selection *selection) {
  pass_plan call = *(const pass_plan *)fields;
  ts_set_options(call.op->schema, call.args, (ts_call_options){.instance = instance});
  return ts_request_select(context, call.op, call.args, selection);
}

static void list_needs(const problem *item, json_t *needs) {
  const pass_plan *plan = problem_pass_plan(item);
  json_t *need = allocated(json_object()), *sizes = allocated(json_object());
  for (const ts_member *member = plan->op->schema->members; member->name; ++member) {
    if (!ts_pass_is_trait(plan->op->schema, member) && !member->in_config) continue;
    const int64_t value = ts_number_of(plan->args, member);
    if (member->in_config)
      json_object_set_new(sizes, member->name, json_integer(value ? value : 1));
    else if (!member->like || value != ts_number_of(plan->args, member->like))
      json_object_set_new(need, member->name, json_string(ts_type_name((ts_type)value)));
  }
  json_array_append_new(needs, need_with(need, "general", json_true()));
  json_object_update_new(need, sizes);
  json_array_append_new(needs, need);
  if (!ts_pass_has_whole_vectors(&plan->checked, WIDEST_VECTOR))
    json_array_append_new(needs, need_with(need, "aligned", json_false()));
}

const problem_syntax single_pass_syntax = {
    .fields_size = sizeof(pass_plan),
    .complete = complete,
    .on_target = on_target,
    .select = select_instance,
    .list_needs = list_needs,
};
