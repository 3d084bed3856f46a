#include "gen/ops/attention/problem.h"

#include "runtime/core/names.h"

enum { UNSET = -1, MAX_PADDING = 1 << 20, MADE_UP_ADDRESS = 256 };
// So that a sequence begins off every tile's boundary, and the pool has pages that nobody uses.
enum { KV_SPACING = 3, SPARE_PAGES = 3 };

// In the order of their keys' words.
enum { BSHD, BHSD };
enum { CACHE_PACKED, CACHE_PADDED, CACHE_SPACED };
enum { SHARED_BY_BATCH = 1, SHARED_BY_HEADS = 2 };
enum { FOR_EACH_HEAD, FOR_EACH_SEQUENCE, FOR_ALL };

typedef struct attention_fields {
  int64_t batch, heads, kv_heads, max_q_len, max_kv_len, dim, v_dim, dtype, kv, out;
  int64_t mask, window, window_right, bias, sink, lse, page, pages, split_kv;
  int64_t cache, layout, gap, offset, bias_shared, head_values, kv_scale;
  float softmax_scale, softcap;
  number_list q_strides, k_strides, v_strides, o_strides;
  attention_plan plan;
} attention_fields;

static const attention_fields defaults = {
    .batch = UNSET,
    .heads = 1,
    .kv_heads = UNSET,
    .max_q_len = UNSET,
    .max_kv_len = UNSET,
    .v_dim = UNSET,
    .out = UNSET,
    .window_right = TS_WINDOW_BY_MASK,
    .pages = UNSET,
    .kv_scale = 1,
};

// The runtime says why it refuses some of these.
static const char *const types[] = {"bf16", "f16", "f32", "fp8", NULL};
static const char *const kv_types[] = {"dtype",    "bf16", "f16",      "fp8", "e4m3",
                                       "e4m3fnuz", "e5m2", "e5m2fnuz", NULL};
static const char *const switches[] = {"0", "1", NULL};

#define KEY(member, of_kind) .name = #member, .kind = (of_kind), .offset = AT(member)
#define AT(member) offsetof(attention_fields, member)
#define CHOICE(member, ...)                                                                        \
  KEY(member, KEY_CHOICE), .words = (const char *const[]) {                                        \
    __VA_ARGS__, NULL                                                                              \
  }

static const problem_key keys[] = {
    {KEY(batch, KEY_NUMBER)},
    {KEY(heads, KEY_NUMBER), .always_written = true},
    {KEY(kv_heads, KEY_NUMBER)},
    {"q_len", KEY_NUMBERS, AT(plan.q_lens), .required = true},
    {"kv_len", KEY_NUMBERS, AT(plan.kv_lens), .required = true},
    {KEY(max_q_len, KEY_NUMBER)},
    {KEY(max_kv_len, KEY_NUMBER)},
    {KEY(dim, KEY_NUMBER), .required = true},
    {KEY(v_dim, KEY_NUMBER)},
    {KEY(dtype, KEY_CHOICE), .always_written = true, .words = types},
    {KEY(kv, KEY_CHOICE), .words = kv_types},
    {KEY(out, KEY_CHOICE), .words = types},
    {KEY(softmax_scale, KEY_REAL), .positive = true},
    {CHOICE(mask, "none", "causal", "causal_top")},
    {KEY(window, KEY_NUMBER)},
    {KEY(window_right, KEY_NUMBER)},
    {CHOICE(bias, "none", "full", "alibi")},
    {KEY(softcap, KEY_REAL)},
    {KEY(sink, KEY_CHOICE), .words = switches},
    {KEY(lse, KEY_CHOICE), .words = switches},
    {KEY(page, KEY_NUMBER)},
    {KEY(pages, KEY_NUMBER)},
    {KEY(split_kv, KEY_NUMBER), .words = (const char *const[]){"auto", NULL}},
    {CHOICE(cache, "packed", "padded", "spaced")},
    {CHOICE(layout, "bshd", "bhsd")},
    {KEY(gap, KEY_NUMBER)},
    {KEY(q_strides, KEY_NUMBERS)},
    {KEY(k_strides, KEY_NUMBERS)},
    {KEY(v_strides, KEY_NUMBERS)},
    {KEY(o_strides, KEY_NUMBERS)},
    {KEY(offset, KEY_NUMBER)},
    {CHOICE(bias_shared, "none", "batch", "heads", "both")},
    {CHOICE(head_values, "head", "sequence", "one")},
    {KEY(kv_scale, KEY_CHOICE), .words = switches},
    {0},
};

static const absent_key absent_keys[] = {
    {"split_k", "the keys are split by split_kv"},
    {"scale", "use softmax_scale; kv=fp8 brings the scales of K and V"},
    {0},
};

#define BAD(...) fail_with(why, EXIT_BAD_INPUT, __VA_ARGS__)
#define ACCEPTED(status) ((status) == TS_OK || BAD("%s", ts_last_error()))

int64_t length_of_sequence(const number_list *lengths, int64_t sequence) {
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

static int64_t longest(const number_list *lengths) {
  int64_t most = 0;
  for (int64_t i = 0; i < lengths->count; ++i)
    most = lengths->items[i] > most ? lengths->items[i] : most;
  return most;
}

// Of all sequences, each rounded up to whole pages.
static int64_t total_pages(const number_list *lengths, int64_t batch, int64_t page) {
  int64_t total = 0;
  for (int64_t i = 0; i < lengths->count; ++i)
    total = times_plus(pages_for(lengths->items[i], page), lengths->count > 1 ? 1 : batch, total);
  return total;
}

// There is room for the longest sequence to grow to `most`.
static int64_t packed_tokens(const number_list *lengths, int64_t batch, int64_t most) {
  const int64_t growth = most - longest(lengths);
  return times_plus(1, total_pages(lengths, batch, 1), growth > 0 ? growth : 0);
}

static void *made_up(const attention_fields *line, int64_t element_bytes) {
  return (void *)(uintptr_t)(MADE_UP_ADDRESS + line->offset * element_bytes); // NOLINT
}

static bool count_sequences(attention_fields *line, failure *why) {
  const int64_t q = line->plan.q_lens.count, kv = line->plan.kv_lens.count;
  const int64_t listed = q > kv ? q : kv;
  if (q > 1 && kv > 1 && q != kv)
    return BAD("q_len lists %lld sequences, but kv_len %lld", (long long)q, (long long)kv);
  if (listed > 1 && line->batch != UNSET && line->batch != listed)
    return BAD("batch is %lld, but the lengths list %lld sequences", (long long)line->batch,
               (long long)listed);
  line->plan.args.batch = line->batch == UNSET ? listed : line->batch;
  if (line->batch == listed) line->batch = UNSET;
  return true;
}

static void plan_queries(attention_fields *line) {
  ts_attention_args *args = &line->plan.args;
  const number_list *lengths = &line->plan.q_lens;
  args->q_len = line->max_q_len == UNSET ? longest(lengths) : line->max_q_len;
  if (lengths->count == 1 && line->max_q_len == UNSET) return;
  args->q_starts = made_up(line, sizeof(int32_t));
  args->q_tokens = packed_tokens(lengths, args->batch, args->q_len);
}

static bool plan_pages(attention_fields *line, failure *why) {
  ts_attention_args *args = &line->plan.args;
  const int64_t used = total_pages(&line->plan.kv_lens, args->batch, line->page);
  const int64_t standard = times_plus(1, used, SPARE_PAGES);
  if (line->cache != CACHE_PACKED) return BAD("cache does not go with page");
  if (line->pages == standard) line->pages = UNSET;
  args->page = line->page;
  args->pages = line->pages == UNSET ? standard : line->pages;
  args->page_table = made_up(line, sizeof(int32_t));
  args->page_table_stride = times_plus(1, pages_for(args->kv_len, line->page), line->gap);
  return args->pages >= used ||
         BAD("pages is %lld, but the sequences fill %lld", (long long)args->pages, (long long)used);
}

static bool plan_keys(attention_fields *line, failure *why) {
  ts_attention_args *args = &line->plan.args;
  const number_list *lengths = &line->plan.kv_lens;
  const bool varies = lengths->count > 1 || line->max_kv_len != UNSET;
  if (longest(lengths) > TS_ATTENTION_MAX_SIZE)
    return BAD("kv_len (%lld) is above the limit of 2^30", (long long)longest(lengths));
  args->kv_len = line->max_kv_len == UNSET ? longest(lengths) : line->max_kv_len;
  if (line->page ? varies : line->cache != CACHE_PACKED)
    args->kv_lens = made_up(line, sizeof(int32_t));
  if (line->page) return plan_pages(line, why);
  if (line->pages != UNSET) return BAD("pages needs page, the tokens in a page");
  if (line->cache == CACHE_PADDED || (line->cache == CACHE_PACKED && !varies)) return true;
  line->plan.kv_spacing = line->cache == CACHE_SPACED ? KV_SPACING : 0;
  args->kv_starts = made_up(line, sizeof(int32_t));
  args->kv_tokens = times_plus(args->batch, line->plan.kv_spacing,
                               packed_tokens(lengths, args->batch, args->kv_len));
  return true;
}

static ts_head_values plan_head_values(const attention_fields *line, int64_t heads) {
  ts_head_values values = {.data = made_up(line, sizeof(float))};
  if (line->head_values != FOR_ALL) values.head_stride = line->gap ? 2 : 1;
  if (line->head_values == FOR_EACH_SEQUENCE)
    values.batch_stride = times_plus(heads, values.head_stride, line->gap);
  return values;
}

static bool plan_features(attention_fields *line, failure *why) {
  ts_attention_args *args = &line->plan.args;
  if (!line->kv_heads) return BAD("kv_heads takes a whole number from 1 up");
  if (!line->v_dim && args->dim) return BAD("v_dim takes a whole number from 1 up");
  args->kv_heads = line->kv_heads == UNSET ? line->heads : line->kv_heads;
  args->v_dim = line->v_dim == UNSET ? 0 : line->v_dim;
  args->kv_type = ts_type_named(kv_types[line->kv]);
  args->out = line->out == UNSET ? TS_TYPE_DEFAULT : ts_type_named(types[line->out]);
  if (line->lse) args->lse.data = made_up(line, sizeof(float));
  if (line->sink) args->sinks = plan_head_values(line, args->heads);
  if (args->bias == TS_BIAS_ALIBI) args->slopes = plan_head_values(line, args->heads);
  if (ts_is_fp8(args->kv_type) && line->kv_scale)
    args->k_scale = args->v_scale = plan_head_values(line, args->kv_heads);
  if (!line->kv_scale && !ts_is_fp8(args->kv_type)) return BAD("kv_scale goes only with kv=fp8");
  return !line->bias_shared || args->bias == TS_BIAS_FULL ||
         BAD("bias_shared goes only with bias=full");
}

// `gap` elements follow each row, and again each run along each axis.
static ts_attention_input in_order(const attention_fields *line, const ts_attention_operand *shape,
                                   int64_t layout, int64_t gap) {
  const int64_t inner = shape->columns + gap;
  const int64_t outer = times_plus(inner, layout == BSHD ? shape->heads : shape->tokens, gap);
  return (ts_attention_input){
      .data = made_up(line, shape->element_bytes),
      .batch_stride = times_plus(outer, layout == BSHD ? shape->tokens : shape->heads, gap),
      .head_stride = layout == BSHD ? inner : outer,
      .token_stride = layout == BSHD ? outer : inner};
}

static bool lay_out(const attention_fields *line, const char *name, const number_list *given,
                    const ts_attention_operand *shape, ts_attention_input *tensor, failure *why) {
  // Each has its own gap, so that a kernel cannot take one's strides for another's.
  const int64_t gap = line->gap * (*name == 'v' || *name == 'o' ? 2 : 1);
  *tensor = in_order(line, shape, line->layout, gap);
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
      !lay_out(line, "v", &line->v_strides, &shape->v, &args->v, why) ||
      !lay_out(line, "o", &line->o_strides, &shape->o, &o, why))
    return false;
  args->o = as_output(o);
  if (line->lse) args->lse = as_output(in_order(line, &shape->lse, BHSD, line->gap));
  if (args->bias == TS_BIAS_FULL)
    args->full_bias = in_order(line, &shape->full_bias, BHSD, line->gap);
  if (line->bias_shared & SHARED_BY_BATCH) args->full_bias.batch_stride = 0;
  if (line->bias_shared & SHARED_BY_HEADS) args->full_bias.head_stride = 0;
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
  if (line->kv_heads == line->heads) line->kv_heads = UNSET;
  if (line->v_dim == line->dim) line->v_dim = UNSET;
  if (checked->kv_type == checked->dtype) line->kv = 0;
  if (checked->out == checked->dtype) line->out = UNSET;
  if (line->mask != TS_MASK_NONE && !line->window_right) line->window_right = TS_WINDOW_BY_MASK;
}

static void drop_idle_keys(attention_fields *line, failure *idle) {
  const ts_attention_args *args = &line->plan.args;
  const bool has_head_values = args->sinks.data || args->slopes.data || args->k_scale.data;
  const bool all_strides = line->q_strides.count && line->k_strides.count &&
                           line->v_strides.count && line->o_strides.count;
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

static bool complete(void *fields, const ts_set *set, failure *idle, failure *why) {
  (void)set;
  attention_fields *line = fields;
  attention_plan *plan = &line->plan;
  if (line->offset > MAX_PADDING || line->gap > MAX_PADDING)
    return BAD("%s is larger than %d", line->gap > MAX_PADDING ? "gap" : "offset", MAX_PADDING);
  plan->offset = line->offset;
  plan->args = (ts_attention_args){.size = sizeof plan->args,
                                   .heads = line->heads,
                                   .dim = line->dim,
                                   .dtype = ts_type_named(types[line->dtype]),
                                   .mask = (ts_mask)line->mask,
                                   .bias = (ts_bias)line->bias,
                                   .window = line->window,
                                   .window_right = line->window_right,
                                   .softmax_scale = line->softmax_scale,
                                   .softcap = line->softcap,
                                   .split_kv = line->split_kv};
  if (!count_sequences(line, why)) return false;
  plan_queries(line);
  if (!plan_keys(line, why) || !plan_features(line, why) ||
      !ACCEPTED(ts_attention_shape(&plan->args, &plan->checked)) || !lay_out_tensors(line, why) ||
      !ACCEPTED(ts_attention_check(&plan->args, &plan->checked)))
    return false;
  forget_restated_defaults(line);
  drop_idle_keys(line, idle);
  return ACCEPTED(check_queries_apart(plan->checked.q));
}

// The one that a target may lack.
static ts_type cache_type(const void *fields) {
  return ((const attention_fields *)fields)->plan.checked.kv_type;
}

static ts_status select_instance(const void *fields, ts_context *context, const char *instance,
                                 ts_selection *selection) {
  ts_attention_args args = ((const attention_fields *)fields)->plan.args;
  args.instance = instance;
  return ts_attention_select(context, &args, selection);
}

const problem_syntax attention_syntax = {
    .name = "attention",
    .keys = keys,
    .absent_keys = absent_keys,
    .defaults = &defaults,
    .fields_size = sizeof defaults,
    .complete = complete,
    .dtype = cache_type,
    .select = select_instance,
};

const attention_plan *problem_attention_plan(const problem *item) {
  const attention_fields *line = problem_fields(item, &attention_syntax);
  return line ? &line->plan : NULL;
}
