// Checks a single pass's arguments.
#include "names.h"
#include "pass_quantised.h"
#include "problem_line.h"
#include "single_pass.h"
#include "views.h"

static ts_input argument_of(const void *args, const ts_tensor *tensor) {
  return *ts_pass_argument((void *)args, tensor);
}

static ts_status resolve_type(const ts_schema *schema, const ts_target *target,
                              const ts_member *member, void *args) {
  ts_type type = (ts_type)ts_number_of(args, member);
  if (type == TS_TYPE_DEFAULT)
    type = member->like ? (ts_type)ts_number_of(args, member->like) : ts_type_named(*member->words);
  // A pass needs no matrix instruction, so only the 8-bit floats depend on the target.
  const bool is_the_targets = target && ts_is_fp8(type);
  const ts_type own = is_the_targets ? ts_portable_type(type, target) : type;
  const char *const *word = member->words;
  while (*word && ts_type_named(*word) != type && ts_type_named(*word) != own)
    ++word;
  if (!*word) return TS_INVALID("%s has no %s=%s", schema->name, member->name, ts_type_name(type));
  if (is_the_targets) TS_TRY(ts_resolve_type(target, &type));
  ts_set_number(args, member, type);
  return TS_OK;
}

static ts_pass_tensor shaped(const ts_tensor *tensor, const void *args) {
  ts_pass_tensor t = {1, 1, 1, .alignment = TS_PASS_ALIGNMENT};
  t.type = tensor->typed_by ? (ts_type)ts_number_of(args, tensor->typed_by) : tensor->type;
  for (int axis = 0; axis < TS_TENSOR_AXES && tensor->axes[axis]; ++axis) {
    t.batches = t.rows;
    t.rows = t.columns;
    t.columns = ts_number_of(args, tensor->axes[axis]);
  }
  return t;
}

ts_status ts_pass_shape(const ts_schema *schema, const ts_target *target, void *args,
                        ts_pass_problem *problem) {
  memset(problem, 0, sizeof *problem);
  problem->schema = schema;
  problem->result = -1;
  TS_TRY(ts_check_members(schema, args));
  for (const ts_member *member = schema->members; member->name; ++member)
    if (ts_pass_is_trait(schema, member)) TS_TRY(resolve_type(schema, target, member, args));
  for (const ts_tensor *tensor = schema->tensors; tensor->name; ++tensor) {
    if (tensor == schema->quantised.scales || (tensor->optional && !argument_of(args, tensor).data))
      continue;
    problem->tensors[tensor - schema->tensors] = shaped(tensor, args);
    if (problem->result < 0 && tensor->role == TS_TENSOR_OUTPUT && !tensor->optional) {
      problem->result = tensor - schema->tensors;
      problem->columns = problem->tensors[problem->result].columns;
    }
  }
  if (schema->quantised.values) TS_TRY(ts_pass_shape_quantised(args, problem));
  for (const ts_member *member = schema->members; member->name; ++member)
    if (member->kind != TS_MEMBER_REAL)
      problem->scalars[member - schema->members] = ts_number_of(args, member);
  return TS_OK;
}

static ts_status check_rows_apart(const char *name, const ts_pass_tensor *t) {
  const int64_t matrix = (t->rows - 1) * t->ld + t->columns;
  const bool interleaved =
      t->batch_stride >= t->columns && t->ld >= (t->batches - 1) * t->batch_stride + t->columns;
  if (t->rows > 1 && t->ld < t->columns)
    return TS_INVALID("%s.ld (%lld) is shorter than a row of %lld elements", name, (long long)t->ld,
                      (long long)t->columns);
  if (t->batches == 1 || t->batch_stride >= matrix || interleaved) return TS_OK;
  return TS_INVALID("%s.batch_stride (%lld) lets rows overlap", name, (long long)t->batch_stride);
}

static ts_view view_of(const char *name, const void *data, const ts_pass_tensor *t) {
  return ts_matrices(name, data, ts_type_bytes(t->type), t->columns, (ts_axis){t->rows, t->ld},
                     (ts_axis){t->batches, t->batch_stride});
}

// Leaves the strides that address nothing 0 in the arguments too, which the kernel takes.
static ts_status check_tensor(const ts_tensor *tensor, ts_input *given, ts_pass_tensor *t) {
  if (!ts_pass_has_elements(t)) return TS_OK;
  t->ld = given->ld = t->rows > 1 ? given->ld : 0;
  t->batch_stride = given->batch_stride = t->batches > 1 ? given->batch_stride : 0;
  if (t->ld < 0 || t->batch_stride < 0)
    return TS_INVALID("%s.%s is negative", tensor->name, t->ld < 0 ? "ld" : "batch_stride");
  ts_view view = view_of(tensor->name, given->data, t);
  TS_TRY(ts_check_view(&view, false));
  t->alignment = (int32_t)ts_view_alignment(&view);
  // An input may repeat its rows with a stride of 0.
  const bool repeats = tensor->role == TS_TENSOR_INPUT && (!t->ld || t->ld >= t->columns);
  return repeats ? TS_OK : check_rows_apart(tensor->name, t);
}

ts_status ts_pass_check(const ts_operator *op, const ts_set *set, const ts_target *target,
                        void *args, void *checked) {
  (void)set;
  ts_pass_problem *problem = checked;
  TS_TRY(ts_pass_shape(op->schema, target, args, problem));
  for (const ts_tensor *tensor = op->schema->tensors; tensor->name; ++tensor)
    TS_TRY(check_tensor(tensor, ts_pass_argument(args, tensor),
                        &problem->tensors[tensor - op->schema->tensors]));
  // Scales move one by one, so their alignment must not tell problems apart.
  if (problem->scaling)
    problem->tensors[op->schema->quantised.scales - op->schema->tensors].alignment =
        TS_PASS_ALIGNMENT;
  return TS_OK;
}

// Whether an output that may be this input is just that.
static bool is_overwritten(const ts_pass_problem *problem, const void *args, const ts_tensor *in) {
  const ts_tensor *const tensors = problem->schema->tensors;
  for (const ts_tensor *out = tensors; out->name; ++out)
    if (out->in_place && strcmp(out->in_place, in->name) == 0 &&
        argument_of(args, out).data == argument_of(args, in).data &&
        !memcmp(&problem->tensors[out - tensors], &problem->tensors[in - tensors],
                sizeof(ts_pass_tensor)))
      return true;
  return false;
}

ts_status ts_pass_check_launch(const void *args, const void *checked, ts_footprint *call) {
  const ts_pass_problem *problem = checked;
  const ts_pass_tensor *t = problem->tensors;
  if (!ts_pass_has_elements(&t[problem->result])) return TS_OK;
  for (const ts_tensor *tensor = problem->schema->tensors; tensor->name; ++tensor, ++t) {
    const void *data = argument_of(args, tensor).data;
    if (!ts_pass_has_elements(t) || is_overwritten(problem, args, tensor)) continue;
    if (!data) return TS_INVALID("%s.data is null", tensor->name);
    ts_add_view(call, view_of(tensor->name, data, t),
                ts_pass_role(problem, tensor) != TS_TENSOR_INPUT);
  }
  return TS_OK;
}
