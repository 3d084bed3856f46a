// The reference's gates, from their activations' expressions.
#ifndef VERIFY_GATE_H
#define VERIFY_GATE_H

#include "runtime/ops/gemm/activations.h"
#include "tools/reference/expression.h"

typedef struct gate_reference {
  expression parsed;
  bool cuts, times_up;
  double limit;
} gate_reference;

// `limit` is the call's, with the default filled in.
bool gate_parse(gate_reference *gate, const ts_gate *activation, bool gated, double limit,
                failure *why);
bounded gate_evaluate(const gate_reference *gate, bounded sum, bounded up, arithmetic how);

// For shapes: each built-in activation in turn, and whether a line should give this one a limit.
const char *some_activation(uint64_t variant, bool gated);
bool takes_limit(const ts_set *set, const char *name, bool cuts_any);

#endif
