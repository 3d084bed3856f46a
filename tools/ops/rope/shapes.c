// Problem lines of rope that are made for one instance.
#include "runtime/core/arithmetic.h"
#include "tools/harness/numbers.h"
#include "tools/ops/single_pass/trial.h"

enum { LARGEST_DIM = 576, CHUNK = 16, HARD_TOKENS = 10 };

typedef struct sketch {
  int64_t tokens, heads, kv_heads, dim, rotary;
  const char *rest;
} sketch;

static bool has_fp8_cache(const ts_rope_row *row) {
  return strcmp(row->kv, row->dtype) != 0;
}

static buffer line_of(const ts_rope_row *row, sketch s) {
  buffer line = {0};
  buffer_printf(&line,
                "rope tokens=%lld heads=%lld kv_heads=%lld dim=%lld rotary=%lld dtype=%s%s %s",
                (long long)s.tokens, (long long)s.heads, (long long)s.kv_heads, (long long)s.dim,
                (long long)s.rotary, row->dtype, has_fp8_cache(row) ? " kv=fp8" : "", s.rest);
  return line;
}

bool rope_edge_shapes(device *dev, const ts_instance *instance, shape_list *shapes, failure *why) {
  const ts_rope_row *row = &instance->row.rope;
  const int64_t unit = 2 * (int64_t)row->vector, full = least(row->dim, LARGEST_DIM),
                bundle = row->bundle;
  const int64_t shorter = full > unit ? full - (row->vector > 1 ? unit : 1) : full;
  const int64_t part = (shorter / unit + 1) / 2 * unit, chunked = full / CHUNK * CHUNK;
  const int64_t block = instance->threads / row->lanes;
  const int64_t longer = least(2 * full + unit, LARGEST_DIM);
  const bool is_fp8 = has_fp8_cache(row);
  const sketch sketches[] = {
      {1, 1, 1, unit, unit, ""},
      {block + 1, bundle, 1, full, full, "qk_norm=1 page=16 positions=i64"},
      {HARD_TOKENS, bundle + 1, 2, shorter, part,
       "qk_norm=1 weight_offset=1 page=3 qkv=apart k_out=1"},
      {HARD_TOKENS, 2, bundle + 1, shorter, part, "pairs=adjacent in_place=1 k_out=1 layout=bhsd"},
      {block + 3, 1, bundle + 1, chunked, unit, "page=4 kv_layout=chunked slots=i64"},
      {3, 3, 2, full, 0, "qk_norm=1 weights=0 cache=k page=1"},
      {5, 2, 2, full, full, is_fp8 ? "kv_scale=head slots=none" : "cache=none positions=none"},
      {0, 1, 1, full, full, ""},
  };
  bool ok = true;
  for (size_t i = 0; ok && i < sizeof sketches / sizeof *sketches; ++i) {
    if (!sketches[i].dim) continue; // too short for a chunk
    buffer line = line_of(row, sketches[i]);
    if (i >= 2 && i <= 4) buffer_printf(&line, " gap=%d offset=%d", row->vector, row->vector);
    if (i == 3) buffer_printf(&line, " table_type=%s v_dim=%lld", row->dtype, (long long)longer);
    ok = pass_add_shape(dev, instance, &line, shapes, why);
  }
  return ok;
}

static int64_t below(uint64_t seed, const char *key, int64_t count) {
  return (int64_t)(mix_text(seed, key) % (uint64_t)count);
}

// One of the words between bars.
static void choose(buffer *line, uint64_t seed, const char *key, const char *words) {
  int64_t count = 1;
  for (const char *at = words; *at; ++at)
    count += *at == '|';
  for (int64_t skipped = below(seed, key, count); skipped; --skipped)
    words += strcspn(words, "|") + 1;
  buffer_printf(line, " %s=%.*s", key, (int)strcspn(words, "|"), words);
}

bool rope_random_shape(device *dev, const ts_instance *instance, uint64_t seed, shape_list *shapes,
                       failure *why) {
  const ts_rope_row *row = &instance->row.rope;
  const int64_t unit = 2 * (int64_t)row->vector, step = row->vector > 1 ? unit : 1;
  const int64_t dim =
      unit + step * below(seed, "dim", (least(row->dim, LARGEST_DIM) - unit) / step + 1);
  const int64_t rotary = unit * (1 + below(seed, "rotary", dim / unit));
  buffer line = line_of(row, (sketch){1 + below(seed, "tokens", 20), 1 + below(seed, "heads", 9),
                                      1 + below(seed, "kv_heads", 5), dim, rotary, ""});
  const int64_t longest = least(3 * (int64_t)row->dim, LARGEST_DIM);
  const int64_t v_dim = step * (1 + below(seed, "v_dim", longest / step));
  buffer_printf(&line, " v_dim=%lld gap=%d offset=%d", (long long)v_dim,
                row->vector * (int)below(seed, "gap", 3),
                row->vector * (int)below(seed, "offset", 2));
  if (below(seed, "table_type", 2)) buffer_printf(&line, " table_type=%s", row->dtype);
  if (has_fp8_cache(row)) choose(&line, seed, "kv_scale", "one|head|none");
  if (dim % CHUNK == 0 && below(seed, "kv_layout", 2))
    buffer_printf(&line, " kv_layout=chunked");
  else
    choose(&line, seed, "layout", "bshd|bhsd");
  choose(&line, seed, "pairs", "halves|adjacent");
  choose(&line, seed, "qk_norm", "0|0|1|1 weights=0|1 weight_offset=1 epsilon=0.25");
  choose(&line, seed, "page", "0|1|5|16");
  choose(&line, seed, "positions", "i32|i64|none");
  choose(&line, seed, "slots", "i32|i64|none");
  choose(&line, seed, "qkv", "fused|apart");
  choose(&line, seed, "in_place", "0|1");
  choose(&line, seed, "k_out", "0|1");
  return pass_add_shape(dev, instance, &line, shapes, why);
}

void rope_whole_tile(buffer *line, const ts_set *set, const ts_instance *instance, int steps) {
  (void)set, (void)steps;
  const ts_rope_row *row = &instance->row.rope;
  const int64_t dim = least(row->dim, LARGEST_DIM);
  buffer own = line_of(row, (sketch){instance->threads / row->lanes, row->bundle, row->bundle, dim,
                                     dim, "slots=none"});
  buffer_printf(line, "%s", own.data);
  buffer_free(&own);
}
