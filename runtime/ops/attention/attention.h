// An attention problem after its arguments have been checked. tilesmith_attention.h says what is
// computed.
#ifndef TS_ATTENTION_H
#define TS_ATTENTION_H

#include "operator.h"

// No count of sequences, heads, tokens or pages is larger, so each fits an int with a tile to
// spare.
#define TS_ATTENTION_MAX_SIZE ((int64_t)1 << 30)

// What a line's `cache=spaced` puts after each sequence, so that the next begins off every tile's
// boundary, and the pages of its default pool that nobody uses.
enum { TS_LINE_KV_SPACING = 3, TS_LINE_SPARE_PAGES = 3 };

// Of a chunked cache: the bytes of a key that lie together, and the most tokens in a page.
enum { TS_CHUNKED_RUN_BYTES = 16, TS_CHUNKED_MAX_PAGE = 1 << 16 };

enum { TS_ONLY_CHUNKED = 1 }; // as a row's `chunked`

// A tensor as it lies in memory: batches x heads x tokens rows of `columns` elements. A packed one
// has one batch with all the tokens, and a paged one a batch for each page. An absent one is all
// zero but for its alignment. The stride of an axis of size 1 is 0, and so are all of an empty
// tensor. An input may also have a stride of 0 on a longer axis. It spans at most 2^48 bytes.
typedef struct ts_attention_operand {
  int64_t batches, heads, tokens, columns;
  int64_t batch_stride, head_stride, token_stride; // in elements
  // A chunked cache has a row in runs of `run` elements, `run_stride` apart. Both are 0 otherwise.
  int64_t run, run_stride;
  int32_t element_bytes;
  int32_t alignment; // bytes that divide the pointer and the strides, at most 16
} ts_attention_operand;

// Holds no pointers, and is zeroed first: its bytes are the key of the selection cache.
typedef struct ts_attention_problem {
  int64_t batch, heads, kv_heads; // kv_heads is at least 1 and divides heads
  int64_t q_len, kv_len;          // the most; kv_len may be 0, and k and v are then null or empty
  int64_t dim, v_dim;             // from 1 to TS_ATTENTION_WIDEST_DIM, unless the problem is empty
  int64_t page;                   // 0: not paged
  int64_t chunk;                  // 0: none
  int64_t split_kv;               // 0: choose
  // The mask and the windows together: query i sees key j if own(i) - left < j <= own(i) + right.
  // Each is -1 for no limit, and else at most TS_ATTENTION_MAX_SIZE. A causal mask is right = 0.
  int64_t left, right;
  ts_attention_operand q, k, v, o, lse, full_bias;
  ts_type dtype, kv_type, out; // never TS_TYPE_DEFAULT; an operator never sees TS_FP8 either
  ts_bias bias;
  ts_kv_layout kv_layout;
  // Each 0 or 1.
  int32_t top_left; // own(i) is i, and not i + K - Q
  int32_t has_softcap, has_sinks, has_lse;
  int32_t packed_q, packed_kv, has_kv_lens; // q_starts, kv_starts and kv_lens are given
  int32_t has_page_starts, holes, invariant;
  int32_t latent; // v has the strides of k
  int32_t empty;  // there is nothing to write, and so to launch
} ts_attention_problem;

// Checks everything but null pointers and the workspace.
ts_status ts_attention_check(const ts_attention_args *args, ts_attention_problem *problem);
// The part of that which needs no strides. Operands get only their sizes.
ts_status ts_attention_shape(const ts_attention_args *args, ts_attention_problem *problem);
// Fails unless each axis steps over all that the axes with smaller strides span.
ts_status ts_attention_check_rows_apart(const char *name, const ts_attention_operand *operand);
// What only a launch needs: no null pointer.
ts_status ts_attention_check_pointers(const ts_attention_args *args,
                                      const ts_attention_problem *problem);

// The same memory in plain rows: of a chunked cache, one for each head of each page.
ts_attention_operand ts_attention_extent(ts_attention_operand operand);
// Whether q, k, v and o consist of whole, aligned vectors.
bool ts_attention_is_aligned(const ts_attention_problem *problem);

// For these, sizes, types and the operands' strides are to be read from the problem; pointers,
// floats and the strides of the page table and of ts_head_values from the call. There
// `softmax_scale` is never 0, and the pointers of features that are off are NULL. When it is only
// prepared, the pointers that a launch requires may be NULL too. An estimate's `split_k` counts
// parts of the keys.
ts_refusal_fn ts_attention_refusal;
ts_cost_fn ts_attention_cost;
ts_typical_fn ts_attention_typical;
ts_steps_fn ts_attention_steps;
ts_to_line_fn ts_attention_to_line;

#endif
