// Problem lines of route that are made for one instance.
#include "runtime/core/arithmetic.h"
#include "tools/harness/numbers.h"
#include "tools/ops/single_pass/trial.h"

enum { HARD_TOKENS = 9 };

// The instance and the other sizes lower `groups` and `topk` to what they allow.
typedef struct sketch {
  int64_t tokens, groups, top_groups, topk;
  int64_t spare_runs; // that each group has fewer than its lanes hold
  bool has_gaps;
  const char *rest;
} sketch;

static void write_line(buffer *line, const ts_route_row *row, sketch s) {
  const int64_t groups = least(s.groups, row->lanes);
  const int64_t top_groups = least(s.top_groups, (groups + 1) / 2);
  int64_t lanes = row->lanes;
  while (lanes * groups > row->lanes)
    lanes /= 2;
  const int64_t runs = lanes * row->held / row->vector;
  const int64_t size = (runs - s.spare_runs % runs) * row->vector;
  const int64_t experts = groups * size;
  buffer_printf(line, "route tokens=%lld experts=%lld topk=%lld dtype=%s %s", (long long)s.tokens,
                (long long)experts, (long long)least(least(s.topk, row->topk), top_groups * size),
                row->dtype, s.rest);
  if (groups > 1)
    buffer_printf(line, " groups=%lld top_groups=%lld group_score=%s", (long long)groups,
                  (long long)top_groups, size == 1 || s.tokens % 2 == 0 ? "max" : "top2");
  if (s.has_gaps) buffer_printf(line, " gap=%d offset=%d", row->vector, row->vector);
}

static bool add_shape(device *dev, const ts_instance *instance, sketch s, shape_list *shapes,
                      failure *why) {
  buffer line = {0};
  write_line(&line, &instance->row.route, s);
  return pass_add_shape(dev, instance, &line, shapes, why);
}

bool route_edge_shapes(device *dev, const ts_instance *instance, shape_list *shapes, failure *why) {
  const ts_route_row *row = &instance->row.route;
  const int64_t block = instance->threads / row->lanes, runs = row->lanes * row->held / row->vector;
  const sketch sketches[] = {
      {1, 1, 1, row->topk, runs - 1, false, ""},
      {block + 1, 1, 1, row->topk, 0, false, ""},
      {HARD_TOKENS, 1, 1, 3, 1, true, "renormalise=0 factor=2.5"},
      {HARD_TOKENS, 1, 1, 1, runs / 2, false, "score=sigmoid renormalise=0"},
      {HARD_TOKENS, 1, 1, 5, 1, true, "bias=1"},
      {HARD_TOKENS, 8, 4, 8, 0, false, "score=sigmoid bias=1 factor=2.5"},
      {HARD_TOKENS + 1, 3, 2, 6, 1, true, "renormalise=0"},
      {0, 1, 1, 1, 0, false, ""},
  };
  bool ok = true;
  for (size_t i = 0; ok && i < sizeof sketches / sizeof *sketches; ++i)
    ok = add_shape(dev, instance, sketches[i], shapes, why);
  return ok;
}

bool route_random_shape(device *dev, const ts_instance *instance, uint64_t seed, shape_list *shapes,
                        failure *why) {
  static const char *const options[] = {
      "",       "renormalise=0",        "score=sigmoid",        "score=sigmoid renormalise=0",
      "bias=1", "bias=1 renormalise=0", "bias=1 score=sigmoid", "bias=1 score=sigmoid factor=0.3"};
  const int64_t groups = mix_bits(seed, 0) % 2 ? 1 : 2 + (int64_t)(mix_bits(seed, 1) % 31);
  const sketch s = {.tokens = 1 + (int64_t)(mix_bits(seed, 2) % 40),
                    .groups = groups,
                    .top_groups = 1 + (int64_t)(mix_bits(seed, 3) % (uint64_t)groups),
                    .topk = 1 + (int64_t)(mix_bits(seed, 4) % (uint64_t)instance->row.route.topk),
                    .spare_runs = (int64_t)(mix_bits(seed, 5) % 1024),
                    .has_gaps = mix_bits(seed, 6) % 2,
                    .rest = options[mix_bits(seed, 7) % (sizeof options / sizeof *options)]};
  return add_shape(dev, instance, s, shapes, why);
}

void route_whole_tile(buffer *line, const ts_set *set, const ts_instance *instance, int steps) {
  (void)set, (void)steps;
  const ts_route_row *row = &instance->row.route;
  write_line(line, row, (sketch){instance->threads / row->lanes, 1, 1, row->topk, 0, false, ""});
}
