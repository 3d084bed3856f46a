// Paged attention and MLA. No times are published for them, so their launches are made here.
#include <math.h>
#include <string.h>

#include "runtime/core/names.h"
#include "tools/aiter/attention_reference.h"
#include "tools/aiter/check.h"
#include "tools/aiter/matrix.h"

enum { THREADS = 256, BATCH = 2, PAGED_DIM = 128, MLA_DIM = 576, MLA_V_DIM = 512 };

static ts_type type_named(const aiter_kernel *kernel, const char *column) {
  const char *name = cell_text(&kernel->row, column);
  return !strcmp(name, "fp8")    ? fp8_of(kernel)
         : !strcmp(name, "int8") ? TS_I8
         : !strcmp(name, "fp16") ? TS_F16
                                 : TS_BF16;
}

// Backwards, so that a kernel that ignores the table is wrong.
static int32_t *page_table(trial *t, int64_t pages) {
  int32_t *table = call_tensor(&t->call, pages * 4);
  for (int64_t i = 0; table && i < pages; ++i)
    table[i] = (int32_t)(pages - 1 - i);
  return table;
}

typedef struct cache {
  ts_type type;
  int64_t page;
  const int32_t *table;
  void *elements[2]; // K and V
  float *scales[2];  // [page][head][token], or NULL
} cache;

// A head's page of K is [dimension / x][token][x], and of V [token / x][dimension][x], with x the
// elements in 16 bytes.
static const float *fill_cache(trial *t, const attention_shape *s, const cache *c, bool is_v) {
  const int64_t rows = s->batch * s->kv_len * s->kv_heads, x = 16 / ts_type_bytes(c->type);
  float *values = random_values(t, c->type, rows * PAGED_DIM);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t token = row / s->kv_heads % c->page;
    const int64_t part = c->table[row / s->kv_heads / c->page] * s->kv_heads + row % s->kv_heads;
    float scale = 1;
    if (c->scales[is_v])
      scale = c->scales[is_v][part * c->page + token] =
          random_factor(t, 1 / typical_value(c->type));
    for (int64_t d = 0; d < PAGED_DIM; ++d) {
      const int64_t at = is_v ? (token / x * PAGED_DIM + d) * x + token % x
                              : (d / x * c->page + token) * x + d % x;
      store_value(c->type, c->elements[is_v], part * c->page * PAGED_DIM + at,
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
  cache kv = {type_named(c->kernel, "kvType"), .page = kernel_fact(c->kernel, "blkSz")};
  if (group < 1 || group > 128 || kv.page < 16 || kv.page > 4096 || mtp < 0 || mtp > 20)
    return fail_with(why, EXIT_BAD_INPUT, "its manifest's Gqa, Mtp or blkSz is out of range");
  const attention_shape s = {BATCH, 2 * group, 2,
                             mtp > 10 ? mtp - 10
                             : mtp    ? 2
                                      : 1,
                             padded_to(kv_lens[0], kv.page)};
  const ts_type type = type_named(c->kernel, "qType");
  const int64_t pages = s.kv_len / kv.page, queries = BATCH * s.q_len * s.heads;
  const int64_t head_bytes = kv.page * PAGED_DIM * ts_type_bytes(kv.type);
  void *q = call_tensor(c, queries * PAGED_DIM * 2), *out = call_tensor(c, queries * PAGED_DIM * 2);
  kv.table = page_table(t, BATCH * pages);
  for (int i = 0; i < 2; ++i) {
    kv.elements[i] = call_tensor(c, BATCH * pages * s.kv_heads * head_bytes);
    if (kv.type != type) kv.scales[i] = call_tensor(c, BATCH * s.kv_len * s.kv_heads * 4);
  }
  const void *lengths = call_tensor_of(c, kv_lens, sizeof kv_lens);
  const void *q_starts = call_multiples(c, BATCH + 1, s.q_len);
  SET_ARGUMENTS(c, POINTER(out), POINTER(q), POINTER(kv.elements[0]), POINTER(kv.elements[1]),
                POINTER(kv.table), POINTER(lengths), POINTER(kv.scales[0]), POINTER(kv.scales[1]),
                real_argument(M_LOG2E / sqrt(PAGED_DIM)), pages, s.kv_heads,
                s.heads * PAGED_DIM * 2, s.kv_heads * head_bytes, head_bytes, s.q_len - 1, group,
                POINTER(q_starts));
  call_set_grid(c, s.kv_heads, BATCH, 1, THREADS);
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
  p.q = random_matrix(t, type, queries, PAGED_DIM, false, q).values;
  p.k = fill_cache(t, &s, &kv, false);
  p.v = fill_cache(t, &s, &kv, true);
  if (!trial_launch(t, why)) return false;
  judge_attention(t, &p, widened(t, type, out, queries * PAGED_DIM), NULL);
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

// Pages hold one token, whose first dimensions are its value too.
bool try_mla(trial *t, failure *why) {
  const int64_t splits = t->quirk == QUIRK_FEW_KEYS ? 1 : 2, kv_len = splits == 1 ? 101 : 301;
  call *c = &t->call;
  const int64_t heads = kernel_fact(c->kernel, "Gqa"), q_len = kernel_fact(c->kernel, "qSeqLen");
  if (heads < 1 || heads > 128 || q_len < 0 || q_len > 16)
    return fail_with(why, EXIT_BAD_INPUT, "its manifest's Gqa or qSeqLen is out of range");
  const attention_shape s = {BATCH, heads, 1, q_len ? q_len : 1, kv_len};
  const ts_type type = type_named(c->kernel, "kvType");
  const int64_t row = MLA_DIM * (int64_t)ts_type_bytes(type), rows = s.q_len * heads,
                tokens = BATCH * s.kv_len;
  float *parts = call_tensor(c, BATCH * rows * splits * MLA_V_DIM * 4);
  float *lse = call_tensor(c, BATCH * rows * splits * 4);
  void *q = call_tensor(c, BATCH * rows * row), *kv = call_tensor(c, tokens * row);
  float *q_scale = call_tensor(c, 4), *kv_scale = call_tensor(c, 4);
  const int32_t *table = page_table(t, tokens), last_page_lens[BATCH] = {1, 1};
  const void *kv_starts = call_multiples(c, BATCH + 1, kv_len);
  const void *lengths = call_tensor_of(c, last_page_lens, sizeof last_page_lens);
  const void *q_starts = call_multiples(c, BATCH + 1, s.q_len);
  const void *split_starts = call_multiples(c, BATCH + 1, splits);
  SET_ARGUMENTS(c, POINTER(parts), POINTER(lse), POINTER(q), POINTER(kv), POINTER(kv_starts),
                POINTER(table), POINTER(lengths), real_argument(1 / sqrt(MLA_DIM)),
                heads == 8 ? heads : rows, splits, rows * row, row, 0, POINTER(q_starts),
                POINTER(split_starts), 0, POINTER(q_scale), POINTER(kv_scale), 0, 0, 0, 1, 0);
  call_set_grid(c, parts_of(rows, heads == 32 || heads == 64 ? 64 : 128), BATCH, splits, THREADS);
  if (!call_is_complete(c, why)) return false;

  matrix queries = random_matrix(t, type, 1, BATCH * rows * MLA_DIM, false, q);
  matrix keys = {1, tokens * MLA_DIM, random_values(t, type, tokens * MLA_DIM), type};
  for (int64_t i = 0; i < keys.depth; ++i)
    store_value(type, kv, (int64_t)table[i / MLA_DIM] * MLA_DIM + i % MLA_DIM, keys.values[i]);
  if (type != TS_BF16) {
    scale_tensor(&queries, random_factor(t, 1), q_scale);
    scale_tensor(&keys, t->quirk == QUIRK_UNSCALED_V ? 1 : random_factor(t, 1), kv_scale);
  }
  if (!trial_launch(t, why)) return false;
  const bool causal = kernel_fact(c->kernel, "causal") && t->quirk != QUIRK_NOT_CAUSAL;
  const attention_problem p = {
      s,           MLA_DIM,     MLA_V_DIM, MLA_DIM, NULL,   causal, queries.values,
      keys.values, keys.values, type,      TS_F32,  TS_F32, 0};
  judge_attention(t, &p, merge_splits(t, &s, splits, parts, lse), NULL);
  return true;
}
