// The commands on the problems of flatmm.txt, with real kernels on the simulator.
#include "tests/support/scratch.h"

#define PROBLEMS "$ROOT/tests/problems/flatmm.txt"
#define STOCK "$ROOT/configs/full.lua"

TEST(builds_selects_verifies_and_inspects) {
  assert_runs("tilesmith build " STOCK " -o set --arch gfx942 --for " PROBLEMS);
  assert_prints("10 passed, 0 failed\n",
                "tilesmith verify set --simulate --for " PROBLEMS " | tail -n 1");

  assert_runs("tilesmith select set flatmm m=12 n=576 k=512 dtype=fp8 scale=block");
  assert_contains(shell_output(), "dtype=fp8 scale=block on gfx942");
  assert_contains(shell_output(), "\n  flatmm_e4m3fnuz_");
  assert_status(1, "tilesmith select set flatmm m=12 n=576 k=512 dtype=e4m3");
  assert_contains(shell_output(), "ts_convert_fp8");

  assert_runs("tilesmith inspect set --only 'flatmm*general*' --json");
  assert_contains(shell_output(), "gated=silu");
  assert_contains(shell_output(), "weights=int4");
  assert_contains(shell_output(), "scale=block");
}

TEST(staggers_only_where_the_bands_would_crowd) {
  put_file("c.lua", "flatmm { arch = 'sm_90', pipeline = 'producer', tile = { 16, 64, 64 },\n"
                    "  stagger = each { 0, 2 } }\n");
  assert_runs("tilesmith generate c.lua -o set && for k in 8192 10240 20480 10304; do "
              "tilesmith select set flatmm m=8 n=8192 k=$k | sed -n 2p | "
              "grep -c _stagger2 || true; done | paste -s");
  assert_contains(shell_output(), "\n0\t1\t1\t0\n");
}

TEST(leaves_out_a_type_only_while_another_architecture_has_it) {
  put_file("c.lua", "flatmm { arch = 'gfx942', dtype = 'fp8', tile = { 32, 64, 128 } }\n"
                    "flatmm { arch = 'gfx90a', tile = { 32, 64, 128 } }\n");
  put_file("p.txt", "flatmm m=1 n=1 k=1 dtype=fp8\n");
  assert_runs("tilesmith generate c.lua -o set --for p.txt");
  assert_contains(shell_errors(), "p.txt:1: left out: gfx90a has no 8-bit floats");
  assert_status(1, "tilesmith generate c.lua -o set --for p.txt --arch gfx90a");
  assert_contains(shell_errors(), "gfx90a has no 8-bit floats");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(builds_selects_verifies_and_inspects),
      in_scratch(staggers_only_where_the_bands_would_crowd),
      in_scratch(leaves_out_a_type_only_while_another_architecture_has_it),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
