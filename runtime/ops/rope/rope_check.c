// What rope's arguments must satisfy together.
#include "rope.h"

#include "arithmetic.h"
#include "names.h"

enum { CHUNKED_PAGE_BITS = 16 }; // so that a head's bytes fit 32 bits

TS_CHECK_PROBLEM_TYPE(ts_rope_problem);

static ts_view heads_view(const char *name, const ts_rope_args *a, ts_input of, int64_t heads,
                          int64_t dim) {
  return (ts_view){name, of.data, 2, dim, {{heads, of.ld}, {a->tokens, of.batch_stride}, {1, 0}}};
}

static ts_input as_input(ts_output output) {
  return (ts_input){output.data, output.ld, output.batch_stride};
}

static ts_view cache_view(const char *name, const ts_rope_args *a, ts_attention_output cache,
                          int64_t dim) {
  const int64_t rows = a->kv_layout == TS_KV_LAYOUT_CHUNKED ? 1 : a->page;
  return (ts_view){name,
                   cache.data,
                   ts_type_bytes(a->kv_type),
                   rows == a->page ? dim : dim * a->page,
                   {{a->kv_heads, cache.head_stride},
                    {rows, cache.token_stride},
                    {a->pages, cache.batch_stride}}};
}

static ts_used_view optional(ts_view view, bool written) {
  return (ts_used_view){view, written, true};
}

void ts_rope_views(const ts_rope_args *a, ts_used_view v[TS_ROPE_TENSORS]) {
  v[TS_ROPE_Q] = (ts_used_view){.view = heads_view("q", a, a->q, a->heads, a->dim)};
  v[TS_ROPE_K] = (ts_used_view){.view = heads_view("k", a, a->k, a->kv_heads, a->dim)};
  v[TS_ROPE_V] = optional(heads_view("v", a, a->v, a->kv_heads, a->v_dim), false);
  v[TS_ROPE_Q_OUT] =
      (ts_used_view){heads_view("q_out", a, as_input(a->q_out), a->heads, a->dim), true, false};
  v[TS_ROPE_K_OUT] =
      optional(heads_view("k_out", a, as_input(a->k_out), a->kv_heads, a->dim), true);
  v[TS_ROPE_K_CACHE] = optional(cache_view("k_cache", a, a->k_cache, a->dim), true);
  v[TS_ROPE_V_CACHE] = optional(cache_view("v_cache", a, a->v_cache, a->v_dim), true);
  v[TS_ROPE_Q_WEIGHT] = optional(ts_array("q_weight", a->q_weight.data, 2, a->dim), false);
  v[TS_ROPE_K_WEIGHT] = optional(ts_array("k_weight", a->k_weight.data, 2, a->dim), false);
  v[TS_ROPE_COS_SIN] =
      optional(ts_matrices("cos_sin", a->cos_sin.data, ts_type_bytes(a->table_type), a->rotary,
                           (ts_axis){a->table_rows, a->cos_sin.ld}, (ts_axis){1, 0}),
               false);
  v[TS_ROPE_POSITIONS] = optional(
      ts_array("positions", a->positions.data, ts_type_bytes(a->position_type), a->tokens), false);
  v[TS_ROPE_SLOTS] =
      optional(ts_array("slots", a->slots.data, ts_type_bytes(a->slot_type), a->tokens), false);
  v[TS_ROPE_K_SCALE] = optional(ts_words("k_scale", a->k_scale.data, a->scale_count), false);
  v[TS_ROPE_V_SCALE] = optional(ts_words("v_scale", a->v_scale.data, a->scale_count), false);
}

static ts_status resolve_index_type(const char *name, ts_type *type) {
  if (!*type) *type = TS_I32;
  if (*type == TS_I32 || *type == TS_I64) return TS_OK;
  return TS_INVALID("%s is %s, but must be i32 or i64", name, ts_type_name(*type));
}

static ts_status resolve_types(const ts_target *target, ts_rope_args *a) {
  if (!a->dtype) a->dtype = TS_BF16;
  if (!a->kv_type) a->kv_type = a->dtype;
  if (!a->table_type) a->table_type = TS_F32;
  const char *const dtype = ts_type_name(a->dtype);
  if (a->dtype != TS_BF16 && a->dtype != TS_F16)
    return TS_INVALID("rope has no dtype=%s, only bf16 and f16", dtype);
  if (a->table_type != TS_F32 && a->table_type != a->dtype)
    return TS_INVALID("table_type is %s, but must be f32 or %s", ts_type_name(a->table_type),
                      dtype);
  TS_TRY(resolve_index_type("position_type", &a->position_type));
  TS_TRY(resolve_index_type("slot_type", &a->slot_type));
  if (a->kv_type == a->dtype) return TS_OK;
  if (a->kv_type != TS_FP8 && a->kv_type != TS_E4M3 && a->kv_type != TS_E4M3FNUZ)
    return TS_INVALID("the caches are %s, but must be %s or an e4m3", ts_type_name(a->kv_type),
                      dtype);
  return target ? ts_resolve_type(target, &a->kv_type) : TS_OK;
}

// An argument that nothing would read is a mistake.
static ts_status check_features(const ts_rope_args *a) {
  const bool is_fp8 = a->kv_type != a->dtype, has_weight = a->q_weight.data || a->k_weight.data;
  const bool has_table = a->cos_sin.data, has_cache = a->k_cache.data;
  const struct {
    bool is_given, is_met;
    const char *name, *need;
  } rules[] = {
      {a->positions.data, has_table, "positions", "cos_sin"},
      {a->rotary, has_table, "rotary", "cos_sin"},
      {a->table_rows, has_table, "table_rows", "cos_sin"},
      {a->pairs, has_table, "pairs", "cos_sin"},
      {a->table_type != TS_F32, has_table, "table_type", "cos_sin"},
      {has_table, a->table_rows, "cos_sin", "table_rows"},
      {a->position_type != TS_I32, a->positions.data, "position_type", "positions"},
      {a->slot_type != TS_I32, a->slots.data, "slot_type", "slots"},
      {has_weight, a->qk_norm, "q_weight or k_weight", "qk_norm"},
      {a->epsilon != ts_rope_defaults().epsilon && a->epsilon != 0, a->qk_norm, "epsilon",
       "qk_norm"},
      {a->weight_offset != 0, has_weight, "weight_offset", "q_weight or k_weight"},
      {a->v.data, a->v_cache.data, "v", "v_cache"},
      {a->v_cache.data, a->v.data, "v_cache", "v"},
      {a->v_dim, a->v.data, "v_dim", "v"},
      {a->v_cache.data, has_cache, "v_cache", "k_cache"},
      {a->slots.data, has_cache, "slots", "k_cache"},
      {a->page || a->pages, has_cache, "page or pages", "k_cache"},
      {a->kv_layout, has_cache, "kv_layout", "k_cache"},
      {is_fp8, has_cache, "kv_type", "k_cache"},
      {has_cache, a->page && a->pages, "k_cache", "page and pages"},
      {a->k_scale.data, is_fp8, "k_scale", "an fp8 cache"},
      {a->v_scale.data, is_fp8 && a->v_cache.data, "v_scale", "an fp8 v_cache"},
      {a->scale_count, a->k_scale.data || a->v_scale.data, "scale_count", "k_scale or v_scale"},
      {true, has_cache || a->k_out.data, "k", "k_out or k_cache, to which it is written"},
      {true, has_table || has_cache || a->qk_norm, "rope", "cos_sin, a cache or qk_norm"},
  };
  for (size_t i = 0; i < sizeof rules / sizeof *rules; ++i)
    if (rules[i].is_given && !rules[i].is_met)
      return TS_INVALID("%s needs %s", rules[i].name, rules[i].need);
  return TS_OK;
}

static ts_status check_sizes(const ts_rope_args *a) {
  if (!a->heads || !a->kv_heads || !a->dim)
    return TS_INVALID("heads, kv_heads and dim must be at least 1");
  if (a->rotary > a->dim || a->rotary % 2)
    return TS_INVALID("rotary (%lld) must be even, and at most dim (%lld)", (long long)a->rotary,
                      (long long)a->dim);
  if (a->tokens * (a->heads + 2 * a->kv_heads) > TS_ROPE_MOST_HEADS)
    return TS_INVALID("tokens * (heads + 2 * kv_heads) is above the limit of 2^26");
  if (a->scale_count > 1 && a->scale_count != a->kv_heads)
    return TS_INVALID("scale_count (%lld) must be 1 or kv_heads (%lld)", (long long)a->scale_count,
                      (long long)a->kv_heads);
  if (a->cos_sin.data && !a->positions.data && a->table_rows < a->tokens)
    return TS_INVALID(
        "without positions, cos_sin needs a row for each of the %lld tokens, not %lld",
        (long long)a->tokens, (long long)a->table_rows);
  if (a->k_cache.data && !a->slots.data && a->pages * a->page < a->tokens)
    return TS_INVALID("without slots, the cache needs one for each of the %lld tokens, not %lld",
                      (long long)a->tokens, (long long)(a->pages * a->page));
  return TS_OK;
}

static ts_status check_chunked(const ts_rope_args *a) {
  const int chunk = TS_ROPE_CHUNK_BYTES / ts_type_bytes(a->kv_type);
  if (a->dim % chunk)
    return TS_INVALID("a chunked cache in %s needs a dim in multiples of %d, not %lld",
                      ts_type_name(a->kv_type), chunk, (long long)a->dim);
  if (a->page > 1 << CHUNKED_PAGE_BITS)
    return TS_INVALID("page (%lld) is above a chunked cache's limit of 2^%d", (long long)a->page,
                      CHUNKED_PAGE_BITS);
  if (!a->k_cache.token_stride && !a->v_cache.token_stride) return TS_OK;
  return TS_INVALID("a cache has a token_stride, but a chunked one implies its own: give 0");
}

static bool has_vectors(const ts_rope_args *a, const ts_used_view *views) {
  for (int i = 0; i < TS_ROPE_POSITIONS; ++i) {
    const int64_t bytes = TS_ROPE_VECTOR * views[i].view.element_bytes;
    if (ts_view_alignment(&views[i].view) < least(bytes, 16)) return false;
  }
  return (a->dim | a->v_dim | a->rotary) % (2 * TS_ROPE_VECTOR) == 0;
}

ts_status ts_rope_check(const ts_operator *op, const ts_set *set, const ts_target *target,
                        void *args, void *checked) {
  (void)set;
  ts_rope_args *a = args;
  TS_TRY(ts_check_members(op->schema, a));
  TS_TRY(resolve_types(target, a));
  // An empty tensor may have no address, and then looks absent.
  if (a->tokens) TS_TRY(check_features(a));
  if (!a->rotary && a->cos_sin.data) a->rotary = a->dim;
  if (!a->v_dim && a->v.data) a->v_dim = a->dim;
  if (!a->scale_count) a->scale_count = 1;
  TS_TRY(check_sizes(a));
  if (a->kv_layout == TS_KV_LAYOUT_CHUNKED) TS_TRY(check_chunked(a));
  ts_used_view views[TS_ROPE_TENSORS];
  ts_rope_views(a, views);
  TS_TRY(ts_check_views(views, TS_ROPE_TENSORS));
  *(ts_rope_problem *)checked = (ts_rope_problem){.tokens = a->tokens,
                                                  .heads = a->heads,
                                                  .kv_heads = a->kv_heads,
                                                  .dim = a->dim,
                                                  .v_dim = a->v_dim,
                                                  .rotary = a->rotary,
                                                  .page = a->page,
                                                  .dtype = a->dtype,
                                                  .kv_type = a->kv_type,
                                                  .pairs = a->pairs,
                                                  .kv_layout = a->kv_layout,
                                                  .qk_norm = a->qk_norm,
                                                  .has_k_out = a->k_out.data != NULL,
                                                  .has_vectors = has_vectors(a, views)};
  return TS_OK;
}

ts_status ts_rope_check_launch(const void *args, const void *checked, ts_footprint *call) {
  if (!((const ts_rope_problem *)checked)->tokens) return TS_OK;
  ts_used_view views[TS_ROPE_TENSORS];
  ts_rope_views(args, views);
  TS_TRY(ts_check_views(views, TS_ROPE_TENSORS));
  for (int in = TS_ROPE_Q, out = TS_ROPE_Q_OUT; in <= TS_ROPE_K; ++in, ++out)
    if (ts_views_are_one(&views[in].view, &views[out].view)) views[in].view.run = 0;
  return ts_add_views(call, views, TS_ROPE_TENSORS);
}
