#include "gen/ops/attention/problem.h"

#include "gen/ops/attention/needs.h"
#include "runtime/core/names.h"

#define BAD(...) fail_with(why, EXIT_BAD_INPUT, __VA_ARGS__)

typedef struct attention_fields {
  TS_ATTENTION_LINE_KEYS
  attention_plan plan;
} attention_fields;

int64_t length_of_sequence(const ts_number_list *lengths, int64_t sequence) {
  return lengths->items[lengths->count > 1 ? sequence : 0];
}

// Saturates: the runtime's check then names the size that is too large.
static int64_t times_plus(int64_t x, int64_t y, int64_t addend) {
  int64_t result;
  return __builtin_mul_overflow(x, y, &result) || __builtin_add_overflow(result, addend, &result)
             ? INT64_MAX
             : result;
}

static int64_t pages_for(int64_t tokens, int64_t page) {
  return tokens / page + (tokens % page != 0);
}

void list_page_starts(const attention_plan *plan, int32_t *starts, int32_t *last) {
  const int64_t page = plan->args.page;
  for (int64_t b = 0; b < plan->args.batch; ++b) {
    const int64_t keys = length_of_sequence(plan->kv_lens, b);
    starts[b + 1] = (int32_t)(starts[b] + pages_for(keys, page) + plan->kv_spacing);
    if (last) last[b] = (int32_t)(keys ? (keys - 1) % page + 1 : 0);
  }
}

static int64_t longest(const ts_number_list *lengths) {
  int64_t most = 0;
  for (int64_t i = 0; i < lengths->count; ++i)
    most = lengths->items[i] > most ? lengths->items[i] : most;
  return most;
}

// Of all sequences, each rounded up to whole pages.
static int64_t total_pages(const ts_number_list *lengths, int64_t batch, int64_t page) {
  int64_t total = 0;
  for (int64_t i = 0; i < lengths->count; ++i)
    total = times_plus(pages_for(lengths->items[i], page), lengths->count > 1 ? 1 : batch, total);
  return total;
}

// There is room for the longest sequence to grow to `most`.
static int64_t packed_tokens(const ts_number_list *lengths, int64_t batch, int64_t most) {
  const int64_t growth = most - longest(lengths);
  return times_plus(1, total_pages(lengths, batch, 1), growth > 0 ? growth : 0);
}

static void *made_up(const attention_fields *line, int64_t element_bytes) {
  return (void *)(uintptr_t)(MADE_UP_ADDRESS + line->offset * element_bytes); // NOLINT
}

static bool count_sequences(attention_fields *line, failure *why) {
  const int64_t q = line->q_len.count, kv = line->kv_len.count;
  const int64_t listed = q > kv ? q : kv;
  if (q > 1 && kv > 1 && q != kv)
    return BAD("q_len lists %lld sequences, but kv_len %lld", (long long)q, (long long)kv);
  if (listed > 1 && line->batch != TS_UNSET && line->batch != listed)
    return BAD("batch is %lld, but the lengths list %lld sequences", (long long)line->batch,
               (long long)listed);
  line->plan.args.batch = line->batch == TS_UNSET ? listed : line->batch;
  if (line->batch == listed) line->batch = TS_UNSET;
  return true;
}

static void plan_queries(attention_fields *line) {
  ts_attention_args *args = &line->plan.args;
  const ts_number_list *lengths = &line->q_len;
  args->q_len = line->max_q_len == TS_UNSET ? longest(lengths) : line->max_q_len;
  if (lengths->count == 1 && line->max_q_len == TS_UNSET) return;
  args->q_starts = made_up(line, sizeof(int32_t));
  args->q_tokens = packed_tokens(lengths, args->batch, args->q_len);
}

// As FlashInfer does, a list gives lengths by its last pages. Pages of one token need none.
static void plan_page_list(attention_fields *line, int64_t used) {
  ts_attention_args *args = &line->plan.args;
  const bool spaced = line->cache == TS_ATTENTION_LINE_CACHE_SPACED;
  line->plan.kv_spacing = spaced ? TS_LINE_KV_SPACING : 0;
  args->page_starts = made_up(line, sizeof(int32_t));
  args->page_entries = times_plus(args->batch, line->plan.kv_spacing, times_plus(1, used, 1));
  args->kv_lens = spaced ? args->page_starts : NULL;
  args->last_page_lens = spaced || line->page == 1 ? NULL : args->page_starts;
}

static bool plan_pages(attention_fields *line, failure *why) {
  ts_attention_args *args = &line->plan.args;
  const int64_t used = total_pages(&line->kv_len, args->batch, line->page);
  const int64_t standard = times_plus(1, used, TS_LINE_SPARE_PAGES);
  const bool listed = line->page_index == TS_ATTENTION_LINE_PAGE_INDEX_CSR;
  if (line->cache && !(listed && line->cache == TS_ATTENTION_LINE_CACHE_SPACED))
    return BAD("cache does not go with page, but for cache=spaced with page_index=csr");
  if (line->pages == standard) line->pages = TS_UNSET;
  args->pages = line->pages == TS_UNSET ? standard : line->pages;
  args->page_table = made_up(line, sizeof(int32_t));
  if (listed)
    plan_page_list(line, used);
  else
    args->page_table_stride = times_plus(1, pages_for(args->kv_len, line->page), line->gap);
  return args->pages >= used ||
         BAD("pages is %lld, but the sequences fill %lld", (long long)args->pages, (long long)used);
}

static bool plan_keys(attention_fields *line, failure *why) {
  ts_attention_args *args = &line->plan.args;
  const ts_number_list *lengths = &line->kv_len;
  const bool varies = lengths->count > 1 || line->max_kv_len != TS_UNSET;
  if (longest(lengths) > TS_ATTENTION_MAX_SIZE)
    return BAD("kv_len (%lld) is above the limit of 2^30", (long long)longest(lengths));
  args->kv_len = line->max_kv_len == TS_UNSET ? longest(lengths) : line->max_kv_len;
  if (line->page ? varies : line->cache != TS_ATTENTION_LINE_CACHE_PACKED)
    args->kv_lens = made_up(line, sizeof(int32_t));
  if (line->page) return plan_pages(line, why);
  if (line->pages != TS_UNSET || line->page_index)
    return BAD("%s needs page, the tokens in a page", line->page_index ? "page_index" : "pages");
  if (line->cache == TS_ATTENTION_LINE_CACHE_PADDED ||
      (line->cache == TS_ATTENTION_LINE_CACHE_PACKED && !varies))
    return true;
  line->plan.kv_spacing = line->cache == TS_ATTENTION_LINE_CACHE_SPACED ? TS_LINE_KV_SPACING : 0;
  args->kv_starts = made_up(line, sizeof(int32_t));
  args->kv_tokens = times_plus(args->batch, line->plan.kv_spacing,
                               packed_tokens(lengths, args->batch, args->kv_len));
  return true;
}

static ts_head_values plan_head_values(const attention_fields *line, int64_t heads) {
  ts_head_values values = {.data = made_up(line, sizeof(float))};
  if (line->head_values != TS_ATTENTION_LINE_HEAD_VALUES_ONE)
    values.head_stride = line->gap ? 2 : 1;
  if (line->head_values == TS_ATTENTION_LINE_HEAD_VALUES_SEQUENCE)
    values.batch_stride = times_plus(heads, values.head_stride, line->gap);
  return values;
}

static bool plan_features(attention_fields *line, failure *why) {
  ts_attention_args *args = &line->plan.args;
  if (!line->kv_heads) return BAD("kv_heads takes a whole number from 1 up");
  if (!line->v_dim && args->dim) return BAD("v_dim takes a whole number from 1 up");
  args->kv_heads = line->kv_heads == TS_UNSET ? line->heads : line->kv_heads;
  if (line->lse) args->lse.data = made_up(line, sizeof(float));
  if (line->sink) args->sinks = plan_head_values(line, args->heads);
  if (args->bias == TS_BIAS_ALIBI) args->slopes = plan_head_values(line, args->heads);
  if (ts_is_fp8(args->kv_type) && line->kv_scale)
    args->k_scale = plan_head_values(line, args->kv_heads);
  if (!args->latent) args->v_scale = args->k_scale;
  if (args->latent && line->v_strides.count) return BAD("v_strides does not go with latent");
  if (!line->kv_scale && !ts_is_fp8(args->kv_type)) return BAD("kv_scale goes only with kv=fp8");
  return !line->bias_shared || args->bias == TS_BIAS_FULL ||
         BAD("bias_shared goes only with bias=full");
}

// `gap` elements follow each row, and again each run along each axis.
static ts_attention_input in_order(const attention_fields *line, const ts_attention_operand *shape,
                                   int64_t layout, int64_t gap) {
  const int64_t inner = shape->columns + gap;
  const int64_t outer = times_plus(
      inner, layout == TS_ATTENTION_LINE_LAYOUT_BSHD ? shape->heads : shape->tokens, gap);
  return (ts_attention_input){
      .data = made_up(line, shape->element_bytes),
      .batch_stride = times_plus(
          outer, layout == TS_ATTENTION_LINE_LAYOUT_BSHD ? shape->tokens : shape->heads, gap),
      .head_stride = layout == TS_ATTENTION_LINE_LAYOUT_BSHD ? inner : outer,
      .token_stride = layout == TS_ATTENTION_LINE_LAYOUT_BSHD ? outer : inner};
}

static bool lay_out(const attention_fields *line, const char *name, const ts_number_list *given,
                    const ts_attention_operand *shape, ts_attention_input *tensor, failure *why) {
  // Each has its own gap, so that a kernel cannot take one's strides for another's.
  const int64_t gap = line->gap * (*name == 'v' || *name == 'o' ? 2 : 1);
  const ts_attention_operand rows = ts_attention_extent(*shape);
  *tensor = in_order(line, &rows, line->layout, gap);
  if (shape->run) tensor->token_stride = 0;
  if (!given->count) return true;
  *tensor = (ts_attention_input){tensor->data, given->items[0], given->items[1], given->items[2]};
  return given->count == 3 || BAD("%s_strides takes three numbers: batch, head and token", name);
}

static ts_attention_output as_output(ts_attention_input tensor) {
  return (ts_attention_output){(void *)tensor.data, tensor.batch_stride, tensor.head_stride,
                               tensor.token_stride};
}

static bool lay_out_tensors(attention_fields *line, failure *why) {
  ts_attention_args *args = &line->plan.args;
  const ts_attention_problem *shape = &line->plan.checked;
  ts_attention_input o;
  if (!lay_out(line, "q", &line->q_strides, &shape->q, &args->q, why) ||
      !lay_out(line, "k", &line->k_strides, &shape->k, &args->k, why) ||
      (!args->latent && !lay_out(line, "v", &line->v_strides, &shape->v, &args->v, why)) ||
      !lay_out(line, "o", &line->o_strides, &shape->o, &o, why))
    return false;
  args->o = as_output(o);
  if (line->lse)
    args->lse = as_output(in_order(line, &shape->lse, TS_ATTENTION_LINE_LAYOUT_BHSD, line->gap));
  if (args->bias == TS_BIAS_FULL)
    args->full_bias = in_order(line, &shape->full_bias, TS_ATTENTION_LINE_LAYOUT_BHSD, line->gap);
  if (line->bias_shared & TS_ATTENTION_LINE_BIAS_SHARED_BATCH) args->full_bias.batch_stride = 0;
  if (line->bias_shared & TS_ATTENTION_LINE_BIAS_SHARED_HEADS) args->full_bias.head_stride = 0;
  return true;
}

// Checks give each query values of its own, unless a stride of 0 repeats it.
static ts_status check_queries_apart(ts_attention_operand q) {
  if (!q.batch_stride) q.batches = 1;
  if (!q.head_stride) q.heads = 1;
  if (!q.token_stride) q.tokens = 1;
  return ts_attention_check_rows_apart("q", &q);
}

static void forget_restated_defaults(attention_fields *line) {
  const ts_attention_problem *checked = &line->plan.checked;
  if (line->kv_heads == line->heads) line->kv_heads = TS_UNSET;
  if (line->v_dim == line->dim) line->v_dim = TS_UNSET;
  if (checked->kv_type == checked->dtype) line->kv = 0;
  if (checked->out == checked->dtype) line->out = TS_TYPE_DEFAULT;
  if (line->mask != TS_MASK_NONE && !line->window_right) line->window_right = TS_WINDOW_BY_MASK;
}

static void drop_idle_keys(attention_fields *line, failure *idle) {
  const ts_attention_args *args = &line->plan.args;
  const bool has_head_values = args->sinks.data || args->slopes.data || args->k_scale.data;
  const bool all_strides = line->q_strides.count && line->k_strides.count &&
                           (line->v_strides.count || line->latent) && line->o_strides.count;
  const bool has_others = has_head_values || line->lse || line->page || args->full_bias.data;
  const struct {
    int64_t *value;
    bool is_idle;
    const char *message;
  } cases[] = {
      {&line->head_values, !has_head_values,
       "head_values goes only with sink=1, bias=alibi or the scales of kv=fp8"},
      {&line->layout, all_strides, "layout is given, but q, k, v and o all have their strides"},
      {&line->gap, all_strides && !has_others, "gap is given, but every tensor has its strides"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    if (!*cases[i].value || !cases[i].is_idle) continue;
    fail_with(idle, EXIT_BAD_INPUT, "%s", cases[i].message);
    *cases[i].value = 0;
  }
}

static bool complete(const ts_operator *op, void *fields, const ts_set *set, failure *idle,
                     failure *why) {
  (void)set;
  attention_fields *line = fields;
  attention_plan *plan = &line->plan;
  if (line->offset > MAX_PADDING || line->gap > MAX_PADDING)
    return BAD("%s is larger than %d", line->gap > MAX_PADDING ? "gap" : "offset", MAX_PADDING);
  plan->offset = line->offset;
  plan->q_lens = &line->q_len, plan->kv_lens = &line->kv_len;
  line_arguments(op->schema, line, &plan->args);
  if (!count_sequences(line, why)) return false;
  plan_queries(line);
  if (!plan_keys(line, why) || !plan_features(line, why) ||
      !accepted(ts_attention_shape(&plan->args, &plan->checked), why) ||
      !lay_out_tensors(line, why) ||
      !accepted(ts_attention_check(&plan->args, &plan->checked), why))
    return false;
  forget_restated_defaults(line);
  drop_idle_keys(line, idle);
  return accepted(check_queries_apart(plan->checked.q), why);
}

static ts_status on_target(const void *fields, const ts_target *target, void *checked) {
  ts_attention_problem *p = checked;
  *p = ((const attention_fields *)fields)->plan.checked;
  return ts_resolve_type(target, &p->kv_type);
}

static ts_status select_instance(const void *fields, ts_context *context, const char *instance,
                                 ts_selection *selection) {
  ts_attention_args args = ((const attention_fields *)fields)->plan.args;
  args.instance = instance;
  return ts_attention_select(context, &args, selection);
}

static void list_needs(const problem *item, json_t *needs) {
  list_attention_needs(&problem_attention_plan(item)->checked, needs);
}

static json_t *tiles(const problem *item) {
  (void)item;
  return attention_tiles();
}

const problem_syntax attention_syntax = {sizeof(attention_fields), complete,   on_target,
                                         select_instance,          list_needs, .tiles = tiles};

const attention_plan *problem_attention_plan(const problem *item) {
  const attention_fields *line = problem_fields(item, &attention_syntax);
  return line ? &line->plan : NULL;
}
