// Problems of gemm or flatmm made for one instance: around the edges of its tile, or at random.
#include <stdio.h>

#include "runtime/core/names.h"
#include "runtime/ops/gemm/gemm.h"
#include "runtime/weights/packing.h"
#include "tools/harness/dice.h"
#include "tools/harness/numbers.h"
#include "tools/harness/operator_tools.h"
#include "tools/ops/gemm/gate.h"
#include "tools/ops/gemm/weights.h"

enum { WIDEST_VECTOR = 16 };
// Filling more than these with deep tiles takes the simulator too long.
enum { FEW_PLACES = 24 };

// A shape before it is fitted to an instance. `variant` picks among what the instance leaves to
// run time.
typedef struct sketch {
  int64_t m, n, k, batch, split_k;
  int64_t gap; // vectors of padding after each row and each batch, and before the first
  bool atomic, in_place, shared_b, every_code, invariant;
  uint64_t variant;
} sketch;

// Elements that each operand's strides are a multiple of; also its rows' length if `whole_rows`.
typedef struct alignment {
  int64_t a, b, e;
  bool whole_rows;
  bool default_group;
} alignment;

static int64_t round_up(int64_t value, int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

static bool is_any(const char *trait) {
  return strcmp(trait, "any") == 0;
}

#define PICK(choices, index) ((choices)[(index) % (sizeof(choices) / sizeof *(choices))])

static bool is_flatmm(const ts_gemm_row *row) {
  return strcmp(row->weights, "plain") != 0;
}

static bool has_narrow_weights(const ts_gemm_row *row) {
  return is_flatmm(row) && strcmp(row->weights, "dtype") != 0;
}

static bool is_gated(const ts_gemm_row *row) {
  return strcmp(row->gated, "none") != 0;
}

static bool has_8_bits(const ts_gemm_row *row) {
  return ts_type_bytes(ts_type_named(row->dtype)) == 1;
}

static bool is_mx(const ts_gemm_row *row) {
  return ts_is_mx(ts_type_named(row->dtype));
}

static int out_count(const ts_gemm_row *row) {
  bool unscaled = is_any(row->scale) || ts_is_none(row->scale);
  bool takes_i32 = strcmp(row->dtype, "i8") == 0 && unscaled && !is_gated(row);
  return !is_any(row->out) ? 1 : takes_i32 ? 4 : has_8_bits(row) ? 3 : 2;
}

// Repeats every 4 variants or sooner, against 11 for the epilogue, and shifts against the layout.
static const char *choose_out(const ts_gemm_row *row, uint64_t variant) {
  const char *const outs[] = {"i32", "bf16", "f32", "f16"};
  const char *const after_float[] = {row->dtype, "f32"};
  const uint64_t count = (uint64_t)out_count(row);
  if (count == 1) return row->out;
  variant += variant / 16;
  variant += variant / 4;
  return count == 2 ? after_float[variant % 2] : outs[4 - count + variant % count];
}

static const char *choose_scale(const ts_gemm_row *row, uint64_t variant) {
  static const char *const scales[] = {"none", "row", "tensor", "row", "none"};
  if (!is_any(row->scale)) return row->scale;
  bool takes_scales = strcmp(choose_out(row, variant), "i32") != 0;
  return takes_scales ? PICK(scales, variant) : "none";
}

static const char *choose_epilogue(const ts_gemm_row *row, const sketch *s) {
  static const char *const all[] = {
      "none", "bias+relu",     "gelu",     "mul+silu",  "bias+gelu_tanh+add",        "bilinear",
      "bias", "add+relu2+mul", "bias+add", "relu+bias", "bias+mul+gelu+bilinear+add"};
  static const char *const linear[] = {"bias+add", "bias+bilinear", "add+bilinear+bias"};
  if (!is_any(row->epilogue)) return row->epilogue;
  return s->atomic || s->in_place ? PICK(linear, s->variant) : PICK(all, s->variant);
}

// Every third shape of an instance that can has the call quantise A.
static const char *choose_x_type(const ts_gemm_row *row, uint64_t variant) {
  const bool can = has_8_bits(row) && ts_is_none(row->a_op) &&
                   (is_mx(row) || !ts_is_none(choose_scale(row, variant)));
  return !can || variant % 3 != 1 ? NULL : variant % 2 ? "bf16" : "f16";
}

static ts_layout choose_layout(const ts_gemm_row *row, uint64_t variant) {
  if (is_flatmm(row)) return TS_NT;
  for (ts_layout layout = TS_NT; layout <= TS_TT; ++layout)
    if (strcmp(row->layout, ts_layout_name(layout)) == 0) return layout;
  return (ts_layout)(variant % 4);
}

// False if the epilogue rules the sketch out. Drops `in_place` where no D could be E.
static bool fit_to_epilogue(const ts_set *set, const ts_gemm_row *row, sketch *s) {
  if (s->atomic && is_gated(row)) return false;
  ts_gemm_args args = ts_gemm_defaults();
  args.dtype = ts_type_named(row->dtype);
  args.out = ts_type_named(choose_out(row, s->variant));
  args.epilogue = choose_epilogue(row, s);
  args.reduce = s->atomic ? TS_REDUCE_ATOMIC : TS_REDUCE_ORDERED;
  ts_gemm_problem shape;
  if (ts_product_shape(set, &args, TS_B_PACKED, &shape) != TS_OK) return !s->atomic;
  int d = 0;
  while (d < shape.d_count && shape.d_shape[d] != TS_D_FULL)
    ++d;
  s->in_place = s->in_place && d < shape.d_count && shape.d_type[d] == shape.out;
  return true;
}

static void write_strides(FILE *line, char name, int64_t rows, int64_t columns, int64_t vector,
                          const sketch *s) {
  int64_t gap = (s->gap + (s->gap && name == 'd')) * vector; // so that ldd is not lde
  int64_t ld = round_up(columns, vector) + gap;
  (void)fprintf(line, " ld%c=%lld", name, (long long)ld);
  if (s->batch > 1)
    (void)fprintf(line, " stride_%c=%lld", name,
                  name == 'b' && s->shared_b ? 0 : (long long)rows * ld + gap);
}

static void write_scales(FILE *line, const ts_gemm_row *row, const sketch *s) {
  const char *scale = choose_scale(row, s->variant);
  if (ts_is_none(scale) && !is_mx(row)) return;
  (void)fprintf(line, " scale=%s scale_gap=%lld", scale, (long long)s->gap);
  const bool blocks = strcmp(scale, "block") == 0;
  if ((blocks || is_mx(row)) && s->variant % 2) (void)fputs(" scale_order=rows", line);
  if (blocks && s->variant % 4 == 0) (void)fputs(" scale_type=e8m0", line);
  if (strcmp(scale, "row") == 0 && s->variant % 7 >= 3 && s->variant % 7 < 5)
    (void)fputs(s->variant % 7 == 4 && has_8_bits(row) ? " one_scale=a" : " one_scale=b", line);
}

static void write_weights(FILE *line, const ts_set *set, const ts_gemm_row *row, const sketch *s,
                          alignment align) {
  const char *gate = is_any(row->gated) ? some_activation(s->variant, true) : row->gated;
  const int64_t groups[] = {128, 32, 64, 256, s->k + 1};
  ts_packing packing = {.size = sizeof packing,
                        .n = s->n,
                        .k = s->k,
                        .dtype = ts_type_named(row->dtype),
                        .gated = is_gated(row)};
  packing.weights = ts_weights_named(row->weights);
  packing.zeros = row->zeros;
  packing.act_order = packing.weights == TS_WEIGHTS_INT4 && s->variant % 3 == 1;
  const ts_order order =
      some_order(packing.dtype, packing.weights, row->box_b && !is_any(row->out), s->variant);
  packing.order = ts_weight_order_of(order);
  (void)fprintf(line, " weights=%s zeros=%d act_order=%d weight_order=%s gated=%s", row->weights,
                packing.zeros, packing.act_order, packing.order.name, gate);
  if (is_gated(row) && takes_limit(set, gate, false))
    (void)fputs(" limit=1.5", line); // low enough to bite
  if (packing.weights == TS_WEIGHTS_INT4 && !align.default_group) {
    packing.group = PICK(groups, s->variant);
    (void)fprintf(line, " group=%lld", (long long)packing.group);
  }
  if (!has_narrow_weights(row)) {
    packing.ld = round_up(s->k, TS_PACKED_K_MULTIPLE) + s->gap;
    (void)fprintf(line, " ldb=%lld", (long long)packing.ld);
  }
  size_t bytes; // reading the line names any flaw
  if (s->batch > 1 && ts_packed_size(&packing, &bytes) == TS_OK)
    (void)fprintf(line, " stride_b=%lld",
                  s->shared_b ? 0
                              : (long long)bytes / ts_type_bytes(packing.dtype) + s->gap * align.b);
}

// A beta that no step takes is dropped with the line's other idle keys.
static void write_factors(FILE *line, const char *epilogue, uint64_t variant) {
  static const char *const factors[] = {" alpha=0.75 beta=-1.5", "", " alpha=-2 beta=0"};
  const bool discards = variant % 7 == 5 && strstr(epilogue, "bilinear");
  (void)fputs(discards ? " alpha=0 beta=2" : PICK(factors, variant), line);
}

static void write_problem(FILE *line, const ts_set *set, const ts_gemm_row *row, sketch s,
                          alignment align) {
  const char *layout = ts_layout_name(choose_layout(row, s.variant));
  const char *epilogue = choose_epilogue(row, &s);
  int64_t *a_rows = layout[0] == 'n' ? &s.m : &s.k, *a_columns = layout[0] == 'n' ? &s.k : &s.m;
  int64_t *b_rows = layout[1] == 'n' ? &s.k : &s.n, *b_columns = layout[1] == 'n' ? &s.n : &s.k;
  const char *x_type = choose_x_type(row, s.variant);
  if (is_mx(row)) s.k = round_up(s.k, TS_MX_BLOCK);
  if (align.whole_rows) {
    *a_columns = round_up(*a_columns, align.a);
    *b_columns = round_up(*b_columns, align.b);
    s.n = round_up(s.n, align.e);
  }
  bool scalar = align.a == 1 && align.b == 1 && align.e == 1;
  (void)fprintf(line,
                "%s m=%lld n=%lld k=%lld batch=%lld dtype=%s out=%s epilogue=%s "
                "a_op=%s reduce=%s in_place=%d offset=%lld",
                is_flatmm(row) ? "flatmm" : "gemm", (long long)s.m, (long long)s.n, (long long)s.k,
                (long long)s.batch, row->dtype, choose_out(row, s.variant), epilogue, row->a_op,
                s.atomic ? "atomic" : "ordered", s.in_place,
                (long long)s.gap * (scalar ? 1 : WIDEST_VECTOR));
  if (s.split_k) (void)fprintf(line, " split_k=%lld", (long long)s.split_k);
  if (x_type) (void)fprintf(line, " x_type=%s", x_type);
  write_strides(line, 'a', *a_rows, *a_columns, x_type && s.variant % 4 == 0 ? 1 : align.a, &s);
  if (is_flatmm(row)) {
    write_weights(line, set, row, &s, align);
  } else {
    (void)fprintf(line, " layout=%s b_op=%s", layout, row->b_op);
    write_strides(line, 'b', *b_rows, *b_columns, align.b, &s);
  }
  // The pieces of a transposed A are misaligned.
  if (s.invariant && (is_flatmm(row) || *layout == 'n')) (void)fputs(" invariant=1", line);
  write_scales(line, row, &s);
  if (s.every_code) (void)fputs(" values=codes", line);
  write_strides(line, 'e', s.m, s.n, align.e, &s);
  write_factors(line, epilogue, s.variant);
  if (strcmp(epilogue, "none") == 0) return;
  write_strides(line, 'd', s.m, s.n, align.e, &s);
}

static bool parse_sketch(problem_list *list, const ts_set *set, const ts_gemm_row *row, sketch s,
                         alignment align, failure *why) {
  char text[TS_LINE_SIZE] = "";
  FILE *line = fmemopen(text, sizeof text - 1, "w");
  if (!line) return fail_with(why, EXIT_CHECK_FAILED, "out of memory");
  write_problem(line, set, row, s, align);
  (void)fclose(line);
  return problem_list_add_pruned(list, text, "", set, why);
}

// The least aligned form that the instance accepts is the hardest for it.
static bool add_sketch(device *dev, const ts_instance *instance, sketch s, shape_list *shapes,
                       failure *why) {
  const ts_gemm_row *row = &instance->row.gemm;
  const ts_set *set = &dev->one_target;
  if (!fit_to_epilogue(set, row, &s)) return true;
  // Where an instance treats aligned operands apart, each is so in turn, with whole rows or not.
  const bool adapts = instance->general || row->realigns;
  const uint64_t turn = mix_bits(s.variant, 0);
  const int64_t a = !adapts ? row->vector_a : turn & 1 ? WIDEST_VECTOR : 1;
  const int64_t b = !adapts ? row->vector_b : turn & 2 ? WIDEST_VECTOR : 1;
  const alignment attempts[] = {{a, b, row->vector_e, adapts && s.variant % 3 != 2, false},
                                {a, row->vector_b, row->vector_e, false, false},
                                {a, row->vector_b, row->vector_e, true, false},
                                {a, row->vector_b, row->vector_e, true, true},
                                {WIDEST_VECTOR, WIDEST_VECTOR, WIDEST_VECTOR, true, true}};
  problem_list *list = &shapes->problems;
  for (size_t i = 0; i < sizeof attempts / sizeof *attempts; ++i) {
    if (!parse_sketch(list, set, row, s, attempts[i], why)) return false;
    ts_selection selection;
    if (problem_select(list->items[list->count - 1], dev->context, instance->name, &selection) ==
        TS_OK)
      return true;
    problem_list_drop_last(list);
  }
  ++shapes->refused;
  return true;
}

static int64_t at_least_one(int64_t value) {
  return value > 1 ? value : 1;
}

// Scales have edges of their own, wherever the tile's lie.
static bool add_quantised_shapes(device *dev, const ts_instance *instance, shape_list *shapes,
                                 failure *why) {
  enum { BLOCK = TS_SCALE_BLOCK_SIZE };
  const ts_gemm_row *row = &instance->row.gemm;
  const sketch across_blocks[] = {{5, 2 * BLOCK + 9, 3 * BLOCK + 5, 2, 1, .gap = 1, .variant = 0},
                                  {19, BLOCK + 1, 5 * BLOCK - 40, 1, 2, .gap = 2, .variant = 1}};
  const sketch codes = {16, 16, 32, 1, 1, .every_code = true};
  if (strcmp(row->scale, "block") == 0 || has_narrow_weights(row))
    for (size_t i = 0; i < sizeof across_blocks / sizeof *across_blocks; ++i)
      if (!add_sketch(dev, instance, across_blocks[i], shapes, why)) return false;
  bool has_codes = ts_is_fp8(ts_type_named(row->dtype)) || has_narrow_weights(row);
  return !has_codes || add_sketch(dev, instance, codes, shapes, why);
}

// Each height is code of its own. Split, a tile keeps all of m; whole, it would be spread over CUs.
static bool add_heights(device *dev, const ts_instance *instance, shape_list *shapes,
                        failure *why) {
  const ts_gemm_row *row = &instance->row.gemm;
  const int64_t across = ts_compute_units(dev->context) / at_least_one(row->cluster_m);
  for (int64_t height = row->least_height; row->height_step && height < row->tile_m;
       height += row->height_step) {
    const int64_t m = height * row->cluster_m - 3;
    const sketch split = {m, row->tile_n + 9,       9 * (int64_t)row->tile_k, 1,
                          2, .variant = (uint64_t)m};
    const sketch whole = {m, 24, row->tile_k + 8, across, 1, .variant = (uint64_t)m + 1};
    if (!add_sketch(dev, instance, split, shapes, why) ||
        !add_sketch(dev, instance, whole, shapes, why))
      return false;
  }
  return true;
}

// Stream-K cuts only what is deep enough to hide the handover, and only the last round's tiles.
static bool add_joins(device *dev, const ts_instance *instance, shape_list *shapes, failure *why) {
  const ts_gemm_row *row = &instance->row.gemm;
  const int64_t m = row->tile_m, n = row->tile_n, deep = 40 * tile_depth(row) - 8;
  const int64_t places = ts_compute_units(dev->context) * at_least_one(instance->blocks_per_cu) /
                         at_least_one((int64_t)row->cluster_m * row->cluster_n);
  const sketch streams[] = {
      {m - 1, n + 1, deep, 1, 4, .variant = 2},
      {11, 16, deep, places + 2, 3, .shared_b = true, .variant = 3},    // after whole tiles
      {9, 16, deep, places * 2 / 3, 2, .shared_b = true, .variant = 4}, // with tails
  };
  const size_t count = !row->stream_k ? 0 : dev->simulated && places > FEW_PLACES ? 1 : 3;
  for (size_t i = 0; i < count; ++i)
    if (!add_sketch(dev, instance, streams[i], shapes, why)) return false;
  const int64_t many =
      row->slices_at_once + 3; // so that the last to arrive reads them in two turns
  const sketch crowd = {m - 1, n + 1, many * tile_depth(row) - 8, 2, many, .variant = 5};
  if (row->slices_at_once && !add_sketch(dev, instance, crowd, shapes, why)) return false;
  for (int64_t slices = 2; slices <= row->cluster_slices; ++slices) {
    const sketch s = {m - 2, n + 8,  2 * slices * row->tile_k - 8,
                      1,     slices, .variant = (uint64_t)slices};
    if (!add_sketch(dev, instance, s, shapes, why)) return false;
  }
  return true;
}

bool gemm_edge_shapes(device *dev, const ts_instance *instance, shape_list *shapes, failure *why) {
  const ts_gemm_row *row = &instance->row.gemm;
  const int64_t m = row->tile_m, n = row->tile_n, k = tile_depth(row);
  const int64_t cluster_m = m * at_least_one(row->cluster_m);
  const int64_t cluster_n = n * at_least_one(row->cluster_n);
  // Short of a whole tile even after rounding up to the widest vector.
  const int64_t tail = is_mx(row) ? TS_MX_BLOCK + 1 : k > WIDEST_VECTOR + 1 ? WIDEST_VECTOR + 1 : 1;
  const sketch sketches[] = {
      {1, 1, 1, 1, .split_k = 0},
      {m, n, k, 1, .split_k = 1},
      {m - 1, n + 1, 2 * k, 1, .split_k = 1, .gap = 1},
      {cluster_m + 1, n - 1, 3 * k - tail, 1, .split_k = 1, .invariant = true},
      {m / 2 + 1, cluster_n + n / 2 + 1, 3 * k + 1, 1, .split_k = 1, .gap = 3, .in_place = true},
      {m / 2 + 3, n / 2 + 5, 5 * k, 3, .split_k = 1, .gap = 1},
      {m - 3, 9, 6 * k - tail, 2, .split_k = 1, .shared_b = true},
      {7, n - 3, 7 * k, 1, .split_k = 1},
      {17, 19, 19 * k + 3, 1, .split_k = 1}, // wraps the deepest ring of stages twice
      {m + 1, 11, 0, 1, .split_k = 0, .gap = 1},
      {9 * m + 1, n + 1, k / 2, 1, .split_k = 1}, // a last, partial group in the tile order
      {m / 2 + 1, n + 3, 7 * k - tail, 2, .split_k = 3, .gap = 1, .in_place = true},
      {13, 21, 2 * k, 1, .split_k = 5}, // more slices than K tiles
  };
  uint64_t variant = 0;
  for (; variant < sizeof sketches / sizeof *sketches; ++variant) {
    sketch s = sketches[variant];
    s.variant = variant;
    if (!add_sketch(dev, instance, s, shapes, why)) return false;
  }
  if (!add_quantised_shapes(dev, instance, shapes, why) ||
      !add_heights(dev, instance, shapes, why) || !add_joins(dev, instance, shapes, why))
    return false;
  // Some output types take atomics, and the others must not.
  for (int i = 0; i < out_count(row); ++i) {
    sketch s = {m + 1,
                n / 2 + 1,
                4 * k + 1,
                1,
                3,
                1,
                .atomic = true,
                .in_place = i % 2,
                .variant = (uint64_t)i};
    if (!add_sketch(dev, instance, s, shapes, why)) return false;
  }
  if (!row->persistent || dev->simulated) return true;
  // Every block takes at least two tiles, and some a third.
  int64_t tiles = 2 * ts_compute_units(dev->context) * at_least_one(instance->blocks_per_cu) + 1;
  sketch many = {(tiles + 2) / 3 * m + 1, 2 * n + 1, 2 * k + 1, 1, 1, .variant = variant};
  return add_sketch(dev, instance, many, shapes, why);
}

bool gemm_random_shape(device *dev, const ts_instance *instance, uint64_t seed, shape_list *shapes,
                       failure *why) {
  const ts_gemm_row *row = &instance->row.gemm;
  dice d = {seed, 0};
  sketch s = {0};
  s.m = random_size(&d, row->tile_m, 3);
  s.n = random_size(&d, row->tile_n, 3);
  s.k = random_size(&d, tile_depth(row), 9);
  if (strcmp(row->scale, "block") == 0 && !roll(&d, 3)) {
    s.n = random_size(&d, TS_SCALE_BLOCK_SIZE, 3);
    s.k = random_size(&d, TS_SCALE_BLOCK_SIZE, 5);
  }
  s.batch = roll(&d, 4) ? 1 : 2 + roll(&d, 2);
  s.split_k = roll(&d, 2) ? roll(&d, 2) : 2 + roll(&d, 7);
  s.gap = roll(&d, 2) ? 0 : 1 + roll(&d, 7);
  s.atomic = s.split_k > 1 && !roll(&d, 3);
  s.in_place = !roll(&d, 4);
  s.shared_b = !roll(&d, 3);
  s.variant = (uint64_t)roll(&d, 1 << 20);
  return add_sketch(dev, instance, s, shapes, why);
}

static void add_trait(buffer *line, const char *key, const char *value) {
  if (strcmp(value, "any") != 0) buffer_printf(line, " %s=%s", key, value);
}

void gemm_whole_tile(buffer *line, const ts_set *set, const ts_instance *instance, int steps) {
  (void)set;
  const ts_gemm_row *row = &instance->row.gemm;
  buffer_printf(line, "%s m=%d n=%d k=%d split_k=1", instance->op, row->tile_m, row->tile_n,
                steps * (int)tile_depth(row));
  if (row->zeros) buffer_printf(line, " zeros=1");
  add_trait(line, "dtype", row->dtype);
  add_trait(line, "out", row->out);
  add_trait(line, "scale", row->scale);
  add_trait(line, "epilogue", row->epilogue);
  add_trait(line, "a_op", row->a_op);
  if (!strcmp(instance->op, "gemm")) {
    add_trait(line, "layout", row->layout);
    add_trait(line, "b_op", row->b_op);
  } else {
    add_trait(line, "weights", row->weights);
    add_trait(line, "gated", strcmp(row->gated, "any") ? row->gated : "silu");
  }
}
