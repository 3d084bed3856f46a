// Keys stand in the order of their tables in gen/problem_*.c, and defaults are left out.
#include "problem_line.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "attention.h"
#include "moe_check.h"
#include "product.h"

enum { FULL_ALIGNMENT = 16, MAX_GAP = 1 << 20, DEFAULT_BLOCK_SIZE = 32 };
// Two lists of this many lengths leave a line room for all other keys.
enum { MOST_LISTED = 16 };
// What a line's `cache=spaced` puts after each sequence, and its default pool after the last page.
enum { KV_SPACING = 3, SPARE_PAGES = 3 };

__attribute__((format(printf, 2, 3))) static void put(ts_line *line, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line->text + line->length, sizeof line->text - line->length, format, arguments);
  va_end(arguments);
  line->length += strlen(line->text + line->length);
}

static void put_number(ts_line *line, const char *key, int64_t value) {
  put(line, " %s=%lld", key, (long long)value);
}

static void number_unless(ts_line *line, const char *key, int64_t value, int64_t standard) {
  if (value != standard) put_number(line, key, value);
}

static void word_unless(ts_line *line, const char *key, const char *word, const char *standard) {
  if (strcmp(word, standard) != 0) put(line, " %s=%s", key, word);
}

// With a point, whatever the program's locale has in its place.
static void put_real(ts_line *line, const char *key, float value) {
  char text[32];
  snprintf(text, sizeof text, "%g", (double)value);
  put(line, " %s=", key);
  for (const char *at = text; *at; ++at)
    if (strchr("0123456789e+-", *at))
      put(line, "%c", *at);
    else if (isdigit((unsigned char)line->text[line->length - 1]))
      put(line, ".");
}

static const char *type_word(ts_type type, const ts_target *target) {
  return strcmp(ts_type_name(type), target->fp8) == 0 ? "fp8" : ts_type_name(type);
}

// Lowers `*offset` to explain an alignment that the strides, or-ed together, do not.
static void note_offset(int64_t *offset, int64_t alignment, int64_t bytes, int64_t strides) {
  const int64_t bits = strides * bytes | FULL_ALIGNMENT;
  if (!bytes || alignment >= (bits & -bits)) return;
  if (!*offset || alignment / bytes < *offset) *offset = alignment / bytes;
}

static void note_matrix(int64_t *offset, const ts_gemm_operand *matrix) {
  note_offset(offset, matrix->alignment, matrix->element_bytes, matrix->ld | matrix->batch_stride);
}

// ---- gemm and flatmm

static int64_t row_stride(const ts_gemm_operand *matrix) {
  return matrix->ld ? matrix->ld : matrix->columns;
}

static void put_ld(ts_line *line, const char *key, const ts_gemm_operand *matrix) {
  number_unless(line, key, row_stride(matrix), matrix->columns);
}

static bool has_batches(const ts_gemm_problem *p, const ts_gemm_operand *matrix) {
  return p->batch > 1 && matrix->rows && matrix->columns;
}

static void put_batch_stride(ts_line *line, const char *key, const ts_gemm_problem *p,
                             const ts_gemm_operand *matrix) {
  if (has_batches(p, matrix))
    number_unless(line, key, matrix->batch_stride, matrix->rows * row_stride(matrix));
}

static void put_ldb(ts_line *line, const ts_gemm_problem *p) {
  if (p->weights == TS_B_PLAIN) put_ld(line, "ldb", &p->b);
  if (p->weights == TS_B_PACKED && p->packed.band_stride != p->packed.band_bytes)
    put_number(line, "ldb", p->packed.band_stride / TS_BAND_ROWS / p->b.element_bytes);
}

static void put_stride_b(ts_line *line, const ts_gemm_problem *p) {
  ts_gemm_operand b = p->b;
  if (p->weights == TS_B_PACKED) b.ld = p->packed.band_stride / b.element_bytes;
  const bool overlaps = b.batch_stride && b.batch_stride < b.rows * row_stride(&b);
  if (p->weights == TS_B_PLAIN || !overlaps) put_batch_stride(line, "stride_b", p, &b);
}

static void put_ldd(ts_line *line, const ts_gemm_problem *p) {
  const ts_gemm_operand *worst = NULL;
  for (int i = 0; i < p->d_count; ++i)
    if (p->d_shape[i] == TS_D_FULL && (!worst || p->d[i].alignment < worst->alignment))
      worst = &p->d[i];
  if (worst) put_ld(line, "ldd", worst);
}

static void put_stride_d(ts_line *line, const ts_gemm_problem *p) {
  const ts_gemm_operand *worst = NULL;
  for (int i = 0; i < p->d_count; ++i) {
    const ts_gemm_operand *d = &p->d[i];
    const int64_t standard = p->d_shape[i] == TS_D_FULL ? d->rows * row_stride(d) : 0;
    if (has_batches(p, d) && d->batch_stride != standard &&
        (!worst || d->alignment < worst->alignment))
      worst = d;
  }
  if (worst) put_number(line, "stride_d", worst->batch_stride);
}

static void put_product_strides(ts_line *line, const ts_gemm_problem *p) {
  put_ld(line, "lda", &p->a);
  put_ldb(line, p);
  put_ldd(line, p);
  put_ld(line, "lde", &p->e);
  put_batch_stride(line, "stride_a", p, &p->a);
  put_stride_b(line, p);
  put_stride_d(line, p);
  put_batch_stride(line, "stride_e", p, &p->e);
  int64_t offset = 0;
  note_matrix(&offset, &p->a);
  note_matrix(&offset, &p->b);
  note_matrix(&offset, &p->e);
  for (int i = 0; i < p->d_count; ++i)
    note_matrix(&offset, &p->d[i]);
  number_unless(line, "offset", offset, 0);
}

static void put_weights(ts_line *line, ts_gemm_weights weights, int64_t group_shift, int64_t k) {
  word_unless(line, "weights", weights_word(weights), "dtype");
  if (weights != TS_B_INT4) return;
  const int64_t standard = ts_default_group(TS_WEIGHTS_INT4);
  const int64_t whole = k > standard ? k : standard;
  number_unless(line, "group", group_shift == TS_ONE_GROUP ? whole : (int64_t)1 << group_shift,
                standard);
}

static void spell_product(const ts_gemm_problem *p, const ts_target *target, ts_line *line) {
  put(line, "%s", p->weights == TS_B_PLAIN ? "gemm" : "flatmm");
  put_number(line, "m", p->m);
  put_number(line, "n", p->n);
  put_number(line, "k", p->k);
  number_unless(line, "batch", p->batch, 1);
  put(line, " dtype=%s", type_word(p->dtype, target));
  word_unless(line, "out", ts_type_name(p->out), ts_type_name(ts_default_out(p->dtype)));
  word_unless(line, "layout", ts_layout_name(p->layout), "nt");
  if (p->weights != TS_B_PLAIN) put_weights(line, p->weights, p->group_shift, p->k);
  if (p->gate) put(line, " gated=%s", ts_step_name(p->gate));
  put_product_strides(line, p);
  word_unless(line, "scale", ts_scale_name(p->scale), "none");
  number_unless(line, "split_k", p->split_k, 0);
  if (p->reduce == TS_REDUCE_ATOMIC) put(line, " reduce=atomic");
  word_unless(line, "a_op", p->a_op, "none");
  word_unless(line, "b_op", p->b_op, "none");
  word_unless(line, "epilogue", p->epilogue, "none");
}

// ---- moe

static int64_t packed_elements(const ts_moe_args *args, ts_moe_part product) {
  const ts_packing packing = ts_moe_packing(args, product);
  size_t bytes = 0;
  ts_packed_size(&packing, &bytes);
  return (int64_t)bytes / ts_type_bytes(args->dtype); // which the call has resolved
}

static int64_t expert_gap(const ts_moe_problem *p, const ts_moe_args *args) {
  int64_t gap = 0, worst = FULL_ALIGNMENT + 1;
  const ts_gemm_operand *const operands[] = {&p->w1, &p->w2, &p->bias1, &p->bias2};
  for (int i = 0; i < 4; ++i) {
    const ts_moe_part product = i % 2 ? TS_MOE_DOWN : TS_MOE_GATE_UP;
    if (!operands[i]->batch_stride || operands[i]->alignment >= worst) continue;
    const int64_t used = i < 2 ? packed_elements(args, product) : ts_moe_weight_rows(p, product);
    if (operands[i]->batch_stride == used) continue;
    gap = operands[i]->batch_stride - used;
    worst = operands[i]->alignment;
  }
  return gap > MAX_GAP ? MAX_GAP - FULL_ALIGNMENT + gap % FULL_ALIGNMENT : gap;
}

static void put_expert_strides(ts_line *line, const ts_moe_problem *p, const ts_moe_args *args) {
  put_ld(line, "ldx", &p->x);
  put_ld(line, "ldi", &p->intermediate);
  put_ld(line, "ldo", &p->output);
  number_unless(line, "expert_gap", expert_gap(p, args), 0);
  const ts_gemm_operand *const operands[] = {&p->x,  &p->intermediate, &p->output, &p->w1,
                                             &p->w2, &p->bias1,        &p->bias2};
  int64_t offset = 0;
  for (size_t i = 0; i < sizeof operands / sizeof *operands; ++i)
    note_matrix(&offset, operands[i]);
  number_unless(line, "offset", offset, 0);
}

static void put_expert_choices(ts_line *line, const ts_moe_problem *p) {
  word_unless(line, "x_type", ts_type_name(p->x_type), ts_type_name(ts_default_out(p->dtype)));
  word_unless(line, "out", ts_type_name(p->out), ts_type_name(p->x_type));
  const int64_t shift = p->part == TS_MOE_GATE_UP ? p->group_shift1
                        : p->part == TS_MOE_DOWN  ? p->group_shift2
                                                  : least(p->group_shift1, p->group_shift2);
  put_weights(line, p->weights, shift, p->hidden > p->inter ? p->hidden : p->inter);
  word_unless(line, "scale", ts_scale_name(p->scale), "none");
  number_unless(line, "quantised", p->quantised_input, 0);
  word_unless(line, "act", ts_expert_activation_name(p->act), "silu");
  number_unless(line, "gated", p->gated, 1);
  number_unless(line, "bias", p->bias, 0);
  if (p->weight_on == TS_WEIGHT_ON_INPUT) put(line, " weight_on=input");
  if (p->form) put(line, " form=%s", p->form == TS_FORM_FUSED ? "fused" : "staged");
  if (p->reduce == TS_REDUCE_ATOMIC) put(line, " reduce=atomic");
  number_unless(line, "split_k", p->split_k, 0);
}

static void spell_moe(const ts_moe_problem *p, const ts_moe_args *args, const ts_target *target,
                      ts_line *line) {
  const bool multiplies = p->part != TS_MOE_SORT;
  put(line, "moe");
  put_number(line, "tokens", p->tokens);
  if (multiplies) put_number(line, "hidden", p->hidden);
  if (multiplies) put_number(line, "inter", p->inter);
  put_number(line, "experts", p->experts);
  put_number(line, "topk", p->topk);
  if (p->global_experts)
    put_number(line, "global_experts",
               p->global_experts > p->experts ? p->global_experts : p->experts);
  put(line, " dtype=%s", type_word(p->dtype, target));
  if (multiplies) put_expert_choices(line, p);
  if (multiplies) put_expert_strides(line, p, args);
  if (p->part == TS_MOE_LAYER) return;
  put(line, " part=%s", multiplies ? "parts" : "sort");
  number_unless(line, "block_size", p->block_size, DEFAULT_BLOCK_SIZE);
}

// ---- attention

// The host does not know packed sequences' lengths, so these are made up: one of the longest kind,
// and the rest of the tokens spread evenly. Returns how many tokens the line's tensors will hold.
static int64_t put_packed_lengths(ts_line *line, const char *key, int64_t batch, int64_t most,
                                  int64_t tokens) {
  const int64_t others = batch > 1 ? batch - 1 : 0;
  const int64_t rest = tokens > most ? least(tokens - most, others * most) : 0;
  if (!rest || !others) {
    put_number(line, key, others ? 0 : most);
    return most;
  }
  if (rest % others == 0 || batch > MOST_LISTED) {
    put_number(line, key, rest / others);
    return most + rest / others * others;
  }
  put_number(line, key, most);
  for (int64_t i = 0; i < others; ++i)
    put(line, ",%lld", (long long)(rest / others) + (i < rest % others));
  return most + rest;
}

// The longest that all sequences can be at once.
static int64_t paged_length(const ts_attention_problem *p) {
  if (!p->has_kv_lens || !p->batch) return p->kv_len;
  return least(p->kv_len, p->k.batches / p->batch * p->page);
}

static int64_t put_lengths(ts_line *line, const ts_attention_problem *p) {
  // A list of lengths states the batch itself, and the batch stands before it.
  ts_line lengths = {.length = 0};
  int64_t q_tokens = p->q_len;
  if (p->packed_q)
    q_tokens = put_packed_lengths(&lengths, "q_len", p->batch, p->q_len, p->q.tokens);
  else
    put_number(&lengths, "q_len", p->q_len);
  if (p->packed_kv)
    put_packed_lengths(&lengths, "kv_len", p->batch, p->kv_len,
                       p->k.tokens - p->has_kv_lens * p->batch * KV_SPACING);
  else
    put_number(&lengths, "kv_len", p->page ? paged_length(p) : p->kv_len);
  if (!strchr(lengths.text, ',')) number_unless(line, "batch", p->batch, 1);
  put_number(line, "heads", p->heads);
  number_unless(line, "kv_heads", p->kv_heads, p->heads);
  put(line, "%s", lengths.text);
  if (p->packed_q) put_number(line, "max_q_len", p->q_len);
  if (p->packed_kv || (p->page && p->has_kv_lens)) put_number(line, "max_kv_len", p->kv_len);
  return q_tokens;
}

static void put_mask(ts_line *line, const ts_attention_problem *p) {
  if (p->top_left || p->right == 0) put(line, " mask=%s", p->top_left ? "causal_top" : "causal");
  number_unless(line, "window", p->left, -1);
  if (p->right > 0) put_number(line, "window_right", p->right);
  if (p->right < 0 && p->top_left) put_number(line, "window_right", TS_ATTENTION_MAX_SIZE);
}

static void put_pages(ts_line *line, const ts_attention_problem *p) {
  put_number(line, "page", p->page);
  const int64_t used = p->batch * divide_up(paged_length(p), p->page);
  if (p->k.batches >= used) number_unless(line, "pages", p->k.batches, used + SPARE_PAGES);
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

static void put_attention_strides(ts_line *line, const ts_attention_problem *p, int64_t q_tokens) {
  const ts_attention_operand *const tensors[] = {&p->q, &p->k, &p->v, &p->o};
  const bool statable[] = {rows_stay_apart(p->q, q_tokens, true), true, true,
                           rows_stay_apart(p->o, q_tokens, false)};
  int tokens_first = 0, heads_first = 0;
  for (int i = 0; i < 4; ++i) {
    tokens_first += lies_in_order(tensors[i], false);
    heads_first += lies_in_order(tensors[i], true);
  }
  if (heads_first > tokens_first) put(line, " layout=bhsd");
  int64_t offset = 0;
  for (int i = 0; i < 4; ++i) {
    const ts_attention_operand *t = tensors[i];
    note_offset(&offset, t->alignment, t->element_bytes,
                t->batch_stride | t->head_stride | t->token_stride);
    if (statable[i] && !lies_in_order(t, heads_first > tokens_first))
      put(line, " %c_strides=%lld,%lld,%lld", "qkvo"[i], (long long)t->batch_stride,
          (long long)t->head_stride, (long long)t->token_stride);
  }
  number_unless(line, "offset", offset, 0);
}

static void put_bias_sharing(ts_line *line, const ts_attention_operand *bias) {
  static const char *const words[] = {"none", "batch", "heads", "both"};
  if (!bias->tokens || !bias->columns) return;
  const bool by_batch = bias->batches > 1 && !bias->batch_stride;
  const bool by_heads = bias->heads > 1 && !bias->head_stride;
  word_unless(line, "bias_shared", words[by_batch + 2 * by_heads], "none");
}

static void spell_attention(const ts_attention_problem *p, const ts_attention_args *args,
                            const ts_target *target, ts_line *line) {
  put(line, "attention");
  const int64_t q_tokens = put_lengths(line, p);
  put_number(line, "dim", p->dim);
  number_unless(line, "v_dim", p->v_dim, p->dim);
  put(line, " dtype=%s", ts_type_name(p->dtype));
  word_unless(line, "kv", type_word(p->kv_type, target), ts_type_name(p->dtype));
  word_unless(line, "out", ts_type_name(p->out), ts_type_name(p->dtype));
  put_mask(line, p);
  if (p->bias) put(line, " bias=%s", p->bias == TS_BIAS_FULL ? "full" : "alibi");
  if (p->has_softcap) put_real(line, "softcap", args->softcap);
  number_unless(line, "sink", p->has_sinks, 0);
  number_unless(line, "lse", p->has_lse, 0);
  if (p->page) put_pages(line, p);
  number_unless(line, "split_kv", p->split_kv, 0);
  if (!p->page && p->has_kv_lens) put(line, " cache=%s", p->packed_kv ? "spaced" : "padded");
  put_attention_strides(line, p, q_tokens);
  put_bias_sharing(line, &p->full_bias);
}

void ts_spell_request(const ts_request *request, const ts_target *target, ts_line *line) {
  line->length = 0;
  if (request->op == TS_MOE)
    spell_moe(request->problem, request->call, target, line);
  else if (request->op == TS_ATTENTION)
    spell_attention(request->problem, request->call, target, line);
  else
    spell_product(request->problem, target, line);
}
