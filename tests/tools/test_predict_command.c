// Predictions are held against what no card could beat, and against each other.
#include "tests/support/scratch.h"

static int build_set(void **state) {
  if (enter_scratch(state)) return -1;
  put_file("c.lua", "local arch = 'gfx942'\n"
                    "gemm { arch = each { arch, 'gfx90a' }, tile = { 128, 128, 64 } }\n"
                    "gemm { arch = arch, tile = { 32, 32, 64 } }\n"
                    "moe { arch = arch, tile = { 16, 64, 128 } }\n"
                    "attention { arch = arch, dim = 64, paged = true }\n"
                    "norm { arch = arch, columns = 4096 }\n");
  return shell(
      "tilesmith generate c.lua --only '*_spread' --only '*_spread_[dp]*' --only 'norm*_r2' "
      "-o set && ninja -C set kernels");
}

static double predicted(const char *arguments) {
  assert_runs("tilesmith predict set %s --json", arguments);
  return figure("predicted_us");
}

static void assert_between(double value, double least, double most) {
  if (!(value >= least && value <= most)) fail_msg("%g is not within %g to %g", value, least, most);
}

TEST(no_product_beats_the_datasheet) {
  const double peak_us = 2.0 * 8192 * 8192 * 8192 / 1307e6;
  const double wide = predicted("gemm m=8192 n=8192 k=8192");
  assert_between(wide, peak_us, 4 * peak_us);
  assert_contains(shell_output(), "\"arch\": \"gfx942\"");
  assert_between(predicted("gemm m=8192 n=8192 k=8192 --instance "
                           "gemm_bf16_32x32x64_w2x2_a16x16x16_lockstep2_spread"),
                 1.5 * wide, 10 * wide);
  assert_between(predicted("gemm m=8192 n=8192 k=8192 --compute-units 80"), 2 * wide, 6 * wide);
  const double reading_us = 2.0 * 65536 * 16384 / 5.3e6;
  assert_between(predicted("gemm m=16 n=65536 k=16384"), reading_us, 2 * reading_us);
  assert_contains(shell_output(), "\"bound\": \"memory bandwidth\"");
}

TEST(time_grows_with_loops_and_grids_of_any_size) {
  const double base = predicted("gemm m=32 n=32 k=262144 split_k=1");
  assert_between(predicted("gemm m=32 n=32 k=16777216 split_k=1") / base, 62, 64.5);
  const double rounds = predicted("gemm m=32768 n=32768 k=64");
  assert_between(predicted("gemm m=131072 n=131072 k=64") / rounds, 14, 18);
}

// Each process has its tensors at other addresses. About one run in 200 still differs slightly.
TEST(runs_agree_on_a_kernel_that_reads_sectors_again) {
  put_file("fused.lua", "moe { arch = 'gfx942', form = 'fused', tile = { 32, 256, 128 } }\n"
                        "moe { arch = 'gfx942', form = 'fused', tile = { 32, 128, 64 } }\n");
  assert_runs("tilesmith generate fused.lua --only '*_spread_fused*' -o fused && "
              "ninja -C fused kernels && for run in {1..16}; do tilesmith predict fused --json "
              "moe tokens=155 hidden=2880 inter=2880 experts=32 topk=4 >>runs || exit; done");
  assert_runs("read -r agreeing _ < <(sort runs | uniq -c | sort -rn) && ((agreeing >= 13))");
}

TEST(lengths_and_masks_on_the_device_count) {
#define ATTENTION "attention batch=4 heads=32 dim=64 q_len=8192 "
  const double whole = predicted(ATTENTION "kv_len=8192");
  assert_between(predicted(ATTENTION "kv_len=8192 mask=causal") / whole, 0.45, 0.62);
  assert_between(predicted(ATTENTION "page=16 kv_len=8192,64,8192,64") / whole, 0.45, 0.65);
}

TEST(a_layer_reads_only_the_experts_that_it_routes_to) {
#define LAYER "moe hidden=4096 inter=4096 experts=256 topk=2 "
  const double expert_us = 3.0 * 4096 * 4096 * 2 / 5.3e6;
  assert_between(predicted(LAYER "tokens=4"), 7 * expert_us, 20 * expert_us);
  assert_between(predicted(LAYER "tokens=1024"), 250 * expert_us, 600 * expert_us);
  const double many = predicted("moe hidden=64 inter=64 experts=8 topk=8 tokens=100000");
  assert_between(predicted("moe hidden=64 inter=64 experts=8 topk=8 tokens=1000000") / many, 8, 12);
  assert_prints("sort main down combine\n", "tilesmith predict set " LAYER
                                            "tokens=1024 | awk '/bound by/ { print $1 }' | xargs");
}

TEST(the_text_says_predicted_and_how_well) {
  assert_runs("tilesmith predict set norm rows=65536 columns=4096");
  assert_contains(shell_output(), "on gfx942 (MI300X, 304 CUs; weakly calibrated)\n"
                                  "  norm_bf16_c4096_r2\n  predicted ");
}

TEST(what_cannot_be_predicted_is_named) {
#define PREDICT "tilesmith predict set gemm m=8 n=8 k=8 "
  assert_refused("not calibrated for gfx90a, only for gfx942 with 304 CUs",
                 PREDICT "--arch gfx90a");
  assert_refused("not calibrated for gfx942 with 228 CUs",
                 PREDICT "--compute-units 228 --arch gfx942");
  assert_refused("did you mean", PREDICT "--instance gemm");
  assert_refused("predict needs a problem", "tilesmith predict set");
  assert_status(1, PREDICT "dtype=i8");
  assert_contains(shell_output(), "not predicted: no gfx942 instance serves");
  assert_status(1, "tilesmith predict set gemm m=1000000 n=16 k=1000000 --json");
  assert_contains(shell_output(), "\"predicted_us\": null, \"error\": \"it takes 2000 GB or more");
  assert_runs("echo gemm m=0 n=8 k=8 >p.txt && tilesmith predict set --for p.txt");
  assert_contains(shell_output(), "skipped: it is empty");
  assert_status(1, "tilesmith generate c.lua -o bare && tilesmith predict bare gemm m=8 n=8 k=8");
  assert_contains(shell_output(), "has not been compiled");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(no_product_beats_the_datasheet),
      cmocka_unit_test(time_grows_with_loops_and_grids_of_any_size),
      cmocka_unit_test(runs_agree_on_a_kernel_that_reads_sectors_again),
      cmocka_unit_test(lengths_and_masks_on_the_device_count),
      cmocka_unit_test(a_layer_reads_only_the_experts_that_it_routes_to),
      cmocka_unit_test(the_text_says_predicted_and_how_well),
      cmocka_unit_test(what_cannot_be_predicted_is_named),
  };
  return cmocka_run_group_tests(tests, build_set, leave_scratch);
}
