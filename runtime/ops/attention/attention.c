// Which instances serve a problem of attention.
#include "attention_work.h"

#include "names.h"

static bool has_scores(const ts_attention_row *row, const ts_attention_problem *problem) {
  static const char *const uncapped[] = {
      [TS_BIAS_NONE] = "plain", [TS_BIAS_FULL] = "bias", [TS_BIAS_ALIBI] = "alibi"};
  if (strcmp(row->scores, "any") == 0) return true;
  if (!problem->has_softcap) return strcmp(row->scores, uncapped[problem->bias]) == 0;
  return problem->bias == TS_BIAS_NONE && strcmp(row->scores, "softcap") == 0;
}

static bool has_whole_vectors(const ts_attention_operand *operand) {
  return operand->columns % TS_ATTENTION_VECTOR == 0 &&
         operand->run_stride % TS_ATTENTION_VECTOR == 0 &&
         operand->alignment >= least((int64_t)TS_ATTENTION_VECTOR * operand->element_bytes, 16);
}

bool ts_attention_is_aligned(const ts_attention_problem *problem) {
  return has_whole_vectors(&problem->q) && has_whole_vectors(&problem->k) &&
         has_whole_vectors(&problem->v) && has_whole_vectors(&problem->o);
}

// An instance that serves no pages addresses a step's keys from the first of them.
static const char *stride_refusal(const ts_attention_row *row, const ts_attention_operand *cache) {
  if (cache->tokens > 1 && cache->token_stride < cache->columns)
    return "the tokens of k and v must not overlap";
  if (cache->token_stride * cache->element_bytes * row->tile_kv > INT32_MAX)
    return "a step's keys must span less than 2 GiB";
  return row->boxed && !cache->tokens ? "a tensor map cannot be empty, so there must be keys"
                                      : NULL;
}

static const char *cache_refusal(const ts_attention_row *row, const ts_attention_problem *problem) {
  if (row->latent && !problem->latent) return "it is for a latent cache";
  if (problem->holes && !row->holes) return "it skips no holes";
  if (problem->kv_layout == TS_KV_LAYOUT_CHUNKED)
    return row->chunked ? NULL : "it serves no chunked cache";
  return row->chunked == TS_ONLY_CHUNKED ? "it is for a chunked cache" : NULL;
}

// A caller who has room for q and o can be asked for as much again.
static const char *widening_refusal(const ts_attention_row *row,
                                    const ts_attention_problem *problem) {
  if (problem->split_kv == 1) return "it needs a workspace, which split_kv=1 rules out";
  if (!problem->kv_len) return "there must be keys";
  const double bytes = widened_bytes(row, problem);
  return bytes > larger(TS_MOST_SPLIT_BYTES, query_bytes(problem)) || bytes > INT32_MAX
             ? "the widened cache must be at most 256 MB, or the size of q and o up to 2 GiB"
             : NULL;
}

const char *ts_attention_refusal(const ts_instance *instance, const void *checked) {
  const ts_attention_problem *problem = checked;
  const ts_attention_row *row = &instance->row.attention;
  if (strcmp(row->dtype, ts_type_name(problem->dtype)) != 0) return "it is for another dtype";
  if (strcmp(row->kv, ts_type_name(problem->kv_type)) != 0)
    return "it is for another type of k and v";
  if (!has_scores(row, problem)) return "it is for another bias or soft cap";
  if (problem->dim > row->dim || problem->v_dim > row->v_dim)
    return "it is for a smaller dim or v_dim";
  if (problem->invariant && !row->invariant) return "it is not invariant";
  const char *why = cache_refusal(row, problem);
  if (why || instance->general) return why;
  if (problem->empty) return clearing_blocks(problem) ? "there must be queries" : NULL;
  if (!row->unaligned && !ts_attention_is_aligned(problem)) {
    return "dim, v_dim, a chunked page and the pointers and strides of q, k, v and o must be "
           "multiples of 8 elements";
  }
  if (problem->q_len * group_of(problem) > TS_ATTENTION_MAX_SIZE ||
      ts_attention_tiles(row, problem, false) * (double)problem->kv_heads > (double)TS_MOST_TILES)
    return "there are too many tiles";
  if (row->widens) return widening_refusal(row, problem);
  if (row->paged) return NULL;
  if (problem->page && !row->boxed) return "it serves no paged cache";
  // The swizzle repeats every eight rows, and a window would begin within a box.
  if (problem->page && (problem->page % 8 || problem->left >= 0 || problem->chunk))
    return "it serves only pages in multiples of 8 tokens, without a window or chunks";
  why = stride_refusal(row, &problem->k);
  return why ? why : stride_refusal(row, &problem->v);
}

// Between decode and prefill, and paged, since a prompt may meet all of these.
bool ts_attention_typical(const void *checked, void *to) {
  enum { SEQUENCES = 32, ROWS = 64, KV_HEADS = 8, KEYS = 2048, PAGE = 16 };
  const ts_attention_problem *problem = checked;
  if (!problem->invariant || problem->empty) return false;
  ts_attention_problem *p = memcpy(to, problem, sizeof *p);
  p->batch = SEQUENCES, p->heads = p->kv_heads = KV_HEADS, p->q_len = ROWS, p->kv_len = KEYS;
  p->page = PAGE, p->left = p->right = -1, p->chunk = 0;
  p->top_left = p->packed_q = p->packed_kv = p->has_kv_lens = p->has_page_starts = 0;
  ts_attention_operand *const operands[] = {&p->q, &p->k, &p->v, &p->o};
  for (size_t i = 0; i < sizeof operands / sizeof *operands; ++i) {
    operands[i]->batches = SEQUENCES, operands[i]->tokens = ROWS;
    operands[i]->alignment = 16, operands[i]->run_stride = 0;
  }
  return true;
}
