// Paged attention and MLA on small random problems.
#include <math.h>

#include "runtime/core/names.h"
#include "tools/aiter/calls/decode_call.h"
#include "tools/aiter/check/attention_reference.h"
#include "tools/aiter/check/check.h"
#include "tools/aiter/check/matrix.h"

enum { BATCH = 2 };

typedef struct cache {
  ts_type type;
  int64_t page;
  paged_tensors at;
} cache;

static const float *fill_cache(trial *t, const attention_shape *s, const cache *c, bool is_v) {
  const int64_t rows = s->batch * s->kv_len * s->kv_heads, x = 16 / ts_type_bytes(c->type);
  float *values = random_values(t, c->type, rows * PAGED_DIM);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t token = row / s->kv_heads % c->page;
    const int64_t part = c->at.table[row / s->kv_heads / c->page] * s->kv_heads + row % s->kv_heads;
    float scale = 1;
    if (c->at.scales[is_v])
      scale = c->at.scales[is_v][part * c->page + token] =
          random_factor(t, 1 / typical_value(c->type));
    for (int64_t d = 0; d < PAGED_DIM; ++d) {
      const int64_t at = is_v ? (token / x * PAGED_DIM + d) * x + token % x
                              : (d / x * c->page + token) * x + d % x;
      store_value(c->type, c->at.cache[is_v], part * c->page * PAGED_DIM + at,
                  values[row * PAGED_DIM + d]);
      values[row * PAGED_DIM + d] *= scale;
    }
  }
  return values;
}

bool try_paged(trial *t, failure *why) {
  static const int32_t kv_lens[BATCH] = {1100, 237};
  call *c = &t->call;
  // Mtp is 1 where any few queries will do, and 10 more than their number where it is fixed.
  const int64_t group = kernel_fact(c->kernel, "Gqa"), mtp = kernel_fact(c->kernel, "Mtp");
  cache kv = {decode_type(c->kernel, "kvType"), .page = kernel_fact(c->kernel, "blkSz")};
  if (group < 1 || group > 128 || kv.page < 16 || kv.page > 4096 || mtp < 0 || mtp > 20)
    return fail_with(why, EXIT_BAD_INPUT, "its manifest's Gqa, Mtp or blkSz is out of range");
  const attention_shape s = {BATCH, 2 * group, 2,
                             mtp > 10 ? mtp - 10
                             : mtp    ? 2
                                      : 1,
                             padded_to(kv_lens[0], kv.page)};
  const ts_type type = decode_type(c->kernel, "qType");
  const int64_t queries = BATCH * s.q_len * s.heads;
  kv.at = paged_call(c, &s, kv_lens);
  if (!call_is_complete(c, why)) return false;

  attention_problem p = {s,
                         PAGED_DIM,
                         PAGED_DIM,
                         PAGED_DIM,
                         kv_lens,
                         kernel_fact(c->kernel, "Msk"),
                         .products = kv.type,
                         .queries = kv.type,
                         .out = type};
  p.q = random_matrix(t, type, queries, PAGED_DIM, false, kv.at.q).values;
  p.k = fill_cache(t, &s, &kv, false);
  p.v = fill_cache(t, &s, &kv, true);
  if (!trial_launch(t, why)) return false;
  judge_attention(t, &p, widened(t, type, kv.at.out, queries * PAGED_DIM), NULL);
  return true;
}

// Both arrays are [token][split][head]. This is what AITER's second kernel does.
static float *merge_splits(trial *t, const attention_shape *s, int64_t splits, const float *parts,
                           const float *lse) {
  float *out = trial_array(t, BATCH * s->q_len * s->heads * MLA_V_DIM, sizeof *out);
  for (int64_t row = 0; row < BATCH * s->q_len * s->heads; ++row) {
    const int64_t first = row / s->heads * splits * s->heads + row % s->heads;
    double sum = 0;
    for (int split = 0; split < splits; ++split)
      sum += expf(lse[first + split * s->heads]);
    for (int64_t split = 0, part = first; split < splits; ++split, part += s->heads)
      for (int64_t d = 0; d < MLA_V_DIM; ++d)
        out[row * MLA_V_DIM + d] += (float)(expf(lse[part]) / sum * parts[part * MLA_V_DIM + d]);
  }
  return out;
}

bool try_mla(trial *t, failure *why) {
  const int64_t splits = t->quirk == QUIRK_FEW_KEYS ? 1 : 2, kv_len = splits == 1 ? 101 : 301;
  call *c = &t->call;
  const int64_t heads = kernel_fact(c->kernel, "Gqa"), q_len = kernel_fact(c->kernel, "qSeqLen");
  if (heads < 1 || heads > 128 || q_len < 0 || q_len > 16)
    return fail_with(why, EXIT_BAD_INPUT, "its manifest's Gqa or qSeqLen is out of range");
  const attention_shape s = {BATCH, heads, 1, q_len ? q_len : 1, kv_len};
  const ts_type type = decode_type(c->kernel, "kvType");
  const int64_t rows = s.q_len * heads, tokens = BATCH * s.kv_len;
  const mla_tensors at = mla_call(c, &s, splits);
  if (!call_is_complete(c, why)) return false;

  matrix queries = random_matrix(t, type, 1, BATCH * rows * MLA_DIM, false, at.q);
  matrix keys = {1, tokens * MLA_DIM, random_values(t, type, tokens * MLA_DIM), type};
  for (int64_t i = 0; i < keys.depth; ++i)
    store_value(type, at.cache, (int64_t)at.table[i / MLA_DIM] * MLA_DIM + i % MLA_DIM,
                keys.values[i]);
  if (type != TS_BF16) {
    scale_tensor(&queries, random_factor(t, 1), at.q_scale);
    scale_tensor(&keys, t->quirk == QUIRK_UNSCALED_V ? 1 : random_factor(t, 1), at.cache_scale);
  }
  if (!trial_launch(t, why)) return false;
  const bool causal = kernel_fact(c->kernel, "causal") && t->quirk != QUIRK_NOT_CAUSAL;
  const attention_problem p = {
      s,           MLA_DIM,     MLA_V_DIM, MLA_DIM, NULL,   causal, queries.values,
      keys.values, keys.values, type,      TS_F32,  TS_F32, 0};
  judge_attention(t, &p, merge_splits(t, &s, splits, at.parts, at.lse), NULL);
  return true;
}
