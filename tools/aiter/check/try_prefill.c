#include "tools/aiter/check/attention_reference.h"
#include "tools/aiter/check/check.h"
#include "tools/aiter/check/matrix.h"

static float *lse_by_token(trial *t, const attention_shape *s, const float *lse) {
  const bool ragged = kernel_fact(t->call.kernel, "mode");
  const int64_t count = s->batch * s->q_len * s->heads;
  float *moved = trial_array(t, count, sizeof *moved);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t batch = i / s->heads / s->q_len, head = i % s->heads;
    const int64_t line = ragged ? head * s->batch + batch : batch * s->heads + head;
    moved[i] = lse[line * s->q_len + i / s->heads % s->q_len];
  }
  return moved;
}

bool try_prefill(trial *t, failure *why) {
  const aiter_kernel *kernel = t->call.kernel;
  const bool is_v4 = kernel->kind == KIND_PREFILL_V4; // which has no groups of heads
  const attention_shape s = {2, 2, is_v4 ? 2 : 1, kernel->tile_m + 21, kernel->tile_m + 139};
  const prefill_tensors d = prefill_call(&t->call, &s);
  if (!call_is_complete(&t->call, why)) return false;
  const ts_type type = d.scales[0] ? fp8_of(kernel) : TS_BF16;
  const ts_type qk_type = kernel_fact(kernel, "q_format") == 10 ? TS_I8 : type;
  attention_problem p = {s,
                         kernel_fact(kernel, "hdim_q"),
                         kernel_fact(kernel, "hdim_v"),
                         kernel_fact(kernel, "hdim_v"),
                         .causal = kernel_fact(kernel, "mask"),
                         .products = type,
                         .queries = TS_BF16,
                         .out = TS_BF16};
  // These take a score's fraction for the mantissa of its exponential.
  if (is_v4) p.exp_noise = 0.02;
  const int64_t queries = s.batch * s.q_len * s.heads, keys = s.batch * s.kv_len * s.kv_heads;
  matrix m[] = {random_matrix(t, qk_type, queries, p.dim, false, d.q), {0}, {0}};
  m[1] = random_matrix(t, qk_type, keys, p.dim, false, d.k);
  m[2] = random_matrix(t, type, keys, p.v_dim, false, d.v);
  for (int i = 0; d.scales[0] && i < 3; ++i)
    scale_tensor(&m[i],
                 t->quirk == QUIRK_SCALES_TWICE && i < 2 ? (i ? 0.5f : 2) : random_factor(t, 1),
                 d.scales[i]);
  p.q = m[0].values, p.k = m[1].values, p.v = m[2].values;
  if (!trial_launch(t, why)) return false;
  judge_attention(t, &p, widened(t, p.out, d.out, queries * p.v_dim),
                  d.lse ? lse_by_token(t, &s, d.lse) : NULL);
  return true;
}
