// Mixture-of-experts problems made for one instance: around the edges of its tiles, or at random.
#include "gen/ops/moe/problem.h"
#include "runtime/core/arithmetic.h"
#include "runtime/core/names.h"
#include "tools/harness/dice.h"
#include "tools/harness/numbers.h"
#include "tools/harness/operator_tools.h"
#include "tools/ops/gemm/gate.h"
#include "tools/ops/gemm/weights.h"

enum {
  WIDEST_VECTOR = 16,
  WIDEST_UNIT = 128,
  FUSED_UNIT = 64,
  DEEPEST_PROFILE = 2048,
  SCALE_BLOCK = TS_SCALE_BLOCK_SIZE
};

// A shape before it is fitted to an instance. `variant` picks among what the instance leaves to
// run time.
typedef struct sketch {
  int64_t tokens, hidden, inter, experts, topk;
  moe_routing routing;
  moe_scope scope;
  int64_t global_experts, split_k;
  int64_t blocks; // for the parts: M tiles in a block of sorted rows, less one
  int64_t gap;    // vectors of padding after each row and each expert, and before the first
  bool atomic, quantised, invariant;
  uint64_t variant;
} sketch;

// How far a sketch gives way to the instance.
typedef struct concession {
  int64_t unit; // widths are multiples of it
  bool plain;   // the default group, and blocks of one tile
} concession;

#define PICK(choices, index) ((choices)[(index) % (sizeof(choices) / sizeof *(choices))])

static int64_t round_up(int64_t value, int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

static bool is(const char *trait, const char *value) {
  return strcmp(trait, value) == 0;
}

static const char *or_else(const char *trait, const char *choice) {
  return is(trait, "any") ? choice : trait;
}

static void write_types(buffer *line, const ts_moe_row *row, const sketch *s, concession c) {
  const int64_t groups[] = {128, 32, 64, 256, greatest(s->hidden, s->inter) + WIDEST_UNIT};
  const bool narrow = ts_type_bytes(ts_type_named(row->dtype)) == 1;
  const char *x_type = or_else(row->x_type, !narrow              ? row->dtype
                                            : s->variant / 2 % 2 ? "f16"
                                                                 : "bf16");
  buffer_printf(line, " dtype=%s x_type=%s out=%s weights=%s scale=%s", row->dtype, x_type,
                or_else(row->out, s->variant % 3 == 2 ? "f32" : x_type), row->weights,
                is(row->scale, "row") && s->variant % 4 == 3 ? "tensor" : row->scale);
  if (is(row->weights, "int4") && !c.plain)
    buffer_printf(line, " group=%lld", (long long)PICK(groups, s->variant));
  if (is(row->weights, "int4"))
    buffer_printf(line, " zeros=%d act_order=%d", row->gate_up.zeros,
                  !c.plain && s->variant % 3 == 1);
  const ts_weights weights = ts_weights_named(row->weights);
  if (ts_weight_formats[weights].has_mx_order && !c.plain) {
    const ts_order order =
        some_order(ts_type_named(row->dtype), weights, row->gate_up.box_b, s->variant);
    buffer_printf(line, " weight_order=%s", ts_weight_order_of(order).name);
  }
  if (is(row->scale, "block") && s->variant % 4 == 0 && s->variant)
    buffer_printf(line, " scale_type=e8m0");
  if (narrow) buffer_printf(line, " quantised=%d scale_gap=%lld", s->quantised, (long long)s->gap);
}

static void write_choices(buffer *line, const ts_set *set, const ts_moe_row *row, const sketch *s) {
  const char *act = or_else(row->act, some_activation(s->variant, row->gated));
  buffer_printf(line, " act=%s gated=%d bias=%d weight_on=%s form=%s reduce=%s", act, row->gated,
                row->takes_bias && s->variant % 4 != 1, s->variant % 3 == 1 ? "input" : "output",
                row->form, or_else(row->reduce, s->atomic ? "atomic" : "ordered"));
  if (takes_limit(set, act, s->variant % 4 == 3))
    buffer_printf(line, " limit=1.5"); // low enough to bite
  if (s->invariant && !is(row->reduce, "atomic")) buffer_printf(line, " invariant=1");
  if (s->split_k) buffer_printf(line, " split_k=%lld", (long long)s->split_k);
}

static void write_problem(buffer *line, const ts_set *set, const ts_instance *instance, sketch s,
                          concession c) {
  buffer_printf(line, "moe tokens=%lld experts=%lld topk=%lld global_experts=%lld routing=%s",
                (long long)s.tokens, (long long)s.experts, (long long)s.topk,
                (long long)s.global_experts,
                ts_key_named(&ts_moe_schema, "", "routing")->words[s.routing]);
  if (s.scope != MOE_LAYER)
    buffer_printf(line, " part=%s block_size=%lld", s.scope == MOE_PARTS ? "parts" : "sort",
                  instance->row.moe.gate_up.tile_m * (c.plain ? 1 : 1 + (long long)s.blocks));
  if (s.scope == MOE_SORT_ONLY) return;
  const int64_t unit =
      greatest(c.unit, ts_is_mx(ts_type_named(instance->row.moe.dtype)) ? TS_MX_BLOCK : 1);
  const long long hidden = round_up(s.hidden, unit), inter = round_up(s.inter, unit);
  const long long gap = s.gap * (c.unit == 1 ? 1 : WIDEST_VECTOR);
  buffer_printf(line, " hidden=%lld inter=%lld ldx=%lld ldo=%lld expert_gap=%lld offset=%lld",
                hidden, inter, hidden + gap, hidden + 2 * gap, gap, gap);
  if (s.scope == MOE_PARTS) buffer_printf(line, " ldi=%lld", inter + gap);
  write_types(line, &instance->row.moe, &s, c);
  write_choices(line, set, &instance->row.moe, &s);
}

void moe_whole_tile(buffer *line, const ts_set *set, const ts_instance *instance, int k_tiles) {
  const ts_moe_row *row = &instance->row.moe;
  // The work grows with both depths, and must stay within what is simulated.
  const int64_t deepest_tile =
      greatest(tile_depth(&row->gate_up), is(row->form, "fused") ? 0 : tile_depth(&row->down));
  while (k_tiles > 1 && k_tiles * deepest_tile > DEEPEST_PROFILE)
    k_tiles /= 2;
  const int64_t down_k = tile_depth(&row->down) * (is(row->form, "fused") ? 1 : k_tiles);
  const sketch s = {.tokens = row->gate_up.tile_m,
                    .hidden =
                        round_up((int64_t)k_tiles * tile_depth(&row->gate_up), row->down.tile_n),
                    .inter = round_up(down_k, row->gate_up.tile_n),
                    .experts = 1,
                    .topk = 1,
                    .split_k = 1};
  write_problem(line, set, instance, s,
                (concession){is(row->form, "fused") ? FUSED_UNIT : 1, true});
}

// The least aligned form that the instance accepts is the hardest for it.
static bool add_sketch(device *dev, const ts_instance *instance, sketch s, shape_list *shapes,
                       failure *why) {
  if (is(instance->row.moe.form, "fused")) { // it has neither parts nor splits
    if (s.scope == MOE_PARTS) s.scope = MOE_LAYER;
    s.split_k = 0;
  }
  problem_list *list = &shapes->problems;
  for (int64_t unit = 1; unit <= WIDEST_UNIT; unit = greatest(8, 2 * unit))
    for (int plain = 0; plain <= 1; ++plain) {
      buffer line = {0};
      write_problem(&line, &dev->one_target, instance, s, (concession){unit, plain});
      const bool read = problem_list_add_pruned(list, line.data, "", &dev->one_target, why);
      buffer_free(&line);
      if (!read) return false;
      ts_selection selection;
      const problem *added = list->items[list->count - 1];
      if (problem_select(added, dev->context, instance->name, &selection) == TS_OK) return true;
      problem_list_drop_last(list);
    }
  ++shapes->refused;
  return true;
}

static bool add_sketches(device *dev, const ts_instance *instance, const sketch *sketches,
                         size_t count, shape_list *shapes, failure *why) {
  for (size_t i = 0; i < count; ++i) {
    sketch s = sketches[i];
    s.variant = i;
    if (!add_sketch(dev, instance, s, shapes, why)) return false;
  }
  return true;
}

// What would take too long on the simulator.
static bool add_large_shapes(device *dev, const ts_instance *instance, shape_list *shapes,
                             failure *why) {
  const ts_moe_row *row = &instance->row.moe;
  const int64_t m = row->gate_up.tile_m;
  // Every block of a persistent grid takes at least two tiles.
  const int64_t blocks = ts_compute_units(dev->context) * greatest(1, instance->blocks_per_cu);
  const sketch sketches[] = {
      {2 * m + 3, 360, 1600, 5, 2, .routing = ROUTING_SKEWED},
      {m + 1, 19 * tile_depth(&row->gate_up) + 8, 360, 6, 3, ROUTING_UNROUTED, MOE_PARTS, .gap = 1},
      {blocks * m / 4 + 1, 96, 96, 64, 8, .routing = ROUTING_UNIFORM},
      {5 * m, 256, 256, 40, 4, .routing = ROUTING_SKEWED}, // last blocks of every height
  };
  return add_sketches(dev, instance, sketches, sizeof sketches / sizeof *sketches, shapes, why);
}

// Each block costs a whole tile of both products, so every shape has few and tests several edges.
bool moe_edge_shapes(device *dev, const ts_instance *instance, shape_list *shapes, failure *why) {
  const ts_moe_row *row = &instance->row.moe;
  const int64_t m = row->gate_up.tile_m, n1 = row->gate_up.tile_n, k1 = tile_depth(&row->gate_up);
  const int64_t n2 = row->down.tile_n, k2 = tile_depth(&row->down);
  const int64_t long_inter = is(row->form, "fused") ? n1 + 1 : greatest(n1 + 1, 5 * k2 - 17);
  const sketch sketches[] = {
      {m, k1, n1, 2, 1, .routing = ROUTING_ONE},
      {m + 1, 96, 33, 3, 1, ROUTING_LAST, .gap = 1, .invariant = true},
      {3, greatest(n2 + 1, 5 * k1 - 17), 24, 1, 1, .routing = ROUTING_UNROUTED},
      {2, 17, long_inter, 2, 1, ROUTING_ONE, .gap = 2},
      {4, 40, 96, 2, 2, ROUTING_STALE, MOE_PARTS, .gap = 1},
      {2, 360, 192, 1, 1, ROUTING_UNIFORM, .split_k = 3},
      {5, 24, 2 * k2 > n1 ? n1 / 2 : 2 * k2, 2, 2, ROUTING_SKEWED, .split_k = 2, .atomic = true},
      {1, 1, 1, 1, 1, .routing = ROUTING_UNIFORM},
      {6, 9, 20, 2, 2, ROUTING_REPEATED, .global_experts = 3, .atomic = true, .quantised = true},
      {3, 8, 8, 1, 2, ROUTING_UNIFORM, MOE_PARTS, .global_experts = 2, .blocks = 1, .atomic = true},
      {2 * m + 3, n2 + 1, n1 + 1, 3, 2, .routing = ROUTING_SKEWED}, // the order of many tiles
      {7, 192, 96, 5, 3, ROUTING_UNROUTED, .gap = 1, .atomic = true},
      {3, 9 * k1 + 3, 40, 2, 1, ROUTING_LAST, MOE_PARTS, .split_k = 1},
      {5, 40, 360, 2, 2, ROUTING_STALE, MOE_PARTS, .split_k = 4, .gap = 3},
      {m - 1, 8, 8, 9, 1, ROUTING_ONE, .quantised = true},
      {1, 72, 40, 2, 3, ROUTING_UNROUTED, .global_experts = 4}, // one token is not sorted
      // Nor are a few among many experts.
      {3, 72, 40, 9, 3, ROUTING_UNROUTED, .global_experts = 11, .invariant = true},
      {1, k1 + 8, 24, 2, 2, ROUTING_REPEATED, .split_k = 2},
      {0, 64, 64, 2, 2, .routing = ROUTING_UNIFORM},
      {2 * m + 1, 0, 0, 67, 3, ROUTING_SKEWED, MOE_SORT_ONLY, .global_experts = 70},
  };
  if (!add_sketches(dev, instance, sketches, sizeof sketches / sizeof *sketches, shapes, why))
    return false;
  return dev->simulated || add_large_shapes(dev, instance, shapes, why);
}

bool moe_random_shape(device *dev, const ts_instance *instance, uint64_t seed, shape_list *shapes,
                      failure *why) {
  const ts_moe_row *row = &instance->row.moe;
  dice d = {seed, 0};
  sketch s = {0};
  s.tokens = random_size(&d, row->gate_up.tile_m, 2);
  s.hidden = random_size(&d, roll(&d, 2) ? tile_depth(&row->gate_up) : row->down.tile_n, 3);
  s.inter = random_size(&d, roll(&d, 2) ? row->gate_up.tile_n : tile_depth(&row->down), 2);
  if (is(row->scale, "block") && !roll(&d, 3)) {
    s.hidden = random_size(&d, SCALE_BLOCK, 3);
    s.inter = random_size(&d, SCALE_BLOCK, 3);
  }
  s.experts = 1 + roll(&d, 5);
  s.topk = 1 + roll(&d, s.experts < 3 ? s.experts : 3);
  s.routing = (moe_routing)roll(&d, ROUTING_KINDS);
  s.scope = roll(&d, 4) ? MOE_LAYER : MOE_PARTS;
  s.global_experts = roll(&d, 4) ? 0 : s.experts + roll(&d, 4);
  s.split_k = roll(&d, 3) ? roll(&d, 2) : 2 + roll(&d, 4);
  s.blocks = roll(&d, 2);
  s.gap = roll(&d, 2) ? 0 : 1 + roll(&d, 7);
  s.atomic = !roll(&d, 3);
  s.quantised = !roll(&d, 4);
  s.variant = (uint64_t)roll(&d, 1 << 20);
  return add_sketch(dev, instance, s, shapes, why);
}
