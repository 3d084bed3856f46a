#include "gen/ops/gemm/needs.h"

#include "gen/base/memory.h"
#include "runtime/ops/gemm/input_passes.h"

enum { K_TILE_BYTES = 128 };

json_t *product_tiles(ts_type dtype, ts_gemm_weights weights) {
  const int k = ts_is_mx(dtype)         ? 2 * K_TILE_BYTES
                : weights > TS_B_PACKED ? K_TILE_BYTES
                                        : K_TILE_BYTES / ts_type_bytes(dtype);
  json_t *tiles = json_array();
  for (int i = 0; i < PROPOSED_TILES; ++i)
    for (int n = 64; n <= 128; n *= 2)
      json_array_append_new(tiles, json_pack("[iii]", proposed_rows[i], n, k));
  return tiles;
}

static int widest_vector(const ts_gemm_operand *operand) {
  int width = TS_CHUNK_BYTES / operand->element_bytes;
  while (width > 1 && !has_whole_vectors(operand, width))
    width /= 2;
  return width;
}

static int widest_output_vector(const ts_gemm_problem *p) {
  int width = widest_vector(&p->e);
  for (int i = 0; i < p->d_count; ++i)
    while (width > 1 && p->d_shape[i] != TS_D_ROW && !is_aligned(&p->d[i], width))
      width /= 2;
  return width;
}

void add_for_each_group(json_t *needs, json_t *need, ts_gemm_weights weights, int64_t group_shift) {
  if (weights == TS_B_INT4 && (int64_t)1 << group_shift < ts_default_group(TS_WEIGHTS_INT4))
    json_array_append_new(needs, need_with(need, "group", json_integer(1 << group_shift)));
  json_array_append_new(needs, need);
}

void set_weights(json_t *need, ts_type dtype, ts_gemm_weights weights, bool zeros) {
  set_word(need, "weights", ts_weights_name((ts_weights)ts_line_weights(dtype, weights)), "dtype");
  if (zeros) json_object_set_new(need, "zeros", json_true());
}

void list_product_needs(const ts_gemm_problem *given, json_t *needs) {
  ts_prepared prepared;
  const ts_gemm_row usual = {.mx_nibbles = (int32_t)given->packed.is_mx_order};
  const ts_gemm_problem *p = ts_prepare_inputs(&usual, given, &prepared);
  json_t *need = allocated(json_object());
  set_word(need, "dtype", ts_type_name(p->dtype), "");
  set_word(need, "scale", ts_scale_name(p->scale), "none");
  set_weights(need, p->dtype, p->weights, p->zeros);
  if (p->gate.step) set_word(need, "gated", p->gate.name, "");
  set_word(need, "a_op", p->a_op, "none");
  set_word(need, "b_op", p->b_op, "none");
  if (p->defined_epilogue) set_word(need, "epilogue", p->epilogue, "");
  json_array_append_new(needs, need_with(need, "general", json_true()));

  set_word(need, "epilogue", p->epilogue, "none");
  set_word(need, "out", ts_type_name(p->out), ts_type_name(ts_default_out(p->dtype)));
  set_word(need, "layout", ts_layout_name(p->layout), "nt");
  const int whole = TS_CHUNK_BYTES / p->a.element_bytes, a = widest_vector(&p->a);
  const int b = p->weights == TS_B_PLAIN ? widest_vector(&p->b) : whole;
  const int e = widest_output_vector(p);
  // Narrow rows are either loaded as they are, or copied first: the smaller operand's, or all.
  if (a < whole || b < whole) {
    json_array_append_new(needs, need_with(need, "vector", json_pack("[iii]", a, b, e)));
    json_object_set_new(need, "realign", json_true());
  }
  if (a < whole && b < whole) {
    json_t *vector = json_pack("[iii]", p->m <= p->n ? whole : a, p->m <= p->n ? b : whole, e);
    json_array_append_new(needs, need_with(need, "vector", vector));
  }
  if (e * p->e.element_bytes < TS_CHUNK_BYTES)
    json_object_set_new(need, "vector", json_pack("[iii]", whole, whole, e));
  add_for_each_group(needs, need, p->weights, p->group_shift);
}
