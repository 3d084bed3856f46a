// Checks the pointers and strides of a mixture-of-experts call.
#include "moe_check.h"
#include "names.h"
#include "packing.h"
#include "status.h"

enum { FULL_ALIGNMENT = 16 };

static int64_t depth_of(const ts_moe_problem *problem, ts_moe_part product) {
  return product == TS_MOE_DOWN ? problem->inter : problem->hidden;
}

int64_t ts_moe_weight_rows(const ts_moe_problem *problem, ts_moe_part product) {
  return product == TS_MOE_DOWN ? problem->hidden : (1 + problem->gated) * problem->inter;
}

int64_t ts_moe_weight_bytes(const ts_moe_problem *problem, ts_moe_part product) {
  const bool down = product == TS_MOE_DOWN;
  const ts_packed_geometry *at = down ? &problem->packed2 : &problem->packed1;
  return (down ? problem->scales_apart2 : problem->scales_apart1) ? at->scales : at->bytes;
}

ts_scale_shape ts_moe_weight_scales(const ts_moe_problem *problem, ts_moe_part product) {
  const bool down = product == TS_MOE_DOWN;
  const ts_gemm_problem one_expert = {
      .n = down ? problem->hidden : problem->inter,
      .k = depth_of(problem, product),
      .scale = problem->scale,
      .e8m0 = problem->e8m0,
      .scales_apart = down ? problem->scales_apart2 : problem->scales_apart1,
      .packed = down ? problem->packed2 : problem->packed1,
      .gate = !down && problem->gated ? problem->act : (ts_gate){0}};
  return ts_gemm_scale_shape(&one_expert, true);
}

ts_scale_shape ts_moe_input_scales(const ts_moe_problem *problem, ts_moe_part product) {
  const int64_t width = ts_moe_scale_width(problem);
  return (ts_scale_shape){problem->tokens * (product == TS_MOE_DOWN ? problem->topk : 1),
                          width ? (depth_of(problem, product) + width - 1) / width : 1,
                          .type = problem->e8m0 || width == TS_MX_BLOCK ? TS_E8M0 : TS_F32};
}

static ts_status check_rows(const char *name, const void *data, int64_t ld, int64_t rows,
                            int64_t columns, ts_type type, ts_gemm_operand *operand) {
  *operand =
      (ts_gemm_operand){rows, ts_elements_for(type, columns), .element_bytes = ts_type_bytes(type)};
  return ts_check_operand(name, (ts_input){data, ld, 0}, 1, operand);
}

static ts_status check_scales(const char *name, ts_scales *scales, ts_scale scale,
                              ts_scale_shape shape, int64_t batch) {
  TS_TRY(ts_check_aligned(name, ".data", scales->data, shape.type == TS_F32 ? sizeof(float) : 1));
  TS_TRY(ts_check_scales(name, scales, shape, scale, batch));
  ts_clear_unused_strides(scales, shape, shape.type ? batch : 0);
  return TS_OK;
}

// Something that each expert has one of: its packed weights, or its bias.
typedef struct per_expert {
  const char *name, *data_member, *stride_member;
  const void *data;
  int64_t stride, elements;
  ts_type type;
} per_expert;

static ts_status check_per_expert(per_expert given, int64_t experts, ts_gemm_operand *operand) {
  const int bytes = ts_type_bytes(given.type);
  TS_TRY(ts_check_aligned(given.name, given.data_member, given.data, bytes));
  if (experts > 1 && given.stride < given.elements)
    return TS_INVALID("%s%s (%lld) is shorter than one expert's %lld elements", given.name,
                      given.stride_member, (long long)given.stride, (long long)given.elements);
  ts_gemm_operand whole = {1, given.elements, .element_bytes = bytes};
  const ts_input input = {given.data, 0, experts > 1 ? given.stride : 0};
  TS_TRY(ts_check_operand(given.name, input, experts, &whole));
  *operand = (ts_gemm_operand){
      .batch_stride = whole.batch_stride, .element_bytes = bytes, .alignment = whole.alignment};
  return TS_OK;
}

static ts_status check_experts(ts_moe_args *args, ts_moe_part product, ts_moe_problem *p) {
  if (!ts_moe_includes(p->part, product)) return TS_OK;
  const bool down = product == TS_MOE_DOWN;
  const char *name = down ? "w2" : "w1";
  ts_expert_weights *w = down ? &args->w2 : &args->w1;
  const int64_t bytes = ts_moe_weight_bytes(p, product);
  const ts_scale_shape scales = ts_moe_weight_scales(p, product);
  const per_expert weights = {name,    ".data",          ".expert_stride",
                              w->data, w->expert_stride, bytes / ts_type_bytes(p->dtype),
                              p->dtype};
  const per_expert bias = {name,     ".bias",        ".bias_stride",
                           w->bias,  w->bias_stride, ts_moe_weight_rows(p, product),
                           p->x_type};
  TS_TRY(check_per_expert(weights, p->experts, down ? &p->w2 : &p->w1));
  if (p->bias) TS_TRY(check_per_expert(bias, p->experts, down ? &p->bias2 : &p->bias1));
  if (!scales.type && w->scale.data)
    return TS_INVALID("%s.scale.data is given, but scale is TS_SCALE_NONE", name);
  return check_scales(down ? "w2.scale" : "w1.scale", &w->scale, p->scale, scales, p->experts);
}

static ts_status check_activations(ts_moe_args *args, ts_moe_problem *p) {
  const bool down = p->part == TS_MOE_DOWN;
  const ts_type input = p->quantised_input ? p->dtype : p->x_type;
  if (!down) TS_TRY(check_rows("x", args->x.data, args->x.ld, p->tokens, p->hidden, input, &p->x));
  if (p->part != TS_MOE_LAYER)
    TS_TRY(check_rows("intermediate", args->intermediate.data, args->intermediate.ld,
                      p->tokens * p->topk, p->inter, down ? input : p->x_type, &p->intermediate));
  if (p->part != TS_MOE_GATE_UP)
    TS_TRY(check_rows("output", args->output.data, args->output.ld, p->tokens, p->hidden, p->out,
                      &p->output));
  if (!p->quantised_input) return TS_OK;
  return check_scales("input_scale", &args->input_scale, p->scale,
                      ts_moe_input_scales(p, down ? TS_MOE_DOWN : TS_MOE_GATE_UP), 1);
}

ts_status ts_moe_check_operands(ts_moe_args *args, ts_moe_problem *p) {
  p->x = p->intermediate = p->output = p->w1 = p->w2 = p->bias1 = p->bias2 =
      (ts_gemm_operand){.alignment = FULL_ALIGNMENT};
  if (p->part == TS_MOE_SORT) return TS_OK;
  TS_TRY(check_activations(args, p));
  TS_TRY(check_experts(args, TS_MOE_GATE_UP, p));
  return check_experts(args, TS_MOE_DOWN, p);
}

static ts_status check_given(const char *name, const void *data, bool needed) {
  return data || !needed ? TS_OK : TS_INVALID("%s is null", name);
}

static ts_status check_words(const char *name, const void *data, bool needed) {
  TS_TRY(ts_check_aligned(name, "", data, sizeof(int32_t)));
  return check_given(name, data, needed);
}

static ts_status check_routing_pointers(const ts_moe_args *args, const ts_moe_problem *p) {
  if (ts_moe_includes(p->part, TS_MOE_SORT)) {
    TS_TRY(check_words("ids", args->ids, p->tokens && p->topk));
    TS_TRY(check_words("ids_weights", args->ids_weights, p->tokens && p->topk));
    TS_TRY(check_words("expert_map", args->expert_map, p->global_experts));
  }
  if (p->part == TS_MOE_LAYER) return TS_OK;
  TS_TRY(check_words("token_count", args->token_count, false));
  const bool has_rows = ts_moe_most_rows(p, p->block_size) > 0;
  TS_TRY(check_words("sorted.token_ids", args->sorted.token_ids, has_rows));
  TS_TRY(check_words("sorted.weights", args->sorted.weights, has_rows));
  TS_TRY(check_words("sorted.expert_ids", args->sorted.expert_ids, has_rows));
  TS_TRY(check_words("sorted.num_valid", args->sorted.num_valid, true));
  return check_words("sorted.first_blocks", args->sorted.first_blocks, false);
}

static ts_status check_weight_pointers(const ts_moe_args *args, const ts_moe_problem *p) {
  if (!p->tokens || !p->topk || !p->experts || !p->hidden || !p->inter) return TS_OK;
  const bool first = p->part != TS_MOE_DOWN, second = p->part != TS_MOE_GATE_UP;
  const bool scaled = p->scale != TS_SCALE_NONE;
  TS_TRY(check_given("w1.data", args->w1.data, first));
  TS_TRY(check_given("w2.data", args->w2.data, second));
  TS_TRY(check_given("w1.scale.data", args->w1.scale.data, first && scaled));
  return check_given("w2.scale.data", args->w2.scale.data, second && scaled);
}

static bool has_elements(const ts_gemm_operand *operand) {
  return operand->rows && operand->columns;
}

ts_status ts_moe_check_pointers(const ts_moe_args *args, const ts_moe_problem *p) {
  TS_TRY(check_routing_pointers(args, p));
  TS_TRY(check_weight_pointers(args, p));
  TS_TRY(check_given("x.data", args->x.data, has_elements(&p->x)));
  TS_TRY(check_given("intermediate.data", args->intermediate.data, has_elements(&p->intermediate)));
  return check_given("output.data", args->output.data, has_elements(&p->output));
}
