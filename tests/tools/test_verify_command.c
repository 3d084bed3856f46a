// `tilesmith verify` and the C example on real gfx942 kernels, on the simulator.
#include "tests/support/scratch.h"

#define TILED "gemm_bf16_32x32x32"
#define VERIFY "tilesmith verify set --simulate "

static void build_set(void) {
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'bf16', tile = { 32, 32, 32 },\n"
                    "       pipeline = 'lockstep' }\n");
  assert_runs("tilesmith build c.lua -o set");
}

TEST(verifies_instances_problems_and_random_shapes) {
  build_set();
  assert_runs(VERIFY);
  assert_contains(shell_output(), "gfx942 runs on the simulator");
  assert_contains(shell_output(), "passed  gfx942 (simulated)  " TILED);
  assert_contains(shell_output(), "\n2 passed, 0 failed\n");
  assert_prints("1 passed, 0 failed\n", VERIFY "--only '*general' | tail -n 1");
  assert_prints("2 passed, 0 failed\n", VERIFY "'gemm m=8 n=8 k=8' --every | tail -n 1");
  assert_runs(VERIFY "'gemm m=8 n=8 k=8' --only '*general' | grep 'general  gemm m=8'");

  assert_runs("grep 'dtype=bf16' $ROOT/tests/problems/gemm.txt | grep -v m=4700 >p.txt");
  assert_prints("10 passed, 0 failed\n", VERIFY "--for p.txt | tail -n 1");

  // On several threads atomics add in any order, which shows in `bound_used`.
  assert_runs("TILESMITH_SIM_THREADS=1 " VERIFY "--random 6 --json >all");
  assert_string_equal(shell_errors(), "6 passed, 0 failed\n");
  assert_prints("6\n", "grep -c '\"device\": \"simulated\"' all");
  assert_runs("for i in 1 2; do TILESMITH_SIM_THREADS=1 " VERIFY
              "--random 6 --json --shard $i/2; done | sort >parts");
  assert_runs("sort all | cmp - parts");
  assert_runs("TILESMITH_SIM_THREADS=1 " VERIFY
              "--random 6 --json --seed 2 >other && ! cmp -s other all");
}

TEST(says_once_that_a_set_is_not_built) {
  assert_status(
      1, "tilesmith generate quickstart --arch gfx942:sramecc+:xnack- -o set >&2 && " VERIFY);
  assert_string_equal(shell_output(), "gfx942 runs on the simulator\n0 passed, 9 failed\n");
  assert_contains(shell_errors(), "gfx942 is not verified: set/gfx942/gemm_bf16_");
  assert_contains(shell_errors(), "has not been compiled; run `tilesmith build`");
}

TEST(prints_the_command_that_repeats_a_failure) {
  build_set();
  // The kernel computes as before, but the manifest now promises an activation.
  assert_runs("sed -i 's/\"epilogue\": *\"none\"/\"epilogue\": \"relu\"/' set/manifest.json && "
              "touch set/gfx942/*.hsaco && mv set \"it's here\"");
  assert_status(1, "tilesmith verify \"it's here\" --simulate --seed 5 >first");
  assert_contains(file_text("first"), "elements are wrong");
  assert_prints("1 passed, 1 failed\n", "tail -n 1 first");
  assert_status(1, "eval \"$(grep '^ *tilesmith verify' first)\" >second");
  assert_runs("test \"$(grep wrong first)\" = \"$(grep wrong second)\"");
}

TEST(never_counts_what_did_not_run_as_passed) {
  build_set();
  assert_status(1, VERIFY "'gemm m=8192 n=8192 k=8192'");
  assert_contains(shell_output(), "too large to simulate");
  assert_contains(shell_output(), "\n0 passed, 0 failed, 1 skipped\n");
  assert_status(1, VERIFY "'gemm m=8192 n=8192 k=8192' 'gemm m=1 n=1 k=1'");
  assert_contains(shell_output(), "\n1 passed, 0 failed, 1 skipped\n");
  assert_contains(shell_errors(), "1 of the checks that were asked for did not run");
  assert_status(1, VERIFY "'gemm m=8 n=8 k=8 dtype=f16' --every");
  assert_contains(shell_output(), "another dtype");
  assert_status(1, "rm set/gfx942/*.hsaco; " VERIFY);
  assert_contains(shell_output(), "\n0 passed, 2 failed\n");

  assert_runs("tilesmith generate $ROOT/configs/quickstart.lua --arch sm_90 -o nvidia");
  assert_status(1, "tilesmith verify nvidia --simulate");
  assert_contains(shell_errors(), "sm_90 cannot run here and is not verified");
}

TEST(refuses_bad_requests) {
  assert_refused("nowhere", "tilesmith verify nowhere");
  assert_runs("tilesmith generate $ROOT/configs/quickstart.lua --arch gfx942 -o set");
  assert_refused("no instance that matches x*", VERIFY "--only 'x*'");
  assert_refused("no instance called x", VERIFY "--instance x");
  assert_refused("gfx942", VERIFY "--arch gfx924");
  assert_refused("--every needs problems", VERIFY "--every");
  assert_refused("gemm needs the key k", VERIFY "'gemm m=1 n=1'");
}

TEST(runs_the_example) {
#ifdef __SANITIZE_ADDRESS__
  skip(); // a plain program cannot load the sanitized simulator
#endif
  build_set();
  assert_runs(
      "cc $ROOT/examples/gemm.c -Iset/runtime -Lset -ltilesmith -Wl,-rpath,$PWD/set -o gemm");
  assert_runs("TILESMITH_HIP_LIBRARY=$ROOT/" BUILD_DIR "/libtilesmith-sim.so ./gemm");
  assert_contains(shell_output(), "E[0][5] = 133, expected 133");
  assert_runs("LD_PRELOAD=$ROOT/" BUILD_DIR "/libtilesmith-sim.so ./gemm");
  assert_status(1, "TILESMITH_HIP_LIBRARY=missing.so ./gemm");
  assert_contains(shell_errors(), "no driver: no HIP driver: missing.so");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(verifies_instances_problems_and_random_shapes),
      in_scratch(says_once_that_a_set_is_not_built),
      in_scratch(prints_the_command_that_repeats_a_failure),
      in_scratch(never_counts_what_did_not_run_as_passed),
      in_scratch(refuses_bad_requests),
      in_scratch(runs_the_example),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
