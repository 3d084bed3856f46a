// rope inside the runtime.
#ifndef TS_ROPE_H
#define TS_ROPE_H

#include "operator.h"
#include "views.h"

// Its tensors. Those of heads come first.
enum {
  TS_ROPE_Q,
  TS_ROPE_K,
  TS_ROPE_V,
  TS_ROPE_Q_OUT,
  TS_ROPE_K_OUT,
  TS_ROPE_K_CACHE,
  TS_ROPE_V_CACHE,
  TS_ROPE_Q_WEIGHT,
  TS_ROPE_K_WEIGHT,
  TS_ROPE_COS_SIN,
  TS_ROPE_POSITIONS, // from here on, elements are read one by one
  TS_ROPE_SLOTS,
  TS_ROPE_K_SCALE,
  TS_ROPE_V_SCALE,
  TS_ROPE_TENSORS
};

// A head's elements move in pairs of runs of so many, where they are aligned.
enum { TS_ROPE_VECTOR = 8, TS_ROPE_CHUNK_BYTES = 16 };
// Of Q, K and V together, so that the blocks of any instance fit a grid.
enum { TS_ROPE_MOST_HEADS = 1 << 26 };

// `v_dim` is 0 without V, and `rotary` without a table.
typedef struct ts_rope_problem {
  int64_t tokens, heads, kv_heads, dim, v_dim, rotary, page;
  int64_t dtype, kv_type, pairs, kv_layout, qk_norm;
  int64_t has_k_out, has_vectors;
} ts_rope_problem;

// Of arguments that the check has completed. For each, the last axis is the outermost.
void ts_rope_views(const ts_rope_args *args, ts_used_view views[TS_ROPE_TENSORS]);

ts_check_fn ts_rope_check;
ts_check_launch_fn ts_rope_check_launch;

#endif
