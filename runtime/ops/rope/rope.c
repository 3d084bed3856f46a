// rope's selection, its launch and its problem line.
#include "rope.h"

#include "arithmetic.h"
#include "names.h"
#include "problem_line.h"
#include "single_pass.h"

// Cycles: a block's two trips to memory, and the work on a pair of runs.
enum { LATENCY = 2400, RUN = 150 };

static void wanted_row(const void *checked, ts_any_row *row) {
  const ts_rope_problem *p = checked;
  row->rope.dtype = ts_type_name((ts_type)p->dtype);
  row->rope.kv = ts_type_name((ts_type)p->kv_type);
}

static ts_tuning_facts tuning_facts(const void *checked) {
  const ts_rope_problem *p = checked;
  return (ts_tuning_facts){.features = {p->dim, p->v_dim, p->rotary, p->pairs, p->kv_layout,
                                        p->qk_norm, p->has_vectors, p->has_k_out},
                           .sizes = {p->tokens, p->heads, p->kv_heads}};
}

static const char *refusal(const ts_instance *instance, const void *checked) {
  const ts_rope_problem *p = checked;
  const ts_rope_row *row = &instance->row.rope;
  ts_any_row wanted;
  wanted_row(p, &wanted);
  if (strcmp(row->dtype, wanted.rope.dtype) != 0 || strcmp(row->kv, wanted.rope.kv) != 0)
    return "it is for other types";
  if (p->dim > row->dim) return "it is for shorter heads";
  if (p->tokens * (p->heads + p->kv_heads * (1 + divide_up(p->v_dim, row->dim))) >
      TS_ROPE_MOST_HEADS)
    return "it cuts V into too many pieces";
  if (row->vector == 1 || p->has_vectors) return NULL;
  return "pointers and strides must be multiples of 8 elements, and dims and rotary of 16";
}

static int64_t bundles_of(const ts_rope_row *row, int64_t heads, int64_t dim) {
  return divide_up(heads, row->bundle) * divide_up(dim, row->dim);
}

static int64_t blocks_for(const ts_instance *instance, int64_t tokens, int64_t heads, int64_t dim) {
  const ts_rope_row *row = &instance->row.rope;
  return divide_up(tokens * bundles_of(row, heads, dim), instance->threads / row->lanes);
}

static ts_estimate cost(const ts_instance *instance, const void *checked, const ts_machine *machine,
                        int64_t split) {
  (void)split;
  const ts_rope_problem *p = checked;
  const ts_rope_row *row = &instance->row.rope;
  const int64_t cached = p->page ? (p->dim + p->v_dim) * ts_type_bytes((ts_type)p->kv_type) : 0;
  const int64_t token_bytes =
      4 * p->heads * p->dim + p->kv_heads * (2 * (p->dim * (1 + p->has_k_out) + p->v_dim) + cached);
  const int64_t blocks = blocks_for(instance, p->tokens, p->heads, p->dim) +
                         blocks_for(instance, p->tokens, p->kv_heads, p->dim) +
                         blocks_for(instance, p->tokens, p->kv_heads, p->v_dim);
  const int runs = row->bundle * row->dim / (2 * row->lanes * row->vector);
  return (ts_estimate){.us = ts_pass_us(instance, machine, (double)(p->tokens * token_bytes),
                                        row->vector > 1, blocks, LATENCY + RUN * runs + row->lanes),
                       .split_k = 1};
}

// The kernel multiplies the stride of an axis of size 1 only by 0, so that may wrap around.
static ts_rope_heads heads_of(const ts_used_view *of) {
  const ts_axis *axes = of->view.axes;
  const uint64_t bytes = (uint64_t)of->view.element_bytes;
  return (ts_rope_heads){(char *)of->view.data, (long long)((uint64_t)axes[2].stride * bytes),
                         (long long)((uint64_t)axes[1].stride * bytes),
                         (long long)((uint64_t)axes[0].stride * bytes)};
}

static ts_rope_part part_of(const ts_instance *instance, const ts_used_view *from) {
  const int64_t heads = from->view.data ? from->view.axes[0].size : 0;
  return (ts_rope_part){
      .from = heads_of(from),
      .blocks = (int)blocks_for(instance, from->view.axes[1].size, heads, from->view.run),
      .heads = (int)heads,
      .dim = (int)from->view.run,
      .bundles = (int)bundles_of(&instance->row.rope, heads, from->view.run)};
}

static int list_steps(const ts_instance *instance, const void *checked, const ts_machine *machine,
                      const ts_estimate *estimate, const void *call, ts_step steps[TS_MAX_STEPS]) {
  (void)checked, (void)machine, (void)estimate;
  const ts_rope_args *a = call;
  ts_used_view views[TS_ROPE_TENSORS];
  ts_rope_views(a, views);
  ts_rope_kernel_args *k = &steps->args.rope;
  *steps = (ts_step){
      .threads = (uint32_t)instance->threads, .starts_early = true, .args_size = sizeof *k};
  *k = (ts_rope_kernel_args){.q = part_of(instance, &views[TS_ROPE_Q]),
                             .k = part_of(instance, &views[TS_ROPE_K]),
                             .v = part_of(instance, &views[TS_ROPE_V]),
                             .cos_sin = a->cos_sin.data,
                             .positions = a->positions.data,
                             .slots = a->slots.data,
                             .table_stride = heads_of(&views[TS_ROPE_COS_SIN]).head_stride,
                             .slot_count = a->pages * a->page,
                             .tokens = (int)a->tokens,
                             .table_rows = (int)a->table_rows,
                             .page = (int)a->page,
                             .rotary = (int)a->rotary,
                             .position_bytes = ts_type_bytes(a->position_type),
                             .slot_bytes = ts_type_bytes(a->slot_type),
                             .table_bytes = ts_type_bytes(a->table_type),
                             .scale_stride = a->scale_count > 1 ? sizeof(float) : 0,
                             .is_adjacent = a->pairs == TS_ROPE_PAIRS_ADJACENT,
                             .is_chunked = a->kv_layout == TS_KV_LAYOUT_CHUNKED,
                             .qk_norm = (int)a->qk_norm};
  ts_rope_pass_on(a, k);
  k->q.to = heads_of(&views[TS_ROPE_Q_OUT]), k->k.to = heads_of(&views[TS_ROPE_K_OUT]);
  k->k.cache = heads_of(&views[TS_ROPE_K_CACHE]), k->v.cache = heads_of(&views[TS_ROPE_V_CACHE]);
  k->q.weight = a->q_weight.data, k->k.weight = a->k_weight.data;
  k->k.scales = a->k_scale.data, k->v.scales = a->v_scale.data;
  if (k->is_chunked) {
    k->k.cache.token_stride = TS_ROPE_CHUNK_BYTES;
    k->v.cache.token_stride = ts_type_bytes(a->kv_type);
  }
  steps->blocks = (uint32_t)(k->q.blocks + k->k.blocks + k->v.blocks);
  return steps->blocks > 0;
}

static void to_line(const void *checked, const void *args, const ts_target *target, void *keys) {
  (void)args;
  const ts_rope_problem *p = checked;
  ts_rope_line *line = keys;
  line->tokens = p->tokens, line->heads = p->heads, line->dim = p->dim, line->dtype = p->dtype;
  line->kv_heads = ts_unless(p->kv_heads, p->heads);
  line->v_dim = p->v_dim ? ts_unless(p->v_dim, p->dim) : TS_UNSET;
  line->rotary = ts_unless(p->rotary, p->dim);
  line->pairs = p->pairs, line->qk_norm = p->qk_norm;
  line->page = p->page, line->kv_layout = p->kv_layout;
  line->kv = ts_type_unless(ts_portable_type((ts_type)p->kv_type, target), (ts_type)p->dtype);
  line->cache = p->v_dim  ? TS_ROPE_LINE_CACHE_KV
                : p->page ? TS_ROPE_LINE_CACHE_K
                          : TS_ROPE_LINE_CACHE_NONE;
  line->k_out = p->page && p->has_k_out;
  line->offset = !p->has_vectors && (p->dim | p->v_dim | p->rotary) % (2 * TS_ROPE_VECTOR) == 0;
}

const ts_operator ts_rope_operator = {.schema = &ts_rope_schema,
                                      .problem_size = sizeof(ts_rope_problem),
                                      .check = ts_rope_check,
                                      .check_launch = ts_rope_check_launch,
                                      .wanted_row = wanted_row,
                                      .tuning_facts = tuning_facts,
                                      .refusal = refusal,
                                      .cost = cost,
                                      .steps = list_steps,
                                      .to_line = to_line};
