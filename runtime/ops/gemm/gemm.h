// A GEMM problem after its arguments have been checked.
#ifndef TS_GEMM_H
#define TS_GEMM_H

#include "activations.h"
#include "names.h"
#include "operator.h"
#include "packing.h"

enum { TS_NAME_SIZE = 32, TS_EPILOGUE_SIZE = 80 };

// An operand as it lies in memory: `rows` rows of `columns` elements. A per-row or per-column D
// is one row. Strides that are never used (one row, one batch) are 0.
typedef struct ts_gemm_operand {
  int64_t rows, columns, ld, batch_stride;
  int32_t element_bytes;
  int32_t alignment; // bytes that divide the pointer and both strides, at most 16
} ts_gemm_operand;

// gemm's, and then ts_weights in its order.
typedef enum ts_gemm_weights {
  TS_B_PLAIN,
  TS_B_PACKED,
  TS_B_INT4,
  TS_B_MXFP4,
  TS_B_FP8,
  TS_B_I8,
  TS_B_NVFP4,
  TS_B_MXFP8
} ts_gemm_weights;

static inline ts_gemm_weights ts_packed_as(ts_type dtype, ts_weights weights) {
  return (ts_gemm_weights)(TS_B_PACKED + ts_resolve_weights(dtype, weights));
}

static inline ts_weights ts_format_in(ts_gemm_weights weights) {
  return weights == TS_B_PLAIN ? TS_WEIGHTS_DTYPE : (ts_weights)(weights - TS_B_PACKED);
}

// Whether the call has scales for them, though A has 16 bits.
static inline bool ts_are_bytes(ts_gemm_weights weights) {
  return weights == TS_B_FP8 || weights == TS_B_I8;
}

// Holds no pointer to a call's data, and is zeroed first: its bytes are the key of the selection
// cache.
typedef struct ts_gemm_problem {
  int64_t m, n, k, batch;
  int64_t split_k; // 0: choose
  ts_gemm_operand a, b, e, d[TS_MAX_D];
  ts_type dtype, out; // never TS_TYPE_DEFAULT; TS_FP8 only until ts_resolve_type
  ts_type x_type;     // that of `a` where the call quantises it, and else TS_TYPE_DEFAULT
  int32_t e8m0;       // 1 if block scales are bytes
  int32_t zeros, act_order, invariant;
  int32_t scales_apart; // 1 if an MX order's scales do not follow the weights
  ts_layout layout;
  ts_reduce reduce;
  ts_d_shape d_shape[TS_MAX_D];
  ts_type d_type[TS_MAX_D];
  ts_scale scale;
  ts_gemm_weights weights;
  ts_packed_geometry packed; // unless the weights are plain
  ts_gate gate;
  float limit;         // of the gate; infinite for none
  int32_t group_shift; // packed scales: k >> group_shift is the group
  int32_t d_count;
  uint32_t chain;           // the built-in steps
  int32_t defined_epilogue; // 1 if a step of `epilogue` is a name from the config
  // Each 0 or 1. `bilinear` names both, and a defined epilogue those in its expression.
  int32_t names_alpha, names_beta;
  char epilogue[TS_EPILOGUE_SIZE], a_op[TS_NAME_SIZE], b_op[TS_NAME_SIZE]; // "none" if absent
} ts_gemm_problem;

// As in BLAS, an alpha that the epilogue does not name multiplies the product before the first
// step, and such a beta the D of each `add`.
static inline float ts_product_factor(const ts_gemm_problem *problem, float alpha) {
  return problem->names_alpha ? 1 : alpha;
}
static inline float ts_addend_factor(const ts_gemm_problem *problem, float beta) {
  return problem->names_beta ? 1 : beta;
}
// Each fails for a value that the problem cannot honour.
ts_status ts_gemm_check_alpha(const ts_gemm_problem *problem, float alpha);
ts_status ts_gemm_check_beta(const ts_gemm_problem *problem, float beta);

// Checks everything but null pointers and the workspace.
ts_status ts_gemm_check(const ts_set *set, const ts_gemm_args *args, ts_gemm_problem *problem);
// The part of that which needs no strides. Operands get only their sizes.
ts_status ts_gemm_shape(const ts_set *set, const ts_gemm_args *args, ts_gemm_problem *problem);
// The same for any weights.
ts_status ts_product_shape(const ts_set *set, const ts_gemm_args *args, ts_gemm_weights weights,
                           ts_gemm_problem *problem);
ts_status ts_product_d_inputs(const ts_gemm_problem *problem, int *count, ts_type types[TS_MAX_D],
                              ts_d_shape shapes[TS_MAX_D]);
static inline ts_type ts_usual_out(const ts_gemm_problem *problem) {
  return problem->x_type ? problem->x_type : ts_default_out(problem->dtype);
}
// The rest of it.
ts_status ts_gemm_check_operands(const ts_gemm_args *args, ts_gemm_problem *problem);
// One of them. `operand` arrives with its rows, columns and element size.
ts_status ts_check_operand(const char *name, ts_input given, int64_t batch,
                           ts_gemm_operand *operand);
// Refuses what would let a row's bits follow the batch, and keeps K whole.
ts_status ts_check_invariant(int invariant, ts_reduce reduce, int64_t *split_k);
// An operand of these sizes without gaps, at an aligned address. An absent one stays so.
void ts_make_dense(ts_gemm_operand *operand, int64_t rows, int64_t columns);
extern const char *const ts_d_names[TS_MAX_D];
// Whether that D is full and begins where E does.
static inline bool ts_gemm_is_in_place(const ts_gemm_args *args, const ts_gemm_problem *problem,
                                       int d) {
  return args->d[d].data == args->e.data && problem->d_shape[d] == TS_D_FULL;
}
// What only a launch needs: no null pointer, and E's strides in a D that is E.
ts_status ts_gemm_check_pointers(const ts_gemm_args *args, const ts_gemm_problem *problem);

const char *ts_layout_name(ts_layout layout);
ts_view ts_operand_view(const char *name, const void *data, const ts_gemm_operand *operand,
                        int64_t batch);

// flatmm's `check` leaves a ts_gemm_args too, so the two operators share all the rest.
ts_status ts_product_complete(const ts_target *target, ts_gemm_args *args,
                              ts_gemm_problem *problem);
ts_check_launch_fn ts_product_check_launch;
ts_wanted_row_fn ts_product_wanted_row;
ts_tuning_facts_fn ts_product_tuning_facts;
ts_refusal_fn ts_gemm_refusal;
ts_cost_fn ts_gemm_cost;
ts_typical_fn ts_product_typical;
ts_steps_fn ts_gemm_steps;
ts_to_line_fn ts_product_to_line;

#define TS_PRODUCT_OPERATOR                                                                        \
  .problem_size = sizeof(ts_gemm_problem), .check_launch = ts_product_check_launch,                \
  .wanted_row = ts_product_wanted_row, .tuning_facts = ts_product_tuning_facts,                    \
  .refusal = ts_gemm_refusal, .cost = ts_gemm_cost, .steps = ts_gemm_steps,                        \
  .typical = ts_product_typical, .to_line = ts_product_to_line

// For the lines of any product. They give a key's value, or its default.
int64_t ts_line_ld(const ts_gemm_operand *matrix);
int64_t ts_line_weights(ts_type dtype, ts_gemm_weights weights);
int64_t ts_line_order(const ts_target *target, ts_type dtype, ts_gemm_weights weights,
                      const ts_packed_geometry *at);
int64_t ts_line_group(ts_gemm_weights weights, int64_t group_shift, int64_t k);
void ts_note_matrix(int64_t *offset, const ts_gemm_operand *matrix);

#endif
