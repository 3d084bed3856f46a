// sm_90 loops as nvcc compiles them. Nothing runs, so this needs no GPU.
#include "tests/support/scratch.h"

// Prints the wgmmas, then the moves from a lane's registers among those of one group.
#define COUNT_MOVES                                                                                \
  "awk '/WARPGROUP.ARRIVE/ { inside = 1 } /GMMA/ { products++ } /GMMA.*gsb0/ { inside = 0 } "      \
  "inside && /R2UR/ { moves++ } END { print products + 0, moves + 0 }'"

// The assembler adds those moves when it cannot tell that a warp stays together.
TEST(descriptors_stay_in_uniform_registers) {
  static const char *const cases[][3] = {
      {"gemm_scaled", "gemm_e4m3_128x256x128_*_c2x1_g16_block", "8 0\n"},
      {"flatmm", "flatmm_bf16_16x64x64_*_producer12", "4 0\n"},
      {"moe", "moe_bf16_128x128x64_*_producer4_expert_g16_down256x64", "8 0\n"},
      {"attention", "attention_bf16_d256_128x64_*_turns_lazy_paged", "60 0\n"},
  };
  if (shell("command -v nvcc && command -v nvdisasm")) skip();
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    assert_runs("tilesmith generate %s --arch sm_90 --only '%s' -o set && ninja -C set kernels",
                cases[i][0], cases[i][1]);
    assert_prints(cases[i][2], "nvdisasm -c set/sm_90/*.cubin | " COUNT_MOVES);
    assert_runs("tilesmith inspect set --json");
    assert_contains(shell_output(), "\"scratch_bytes\": 0,");
  }
}

// One more live value, and the assembler spills sums or makes each wgmma wait for the last.
TEST(tiles_with_heights_and_joins_stay_in_registers) {
  static const char *const cases[][2] = {
      {"gemm", "gemm_bf16_160x256x64_*_streamk_g16"},
      {"flatmm", "flatmm_bf16_256x128x128_*_int4"},
      {"moe", "moe_e4m3_96x128x128_*"},
  };
  if (shell("command -v nvcc")) skip();
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    assert_runs(
        "tilesmith generate %s --arch sm_90 --only '%s' -o set && ninja -C set kernels >log",
        cases[i][0], cases[i][1]);
    assert_status(1, "grep serialized log");
    assert_runs("tilesmith inspect set --json");
    assert_contains(shell_output(), "\"scratch_bytes\": 0,");
  }
}

// Without a sort, the first product lets the next launch start before x is quantised.
TEST(split_experts_wait_before_they_read_the_rows_scales) {
  put_file("c.lua", "moe { arch = 'sm_90', pipeline = 'producer', dtype = 'fp8', scale = 'row',\n"
                    "  tile = { 16, 64, 128 } }");
  assert_prints(
      "ts_await_previous_launch\n",
      "tilesmith generate c.lua -o set >&2 && sed -n '/_finish(TS_PARAMETER/,$p' "
      "set/sm_90/*producer*.hip | grep -o 'ts_await_previous_launch\\|read_terms' | sed -n 1p");
}

// Two blocks of these would fit a CU, but then start with too few registers for one instruction.
TEST(the_widest_products_of_attention_compile) {
  if (shell("command -v nvcc")) skip();
  put_file("c.lua", "attention { arch = 'sm_90', pipeline = 'producer', each {\n"
                    "  { dim = 224, tile = { 64, 16 } }, { dim = 32, tile = { 64, 208 } } } }\n");
  assert_runs("tilesmith generate c.lua --only '*_64x*producer*' -o set && ninja -C set kernels");
  assert_prints("2\n", "ls set/sm_90/*.cubin | wc -l");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(descriptors_stay_in_uniform_registers),
      in_scratch(tiles_with_heights_and_joins_stay_in_registers),
      in_scratch(split_experts_wait_before_they_read_the_rows_scales),
      in_scratch(the_widest_products_of_attention_compile)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
