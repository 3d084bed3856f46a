// The launches of AITER's forward attention. Tensors are [batch][token][head][dimension].
#ifndef AITER_PREFILL_CALL_H
#define AITER_PREFILL_CALL_H

#include "tools/aiter/calls/call.h"

// The kernel has the dimensions and the mask.
typedef struct attention_shape {
  int64_t batch, heads, kv_heads, q_len, kv_len;
} attention_shape;

typedef struct prefill_tensors {
  void *q, *k, *v, *out;
  float *lse;       // for bf16: [batch][head][token], or [head][batch][token] if lengths may differ
  float *scales[3]; // for fp8: one each for q, k and v
} prefill_tensors;

// What AITER's benchmark runs for bf16 in a batch of equal lengths. NULL if there is none.
aiter_kernel *prefill_kernel_for(const kernel_list *kernels, const char *arch, int64_t dim,
                                 bool causal);

prefill_tensors prefill_call(call *c, const attention_shape *shape);

#endif
