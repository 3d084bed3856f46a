// From a call of moe to the core.
#include "moe_check.h"
#include "moe_stages.h"
#include "names.h"

TS_CHECK_PROBLEM_TYPE(ts_moe_problem);

static ts_status check(const ts_operator *op, const ts_set *set, const ts_target *target,
                       void *given, void *checked) {
  ts_moe_args *args = given;
  ts_moe_problem *problem = checked;
  // The header of that size compiles a 7 into every caller, whatever its activation.
  if (args->size == op->schema->first_args_size && args->limit == 7) args->limit = 0;
  TS_TRY(ts_moe_shape(set, args, problem));
  TS_TRY(ts_moe_check_operands(args, problem));
  TS_TRY(ts_resolve_type(target, &problem->dtype));
  args->dtype = problem->dtype;
  if (!problem->global_experts) args->expert_map = NULL;
  if (problem->part != TS_MOE_SORT) args->token_count = NULL;
  if (args->limit == 0) args->limit = problem->act.usual_limit;
  return TS_OK;
}

static void add_routing(const ts_moe_args *args, const ts_moe_problem *p, ts_footprint *call) {
  if (ts_moe_includes(p->part, TS_MOE_SORT)) {
    ts_add_input(call, ts_words("ids", args->ids, p->tokens * p->topk));
    ts_add_input(call, ts_words("ids_weights", args->ids_weights, p->tokens * p->topk));
    ts_add_input(call, ts_words("expert_map", args->expert_map, p->global_experts));
  }
  if (p->part == TS_MOE_LAYER) return;
  const ts_sorted_tokens *sorted = &args->sorted;
  const bool sorts = p->part == TS_MOE_SORT;
  const int64_t rows = ts_moe_most_rows(p, p->block_size);
  ts_add_view(call, ts_words("sorted.token_ids", sorted->token_ids, rows), sorts);
  ts_add_view(call, ts_words("sorted.weights", sorted->weights, rows), sorts);
  ts_add_view(call, ts_words("sorted.expert_ids", sorted->expert_ids, rows / p->block_size), sorts);
  ts_add_view(call, ts_words("sorted.num_valid", sorted->num_valid, 1), sorts);
  ts_add_view(call, ts_words("sorted.first_blocks", sorted->first_blocks, p->experts + 1), sorts);
  if (sorts) ts_add_output(call, ts_words("token_count", args->token_count, 1));
}

static void add_experts(const ts_moe_args *args, const ts_moe_problem *p, ts_moe_part product,
                        ts_footprint *call) {
  if (!ts_moe_includes(p->part, product)) return;
  const bool down = product == TS_MOE_DOWN;
  const ts_expert_weights *given = down ? &args->w2 : &args->w1;
  ts_gemm_operand weights = down ? p->w2 : p->w1, bias = down ? p->bias2 : p->bias1;
  weights.rows = bias.rows = 1;
  weights.columns = ts_moe_weight_bytes(p, product) / weights.element_bytes;
  bias.columns = ts_moe_weight_rows(p, product);
  ts_add_input(call, ts_operand_view(down ? "w2" : "w1", given->data, &weights, p->experts));
  ts_add_input(call, ts_operand_view(down ? "w2.bias" : "w1.bias", given->bias, &bias, p->experts));
  ts_add_input(call, ts_scales_view(down ? "w2.scale" : "w1.scale", &given->scale,
                                    ts_moe_weight_scales(p, product), p->experts));
}

static ts_status check_launch(const void *given, const void *problem, ts_footprint *call) {
  const ts_moe_args *args = given;
  const ts_moe_problem *p = problem;
  TS_TRY(ts_moe_check_pointers(args, p));
  add_routing(args, p, call);
  if (p->part == TS_MOE_SORT) return TS_OK;
  const ts_moe_part first = p->part == TS_MOE_DOWN ? TS_MOE_DOWN : TS_MOE_GATE_UP;
  ts_add_input(call, ts_operand_view("x", args->x.data, &p->x, 1));
  ts_add_input(call,
               ts_scales_view("input_scale", &args->input_scale, ts_moe_input_scales(p, first), 1));
  ts_add_view(call, ts_operand_view("intermediate", args->intermediate.data, &p->intermediate, 1),
              p->part == TS_MOE_GATE_UP);
  ts_add_output(call, ts_operand_view("output", args->output.data, &p->output, 1));
  add_experts(args, p, TS_MOE_GATE_UP, call);
  add_experts(args, p, TS_MOE_DOWN, call);
  return TS_OK;
}

static void wanted_row(const void *problem, ts_any_row *wanted) {
  const ts_moe_problem *p = problem;
  ts_moe_row *row = &wanted->moe;
  if (p->part == TS_MOE_SORT) return; // every instance sorts
  row->dtype = ts_type_name(p->dtype);
  row->x_type = ts_type_name(p->x_type);
  row->out = ts_type_name(p->out);
  row->weights = weights_word(p->weights);
  // A tensor scale is a row scale with a stride of 0.
  row->scale = ts_scale_name(p->scale == TS_SCALE_TENSOR ? TS_SCALE_ROW : p->scale);
  row->act = ts_moe_kernel_act(p);
}

static ts_tuning_facts tuning_facts(const void *checked) {
  const ts_moe_problem *p = checked;
  return (ts_tuning_facts){
      .features = {p->part, p->form, p->split_k, p->reduce, p->gated, p->bias, p->quantised_input,
                   p->group_shift1, p->x.alignment, p->w1.alignment, p->w2.alignment,
                   p->output.alignment, p->zeros, p->act_order, p->e8m0},
      .sizes = {p->tokens, p->hidden, p->inter, p->experts, p->topk, p->global_experts},
  };
}

// Enough tokens to give each expert a small tile's rows.
static bool typical(const void *checked, void *to) {
  enum { ROWS = 32, MOST_TOKENS = 4096 };
  const ts_moe_problem *problem = checked;
  if (!problem->invariant || !problem->tokens || !problem->topk) return false;
  ts_moe_problem *p = memcpy(to, problem, sizeof *p);
  const int64_t experts = p->global_experts ? p->global_experts : p->experts;
  p->tokens = least(ROWS * experts / p->topk + 2, MOST_TOKENS);
  ts_make_dense(&p->x, p->tokens, p->x.columns);
  ts_make_dense(&p->intermediate, p->tokens * p->topk, p->intermediate.columns);
  ts_make_dense(&p->output, p->tokens, p->output.columns);
  return true;
}

const ts_operator ts_moe_operator = {
    .schema = &ts_moe_schema,
    .problem_size = sizeof(ts_moe_problem),
    .check = check,
    .check_launch = check_launch,
    .wanted_row = wanted_row,
    .tuning_facts = tuning_facts,
    .refusal = ts_moe_refusal,
    .cost = ts_moe_cost,
    .typical = typical,
    .steps = ts_moe_steps,
    .to_line = ts_moe_to_line,
};
