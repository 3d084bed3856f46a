// Attention in double precision, with the noise that a kernel's roundings add.
#ifndef AITER_ATTENTION_REFERENCE_H
#define AITER_ATTENTION_REFERENCE_H

#include "tools/aiter/calls/prefill_call.h"
#include "tools/aiter/check/trial.h"

// Arrays are [batch][token][head][dimension], with their scales applied.
typedef struct attention_problem {
  attention_shape shape;
  int64_t dim, v_dim, v_stride;
  const int32_t *kv_lens; // or NULL, if every sequence has shape.kv_len keys
  bool causal;            // the last query sees the last key
  const float *q, *k, *v;
  ts_type products; // what the kernel rounds the weights of V to
  ts_type queries;  // and Q, once it has scaled it
  ts_type out;
  double exp_noise; // the relative error of an exponential that is only approximated
} attention_problem;

// `lse` may be NULL. It is [batch][token][head].
void judge_attention(trial *t, const attention_problem *p, const float *out, const float *lse);

float *widened(trial *t, ts_type type, const void *elements, int64_t count);

#endif
