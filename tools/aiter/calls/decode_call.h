// The launches of AITER's paged attention and MLA.
#ifndef AITER_DECODE_CALL_H
#define AITER_DECODE_CALL_H

#include "runtime/include/tilesmith.h"
#include "tools/aiter/calls/prefill_call.h"

enum { PAGED_DIM = 128, MLA_DIM = 576, MLA_V_DIM = 512 };

// Its manifest's qType or kvType.
ts_type decode_type(const aiter_kernel *kernel, const char *column);

// A head's page of K is [dimension / x][token][x], and of V [token / x][dimension][x], with x the
// elements in 16 bytes.
typedef struct paged_tensors {
  void *q, *out, *cache[2];
  float *scales[2]; // [page][head][token], or NULL
  // Backwards, so that a kernel that ignores it is wrong.
  const int32_t *table;
} paged_tensors;

// `kv_len` is in whole pages, and no sequence has more.
paged_tensors paged_call(call *c, const attention_shape *shape, const int32_t *kv_lens);

// Pages hold one token, whose first dimensions are its value too.
typedef struct mla_tensors {
  void *q, *cache;
  float *parts, *lse; // [token][split][head]
  float *q_scale, *cache_scale;
  const int32_t *table; // as above
} mla_tensors;

mla_tensors mla_call(call *c, const attention_shape *shape, int64_t splits);

#endif
