#include "footprints.h"

#include "moe_check.h"

enum { WORD_BYTES = 4 }; // of a float, and of an index

static ts_view operand_view(const char *name, const void *data, const ts_gemm_operand *operand,
                            int64_t batch) {
  return ts_matrices(name, data, operand->element_bytes, operand->columns,
                     (ts_axis){operand->rows, operand->ld},
                     (ts_axis){batch, operand->batch_stride});
}

static ts_view scales_view(const char *name, const ts_scales *scales, ts_scale_shape shape,
                           int64_t batch) {
  return (ts_view){name, scales->data, WORD_BYTES, 1,
                   .axes = {{shape.rows, scales->row_stride},
                            {shape.k_blocks, scales->k_stride},
                            {batch, scales->batch_stride}}};
}

static ts_view words(const char *name, const void *data, int64_t count) {
  return ts_array(name, data, WORD_BYTES, count);
}

void ts_product_footprint(const ts_gemm_args *args, const ts_gemm_problem *p, ts_footprint *call) {
  call->count = 0;
  ts_add_output(call, operand_view("e", args->e.data, &p->e, p->batch));
  ts_add_input(call, operand_view("a", args->a.data, &p->a, p->batch));
  ts_add_input(call, operand_view("b", args->b.data, &p->b, p->batch));
  for (int i = 0; i < p->d_count; ++i)
    if (!ts_gemm_is_in_place(args, p, i))
      ts_add_input(call, operand_view(ts_d_names[i], args->d[i].data, &p->d[i], p->batch));
  if (p->scale == TS_SCALE_NONE) return;
  ts_add_input(call,
               scales_view("a_scale", &args->a_scale, ts_gemm_scale_shape(p, false), p->batch));
  ts_add_input(call,
               scales_view("b_scale", &args->b_scale, ts_gemm_scale_shape(p, true), p->batch));
}

// ---- moe

static void add_routing(const ts_moe_args *args, const ts_moe_problem *p, ts_footprint *call) {
  if (ts_moe_includes(p->part, TS_MOE_SORT)) {
    ts_add_input(call, words("ids", args->ids, p->tokens * p->topk));
    ts_add_input(call, words("ids_weights", args->ids_weights, p->tokens * p->topk));
    ts_add_input(call, words("expert_map", args->expert_map, p->global_experts));
  }
  if (p->part == TS_MOE_LAYER) return;
  const ts_sorted_tokens *sorted = &args->sorted;
  const bool sorts = p->part == TS_MOE_SORT;
  const int64_t rows = ts_moe_most_rows(p, p->block_size);
  ts_add_view(call, words("sorted.token_ids", sorted->token_ids, rows), sorts);
  ts_add_view(call, words("sorted.weights", sorted->weights, rows), sorts);
  ts_add_view(call, words("sorted.expert_ids", sorted->expert_ids, rows / p->block_size), sorts);
  ts_add_view(call, words("sorted.num_valid", sorted->num_valid, 1), sorts);
  ts_add_view(call, words("sorted.first_blocks", sorted->first_blocks, p->experts + 1), sorts);
  if (sorts) ts_add_output(call, words("token_count", args->token_count, 1));
}

static void add_experts(const ts_moe_args *args, const ts_moe_problem *p, ts_moe_part product,
                        ts_footprint *call) {
  if (!ts_moe_includes(p->part, product)) return;
  const bool down = product == TS_MOE_DOWN;
  const ts_expert_weights *given = down ? &args->w2 : &args->w1;
  const ts_packed_geometry *side = down ? &p->packed2 : &p->packed1;
  ts_gemm_operand weights = down ? p->w2 : p->w1, bias = down ? p->bias2 : p->bias1;
  weights.rows = bias.rows = 1;
  weights.columns =
      (down ? 1 : 1 + p->gated) * (side->up + side->up_scales) / weights.element_bytes;
  bias.columns = ts_moe_weight_rows(p, product);
  ts_add_input(call, operand_view(down ? "w2" : "w1", given->data, &weights, p->experts));
  ts_add_input(call, operand_view(down ? "w2.bias" : "w1.bias", given->bias, &bias, p->experts));
  ts_add_input(call, scales_view(down ? "w2.scale" : "w1.scale", &given->scale,
                                 ts_moe_weight_scales(p, product), p->experts));
}

void ts_moe_footprint(const ts_moe_args *args, const ts_moe_problem *p, ts_footprint *call) {
  call->count = 0;
  add_routing(args, p, call);
  if (p->part == TS_MOE_SORT) return;
  const ts_moe_part first = p->part == TS_MOE_DOWN ? TS_MOE_DOWN : TS_MOE_GATE_UP;
  ts_add_input(call, operand_view("x", args->x.data, &p->x, 1));
  ts_add_input(call,
               scales_view("input_scale", &args->input_scale, ts_moe_input_scales(p, first), 1));
  ts_add_view(call, operand_view("intermediate", args->intermediate.data, &p->intermediate, 1),
              p->part == TS_MOE_GATE_UP);
  ts_add_output(call, operand_view("output", args->output.data, &p->output, 1));
  add_experts(args, p, TS_MOE_GATE_UP, call);
  add_experts(args, p, TS_MOE_DOWN, call);
}

// ---- attention

static ts_view rows_view(const char *name, const void *data, const ts_attention_operand *rows) {
  return (ts_view){name, data, rows->element_bytes, rows->columns,
                   .axes = {{rows->tokens, rows->token_stride},
                            {rows->heads, rows->head_stride},
                            {rows->batches, rows->batch_stride}}};
}

static ts_view head_values(const char *name, ts_head_values values, int64_t batch, int64_t heads) {
  return ts_matrices(name, values.data, WORD_BYTES, 1, (ts_axis){heads, values.head_stride},
                     (ts_axis){batch, values.batch_stride});
}

void ts_attention_footprint(const ts_attention_args *args, const ts_attention_problem *p,
                            ts_footprint *call) {
  call->count = 0;
  ts_add_output(call, rows_view("o", args->o.data, &p->o));
  ts_add_output(call, rows_view("lse", args->lse.data, &p->lse));
  ts_add_input(call, rows_view("q", args->q.data, &p->q));
  ts_add_input(call, rows_view("k", args->k.data, &p->k));
  ts_add_input(call, rows_view("v", args->v.data, &p->v));
  ts_add_input(call, rows_view("full_bias", args->full_bias.data, &p->full_bias));
  ts_add_input(call, head_values("slopes", args->slopes, p->batch, p->heads));
  ts_add_input(call, head_values("sinks", args->sinks, p->batch, p->heads));
  ts_add_input(call, head_values("k_scale", args->k_scale, p->batch, p->kv_heads));
  ts_add_input(call, head_values("v_scale", args->v_scale, p->batch, p->kv_heads));
  ts_add_input(call, words("q_starts", args->q_starts, p->batch + 1));
  ts_add_input(call, words("kv_starts", args->kv_starts, p->batch + 1));
  ts_add_input(call, words("kv_lens", args->kv_lens, p->batch));
  if (p->page)
    ts_add_input(call, ts_matrices("page_table", args->page_table, WORD_BYTES,
                                   (p->kv_len + p->page - 1) / p->page,
                                   (ts_axis){p->batch, args->page_table_stride}, (ts_axis){1, 0}));
}
