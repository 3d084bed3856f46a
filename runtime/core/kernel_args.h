// Kernel arguments, shared by host and device. Includes nothing, to keep kernels quick to compile.
#ifndef TS_KERNEL_ARGS_H
#define TS_KERNEL_ARGS_H

// A chain of built-in epilogue steps has four bits a step, the first step lowest.
enum {
  TS_STEP_END,
  TS_STEP_BIAS,
  TS_STEP_ADD,
  TS_STEP_MUL,
  TS_STEP_BILINEAR,
  TS_STEP_RELU,
  TS_STEP_GELU,
  TS_STEP_GELU_TANH,
  TS_STEP_SILU,
  TS_STEP_SWIGLU_CLAMP // only as an expert's activation
};
enum { TS_STEP_BITS = 4, TS_MAX_CHAIN = 8 };

// Where a block's sums go.
enum { TS_TO_OUTPUT, TS_TO_WORKSPACE, TS_TO_ATOMICS };

// The finish kernel's block, and the sums in one 16-byte access to the workspace.
enum { TS_FINISH_THREADS = 256, TS_WORKSPACE_RUN = 4 };

// Rows of B and elements of K under one block scale.
enum { TS_SCALE_BLOCK_SIZE = 128 };

enum { TS_OUT_BF16, TS_OUT_F16, TS_OUT_F32, TS_OUT_I32 };

// Strides in elements. For A and B a row is one index of M or N, and a column one of K.
typedef struct ts_kernel_matrix {
  char *data;
  long long row_stride, column_stride, batch_stride;
} ts_kernel_matrix;

typedef struct ts_gemm_kernel_args {
  ts_kernel_matrix a, b, e, d[4];
  // Scales in f32, with a column for each block of K. For 4-bit weights `b_scale` has their
  // group scales. Packed weights and those scales have a row for each 16 of N, and count in bytes.
  ts_kernel_matrix a_scale, b_scale;
  long long up_weights, up_scales; // gated: from the gate's to the up projection's
  long long m, n, k;
  // The work is batches x slices x tiles_m x tiles_n items; a cluster's tiles count as one.
  long long tiles_m, tiles_n, slices, k_per_slice, work_items;
  char *workspace; // sums as [batch][slice][gate, up][m][workspace_ld]
  long long workspace_ld;
  unsigned blocks;       // of this launch
  unsigned destination;  // TS_TO_...
  unsigned slice_groups; // finish: how many threads share the slices of one sum
  unsigned chain, out;   // general instances: the built-in steps, and TS_OUT_...
  unsigned gate;         // general instances: the TS_STEP_... of the gate's activation
  unsigned group_shift;  // 4-bit weights: k >> group_shift is the scale's group
  unsigned xcds;         // among which the device deals out consecutive blocks
  float alpha, beta;
  float product_factor; // ahead of the epilogue's first step
  float addend_factor;  // of the D of each `add`
  float gain;           // atomics: what becomes of a sum of 1
} ts_gemm_kernel_args;

// The copy engine is slow to fill rows outside a matrix with zeros. So where a block loads its rows
// of A alone, a box has no more of them than A has.
#define TS_SHORT_BOX(rows, m) ((m) < (rows) ? (int)(m) : (rows))

// A sorted entry is token | slot << TS_SLOT_SHIFT.
enum { TS_SLOT_SHIFT = 24 };
// The block of the kernels that sort, quantise and combine; the elements that a thread quantises.
enum { TS_HELPER_THREADS = 256, TS_QUANTISED_RUN = 8 };

typedef struct ts_routing {
  const int *ids, *expert_map;
  const float *ids_weights;
  // All null for one token, whose `weights` are then its `ids_weights`.
  int *token_ids, *expert_ids, *num_valid, *first_blocks;
  int *token_count; // or null
  float *weights;
  int *tallies; // [segment][expert], or null: each block then counts all entries itself
  int tokens, topk, experts, global_experts, block_size;
  int segments, segment_size; // a sorting block places one segment of the entries
} ts_routing;

typedef struct ts_quantising {
  ts_kernel_matrix from, to, scales;
  long long rows, columns;
  unsigned from_type; // TS_OUT_...
} ts_quantising;

// A product's rows are sorted entries, its batches experts, and d[0] is its bias. Its `out` is the
// instance's own type, or f32 for rows that must not be rounded yet.
// Combining adds the rows of `a` into `e`, `slices` of them for each slot.
#ifdef __cplusplus
struct ts_moe_kernel_args : ts_gemm_kernel_args {
#else
struct ts_moe_kernel_args {
  ts_gemm_kernel_args product;
#endif
  ts_routing routing;
  ts_quantising quantising;
  ts_kernel_matrix w2, w2_scale; // fused; its bias is d[1]
  unsigned x_type, term_type;    // TS_OUT_...; the latter of what is combined
  unsigned weighted;             // whether this product, or a fused first one, takes the weight
  float limit;                   // infinite for none
};
typedef struct ts_moe_kernel_args ts_moe_kernel_args;

// Elements of q, k, v or o that a tiled attention instance moves at once.
enum { TS_ATTENTION_VECTOR = 8 };

// Strides in bytes. `data` is null for what a call does not have.
typedef struct ts_kernel_tensor {
  char *data;
  long long batch_stride, head_stride, token_stride;
} ts_kernel_tensor;

// Below 2^31, x / value is (x + (x * multiplier >> 32)) >> shift.
typedef struct ts_kernel_divisor {
  unsigned value, multiplier, shift;
} ts_kernel_divisor;

typedef struct ts_attention_kernel_args {
  ts_kernel_tensor q, k, v, o, lse, bias;
  ts_kernel_tensor slopes, sinks, k_scale, v_scale;
  // What tiles write: `o` and `lse`, or with splits the workspace. There split s has head h as head
  // s * heads + h, and an LSE is two floats: the peak, and the total of the weights.
  ts_kernel_tensor part_o, part_lse;
  const int *q_starts, *kv_starts, *kv_lens, *page_table;
  long long page_table_stride;
  // The work is pairs x tiles x splits items, where a pair is a sequence and a KV head. The tiles
  // of `pairs_together` pairs run side by side, the last and so the longest first.
  long long pairs, pairs_together, tiles, work_items;
  int heads, kv_heads, group; // query heads for each KV head
  int batch, q_tokens, q_len, kv_len, dim, v_dim, splits;
  int left, right, top_left; // query i sees key j if own(i) - left < j <= own(i) + right
  ts_kernel_divisor page;    // without a page table, 2^31
  unsigned blocks;           // of this launch, for the work
  unsigned clearing_blocks;  // that follow them, for packed tokens that no sequence has
  unsigned out, part_out;    // TS_OUT_...
  float scale, softcap;
} ts_attention_kernel_args;

#endif
