// Modules, launches and options, through HIP's calls.
#include <elf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/sim/support/kernels.h"
#include "tools/sim/inspect/inspect.h"

#define SOURCE "#include \"tests/sim/kernels/launches.hip\""

static binary kernels; // for gfx942

static sim_function *function_of(sim_module *module, const char *name) {
  sim_function *function;
  assert_ok(hipModuleGetFunction(&function, module, name));
  return function;
}

static sim_module *load_kernels(ts_sim_options options) {
  options.arch = "gfx942";
  use_device(options);
  sim_module *module;
  assert_ok(hipModuleLoadData(&module, kernels.bytes));
  return module;
}

static void check_calling_convention(const char *compiler, const char *arch) {
  if (!is_installed(compiler)) skip();
  use_device((ts_sim_options){.arch = arch});
  sim_module *module = load(compile_hip(compiler, arch, SOURCE));
  enum { THREADS = 2 * 3 * 2 * 5 * 7 * 3 };
  int *out = device_copy(NULL, THREADS * sizeof *out);
  void *parameters[] = {(void *)&out, &(char){9}, &(long){1000}};
  assert_ok(hipModuleLaunchKernel(function_of(module, "coordinates"), 2, 3, 2, 5, 7, 3, 0, NULL,
                                  parameters, NULL));
  for (int i = 0; i < THREADS; i++)
    assert_int_equal(out[i], i * 1000 + 9);
  assert_ok(launch(module, "call", 1, 100, out, NULL));
  const int primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
  for (int i = 0; i < 100; i++)
    assert_int_equal(out[i], (i % 24 + i) * primes[i % 8] + i % 5 + i);
  assert_ok(hipFree(out) || hipModuleUnload(module));
}

TEST(conventions_of_clang_22_for_gfx950) {
  check_calling_convention("clang-22", "gfx950");
}
TEST(conventions_of_clang_19_for_gfx90a) {
  check_calling_convention("clang-19", "gfx90a");
}
TEST(conventions_of_hipcc_for_gfx90a) {
  check_calling_convention("hipcc", "gfx90a");
}
TEST(conventions_of_clang_22_for_gfx1201) {
  check_calling_convention("clang-22", "gfx1201");
}
TEST(conventions_of_clang_19_for_gfx1102) {
  check_calling_convention("clang-19", "gfx1102");
}

static sim_status launch_packed(sim_function *function, unsigned blocks, unsigned threads,
                                unsigned lds, size_t size) {
  char arguments[64] = {0};
  void *extra[] = {(void *)EXTRA_BUFFER_POINTER, arguments, (void *)EXTRA_BUFFER_SIZE, &size,
                   (void *)EXTRA_END};
  return hipModuleLaunchKernel(function, blocks, 1, 1, threads, 1, 1, lds, NULL, NULL, extra);
}

TEST(a_launch_is_checked_against_the_kernel) {
  sim_module *module = load_kernels((ts_sim_options){0});
  sim_function *fill = function_of(module, "fill_lds"), *missing;
  assert_ok(launch_packed(fill, 1, 64, 256, 16));
  assert_ok(launch_packed(fill, 1, 64, 65536, 16));
  assert_fails(launch_packed(fill, 1, 64, 252, 16), SIM_ILLEGAL_ADDRESS,
               "LDS access out of bounds");
  assert_fails(launch_packed(fill, 1, 64, 65537, 16), SIM_INVALID_CONFIGURATION,
               "gfx942 has 65536");
  assert_fails(launch_packed(fill, 1, 65, 512, 16), SIM_INVALID_CONFIGURATION,
               "compiled for at most 64");
  assert_fails(launch_packed(fill, 0, 64, 256, 16), SIM_INVALID_CONFIGURATION, "0 workgroups");
  assert_fails(launch_packed(fill, 1 << 26, 64, 256, 16), SIM_INVALID_CONFIGURATION, "4294967295");
  assert_fails(launch_packed(fill, 1 << 27, 1, 256, 16), SIM_NOT_SUPPORTED, "too many to simulate");
  assert_fails(launch_packed(fill, 1, 64, 256, 12), SIM_INVALID_VALUE,
               "takes 16 bytes of arguments but is given 12");
  assert_fails(launch_packed(fill, 1, 64, 256, 24), SIM_INVALID_VALUE, "is given 24");
  assert_fails(hipModuleLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 4, NULL, NULL, NULL),
               SIM_INVALID_VALUE, "is given 0");
  assert_fails(hipModuleLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 4, &missing, NULL, NULL),
               SIM_INVALID_HANDLE, "not a stream");
  assert_fails(hipModuleGetFunction(&missing, module, "pick"), SIM_NOT_FOUND, "no kernel pick");
  use_device((ts_sim_options){.arch = "gfx950"});
  assert_fails(launch_packed(fill, 1, 64, 256, 16), SIM_NO_BINARY, "is for gfx942");
  assert_ok(hipModuleUnload(module));
  assert_fails(launch_packed(fill, 1, 64, 256, 16), SIM_INVALID_HANDLE, "not a function");
  assert_fails(hipModuleUnload(module), SIM_INVALID_HANDLE, "not a loaded module");

  assert_int_equal(hipPeekAtLastError(), SIM_INVALID_HANDLE);
  assert_fails(hipGetLastError(), SIM_INVALID_HANDLE, "not a loaded module");
  assert_int_equal(hipGetLastError(), SIM_SUCCESS);
}

TEST(a_radeon_has_narrow_waves_and_its_own_limits) {
  char properties[1472];
  int units = 0, lanes = 0;
  use_device((ts_sim_options){.arch = "gfx1201"});
  assert_ok(hipGetDevicePropertiesR0600(properties, 0) || hipDeviceGetAttribute(&units, 63, 0) ||
            hipDeviceGetAttribute(&lanes, 87, 0));
  assert_string_equal(properties + 1160, "gfx1201");
  assert_true(units == 32 && lanes == 32);
  binary wide = compile_hip("clang-22 -mwavefrontsize64", "gfx1201", SOURCE);
  sim_module *module;
  assert_fails(hipModuleLoadData(&module, wide.bytes), SIM_NOT_SUPPORTED, "waves of 64 lanes");
  free(wide.bytes);

  module = load(compile_hip("clang-22", "gfx1201", SOURCE));
  int *out = device_copy(NULL, 4096);
  assert_fails(hipModuleLaunchKernel(function_of(module, "arrive"), 1, 65537, 1, 1, 1, 1, 0, NULL,
                                     (void *[]){(void *)&out, (void *)&out}, NULL),
               SIM_INVALID_CONFIGURATION, "65537 workgroups along y");
  // Of 32 waves, the last reads what the first overwrites.
  assert_ok(launch(module, "reverse", 1, 1024, out, NULL));
  assert_true(out[0] == 1023 && out[1023] == 0);
  assert_fails(launch(module, "reverse", 1, 1024, out, out), SIM_LAUNCH_FAILURE, "LDS race");
  assert_contains(ts_sim_fault(), "wave 31");
  assert_ok(hipFree(out) || hipModuleUnload(module));
}

enum { BLOCKS = 64 };

static void record_order(ts_sim_options options, unsigned order[BLOCKS]) {
  sim_module *module = load_kernels(options);
  unsigned *out = device_copy(NULL, BLOCKS * sizeof *out), *next = device_copy(NULL, sizeof *next);
  assert_ok(launch(module, "arrive", BLOCKS, 1, out, next));
  memcpy(order, out, BLOCKS * sizeof *out);
  uint64_t seen = 0;
  for (int i = 0; i < BLOCKS; i++)
    seen |= 1ull << order[i];
  assert_true(seen == UINT64_MAX);
  ts_sim_statistics statistics;
  ts_sim_take_statistics(&statistics);
  assert_true(statistics.launches == 1 && statistics.workgroups == BLOCKS);
  assert_int_equal(statistics.global_bytes_written, BLOCKS * 8);
  assert_ok(hipFree(out) || hipFree(next) || hipModuleUnload(module));
}

TEST(the_seed_orders_the_workgroups) {
  unsigned first[BLOCKS], again[BLOCKS], other[BLOCKS];
  record_order((ts_sim_options){.threads = 1, .seed = 5}, first);
  record_order((ts_sim_options){.threads = 1, .seed = 5}, again);
  record_order((ts_sim_options){.threads = 1, .seed = 6}, other);
  assert_memory_equal(first, again, sizeof first);
  assert_memory_not_equal(first, other, sizeof first);
  record_order((ts_sim_options){.threads = 7}, other);
}

TEST(the_report_does_not_depend_on_the_threads) {
  char reports[2][512];
  for (int i = 0; i < 2; i++) {
    use_device((ts_sim_options){.arch = "gfx942", .threads = 1 + 7 * i, .seed = 3});
    assert_fails(run_assembly("gfx942", "s_bitcmp0_b32 s2, 0; s_cbranch_scc1 1f; s_trap 2; 1:", 500,
                              64, NULL, NULL),
                 SIM_LAUNCH_FAILURE, "traps");
    snprintf(reports[i], sizeof reports[i], "%s", ts_sim_fault());
  }
  assert_string_equal(reports[0], reports[1]);
}

static void *arrive_often(void *module) {
  sim_function *arrive;
  unsigned *memory[2] = {0};
  bool failed = hipModuleGetFunction(&arrive, module, "arrive") ||
                hipMalloc((void **)&memory[0], 400) || hipMalloc((void **)&memory[1], 4);
  for (int i = 0; i < 20 && !failed; i++)
    failed = hipModuleLaunchKernel(arrive, 5, 1, 1, 1, 1, 1, 0, NULL,
                                   (void *[]){(void *)&memory[0], (void *)&memory[1]}, NULL);
  failed = failed || *memory[1] != 100 || hipFree(memory[0]) || hipFree(memory[1]);
  return failed ? NULL : module;
}

TEST(threads_share_the_device) {
  sim_module *module = load_kernels((ts_sim_options){0});
  pthread_t threads[4];
  for (size_t i = 0; i < COUNT(threads); i++)
    assert_int_equal(pthread_create(&threads[i], NULL, arrive_often, module), 0);
  for (size_t i = 0; i < COUNT(threads); i++) {
    void *result;
    pthread_join(threads[i], &result);
    assert_non_null(result);
  }
  assert_ok(hipModuleUnload(module));
}

TEST(foreign_images_are_named) {
  sim_module *module;
  use_device((ts_sim_options){.arch = "gfx90a"});
  assert_fails(hipModuleLoadData(&module, kernels.bytes), SIM_NO_BINARY,
               "is for gfx942, but the simulated device is gfx90a");
  assert_fails(hipModuleLoadData(&module, (char[64]){"#!/bin/sh"}), SIM_INVALID_IMAGE,
               "no 64-bit ELF header");
  assert_fails(hipModuleLoadData(&module, (char[64]){"__CLANG_OFFLOAD_BUNDLE__"}),
               SIM_INVALID_IMAGE, "--no-gpu-bundle-output");
  assert_fails(hipModuleLoad(&module, "/proc/self/exe"), SIM_INVALID_IMAGE, "another processor");
  assert_fails(hipModuleLoad(&module, "tests/no such file"), SIM_NO_FILE, "no such file");
  binary radeon = compile_hip("clang-22", "gfx1030", SOURCE);
  assert_fails(hipModuleLoadData(&module, radeon.bytes), SIM_NO_BINARY, "the simulator has gfx90a");
  free(radeon.bytes);
}

TEST(a_truncated_image_is_refused_even_at_the_end_of_memory) {
  use_device((ts_sim_options){.arch = "gfx942"});
  size_t room = 1 << 20;
  char *pages = mmap(NULL, 2 * room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert_int_equal(mprotect(pages + room, room, PROT_NONE), 0);
  for (size_t size = 1; size < kernels.size; size += 97) {
    sim_module *module;
    assert_fails(hipModuleLoadData(&module, memcpy(pages + room - size, kernels.bytes, size)),
                 SIM_INVALID_IMAGE, "truncated");
  }
  munmap(pages, 2 * room);
}

// Whatever a damaged file does, it gets a status; the sanitizers watch for anything worse.
static void damage_and_run(const char *arch, binary intact) {
  use_device((ts_sim_options){.arch = arch, .threads = 1, .instruction_budget = 5000});
  unsigned char *copy = malloc(intact.size);
  void *out = device_copy(NULL, 4096);
  int refused = 0, ran = 0;
  for (int trial = 0; trial < 600; trial++) {
    memcpy(copy, intact.bytes, intact.size);
    for (int i = 0; i < 4; i++)
      copy[sizeof(Elf64_Ehdr) + (size_t)random() % (intact.size - sizeof(Elf64_Ehdr))] =
          (unsigned char)random();
    ts_inspection inspection;
    ts_inspect(&(ts_inspect_request){copy, intact.size, "call", 64, 0, 0}, &inspection);
    ts_inspection_free(&inspection);
    sim_module *module;
    sim_function *call;
    if (hipModuleLoadData(&module, copy)) {
      refused++;
      continue;
    }
    void *extra[] = {(void *)EXTRA_BUFFER_POINTER, (void *[]){out, out}, (void *)EXTRA_BUFFER_SIZE,
                     &(size_t){16}, (void *)EXTRA_END};
    if (!hipModuleGetFunction(&call, module, "call"))
      ran += !hipModuleLaunchKernel(call, 1, 1, 1, 64, 1, 1, 0, NULL, NULL, extra);
    assert_ok(hipModuleUnload(module));
  }
  assert_true(refused > 20 && ran > 20);
  free(copy);
  assert_ok(hipFree(out));
}

TEST(damaged_images_never_crash) {
  damage_and_run("gfx942", kernels);
  binary radeon = compile_hip("clang-22", "gfx1201", SOURCE);
  damage_and_run("gfx1201", radeon);
  free(radeon.bytes);
}

TEST(options_come_from_the_environment_and_are_checked) {
  char properties[1472];
  int units = 0;
  setenv("TILESMITH_SIM_ARCH", "gfx950", 1);
  setenv("TILESMITH_SIM_CUS", "12", 1);
  use_device((ts_sim_options){0});
  assert_ok(hipGetDevicePropertiesR0600(properties, 0) || hipDeviceGetAttribute(&units, 63, 0));
  assert_string_equal(properties, "Tilesmith simulated gfx950");
  assert_string_equal(properties + 1160, "gfx950:sramecc+:xnack-");
  assert_int_equal(units, 12);
  setenv("TILESMITH_SIM_CUS", "many", 1);
  assert_false(ts_sim_configure(&(ts_sim_options){.quiet = true}));
  assert_contains(ts_sim_fault(), "TILESMITH_SIM_CUS=many is not a whole number");
  unsetenv("TILESMITH_SIM_CUS");
  unsetenv("TILESMITH_SIM_ARCH");
  assert_false(ts_sim_configure(&(ts_sim_options){.arch = "gfx803", .quiet = true}));
  assert_contains(ts_sim_fault(), "no architecture gfx803");
  assert_false(ts_sim_configure(&(ts_sim_options){.threads = -1, .quiet = true}));
  assert_fails(hipSetDevice(1), SIM_INVALID_DEVICE, "no device 1");
  assert_fails(hipDeviceGetAttribute(&units, 9999, 0), SIM_NOT_SUPPORTED, "attribute 9999");
}

TEST(preloading_redirects_a_program_linked_to_hip) {
#ifdef __SANITIZE_ADDRESS__
  skip(); // the library would need the sanitizer's runtime to be preloaded first
#endif
  if (access("/usr/include/hip/hip_runtime_api.h", R_OK)) skip();
  binary said = output_of(
      SOURCE,
      "trap 'rm -f $IN.co $IN.run' EXIT; "
      "clang-22 -x hip --offload-arch=gfx90a --cuda-device-only --no-gpu-bundle-output -nogpulib "
      "-nogpuinc -O1 -I. -c $IN -o $IN.co && cc tests/sim/kernels/user_program.c -lamdhip64 -o "
      "$IN.run && "
      "TILESMITH_SIM_ARCH=gfx90a LD_PRELOAD=" BUILD_DIR
      "/libtilesmith-sim.so $IN.run $IN.co >$OUT 2>&1");
  const char *text = (const char *)said.bytes;
  assert_contains(
      text, "Tilesmith simulated gfx90a, gfx90a:sramecc+:xnack-, 110 = 110 CUs, waves of 64, 65536 "
            "bytes of LDS, 1024 threads, version 9.0\n100 arrived\nhipErrorIllegalAddress\n");
  assert_contains(text, "tilesmith simulator: global write out of bounds: 4 bytes at 0x0");
  free(said.bytes);
}

// Anything else could take the place of a symbol of the program that preloads it.
TEST(the_library_exports_only_its_interface) {
  binary names = output_of("", "nm -D --defined-only " BUILD_DIR "/libtilesmith-sim.so >$IN && "
                               "sed -E '/ (hip|ts_|__)/d' $IN >$OUT");
  assert_string_equal((char *)names.bytes, "");
  free(names.bytes);
}

static int compile_kernels(void **state __attribute__((unused))) {
  kernels = compile_hip("clang-22", "gfx942", SOURCE);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(conventions_of_clang_22_for_gfx950),
      cmocka_unit_test(conventions_of_clang_19_for_gfx90a),
      cmocka_unit_test(conventions_of_hipcc_for_gfx90a),
      cmocka_unit_test(conventions_of_clang_22_for_gfx1201),
      cmocka_unit_test(conventions_of_clang_19_for_gfx1102),
      cmocka_unit_test(a_radeon_has_narrow_waves_and_its_own_limits),
      cmocka_unit_test(a_launch_is_checked_against_the_kernel),
      cmocka_unit_test(the_seed_orders_the_workgroups),
      cmocka_unit_test(the_report_does_not_depend_on_the_threads),
      cmocka_unit_test(threads_share_the_device),
      cmocka_unit_test(foreign_images_are_named),
      cmocka_unit_test(a_truncated_image_is_refused_even_at_the_end_of_memory),
      cmocka_unit_test(damaged_images_never_crash),
      cmocka_unit_test(options_come_from_the_environment_and_are_checked),
      cmocka_unit_test(the_library_exports_only_its_interface),
      cmocka_unit_test(preloading_redirects_a_program_linked_to_hip),
  };
  return cmocka_run_group_tests(tests, compile_kernels, NULL);
}
