// Checks the sizes, types and choices of a mixture-of-experts call.
#include "moe_check.h"

#include "names.h"
#include "packing.h"
#include "status.h"

// A layer sorts into blocks of its instance's M tile, and none is taller than this.
enum { TALLEST_TILE = 256 };

const char *ts_moe_kernel_act(const ts_moe_problem *problem) {
  for (const ts_activation *a = ts_activations; problem->act.step != TS_STEP_DEFINED && a->name;
       ++a)
    if (strcmp(a->expr, problem->act.expr) == 0) return a->name;
  return problem->act.name;
}

static ts_status check_32_bits(const char *name, int64_t size) {
  TS_TRY(ts_check_size(name, size));
  if (size <= INT32_MAX) return TS_OK;
  return TS_INVALID("%s (%lld) must be below 2^31", name, (long long)size);
}

static ts_status check_block_size(int64_t block_size) {
  TS_TRY(check_32_bits("sorted.block_size", block_size));
  if (block_size && block_size % TS_BAND_ROWS == 0) return TS_OK;
  return TS_INVALID("sorted.block_size (%lld) must be a positive multiple of %d",
                    (long long)block_size, TS_BAND_ROWS);
}

static ts_status check_sorted_format(const ts_moe_args *args, int64_t block_size,
                                     ts_moe_problem *problem) {
  problem->tokens = args->tokens, problem->topk = args->topk;
  TS_TRY(check_32_bits("experts", problem->experts = args->experts));
  TS_TRY(check_block_size(block_size));
  if (args->tokens >> TS_MOE_TOKEN_BITS)
    return TS_INVALID("tokens (%lld) must be below 2^24, as a sorted entry has 24 bits for its "
                      "token: split the call",
                      (long long)args->tokens);
  if (args->topk > TS_MOE_MOST_SLOTS)
    return TS_INVALID("topk (%lld) must be at most %d, as a sorted entry has 7 bits for its slot",
                      (long long)args->topk, TS_MOE_MOST_SLOTS);
  const int64_t rows = ts_moe_most_rows(problem, block_size);
  if (rows <= INT32_MAX) return TS_OK;
  return TS_INVALID("sorting into blocks of %lld may give %lld rows, but they must be fewer than "
                    "2^31: split the call",
                    (long long)block_size, (long long)rows);
}

ts_status ts_moe_sorted_rows(const ts_moe_args *args, int64_t *rows) {
  if (!rows) return TS_INVALID("the place for the rows is null");
  ts_moe_args ours;
  ts_moe_problem problem = {0};
  TS_TRY(ts_read_args(&ts_moe_schema, args, &ours));
  TS_TRY(ts_check_members(&ts_moe_schema, &ours));
  TS_TRY(check_sorted_format(&ours, ours.sorted.block_size, &problem));
  *rows = ts_moe_most_rows(&problem, ours.sorted.block_size);
  return TS_OK;
}

static ts_status check_routing(const ts_moe_args *args, ts_moe_problem *problem) {
  const bool layer = args->part == TS_MOE_LAYER;
  TS_TRY(check_sorted_format(args, layer ? TALLEST_TILE : args->sorted.block_size, problem));
  problem->block_size = layer ? 0 : args->sorted.block_size;
  if (!ts_moe_includes(args->part, TS_MOE_SORT)) return TS_OK;
  if (args->expert_map && !args->global_experts)
    return TS_INVALID("expert_map is given, but global_experts, its length, is 0");
  return check_32_bits("global_experts", problem->global_experts = args->global_experts);
}

static ts_status check_types(const ts_moe_args *args, ts_moe_problem *p) {
  p->dtype = args->dtype ? args->dtype : TS_BF16;
  p->x_type = args->x_type ? args->x_type : ts_default_out(p->dtype);
  p->out = args->out ? args->out : p->x_type;
  const char *dtype = ts_type_name(p->dtype), *x_type = ts_type_name(p->x_type);
  if (ts_type_bytes(p->dtype) > 2 || !*ts_types[p->dtype].outputs)
    return TS_INVALID("moe takes MX, 8- and 16-bit types, not dtype=%s", dtype);
  const bool narrow = ts_type_bytes(p->dtype) == 1;
  if (narrow ? ts_type_bytes(p->x_type) != 2 : p->x_type != p->dtype)
    return TS_INVALID("x_type=%s does not go with dtype=%s: use %s", x_type, dtype,
                      narrow ? "bf16 or f16" : dtype);
  if (p->out != p->x_type && p->out != TS_F32)
    return TS_INVALID("out=%s does not go with x in %s: use %s or f32", ts_type_name(p->out),
                      x_type, x_type);
  return TS_OK;
}

static ts_status check_scaling(const ts_moe_args *args, ts_moe_problem *problem) {
  const char *dtype = ts_type_name(problem->dtype);
  const bool narrow = ts_moe_is_quantised(problem);
  TS_TRY(ts_check_scale_kind(problem->dtype, problem->weights, args->scale, args->scale_type));
  if (narrow && !ts_is_mx(problem->dtype) && args->scale == TS_SCALE_NONE)
    return TS_INVALID("dtype=%s needs a scale: tensor, row or block", dtype);
  if (ts_are_bytes(problem->weights) && args->scale == TS_SCALE_NONE)
    return TS_INVALID("weights=%s needs a scale: tensor, row or block",
                      ts_weights_name(args->weights));
  if (!narrow && args->input_scale.data)
    return TS_INVALID("input_scale goes only with 8-bit and MX types, not with dtype=%s", dtype);
  problem->scale = args->scale;
  problem->e8m0 = args->scale == TS_SCALE_BLOCK && args->scale_type == TS_E8M0;
  problem->quantised_input = args->input_scale.data != NULL;
  return TS_OK;
}

static ts_status check_activation(const ts_set *set, const ts_moe_args *args,
                                  ts_moe_problem *problem) {
  TS_TRY(ts_find_gate(set, "act", args->act ? args->act : "silu", &problem->act));
  problem->gated = args->gated != 0;
  if (!args->gated && ts_gate_takes_up(&problem->act))
    return TS_INVALID("act=%s needs gate and up, but gated is 0", problem->act.name);
  return ts_check_limit(&problem->act, args->limit, true);
}

static ts_status check_choices(const ts_moe_args *args, ts_moe_problem *problem) {
  if (args->part != TS_MOE_LAYER && args->form == TS_FORM_FUSED)
    return TS_INVALID("form=fused goes only with a whole layer, not with one of its parts");
  problem->form = args->form;
  problem->reduce = args->reduce;
  problem->weight_on = args->weight_on;
  const bool first = args->w1.bias != NULL, second = args->w2.bias != NULL;
  if (args->part == TS_MOE_LAYER && first != second)
    return TS_INVALID("only %s has a bias, but both matrices or neither must", first ? "w1" : "w2");
  problem->bias = args->part == TS_MOE_DOWN ? second : first;
  return TS_OK;
}

ts_packing ts_moe_packing(const ts_moe_args *args, ts_moe_part product) {
  const bool down = product == TS_MOE_DOWN;
  return (ts_packing){.size = sizeof(ts_packing),
                      .n = down ? args->hidden : args->inter,
                      .k = down ? args->inter : args->hidden,
                      .dtype = args->dtype,
                      .weights = args->weights,
                      .group = args->group,
                      .gated = !down && args->gated,
                      .order = args->order,
                      .zeros = args->zeros,
                      .act_order = args->act_order};
}

static ts_status check_packing(const ts_moe_args *args, ts_moe_part product,
                               ts_packed_geometry *geometry, int32_t *group_shift) {
  if (!ts_moe_includes(args->part, product)) return TS_OK;
  const ts_packing packing = ts_moe_packing(args, product);
  ts_packed_plan plan;
  TS_TRY(ts_plan_packing(&packing, &plan));
  *geometry = plan.at;
  *group_shift = plan.groups.shift;
  return TS_OK;
}

ts_status ts_moe_shape_weights(const ts_moe_args *args, ts_moe_problem *problem) {
  TS_TRY(check_packing(args, TS_MOE_GATE_UP, &problem->packed1, &problem->group_shift1));
  TS_TRY(check_packing(args, TS_MOE_DOWN, &problem->packed2, &problem->group_shift2));
  problem->scales_apart1 = problem->packed1.is_mx_order && args->w1.scale.data;
  problem->scales_apart2 = problem->packed2.is_mx_order && args->w2.scale.data;
  return TS_OK;
}

static ts_status check_products(const ts_set *set, const ts_moe_args *args,
                                ts_moe_problem *problem) {
  TS_TRY(ts_check_other_members(&ts_moe_schema, args));
  problem->hidden = args->hidden, problem->inter = args->inter, problem->split_k = args->split_k;
  problem->invariant = args->invariant != 0;
  TS_TRY(ts_check_invariant(args->invariant, args->reduce, &problem->split_k));
  TS_TRY(check_types(args, problem));
  problem->weights = ts_packed_as(problem->dtype, args->weights);
  problem->zeros = args->zeros != 0, problem->act_order = args->act_order != 0;
  TS_TRY(check_scaling(args, problem));
  TS_TRY(check_activation(set, args, problem));
  TS_TRY(check_choices(args, problem));
  return ts_moe_shape_weights(args, problem);
}

ts_status ts_moe_shape(const ts_set *set, const ts_moe_args *args, ts_moe_problem *problem) {
  memset(problem, 0, sizeof *problem);
  TS_TRY(ts_check_members(&ts_moe_schema, args));
  problem->part = args->part;
  TS_TRY(check_routing(args, problem));
  if (args->part != TS_MOE_SORT) return check_products(set, args, problem);
  // Sorting reads none of these, but every problem has valid ones.
  problem->dtype = problem->x_type = problem->out = TS_BF16;
  problem->weights = TS_B_PACKED;
  problem->act = ts_gate_of(TS_STEP_SILU);
  return TS_OK;
}
