// The constant table that describes a generated set. Private: a set carries its own runtime.
//
// Every field is a constant of an instance's plan. The lists below name them once for the
// structs and for the manifest's reader; X(kind, name) has the kinds INT and TEXT.
#ifndef TS_REGISTRY_H
#define TS_REGISTRY_H

#include "tilesmith.h"

#define TS_FIELD_INT int32_t
#define TS_FIELD_TEXT const char *
#define TS_DECLARE_FIELD(kind, name) TS_FIELD_##kind name;

#define TS_INSTANCE_FIELDS(X)                                                                      \
  X(TEXT, name)                                                                                    \
  X(TEXT, arch)                                                                                    \
  X(TEXT, op)                                                                                      \
  X(INT, general) /* takes every problem of its types */                                           \
  X(INT, threads)                                                                                  \
  X(INT, dynamic_lds)   /* bytes that the launch must ask for */                                   \
  X(INT, blocks_per_cu) /* by LDS and the plan's register estimate */

// For gemm and flatmm. "any" means a run-time argument: in `epilogue` built-in steps, in `scale`
// all but block, and in `gated` all but none.
#define TS_GEMM_FIELDS(X)                                                                          \
  X(TEXT, dtype)                                                                                   \
  X(TEXT, out)                                                                                     \
  X(TEXT, layout)                                                                                  \
  X(TEXT, epilogue)                                                                                \
  X(TEXT, a_op) /* "none" or a defined name */                                                     \
  X(TEXT, b_op)                                                                                    \
  X(TEXT, scale)                                                                                   \
  X(TEXT, weights) /* "plain" for gemm; "dtype", "int4" or "mxfp4" for flatmm */                   \
  X(TEXT, gated)                                                                                   \
  X(INT, tile_m)                                                                                   \
  X(INT, tile_n)                                                                                   \
  X(INT, tile_k)                                                                                   \
  X(INT, vector_a) /* elements; pointers and strides must be multiples */                          \
  X(INT, vector_b)                                                                                 \
  X(INT, vector_e)                                                                                 \
  X(INT, cluster_m)                                                                                \
  X(INT, cluster_n)                                                                                \
  X(INT, persistent)                                                                               \
  X(INT, box_a) /* rows of a tensor map's box; 0 without tensor maps */                            \
  X(INT, box_b)                                                                                    \
  X(INT, box_e)                                                                                    \
  X(INT, least_group) /* where a tensor map brings the scales of 4-bit weights, else 0 */          \
  X(INT, staggered)   /* 1 if columns of tiles begin at different places in K */                   \
  X(INT, step_cycles) /* estimate for one K tile on one CU */                                      \
  X(INT, wait_cycles) /* the least that a K tile takes for one block, waiting for loads */         \
  X(INT, tile_cycles) /* estimate for the epilogue of one output tile */

typedef struct ts_gemm_row {
  TS_GEMM_FIELDS(TS_DECLARE_FIELD)
} ts_gemm_row;

// A whole layer: sorting, quantising, both products and their sum. The instance's own `threads`,
// `dynamic_lds` and `blocks_per_cu` are the first product's. "any" means a run-time argument.
#define TS_MOE_FIELDS(X)                                                                           \
  X(TEXT, dtype)                                                                                   \
  X(TEXT, x_type)                                                                                  \
  X(TEXT, out)                                                                                     \
  X(TEXT, weights) /* "dtype", "int4" or "mxfp4" */                                                \
  X(TEXT, scale)   /* "none", "block", or "row", which takes tensor scales too */                  \
  X(TEXT, act)                                                                                     \
  X(TEXT, form)   /* "fused", or "staged", as every general instance is */                         \
  X(TEXT, reduce) /* "any" unless fused */                                                         \
  X(INT, gated)                                                                                    \
  X(INT, takes_bias) /* it takes problems without one too */                                       \
  X(INT, down_threads)                                                                             \
  X(INT, down_dynamic_lds)                                                                         \
  X(INT, down_blocks_per_cu)

typedef struct ts_moe_row {
  TS_MOE_FIELDS(TS_DECLARE_FIELD)
  // Both have one `tile_m`. Fused, the down product's `tile_k` is the first one's `tile_n`.
  ts_gemm_row gate_up, down;
} ts_moe_row;

// `scores` is what may happen to a score before the softmax: "plain" (nothing), exactly one of
// "softcap", "alibi" and "bias" (a full one), or "any" (each, or none, as the arguments say).
// Lengths, grouped heads, masks, windows, sinks, LSE, splits and the output type are always
// arguments. Unless it is general, an instance needs dim, v_dim and the rows of q, k, v and o in
// multiples of TS_ATTENTION_VECTOR elements.
#define TS_ATTENTION_FIELDS(X)                                                                     \
  X(TEXT, dtype)                                                                                   \
  X(TEXT, kv) /* the type of K and V: `dtype`, or the target's e4m3 by its own name */             \
  X(TEXT, scores)                                                                                  \
  X(INT, tile_q)  /* rows of a block; a row is one token of one of a KV head's query heads */      \
  X(INT, tile_kv) /* keys of one step */                                                           \
  X(INT, dim)     /* the most; smaller ones are served too */                                      \
  X(INT, v_dim)                                                                                    \
  X(INT, paged)       /* 1 if it also serves a paged cache, of any page size */                    \
  X(INT, boxed)       /* 1 if tensor maps bring K and V */                                         \
  X(INT, persistent)  /* 1 if a block can take one tile after another */                           \
  X(INT, in_flight)   /* bytes of K and V that a block has asked for at a time */                  \
  X(INT, step_cycles) /* estimate for one step on one CU */                                        \
  X(INT, wait_cycles) /* the least that a step takes for one block, waiting for loads */           \
  X(INT, tile_cycles) /* estimate for what a block does before and after its loop */

typedef struct ts_attention_row {
  TS_ATTENTION_FIELDS(TS_DECLARE_FIELD)
} ts_attention_row;

typedef struct ts_instance {
  TS_INSTANCE_FIELDS(TS_DECLARE_FIELD)
  const unsigned char *code; // the code object; NULL where it has not been compiled
  union {
    ts_gemm_row gemm, flatmm;
    ts_moe_row moe;
    ts_attention_row attention;
  } row; // the member that `op` names
} ts_instance;

// An architecture of the set, with the figures of its largest part for the cost model.
#define TS_TARGET_FIELDS(X)                                                                        \
  X(TEXT, arch)                                                                                    \
  X(TEXT, driver)   /* "hip" or "cuda" */                                                          \
  X(TEXT, fp8)      /* the type that `fp8` means here, or "none" */                                \
  X(INT, lacks_f32) /* as the type of a product's inputs */                                        \
  X(INT, compute_units)                                                                            \
  X(INT, megahertz)                                                                                \
  X(INT, memory_gbps)                                                                              \
  X(INT, cache_gbps)                                                                               \
  X(INT, crowded_stride) /* bytes; rows a multiple apart share few of memory's channels. Or 0 */

typedef struct ts_target {
  TS_TARGET_FIELDS(TS_DECLARE_FIELD)
} ts_target;

// An epilogue or an element operation that the config defined.
typedef struct ts_definition {
  const char *kind; // "epilogue" or "elementwise"
  const char *name;
  const char *expr;
  int32_t d_count;
  struct {
    const char *shape; // "full", "row" (one value a row) or "column"
    const char *type;  // a type's name, or "out"
  } d[TS_MAX_D];
} ts_definition;

enum { TS_KEY_SIZES = 6 };

typedef struct ts_tuning_key {
  uint64_t kind; // a hash of all that two problems must share for one's winner to suit the other
  int64_t sizes[TS_KEY_SIZES];
} ts_tuning_key;

// A measured winner.
typedef struct ts_winner {
  ts_tuning_key key;
  uint32_t instance; // its place in the set
  int32_t compute_units, split;
  double us;
  // Its estimate over the lowest one where it was measured, times its measured gain. At other sizes
  // it should still win as long as that ratio of estimates is no larger.
  double leeway;
} ts_winner;

struct ts_set {
  const ts_target *targets;
  size_t target_count;
  const ts_definition *definitions;
  size_t definition_count;
  const ts_instance *instances;
  size_t instance_count;
  const ts_winner *winners;
  size_t winner_count;
};

#endif
