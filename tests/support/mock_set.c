#include "tests/support/mock_set.h"

#include <dlfcn.h>

#include "tests/support/unit.h"

static const unsigned char code[] = "never run";

#define INSTANCE(instance_name, target)                                                            \
  .name = (instance_name), .arch = (target), .op = "gemm", .threads = 256, .blocks_per_cu = 1
#define ROW(type, size, vector, cycles)                                                            \
  .dtype = (type), .b_op = "none", .scale = "none", .weights = "plain", .gated = "none",           \
  .tile_m = (size), .tile_n = (size), .tile_k = 32, .vector_a = (vector), .vector_b = (vector),    \
  .vector_e = (vector), .cluster_m = 1, .cluster_n = 1, .step_cycles = (cycles),                   \
  .tile_cycles = (cycles)
#define GENERAL(instance_name, target, type, steps, element_operation)                             \
  {                                                                                                \
    INSTANCE(instance_name, target), .general = 1, .code = code, .row.gemm = {                     \
      ROW(type, 16, 1, 20000),                                                                     \
      .out = "any",                                                                                \
      .layout = "any",                                                                             \
      .epilogue = (steps),                                                                         \
      .a_op = (element_operation)                                                                  \
    }                                                                                              \
  }
#define PLAIN(type) .out = (type), .layout = "nt", .epilogue = "none", .a_op = "none"

static const ts_instance instances[] = {
    GENERAL("bf16_any", "gfx942", "bf16", "any", "none"),
    GENERAL("f16_any", "gfx942", "f16", "any", "none"),
    GENERAL("f32_any", "gfx942", "f32", "any", "none"),
    GENERAL("i8_any", "gfx942", "i8", "any", "none"),
    {INSTANCE("bf16_tiled", "gfx942"), .code = code,
     .row.gemm = {ROW("bf16", 32, 8, 100), PLAIN("bf16")}},
    GENERAL("bf16_swish", "gfx942", "bf16", "swish", "halve"),
    {INSTANCE("f16_unbuilt", "gfx942"), .row.gemm = {ROW("f16", 32, 8, 1 << 30), PLAIN("f16")}},
    GENERAL("bf16_any", "sm_90", "bf16", "any", "none"),
    {INSTANCE("bf16_boxed", "sm_90"), .code = code, .dynamic_lds = 200000,
     .row.gemm = {ROW("bf16", 64, 8, 100), PLAIN("bf16"), .persistent = 1, .box_a = 64, .box_b = 32,
                  .box_e = 16}},
};

#define FIGURES .megahertz = 2000, .memory_gbps = 4000, .cache_gbps = 8000
static const ts_target targets[] = {
    {.arch = "gfx942", .driver = "hip", .fp8 = "e4m3fnuz", .compute_units = 304, FIGURES},
    {.arch = "sm_90", .driver = "cuda", .fp8 = "e4m3", .compute_units = 132, FIGURES},
};

static const ts_definition definitions[] = {
    {"epilogue", "swish", "silu(acc * d0 + d1) * d2", 3,
     .d = {{"row", "f32"}, {"column", "f32"}, {"full", "out"}}},
    {.kind = "elementwise", .name = "halve", .expr = "x * 0.5 + 0.1"},
};

#define WITH_COUNT(array) array, sizeof(array) / sizeof *(array)
const ts_set mock_set = {WITH_COUNT(targets), WITH_COUNT(definitions), WITH_COUNT(instances),
                         .winners = NULL};

mock_driver *mock_reset(const char *library) {
  void *handle = dlopen(library, RTLD_NOW | RTLD_NODELETE);
  if (!handle) fail_msg("%s; `tools/build suites` makes it", dlerror());
  mock_driver *mock = dlsym(handle, "mock");
  *mock = (mock_driver){
      .device_count = 1, .compute_units = 20, .hip_arch = "gfx942", .cuda_capability = 90};
  return mock;
}

static ts_context *opened(const ts_set *set, ts_options options) {
  options.size = sizeof options;
  ts_context *context;
  if (ts_open(set, &options, &context) != TS_OK) fail_msg("%s", ts_last_error());
  return context;
}

ts_context *mock_open(const char *library) {
  return opened(&mock_set, (ts_options){.library = library});
}

ts_context *selecting_context(const ts_set *set, const char *arch) {
  return opened(set, (ts_options){.select_for_arch = arch});
}

void *untouched(int index) {
  return (void *)((uintptr_t)(index + 1) << 50); // NOLINT(performance-no-int-to-ptr)
}

ts_gemm_args untouched_gemm(int64_t m, int64_t n, int64_t k) {
  ts_gemm_args args = ts_gemm_defaults();
  args.m = m;
  args.n = n;
  args.k = k;
  args.a = (ts_input){untouched(0), k, m * k};
  args.b = (ts_input){untouched(1), k, n * k};
  args.e = (ts_output){untouched(2), n, m * n};
  args.workspace = untouched(3);
  args.workspace_size = SIZE_MAX;
  return args;
}
