#include "tools/aiter/calls/decode_call.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/core/names.h"

enum { THREADS = 256 };

ts_type decode_type(const aiter_kernel *kernel, const char *column) {
  const char *name = cell_text(&kernel->row, column);
  return !strcmp(name, "fp8")    ? fp8_of(kernel)
         : !strcmp(name, "int8") ? TS_I8
         : !strcmp(name, "fp16") ? TS_F16
                                 : TS_BF16;
}

static const int32_t *falling(call *c, int64_t count, int64_t first, int64_t step) {
  int32_t *values = allocate_zeroed((size_t)count, sizeof *values);
  for (int64_t i = 0; i < count; ++i)
    values[i] = (int32_t)(first - i * step);
  const int32_t *table = call_tensor_of(c, values, count * 4);
  free(values);
  return table;
}

paged_tensors paged_call(call *c, const attention_shape *s, const int32_t *kv_lens) {
  const ts_type type = decode_type(c->kernel, "kvType");
  const int64_t page = kernel_fact(c->kernel, "blkSz"), pages = s->kv_len / page;
  const int64_t head_bytes = page * PAGED_DIM * ts_type_bytes(type),
                token_bytes = s->heads * PAGED_DIM * 2;
  paged_tensors t = {.q = call_tensor(c, s->batch * s->q_len * token_bytes),
                     .out = call_tensor(c, s->batch * s->q_len * token_bytes),
                     .table = falling(c, s->batch * pages, s->batch * pages - 1, 1)};
  for (int i = 0; i < 2; ++i) {
    t.cache[i] = call_tensor(c, s->batch * pages * s->kv_heads * head_bytes);
    if (ts_type_bytes(type) == 1)
      t.scales[i] = call_tensor(c, s->batch * s->kv_len * s->kv_heads * 4);
  }
  const void *lengths =
      kv_lens ? call_tensor_of(c, kv_lens, s->batch * 4) : falling(c, s->batch, s->kv_len, 0);
  const void *q_starts = call_multiples(c, s->batch + 1, s->q_len);
  SET_ARGUMENTS(c, POINTER(t.out), POINTER(t.q), POINTER(t.cache[0]), POINTER(t.cache[1]),
                POINTER(t.table), POINTER(lengths), POINTER(t.scales[0]), POINTER(t.scales[1]),
                real_argument(M_LOG2E / sqrt(PAGED_DIM)), pages, s->kv_heads, token_bytes,
                s->kv_heads * head_bytes, head_bytes, s->q_len - 1, s->heads / s->kv_heads,
                POINTER(q_starts));
  call_set_grid(c, s->kv_heads, s->batch, 1, THREADS);
  return t;
}

mla_tensors mla_call(call *c, const attention_shape *s, int64_t splits) {
  const int64_t row = MLA_DIM * (int64_t)ts_type_bytes(decode_type(c->kernel, "kvType"));
  const int64_t rows = s->q_len * s->heads, tokens = s->batch * s->kv_len;
  const mla_tensors t = {.q = call_tensor(c, s->batch * rows * row),
                         .cache = call_tensor(c, tokens * row),
                         .parts = call_tensor(c, s->batch * rows * splits * MLA_V_DIM * 4),
                         .lse = call_tensor(c, s->batch * rows * splits * 4),
                         .q_scale = call_tensor(c, 4),
                         .cache_scale = call_tensor(c, 4),
                         .table = falling(c, tokens, tokens - 1, 1)};
  const void *kv_starts = call_multiples(c, s->batch + 1, s->kv_len);
  const void *last_page_lens = falling(c, s->batch, 1, 0);
  const void *q_starts = call_multiples(c, s->batch + 1, s->q_len);
  const void *split_starts = call_multiples(c, s->batch + 1, splits);
  SET_ARGUMENTS(c, POINTER(t.parts), POINTER(t.lse), POINTER(t.q), POINTER(t.cache),
                POINTER(kv_starts), POINTER(t.table), POINTER(last_page_lens),
                real_argument(1 / sqrt(MLA_DIM)), s->heads == 8 ? s->heads : rows, splits,
                rows * row, row, 0, POINTER(q_starts), POINTER(split_starts), 0, POINTER(t.q_scale),
                POINTER(t.cache_scale), 0, 0, 0, 1, 0);
  call_set_grid(c, parts_of(rows, s->heads == 32 || s->heads == 64 ? 64 : 128), s->batch, splits,
                THREADS);
  return t;
}
