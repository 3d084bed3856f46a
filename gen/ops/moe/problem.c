#include "gen/ops/moe/problem.h"

#include "runtime/core/names.h"
#include "runtime/weights/packing.h"

enum { UNSET = -1, MAX_GAP = 1 << 20, DEFAULT_BLOCK_SIZE = 32 };
// A bias or an input scale is stated by its pointer, so made-up ones cannot start at NULL.
enum { MADE_UP_ADDRESS = 256 };

typedef struct moe_fields {
  int64_t tokens, hidden, inter, experts, topk, global_experts, dtype;
  // From here up to `offset`, only the products use them.
  int64_t x_type, out, weights, group, scale, quantised;
  int64_t act, gated, bias, weight_on, form, reduce, split_k;
  int64_t ldx, ldi, ldo, expert_gap, scale_gap;
  float limit;
  int64_t offset, routing, part, block_size;
  moe_call_plan call;
} moe_fields;

static const moe_fields defaults = {.hidden = UNSET,
                                    .inter = UNSET,
                                    .x_type = UNSET,
                                    .out = UNSET,
                                    .gated = 1,
                                    .ldx = UNSET,
                                    .ldi = UNSET,
                                    .ldo = UNSET,
                                    .block_size = DEFAULT_BLOCK_SIZE};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define KEY(member, of_kind)                                                                       \
  .name = #member, .kind = (of_kind), .offset = offsetof(moe_fields, member)
#define BAD(why, ...) fail_with(why, EXIT_BAD_INPUT, __VA_ARGS__)

static const char *const dtypes[] = {"bf16", "f16",      "i8",       "fp8", "e4m3",
                                     "e5m2", "e4m3fnuz", "e5m2fnuz", NULL};
static const char *const x_types[] = {"bf16", "f16", NULL};
static const char *const outs[] = {"bf16", "f16", "f32", NULL};
static const char *const acts[] = {"silu", "relu", "gelu", "gelu_tanh", "swiglu_clamp", NULL};
static const char *const flags[] = {"0", "1", NULL};
const char *const moe_routing_names[] = {"uniform",  "skewed", "one",      "last",
                                         "unrouted", "stale",  "repeated", NULL};

// Words stand in the order of their enumerators.
static const problem_key keys[] = {
    {KEY(tokens, KEY_NUMBER), .required = true},
    {KEY(hidden, KEY_NUMBER)},
    {KEY(inter, KEY_NUMBER)},
    {KEY(experts, KEY_NUMBER), .required = true},
    {KEY(topk, KEY_NUMBER), .required = true},
    {KEY(global_experts, KEY_NUMBER)},
    {KEY(dtype, KEY_CHOICE), .always_written = true, .words = dtypes},
    {KEY(x_type, KEY_CHOICE), .words = x_types},
    {KEY(out, KEY_CHOICE), .words = outs},
    {KEY(weights, KEY_CHOICE), .words = WORDS("dtype", "int4", "mxfp4")},
    {KEY(group, KEY_NUMBER), .words = WORDS("default")},
    {KEY(scale, KEY_CHOICE), .words = WORDS("none", "tensor", "row", "block")},
    {KEY(quantised, KEY_CHOICE), .words = flags},
    {KEY(act, KEY_CHOICE), .words = acts},
    {KEY(gated, KEY_CHOICE), .words = flags},
    {KEY(limit, KEY_REAL), .positive = true},
    {KEY(bias, KEY_CHOICE), .words = flags},
    {KEY(weight_on, KEY_CHOICE), .words = WORDS("output", "input")},
    {KEY(form, KEY_CHOICE), .words = WORDS("auto", "fused", "staged")},
    {KEY(reduce, KEY_CHOICE), .words = WORDS("ordered", "atomic")},
    {KEY(split_k, KEY_NUMBER), .words = WORDS("auto")},
    {KEY(ldx, KEY_NUMBER)},
    {KEY(ldi, KEY_NUMBER)},
    {KEY(ldo, KEY_NUMBER)},
    {KEY(expert_gap, KEY_NUMBER)},
    {KEY(scale_gap, KEY_NUMBER)},
    {KEY(offset, KEY_NUMBER)},
    {KEY(routing, KEY_CHOICE), .words = moe_routing_names},
    {KEY(part, KEY_CHOICE), .words = WORDS("layer", "parts", "sort")},
    {KEY(block_size, KEY_NUMBER)},
    {0},
};

static const absent_key absent_keys[] = {
    {"m", "its sizes are tokens, hidden, inter, experts and topk"},
    {"epilogue", "it takes act and bias"},
    {0},
};

static bool accepted(ts_status status, failure *why) {
  return status == TS_OK || BAD(why, "%s", ts_last_error());
}

static void *made_up(int64_t offset, ts_type type) {
  return (void *)(uintptr_t)(MADE_UP_ADDRESS + offset * ts_type_bytes(type)); // NOLINT
}

ts_moe_args plan_moe_args(const moe_call_plan *call, ts_moe_part part) {
  const ts_moe_problem *p = &call->checked;
  ts_moe_args args = call->args;
  args.part = part;
  const ts_type input = p->quantised_input ? p->dtype : p->x_type;
  args.x.data = made_up(call->offset, input);
  args.intermediate.data = made_up(call->offset, part == TS_MOE_DOWN ? input : p->x_type);
  args.output.data = made_up(call->offset, p->out);
  args.w1.data = args.w2.data = made_up(call->offset, p->dtype);
  if (p->bias) args.w1.bias = args.w2.bias = made_up(call->offset, p->x_type);
  if (p->quantised_input) {
    const ts_scale_shape shape =
        ts_moe_input_scales(p, part == TS_MOE_DOWN ? part : TS_MOE_GATE_UP);
    args.input_scale =
        (ts_scales){made_up(call->offset, TS_F32), shape.k_blocks + call->scale_gap, .k_stride = 1};
  }
  return args;
}

static bool check_keys(const moe_fields *line, failure *why) {
  if (line->part != MOE_SORT_ONLY && (line->hidden == UNSET || line->inter == UNSET))
    return BAD(why, "moe needs the key %s", line->hidden == UNSET ? "hidden" : "inter");
  if (line->offset > MAX_GAP || line->expert_gap > MAX_GAP || line->scale_gap > MAX_GAP)
    return BAD(why, "offset, expert_gap and scale_gap are at most %d", MAX_GAP);
  if (line->scale_gap && !line->scale) return BAD(why, "scale_gap needs a scale");
  if (line->quantised && !line->scale)
    return BAD(why, "quantised=1 needs an 8-bit type and a scale");
  if (line->part == MOE_LAYER && line->block_size != DEFAULT_BLOCK_SIZE)
    return BAD(why, "block_size goes only with part=parts or part=sort: a layer chooses its own");
  if (line->part != MOE_PARTS && line->ldi != UNSET)
    return BAD(why, "ldi goes only with part=parts: a layer keeps its intermediate to itself");
  if (line->global_experts && line->global_experts < line->experts)
    return BAD(why, "global_experts=%lld is fewer than the %lld local experts",
               (long long)line->global_experts, (long long)line->experts);
  return true;
}

static ts_moe_args scalar_args(const moe_fields *line) {
  ts_moe_args args = ts_moe_defaults();
  args.form = (ts_moe_form)line->form;
  args.tokens = line->tokens;
  args.hidden = line->hidden;
  args.inter = line->inter;
  args.topk = line->topk;
  args.experts = line->experts;
  args.global_experts = line->global_experts;
  args.dtype = ts_type_named(dtypes[line->dtype]);
  args.x_type = line->x_type == UNSET ? TS_TYPE_DEFAULT : ts_type_named(x_types[line->x_type]);
  args.out = line->out == UNSET ? TS_TYPE_DEFAULT : ts_type_named(outs[line->out]);
  args.weights = (ts_weights)line->weights;
  args.group = line->group;
  args.order = ts_order_of(args.weights);
  args.scale = (ts_scale)line->scale;
  args.reduce = (ts_reduce)line->reduce;
  args.act = acts[line->act];
  args.gated = (int)line->gated;
  args.limit = line->limit;
  args.limit = ts_moe_limit(&args);
  args.weight_on = (ts_weight_on)line->weight_on;
  args.sorted.block_size = line->block_size;
  args.split_k = line->split_k;
  return args;
}

// Fills in a packed stride, and forgets a given one that is the packed one.
static bool lay_out_rows(const char *key, int64_t *given, int64_t columns, int64_t *ld,
                         failure *why) {
  *ld = *given == UNSET ? columns : *given;
  if (*ld == columns) *given = UNSET;
  return *ld >= columns || BAD(why, "%s=%lld is shorter than a row of %lld elements", key,
                               (long long)*ld, (long long)columns);
}

static bool lay_out_experts(moe_fields *line, ts_moe_part product, ts_expert_weights *w,
                            failure *why) {
  const ts_moe_problem *p = &line->call.checked;
  const ts_packing packing = ts_moe_packing(&line->call.args, product);
  size_t bytes;
  if (!accepted(ts_packed_size(&packing, &bytes), why)) return false;
  w->expert_stride = (int64_t)bytes / ts_type_bytes(p->dtype) + line->expert_gap;
  w->bias_stride = ts_moe_weight_rows(p, product) + line->expert_gap;
  if (p->scale == TS_SCALE_NONE) return true;
  const ts_scale_shape shape = ts_moe_weight_scales(p, product);
  w->scale = (ts_scales){made_up(line->offset, TS_F32), shape.k_blocks + line->scale_gap, 1, 0};
  if (__builtin_mul_overflow(shape.rows, w->scale.row_stride, &w->scale.batch_stride))
    w->scale.batch_stride = INT64_MAX; // the runtime's check names the overflow
  return true;
}

static bool lay_out_products(moe_fields *line, failure *why) {
  moe_call_plan *call = &line->call;
  ts_moe_args *args = &call->args;
  call->checked.bias = (int32_t)line->bias;
  call->checked.quantised_input = (int32_t)line->quantised;
  if (call->checked.x_type == ts_default_out(call->checked.dtype)) line->x_type = UNSET;
  if (call->checked.out == call->checked.x_type) line->out = UNSET;
  if (line->group == ts_default_group(args->weights)) line->group = 0;
  if (line->limit == ts_moe_limit(&(ts_moe_args){.act = args->act})) line->limit = 0;
  return lay_out_rows("ldx", &line->ldx, line->hidden, &args->x.ld, why) &&
         lay_out_rows("ldi", &line->ldi, line->inter, &args->intermediate.ld, why) &&
         lay_out_rows("ldo", &line->ldo, line->hidden, &args->output.ld, why) &&
         lay_out_experts(line, TS_MOE_GATE_UP, &args->w1, why) &&
         lay_out_experts(line, TS_MOE_DOWN, &args->w2, why);
}

static bool check_part(const moe_call_plan *call, ts_moe_part part, ts_moe_problem *checked,
                       failure *why) {
  ts_moe_args args = plan_moe_args(call, part);
  return accepted(ts_moe_shape(&args, checked), why) &&
         accepted(ts_moe_check_operands(&args, checked), why);
}

// A line that only sorts may still say which layer it is for: `hidden`, `inter` and `dtype`.
static void drop_product_keys(moe_fields *line, failure *idle) {
  for (const problem_key *key = keys; key->name; ++key) {
    if (key->offset < offsetof(moe_fields, x_type) || key->offset >= offsetof(moe_fields, offset))
      continue;
    void *field = (char *)line + key->offset;
    const void *standard = (const char *)&defaults + key->offset;
    const size_t size = key->kind == KEY_REAL ? sizeof(float) : sizeof(int64_t);
    if (memcmp(field, standard, size) == 0) continue;
    BAD(idle, "%s is for the products, which part=sort leaves out", key->name);
    memcpy(field, standard, size);
  }
}

static bool complete(void *fields, const ts_set *set, failure *idle, failure *why) {
  (void)set; // a config defines no name that moe takes
  moe_fields *line = fields;
  moe_call_plan *call = &line->call;
  if (!check_keys(line, why)) return false;
  if (line->part == MOE_SORT_ONLY) drop_product_keys(line, idle);
  *call = (moe_call_plan){.args = scalar_args(line),
                          .scope = (moe_scope)line->part,
                          .routing = (moe_routing)line->routing,
                          .offset = line->offset,
                          .scale_gap = line->scale_gap};
  if (call->scope == MOE_SORT_ONLY) return check_part(call, TS_MOE_SORT, &call->checked, why);
  if (!accepted(ts_moe_shape(&call->args, &call->checked), why) || !lay_out_products(line, why) ||
      !check_part(call, TS_MOE_LAYER, &call->checked, why))
    return false;
  ts_moe_problem part;
  return call->scope == MOE_LAYER || (check_part(call, TS_MOE_GATE_UP, &part, why) &&
                                      check_part(call, TS_MOE_DOWN, &part, why));
}

static ts_type product_type(const void *fields) {
  return ((const moe_fields *)fields)->call.checked.dtype;
}

static ts_status select_part(const moe_call_plan *call, ts_moe_part part, ts_context *context,
                             const char *instance, ts_selection *selection) {
  ts_moe_args args = plan_moe_args(call, part);
  args.instance = instance;
  return ts_moe_select(context, &args, selection);
}

// The three calls on one instance: their time together, and a workspace that suits each.
static ts_status select_parts(const moe_call_plan *call, ts_context *context, const char *instance,
                              ts_selection *all) {
  *all = (ts_selection){.size = sizeof *all};
  for (ts_moe_part part = TS_MOE_SORT; part <= TS_MOE_DOWN; ++part) {
    ts_selection one = {.size = sizeof one};
    const ts_status status = select_part(call, part, context, instance, &one);
    if (status != TS_OK) return status;
    all->instance = one.instance;
    all->estimated_us += one.estimated_us;
    if (one.split_k > all->split_k) all->split_k = one.split_k;
    if (one.workspace_size > all->workspace_size) all->workspace_size = one.workspace_size;
  }
  return TS_OK;
}

static ts_status select_instance(const void *fields, ts_context *context, const char *instance,
                                 ts_selection *selection) {
  const moe_call_plan *call = &((const moe_fields *)fields)->call;
  if (call->scope != MOE_PARTS)
    return select_part(call, call->checked.part, context, instance, selection);
  if (instance) return select_parts(call, context, instance, selection);
  // Either product's choice, whichever takes the other product as well.
  ts_status status = TS_NOT_SERVED;
  for (ts_moe_part part = TS_MOE_GATE_UP; status == TS_NOT_SERVED && part <= TS_MOE_DOWN; ++part) {
    status = select_part(call, part, context, NULL, selection);
    if (status == TS_OK) status = select_parts(call, context, selection->instance, selection);
  }
  return status;
}

const problem_syntax moe_syntax = {
    .name = "moe",
    .keys = keys,
    .absent_keys = absent_keys,
    .defaults = &defaults,
    .fields_size = sizeof defaults,
    .complete = complete,
    .dtype = product_type,
    .select = select_instance,
};

const moe_call_plan *problem_moe_call(const problem *item) {
  const moe_fields *line = problem_fields(item, &moe_syntax);
  return line ? &line->call : NULL;
}
