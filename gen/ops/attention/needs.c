#include "gen/ops/attention/needs.h"

#include "gen/base/memory.h"
#include "runtime/core/names.h"

enum { DIM_MULTIPLE = 32 };

static json_int_t padded_dim(int64_t dim) {
  return dim ? (dim + DIM_MULTIPLE - 1) / DIM_MULTIPLE * DIM_MULTIPLE : DIM_MULTIPLE;
}

// Where no tile can take V from K's rows, one that loads it again serves too.
static void add_need(json_t *needs, json_t *need, const ts_attention_problem *p) {
  if (p->latent) json_array_append_new(needs, need_with(need, "latent", json_true()));
  json_array_append_new(needs, need);
}

void list_attention_needs(const ts_attention_problem *p, json_t *needs) {
  json_t *need = allocated(json_object());
  static const char *const uncapped[] = {
      [TS_BIAS_NONE] = "plain", [TS_BIAS_FULL] = "bias", [TS_BIAS_ALIBI] = "alibi"};
  set_word(need, "dtype", ts_type_name(p->dtype), "");
  if (p->kv_type != p->dtype) set_word(need, "kv", "fp8", "");
  json_t *general = need_with(need, "general", json_true());
  if (p->dim > TS_ATTENTION_MAX_DIM || p->v_dim > TS_ATTENTION_MAX_DIM || p->holes || p->kv_layout)
    json_object_set_new(general, "dim", json_integer(TS_ATTENTION_WIDEST_DIM));
  json_array_append_new(needs, general);

  json_object_set_new(need, "dim", json_integer(padded_dim(p->dim)));
  if (padded_dim(p->v_dim) != padded_dim(p->dim))
    json_object_set_new(need, "v_dim", json_integer(padded_dim(p->v_dim)));
  set_word(need, "scores",
           !p->has_softcap ? uncapped[p->bias]
           : p->bias       ? "any"
                           : "softcap",
           "plain");
  if (p->holes) json_object_set_new(need, "holes", json_true());
  if (p->kv_layout == TS_KV_LAYOUT_CHUNKED) set_word(need, "kv_layout", "chunked", "");
  if (!ts_attention_is_aligned(p)) json_object_set_new(need, "aligned", json_false());
  if (p->page || p->invariant) add_need(needs, need_with(need, "paged", json_true()), p);
  // TMA brings some pages, and a cache that is widened first may have any.
  if (p->invariant || p->holes || p->kv_layout)
    json_decref(need);
  else
    add_need(needs, need, p);
}

json_t *attention_tiles(void) {
  json_t *tiles = json_array();
  for (int i = 0; i < PROPOSED_TILES; ++i)
    for (int keys = 64; keys >= 32; keys /= 2)
      json_array_append_new(tiles, json_pack("[ii]", proposed_rows[i], keys));
  return tiles;
}
