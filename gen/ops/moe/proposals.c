#include "gen/ops/moe/proposals.h"

#include "gen/base/memory.h"
#include "gen/ops/gemm/proposals.h"
#include "runtime/ops/moe/moe_check.h"

void propose_moe(const ts_moe_problem *p, json_t *entry, json_t *entries) {
  set_word(entry, "dtype", ts_type_name(p->dtype), "");
  set_word(entry, "weights", weights_word(p->weights), "dtype");
  set_word(entry, "scale", p->scale == TS_SCALE_TENSOR ? "row" : ts_scale_name(p->scale), "none");
  if (!p->gated && p->part != TS_MOE_SORT) json_object_set_new(entry, "gated", json_false());
  if (p->act.step == TS_STEP_DEFINED) set_word(entry, "act", p->act.name, "");
  json_array_append_new(entries, entry_with(entry, "general", json_true()));

  set_word(entry, "x_type", ts_type_name(p->x_type), ts_type_name(ts_default_out(p->dtype)));
  set_word(entry, "out", ts_type_name(p->out), ts_type_name(p->x_type));
  set_word(entry, "act", ts_moe_kernel_act(p), "silu");
  if (p->form == TS_FORM_FUSED) {
    set_word(entry, "form", "fused", "");
    if (p->reduce == TS_REDUCE_ATOMIC) set_word(entry, "reduce", "atomic", "");
    if (p->bias) json_object_set_new(entry, "bias", json_true());
  }
  json_t *grouped = allocated(json_deep_copy(entry));
  set_group(grouped, p->weights, least(p->group_shift1, p->group_shift2));
  add_specialised(entries, entry, product_tiles(p->dtype, p->weights));
  add_specialised(entries, grouped, product_tiles(p->dtype, p->weights));
}
