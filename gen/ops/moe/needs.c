#include "gen/ops/moe/needs.h"

#include "gen/base/memory.h"
#include "gen/ops/gemm/needs.h"
#include "runtime/ops/moe/moe_check.h"

void list_moe_needs(const ts_moe_problem *p, json_t *needs) {
  json_t *need = allocated(json_object());
  set_word(need, "dtype", ts_type_name(p->dtype), "");
  set_weights(need, p->dtype, p->weights, p->zeros);
  set_word(need, "scale", p->scale == TS_SCALE_TENSOR ? "row" : ts_scale_name(p->scale), "none");
  if (!p->gated && p->part != TS_MOE_SORT) json_object_set_new(need, "gated", json_false());
  if (p->act.step == TS_STEP_DEFINED) set_word(need, "act", p->act.name, "");
  json_array_append_new(needs, need_with(need, "general", json_true()));

  set_word(need, "x_type", ts_type_name(p->x_type), ts_type_name(ts_default_out(p->dtype)));
  set_word(need, "out", ts_type_name(p->out), ts_type_name(p->x_type));
  set_word(need, "act", ts_moe_kernel_act(p), "silu");
  if (p->form == TS_FORM_FUSED) {
    set_word(need, "form", "fused", "");
    if (p->reduce == TS_REDUCE_ATOMIC) set_word(need, "reduce", "atomic", "");
    if (p->bias) json_object_set_new(need, "bias", json_true());
  }
  add_for_each_group(needs, need, p->weights, least(p->group_shift1, p->group_shift2));
}
