#include "gen/ops/moe/problem.h"

#include "gen/ops/gemm/needs.h"
#include "gen/ops/gemm/problem.h"
#include "gen/ops/moe/needs.h"
#include "runtime/core/names.h"
#include "runtime/dispatch/context.h"
#include "runtime/weights/packing.h"

#define BAD(why, ...) fail_with(why, EXIT_BAD_INPUT, __VA_ARGS__)

typedef struct moe_fields {
  TS_MOE_LINE_KEYS
  moe_call_plan call;
} moe_fields;

static const ts_moe_line *line_defaults(void) {
  return ts_moe_schema.line_defaults;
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
    args.input_scale = (ts_scales){made_up(call->offset, shape.type),
                                   shape.k_blocks + call->scale_gap, .k_stride = 1};
  }
  return args;
}

static bool check_keys(const moe_fields *line, failure *why) {
  if (line->part != MOE_SORT_ONLY && (line->hidden == TS_UNSET || line->inter == TS_UNSET))
    return BAD(why, "moe needs the key %s", line->hidden == TS_UNSET ? "hidden" : "inter");
  if (line->offset > MAX_PADDING || line->expert_gap > MAX_PADDING || line->scale_gap > MAX_PADDING)
    return BAD(why, "offset, expert_gap and scale_gap are at most %d", MAX_PADDING);
  const bool is_mx = ts_is_mx((ts_type)line->dtype);
  if (line->scale_gap && !line->scale && !is_mx) return BAD(why, "scale_gap needs a scale");
  if (line->quantised && !is_mx && (!line->scale || line->weights))
    return BAD(why, "quantised=1 needs an 8-bit type and a scale, or an MX type");
  if (line->part == MOE_LAYER && line->block_size != line_defaults()->block_size)
    return BAD(why, "block_size goes only with part=parts or part=sort: a layer chooses its own");
  if (line->part != MOE_PARTS && line->ldi != TS_UNSET)
    return BAD(why, "ldi goes only with part=parts: a layer keeps its intermediate to itself");
  if (line->global_experts && line->global_experts < line->experts)
    return BAD(why, "global_experts=%lld is fewer than the %lld local experts",
               (long long)line->global_experts, (long long)line->experts);
  return true;
}

static ts_moe_args scalar_args(moe_fields *line) {
  ts_moe_args args;
  line_arguments(&ts_moe_schema, line, &args);
  args.order = tidy_weights(args.dtype, &line->weights, &line->group, line->weight_order);
  args.sorted.block_size = line->block_size;
  return args;
}

// Fills in a packed stride, and forgets a given one that is the packed one.
static bool lay_out_rows(const char *key, int64_t *given, int64_t columns, int64_t *ld,
                         failure *why) {
  *ld = *given == TS_UNSET ? columns : *given;
  if (*ld == columns) *given = TS_UNSET;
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
  w->scale = (ts_scales){made_up(line->offset, shape.type), shape.k_blocks + line->scale_gap, 1, 0};
  if (__builtin_mul_overflow(shape.rows, w->scale.row_stride, &w->scale.batch_stride))
    w->scale.batch_stride = INT64_MAX; // the runtime's check names the overflow
  return true;
}

static bool lay_out_products(moe_fields *line, failure *why) {
  moe_call_plan *call = &line->call;
  ts_moe_args *args = &call->args;
  call->checked.bias = (int32_t)line->bias;
  call->checked.quantised_input = (int32_t)line->quantised;
  if (call->checked.x_type == ts_default_out(call->checked.dtype)) line->x_type = TS_TYPE_DEFAULT;
  if (call->checked.out == call->checked.x_type) line->out = TS_TYPE_DEFAULT;
  if (!call->checked.e8m0) line->scale_type = TS_TYPE_DEFAULT;
  const ts_type input = line->quantised ? call->checked.dtype : call->checked.x_type;
  const ts_gate *act = &call->checked.act;
  if (act->step != TS_STEP_DEFINED && line->limit == act->usual_limit) line->limit = 0;
  if (args->limit == 0) args->limit = act->usual_limit;
  return lay_out_rows("ldx", &line->ldx, ts_elements_for(input, line->hidden), &args->x.ld, why) &&
         lay_out_rows("ldi", &line->ldi, line->inter, &args->intermediate.ld, why) &&
         lay_out_rows("ldo", &line->ldo, line->hidden, &args->output.ld, why) &&
         lay_out_experts(line, TS_MOE_GATE_UP, &args->w1, why) &&
         lay_out_experts(line, TS_MOE_DOWN, &args->w2, why);
}

static bool check_part(const ts_set *set, const moe_call_plan *call, ts_moe_part part,
                       ts_moe_problem *checked, failure *why) {
  ts_moe_args args = plan_moe_args(call, part);
  return accepted(ts_moe_shape(set, &args, checked), why) &&
         accepted(ts_moe_check_operands(&args, checked), why);
}

// A line that only sorts may still say which layer it is for: `hidden`, `inter` and `dtype`.
static void drop_product_keys(moe_fields *line, failure *idle) {
  for (const ts_key *key = ts_moe_schema.keys; key->name; ++key) {
    if (key->offset < offsetof(moe_fields, x_type) || key->offset >= offsetof(moe_fields, offset) ||
        ts_key_has_default(&ts_moe_schema, key, line))
      continue;
    BAD(idle, "%s is for the products, which part=sort leaves out", key->name);
    memcpy((char *)line + key->offset, (const char *)line_defaults() + key->offset,
           ts_key_size(key));
  }
}

static bool complete(const ts_operator *op, void *fields, const ts_set *set, failure *idle,
                     failure *why) {
  (void)op;
  moe_fields *line = fields;
  moe_call_plan *call = &line->call;
  if (!check_keys(line, why) || !check_activation_name("act", line->act, set, why)) return false;
  if (line->part == MOE_SORT_ONLY) drop_product_keys(line, idle);
  *call = (moe_call_plan){.args = scalar_args(line),
                          .scope = (moe_scope)line->part,
                          .routing = (moe_routing)line->routing,
                          .has_usual_order = !line->weight_order,
                          .offset = line->offset,
                          .scale_gap = line->scale_gap};
  if (call->scope == MOE_SORT_ONLY) return check_part(set, call, TS_MOE_SORT, &call->checked, why);
  if (!accepted(ts_moe_shape(set, &call->args, &call->checked), why) ||
      !lay_out_products(line, why) || !check_part(set, call, TS_MOE_LAYER, &call->checked, why))
    return false;
  ts_moe_problem part;
  return call->scope == MOE_LAYER || (check_part(set, call, TS_MOE_GATE_UP, &part, why) &&
                                      check_part(set, call, TS_MOE_DOWN, &part, why));
}

// The experts keep the gaps between them.
static void take_order(moe_call_plan *call, ts_order order) {
  ts_moe_problem *p = &call->checked;
  const int64_t before[] = {p->packed1.bytes, p->packed2.bytes}, bytes = ts_type_bytes(p->dtype);
  call->args.order = ts_weight_order_of(order);
  ts_moe_shape_weights(&call->args, p); // which the other order has passed
  call->args.w1.expert_stride += (p->packed1.bytes - before[0]) / bytes;
  call->args.w2.expert_stride += (p->packed2.bytes - before[1]) / bytes;
  if (p->w1.batch_stride) p->w1.batch_stride = call->args.w1.expert_stride;
  if (p->w2.batch_stride) p->w2.batch_stride = call->args.w2.expert_stride;
}

ts_status moe_call_on(const moe_call_plan *call, const ts_target *target, moe_call_plan *own) {
  *own = *call;
  if (call->has_usual_order && call->checked.weights == TS_B_MXFP4)
    take_order(own, ts_usual_order(target, call->checked.dtype, TS_WEIGHTS_MXFP4));
  return ts_resolve_type(target, &own->checked.dtype);
}

static ts_status on_target(const void *fields, const ts_target *target, void *checked) {
  moe_call_plan own;
  const ts_status status = moe_call_on(&((const moe_fields *)fields)->call, target, &own);
  *(ts_moe_problem *)checked = own.checked;
  return status;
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
  moe_call_plan own;
  const moe_call_plan *call = &own;
  moe_call_on(&((const moe_fields *)fields)->call, context->machine.target,
              &own); // or selection fails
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

static void list_needs(const problem *item, json_t *needs) {
  list_moe_needs(&problem_moe_call(item)->checked, needs);
}

static json_t *tiles(const problem *item) {
  const ts_moe_problem *p = &problem_moe_call(item)->checked;
  return product_tiles(p->dtype, p->weights);
}

static const char *why_not_tuned(const void *fields) {
  return ((const moe_fields *)fields)->call.scope == MOE_LAYER ? NULL
                                                               : "only whole layers are tuned";
}

const problem_syntax moe_syntax = {sizeof(moe_fields), complete, on_target,    select_instance,
                                   list_needs,         tiles,    why_not_tuned};

const moe_call_plan *problem_moe_call(const problem *item) {
  const moe_fields *line = problem_fields(item, &moe_syntax);
  return line ? &line->call : NULL;
}
