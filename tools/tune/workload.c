#include "tools/tune/workload.h"

#include <math.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/core/context.h"
#include "runtime/core/names.h"
#include "runtime/core/request.h"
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

product_values values_for_product(ts_type dtype, ts_scale scale, int64_t depth) {
  const double weight = weight_magnitude(depth);
  double a = 1, b = weight;
  if (ts_type_bytes(dtype) == 1 && scale != TS_SCALE_NONE) a = b = 32;
  if (ts_is_fp8(dtype) && scale == TS_SCALE_NONE) b = fmax(weight, 0.125);
  if (dtype == TS_I8 && scale == TS_SCALE_NONE) a = b = 2;
  return (product_values){{LEFT_FACTORS, dtype, a},
                          {RIGHT_FACTORS, dtype, b},
                          {SCALES, TS_F32, 1 / a},
                          {SCALES, TS_F32, 2 * weight / b}};
}

// Any order of random weights is random, so they need no packer.
void add_packed_weights(workload *load, void *pointer, ts_packing packing, value_kind values,
                        int64_t matrices, int64_t stride) {
  ts_packed_plan plan;
  ts_plan_packing(&packing, &plan); // as the problem's line has done
  const int64_t element = ts_type_bytes(values.type);
  const int64_t elements = (matrices - 1) * stride + plan.bytes / element;
  if (packing.weights == TS_WEIGHTS_DTYPE) {
    add_input(load, pointer, values, elements);
    return;
  }
  tensor *added = add_input(load, pointer, (value_kind){ANY_BYTES, TS_I8, 1}, elements * element);
  added->group_scales.values = packing.weights == TS_WEIGHTS_INT4
                                   ? (value_kind){SCALES, values.type, values.magnitude / 4}
                                   : (value_kind){E8M0_SCALES, TS_I8, values.magnitude / 2};
  added->group_scales.first = (size_t)plan.at.scales;
  added->group_scales.bytes = (size_t)(plan.bytes - plan.at.scales);
  added->group_scales.stride = (size_t)(stride * element);
  added->group_scales.count = stride ? (size_t)matrices : 1;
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
    for (size_t matrix = 0; matrix < t->group_scales.count; ++matrix)
      if (!fill_with_values(pools, device, t->group_scales.values,
                            data + matrix * t->group_scales.stride + t->group_scales.first,
                            t->group_scales.bytes, why))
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

ts_status workload_launch(const workload *load, ts_context *context, const char *instance,
                          int64_t split, unsigned turn) {
  _Alignas(max_align_t) char args[sizeof load->args];
  memcpy(args, load->args, sizeof args);
  ts_set_options(load->schema, args,
                 (ts_call_options){instance, load->workspace, load->workspace_size});
  for (const tensor *t = load->tensors; t < load->tensors + load->tensor_count; ++t) {
    const char *data = t->memory + turn % (unsigned)t->copies * t->stride + t->skew;
    memcpy(args + t->pointer_at, (const void *)&data, sizeof data);
  }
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
