#include "gen/ops/rope/problem.h"

#include "gen/base/memory.h"
#include "gen/problem/needs.h"
#include "runtime/core/arithmetic.h"
#include "runtime/core/names.h"
#include "runtime/dispatch/request.h"

enum { SPARE = 3 }; // pages and rows of the table that no token uses

// Resets a key that nothing would read.
static void drop(int64_t *key, int64_t standard, const char *message, failure *idle) {
  if (*key != standard) fail_with(idle, EXIT_BAD_INPUT, "%s", message);
  *key = standard;
}

static void drop_real(float *key, float standard, const char *message, failure *idle) {
  if (*key != standard) fail_with(idle, EXIT_BAD_INPUT, "%s", message);
  *key = standard;
}

static void settle_keys(ts_rope_line *line, failure *idle) {
  line->kv_heads = ts_unless(line->kv_heads, line->heads);
  line->v_dim = ts_unless(line->v_dim, line->dim);
  line->rotary = ts_unless(line->rotary, line->dim);
  line->kv = ts_type_unless((ts_type)line->kv, (ts_type)line->dtype);
  line->table_type = ts_type_unless((ts_type)line->table_type, TS_F32);
  if (!line->rotary) {
    drop(&line->pairs, 0, "pairs does not go with rotary=0", idle);
    drop(&line->table_type, 0, "table_type does not go with rotary=0", idle);
    drop(&line->positions, 0, "positions does not go with rotary=0", idle);
  }
  if (!line->qk_norm) {
    drop(&line->weights, 1, "weights needs qk_norm=1", idle);
    drop_real(&line->epsilon, ts_rope_defaults().epsilon, "epsilon needs qk_norm=1", idle);
  }
  if (!line->qk_norm || !line->weights)
    drop_real(&line->weight_offset, 0, "weight_offset needs qk_norm=1 and weights", idle);
  if (line->cache != TS_ROPE_LINE_CACHE_KV)
    drop(&line->v_dim, TS_UNSET, "v_dim needs cache=kv", idle);
  if (line->cache == TS_ROPE_LINE_CACHE_NONE) {
    drop(&line->page, 0, "page needs a cache", idle);
    drop(&line->kv, 0, "kv needs a cache", idle);
    drop(&line->kv_layout, 0, "kv_layout needs a cache", idle);
    drop(&line->k_out, 0, "k_out needs a cache; without one K is always written", idle);
    drop(&line->slots, 0, "slots needs a cache", idle);
  }
  if (line->cache == TS_ROPE_LINE_CACHE_NONE || line->kv_layout)
    drop(&line->layout, 0, "layout needs a cache of rows", idle);
  if (!line->kv) drop(&line->kv_scale, 0, "kv_scale needs kv=fp8", idle);
}

static ts_input heads_apart(const ts_rope_line *line, int64_t heads, int64_t dim) {
  return (ts_input){made_up_address(line->offset, TS_BF16), dim + line->gap,
                    heads * (dim + line->gap) + line->gap};
}

static ts_output as_output(ts_input input) {
  return (ts_output){(void *)input.data, input.ld, input.batch_stride};
}

static void lay_out_heads(const ts_rope_line *line, ts_rope_args *a) {
  a->q = heads_apart(line, a->heads, a->dim);
  a->k = heads_apart(line, a->kv_heads, a->dim);
  if (a->v_dim) a->v = heads_apart(line, a->kv_heads, a->v_dim);
  a->q_out = as_output(a->q), a->k_out = as_output(a->k);
  if (line->qkv == TS_ROPE_LINE_QKV_FUSED) {
    const int64_t k = a->heads * a->dim, v = k + a->kv_heads * a->dim;
    const int64_t ld = v + a->kv_heads * a->v_dim + line->gap;
    a->q = (ts_input){a->q.data, a->dim, ld};
    a->k = (ts_input){made_up_address(line->offset + k, TS_BF16), a->dim, ld};
    if (a->v_dim) a->v = (ts_input){made_up_address(line->offset + v, TS_BF16), a->v_dim, ld};
  }
  if (line->in_place) a->q_out = as_output(a->q), a->k_out = as_output(a->k);
  if (line->cache != TS_ROPE_LINE_CACHE_NONE && !line->k_out) a->k_out = (ts_output){0};
}

static ts_attention_output cache_of(const ts_rope_line *line, const ts_rope_args *a, int64_t dim) {
  ts_attention_output cache = {.data = made_up_address(line->offset, line->kv ? TS_FP8 : TS_BF16)};
  const int64_t row = (a->kv_layout ? dim * a->page : dim) + line->gap;
  if (a->kv_layout)
    cache.head_stride = row;
  else if (line->layout == TS_ROPE_LINE_LAYOUT_BSHD)
    cache.head_stride = row, cache.token_stride = a->kv_heads * row;
  else
    cache.token_stride = row, cache.head_stride = a->page * row;
  // The runtime's check names an overflow.
  if (__builtin_mul_overflow(row, a->kv_heads * (a->kv_layout ? 1 : a->page),
                             &cache.batch_stride) ||
      __builtin_add_overflow(cache.batch_stride, line->gap, &cache.batch_stride))
    cache.batch_stride = INT64_MAX;
  return cache;
}

static void lay_out_caches(const ts_rope_line *line, ts_rope_args *a) {
  if (!a->page) a->page = a->tokens + SPARE;
  a->pages = divide_up(a->tokens, a->page) + (line->page ? SPARE : 1);
  a->k_cache = cache_of(line, a, a->dim);
  if (a->v_dim) a->v_cache = cache_of(line, a, a->v_dim);
  if (line->slots != TS_ROPE_LINE_SLOTS_NONE) a->slots.data = made_up_address(0, TS_I64);
  if (line->slots == TS_ROPE_LINE_SLOTS_I64) a->slot_type = TS_I64;
  if (!line->kv || line->kv_scale == TS_ROPE_LINE_KV_SCALE_NONE) return;
  a->scale_count = line->kv_scale == TS_ROPE_LINE_KV_SCALE_HEAD ? a->kv_heads : 1;
  a->k_scale.data = made_up_address(0, TS_F32);
  if (a->v_dim) a->v_scale = a->k_scale;
}

static void lay_out_table(const ts_rope_line *line, ts_rope_args *a) {
  if (!a->rotary) a->rotary = a->dim;
  a->table_rows = a->tokens + SPARE;
  a->cos_sin = (ts_input){made_up_address(0, TS_F32), a->rotary + line->gap, 0};
  if (line->positions != TS_ROPE_LINE_POSITIONS_NONE)
    a->positions.data = made_up_address(0, TS_I64);
  if (line->positions == TS_ROPE_LINE_POSITIONS_I64) a->position_type = TS_I64;
}

static bool complete(const ts_operator *op, void *fields, const ts_set *set, failure *idle,
                     failure *why) {
  rope_plan *plan = fields;
  ts_rope_line *line = &plan->line;
  ts_rope_args *a = &plan->args;
  if (line->gap > MAX_PADDING || line->offset > MAX_PADDING)
    return fail_with(why, EXIT_BAD_INPUT, "gap or offset is larger than %d", MAX_PADDING);
  if (!line->v_dim) return fail_with(why, EXIT_BAD_INPUT, "v_dim is 0; cache=k leaves V out");
  settle_keys(line, idle);
  line_arguments(op->schema, line, a);
  if (!accepted(ts_check_members(op->schema, a), why)) return false;
  if (line->kv_heads == TS_UNSET) a->kv_heads = a->heads;
  if (line->v_dim == TS_UNSET && line->cache == TS_ROPE_LINE_CACHE_KV) a->v_dim = a->dim;
  lay_out_heads(line, a);
  if (line->cache != TS_ROPE_LINE_CACHE_NONE) lay_out_caches(line, a);
  if (line->rotary) lay_out_table(line, a);
  if (line->qk_norm && line->weights)
    a->q_weight.data = a->k_weight.data = made_up_address(0, TS_BF16);
  ts_rope_args completed = *a;
  if (!accepted(ts_rope_check(op, set, NULL, &completed, &plan->checked), why)) return false;
  a->kv_type = completed.kv_type, a->table_type = completed.table_type;
  a->position_type = completed.position_type, a->slot_type = completed.slot_type;
  return true;
}

static ts_status on_target(const void *fields, const ts_target *target, void *checked) {
  ts_rope_args args = ((const rope_plan *)fields)->args;
  return ts_rope_check(&ts_rope_operator, NULL, target, &args, checked);
}

static ts_status select_instance(const void *fields, ts_context *context, const char *instance,
                                 ts_selection *selection) {
  ts_rope_args args = ((const rope_plan *)fields)->args;
  args.instance = instance;
  return ts_request_select(context, &ts_rope_operator, &args, selection);
}

static void list_needs(const problem *item, json_t *needs) {
  const ts_rope_problem *p = &problem_rope_plan(item)->checked;
  json_t *need = allocated(json_object());
  set_word(need, "dtype", ts_type_name((ts_type)p->dtype), "");
  if (p->kv_type != p->dtype) set_word(need, "kv", "fp8", "");
  json_array_append_new(needs, need_with(need, "general", json_true()));
  json_object_set_new(need, "dim", json_integer(p->dim));
  if (!p->has_vectors) json_object_set_new(need, "aligned", json_false());
  json_array_append_new(needs, need);
}

const problem_syntax rope_syntax = {.fields_size = sizeof(rope_plan),
                                    .complete = complete,
                                    .on_target = on_target,
                                    .select = select_instance,
                                    .list_needs = list_needs};
