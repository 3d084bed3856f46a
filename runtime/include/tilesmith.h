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

#include "tilesmith_types.h"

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

// Scales multiply the stored values. They are floats, or e8m0 bytes for an MX type and where a call
// says so. Strides count them: from one row of A or B (or block of rows) to the next, from one
// block of K to the next, and between batches. 0 repeats a scale, and unused ones are ignored.
typedef struct ts_scales {
  const void *data;
  int64_t row_stride, k_stride, batch_stride;
} ts_scales;

// What a selection rests on.
typedef enum ts_basis {
  TS_BASIS_ESTIMATED = 0,       // the cost model
  TS_BASIS_NEARBY = 1,          // the tuning table's measured winner for similar sizes
  TS_BASIS_MEASURED = 2,        // its measured winner for these sizes
  TS_BASIS_PREDICTED = 3,       // its winner for these sizes by `tune --predict`, without a GPU
  TS_BASIS_NEARBY_PREDICTED = 4 // such a winner for similar sizes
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
  // Not 0 if the instance is a general one, which is several times slower on large problems.
  int64_t general;
  char why_general[512]; // then why no specialised one was selected, and otherwise ""
  double predicted_us;   // 0 unless the basis is TS_BASIS_PREDICTED
} ts_selection;

// The most D tensors that an epilogue takes.
#define TS_MAX_D 4

// ---- Packed weights

typedef enum ts_weights {
  TS_WEIGHTS_DTYPE = 0, // of A's type
  TS_WEIGHTS_INT4 = 1,  // nibble - 8 or a zero point, times a `dtype` for each group along K
  TS_WEIGHTS_MXFP4 = 2, // e2m1, times an e8m0 scale for each 32 along K
  TS_WEIGHTS_FP8 = 3,   // OCP's e4m3 on every architecture; the call has the scales
  TS_WEIGHTS_I8 = 4,    // likewise
  TS_WEIGHTS_NVFP4 = 5, // e2m1, times an e4m3 scale for each 16, and an f32 for gate and for up
  TS_WEIGHTS_MXFP8 = 6  // OCP's e4m3, times an e8m0 scale for each 32
} ts_weights;

// A name and version never change their meaning. Store both with the packed weights.
typedef struct ts_weight_order {
  const char *name;
  int version;
} ts_weight_order;

// The order that the context's kernels read fastest. Its name lives as long as the library. For an
// MX `dtype`, name its format: TS_WEIGHTS_MXFP4 or TS_WEIGHTS_MXFP8.
TS_API ts_status ts_weight_order_for(const ts_context *context, ts_weights weights,
                                     ts_weight_order *order);

// ---- Preparing weights. Functions without a context take host memory. An output may share no
// byte with another argument.

// One matrix of packed weights.
typedef struct ts_packing {
  size_t size;  // sizeof(ts_packing)
  int64_t n, k; // as in the call
  ts_type dtype;
  ts_weights weights;
  int64_t group; // int4: 32 times a power of two, or at least k. 0: 128, or the format's own
  int gated;     // not 0: there are 2N rows
  int64_t ld;    // 16 rows take 16 * ld elements. 0: k padded to 32. Only for `dtype`'s own
  ts_weight_order order;
  int zeros;     // not 0: int4 has a zero point for each group
  int act_order; // not 0: int4's groups follow a permutation of K
} ts_packing;

TS_API ts_status ts_packed_size(const ts_packing *packing, size_t *bytes);
// `plain` has rows of K weights, `ld` weights apart; 0 means no gaps. 4-bit weights lie two to a
// byte, low nibble first, and each row begins a byte. int4 and the MX formats have `group_scales`,
// as [rows][ceil(k / group)]. Zero points, act_order and nvfp4 need ts_load_weights.
TS_API ts_status ts_pack_weights(const ts_packing *packing, const void *plain, int64_t ld,
                                 const void *group_scales, void *packed, size_t packed_size);
TS_API ts_status ts_unpack_weights(const ts_packing *packing, void *plain, int64_t ld,
                                   void *group_scales, const void *packed, size_t packed_size);

// How a checkpoint stores its integers. docs/checkpoints.md has each library's tensors.
typedef enum ts_checkpoint_format {
  TS_CHECKPOINT_ROWS = 0,    // as ts_pack_weights takes them, with a byte for each zero point.
                             // ModelOpt, gpt-oss, fp8, and Quark's floats
  TS_CHECKPOINT_GPTQ = 1,    // words [K/8][N], and [groups][N/8] with each zero point less one
  TS_CHECKPOINT_GPTQ_V2 = 2, // with zero points as they are
  TS_CHECKPOINT_AWQ = 3,     // words [K][N/8] and [groups][N/8], even columns first; Quark's uint4
  TS_CHECKPOINT_AWQ_SIGNED = 4, // the same in two's complement: Quark's int4
  TS_CHECKPOINT_COMPRESSED = 5  // compressed-tensors: words [N][K/8] and [N/8][groups]. Its
                                // global scale divides
} ts_checkpoint_format;

// One projection's tensors, each without gaps. Those that its format lacks are NULL.
typedef struct ts_checkpoint_matrix {
  const void *weight, *scale, *zero_point;
  const int32_t *g_idx;      // [K]: the group of each column
  const float *global_scale; // nvfp4
} ts_checkpoint_matrix;

typedef struct ts_checkpoint {
  size_t size; // sizeof(ts_checkpoint)
  ts_checkpoint_format format;
  // Gated, `matrix` has the gate's rows and then up's, unless they alternate or `up` is given.
  int interleaved;
  ts_checkpoint_matrix matrix, up;
  int64_t count;      // of matrices one after another in each tensor, such as experts; 0 is 1
  ts_type scale_type; // f32, bf16, f16 or e8m0. By default the packed format's own, or f32
  // The rest is for 8-bit weights whose scales go to the call.
  ts_type weight_type;               // by default the packed one. OCP's fp8 can become FNUZ
  int64_t block_rows, block_columns; // under one of the checkpoint's scales; 0 is a whole axis
  ts_scale scale;                    // the kind that the call will name; none is coarser than that
} ts_checkpoint;

// The `dtype` that the context's architecture has for a checkpoint's activations: that type, its
// FNUZ or OCP twin, or TS_TYPE_DEFAULT if it has neither. 16-bit ones then take the same weights.
TS_API ts_status ts_dtype_for(const ts_context *context, ts_type activations, ts_type *dtype);

// Writes `count` packed matrices without gaps. With a `scale`, also each one's scales for the call,
// row-major without gaps; otherwise `scales` is NULL.
TS_API ts_status ts_load_weights(const ts_packing *packing, const ts_checkpoint *checkpoint,
                                 void *packed, size_t packed_size, float *scales);
// The same on device memory, by a kernel of the set's general `flatmm` or `moe`; without one it is
// TS_NOT_SERVED. Only a `g_idx` makes it wait for the stream.
TS_API ts_status ts_load_weights_on_device(ts_context *context, const ts_packing *packing,
                                           const ts_checkpoint *checkpoint, void *packed,
                                           size_t packed_size, float *scales, void *stream);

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
// To TS_MXFP4 or TS_MXFP8, with an e8m0 scale for each 32 of a row. Each row begins a byte.
TS_API ts_status ts_quantise_mx(const ts_host_matrix *from, ts_type to, void *values,
                                uint8_t *scales);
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

#include "tilesmith_operators.h" // NOLINT(misc-header-include-cycle): either may be included first

#endif
