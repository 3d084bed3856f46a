// Tilesmith's runtime: picks a generated kernel for a problem and launches it.
//
// No function prints or aborts. Each returns a status, and ts_last_error() names the cause.
// Structs that begin with `size` only ever grow at the end, and enumerators keep their values.
#ifndef TILESMITH_H
#define TILESMITH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TS_VERSION "0.1.0"
#define TS_API __attribute__((visibility("default")))

typedef enum ts_status {
  TS_OK = 0,
  TS_INVALID_ARGUMENT = 1,
  TS_WORKSPACE_TOO_SMALL = 2,
  TS_NOT_SERVED = 3, // no instance for these types or names, or the forced one does not fit
  TS_NO_DRIVER = 4,
  TS_NO_DEVICE = 5,
  TS_WRONG_ARCHITECTURE = 6,
  TS_DRIVER_ERROR = 7,
  TS_OUT_OF_MEMORY = 8,
  TS_FILE_ERROR = 9
} ts_status;

typedef enum ts_type {
  TS_TYPE_DEFAULT = 0,
  TS_BF16 = 1,
  TS_F16 = 2,
  TS_F32 = 3,
  TS_I8 = 4,
  TS_I32 = 5,
  TS_E4M3 = 6, // OCP's
  TS_E5M2 = 7,
  TS_E4M3FNUZ = 8, // gfx942's
  TS_E5M2FNUZ = 9,
  TS_FP8 = 10 // the e4m3 of the context's architecture
} ts_type;

// All matrices are row-major. The first letter is A's: [M,K] for N, [K,M] for T.
// The second is B's: [K,N] for N, [N,K] for T.
typedef enum ts_layout { TS_NT = 0, TS_NN = 1, TS_TN = 2, TS_TT = 3 } ts_layout;

typedef enum ts_reduce {
  TS_REDUCE_ORDERED = 0, // through the workspace: the same bits on every run
  TS_REDUCE_ATOMIC = 1   // sums may be added in any order
} ts_reduce;

// How 8-bit inputs are scaled.
typedef enum ts_scale {
  TS_SCALE_NONE = 0,
  TS_SCALE_TENSOR = 1,
  TS_SCALE_ROW = 2,  // one for each index of M, and one for each of N
  TS_SCALE_BLOCK = 3 // 1x128 on A, and 128x128 on B
} ts_scale;

TS_API const char *ts_version(void);
TS_API const char *ts_status_name(ts_status status);
// The message of this thread's last failed call.
TS_API const char *ts_last_error(void);

// A generated set, and that set opened on one device. Threads may share a context.
typedef struct ts_set ts_set;
typedef struct ts_context ts_context;

// The set that this library was generated with.
TS_API const ts_set *ts_linked_set(void);
// The names of its instances on all architectures, from index 0; NULL past the last.
TS_API const char *ts_instance_name(const ts_set *set, size_t index);

typedef struct ts_options {
  size_t size; // sizeof(ts_options)
  // A library to take the driver's calls from, such as the simulator. NULL: the one that
  // TILESMITH_HIP_LIBRARY names, else the system's.
  const char *library;
  // Non-NULL opens no device: the context only selects, as if on this architecture. Not with
  // `library`.
  const char *select_for_arch;
  int64_t compute_units; // 0: the device's own, or the architecture's largest part's
  int64_t ignore_tuning; // not 0: select by the cost model alone, as if the set had no table
} ts_options;

// Opens the set on the calling thread's current device. `options` may be NULL.
TS_API ts_status ts_open(const ts_set *set, const ts_options *options, ts_context **context);
TS_API void ts_close(ts_context *context);
TS_API const char *ts_arch(const ts_context *context);
TS_API const char *ts_device_name(const ts_context *context);
TS_API int64_t ts_compute_units(const ts_context *context);

// From now on, appends each distinct problem that the context is asked to select, prepare or launch
// to a file that `--for` reads. Threads and processes may share the file. One that holds
// anything but problems is refused. A NULL path ends the log, and fails if a line was lost.
// TILESMITH_PROBLEM_LOG=PATH has ts_open start one.
TS_API ts_status ts_log_problems(ts_context *context, const char *path);

// For programs that link no GPU runtime themselves. Memory from HIP or CUDA works as well.
TS_API ts_status ts_malloc(ts_context *context, size_t bytes, void **pointer);
TS_API ts_status ts_free(ts_context *context, void *pointer);
TS_API ts_status ts_copy_to_device(ts_context *context, void *to, const void *from, size_t bytes);
TS_API ts_status ts_copy_to_host(ts_context *context, void *to, const void *from, size_t bytes);
TS_API ts_status ts_synchronize(ts_context *context, void *stream);

// Strides count elements. `ld` is at least the row's length; vectors ignore it.
// An input's batch stride may be 0, which gives every batch the same matrix.
typedef struct ts_input {
  const void *data;
  int64_t ld, batch_stride;
} ts_input;

typedef struct ts_output {
  void *data;
  int64_t ld, batch_stride;
} ts_output;

// Scales multiply the stored values. Strides count floats: from one row of A or B (or block of
// rows) to the next, from one block of K to the next, and between batches. Unused ones are ignored.
typedef struct ts_scales {
  const float *data;
  int64_t row_stride, k_stride, batch_stride;
} ts_scales;

// What a selection rests on.
typedef enum ts_basis {
  TS_BASIS_ESTIMATED = 0, // the cost model
  TS_BASIS_NEARBY = 1,    // the tuning table's winner for similar sizes
  TS_BASIS_MEASURED = 2   // its winner for these sizes
} ts_basis;

// What selection decided for a problem.
typedef struct ts_selection {
  size_t size;          // sizeof(ts_selection), set by the caller
  const char *instance; // lives as long as the set
  size_t workspace_size;
  int64_t split_k;
  double estimated_us;
  ts_basis basis;
  double measured_us; // 0 unless the basis is TS_BASIS_MEASURED
} ts_selection;

#define TS_MAX_D 4

// A D has a value for each element of E, for each row, or for each column.
typedef enum ts_d_shape { TS_D_FULL = 0, TS_D_ROW = 1, TS_D_COLUMN = 2 } ts_d_shape;

// E = epilogue(a_op(A) * b_op(B), D0, D1, ...)
typedef struct ts_gemm_args {
  size_t size; // sizeof(ts_gemm_args)
  int64_t m, n, k, batch;
  ts_type dtype; // of A and B; bf16 by default
  ts_type out;   // of E; by default `dtype`, or bf16 for 8-bit inputs
  ts_layout layout;
  ts_reduce reduce;
  ts_input a, b;
  // Each of the steps bias, add, mul and bilinear takes the next one, in E's type.
  // A full D may be E itself. The `data` of the others is NULL.
  ts_input d[TS_MAX_D];
  ts_output e;
  const char *epilogue;    // NULL, steps such as "bias+gelu", or a name from the config
  const char *a_op, *b_op; // NULL, or names from the config
  // Finite. Where the epilogue does not name them, as `bilinear` does, alpha multiplies the product
  // and is not 0, and beta multiplies the D of each `add`.
  float alpha, beta;
  int64_t split_k;      // 0 lets selection choose
  const char *instance; // NULL, or the name of the instance to force
  void *workspace;      // 16-byte aligned; its contents never matter
  size_t workspace_size;
  ts_scale scale;
  ts_scales a_scale, b_scale;
} ts_gemm_args;

static inline ts_gemm_args ts_gemm_defaults(void) {
  ts_gemm_args args;
  memset(&args, 0, sizeof args);
  args.size = sizeof args;
  args.batch = 1;
  args.alpha = args.beta = 1;
  return args;
}

// The D tensors that `args->epilogue` takes, for callers that check their own tensors against it.
TS_API ts_status ts_gemm_d_inputs(ts_context *context, const ts_gemm_args *args, int *count,
                                  ts_type types[TS_MAX_D], ts_d_shape shapes[TS_MAX_D]);
// Selects without touching the device. Pointers count only for their alignment: NULL is aligned.
TS_API ts_status ts_gemm_select(ts_context *context, const ts_gemm_args *args,
                                ts_selection *selection);
// Selects likewise and loads the code, so that ts_gemm allocates nothing and can be captured in
// a graph. `workspace_size` may be NULL.
TS_API ts_status ts_gemm_prepare(ts_context *context, const ts_gemm_args *args,
                                 size_t *workspace_size);
// Enqueues the product on a hipStream_t or CUstream. On a bad argument nothing is launched. It is
// one if an output or the workspace shares a byte with another tensor, but for a D that is E.
TS_API ts_status ts_gemm(ts_context *context, const ts_gemm_args *args, void *stream);

// ---- flatmm: a product with weights that were packed beforehand

typedef enum ts_weights {
  TS_WEIGHTS_DTYPE = 0, // of A's type
  TS_WEIGHTS_INT4 = 1,  // nibble - 8, times a scale in `dtype` for each group along K
  TS_WEIGHTS_MXFP4 = 2  // e2m1, times an e8m0 scale for each 32 along K
} ts_weights;

// A name and version never change their meaning. Store both with the packed weights.
typedef struct ts_weight_order {
  const char *name;
  int version;
} ts_weight_order;

// The order that the context's kernels read. Its name lives as long as the library.
TS_API ts_status ts_weight_order_for(const ts_context *context, ts_weights weights,
                                     ts_weight_order *order);

// E = epilogue(a_op(A) * B^T, D0, ...), or if gated epilogue(act(gate) * up, D0, ...).
// Members without a comment are as in ts_gemm_args. Weights take no element operation.
typedef struct ts_flatmm_args {
  size_t size; // sizeof(ts_flatmm_args)
  int64_t m, n, k, batch;
  ts_type dtype; // of A: an 8- or 16-bit type
  ts_type out;
  ts_weights weights;
  ts_reduce reduce;
  int64_t group;         // as the weights were packed
  ts_weight_order order; // likewise; it has no default
  const char *gated;     // NULL, or an activation: B has 2N rows, the gate's first
  ts_input a;            // [M,K]
  ts_input b;            // packed, with ts_packing's `ld`; the batch stride counts `dtype`s
  ts_input d[TS_MAX_D];
  ts_output e;
  const char *epilogue, *a_op;
  float alpha, beta;
  int64_t split_k;
  const char *instance;
  void *workspace;
  size_t workspace_size;
  ts_scale scale;
  ts_scales a_scale, b_scale; // gated: B has the gate's rows or blocks of rows, then up's
} ts_flatmm_args;

static inline ts_flatmm_args ts_flatmm_defaults(void) {
  ts_flatmm_args args;
  memset(&args, 0, sizeof args);
  args.size = sizeof args;
  args.batch = 1;
  args.alpha = args.beta = 1;
  return args;
}

// As their namesakes of gemm.
TS_API ts_status ts_flatmm_d_inputs(ts_context *context, const ts_flatmm_args *args, int *count,
                                    ts_type types[TS_MAX_D], ts_d_shape shapes[TS_MAX_D]);
TS_API ts_status ts_flatmm_select(ts_context *context, const ts_flatmm_args *args,
                                  ts_selection *selection);
TS_API ts_status ts_flatmm_prepare(ts_context *context, const ts_flatmm_args *args,
                                   size_t *workspace_size);
TS_API ts_status ts_flatmm(ts_context *context, const ts_flatmm_args *args, void *stream);

// ---- Preparing weights. These functions take host memory, and need no context. An output may
// share no byte with another argument.

// One matrix of packed weights.
typedef struct ts_packing {
  size_t size;  // sizeof(ts_packing)
  int64_t n, k; // as in the call
  ts_type dtype;
  ts_weights weights;
  int64_t group; // int4: 32 times a power of two, or at least k. 0: 128, or mxfp4's 32
  int gated;     // not 0: there are 2N rows
  int64_t ld;    // 16 rows take 16 * ld elements. 0: k padded to 32. Always 0 for 4 bits
  ts_weight_order order;
} ts_packing;

TS_API ts_status ts_packed_size(const ts_packing *packing, size_t *bytes);
// `plain` has rows of K weights, `ld` weights apart; 0 means no gaps. 4-bit weights lie two to a
// byte, low nibble first, and each row begins a byte. Only they have `group_scales`, as
// [rows][ceil(k / group)].
TS_API ts_status ts_pack_weights(const ts_packing *packing, const void *plain, int64_t ld,
                                 const void *group_scales, void *packed, size_t packed_size);
TS_API ts_status ts_unpack_weights(const ts_packing *packing, void *plain, int64_t ld,
                                   void *group_scales, const void *packed, size_t packed_size);

// Finite values in f32, bf16 or f16. An `ld` of 0 means no gaps.
typedef struct ts_host_matrix {
  const void *data;
  ts_type type;
  int64_t rows, columns, ld;
} ts_host_matrix;

// To i8 or a named fp8 type, with a scale for each block. A block size of 0 takes the whole axis,
// so (0, 0) is one scale, and (1, 0) one a row. `values` and `scales` are row-major without gaps.
TS_API ts_status ts_quantise(const ts_host_matrix *from, ts_type to, int64_t block_rows,
                             int64_t block_columns, void *values, float *scales);
// To int4 or mxfp4, as ts_pack_weights takes them with an `ld` of 0.
TS_API ts_status ts_quantise_4bit(const ts_host_matrix *from, ts_weights to, ts_type dtype,
                                  int64_t group, void *nibbles, void *group_scales);
// From an OCP type to its FNUZ twin or back, packed or not; `converted` may be `values`.
// Multiply the values' scales by `*scale_factor` afterwards.
TS_API ts_status ts_convert_fp8(ts_type from, ts_type to, const void *values, void *converted,
                                size_t count, float *scale_factor);

#ifdef __cplusplus
}
#endif

#include "tilesmith_attention.h"
#include "tilesmith_moe.h" // NOLINT(misc-header-include-cycle): either may be included first

#endif
