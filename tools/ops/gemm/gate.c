#include "tools/ops/gemm/gate.h"

bool gate_parse(gate_reference *gate, const ts_gate *activation, bool gated, double limit,
                failure *why) {
  gate->cuts = activation->step != TS_STEP_DEFINED;
  gate->times_up = gated && !strstr(activation->expr, "up");
  gate->limit = limit;
  return expression_parse(&gate->parsed, activation->expr,
                          (const char *const[]){"gate", "up", "limit", NULL}, why);
}

bounded gate_evaluate(const gate_reference *gate, bounded sum, bounded up, arithmetic how) {
  const bounded limit = {gate->limit, 0};
  if (gate->cuts) {
    sum = bounded_binary(OP_MIN, sum, limit, how);
    up = bounded_binary(OP_MAX, bounded_binary(OP_MIN, up, limit, how), (bounded){-limit.value, 0},
                        how);
  }
  const bounded value = expression_evaluate(&gate->parsed, (bounded[]){sum, up, limit}, how);
  return gate->times_up ? bounded_binary(OP_MULTIPLY, value, up, how) : value;
}

const char *some_activation(uint64_t variant, bool gated) {
  uint64_t count = 1;
  while (ts_activations[count].name)
    ++count;
  const ts_activation *picked = &ts_activations[variant % count];
  return gated || !strstr(picked->expr, "up") ? picked->name : "silu";
}

bool takes_limit(const ts_set *set, const char *name, bool cuts_any) {
  ts_gate gate;
  return ts_find_gate(set, "", name, &gate) == TS_OK && ts_check_limit(&gate, 1, cuts_any) == TS_OK;
}
