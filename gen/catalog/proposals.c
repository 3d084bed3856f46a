#include "gen/catalog/proposals.h"

#include "gen/base/memory.h"
#include "gen/ops/attention/problem.h"
#include "gen/ops/gemm/problem.h"
#include "gen/ops/moe/problem.h"
#include "runtime/ops/gemm/product.h"

enum { K_TILE_BYTES = 128, DIM_MULTIPLE = 32 };
static const int tile_rows[] = {16, 64, 128};
enum { TILE_COUNT = sizeof tile_rows / sizeof *tile_rows };

static void set_word(json_t *entry, const char *key, const char *word, const char *standard) {
  if (strcmp(word, standard) != 0) json_object_set_new(entry, key, json_string(word));
}

static json_t *with(const json_t *entry, const char *key, json_t *value) {
  json_t *longer = allocated(json_deep_copy(entry));
  json_object_set_new(longer, key, value);
  return longer;
}

// Adds the entry with the planner's own tile and with each of `tiles`, under the default pipeline
// and under `producer`. Takes both.
static void add_tuned(json_t *entries, json_t *entry, json_t *tiles) {
  json_t *const pipelines[] = {entry, with(entry, "pipeline", json_string("producer"))};
  for (int p = 0; p < 2; ++p) {
    json_array_append_new(entries, pipelines[p]);
    for (size_t i = 0; i < json_array_size(tiles); ++i)
      json_array_append_new(entries,
                            with(pipelines[p], "tile", json_incref(json_array_get(tiles, i))));
  }
  json_decref(tiles);
}

static json_t *product_tiles(ts_type dtype, ts_gemm_weights weights) {
  const int k = weights >= TS_B_INT4 ? K_TILE_BYTES : K_TILE_BYTES / ts_type_bytes(dtype);
  json_t *tiles = json_array();
  for (int i = 0; i < TILE_COUNT; ++i)
    for (int n = 64; n <= 128; n *= 2)
      json_array_append_new(tiles, json_pack("[iii]", tile_rows[i], n, k));
  return tiles;
}

static int widest_vector(const ts_gemm_operand *operand) {
  int width = TS_CHUNK_BYTES / operand->element_bytes;
  while (width > 1 && !has_whole_vectors(operand, width))
    width /= 2;
  return width;
}

// NULL if the default serves.
static json_t *narrow_vectors(const ts_gemm_problem *p) {
  const int whole = TS_CHUNK_BYTES / p->a.element_bytes, a = widest_vector(&p->a);
  const int b = p->weights == TS_B_PLAIN ? widest_vector(&p->b) : whole;
  int e = widest_vector(&p->e);
  for (int i = 0; i < p->d_count; ++i)
    while (e > 1 && p->d_shape[i] != TS_D_ROW && !is_aligned(&p->d[i], e))
      e /= 2;
  if (a == whole && b == whole && e * p->e.element_bytes == TS_CHUNK_BYTES) return NULL;
  return json_pack("[iii]", a, b, e);
}

static void set_group(json_t *entry, ts_gemm_weights weights, int64_t group_shift) {
  if (weights == TS_B_INT4 && (int64_t)1 << group_shift < ts_default_group(TS_WEIGHTS_INT4))
    json_object_set_new(entry, "group", json_integer(1 << group_shift));
}

static void propose_product(const ts_gemm_problem *p, json_t *entry, json_t *entries) {
  set_word(entry, "dtype", ts_type_name(p->dtype), "");
  set_word(entry, "scale", ts_scale_name(p->scale), "none");
  if (p->weights != TS_B_PLAIN) set_word(entry, "weights", weights_word(p->weights), "dtype");
  if (p->gate) set_word(entry, "gated", ts_step_name(p->gate), "");
  set_word(entry, "a_op", p->a_op, "none");
  set_word(entry, "b_op", p->b_op, "none");
  if (p->defined_epilogue) set_word(entry, "epilogue", p->epilogue, "");
  json_array_append_new(entries, with(entry, "general", json_true()));

  set_word(entry, "epilogue", p->epilogue, "none");
  set_word(entry, "out", ts_type_name(p->out), ts_type_name(ts_default_out(p->dtype)));
  set_word(entry, "layout", ts_layout_name(p->layout), "nt");
  json_t *vectors = narrow_vectors(p);
  if (vectors)
    add_tuned(entries, with(entry, "vector", vectors), product_tiles(p->dtype, p->weights));
  if (p->weights == TS_B_INT4) {
    json_t *grouped = allocated(json_deep_copy(entry));
    set_group(grouped, p->weights, p->group_shift);
    add_tuned(entries, grouped, product_tiles(p->dtype, p->weights));
  }
  add_tuned(entries, entry, product_tiles(p->dtype, p->weights));
}

static void propose_moe(const ts_moe_problem *p, json_t *entry, json_t *entries) {
  set_word(entry, "dtype", ts_type_name(p->dtype), "");
  set_word(entry, "weights", weights_word(p->weights), "dtype");
  set_word(entry, "scale", p->scale == TS_SCALE_TENSOR ? "row" : ts_scale_name(p->scale), "none");
  if (!p->gated && p->part != TS_MOE_SORT) json_object_set_new(entry, "gated", json_false());
  json_array_append_new(entries, with(entry, "general", json_true()));

  set_word(entry, "x_type", ts_type_name(p->x_type), ts_type_name(ts_default_out(p->dtype)));
  set_word(entry, "out", ts_type_name(p->out), ts_type_name(p->x_type));
  set_word(entry, "act", ts_expert_activation_name(p->act), "silu");
  if (p->form == TS_FORM_FUSED) {
    set_word(entry, "form", "fused", "");
    if (p->reduce == TS_REDUCE_ATOMIC) set_word(entry, "reduce", "atomic", "");
    if (p->bias) json_object_set_new(entry, "bias", json_true());
  }
  json_t *grouped = allocated(json_deep_copy(entry));
  set_group(grouped, p->weights, least(p->group_shift1, p->group_shift2));
  add_tuned(entries, entry, product_tiles(p->dtype, p->weights));
  add_tuned(entries, grouped, product_tiles(p->dtype, p->weights));
}

static json_int_t padded_dim(int64_t dim) {
  return dim ? divide_up(dim, DIM_MULTIPLE) * DIM_MULTIPLE : DIM_MULTIPLE;
}

static void propose_attention(const ts_attention_problem *p, json_t *entry, json_t *entries) {
  static const char *const uncapped[] = {
      [TS_BIAS_NONE] = "plain", [TS_BIAS_FULL] = "bias", [TS_BIAS_ALIBI] = "alibi"};
  set_word(entry, "dtype", ts_type_name(p->dtype), "");
  if (p->kv_type != p->dtype) set_word(entry, "kv", "fp8", "");
  json_array_append_new(entries, with(entry, "general", json_true()));

  json_object_set_new(entry, "dim", json_integer(padded_dim(p->dim)));
  if (padded_dim(p->v_dim) != padded_dim(p->dim))
    json_object_set_new(entry, "v_dim", json_integer(padded_dim(p->v_dim)));
  set_word(entry, "scores",
           !p->has_softcap ? uncapped[p->bias]
           : p->bias       ? "any"
                           : "softcap",
           "plain");
  if (p->page) json_object_set_new(entry, "paged", json_true());
  json_t *tiles = json_array();
  for (int i = 0; i < TILE_COUNT; ++i)
    for (int keys = 64; keys >= 32; keys /= 2)
      json_array_append_new(tiles, json_pack("[ii]", tile_rows[i], keys));
  add_tuned(entries, entry, tiles);
}

json_t *propose_entries(const problem *item, const ts_target *target) {
  json_t *entries = json_array(), *entry = allocated(json_pack("{ss}", "arch", target->arch));
  if (problem_gemm_call(item))
    propose_product(&problem_gemm_call(item)->checked, entry, entries);
  else if (problem_moe_call(item))
    propose_moe(&problem_moe_call(item)->checked, entry, entries);
  else
    propose_attention(&problem_attention_plan(item)->checked, entry, entries);
  return entries;
}
