#include "gen/ops/gemm/proposals.h"

#include "gen/base/memory.h"

enum { K_TILE_BYTES = 128 };

json_t *product_tiles(ts_type dtype, ts_gemm_weights weights) {
  const int k = weights >= TS_B_INT4 ? K_TILE_BYTES : K_TILE_BYTES / ts_type_bytes(dtype);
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

void set_group(json_t *entry, ts_gemm_weights weights, int64_t group_shift) {
  if (weights == TS_B_INT4 && (int64_t)1 << group_shift < ts_default_group(TS_WEIGHTS_INT4))
    json_object_set_new(entry, "group", json_integer(1 << group_shift));
}

void propose_product(const ts_gemm_problem *p, json_t *entry, json_t *entries) {
  set_word(entry, "dtype", ts_type_name(p->dtype), "");
  set_word(entry, "scale", ts_scale_name(p->scale), "none");
  if (p->weights != TS_B_PLAIN) set_word(entry, "weights", weights_word(p->weights), "dtype");
  if (p->gate.step) set_word(entry, "gated", p->gate.name, "");
  set_word(entry, "a_op", p->a_op, "none");
  set_word(entry, "b_op", p->b_op, "none");
  if (p->defined_epilogue) set_word(entry, "epilogue", p->epilogue, "");
  json_array_append_new(entries, entry_with(entry, "general", json_true()));

  set_word(entry, "epilogue", p->epilogue, "none");
  set_word(entry, "out", ts_type_name(p->out), ts_type_name(ts_default_out(p->dtype)));
  set_word(entry, "layout", ts_layout_name(p->layout), "nt");
  json_t *vectors = narrow_vectors(p);
  if (vectors)
    add_specialised(entries, entry_with(entry, "vector", vectors),
                    product_tiles(p->dtype, p->weights));
  if (p->weights == TS_B_INT4) {
    json_t *grouped = allocated(json_deep_copy(entry));
    set_group(grouped, p->weights, p->group_shift);
    add_specialised(entries, grouped, product_tiles(p->dtype, p->weights));
  }
  add_specialised(entries, entry, product_tiles(p->dtype, p->weights));
}
