// The operands of a layer of experts.
#include "tools/workload/workload.h"

#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/core/names.h"
#include "runtime/dispatch/context.h"
#include "runtime/ops/moe/moe_stages.h"
#include "tools/harness/operator_tools.h"
#include "tools/ops/moe/routing.h"

enum { ROUTING_SEED = 1, AMPLE_ENTRIES = 1 << 20 };

// Each turn has the same loads on other experts: it takes as long, but reads other weights.
static void add_rotated_ids(workload *load, void *pointer, const int32_t *ids, int64_t count,
                            int64_t experts) {
  const int turns = load->is_predicted ? 1 : TURNS;
  int32_t *table = add_table(load, pointer, count, turns);
  for (int64_t turn = 0; turn < turns; ++turn)
    for (const int32_t *id = ids; id < ids + count; ++id)
      *table++ = *id < 0 || *id >= experts
                     ? *id
                     : (int32_t)((*id + turn * (experts / TURNS | 1)) % experts);
}

static void add_routing(workload *load, const moe_call_plan *call) {
  const ts_moe_problem *p = &call->checked;
  ts_moe_args *args = (ts_moe_args *)load->args;
  const int64_t entries = p->tokens * p->topk;
  routes drawn;
  routes_draw(&drawn, p, call->routing, ROUTING_SEED);
  memcpy(add_table(load, (void *)&args->ids_weights, entries, 1), drawn.weights,
         (size_t)entries * sizeof *drawn.weights);
  if (drawn.map) {
    memcpy(add_table(load, (void *)&args->ids, entries, 1), drawn.ids,
           (size_t)entries * sizeof *drawn.ids);
    add_rotated_ids(load, (void *)&args->expert_map, drawn.map, p->global_experts, p->experts);
  } else {
    add_rotated_ids(load, (void *)&args->ids, drawn.ids, entries, p->experts);
  }
  routes_free(&drawn);
}

static void add_experts(workload *load, const ts_moe_problem *p, ts_moe_part product) {
  ts_moe_args *args = (ts_moe_args *)load->args;
  const bool down = product == TS_MOE_DOWN;
  ts_expert_weights *w = down ? &args->w2 : &args->w1;
  const product_values values =
      values_for_product(p->dtype, p->weights, p->scale, p->e8m0, down ? p->inter : p->hidden);
  add_packed_weights(load, (void *)&w->data, ts_moe_packing(args, product), values.b, p->experts,
                     w->expert_stride);
  if (p->scale != TS_SCALE_NONE)
    add_input(load, (void *)&w->scale.data, values.b_scales, p->experts * w->scale.batch_stride);
  if (p->bias)
    add_input(load, (void *)&w->bias, (value_kind){LEFT_FACTORS, p->x_type, 0.5},
              p->experts * w->bias_stride);
}

static ts_status fill_sorted_tokens(const workload *load, const ts_instance *instance,
                                    int64_t split, ts_context *context) {
  moe_call_plan call;
  TS_TRY(moe_call_on(problem_moe_call(load->item), context->machine.target, &call));
  const ts_moe_problem layer = call.checked;
  ts_moe_stages stages;
  ts_moe_plan_stages(instance, &layer, &stages);
  if (!stages.sorts) return TS_OK;
  const ts_moe_workspace map = ts_moe_map_workspace(&stages, split);
  char *start = allocate_zeroed((size_t)map.tallies, 1);
  const ts_sorted_tokens sorted = {.block_size = stages.block_size,
                                   .token_ids = (int32_t *)(start + map.token_ids),
                                   .weights = (float *)(start + map.weights),
                                   .expert_ids = (int32_t *)(start + map.expert_ids),
                                   .num_valid = (int32_t *)(start + map.num_valid),
                                   .first_blocks = (int32_t *)(start + map.first_blocks)};
  routes drawn;
  routes_draw(&drawn, &layer, call.routing, ROUTING_SEED);
  routes_sort(&drawn, &sorted);
  routes_free(&drawn);
  const ts_status status = ts_copy_to_device(context, load->workspace, start, (size_t)map.tallies);
  free(start);
  return status;
}

double moe_shorten(const problem *item, buffer *line) {
  const ts_moe_problem *p = &problem_moe_call(item)->checked;
  if (p->tokens * p->topk <= AMPLE_ENTRIES) return 1;
  const int64_t tokens = AMPLE_ENTRIES / p->topk;
  const char *whole = problem_line(item), *count = strstr(whole, " tokens=") + strlen(" tokens=");
  buffer_printf(line, "%.*s%lld%s", (int)(count - whole), whole, (long long)tokens,
                count + strcspn(count, " "));
  return (double)p->tokens / (double)tokens;
}

const char *moe_workload(workload *load, const ts_target *target) {
  moe_call_plan own;
  moe_call_on(problem_moe_call(load->item), target, &own); // or nothing serves it
  const moe_call_plan *call = &own;
  const ts_moe_problem *p = &call->checked;
  if (call->scope != MOE_LAYER) return "only whole layers are timed";
  if (!p->tokens || !p->hidden || !p->inter || !p->experts || !p->topk) return "it is empty";
  ts_moe_args *args = (ts_moe_args *)load->args;
  *args = plan_moe_args(call, TS_MOE_LAYER);
  // Instances quantise the intermediate in different groups, so their roundings are unrelated.
  load->is_invariant = p->invariant;
  load->tolerance = ts_moe_is_quantised(p) ? 0.5 : tolerance_of(p->x_type);

  const product_values values =
      values_for_product(p->dtype, p->weights, p->scale, p->e8m0, p->hidden);
  add_input(load, (void *)&args->x.data,
            p->quantised_input ? values.a : (value_kind){LEFT_FACTORS, p->x_type, 1},
            p->tokens * args->x.ld);
  if (p->quantised_input)
    add_input(load, (void *)&args->input_scale.data, values.a_scales,
              p->tokens * args->input_scale.row_stride);
  add_experts(load, p, TS_MOE_GATE_UP);
  add_experts(load, p, TS_MOE_DOWN);
  add_routing(load, call);
  load->fill_workspace = fill_sorted_tokens;
  add_output(load, (void *)&args->output.data, p->out, p->tokens * args->output.ld);
  return NULL;
}
