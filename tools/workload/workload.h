// One problem's operands on the device, and its call.
#ifndef WORKLOAD_WORKLOAD_H
#define WORKLOAD_WORKLOAD_H

#include "gen/problem/problem_syntax.h"
#include "runtime/ops/gemm/gemm.h"
#include "tools/workload/values.h"

// Launches take turns, each with other copies of the inputs, so that none finds them in a cache.
enum { TURNS = 16, MOST_TENSORS = 16, TENSOR_ALIGNMENT = 1024 };

typedef struct tensor {
  size_t pointer_at; // in the arguments
  size_t bytes;
  size_t skew;   // from an aligned address to its first element
  int copies;    // 0 for a random input, until it is placed
  char *memory;  // of the first copy
  size_t stride; // to the next one
  // It is an output, or a table from the host, or random.
  ts_type output;
  bool is_updated; // a random input that each launch changes
  char *original;  // its first copy as it was placed, on the host
  char *table;     // all its copies, without gaps
  value_kind values;
  size_t matrices, matrix_stride; // of packed weights, each of which ends in these:
  struct {
    value_kind values;
    size_t first, bytes;
  } trailers[2]; // group scales, and a permutation or factors
} tensor;

typedef struct workload {
  const problem *item;
  const ts_schema *schema; // of `args`
  _Alignas(max_align_t) char args[TS_MAX_ARGS_BYTES];
  ts_status (*launch)(const struct workload *load, void *args, ts_context *context);
  // NULL, or what writes the indices that its first launches would, for a run that skips them.
  ts_status (*fill_workspace)(const struct workload *load, const ts_instance *instance,
                              int64_t split, ts_context *context);
  bool is_predicted; // then it has one turn, and the order of pages makes no difference
  bool is_invariant;
  // How far two right results may lie apart, as a share of their size.
  double tolerance;
  tensor tensors[MOST_TENSORS];
  int tensor_count;
  bool fits_cache; // even with all copies of its inputs
  void *workspace;
  size_t workspace_size;
} workload;

// For the operator's `workload` to complete.
workload workload_of(const problem *item);
bool workload_place(workload *load, gpu *device, value_pools *pools, size_t workspace_size,
                    failure *why);
// Gives the inputs that launches change the values that they had when they were placed.
bool workload_restore(const workload *load, gpu *device, failure *why);
// Writes the call's arguments for one turn.
void workload_arguments(const workload *load, const char *instance, unsigned turn, void *to);
// Enqueues one call. `split` is a suggestion, as to the operator's `cost`.
ts_status workload_launch(const workload *load, ts_context *context, const char *instance,
                          int64_t split, unsigned turn);
void workload_free(workload *load);

// ---- For the operators' own descriptions. Each `pointer` is the address of one in `load->args`.

tensor *add_input(workload *load, void *pointer, value_kind values, int64_t elements);
void add_output(workload *load, void *pointer, ts_type type, int64_t elements);
// Returns `copies` times `words` zeroed 32-bit words, for the caller to fill.
void *add_table(workload *load, void *pointer, int64_t words, int copies);

// Factors and scales such that a product of `depth` terms has a magnitude near 1: nothing
// overflows f16, activations are not in their linear range, and a bias counts.
typedef struct product_values {
  value_kind a, b, a_scales, b_scales;
} product_values;
product_values values_for_product(ts_type dtype, ts_gemm_weights weights, ts_scale scale, bool e8m0,
                                  int64_t depth);

// `stride` counts elements of the packing's `dtype`.
void add_packed_weights(workload *load, void *pointer, ts_packing packing, value_kind values,
                        int64_t matrices, int64_t stride);
// From the first element to the last.
int64_t matrices_span(int64_t count, int64_t stride, int64_t rows, int64_t ld, int64_t columns);
// Sixteen roundings to the type, and no less than long f32 sums may differ by.
double tolerance_of(ts_type type);

#endif
