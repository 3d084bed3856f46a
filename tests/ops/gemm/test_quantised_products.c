// Quantised products: what is refused, and real kernels on the simulator.
#include "tests/support/scratch.h"

#define FLAT "flatmm m=4 n=20 k=192 "
#define LAYER "moe tokens=1 hidden=64 inter=48 experts=2 topk=1 "

TEST(names_the_keys_that_do_not_go_together) {
  static const char *const cases[][2] = {
      {FLAT "x_type=f16", "x_type=f16 does not go with dtype=bf16"},
      {FLAT "dtype=fp8 x_type=bf16", "x_type needs a scale"},
      {FLAT "zeros=1", "zeros goes only with weights=int4"},
      {FLAT "weights=mxfp4 act_order=1", "act_order goes only with weights=int4"},
      {FLAT "weights=nvfp4 group=32", "nvfp4's group is 16"},
      {FLAT "dtype=mxfp4 weights=mxfp8", "an MX type that is as wide"},
      {FLAT "dtype=mxfp4 scale=row", "has a scale for each 32"},
      {FLAT "dtype=fp8 weights=int4", "needs dtype bf16 or f16"},
      {FLAT "dtype=fp8 scale=row scale_type=e8m0", "with scale=block e8m0"},
      {FLAT "dtype=fp8 scale=block one_scale=a", "one_scale goes only with scale=row"},
      {FLAT "weights=i8 scale=row one_scale=a", "only the weights have scales"},
      {FLAT "weights=int4 weight_order=mx16x32", "weights=int4 takes nibbles16x32"},
      {"gemm m=4 n=4 k=32 dtype=mxfp8", "use flatmm"},
      {LAYER "dtype=mxfp4", "do not divide a row of 48"},
      {LAYER "weights=fp8", "weights=fp8 needs a scale"},
      {LAYER "weights=int4 quantised=1", "needs an 8-bit type and a scale, or an MX type"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    put_file("p.txt", cases[i][0]);
    assert_status(2, "tilesmith problems p.txt");
    assert_contains(shell_errors(), cases[i][1]);
  }
}

static void assert_passes(const char *arch, const char *file, const char *summary) {
  assert_runs("cp $ROOT/tests/problems/%s.txt p.txt && tilesmith build full --arch %s "
              "--for p.txt --skip-unserved --compiler clang-22 -o set",
              file, arch);
  assert_null(strstr(shell_errors(), "scratch"));
  assert_prints(summary, "tilesmith verify set --simulate --for p.txt | tail -n 1");
}

TEST(passes_with_the_scaled_instructions) {
  assert_passes("gfx950", "quantised", "14 passed, 0 failed\n");
}

TEST(passes_every_option_without_them) {
  assert_passes("gfx942", "quantised_options", "17 passed, 0 failed, 3 skipped\n");
}

// With 16 rows, only the test of a lane's own row follows the second product.
TEST(a_scaled_instruction_has_the_scales_of_idle_lanes) {
  assert_runs("tilesmith build full --arch gfx950 --only 'moe_mxfp4_16x*_fused*' "
              "--compiler clang-22 -o set");
  assert_prints("1 passed, 0 failed\n",
                "tilesmith verify set --simulate 'moe tokens=17 hidden=128 inter=128 experts=3 "
                "topk=1 dtype=mxfp4 form=fused' | tail -n 1");
}

TEST(waves_along_k_share_a_block_scale) {
  put_file("c.lua", "flatmm { arch = 'gfx950', weights = 'fp8', scale = 'block', "
                    "tile = { 16, 64, 128 }, k_waves = 2 }\n"
                    "gemm { arch = 'gfx942', dtype = 'fp8', scale = 'block', "
                    "tile = { 64, 64, 128 }, k_waves = 2 }");
  assert_prints("2 passed, 0 failed\n", "tilesmith sweep c.lua --only '*x2_a*' --compiler clang-22 "
                                        "--simulate --strict --random 0 -o set | tail -n 1");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(names_the_keys_that_do_not_go_together),
      in_scratch(passes_with_the_scaled_instructions),
      in_scratch(passes_every_option_without_them),
      in_scratch(a_scaled_instruction_has_the_scales_of_idle_lanes),
      in_scratch(waves_along_k_share_a_block_scale),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
