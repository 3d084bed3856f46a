#include "tools/workload/workload.h"

#include <math.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/core/names.h"
#include "runtime/dispatch/context.h"
#include "runtime/dispatch/request.h"
#include "tools/harness/numbers.h"

static tensor *add_tensor(workload *load, void *pointer, size_t bytes) {
  uintptr_t made_up;
  memcpy(&made_up, pointer, sizeof made_up);
  tensor *added = &load->tensors[load->tensor_count++];
  *added = (tensor){.pointer_at = (size_t)((char *)pointer - load->args),
                    .bytes = bytes,
                    .skew = made_up % MADE_UP_ADDRESS};
  return added;
}

tensor *add_input(workload *load, void *pointer, value_kind values, int64_t elements) {
  tensor *added = add_tensor(load, pointer, (size_t)elements * ts_type_bytes(values.type));
  added->values = values;
  return added;
}

void add_output(workload *load, void *pointer, ts_type type, int64_t elements) {
  tensor *added = add_tensor(load, pointer, (size_t)elements * ts_type_bytes(type));
  added->output = type;
  added->copies = 1;
}

void *add_table(workload *load, void *pointer, int64_t words, int copies) {
  tensor *added = add_tensor(load, pointer, (size_t)words * sizeof(int32_t));
  added->copies = copies;
  return added->table = allocate_zeroed((size_t)copies, added->bytes + 1);
}

static double weight_magnitude(int64_t depth) {
  return depth > 1 ? ldexp(1, -(ilogb((double)depth) + 1) / 2) : 1;
}

product_values values_for_product(ts_type dtype, ts_gemm_weights weights, ts_scale scale, bool e8m0,
                                  int64_t depth) {
  const double weight = weight_magnitude(depth);
  const ts_type b_type = weights == TS_B_FP8 ? TS_E4M3 : weights == TS_B_I8 ? TS_I8 : dtype;
  const ts_type scales = e8m0 || ts_is_mx(dtype) ? TS_E8M0 : TS_F32;
  double a = 1, b = weight;
  if (scale != TS_SCALE_NONE) b = 32, a = b_type == dtype ? b : 1;
  if (ts_is_fp8(b_type) && scale == TS_SCALE_NONE) b = fmax(weight, 0.125);
  if (b_type == TS_I8 && scale == TS_SCALE_NONE) a = b = 2;
  return (product_values){{dtype == TS_MXFP4 ? ANY_BYTES : LEFT_FACTORS, dtype, a},
                          {RIGHT_FACTORS, b_type, b},
                          {SCALES, scales, dtype == TS_MXFP4 ? 0.5 : 1 / a},
                          {SCALES, scales, 2 * weight / b}};
}

static value_kind group_scales_for(const ts_packing *packing, double magnitude) {
  if (packing->weights == TS_WEIGHTS_INT4)
    return (value_kind){packing->zeros ? SCALES_AND_ZEROS : SCALES, packing->dtype, magnitude / 4};
  if (packing->weights == TS_WEIGHTS_NVFP4) return (value_kind){SCALES, TS_E4M3, 1};
  return (value_kind){SCALES, TS_E8M0, magnitude / 2};
}

// Any order of random weights is random, so they need no packer.
void add_packed_weights(workload *load, void *pointer, ts_packing packing, value_kind values,
                        int64_t matrices, int64_t stride) {
  ts_packed_plan plan;
  ts_plan_packing(&packing, &plan); // as the problem's line has done
  const ts_packed_geometry *at = &plan.at;
  const int64_t stride_bytes = stride * ts_type_bytes(plan.packing.dtype);
  const value_kind codes = !at->scales             ? values
                           : plan.weight_bits == 8 ? (value_kind){RIGHT_FACTORS, TS_E4M3, 2}
                                                   : (value_kind){ANY_BYTES, TS_I8, 1};
  tensor *added =
      add_input(load, pointer, codes,
                ((matrices - 1) * stride_bytes + at->bytes) / ts_type_bytes(codes.type));
  if (!at->scales) return;
  added->matrices = stride ? (size_t)matrices : 1, added->matrix_stride = (size_t)stride_bytes;
  added->trailers[0].values = group_scales_for(&plan.packing, values.magnitude);
  added->trailers[0].first = (size_t)at->scales;
  added->trailers[0].bytes = (size_t)((at->tail ? at->tail : at->bytes) - at->scales);
  added->trailers[1].values = packing.act_order
                                  ? (value_kind){INDICES, TS_I32, (double)packing.k}
                                  : (value_kind){SCALES, TS_F32, values.magnitude / 2};
  added->trailers[1].first = (size_t)at->tail;
  added->trailers[1].bytes = at->tail ? (size_t)(at->bytes - at->tail) : 0;
}

int64_t matrices_span(int64_t count, int64_t stride, int64_t rows, int64_t ld, int64_t columns) {
  return count && rows && columns ? (count - 1) * stride + (rows - 1) * ld + columns : 0;
}

double tolerance_of(ts_type type) {
  return is_integer_type(type) ? 0x1p-8 : fmax(8 * type_spacing(type, 1), 0x1p-8);
}

static ts_status launch_plainly(const workload *load, void *args, ts_context *context) {
  return ts_request_launch(context, load->item->op, args, NULL);
}

workload workload_of(const problem *item) {
  return (workload){.item = item, .schema = item->op->schema, .launch = launch_plainly};
}

static size_t aligned_size(size_t bytes) {
  return (bytes / TENSOR_ALIGNMENT + 1) * TENSOR_ALIGNMENT;
}

// Returns the bytes that all copies take.
static size_t count_copies(workload *load, double cold_bytes) {
  tensor *const end = load->tensors + load->tensor_count;
  double random_bytes = 1;
  for (const tensor *t = load->tensors; t < end; ++t)
    random_bytes += t->copies ? 0 : (double)t->bytes;
  load->fits_cache = TURNS * random_bytes < cold_bytes;
  size_t total = 0;
  for (tensor *t = load->tensors; t < end; ++t) {
    if (!t->copies) t->copies = (int)fmin(TURNS, ceil(cold_bytes / random_bytes));
    t->stride = aligned_size(t->skew + t->bytes);
    total += t->stride * (size_t)t->copies;
  }
  return total;
}

static bool fill_tensor(const tensor *t, gpu *device, value_pools *pools, failure *why) {
  if (t->output) return true;
  if (!t->table &&
      !fill_with_values(pools, device, t->values, t->memory, t->stride * (size_t)t->copies, why))
    return false;
  for (size_t copy = 0; copy < (size_t)t->copies; ++copy) {
    char *data = t->memory + copy * t->stride + t->skew;
    if (t->table && !runtime_succeeded(ts_copy_to_device(gpu_context(device), data,
                                                         t->table + copy * t->bytes, t->bytes),
                                       why))
      return false;
    for (size_t i = 0; i < 2 * t->matrices; ++i)
      if (t->trailers[i % 2].bytes &&
          !fill_with_values(pools, device, t->trailers[i % 2].values,
                            data + i / 2 * t->matrix_stride + t->trailers[i % 2].first,
                            t->trailers[i % 2].bytes, why))
        return false;
  }
  return true;
}

bool workload_place(workload *load, gpu *device, value_pools *pools, size_t workspace_size,
                    failure *why) {
  const size_t tensor_bytes = count_copies(load, (double)gpu_cold_bytes(device));
  char *next;
  if (workspace_size > SIZE_MAX - tensor_bytes)
    return fail_with(why, EXIT_CHECK_FAILED, "its workspace is larger than any GPU");
  if (!gpu_device_block(device, OPERAND_BLOCK, tensor_bytes + workspace_size, &next, why))
    return false;
  for (tensor *t = load->tensors; t < load->tensors + load->tensor_count; ++t) {
    t->memory = next;
    next += t->stride * (size_t)t->copies;
    if (!fill_tensor(t, device, pools, why)) return false;
    if (!t->is_updated) continue;
    t->original = allocate_zeroed(t->stride, 1);
    if (!runtime_succeeded(ts_copy_to_host(gpu_context(device), t->original, t->memory, t->stride),
                           why))
      return false;
  }
  load->workspace = workspace_size ? next : NULL;
  load->workspace_size = workspace_size;
  return true;
}

bool workload_restore(const workload *load, gpu *device, failure *why) {
  for (const tensor *t = load->tensors; t < load->tensors + load->tensor_count; ++t)
    if (t->original &&
        !runtime_succeeded(
            ts_copy_to_device(gpu_context(device), t->memory, t->original, t->stride), why))
      return false;
  return true;
}

void workload_arguments(const workload *load, const char *instance, unsigned turn, void *to) {
  char *args = memcpy(to, load->args, load->schema->args_size);
  ts_set_options(load->schema, args,
                 (ts_call_options){instance, load->workspace, load->workspace_size});
  for (const tensor *t = load->tensors; t < load->tensors + load->tensor_count; ++t) {
    const char *data = t->memory + turn % (unsigned)t->copies * t->stride + t->skew;
    memcpy(args + t->pointer_at, (const void *)&data, sizeof data);
  }
}

ts_status workload_launch(const workload *load, ts_context *context, const char *instance,
                          int64_t split, unsigned turn) {
  _Alignas(max_align_t) char args[sizeof load->args];
  workload_arguments(load, instance, turn, args);
  context->trial_split = split;
  const ts_status status = load->launch(load, args, context);
  context->trial_split = 0;
  return status;
}

void workload_free(workload *load) {
  for (int i = 0; i < load->tensor_count; ++i) {
    free(load->tensors[i].table);
    free(load->tensors[i].original);
  }
  load->tensor_count = 0;
}
