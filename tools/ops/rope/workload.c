// The operands of rope. Its tokens are one prompt's: their positions ascend, and fill each page.
#include "tools/workload/workload.h"

#include <stdlib.h>

#include "runtime/core/names.h"
#include "tools/harness/operator_tools.h"
#include "tools/ops/rope/operands.h"

static ts_status launch(const workload *load, void *args, ts_context *context) {
  rope_point_into_homes(problem_rope_plan(load->item), args);
  return ts_rope(context, args, NULL);
}

static void add_indices(workload *load, void *pointer, const operand *item, int64_t page,
                        int64_t pages) {
  void *table = add_table(load, pointer, item->columns * ts_type_bytes(item->type) / 4, 1);
  int64_t *order = rope_shuffled(pages, 0);
  for (int64_t token = 0; token < item->columns; ++token)
    rope_set_index(item->type, table, token, order[token / page] * page + token % page);
  free(order);
}

const char *rope_workload(workload *load, const ts_target *target) {
  rope_plan plan;
  if (rope_plan_on(problem_rope_plan(load->item), target, &plan) != TS_OK) return ts_last_error();
  if (!plan.args.tokens) return "it is empty";
  ts_rope_args *args = (ts_rope_args *)load->args;
  *args = plan.args;
  load->launch = launch;
  load->tolerance = args->kv_type == args->dtype ? tolerance_of(args->dtype) : 0.25;
  for (int tensor = 0; tensor < TS_ROPE_TENSORS; ++tensor) {
    const operand it = rope_operand(&plan, tensor);
    if (!it.name) continue;
    void *pointer = (void *)rope_pointer(args, tensor);
    const int64_t span =
        matrices_span(it.batches, it.batch_stride, it.rows, it.row_stride, it.columns);
    const bool is_scale = tensor == TS_ROPE_K_SCALE || tensor == TS_ROPE_V_SCALE;
    if (tensor == TS_ROPE_POSITIONS)
      add_indices(load, pointer, &it, args->tokens, 1);
    else if (tensor == TS_ROPE_SLOTS)
      add_indices(load, pointer, &it, args->page, args->pages);
    else if (it.written && tensor > TS_ROPE_V)
      add_output(load, pointer, it.type, span);
    else
      add_input(load, pointer, (value_kind){is_scale ? SCALES : LEFT_FACTORS, it.type, 1}, span)
          ->is_updated = it.written;
  }
  return NULL;
}
