// Mixture of experts. Included by tilesmith.h.
#ifndef TILESMITH_MOE_H
#define TILESMITH_MOE_H

#include "tilesmith.h" // NOLINT(misc-header-include-cycle): either may be included first

#ifdef __cplusplus
extern "C" {
#endif

// What a call does. The parts take and give ts_sorted_tokens, which may come from elsewhere.
typedef enum ts_moe_part {
  TS_MOE_LAYER = 0,   // from x, ids and their weights to out
  TS_MOE_SORT = 1,    // from ids and their weights to `sorted`
  TS_MOE_GATE_UP = 2, // from x and `sorted` to `intermediate`
  TS_MOE_DOWN = 3     // from `intermediate` and `sorted` to out
} ts_moe_part;

// Chooses among a layer's specialised instances. The general one is staged, and stands behind both.
typedef enum ts_moe_form { TS_FORM_AUTO = 0, TS_FORM_FUSED = 1, TS_FORM_STAGED = 2 } ts_moe_form;

typedef enum ts_weight_on {
  TS_WEIGHT_ON_OUTPUT = 0, // the routed weight multiplies the down product, its bias included
  TS_WEIGHT_ON_INPUT = 1   // it multiplies gate and up, their biases included
} ts_weight_on;

// Composable Kernel's format, on the device. Each expert's entries ascend by token, and are padded
// to whole blocks with `tokens | topk << 24` and weight 0. Empty experts take no block.
typedef struct ts_sorted_tokens {
  int64_t block_size;    // rows; a multiple of 16
  int32_t *token_ids;    // token | slot << 24
  float *weights;        // beside the ids
  int32_t *expert_ids;   // one local id a block; the GEMMs skip a block whose id is out of range
  int32_t *num_valid;    // [0] is the padded row count; what lies past it is never read
  int32_t *first_blocks; // [experts + 1], a running sum; may be NULL
} ts_sorted_tokens;

// One matrix for each local expert, each packed as for ts_flatmm.
typedef struct ts_expert_weights {
  const void *data;
  int64_t expert_stride; // in elements of `dtype`
  ts_scales scale;       // for 8-bit types; its batch stride is the experts'
  // NULL, or a row for each expert in `x_type`, `bias_stride` elements apart. Both matrices or
  // neither have one.
  const void *bias;
  int64_t bias_stride;
} ts_expert_weights;

// out[t] = sum over slots s of weight[t,s] * W2[e] * (act(Wg[e] * x[t]) * (Wu[e] * x[t])),
// with e = ids[t,s]. An id that is negative, too large or mapped away adds nothing.
typedef struct ts_moe_args {
  size_t size; // sizeof(ts_moe_args)
  ts_moe_part part;
  ts_moe_form form;
  int64_t tokens, hidden, inter, topk;
  int64_t experts;        // local ones
  int64_t global_experts; // entries of `expert_map`
  ts_type dtype;          // of the products; bf16 by default
  ts_type x_type;         // of x, the intermediate and biases: `dtype`, or for 8 bits bf16 or f16
  ts_type out;            // `x_type` by default, or f32
  ts_weights weights;
  int64_t group;
  ts_weight_order order;
  // 8-bit types need one. x and the intermediate are quantised on the device: by 1x128 blocks for
  // block scales, otherwise by rows. Tensor scales are one for each expert and matrix.
  ts_scale scale;
  ts_reduce reduce;
  const char *act; // NULL is "silu"; also "relu", "gelu", "gelu_tanh" and, gated, "swiglu_clamp"
  int gated;       // 1 by default; 0: W1 has only the gate's rows
  // Before the activation, gate is at most this, and up within plus and minus it. Infinity is no
  // limit. 0 is the activation's own: 7 for swiglu_clamp, and none for the others.
  float limit;
  ts_weight_on weight_on;

  const int32_t *ids;       // [tokens, topk], without gaps
  const float *ids_weights; // likewise
  // NULL, or from global ids to local ones, or to -1. AITER's `expert_mask` is no such map: its 0s
  // and 1s would route every token to experts 0 and 1.
  const int32_t *expert_map;
  ts_sorted_tokens sorted; // for the parts; a layer keeps its own in the workspace

  ts_input x;             // [tokens, hidden]
  ts_expert_weights w1;   // [2 * inter, hidden] each, the gate's rows first
  ts_expert_weights w2;   // [hidden, inter] each
  ts_output intermediate; // for the parts: [tokens * topk, inter], row token * topk + slot
  ts_output output;       // [tokens, hidden]; every row is written
  // For the first product of a call with an 8-bit `dtype`. With `data` set, x (or TS_MOE_DOWN's
  // intermediate) is already in `dtype`, and these are its scales.
  ts_scales input_scale;

  int64_t split_k; // of both products; 0 lets selection choose
  const char *instance;
  void *workspace;
  size_t workspace_size;

  // NULL, or where TS_MOE_SORT writes `tokens`. For AITER's `num_valid_ids`, which has two entries,
  // that is `sorted.num_valid + 1`.
  int32_t *token_count;
} ts_moe_args;

static inline ts_moe_args ts_moe_defaults(void) {
  ts_moe_args args;
  memset(&args, 0, sizeof args);
  args.size = sizeof args;
  args.gated = 1;
  return args;
}

// How many entries `token_ids` and `weights` need; `expert_ids` needs one for each block of them.
TS_API ts_status ts_moe_sorted_rows(const ts_moe_args *args, int64_t *rows);

// As their namesakes of gemm. Nothing waits for the device, so a graph replays with new routing.
// For all three, whether a bias or `input_scale.data` is NULL is part of the problem.
TS_API ts_status ts_moe_select(ts_context *context, const ts_moe_args *args,
                               ts_selection *selection);
TS_API ts_status ts_moe_prepare(ts_context *context, const ts_moe_args *args,
                                size_t *workspace_size);
TS_API ts_status ts_moe(ts_context *context, const ts_moe_args *args, void *stream);

#ifdef __cplusplus
}
#endif
#endif
