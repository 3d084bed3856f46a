// The host's time for a call of ts_gemm, beside that of the driver's own launch of the same kernel
// with its arguments ready. Or, without a device, its time for selection alone.
#include <stdio.h>
#include <stdlib.h>

#include "gen/set/kernel_set.h"
#include "runtime/dispatch/context.h"
#include "runtime/drivers/cuda_api.h"
#include "runtime/drivers/hip_api.h"
#include "tools/harness/numbers.h"
#include "tools/tune/timing.h"

// A burst is far shorter than a driver's queue, so the host never waits for the device.
enum { SIZE = 256, BURST = 100, ROUNDS = 201 };

// The launch as the runtime handed it to the driver.
static struct {
  void *function;
  ts_gemm_kernel_args args;
  ts_cuda_tensor_map maps[TS_MAX_TENSOR_MAPS];
  int map_count;
  void *parameters[1 + TS_MAX_TENSOR_MAPS];
  ts_cuda_launch_config config;
  ts_cuda_launch_attribute attribute;
} seen;
static size_t args_size = sizeof seen.args;
static ts_driver real_driver;
static ts_cuda_calls cuda;
static ts_hip_calls hip;

static int note_cuda_launch(const ts_cuda_launch_config *config, void *function, void **parameters,
                            void **extra) {
  seen.config = *config;
  seen.attribute = *config->attributes;
  seen.config.attributes = &seen.attribute;
  seen.parameters[0] = &seen.args;
  for (int i = 0; i < seen.map_count; ++i)
    seen.parameters[1 + i] = memcpy(&seen.maps[i], parameters[1 + i], sizeof seen.maps[i]);
  return cuda.cuLaunchKernelEx(config, function, parameters, extra);
}

static ts_status note_steps(ts_device *device, const ts_step *steps, void *const *kernels,
                            int count, void *stream) {
  seen.function = kernels[0];
  seen.args = steps->args.gemm;
  seen.map_count = steps->map_count;
  seen.config = (ts_cuda_launch_config){
      .grid = {steps->blocks}, .block = {steps->threads}, .shared_bytes = steps->dynamic_lds};
  return real_driver.launch(device, steps, kernels, count, stream);
}

static ts_status note_launch(ts_context *context, const ts_gemm_args *args) {
  ts_device *device = context->device;
  const ts_driver *driver = device->driver;
  const bool is_cuda = driver == &ts_cuda_driver;
  ts_cuda_calls *cuda_calls = device->calls;
  ts_driver noting = real_driver = *driver;
  noting.launch = note_steps;
  device->driver = &noting;
  if (is_cuda) {
    cuda = *cuda_calls;
    cuda_calls->cuLaunchKernelEx = note_cuda_launch;
  } else {
    hip = *(ts_hip_calls *)device->calls;
  }
  const ts_status status = ts_gemm(context, args, NULL);
  if (is_cuda) *cuda_calls = cuda;
  device->driver = driver;
  return status;
}

static int launch_bare(void) {
  static void *extra[] = {(void *)TS_HIP_LAUNCH_BUFFER_POINTER, &seen.args,
                          (void *)TS_HIP_LAUNCH_BUFFER_SIZE, &args_size, (void *)TS_HIP_LAUNCH_END};
  const ts_cuda_launch_config *c = &seen.config;
  if (cuda.cuLaunchKernelEx) return cuda.cuLaunchKernelEx(c, seen.function, seen.parameters, NULL);
  return hip.hipModuleLaunchKernel(seen.function, c->grid[0], 1, 1, c->block[0], 1, 1,
                                   c->shared_bytes, NULL, NULL, extra);
}

// `args` is NULL for the bare launch.
static bool time_burst(ts_context *context, const ts_gemm_args *args, double *us, failure *why) {
  int error = 0;
  const double start = seconds_now();
  for (int i = 0; i < BURST && !error; ++i)
    error = args ? (int)ts_gemm(context, args, NULL) : launch_bare();
  *us = 1e6 * (seconds_now() - start) / BURST;
  if (error && !args) return fail_with(why, EXIT_CHECK_FAILED, "the driver gave error %d", error);
  return runtime_succeeded(error ? (ts_status)error : ts_synchronize(context, NULL), why);
}

static int by_value(const void *left, const void *right) {
  const double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

static double median(double times[ROUNDS]) {
  qsort(times, ROUNDS, sizeof *times, by_value);
  return times[ROUNDS / 2];
}

static bool compare(ts_context *context, const ts_gemm_args *args, failure *why) {
  double ours[ROUNDS], bare[ROUNDS];
  if (!runtime_succeeded(note_launch(context, args), why)) return false;
  for (int round = 0; round < ROUNDS; ++round)
    if (!time_burst(context, args, &ours[round], why) ||
        !time_burst(context, NULL, &bare[round], why))
      return false;
  printf("%d tensor maps: ts_gemm %.2f us, bare launch %.2f us, difference %.2f us\n",
         seen.map_count, median(ours), median(bare), median(ours) - median(bare));
  return true;
}

static bool read_selected_code(kernel_set *files, ts_context *context, const ts_gemm_args *args,
                               failure *why) {
  ts_selection chosen = {.size = sizeof chosen};
  if (!runtime_succeeded(ts_gemm_select(context, args, &chosen), why)) return false;
  printf("%s, %s\n", ts_device_name(context), chosen.instance);
  const ts_instance *rows = kernel_set_registry(files)->instances;
  size_t index = 0;
  while (rows[index].name != chosen.instance || strcmp(rows[index].arch, ts_arch(context)) != 0)
    ++index;
  return kernel_set_read_code(files, index, why);
}

// The device stays current, as it is in an application. The operands' values do not matter.
static bool measure(kernel_set *files, ts_context *context, failure *why) {
  const size_t matrix = sizeof(uint16_t) * SIZE * SIZE;
  void *memory;
  ts_visit visit;
  if (!runtime_succeeded(ts_malloc(context, 3 * matrix, &memory), why) ||
      !runtime_succeeded(ts_enter_device(context, &visit), why))
    return false;
  ts_gemm_args args = ts_gemm_defaults();
  args.m = args.n = args.k = SIZE;
  args.split_k = 1;
  args.a = (ts_input){memory, SIZE, 0};
  args.b = (ts_input){(char *)memory + matrix, SIZE, 0};
  args.e = (ts_output){(char *)memory + 2 * matrix, SIZE, 0};
  const bool ok = read_selected_code(files, context, &args, why) && compare(context, &args, why);
  context->device->driver->leave(context->device, &visit);
  ts_free(context, memory);
  return ok;
}

// A burst of the random shapes from number `first` on.
static bool time_selection(ts_context *context, uint64_t first, double *us, failure *why) {
  ts_status status = TS_OK;
  ts_gemm_args args = ts_gemm_defaults();
  const double start = seconds_now();
  for (uint64_t i = first; i < first + BURST && status == TS_OK; ++i) {
    const uint64_t bits = mix_bits(1, i);
    args.m = 1 + (int64_t)(bits % 2048);
    args.n = args.e.ld = 8 + 8 * (int64_t)(bits >> 16 & 511);
    args.k = args.a.ld = args.b.ld = 8 + 8 * (int64_t)(bits >> 32 & 1023);
    status = ts_gemm_select(context, &args, &(ts_selection){.size = sizeof(ts_selection)});
  }
  *us = 1e6 * (seconds_now() - start) / BURST;
  return runtime_succeeded(status, why);
}

static bool measure_selection(ts_context *context, failure *why) {
  double fresh[ROUNDS], repeated[ROUNDS];
  for (uint64_t round = 0; round < ROUNDS; ++round)
    if (!time_selection(context, round * BURST, &fresh[round], why) ||
        !time_selection(context, round * BURST, &repeated[round], why))
      return false;
  printf("%s, %zu tuning rows: a new shape %.2f us, one seen before %.2f us\n", ts_arch(context),
         context->set->winner_count, median(fresh), median(repeated));
  return true;
}

static bool open_context(kernel_set *files, bool only_selects, ts_context **context, failure *why) {
  const ts_set *set = kernel_set_registry(files);
  ts_options options = {.size = sizeof options};
  if (only_selects && set->target_count) options.select_for_arch = set->targets->arch;
  return (only_selects || kernel_set_check_arguments(files, why)) &&
         runtime_succeeded(ts_open(set, &options, context), why);
}

int main(int argc, char **argv) {
  const bool only_selects = argc > 1 && !strcmp(argv[1], "--select");
  if (argc != 2 + only_selects || *argv[argc - 1] == '-') {
    (void)fputs("Usage: launch-time [--select] SET\n\nTimes a launch on the host, for a built set "
                "with a bf16 gemm. --select times only\nselection, and needs no GPU.\n",
                stderr);
    return EXIT_BAD_INPUT;
  }
  failure why;
  ts_context *context = NULL;
  kernel_set *files = kernel_set_open(argv[argc - 1], &why);
  const bool ok = files && open_context(files, only_selects, &context, &why) &&
                  (only_selects ? measure_selection(context, &why) : measure(files, context, &why));
  ts_close(context);
  kernel_set_close(files);
  return ok ? EXIT_DONE : report_failure(&why);
}
