// A checked attention problem as a problem line.
#include "arithmetic.h"
#include "attention.h"
#include "problem_line.h"

// Two lists of this many lengths leave a line room for all other keys.
enum { MOST_LISTED = 16 };

static void append(ts_number_list *list, int64_t number) {
  list->items[list->count++] = number;
}

// The host does not know packed sequences' lengths, so these are made up: one of the longest kind,
// and the rest of the tokens spread evenly. Returns how many tokens the line's tensors will hold.
static int64_t set_packed_lengths(ts_number_list *list, int64_t batch, int64_t most,
                                  int64_t tokens) {
  const int64_t others = batch > 1 ? batch - 1 : 0;
  const int64_t rest = tokens > most ? least(tokens - most, others * most) : 0;
  if (!rest || !others) {
    append(list, others ? 0 : most);
    return most;
  }
  if (rest % others == 0 || batch > MOST_LISTED) {
    append(list, rest / others);
    return most + rest / others * others;
  }
  append(list, most);
  for (int64_t i = 0; i < others; ++i)
    append(list, rest / others + (i < rest % others));
  return most + rest;
}

// The longest that all sequences can be at once.
static int64_t paged_length(const ts_attention_problem *p) {
  if (!(p->has_kv_lens || p->has_page_starts) || !p->batch) return p->kv_len;
  return least(p->kv_len, p->k.batches / p->batch * p->page);
}

static int64_t set_lengths(const ts_attention_problem *p, ts_attention_line *line) {
  int64_t q_tokens = p->q_len;
  if (p->packed_q)
    q_tokens = set_packed_lengths(&line->q_len, p->batch, p->q_len, p->q.tokens);
  else
    append(&line->q_len, p->q_len);
  if (p->packed_kv)
    set_packed_lengths(&line->kv_len, p->batch, p->kv_len,
                       p->k.tokens - p->has_kv_lens * p->batch * TS_LINE_KV_SPACING);
  else
    append(&line->kv_len, p->page ? paged_length(p) : p->kv_len);
  // A list of lengths states the batch itself.
  if (line->q_len.count + line->kv_len.count == 2) line->batch = ts_unless(p->batch, 1);
  if (p->packed_q) line->max_q_len = p->q_len;
  if (p->packed_kv || (p->page && p->has_kv_lens) || p->has_page_starts)
    line->max_kv_len = p->kv_len;
  return q_tokens;
}

static void set_mask(const ts_attention_problem *p, ts_attention_line *line) {
  line->mask = p->top_left ? TS_MASK_CAUSAL_TOP : p->right == 0 ? TS_MASK_CAUSAL : TS_MASK_NONE;
  line->chunk = p->chunk;
  if (p->left >= 0) line->window = p->left;
  if (p->right > 0) line->window_right = p->right;
  if (p->right < 0 && p->top_left) line->window_right = TS_ATTENTION_MAX_SIZE;
}

static void set_cache(const ts_attention_problem *p, ts_attention_line *line) {
  line->page = p->page, line->holes = p->holes;
  line->kv_layout = p->kv_layout, line->latent = p->latent;
  if (p->has_page_starts) line->page_index = TS_ATTENTION_LINE_PAGE_INDEX_CSR;
  if (p->has_page_starts && p->has_kv_lens) line->cache = TS_ATTENTION_LINE_CACHE_SPACED;
  if (p->page) {
    const int64_t used = p->batch * ((paged_length(p) + p->page - 1) / p->page);
    if (p->k.batches >= used) line->pages = ts_unless(p->k.batches, used + TS_LINE_SPARE_PAGES);
  } else if (p->has_kv_lens) {
    line->cache = p->packed_kv ? TS_ATTENTION_LINE_CACHE_SPACED : TS_ATTENTION_LINE_CACHE_PADDED;
  }
}

static bool lies_in_order(const ts_attention_operand *t, bool heads_first) {
  if (!t->batches || !t->heads || !t->tokens || !t->columns) return true;
  const int64_t outer = t->columns * (heads_first ? t->tokens : t->heads);
  const int64_t rows = t->heads * t->tokens;
  return (t->batches == 1 ||
          (t->batch_stride % t->columns == 0 && t->batch_stride / t->columns == rows)) &&
         (t->heads == 1 || t->head_stride == (heads_first ? outer : t->columns)) &&
         (t->tokens == 1 || t->token_stride == (heads_first ? t->columns : outer));
}

// A line's rows of q and o lie apart, unless a stride of 0 repeats q's.
static bool rows_stay_apart(ts_attention_operand rows, int64_t tokens, bool may_repeat) {
  rows.tokens = tokens;
  if (may_repeat && !rows.batch_stride) rows.batches = 1;
  if (may_repeat && !rows.head_stride) rows.heads = 1;
  if (may_repeat && !rows.token_stride) rows.tokens = 1;
  return ts_attention_check_rows_apart("rows", &rows) == TS_OK;
}

static void set_strides(const ts_attention_problem *p, int64_t q_tokens, ts_attention_line *line) {
  const ts_attention_operand k = ts_attention_extent(p->k), v = ts_attention_extent(p->v);
  const ts_attention_operand *const tensors[] = {&p->q, &k, p->latent ? &k : &v, &p->o};
  ts_number_list *const strides[] = {&line->q_strides, &line->k_strides, &line->v_strides,
                                     &line->o_strides};
  const bool statable[] = {rows_stay_apart(p->q, q_tokens, true), true, !p->latent,
                           rows_stay_apart(p->o, q_tokens, false)};
  int tokens_first = 0, heads_first = 0;
  for (int i = 0; i < 4; ++i) {
    tokens_first += lies_in_order(tensors[i], false);
    heads_first += lies_in_order(tensors[i], true);
  }
  if (heads_first > tokens_first) line->layout = TS_ATTENTION_LINE_LAYOUT_BHSD;
  for (int i = 0; i < 4; ++i) {
    const ts_attention_operand *t = tensors[i];
    ts_note_offset(&line->offset, t->alignment, t->element_bytes,
                   t->batch_stride | t->head_stride | t->token_stride);
    if (statable[i] && !lies_in_order(t, heads_first > tokens_first))
      *strides[i] = (ts_number_list){3, {t->batch_stride, t->head_stride, t->token_stride}};
  }
}

static int64_t bias_sharing(const ts_attention_operand *bias) {
  if (!bias->tokens || !bias->columns) return 0;
  return (bias->batches > 1 && !bias->batch_stride ? TS_ATTENTION_LINE_BIAS_SHARED_BATCH : 0) |
         (bias->heads > 1 && !bias->head_stride ? TS_ATTENTION_LINE_BIAS_SHARED_HEADS : 0);
}

void ts_attention_to_line(const void *problem, const void *args, const ts_target *target,
                          void *to) {
  const ts_attention_problem *p = problem;
  ts_attention_line *line = to;
  line->heads = p->heads, line->kv_heads = ts_unless(p->kv_heads, p->heads);
  line->dim = p->dim, line->v_dim = ts_unless(p->v_dim, p->dim);
  line->dtype = p->dtype, line->out = ts_type_unless(p->out, p->dtype);
  line->kv = ts_type_unless(ts_portable_type(p->kv_type, target), p->dtype);
  line->bias = p->bias, line->bias_shared = bias_sharing(&p->full_bias);
  if (p->has_softcap) line->softcap = ((const ts_attention_args *)args)->softcap;
  line->sink = p->has_sinks, line->lse = p->has_lse, line->split_kv = p->split_kv;
  line->invariant = p->invariant;
  set_mask(p, line);
  set_cache(p, line);
  set_strides(p, set_lengths(p, line), line);
}
