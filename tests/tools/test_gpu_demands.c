// `verify`, `sweep` and `tune` pass only if what was asked for ran, and say what kept it from that.
#include "tests/support/scratch.h"

#define NO_GPU "TILESMITH_HIP_LIBRARY= ROCM_PATH=$PWD/no-gpu "
#define ON_SIMULATOR "TILESMITH_HIP_LIBRARY=$(dirname $TILESMITH)/libtilesmith-sim.so "
#define ON_FAULTING ON_MOCK "TILESMITH_HIP_LIBRARY=$(dirname $TILESMITH)/mocks/libfaulting_hip.so "
#define GEMM "gemm m=8 n=8 k=32 dtype=bf16"
#define VERIFY "tilesmith verify set '" GEMM "' "
#define SWEEP "tilesmith sweep c.lua -o swept --only '*32x32x32*' --random 0 "
#define TUNE "tilesmith tune set -o table.txt --again "

// The mock GPU is a gfx942. In no-gpu/ lies a driver that no program can use.
static int build_set(void **state) {
  if (enter_scratch(state)) return -1;
  put_file("c.lua", "gemm { arch = each { 'gfx90a', 'gfx942' }, tile = { 32, 32, 32 } }\n");
  return shell("tilesmith build c.lua -o set --compiler clang-22 && mkdir -p no-gpu/lib && "
               "echo 'int unused;' | cc -shared -xc - -o no-gpu/lib/libamdhip64.so");
}

TEST(verify_says_why_it_simulates) {
  assert_runs(NO_GPU VERIFY);
  assert_contains(shell_output(), "gfx942 runs on the simulator, in place of a GPU: no HIP driver");
  assert_runs(NO_GPU VERIFY "--json");
  assert_contains(shell_errors(), "in place of a GPU: no HIP driver");
  assert_lacks(shell_output(), "in place of");
  assert_runs(ON_MOCK VERIFY "--arch gfx942");
  assert_lacks(shell_output(), "in place of");
}

TEST(verify_demands_the_gpu) {
  assert_status(1, NO_GPU VERIFY "--gpu");
  assert_contains(shell_errors(), "gfx942 cannot run here and is not verified: no HIP driver");
  assert_string_equal(shell_output(), "0 passed, 0 failed\n");
  assert_status(1, ON_SIMULATOR VERIFY "--gpu");
  assert_contains(shell_errors(), "only the simulator");
  assert_runs(ON_MOCK VERIFY "--gpu");
  assert_contains(shell_output(), "\n1 passed, 0 failed\n");
  assert_contains(shell_errors(), "is gfx942, but the set was generated for gfx90a");
  assert_status(1, ON_MOCK VERIFY "--gpu --arch gfx90a,gfx942");
  assert_status(1, "MOCK_BROKEN=gemm " ON_MOCK VERIFY "--arch gfx942");
  assert_contains(shell_output(), " --seed 1 --gpu\n");
  assert_refused("--gpu and --simulate", VERIFY "--gpu --simulate");
}

TEST(verify_may_skip_only_a_type_that_the_target_lacks) {
  put_file("types.txt", GEMM "\ngemm m=8 n=8 k=8 dtype=fp8\n");
  assert_prints("1 passed, 0 failed, 1 skipped\n",
                "tilesmith verify set --simulate --arch gfx90a --for types.txt | tail -n 1");
  put_file("large.txt", GEMM "\ngemm m=8192 n=8192 k=8192\n");
  assert_status(1, "tilesmith verify set --simulate --for large.txt --every");
  assert_contains(shell_output(), "4 passed, 0 failed, 4 skipped");
  assert_status(1, "MOCK_SMALL=1 " ON_MOCK VERIFY "gemm m=2 n=8 k=8 lda=3000000000 --gpu");
  assert_contains(shell_output(), "1 passed, 0 failed, 1 skipped");
}

TEST(sweep_demands_the_gpu_or_says_why_it_simulates) {
  assert_runs(NO_GPU SWEEP "--arch gfx942");
  assert_contains(shell_errors(), "gfx942 runs on the simulator, in place of a GPU: no HIP driver");
  assert_status(1, NO_GPU SWEEP "--gpu");
  assert_contains(shell_errors(), "--gpu is not met:\n  gfx90a: no HIP driver");
  assert_status(1, ON_SIMULATOR SWEEP "--gpu");
  assert_status(1, ON_MOCK SWEEP "--gpu --arch gfx90a,gfx942");
  assert_runs(ON_MOCK SWEEP "--gpu");
  assert_contains(shell_output(), "gfx90a (not run): 0 passed, 0 failed, 1 skipped");
  assert_contains(shell_output(), "\n1 passed, 0 failed, 1 skipped\n");
  assert_lacks(shell_output(), "unchanged");
  assert_refused("--gpu and --simulate", SWEEP "--gpu --simulate");
}

TEST(sweep_fails_on_a_named_architecture_without_a_compiler) {
  put_file("both.lua", "gemm { arch = each { 'gfx942', 'sm_90' }, tile = { 64, 64, 32 } }\n");
  put_file("bin/nvcc", "#!/bin/sh\nexit 1\n");
#define NO_NVCC                                                                                    \
  "chmod +x bin/nvcc; PATH=$PWD/bin:$PATH CUDA_PATH=/none "                                        \
  "tilesmith sweep both.lua -o both --only '*64x64x32_*' --simulate --random 0 "
  assert_runs(NO_NVCC);
  assert_contains(shell_output(), "skipped: no compiler for sm_90");
  assert_status(1, NO_NVCC "--arch gfx942,sm_90");
  assert_contains(shell_output(), "compile: no compiler for sm_90");
}

TEST(tune_fails_on_what_it_was_given_and_did_not_tune) {
  assert_status(1, ON_MOCK TUNE "'" GEMM "' gemm m=0 n=8 k=8");
  assert_contains(shell_errors(), "not tuned: it is empty");
  put_file("empty.txt", "gemm m=0 n=8 k=8\n");
  assert_status(1, ON_MOCK TUNE "--for empty.txt");
  assert_runs(ON_MOCK TUNE "--for empty.txt '" GEMM "'");
  assert_refused("option of timing", "tilesmith tune --merge table.txt -o merged.txt --budget 5");
}

TEST(a_driver_that_aborts_leaves_the_problems_name) {
  assert_status(1, ON_FAULTING VERIFY "--gpu");
  assert_contains(shell_errors(), "by the mock GPU\ntilesmith: aborted, as a GPU's driver does on "
                                  "a memory fault: '" GEMM "' --instance gemm_bf16_");
  assert_status(1, ON_FAULTING TUNE "'" GEMM "'");
  assert_contains(shell_errors(), "on a memory fault: 'gemm m=");
  assert_status(1, "MOCK_FAULT=timed " ON_FAULTING TUNE "'" GEMM "'");
  assert_contains(shell_errors(), "fault: '" GEMM "' while its candidates were timed");
  assert_status(1, ON_FAULTING SWEEP "--arch gfx942 --seed 2");
  assert_contains(shell_output(), "signal 6 (Aborted); its last launch was 'gemm m=");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(verify_says_why_it_simulates),
      cmocka_unit_test(verify_demands_the_gpu),
      cmocka_unit_test(verify_may_skip_only_a_type_that_the_target_lacks),
      cmocka_unit_test(sweep_demands_the_gpu_or_says_why_it_simulates),
      cmocka_unit_test(sweep_fails_on_a_named_architecture_without_a_compiler),
      cmocka_unit_test(tune_fails_on_what_it_was_given_and_did_not_tune),
      cmocka_unit_test(a_driver_that_aborts_leaves_the_problems_name),
  };
  return cmocka_run_group_tests(tests, build_set, leave_scratch);
}
