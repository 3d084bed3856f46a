// Turns a caller's attention arguments into a checked problem, or into a message about the first
// flaw.
#include "attention.h"
#include "names.h"
#include "status.h"

enum { MAX_ALIGNMENT = 16, AXES = 3 };

static ts_status check_sizes(const ts_attention_args *args, ts_attention_problem *problem) {
  problem->batch = args->batch, problem->heads = args->heads;
  problem->q_len = args->q_len, problem->kv_len = args->kv_len, problem->split_kv = args->split_kv;
  problem->dim = args->dim, problem->v_dim = args->v_dim ? args->v_dim : args->dim;
  problem->kv_heads = args->kv_heads ? args->kv_heads : args->heads ? args->heads : 1;
  if (problem->heads % problem->kv_heads)
    return TS_INVALID("kv_heads (%lld) does not divide heads (%lld)", (long long)args->kv_heads,
                      (long long)args->heads);
  if (problem->v_dim > TS_ATTENTION_WIDEST_V_DIM)
    return TS_INVALID("v_dim is dim (%lld) unless it is given, and its limit is %d",
                      (long long)args->dim, TS_ATTENTION_WIDEST_V_DIM);
  problem->invariant = args->invariant != 0;
  if (args->invariant && args->split_kv > 1)
    return TS_INVALID("split_kv does not go with invariant: the parts would depend on the lengths");
  problem->has_lse = args->lse.data != NULL;
  problem->empty =
      !args->batch || !args->heads || !args->q_len || (!problem->v_dim && !problem->has_lse);
  if (args->dim || problem->empty) return TS_OK;
  return TS_INVALID("dim is 0, which leaves no scores to compute v_dim or an lse from");
}

static bool is_e4m3(ts_type type) {
  return type == TS_FP8 || type == TS_E4M3 || type == TS_E4M3FNUZ;
}

static ts_status check_types(const ts_attention_args *args, ts_attention_problem *problem) {
  problem->dtype = args->dtype ? args->dtype : TS_BF16;
  problem->kv_type = args->kv_type ? args->kv_type : problem->dtype;
  problem->out = args->out ? args->out : problem->dtype;
  const char *dtype = ts_type_name(problem->dtype);
  if (problem->dtype != TS_BF16 && problem->dtype != TS_F16)
    return TS_INVALID("attention takes dtype=bf16 or f16, not %s; only K and V may be fp8", dtype);
  if (problem->kv_type != problem->dtype && !is_e4m3(problem->kv_type))
    return TS_INVALID("K and V in %s do not go with dtype=%s: use %s, or fp8 in e4m3",
                      ts_type_name(problem->kv_type), dtype, dtype);
  if (problem->out != problem->dtype && problem->out != TS_F32)
    return TS_INVALID("out=%s does not go with dtype=%s: use %s or f32", ts_type_name(problem->out),
                      dtype, dtype);
  if (is_e4m3(problem->kv_type) || (!args->k_scale.data && !args->v_scale.data)) return TS_OK;
  return TS_INVALID("k_scale and v_scale go only with an fp8 cache, not with one in %s", dtype);
}

// `side` is "q" or "kv".
static ts_status check_packing(const char *side, bool packed, int64_t tokens, bool has_rows) {
  if (tokens && !packed) return TS_INVALID("%s_tokens is set, but %s_starts is null", side, side);
  if (tokens || !packed || !has_rows) return TS_OK;
  return TS_INVALID("%s_tokens is 0, but %s_len is not: set it to the packed tensors' tokens", side,
                    side);
}

static ts_status check_page_starts(const ts_attention_args *args) {
  if (!args->page_starts)
    return args->page_entries || args->last_page_lens
               ? TS_INVALID("page_entries or last_page_lens is set, but page_starts is null")
               : TS_OK;
  if (args->page_table_stride) return TS_INVALID("page_table_stride does not go with page_starts");
  if (args->kv_lens && args->last_page_lens)
    return TS_INVALID("kv_lens and last_page_lens both give the lengths: keep one");
  if (args->page_entries || !args->kv_len || !args->batch) return TS_OK;
  return TS_INVALID("page_entries is 0, but kv_len is not: set it to the entries of page_table");
}

static ts_status check_pages(const ts_attention_args *args) {
  TS_TRY(check_page_starts(args));
  if (!args->page) {
    const char *const paged = args->pages || args->page_table ? "pages or page_table"
                              : args->page_starts             ? "page_starts"
                              : args->holes                   ? "holes"
                              : args->kv_layout               ? "kv_layout"
                                                              : NULL;
    return paged ? TS_INVALID("%s is set, but page, the tokens in a page, is 0", paged) : TS_OK;
  }
  if (args->kv_starts)
    return TS_INVALID("kv_starts does not go with a paged cache: give the lengths in kv_lens, or "
                      "the offsets of a list of pages in page_starts");
  if (args->pages || !args->kv_len || !args->batch) return TS_OK;
  return TS_INVALID("pages is 0, but kv_len is not: set it to the pages that k and v hold");
}

static ts_status check_sequences(const ts_attention_args *args, ts_attention_problem *problem) {
  problem->page = args->page;
  problem->packed_q = args->q_starts != NULL;
  problem->packed_kv = args->kv_starts != NULL;
  problem->has_kv_lens = args->kv_lens != NULL;
  problem->has_page_starts = args->page_starts != NULL;
  problem->holes = args->holes != 0;
  TS_TRY(check_pages(args));
  TS_TRY(check_packing("q", problem->packed_q, args->q_tokens, args->batch && args->q_len));
  return check_packing("kv", problem->packed_kv, args->kv_tokens, args->batch && args->kv_len);
}

static ts_status check_mask(const ts_attention_args *args, ts_attention_problem *problem) {
  if (args->window < 0)
    return TS_INVALID("window is negative (%lld); 0 means no limit", (long long)args->window);
  if (args->window_right < TS_WINDOW_BY_MASK)
    return TS_INVALID("window_right (%lld) is neither a count nor TS_WINDOW_BY_MASK",
                      (long long)args->window_right);
  const bool causal = args->mask != TS_MASK_NONE && args->window_right == TS_WINDOW_BY_MASK;
  problem->top_left = args->mask == TS_MASK_CAUSAL_TOP;
  problem->chunk = args->chunk;
  // A window longer than any sequence hides nothing.
  problem->left = args->window && args->window < TS_ATTENTION_MAX_SIZE ? args->window : -1;
  problem->right = causal                                       ? 0
                   : args->window_right < TS_ATTENTION_MAX_SIZE ? args->window_right
                                                                : -1;
  return TS_OK;
}

static ts_status check_scores(const ts_attention_args *args, ts_attention_problem *problem) {
  if (args->full_bias.data && args->bias != TS_BIAS_FULL)
    return TS_INVALID("full_bias.data is set, but bias is not TS_BIAS_FULL");
  if (args->slopes.data && args->bias != TS_BIAS_ALIBI)
    return TS_INVALID("slopes.data is set, but bias is not TS_BIAS_ALIBI");
  problem->bias = args->bias;
  problem->has_softcap = args->softcap != 0;
  problem->has_sinks = args->sinks.data != NULL;
  return TS_OK;
}

static ts_status check_latent(const ts_attention_args *args, ts_attention_problem *problem) {
  problem->latent = args->latent != 0;
  if (!args->latent) return TS_OK;
  if (args->v.data || args->v.batch_stride || args->v.head_stride || args->v.token_stride ||
      args->v_scale.data)
    return TS_INVALID("v or v_scale is set, but under latent V lies in k and has its scale");
  if (args->kv_layout) return TS_INVALID("latent does not go with a chunked cache");
  if (problem->v_dim <= problem->dim) return TS_OK;
  return TS_INVALID("under latent, v_dim (%lld) cannot be more than dim (%lld)",
                    (long long)problem->v_dim, (long long)problem->dim);
}

// The operands have their sizes.
static ts_status check_layout(const ts_attention_args *args, ts_attention_problem *p) {
  p->kv_layout = args->kv_layout;
  if (p->kv_layout != TS_KV_LAYOUT_CHUNKED) return TS_OK;
  p->k.run = TS_CHUNKED_RUN_BYTES / p->k.element_bytes, p->v.run = 1;
  p->k.run_stride = p->page * p->k.run, p->v.run_stride = p->page;
  if (p->dim % p->k.run)
    return TS_INVALID("a chunked cache in %s needs a dim in multiples of %lld, not %lld",
                      ts_type_name(p->kv_type), (long long)p->k.run, (long long)p->dim);
  if (p->page > TS_CHUNKED_MAX_PAGE)
    return TS_INVALID("page (%lld) is above a chunked cache's limit of 2^16", (long long)p->page);
  if (!args->k.token_stride && !args->v.token_stride) return TS_OK;
  return TS_INVALID("k or v has a token_stride, but a chunked cache implies its own: give 0");
}

ts_attention_operand ts_attention_extent(ts_attention_operand operand) {
  if (!operand.run) return operand;
  operand.columns *= operand.tokens;
  operand.tokens = 1;
  operand.token_stride = operand.run = operand.run_stride = 0;
  return operand;
}

static ts_attention_operand shaped(ts_attention_operand rows, int64_t columns, ts_type type) {
  rows.columns = columns;
  rows.element_bytes = ts_type_bytes(type);
  rows.alignment = MAX_ALIGNMENT;
  return rows;
}

static void shape_operands(const ts_attention_args *args, ts_attention_problem *p) {
  const ts_attention_operand absent = {.alignment = MAX_ALIGNMENT};
  const ts_attention_operand scores = {.batches = p->batch, .heads = p->heads, .tokens = p->q_len};
  const ts_attention_operand queries = {.batches = p->packed_q ? 1 : p->batch,
                                        .heads = p->heads,
                                        .tokens = p->packed_q ? args->q_tokens : p->q_len};
  ts_attention_operand keys = {.batches = p->packed_kv ? 1 : p->batch,
                               .heads = p->kv_heads,
                               .tokens = p->packed_kv ? args->kv_tokens : p->kv_len};
  if (p->page) {
    keys.batches = args->pages;
    keys.tokens = p->page;
  }
  p->q = shaped(queries, p->dim, p->dtype);
  p->k = shaped(keys, p->dim, p->kv_type);
  p->v = shaped(keys, p->v_dim, p->kv_type);
  p->o = shaped(queries, p->v_dim, p->out);
  p->lse = p->has_lse ? shaped(queries, 1, TS_F32) : absent;
  p->full_bias = p->bias == TS_BIAS_FULL ? shaped(scores, p->kv_len, p->dtype) : absent;
}

ts_status ts_attention_shape(const ts_attention_args *args, ts_attention_problem *problem) {
  memset(problem, 0, sizeof *problem);
  TS_TRY(ts_check_members(&ts_attention_schema, args));
  TS_TRY(check_sizes(args, problem));
  TS_TRY(check_types(args, problem));
  TS_TRY(check_sequences(args, problem));
  TS_TRY(check_mask(args, problem));
  TS_TRY(check_scores(args, problem));
  TS_TRY(check_latent(args, problem));
  shape_operands(args, problem);
  return check_layout(args, problem);
}

static bool has_elements(const ts_attention_operand *operand) {
  return operand->batches && operand->heads && operand->tokens && operand->columns;
}

typedef struct axis {
  const char *name;
  int64_t size, stride;
} axis;

static void list_axes(const ts_attention_operand *operand, axis axes[AXES]) {
  axes[0] = (axis){"batch", operand->batches, operand->batch_stride};
  axes[1] = (axis){"head", operand->heads, operand->head_stride};
  axes[2] = (axis){"token", operand->tokens, operand->token_stride};
}

// `operand` arrives with its sizes.
static ts_status check_operand(const char *name, ts_attention_input given,
                               ts_attention_operand *operand) {
  if (!has_elements(operand)) return TS_OK;
  operand->batch_stride = operand->batches > 1 ? given.batch_stride : 0;
  operand->head_stride = operand->heads > 1 ? given.head_stride : 0;
  operand->token_stride = operand->tokens > 1 ? given.token_stride : 0;
  axis axes[AXES];
  list_axes(operand, axes);
  const int64_t bytes = operand->element_bytes;
  int64_t room = TS_MAX_BYTES / bytes - operand->columns;
  uint64_t bits = (uintptr_t)given.data | MAX_ALIGNMENT;
  for (const axis *a = axes; a < axes + AXES; ++a) {
    if (a->stride < 0)
      return TS_INVALID("%s.%s_stride is negative (%lld)", name, a->name, (long long)a->stride);
    int64_t reach;
    if (__builtin_mul_overflow(a->size - 1, a->stride, &reach) || (room -= reach) < 0)
      return TS_INVALID("the sizes and strides of %s overflow 2^48 bytes", name);
    bits |= (uint64_t)(a->stride * bytes);
  }
  operand->alignment = (int32_t)(bits & -bits);
  return ts_check_aligned(name, ".data", given.data, bytes);
}

static ts_status check_cache(const char *name, ts_attention_input given,
                             ts_attention_operand *cache) {
  if (!cache->run) return check_operand(name, given, cache);
  ts_attention_operand whole = ts_attention_extent(*cache);
  TS_TRY(check_operand(name, given, &whole));
  cache->batch_stride = whole.batch_stride, cache->head_stride = whole.head_stride;
  cache->token_stride = cache->run, cache->alignment = whole.alignment;
  return TS_OK;
}

ts_status ts_attention_check_rows_apart(const char *name, const ts_attention_operand *operand) {
  if (!has_elements(operand)) return TS_OK;
  axis axes[AXES];
  list_axes(operand, axes);
  for (const axis *outer = axes; outer < axes + AXES; ++outer) {
    int64_t inside = operand->columns;
    for (const axis *a = axes; a < axes + AXES; ++a)
      if (a->stride < outer->stride || (a->stride == outer->stride && a > outer))
        inside += (a->size - 1) * a->stride;
    if (outer->size > 1 && outer->stride < inside)
      return TS_INVALID("%s.%s_stride (%lld) lets rows overlap: it must step over %lld elements",
                        name, outer->name, (long long)outer->stride, (long long)inside);
  }
  return TS_OK;
}

static ts_status check_output(const char *name, ts_attention_output given,
                              ts_attention_operand *operand) {
  const ts_attention_input same = {given.data, given.batch_stride, given.head_stride,
                                   given.token_stride};
  TS_TRY(check_operand(name, same, operand));
  return ts_attention_check_rows_apart(name, operand);
}

static ts_status check_head_values(const char *name, ts_head_values given, int64_t batch,
                                   int64_t heads) {
  const ts_attention_operand rows = {.batches = batch, .heads = heads, .tokens = 1};
  ts_attention_operand operand = shaped(rows, 1, TS_F32);
  return check_operand(
      name, (ts_attention_input){given.data, given.batch_stride, given.head_stride, 0}, &operand);
}

static ts_status check_tables(const ts_attention_args *args) {
  TS_TRY(ts_check_aligned("q_starts", "", args->q_starts, sizeof(int32_t)));
  TS_TRY(ts_check_aligned("kv_starts", "", args->kv_starts, sizeof(int32_t)));
  TS_TRY(ts_check_aligned("kv_lens", "", args->kv_lens, sizeof(int32_t)));
  TS_TRY(ts_check_aligned("page_table", "", args->page_table, sizeof(int32_t)));
  TS_TRY(ts_check_aligned("page_starts", "", args->page_starts, sizeof(int32_t)));
  TS_TRY(ts_check_aligned("last_page_lens", "", args->last_page_lens, sizeof(int32_t)));
  if (!args->page || args->page_starts || args->batch <= 1) return TS_OK;
  TS_TRY(ts_check_size("page_table_stride", args->page_table_stride));
  if (args->page_table_stride > TS_ATTENTION_MAX_SIZE)
    return TS_INVALID("page_table_stride (%lld) is above the limit of 2^30",
                      (long long)args->page_table_stride);
  const int64_t entries = (args->kv_len + args->page - 1) / args->page;
  if (args->page_table_stride >= entries) return TS_OK;
  return TS_INVALID("page_table_stride (%lld) is shorter than the %lld pages of kv_len",
                    (long long)args->page_table_stride, (long long)entries);
}

ts_status ts_attention_check(const ts_attention_args *args, ts_attention_problem *problem) {
  TS_TRY(ts_attention_shape(args, problem));
  TS_TRY(check_operand("q", args->q, &problem->q));
  TS_TRY(check_cache("k", args->k, &problem->k));
  TS_TRY(check_cache("v", args->latent ? args->k : args->v, &problem->v));
  TS_TRY(check_operand("full_bias", args->full_bias, &problem->full_bias));
  TS_TRY(check_output("o", args->o, &problem->o));
  TS_TRY(check_output("lse", args->lse, &problem->lse));
  TS_TRY(check_head_values("slopes", args->slopes, problem->batch, problem->heads));
  TS_TRY(check_head_values("sinks", args->sinks, problem->batch, problem->heads));
  TS_TRY(check_head_values("k_scale", args->k_scale, problem->batch, problem->kv_heads));
  TS_TRY(check_head_values("v_scale", args->v_scale, problem->batch, problem->kv_heads));
  return check_tables(args);
}

ts_status ts_attention_check_pointers(const ts_attention_args *args,
                                      const ts_attention_problem *problem) {
  // Packed rows that no sequence has are written even if there is no sequence.
  if (!args->o.data && has_elements(&problem->o)) return TS_INVALID("o.data is null");
  if (problem->empty) return TS_OK;
  const bool has_keys = problem->kv_len > 0;
  const struct {
    const char *name;
    const void *data;
    bool needed;
  } inputs[] = {
      {"q.data", args->q.data, true},
      {"k.data", args->k.data, has_keys},
      {"v.data", args->v.data, has_keys && !problem->latent},
      {"page_table", args->page_table, has_keys && problem->page},
      {"full_bias.data", args->full_bias.data, has_keys && problem->bias == TS_BIAS_FULL},
      {"slopes.data", args->slopes.data, problem->bias == TS_BIAS_ALIBI},
  };
  for (size_t i = 0; i < sizeof inputs / sizeof *inputs; ++i)
    if (inputs[i].needed && !inputs[i].data) return TS_INVALID("%s is null", inputs[i].name);
  return TS_OK;
}
