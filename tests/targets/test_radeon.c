// A sample of the stock Radeon instances: right on the simulator, without scratch, and with lean
// loops of WMMA.
#include <jansson.h>

#include "tests/support/scratch.h"

typedef struct sample {
  const char *arch, *glob, *instruction;
  double others_per_wmma;
} sample;

// Leaves the instance in `set`. No compiler is named, so one that is too old must be passed over.
static void check(const sample *one) {
  const char *config = strstr(one->glob, "attention_") ? "radeon_attention" : "radeon";
  assert_prints("1 passed, 0 failed\n",
                "rm -rf set && tilesmith sweep $ROOT/configs/%s.lua --arch %s --only '%s' "
                "--simulate --strict --random 0 --max-scratch 0 -o set | tail -n 1",
                config, one->arch, one->glob);
  assert_runs("tilesmith inspect set --json --listing");
  if (!strstr(shell_output(), one->instruction))
    fail_msg("the loop of %s has no %s", one->glob, one->instruction);
  json_t *report = json_loads(shell_output(), 0, NULL);
  const json_t *simulated = json_object_get(json_object_get(report, "simulated"), "loop");
  const double others =
      json_real_value(json_object_get(json_object_get(report, "loop"), "others_per_mfma"));
  if (!(others > 0 && others <= one->others_per_wmma))
    fail_msg("%s: %.3f other instructions per WMMA", one->glob, others);
  assert_true(json_integer_value(json_object_get(simulated, "lds_cycles")) > 0);
  const json_t *conflicts = json_object_get(simulated, "lds_conflict_cycles");
  assert_true(json_is_integer(conflicts) && json_integer_value(conflicts) == 0);
  json_decref(report);
}

static void check_all(const sample *list) {
  for (; list->arch; ++list)
    check(list);
}

TEST(rdna3_multiplies_repeated_operands) {
  check_all((const sample[]){
      {"gfx1100", "gemm_f16_128x256x32_*", "v_wmma_f32_16x16x16_f16", 1.75},
      {"gfx1102", "flatmm_i8_16x64x128_*_block", "v_wmma_i32_16x16x16_iu8", 7.5},
      {"gfx1100", "moe_bf16_16x64x64_*_fused128x64_atomic", "v_wmma_f32_16x16x16_bf16", 5.6},
      {0}});
}

TEST(rdna4_multiplies_each_type) {
  check_all((const sample[]){
      {"gfx1201", "gemm_bf16_128x256x32_*", "v_wmma_f32_16x16x16_bf16", 1.3},
      {"gfx1200", "flatmm_f16_16x64x128_*_mxfp4", "v_wmma_f32_16x16x16_f16", 46},
      {"gfx1201", "moe_e4m3_16x64x128_*_expert_block_*", "v_wmma_f32_16x16x16_fp8_fp8", 3.5},
      {0}});
}

// clang is prone to put off this loop's WMMAs until it spills, or to wait for each scale at once.
TEST(four_bit_weights_stay_in_flight_on_rdna3) {
  check(
      &(sample){"gfx1100", "flatmm_bf16_16x64x128_*_spread_int4", "v_wmma_f32_16x16x16_bf16", 70});
  assert_runs("tilesmith inspect set --no-run --listing >loop && grep 'vmcnt(' loop && "
              "! grep 'vmcnt([0-3])' loop");
}

TEST(attention_feeds_its_weights_to_the_second_product) {
  check_all((const sample[]){
      {"gfx1100", "attention_bf16_d128_128x64_*_lockstep1_spread", "v_permlanex16_b32", 6.9},
      {"gfx1201", "attention_bf16_d128_128x64_*_lockstep1_spread", "v_wmma_f32_16x16x16_bf16", 5.4},
      {0}});
}

TEST(attention_passes_scores_between_waves) {
  check_all((const sample[]){
      {"gfx1151", "attention_f16_d256_64x32_*_general", "v_wmma_f32_16x16x16_f16", 53},
      {"gfx1200", "attention_f16_d64_16x64_*_kve4m3", "v_wmma_f32_16x16x16_f16", 57},
      {0}});
}

// clang 19 is prone to spill in the first two, and to name a wrong register in the third.
TEST(attention_survives_clang_19) {
  static const char *const cases[][2] = {{"gfx1100", "*_bf16_d128_128x64_*_lockstep1_spread"},
                                         {"gfx1100", "*_bf16_d256_32x32_*"},
                                         {"gfx1201", "*_bf16_d64_128x64_*_kve4m3"}};
  assert_runs("command -v clang-19 || true");
  if (!*shell_output()) skip();
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    assert_prints("1 passed, 0 failed\n",
                  "tilesmith sweep $ROOT/configs/radeon_attention.lua --arch %s --only '%s' "
                  "--compiler clang-19 --simulate --strict --random 0 -o set%zu | tail -n 1",
                  cases[i][0], cases[i][1], i);
  }
}

TEST(scores_that_are_tied_stay_so_under_a_bias) {
  put_file("c.lua", "attention { arch = 'gfx1201', dtype = 'f16', dim = 128, scores = 'bias' }");
  assert_runs("tilesmith build c.lua -o set && tilesmith verify set --simulate --only '*_bias' "
              "'attention heads=9 q_len=43 kv_len=40 dim=120 dtype=f16 bias=full'");
}

// On long sums verify allows other targets no error, which RDNA3's hardware would fail.
TEST(verify_allows_for_the_arithmetic_of_rdna3) {
  put_file("set.lua", "gemm { arch = 'gfx1100', dtype = each { 'f16', 'bf16' }, out = 'f32',"
                      "tile = { 16, 64, 128 } }");
  assert_runs("tilesmith build set.lua -o set && TILESMITH_SIM_INEXACT_WMMA=1 tilesmith verify set "
              "--simulate 'gemm m=9 n=16 k=2048 dtype=f16 out=f32' 'gemm m=9 n=16 k=4100 "
              "dtype=bf16 out=f32'");
}

TEST(rdna4_refuses_clang_18) {
  put_file("old-clang", "#!/bin/sh\nexec clang-22 -w -D__clang_major__=18 \"$@\"\n");
  assert_runs("chmod +x old-clang && tilesmith generate quickstart --arch gfx1100,gfx1201 -o set");
  assert_runs("cd set && sh find-compiler.sh gfx1100 hip ../old-clang");
  assert_status(2, "cd set && sh find-compiler.sh gfx1201 hip ../old-clang");
  assert_contains(shell_errors(), "gfx1201 needs clang 19 or later");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(rdna3_multiplies_repeated_operands),
      in_scratch(rdna4_multiplies_each_type),
      in_scratch(four_bit_weights_stay_in_flight_on_rdna3),
      in_scratch(attention_feeds_its_weights_to_the_second_product),
      in_scratch(attention_passes_scores_between_waves),
      in_scratch(attention_survives_clang_19),
      in_scratch(scores_that_are_tied_stay_so_under_a_bias),
      in_scratch(verify_allows_for_the_arithmetic_of_rdna3),
      in_scratch(rdna4_refuses_clang_18),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
