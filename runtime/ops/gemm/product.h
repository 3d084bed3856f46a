// One tiled matrix product, as gemm, flatmm and the experts' stages share it: its limits, its cost
// and its launches.
#ifndef TS_PRODUCT_H
#define TS_PRODUCT_H

#include "arithmetic.h"
#include "gemm.h"
#include "names.h"
#include "packing.h"

// Tiled instances count in 32 bits, with a tile to spare.
#define TS_LARGEST_INDEX ((int64_t)INT32_MAX - (1 << 16))
// HIP counts a grid's threads in 32 bits, and a block has at most 1024.
#define TS_MOST_BLOCKS (((int64_t)1 << 22) - 1)

typedef struct ts_product {
  const ts_gemm_row *row;
  const ts_gemm_problem *problem;
  int32_t threads, dynamic_lds, blocks_per_cu;
  int64_t b_matrices; // batches, or experts
  bool sorted;        // by expert, so that m is only a limit
} ts_product;

// What a product moves and multiplies. `tiles` counts a cluster's as one.
typedef struct ts_workload {
  int64_t tiles;
  double filled_rows; // of a block's tile, on average
  double memory_bytes, cache_bytes;
  double fabric_bytes; // of the latter, those that miss L2
  double written_bytes;
  bool shares_weights; // whether most of B has several tiles that read it
} ts_workload;

// For a specialised instance, all but the types. `a_rows` is how many rows of A one block
// addresses.
const char *ts_product_refusal(const ts_gemm_row *row, const ts_gemm_problem *problem,
                               int64_t a_rows);
// With the problem's split of K, else with `split`, or the best one if that is 0 too.
ts_estimate ts_product_cost(const ts_product *product, const ts_workload *load,
                            const ts_machine *machine, int64_t split);

// How many blocks run at once. A cluster that shares operands counts as one.
int64_t ts_product_places(const ts_product *product, const ts_machine *machine);

// With it, a kernel's `ts_divided` is exact for dividends up to TS_MOST_BLOCKS.
unsigned ts_reciprocal_for(int64_t divisor);

ts_gemm_kernel_args ts_product_args(const ts_product *product, const ts_gemm_args *call,
                                    int64_t slices);
void ts_product_step(const ts_product *product, const ts_machine *machine,
                     const ts_gemm_kernel_args *args, ts_step *step);
// Applies the epilogue to the sum of `slices` slices of the workspace; of none, before atomics.
void ts_finish_step(const ts_product *product, const ts_machine *machine,
                    const ts_gemm_kernel_args *args, int64_t slices, ts_step *step);

static inline bool a_is_transposed(const ts_gemm_problem *problem) {
  return problem->layout == TS_TN || problem->layout == TS_TT;
}

static inline bool b_is_transposed(const ts_gemm_problem *problem) {
  return problem->layout == TS_NN || problem->layout == TS_TN;
}

static inline bool has_short_box(const ts_gemm_row *row, const ts_gemm_problem *problem) {
  return row->cluster_n == 1 && !a_is_transposed(problem);
}

static inline int64_t sides(const ts_gemm_problem *problem) {
  return problem->gate.step ? 2 : 1;
}

static inline const char *weights_word(ts_gemm_weights weights) {
  return weights == TS_B_PLAIN ? "plain" : ts_weights_name(ts_format_in(weights));
}

// Weights in the space of one of A's values.
static inline int64_t weight_density(const ts_gemm_problem *problem) {
  const int bits = ts_weight_formats[ts_format_in(problem->weights)].bits;
  return bits ? ts_types[problem->dtype].bits / bits : 1;
}

// Of the tiles that share their B.
static inline int64_t block_rows(const ts_gemm_row *row) {
  return (int64_t)row->tile_m * row->cluster_m;
}

static inline int64_t tiles_down(const ts_gemm_row *row, const ts_gemm_problem *problem) {
  return divide_up(problem->m, block_rows(row));
}

static inline int64_t tiles_across(const ts_gemm_row *row, const ts_gemm_problem *problem) {
  return divide_up(problem->n, (int64_t)row->tile_n * row->cluster_n);
}

// An empty K still takes one.
static inline int64_t tiles_deep(const ts_gemm_row *row, const ts_gemm_problem *problem) {
  return problem->k ? divide_up(problem->k, row->tile_k) : 1;
}

static inline int64_t cluster_blocks(const ts_gemm_row *row) {
  return (int64_t)row->cluster_m * row->cluster_n;
}

// The copy engine is slow to fill rows outside a matrix with zeros. So where a block loads its rows
// of A alone, a box has no more of them than A has.
static inline int64_t box_rows(const ts_gemm_row *row, const ts_gemm_problem *problem,
                               int64_t height) {
  if (a_is_transposed(problem)) return row->box_a;
  return row->cluster_n == 1 ? least(height, problem->m)
                             : divide_up(height, (int64_t)row->cluster_n * 8) * 8;
}

static inline bool is_aligned(const ts_gemm_operand *operand, int32_t vector) {
  return operand->alignment >= least((int64_t)vector * operand->element_bytes, 16);
}

// Vectors are powers of two.
static inline bool has_whole_vectors(const ts_gemm_operand *operand, int32_t vector) {
  return is_aligned(operand, vector) && (operand->columns & (vector - 1)) == 0;
}

// Atomics take partial sums through E, which must hold them as well as f32 would. An integer E
// would round and saturate each slice by itself.
static inline bool adds_atomically(const ts_gemm_problem *problem) {
  return problem->reduce == TS_REDUCE_ATOMIC && problem->out == TS_F32;
}

static inline int64_t workspace_ld(const ts_gemm_problem *problem) {
  return divide_up(problem->n, TS_WORKSPACE_RUN) * TS_WORKSPACE_RUN;
}

static inline double slice_bytes(const ts_gemm_problem *problem) {
  return (double)problem->batch * (double)problem->m *
         (double)(workspace_ld(problem) * sides(problem) * 4);
}

// Strides that address nothing are 0 once a call is checked.
static inline ts_kernel_matrix ts_kernel_scales(const ts_scales *scales) {
  return (ts_kernel_matrix){(char *)scales->data, scales->row_stride, scales->k_stride,
                            scales->batch_stride};
}

static inline unsigned kernel_out(ts_type out) {
  return out == TS_BF16  ? TS_OUT_BF16
         : out == TS_F16 ? TS_OUT_F16
         : out == TS_F32 ? TS_OUT_F32
                         : TS_OUT_I32;
}

#endif
