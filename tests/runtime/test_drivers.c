// The runtime against mocks of HIP and CUDA.
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "runtime/drivers/library.h"
#include "tests/support/mock_set.h"
#include "tests/support/unit.h"

static const char *const both[] = {MOCK_HIP, MOCK_CUDA};
#define FOR_BOTH(library) for (const char *const *library = both; library < both + 2; ++library)

static atomic_int host_allocations;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
#ifdef __SANITIZE_ADDRESS__
void __sanitizer_malloc_hook(void) {
  ++host_allocations;
}
#else
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

void *malloc(size_t size) {
  ++host_allocations;
  return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
  ++host_allocations;
  return __libc_calloc(count, size);
}
#endif
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)

static void assert_open_fails(const ts_set *set, const char *library, ts_status status,
                              const char *message) {
  ts_context *context = (ts_context *)&context;
  ts_options options = {.size = sizeof options, .library = library};
  assert_int_equal(ts_open(set, &options, &context), status);
  assert_contains(ts_last_error(), message);
  assert_null(context);
}

static ts_gemm_args split_gemm(void) {
  ts_gemm_args args = untouched_gemm(64, 128, 1024);
  args.split_k = 4;
  return args;
}

TEST(says_when_there_is_no_driver) {
  assert_open_fails(&mock_set, "/nowhere/lib.so", TS_NO_DRIVER, "no HIP driver: /nowhere/lib.so");
  assert_contains(ts_last_error(), "no CUDA driver");
  assert_open_fails(&mock_set, "libm.so.6", TS_NO_DRIVER, "the library lacks hipGetErrorString");
  assert_open_fails(NULL, NULL, TS_INVALID_ARGUMENT, "the set is null");
}

TEST(says_when_there_is_no_device) {
  mock_reset(MOCK_HIP)->device_count = 0;
  assert_open_fails(&mock_set, MOCK_HIP, TS_NO_DEVICE, "no HIP device");
  mock_reset(MOCK_CUDA)->device_count = 0;
  assert_open_fails(&mock_set, MOCK_CUDA, TS_NO_DEVICE, "no CUDA device");
}

TEST(says_when_the_architecture_is_wrong) {
  mock_reset(MOCK_HIP)->hip_arch = "gfx90a";
  assert_open_fails(&mock_set, MOCK_HIP, TS_WRONG_ARCHITECTURE,
                    "Mock GPU is gfx90a, but the set was generated for gfx942, sm_90");
  mock_driver *cuda = mock_reset(MOCK_CUDA);
  cuda->cuda_capability = 120;
  assert_open_fails(&mock_set, MOCK_CUDA, TS_WRONG_ARCHITECTURE, "is sm_120");
  assert_int_equal(cuda->primary_retains, 0);
}

TEST(reads_the_device_from_every_release) {
  const char *const libraries[] = {MOCK_HIP_ROCM5, MOCK_HIP, MOCK_CUDA};
  for (int i = 0; i < 3; ++i) {
    mock_reset(libraries[i])->compute_units = 228;
    ts_context *context = mock_open(libraries[i]);
    assert_string_equal(ts_arch(context), i < 2 ? "gfx942" : "sm_90");
    assert_string_equal(ts_device_name(context), "Mock GPU");
    assert_int_equal(ts_compute_units(context), 228);
    ts_close(context);
  }
}

static int64_t units_of_default_driver(void) {
  ts_context *context = mock_open(NULL);
  int64_t units = ts_compute_units(context);
  ts_close(context);
  return units;
}

TEST(prefers_the_option_then_the_environment_then_the_process) {
  mock_reset(MOCK_HIP)->compute_units = 6;
  mock_reset(MOCK_HIP_ROCM5)->compute_units = 5;
  assert_non_null(dlopen(MOCK_HIP_ROCM5, RTLD_NOW | RTLD_GLOBAL));
  setenv("TILESMITH_HIP_LIBRARY", MOCK_HIP, 1);
  assert_int_equal(units_of_default_driver(), 6);
  ts_context *context = mock_open(MOCK_HIP_ROCM5);
  assert_int_equal(ts_compute_units(context), 5);
  ts_close(context);
  unsetenv("TILESMITH_HIP_LIBRARY");
  assert_int_equal(units_of_default_driver(), 5);
}

TEST(only_selects_without_a_device) {
  ts_context *context = selecting_context(&mock_set, "sm_90");
  assert_int_equal(ts_compute_units(context), 132);
  ts_gemm_args args = split_gemm();
  assert_int_equal(ts_gemm(context, &args, NULL), TS_NO_DEVICE);
  assert_contains(ts_last_error(), "only selects");
  ts_close(context);
}

TEST(launches_the_steps_in_order_on_the_stream) {
  FOR_BOTH(library) {
    mock_driver *mock = mock_reset(*library);
    ts_context *context = mock_open(*library);
    bool hip = library == both;
    ts_gemm_args args = split_gemm();
    assert_int_equal(ts_gemm(context, &args, &args), TS_OK);
    assert_int_equal(mock->launch_count, 2);
    const mock_launch *product = &mock->launches[0], *finish = &mock->launches[1];
    assert_string_equal(product->kernel, hip ? "bf16_tiled" : "bf16_boxed");
    assert_string_equal(finish->kernel, hip ? "bf16_tiled_finish" : "bf16_boxed_finish");
    assert_int_equal(product->blocks, hip ? 2 * 4 * 4 : 1 * 2 * 4);
    assert_int_equal(product->threads, 256);
    assert_int_equal(product->shared_bytes, hip ? 0 : 200000);
    assert_int_equal(product->args_size, hip ? sizeof(ts_gemm_kernel_args) : 0);
    assert_ptr_equal(product->args.b.data, args.b.data);
    assert_ptr_equal(finish->args.workspace, args.workspace);
    assert_ptr_equal(product->stream, &args);
    assert_ptr_equal(finish->stream, &args);
    assert_int_equal(finish->starts_early, !hip);

    args.out = TS_F32;
    args.reduce = TS_REDUCE_ATOMIC; // E must be set before the slices add to it
    assert_int_equal(ts_gemm(context, &args, NULL), TS_OK);
    assert_contains(mock->launches[2].kernel, "_finish");
    assert_lacks(mock->launches[3].kernel, "_finish");
    ts_close(context);
    assert_int_equal(mock->modules_alive, 0);
    assert_int_equal(mock->primary_retains, 0);
  }
}

TEST(passes_tensor_maps_after_the_arguments) {
  mock_driver *mock = mock_reset(MOCK_CUDA);
  mock->tensor_maps = 3;
  ts_context *context = mock_open(MOCK_CUDA);
  ts_gemm_args args = untouched_gemm(100, 200, 304);
  args.batch = 2;
  args.split_k = 1;
  assert_int_equal(ts_gemm(context, &args, NULL), TS_OK);
  const mock_tensor_map *b = &mock->launches[0].maps[1];
  assert_ptr_equal(b->address, args.b.data);
  assert_memory_equal(b->sizes, ((uint64_t[]){304, 200, 2}), sizeof b->sizes);
  assert_memory_equal(b->strides, ((uint64_t[]){608, 608 * 200}), sizeof b->strides);
  assert_memory_equal(b->box, ((uint32_t[]){64, 32, 1}), sizeof b->box);
  assert_int_equal(b->type, 1);    // CU_TENSOR_MAP_DATA_TYPE_UINT16
  assert_int_equal(b->swizzle, 3); // CU_TENSOR_MAP_SWIZZLE_128B
  assert_ptr_equal(mock->launches[0].maps[0].address, args.a.data);
  assert_ptr_equal(mock->launches[0].maps[2].address, args.e.data);
  ts_close(context);
}

TEST(launches_nothing_when_a_later_step_cannot_be_set_up) {
  static const struct {
    const char *library, *call;
    int after;
  } failures[] = {{MOCK_HIP, "hipModuleLoadData", 0},
                  {MOCK_HIP, "hipModuleGetFunction", 1},
                  {MOCK_CUDA, "cuModuleGetFunction", 1},
                  {MOCK_CUDA, "cuFuncSetAttribute", 0},
                  {MOCK_CUDA, "cuTensorMapEncodeTiled", 1}};
  for (size_t i = 0; i < sizeof failures / sizeof *failures; ++i) {
    mock_driver *mock = mock_reset(failures[i].library);
    ts_context *context = mock_open(failures[i].library);
    mock->failing_call = failures[i].call;
    mock->calls_before_failure = failures[i].after;
    ts_gemm_args args = split_gemm();
    args.reduce = TS_REDUCE_ATOMIC; // the product is the second step
    assert_int_equal(ts_gemm(context, &args, NULL), TS_DRIVER_ERROR);
    assert_contains(ts_last_error(), failures[i].call);
    assert_contains(ts_last_error(), "bf16_");
    assert_int_equal(mock->launch_count, 0);
    mock->failing_call = NULL;
    assert_int_equal(ts_gemm(context, &args, NULL), TS_OK);
    ts_close(context);
    assert_int_equal(mock->modules_alive, 0);
  }
}

TEST(neither_allocates_nor_waits_after_prepare) {
  FOR_BOTH(library) {
    mock_driver *mock = mock_reset(*library);
    ts_context *context = mock_open(*library);
    ts_gemm_args args = split_gemm();
    int unprepared = host_allocations;
    assert_int_equal(ts_gemm_prepare(context, &args, &args.workspace_size), TS_OK);
    assert_int_equal(args.workspace_size, sizeof(float) * 4 * 64 * 128);
    assert_int_equal(mock->launch_count, 0);
    int prepared = host_allocations;
    assert_true(prepared > unprepared); // the counter works: the mock allocates its module

    mock->failing_call = library == both ? "hipModuleGetFunction" : "cuModuleGetFunction";
    for (; args.m > 0; --args.m)
      assert_int_equal(ts_gemm(context, &args, NULL), TS_OK);
    assert_int_equal(host_allocations, prepared);
    assert_int_equal(mock->allocations + mock->synchronizations, 0);
    ts_close(context);
  }
}

enum { THREADS = 8, CALLS = 200 };

static void *launch_many(void *context) {
  ts_gemm_args args = split_gemm();
  for (args.m = 64; args.m < 64 + CALLS; ++args.m)
    if (ts_gemm(context, &args, NULL) != TS_OK) return context;
  return *ts_last_error() ? context : NULL; // the main thread's message is its own
}

// The mocks refuse every call unless the context's device is current on the calling thread.
TEST(serves_threads_that_have_another_device_current) {
  FOR_BOTH(library) {
    mock_driver *mock = mock_reset(*library);
    int (*set_device)(int device) = NULL;
    ts_library_find(ts_library_open(*library), "hipSetDevice", (void *)&set_device);
    mock->device_count = 2;
    if (set_device) set_device(1);
    ts_context *context = mock_open(*library);
    if (set_device) set_device(0);
    assert_int_equal(ts_gemm(context, NULL, NULL), TS_INVALID_ARGUMENT);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; ++i)
      pthread_create(&threads[i], NULL, launch_many, context);
    for (int i = 0; i < THREADS; ++i) {
      void *failed;
      pthread_join(threads[i], &failed);
      assert_null(failed);
    }
    assert_int_equal(mock->launch_count, 2 * THREADS * CALLS);
    assert_int_equal(mock->modules_loaded, 1);
    ts_close(context);
  }
}

TEST(uses_the_current_cuda_context_and_leaves_it_current) {
  mock_driver *mock = mock_reset(MOCK_CUDA);
  int (*push)(void *context), (*pop)(void **context);
  void *library = ts_library_open(MOCK_CUDA), *popped;
  assert_true(ts_library_find(library, "cuCtxPushCurrent_v2", (void *)&push));
  assert_true(ts_library_find(library, "cuCtxPopCurrent_v2", (void *)&pop));
  int first, second;
  push(&first);
  ts_context *context = mock_open(MOCK_CUDA);
  assert_int_equal(mock->primary_retains, 0);
  push(&second);
  ts_gemm_args args = split_gemm();
  assert_int_equal(ts_gemm(context, &args, NULL), TS_OK);
  ts_close(context);
  pop(&popped);
  assert_ptr_equal(popped, &second);
  pop(&popped);
  assert_ptr_equal(popped, &first);
}

TEST(moves_memory) {
  FOR_BOTH(library) {
    mock_reset(*library);
    ts_context *context = mock_open(*library);
    void *device;
    char back[6];
    assert_int_equal(ts_malloc(context, sizeof back, &device), TS_OK);
    assert_int_equal(ts_copy_to_device(context, device, "hello", sizeof back), TS_OK);
    assert_int_equal(ts_copy_to_host(context, back, device, sizeof back), TS_OK);
    assert_string_equal(back, "hello");
    assert_int_equal(ts_copy_to_host(context, NULL, device, 1), TS_INVALID_ARGUMENT);
    assert_int_equal(ts_free(context, device), TS_OK);
    assert_int_equal(ts_malloc(context, 0, &device), TS_OK);
    assert_null(device);
    assert_int_equal(ts_malloc(context, SIZE_MAX / 2, &device), TS_OUT_OF_MEMORY);
    ts_close(context);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(says_when_there_is_no_driver),
      cmocka_unit_test(says_when_there_is_no_device),
      cmocka_unit_test(says_when_the_architecture_is_wrong),
      cmocka_unit_test(reads_the_device_from_every_release),
      cmocka_unit_test(prefers_the_option_then_the_environment_then_the_process),
      cmocka_unit_test(only_selects_without_a_device),
      cmocka_unit_test(launches_the_steps_in_order_on_the_stream),
      cmocka_unit_test(passes_tensor_maps_after_the_arguments),
      cmocka_unit_test(launches_nothing_when_a_later_step_cannot_be_set_up),
      cmocka_unit_test(neither_allocates_nor_waits_after_prepare),
      cmocka_unit_test(serves_threads_that_have_another_device_current),
      cmocka_unit_test(uses_the_current_cuda_context_and_leaves_it_current),
      cmocka_unit_test(moves_memory),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
