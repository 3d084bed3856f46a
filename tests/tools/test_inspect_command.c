// `tilesmith inspect`, on generated kernels.
#include "tests/support/scratch.h"

#define SPECIALISED "$(tilesmith list c.lua | grep -v _general)"

static void build_set(const char *config) {
  put_file("c.lua", config);
  assert_runs("tilesmith generate c.lua -o set && ninja -C set kernels");
}

TEST(prints_a_table_details_and_json) {
  build_set("gemm { arch = 'gfx942', tile = { 128, 128, 64 } }");
  assert_runs("tilesmith inspect set");
  assert_contains(shell_output(), "gfx942 (conflicts and useful bytes are simulated)\nvgpr agpr");
  assert_prints("2\n", "tilesmith inspect set | grep -c '%%  gemm_'");
  assert_prints("1\n", "tilesmith inspect set --shard 2/2 --json | wc -l");

  assert_runs("tilesmith inspect set " SPECIALISED " --listing");
  assert_contains(shell_output(), "LDS        32768 bytes");
  assert_contains(shell_output(), "simulated  gemm m=128 n=128 k=1024");
  assert_contains(shell_output(), "in loop    0 of ");
  assert_contains(shell_output(), "  M  v_mfma_f32_16x16x16_bf16 ");
  assert_contains(shell_output(), "the matrix unit is busy for ");
  assert_contains(shell_output(), "    stalled on matrix ");
  assert_contains(shell_output(), "s_barrier  <- predicted: barriers ");

  // The second instance is profiled after the first was predicted.
  put_file("check.py",
           "import json, sys\n"
           "for found in map(json.loads, sys.stdin):\n"
           "  loop, whole = found['loop'], found['predicted']\n"
           "  steps = list(zip(loop['order'], whole['listing'], strict=True))\n"
           "  cycles = sum(s['issue_cycles'] + sum(s['stall_cycles'].values()) for _, s in steps)\n"
           "  print(abs(cycles / whole['cycles'] - 1) < 0.02, 0 < whole['matrix_busy'] <= 1,\n"
           "        {kind for kind, s in steps if 'barriers' in s['stall_cycles']},\n"
           "        found['simulated']['loop']['lds_cycles'] > 0)\n");
  assert_prints("True True {'B'} True\nTrue True {'B'} True\n",
                "tilesmith inspect set --listing --json | python3 check.py");
  assert_runs("tilesmith inspect set --listing --no-run");
  assert_lacks(shell_output(), "predicted");
  assert_runs("tilesmith inspect set " SPECIALISED " --listing --problem 'gemm m=0 n=8 k=8'");
  assert_contains(shell_output(), "predicted  nothing: it is empty\n");

  // 64x64x64 for each wave is 64 MFMAs; 256 threads move 32 KiB in 8 loads of 16 bytes.
  assert_runs("tilesmith inspect set " SPECIALISED " --json");
  assert_contains(
      shell_output(),
      "\"mfma\": 64, \"global_load\": 8, \"direct_load\": 0, \"lds_read\": 16, \"lds_write\": 8");
  assert_contains(shell_output(), "\"useful_share\": 1.0");
  assert_runs("tilesmith inspect set " SPECIALISED
              " --json --problem 'gemm m=8 n=8 k=8 lda=64 ldb=64 lde=64'");
  assert_contains(shell_output(), "\"useful_share\": 0.25");
  assert_runs("tilesmith inspect set " SPECIALISED " --json --no-run --loop 2");
  assert_contains(shell_output(), "\"loop\": null, \"simulated\": null");
}

TEST(shows_the_conflicts_of_an_unswizzled_tile) {
  build_set("gemm { arch = 'gfx942', tile = { 64, 64, 64 } }");
  assert_runs("sed -i 's/_swizzle(int row, int byte) {.*/_swizzle(int, int) { return 0; }/' "
              "set/gfx942/" SPECIALISED ".hip && "
              "ninja -C set kernels && tilesmith inspect set " SPECIALISED " --listing");
  // Each read takes four times its 8 cycles, for 16 K tiles, 4 waves and 3 runs.
  assert_contains(shell_output(), "<- 4608 of 6144 cycles are conflicts");
}

TEST(predicts_nothing_without_a_calibration) {
  put_file("c.lua", "gemm { arch = 'gfx90a', tile = { 32, 32, 32 } }");
  assert_runs("tilesmith generate c.lua --only '*_spread' -o set && ninja -C set kernels");
  assert_runs("tilesmith inspect set --listing");
  assert_contains(shell_output(), "  M  v_mfma_");
  assert_lacks(shell_output(), "predicted");
}

TEST(reports_a_broken_instance_and_goes_on) {
  build_set("gemm { arch = 'gfx950', tile = { 64, 64, 64 } }");
  assert_runs("sed -i '/ts_barrier/d' set/gfx950/" SPECIALISED ".hip && ninja -C set kernels");
  assert_status(1, "tilesmith inspect set");
  assert_contains(shell_errors(), "LDS");
  assert_contains(shell_output(), "_general\n");
  assert_status(1, "tilesmith inspect set --json");
  assert_contains(shell_output(), "\"error\": \"on 'gemm m=64");
  assert_runs("tilesmith inspect set --no-run");
}

TEST(refuses_bad_requests) {
  put_file("c.lua", "gemm { arch = 'gfx942', tile = { 64, 64, 64 } }");
  assert_runs("tilesmith generate c.lua -o set");
  assert_refused("tilesmith build", "tilesmith inspect set");
  assert_refused("did you mean 'gemm_bf16_64x64x64", "tilesmith inspect set gemm_bf16_64x64x64");
  assert_refused("no instance of the set matches", "tilesmith inspect set --only 'moe*'");
  assert_refused("gfx950", "tilesmith inspect set --arch gfx950");
  assert_refused("contradict", "tilesmith inspect set --no-run --problem 'gemm m=1 n=1 k=1'");
  assert_refused("nowhere", "tilesmith inspect nowhere");
}

int main(void) {
  const struct CMUnitTest tests[] = {in_scratch(prints_a_table_details_and_json),
                                     in_scratch(shows_the_conflicts_of_an_unswizzled_tile),
                                     in_scratch(predicts_nothing_without_a_calibration),
                                     in_scratch(reports_a_broken_instance_and_goes_on),
                                     in_scratch(refuses_bad_requests)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
