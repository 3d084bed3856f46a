// Problems of attention made for one instance: around the edges of its tile, or at random.

#include "runtime/core/arithmetic.h"
#include "runtime/core/kernel_args.h"
#include "runtime/ops/attention/attention.h"
#include "tools/harness/numbers.h"
#include "tools/harness/operator_tools.h"

enum { MOST_SEQUENCES = 4 };
#define FAR_BYTES (INT64_C(9) << 29)

// A shape before it is fitted to an instance.
typedef struct outline {
  const char *keys; // those that every instance takes as they stand, or NULL
  int64_t kv_heads, group;
  int64_t sequences; // that the lengths list; 0 counts as 1
  int64_t q_lens[MOST_SEQUENCES], kv_lens[MOST_SEQUENCES];
  int64_t window, window_right, chunk; // 0 leaves each out
  int64_t page;                        // where the instance serves pages
  bool listed, invariant;              // page_index=csr and invariant=1, where it has them
  const char *cache;                   // where it has none, or NULL
  int64_t narrower, v_narrower;        // vectors by which dim and v_dim are short of the most
  int64_t gap;                         // vectors between rows, and before the first
  bool far;                            // the cache passes 4 GiB
  uint64_t variant; // picks among the scores that the instance leaves to run time
} outline;

#define COUNT(array) (sizeof(array) / sizeof *(array))

static bool has_fp8_cache(const ts_attention_row *row) {
  return strcmp(row->kv, row->dtype) != 0;
}

static void write_traits(buffer *line, const ts_attention_row *row, uint64_t variant) {
  static const struct {
    const char *scores, *keys;
  } forms[] = {{"plain", ""},
               {"bias", " bias=full"},
               {"alibi", " bias=alibi"},
               {"softcap", " softcap=5"},
               {"", " softcap=30 bias=alibi"},
               {"", " softcap=8 bias=full"}};
  size_t form = variant % COUNT(forms);
  for (size_t i = 0; i < COUNT(forms); ++i)
    if (strcmp(row->scores, forms[i].scores) == 0) form = i;
  buffer_printf(line, "attention dtype=%s kv=%s%s", row->dtype, row->kv, forms[form].keys);
  static const char *const sharers[] = {"none", "none", "heads", "none", "batch", "both", "none"};
  if (strstr(forms[form].keys, "bias=full"))
    buffer_printf(line, " bias_shared=%s", sharers[variant % COUNT(sharers)]);
  if (has_fp8_cache(row) && variant % 5 == 4) buffer_printf(line, " kv_scale=0");
}

void attention_whole_tile(buffer *line, const ts_set *set, const ts_instance *instance, int steps) {
  (void)set;
  const ts_attention_row *row = &instance->row.attention;
  write_traits(line, row, 0);
  buffer_printf(line, " q_len=%d kv_len=%d dim=%d v_dim=%d %s latent=%d%s", row->tile_q,
                steps * row->tile_kv, row->dim, row->v_dim, row->widens ? "" : "split_kv=1",
                row->latent, row->chunked == TS_ONLY_CHUNKED ? " page=16 kv_layout=chunked" : "");
}

static void write_lengths(buffer *line, const char *key, const int64_t *lengths, int64_t count) {
  buffer_printf(line, " %s=%lld", key, (long long)lengths[0]);
  for (int64_t i = 1; i < count; ++i)
    buffer_printf(line, ",%lld", (long long)lengths[i]);
}

// What the instance allows of its cache, in turn.
typedef struct cache_form {
  int64_t page;
  bool latent, chunked, holes;
} cache_form;

static cache_form cache_of(const ts_attention_row *row, const outline *s) {
  // Where tensor maps bring pages, a contiguous cache takes another path.
  const bool has_boxes = row->widens || (row->boxed && s->page % 8 == 0 && !s->window && !s->chunk);
  cache_form form = {.page = row->paged || (has_boxes && s->variant % 3 != 2) ? s->page : 0};
  if (row->chunked == TS_ONLY_CHUNKED) form.page = (greatest(s->page, 1) + 7) / 8 * 8;
  form.chunked = row->chunked == TS_ONLY_CHUNKED || (row->chunked && form.page && s->variant % 2);
  form.latent = row->latent || (!form.chunked && s->variant % 8 == 4);
  form.holes = row->holes && form.page && s->variant % 4 != 1;
  return form;
}

// Widths, strides and offsets keep to multiples of `vector`.
static void write_outline(buffer *line, const ts_attention_row *row, const outline *s,
                          int64_t vector) {
  write_traits(line, row, s->variant);
  write_lengths(line, "q_len", s->q_lens, s->sequences);
  write_lengths(line, "kv_len", s->kv_lens, s->sequences);
  const int64_t kv_heads = greatest(s->kv_heads, 1), heads = kv_heads * greatest(s->group, 1);
  const int64_t gap = s->gap * vector;
  // Far ones are equally wide, or the wider of K and V would take many times 4 GiB.
  const int64_t narrowest = row->dim < row->v_dim ? row->dim : row->v_dim;
  const cache_form form = cache_of(row, s);
  const int64_t run = form.chunked ? TS_CHUNKED_RUN_BYTES / (has_fp8_cache(row) ? 1 : 2) : 1;
  const int64_t width = greatest((s->far ? narrowest : row->dim) - s->narrower * vector, vector);
  const int64_t dim = greatest(width / run, 1) * run;
  int64_t v_dim = greatest((s->far ? narrowest : row->v_dim) - s->v_narrower * vector, vector);
  if (form.latent && v_dim > dim) v_dim = dim;
  buffer_printf(line, " heads=%lld kv_heads=%lld dim=%lld v_dim=%lld gap=%lld offset=%lld %s",
                (long long)heads, (long long)kv_heads, (long long)dim, (long long)v_dim,
                (long long)gap, (long long)gap, s->keys ? s->keys : "");
  char *const unsplit = row->widens ? strstr(line->data, "split_kv=1") : NULL;
  if (unsplit) memset(unsplit, ' ', strlen("split_kv=1")); // which would rule out its workspace
  buffer_printf(line, " chunk=%lld invariant=%d latent=%d holes=%d%s", (long long)s->chunk,
                s->invariant && row->invariant, form.latent, form.holes,
                form.chunked ? " kv_layout=chunked" : "");
  if (s->window) buffer_printf(line, " window=%lld", (long long)s->window);
  if (s->window_right) buffer_printf(line, " window_right=%lld", (long long)s->window_right);
  if (form.page)
    buffer_printf(line, " page=%lld%s", (long long)form.page, s->listed ? " page_index=csr" : "");
  if (s->cache && (!form.page || (s->listed && strcmp(s->cache, "spaced") == 0)))
    buffer_printf(line, " cache=%s", s->cache);
  if (!s->far) return;
  const int64_t tokens = FAR_BYTES / narrowest / (has_fp8_cache(row) ? 1 : 2);
  if (form.page)
    buffer_printf(line, " pages=%lld", (long long)(tokens / form.page));
  else
    buffer_printf(line, " max_kv_len=%lld", (long long)tokens);
}

// The least aligned form that the instance accepts is the hardest for it.
static bool add_outline(device *dev, const ts_instance *instance, const outline *s,
                        shape_list *shapes, failure *why) {
  static const int64_t vectors[] = {1, TS_ATTENTION_VECTOR, 2 * (int64_t)TS_ATTENTION_VECTOR};
  problem_list *list = &shapes->problems;
  // One that takes any rows has another way for aligned ones.
  const bool aligned_turn = instance->row.attention.unaligned && mix_bits(s->variant, 0) % 3 == 0;
  for (size_t i = aligned_turn; i < COUNT(vectors); ++i) {
    buffer line = {0};
    write_outline(&line, &instance->row.attention, s, vectors[i]);
    const bool read = problem_list_add_pruned(list, line.data, "", &dev->one_target, why);
    buffer_free(&line);
    if (!read) return false;
    ts_selection selection;
    const problem *item = list->items[list->count - 1];
    if (problem_select(item, dev->context, instance->name, &selection) == TS_OK) return true;
    problem_list_drop_last(list);
  }
  ++shapes->refused;
  return true;
}

// The simulator's time goes by a block's steps, so each shape tries many things in few of them.
bool attention_edge_shapes(device *dev, const ts_instance *instance, shape_list *shapes,
                           failure *why) {
  const ts_attention_row *row = &instance->row.attention;
  const int64_t m = row->tile_q, n = row->tile_kv;
  // clang-format off
  const outline outlines[] = {
      // A whole tile, through the unmasked loop and round the ring of stages.
      {"lse=1 split_kv=1", .q_lens = {m}, .kv_lens = {5 * n}},
      // A second tile, groups that straddle tiles, the diagonal, and rows that see no key.
      {"mask=causal lse=1 split_kv=1 layout=bhsd", .group = 3, .q_lens = {m / 3 + 1},
       .kv_lens = {greatest(m / 3 - 2, 1)}, .gap = 1, .narrower = 1, .v_narrower = 3},
      // Packed sequences, also without keys or queries, and NaN after each.
      {"mask=causal sink=1 lse=1 split_kv=1 head_values=sequence", .group = 2, .sequences = 4,
       .q_lens = {3, 0, 2, 1}, .kv_lens = {n + 1, 5, 0, n - 1}, .page = 16, .cache = "spaced"},
      // A window that skips the first step and cuts the next, split into more parts than it has.
      {"mask=causal sink=1 lse=1 split_kv=3", .group = 7, .q_lens = {1}, .kv_lens = {3 * n + 2},
       .window = n + 5, .page = 5, .cache = "padded", .v_narrower = 1},
      // The other alignment, a window on both sides, and every stride.
      {"mask=causal_top batch=2 out=f32 softmax_scale=0.05 split_kv=1", .kv_heads = 2,
       .q_lens = {9}, .kv_lens = {11}, .window = 4, .window_right = 3, .page = 1, .gap = 2},
      // Masked steps, then whole ones, then masked ones again.
      {"mask=causal split_kv=1", .group = 4, .q_lens = {greatest(m / 4, 1)},
       .kv_lens = {5 * n + 3}, .window = 3 * n + m / 4, .page = 16},
      // Loops too short to fill the ring of stages, and a split that is left without keys.
      {"lse=1 split_kv=2", .sequences = 3, .q_lens = {2, 1, 1}, .kv_lens = {n, 6 * n, 3 * n + 1},
       .page = 2 * n, .listed = true},
      {"split_kv=1", .sequences = 2, .q_lens = {1, 1}, .kv_lens = {2, 33}, .page = 32,
       .cache = "padded", .far = true},
      {"lse=1", .q_lens = {3}, .kv_lens = {0}},
      // Queries on both sides of a chunk's edge, whose steps must not move with their company.
      {"mask=causal lse=1 split_kv=1", .sequences = 2, .q_lens = {7, 1},
       .kv_lens = {4 * n + 9, 3}, .window = n + 9, .chunk = 2 * n + 3, .page = 1, .listed = true,
       .invariant = true},
  };
  // A GPU has time for many tiles and long loops.
  const outline large_outlines[] = {
      {"mask=causal lse=1 batch=3 split_kv=1", .kv_heads = 3, .group = 2, .q_lens = {5 * m + 1},
       .kv_lens = {5 * m + 3 * n + 7}, .page = 16},
      {"window=700 window_right=300 sink=1", .kv_heads = 2, .sequences = 3,
       .q_lens = {3 * m - 1, 1, 2 * m}, .kv_lens = {19 * n + 1, 7 * n, 2 * n - 1}, .page = 256},
      {"lse=1 split_kv=7 max_kv_len=9000", .kv_heads = 4, .group = 8, .sequences = 4,
       .q_lens = {1, 2, 1, 1}, .kv_lens = {8191, 0, 3, 2049}, .page = 48, .cache = "padded"},
      {"mask=causal lse=1", .kv_heads = 2, .group = 3, .sequences = 3, .q_lens = {2 * m + 3, 1, 9},
       .kv_lens = {11 * n + 5, 700, 9}, .window = 7 * n + 1, .page = 16, .invariant = true},
  };
  // More tiles than the device has blocks: with a ragged step, without keys, and without rows.
  const outline many_tiles[] = {
      {"lse=1 split_kv=1", .kv_heads = 1400, .q_lens = {2}, .kv_lens = {n + 3}, .page = 16,
       .cache = "padded", .narrower = 32, .v_narrower = 32},
      {"mask=causal lse=1 batch=3 split_kv=1", .kv_heads = 67, .q_lens = {2 * m + 5},
       .kv_lens = {m}, .narrower = 32, .v_narrower = 32},
      {"max_q_len=400 split_kv=4", .kv_heads = 70, .q_lens = {3}, .kv_lens = {3 * n - 1},
       .page = 16, .cache = "spaced"},
      // Blocks claim them, and the last warpgroup has no rows.
      {"mask=causal split_kv=2", .kv_heads = 60, .group = 2, .sequences = 4,
       .q_lens = {1, m / 2 + 3, 0, 5}, .kv_lens = {6 * n + 1, m, 7, 2}, .page = 8},
      {"mask=causal split_kv=2", .kv_heads = 50, .group = 3, .sequences = 3,
       .q_lens = {m / 3 + 2, 1, 7}, .kv_lens = {m / 3 + 2, 5 * n - 9, 0}, .page = 24, .v_narrower = 1},
  };
  // Decodes that get a kernel of their own, split and whole, beside a chunk.
  const outline mixed[] = {
      {"mask=causal lse=1 sink=1 split_kv=2", .group = 3, .sequences = 4, .q_lens = {1, 30, 7, 1},
       .kv_lens = {6 * n + 1, 2 * n, 9, 3}, .page = 16},
  };
  // clang-format on
  const struct {
    const outline *outlines;
    size_t count;
  } lists[] = {{outlines, COUNT(outlines)},
               {large_outlines, dev->simulated ? 0 : COUNT(large_outlines)},
               {many_tiles, row->persistent ? COUNT(many_tiles) : 0},
               {mixed, row->decode_threads ? COUNT(mixed) : 0}};
  uint64_t variant = 0;
  for (size_t list = 0; list < COUNT(lists); ++list) {
    for (size_t i = 0; i < lists[list].count; ++i) {
      outline s = lists[list].outlines[i];
      s.variant = variant++;
      if (!add_outline(dev, instance, &s, shapes, why)) return false;
    }
  }
  return true;
}

static int64_t draw_below(uint64_t *state, int64_t limit) {
  *state = mix_bits(*state, 0);
  return (int64_t)(*state % (uint64_t)limit);
}

// Tiny, within two of a whole number of tiles, or anything.
static int64_t draw_length(uint64_t *state, int64_t tile, int64_t most_tiles) {
  const int64_t manner = draw_below(state, 8);
  if (manner < 2) return draw_below(state, 16) ? 1 + draw_below(state, 4) : 0;
  if (manner < 5) return 1 + draw_below(state, tile * most_tiles);
  const int64_t tiles = 1 + draw_below(state, most_tiles);
  return greatest(tiles * tile + draw_below(state, 5) - 2, 1);
}

static void draw_keys(uint64_t *state, const ts_attention_row *row, int64_t sequences,
                      buffer *keys) {
  static const char *const choices[][6] = {
      {"", "", "mask=causal", "mask=causal", "mask=causal", "mask=causal_top"},
      {"", "", "", "", "sink=1", "sink=1"},
      {"", "", "lse=1", "lse=1", "lse=1", "lse=1"},
      {"", "", "", "", "", "out=f32"},
      {"", "", "", "", "softmax_scale=0.04", "softmax_scale=1"},
      {"", "", "", "layout=bhsd", "layout=bhsd", "layout=bhsd"},
      {"", "", "", "", "head_values=sequence", "head_values=one"},
      {"", "split_kv=1", "split_kv=1", "split_kv=2", "split_kv=3", "split_kv=8"},
  };
  for (size_t i = 0; i < COUNT(choices); ++i)
    buffer_printf(keys, "%s ", choices[i][draw_below(state, COUNT(choices[i]))]);
  if (sequences == 1 && !draw_below(state, 3)) buffer_printf(keys, "batch=2 ");
  // The host's maxima may be far above the lengths on the device, or cut them short.
  if (!draw_below(state, 6))
    buffer_printf(keys, "max_q_len=%lld ", (long long)draw_length(state, row->tile_q, 3));
  if (!draw_below(state, 4))
    buffer_printf(keys, "max_kv_len=%lld ", (long long)draw_length(state, row->tile_kv, 12));
}

bool attention_random_shape(device *dev, const ts_instance *instance, uint64_t seed,
                            shape_list *shapes, failure *why) {
  static const int64_t groups[] = {1, 1, 1, 2, 3, 4, 7, 8, 16, 40};
  static const int64_t pages[] = {0, 0, 0, 1, 3, 16, 16, 24, 64, 256};
  static const char *const caches[] = {NULL, NULL, "padded", "spaced"};
  const ts_attention_row *row = &instance->row.attention;
  outline s = {0};
  s.kv_heads = 1 + draw_below(&seed, 2);
  s.group = groups[draw_below(&seed, COUNT(groups))];
  s.sequences = draw_below(&seed, 2) ? 1 : 2 + draw_below(&seed, MOST_SEQUENCES - 1);
  for (int64_t i = 0; i < s.sequences; ++i) {
    s.q_lens[i] = draw_length(&seed, greatest(row->tile_q / s.group, 1), s.sequences > 1 ? 2 : 3);
    s.kv_lens[i] = draw_length(&seed, row->tile_kv, s.sequences > 1 ? 4 : 7);
  }
  s.window = draw_below(&seed, 3) ? 0 : draw_length(&seed, row->tile_kv, 4);
  s.window_right = draw_below(&seed, 5) ? 0 : draw_length(&seed, row->tile_kv, 2);
  s.page = pages[draw_below(&seed, COUNT(pages))];
  s.cache = caches[draw_below(&seed, COUNT(caches))];
  // An unaligned instance narrows by elements, so it needs more of them to reach every width.
  const int64_t vector = row->unaligned ? 1 : TS_ATTENTION_VECTOR;
  s.narrower = draw_below(&seed, 2) ? 0 : draw_below(&seed, greatest(row->dim / vector, 1));
  s.v_narrower = draw_below(&seed, 2) ? 0 : draw_below(&seed, greatest(row->v_dim / vector, 1));
  s.gap = draw_below(&seed, 2) ? 0 : 1 + draw_below(&seed, 3);
  s.variant = (uint64_t)draw_below(&seed, 1 << 20);
  buffer keys = {0};
  draw_keys(&seed, row, s.sequences, &keys);
  s.chunk = draw_below(&seed, 5) ? 0 : draw_length(&seed, row->tile_kv, 3);
  s.listed = !draw_below(&seed, 3);
  s.invariant =
      !draw_below(&seed, 2) && (strstr(keys.data, "split_kv=1") || !strstr(keys.data, "split_kv"));
  s.keys = keys.data;
  const bool made = add_outline(dev, instance, &s, shapes, why);
  buffer_free(&keys);
  return made;
}
