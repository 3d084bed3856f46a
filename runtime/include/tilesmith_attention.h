// Flash attention, forward. Part of tilesmith.h, which is the header to include.
//
// Take a sequence b with Q queries and K keys, a query head h, and its KV head
// g = h / (heads / kv_heads). Query i and key j count from the start of the sequence.
//
//   own(i) = i + K - Q, or i under TS_MASK_CAUSAL_TOP: the query's own key, which need not exist
//   s(i,j) = softmax_scale * k_scale * dot(q[b,h,i], k[b,g,j])
//   s(i,j) = softcap * tanh(s(i,j) / softcap)                  if softcap is not 0
//   s(i,j) += full_bias[b,h,i,j], or -slopes[b,h] * |j - own(i)|
//   i sees j if 0 <= j < K and own(i) - window < j <= own(i) + window_right
//   sum(i) = exp(sinks[b,h]) + the sum of exp(s(i,j)) over the keys that i sees
//   o[b,h,i] = v_scale * (the sum of exp(s(i,j)) * v[b,g,j] over those keys) / sum(i)
//   lse[b,h,i] = ln(sum(i))
//
// A row that sees no key, or only scores of minus infinity, gives o = 0. Its lse is minus
// infinity, or the sink's logit if there is one.
#ifndef TILESMITH_ATTENTION_H
#define TILESMITH_ATTENTION_H

#ifndef TILESMITH_H
#error "include tilesmith.h in place of this header"
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define TS_ATTENTION_MAX_DIM 256
// A `window_right` that leaves the matter to the mask.
#define TS_WINDOW_BY_MASK (-1)

typedef enum ts_mask {
  TS_MASK_NONE = 0,      // windows and ALiBi are aligned as under TS_MASK_CAUSAL
  TS_MASK_CAUSAL = 1,    // the last query's own key is the last key
  TS_MASK_CAUSAL_TOP = 2 // the first query's own key is the first key
} ts_mask;

typedef enum ts_bias { TS_BIAS_NONE = 0, TS_BIAS_FULL = 1, TS_BIAS_ALIBI = 2 } ts_bias;

// Rows of contiguous elements. Strides count elements and are not negative. An input's may be 0,
// which repeats it along that axis. The rows of an output must not overlap.
typedef struct ts_attention_input {
  const void *data;
  int64_t batch_stride, head_stride, token_stride;
} ts_attention_input;

typedef struct ts_attention_output {
  void *data;
  int64_t batch_stride, head_stride, token_stride;
} ts_attention_output;

// A float for each sequence and head, on the device. With both strides 0 there is one for all.
typedef struct ts_head_values {
  const float *data;
  int64_t batch_stride, head_stride;
} ts_head_values;

// Every pointer but `instance` is to device memory, and the host never reads through one: the
// launches depend on the sizes here alone, so a captured graph serves new lengths and page tables.
typedef struct ts_attention_args {
  size_t size;                    // sizeof(ts_attention_args)
  int64_t batch, heads, kv_heads; // kv_heads divides heads; 0 means as many
  // Of every sequence, or the most that any may have where the lengths are on the device. A
  // length there that is larger counts as this one, and a negative one as 0.
  int64_t q_len, kv_len;
  int64_t dim, v_dim; // of q and k, and of v and o; a v_dim of 0 means dim
  ts_type dtype;      // of q and the full bias: bf16 (the default) or f16
  ts_type kv_type;    // of k and v: `dtype` by default, or TS_FP8, or the e4m3 that this means
  ts_type out;        // of o: `dtype` by default, or f32

  ts_attention_input q, k, v;
  ts_attention_output o;
  ts_attention_output lse; // optional: rows of one float

  // Packed queries, optional: batch + 1 ascending offsets. Sequence b has the tokens from
  // q_starts[b] up to q_starts[b + 1] of q, o and lse, whose batch strides are then ignored.
  // Those tensors hold `q_tokens` tokens. One that no sequence has gets o = 0, and an lse of minus
  // infinity.
  const int32_t *q_starts;
  int64_t q_tokens;
  // Packed keys and values, likewise and independently. Not with pages.
  const int32_t *kv_starts;
  int64_t kv_tokens;
  // Optional: how many keys each sequence has, whether k and v are batched, packed or paged.
  // With `kv_starts` it replaces their differences. What lies past a length may be NaN.
  const int32_t *kv_lens;

  // A paged cache, if `page`, the tokens in a page, is not 0. The batch axis of k and v then runs
  // over `pages` pages, and key j of sequence b is token j % page of the page
  // page_table[b * page_table_stride + j / page]. A row of the table has at least
  // ceil(kv_len / page) entries, and those past the sequence's last page may hold anything.
  int64_t page, pages;
  const int32_t *page_table;
  int64_t page_table_stride;

  ts_mask mask;
  ts_bias bias;
  int64_t window; // keys visible up to and including the query's own; 0 means all
  // Keys visible after it. TS_WINDOW_BY_MASK: none under a causal mask, else all. With a number
  // here, the mask only says how queries and keys are aligned.
  int64_t window_right;
  // TS_BIAS_FULL: a row of kv_len for each query, finite or minus infinity. It is always indexed
  // by sequence and by positions within it, however q, k and v are laid out.
  ts_attention_input full_bias;
  ts_head_values slopes; // TS_BIAS_ALIBI: by query head
  ts_head_values sinks; // optional, by query head: finite or minus infinity; never scaled or capped
  ts_head_values k_scale, v_scale; // optional for an fp8 cache, by KV head: positive, 1 if absent
  float softmax_scale;             // positive; 0 means 1 / sqrt(dim)
  float softcap;                   // positive; 0 means none

  int64_t split_kv;     // the most parts to split the keys into; 0 lets selection choose
  const char *instance; // NULL, or the name of the instance to force
  void *workspace;      // 16-byte aligned; its contents never matter
  size_t workspace_size;
} ts_attention_args;

static inline ts_attention_args ts_attention_defaults(void) {
  ts_attention_args args;
  memset(&args, 0, sizeof args);
  args.size = sizeof args;
  args.batch = args.heads = 1;
  args.window_right = TS_WINDOW_BY_MASK;
  return args;
}

// As their namesakes of gemm; the selection's `split_k` is the number of parts of the keys.
// Whether an optional pointer is NULL is part of the problem, for all three.
TS_API ts_status ts_attention_select(ts_context *context, const ts_attention_args *args,
                                     ts_selection *selection);
TS_API ts_status ts_attention_prepare(ts_context *context, const ts_attention_args *args,
                                      size_t *workspace_size);
TS_API ts_status ts_attention(ts_context *context, const ts_attention_args *args, void *stream);

#ifdef __cplusplus
}
#endif
#endif
