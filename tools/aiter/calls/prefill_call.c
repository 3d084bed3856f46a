#include "tools/aiter/calls/prefill_call.h"

#include <math.h>
#include <string.h>

enum { CAUSAL = 2, TIES_AWAY = 1 };

aiter_kernel *prefill_kernel_for(const kernel_list *kernels, const char *arch, int64_t dim,
                                 bool causal) {
  for (aiter_kernel *k = kernels->items; k < kernels->items + kernels->count; ++k)
    if (k->kind == KIND_PREFILL && !strcmp(k->arch, arch) &&
        !strcmp(cell_text(&k->row, "dtype"), "bf16") && kernel_fact(k, "hdim_q") == dim &&
        kernel_fact(k, "hdim_v") == dim && kernel_fact(k, "mask") == (causal ? CAUSAL : 0) &&
        !kernel_fact(k, "mode") &&
        (!strcmp(arch, "gfx950") || kernel_fact(k, "bf16_cvt") == TIES_AWAY))
      return k;
  return NULL;
}

// Under a mask a workgroup takes an early tile of queries and a late one, to even out the work.
static void set_grid(call *c, const attention_shape *s, bool is_wide_on_gfx942) {
  const aiter_kernel *kernel = c->kernel;
  const int64_t paired = kernel_fact(kernel, "mask") && !is_wide_on_gfx942 ? 2 : 1;
  const int64_t tiles = parts_of(parts_of(s->q_len, kernel->tile_m), paired);
  const int64_t threads = kernel_fact(kernel, "hdim_q") == 192 ? 256 : 512;
  if (kernel_fact(kernel, "mode"))
    call_set_grid(c, s->heads, s->batch, tiles, threads);
  else if (is_wide_on_gfx942)
    call_set_grid(c, s->heads, tiles, s->batch, threads);
  else
    call_set_grid(c, tiles, s->heads, s->batch, threads);
}

prefill_tensors prefill_call(call *c, const attention_shape *s) {
  const aiter_kernel *kernel = c->kernel;
  const bool is_fp8 = strcmp(cell_text(&kernel->row, "dtype"), "bf16") != 0;
  const bool ragged = kernel_fact(kernel, "mode");
  const int64_t dim = kernel_fact(kernel, "hdim_q"), v_dim = kernel_fact(kernel, "hdim_v");
  const int64_t qk_head = dim * (is_fp8 ? 1 : 2), v_head = v_dim * (is_fp8 ? 1 : 2);
  const int64_t q_row = s->heads * qk_head, k_row = s->kv_heads * qk_head;
  const int64_t v_row = s->kv_heads * v_head, out_row = s->heads * v_dim * 2;
  prefill_tensors t = {.q = call_tensor(c, s->batch * s->q_len * q_row)};
  t.k = call_tensor(c, s->batch * s->kv_len * k_row);
  t.v = call_tensor(c, s->batch * s->kv_len * v_row);
  t.out = call_tensor(c, s->batch * s->q_len * out_row);
  if (!is_fp8) t.lse = call_tensor(c, s->batch * s->q_len * s->heads * 4);
  for (int i = 0; is_fp8 && i < 3; ++i)
    t.scales[i] = call_tensor(c, 4);
  const void *q_starts = ragged ? call_multiples(c, s->batch + 1, s->q_len) : NULL;
  const void *kv_starts = ragged ? call_multiples(c, s->batch + 1, s->kv_len) : NULL;

  const bool is_wide_on_gfx942 = dim == 192 && !strcmp(kernel->arch, "gfx942");
  const bool is_uneven = kernel_fact(kernel, "mask") && (s->heads % 8 || s->q_len > 16384);
  const int64_t ordering = is_wide_on_gfx942 ? 0 : is_uneven ? 3 : 5;           // of the workgroups
  const int64_t q_len = ragged ? 0 : s->q_len, kv_len = ragged ? 0 : s->kv_len; // for strides
  SET_ARGUMENTS(c, POINTER(t.out), POINTER(t.q), POINTER(t.k), POINTER(t.v), POINTER(t.lse),
                real_argument(1 / sqrt((double)dim)), s->q_len, q_row, kernel->tile_m * q_row,
                qk_head, q_len * q_row, s->heads / s->kv_heads, k_row, qk_head, kv_len * k_row,
                ordering, !is_fp8, s->kv_len, dim, v_dim, s->heads, v_row, v_head, kv_len * v_row,
                out_row, v_dim * 2, q_len * out_row, POINTER(q_starts), POINTER(kv_starts),
                4 * s->q_len * (ragged ? s->batch : 1), POINTER(q_starts), POINTER(kv_starts),
                POINTER(t.scales[0]), POINTER(t.scales[1]), POINTER(t.scales[2]));
  set_grid(c, s, is_wide_on_gfx942);
  return t;
}
