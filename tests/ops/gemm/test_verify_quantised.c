// Correct kernels with scales, fp8 and packed weights pass, and every planted fault fails.
#include "tests/support/mock_device.h"
#include "tests/support/quantised_set.h"
#include "tests/support/unit.h"

#define WRONG "are wrong"

TEST(passes_every_instance_on_its_edges) {
  for (size_t i = 0; i < quantised_set.instance_count; ++i) {
    const ts_instance *instance = &quantised_set.instances[i];
    device *dev = open_device(instance->arch);
    if (instance->row.gemm.box_a) host_gemm_fault = LIKE_FP8_WGMMA;
    check_instance(dev, instance, &result);
    assert_passed();
    assert_in_range(result.shapes_run, 13, 21);
    assert_int_equal(result.shapes_refused, instance->row.gemm.box_a ? 1 : 0); // k=0
    device_close(dev);
  }
}

TEST(passes_random_shapes) {
  device *dev = open_device("gfx942");
  for (uint64_t seed = 0; seed < 104; ++seed) {
    check_random_shape(dev, &quantised_set.instances[seed % 13], seed, &result);
    assert_passed();
    assert_int_equal(result.shapes_run, 1);
  }
  device_close(dev);
}

TEST(passes_empty_and_long_problems) {
  static const char *const lines[] = {
      "flatmm m=0 n=16 k=32",
      "flatmm m=4 n=0 k=32 weights=int4",
      "flatmm m=4 n=4 k=32 batch=0 dtype=fp8 scale=row",
      "flatmm m=4 n=4 k=0 dtype=fp8 scale=block gated=silu epilogue=bias",
      "flatmm m=4 n=4 k=9001 weights=int4 group=9001 out=f32",
      "flatmm m=4 n=4 k=9001 dtype=f16 weights=mxfp4",
      "gemm m=4 n=4 k=9001 batch=2 stride_a=0 dtype=fp8 scale=block scale_order=rows out=f32",
  };
  device *dev = open_device("gfx942");
  for (size_t i = 0; i < sizeof lines / sizeof *lines; ++i) {
    check_line(dev, lines[i], NULL);
    assert_passed();
  }
  device_close(dev);
}

TEST(catches_a_wrong_scale) {
  assert_caught(KEEPS_FIRST_K_SCALE, "gemm m=4 n=4 k=256 dtype=fp8 scale=block", WRONG);
  assert_caught(KEEPS_FIRST_COLUMN_SCALE, "gemm m=4 n=129 k=64 dtype=fp8 scale=block", WRONG);
  assert_caught(KEEPS_FIRST_COLUMN_SCALE, "flatmm m=1 n=4 k=64 dtype=fp8 scale=row", WRONG);
  assert_caught(IGNORES_SCALE_GAPS, "gemm m=4 n=4 k=64 dtype=i8 scale=row scale_gap=1", "nan");
  assert_caught(SHARES_SCALES_BETWEEN_BATCHES, "gemm m=4 n=4 k=8 batch=2 dtype=i8 scale=tensor",
                WRONG);
  assert_caught(SCALES_UP_AS_GATE, "flatmm m=4 n=4 k=64 dtype=i8 scale=row gated=relu", WRONG);
  assert_caught(SCALES_UP_AS_GATE, "flatmm m=4 n=4 k=64 dtype=fp8 scale=block gated=silu", WRONG);
}

TEST(catches_a_wrong_launch_before_the_product) {
  assert_caught(TRUNCATES_QUANTISED, "gemm m=4 n=8 k=64 dtype=i8 x_type=bf16 scale=row", WRONG);
  assert_caught(SHARES_PERMUTATION, "flatmm m=2 n=8 k=256 batch=2 weights=int4 act_order=1", WRONG);
}

TEST(catches_wrong_4bit_weights) {
  assert_caught(READS_NIBBLES_IN_ORDER, "flatmm m=2 n=2 k=32 weights=int4", WRONG);
  assert_caught(DOUBLES_GROUP, "flatmm m=2 n=8 k=256 weights=int4", WRONG);
  assert_caught(DOUBLES_GROUP, "flatmm m=2 n=8 k=64 dtype=f16 weights=mxfp4", WRONG);
  assert_caught(SKIPS_WEIGHT_ROUNDING, "flatmm m=8 n=8 k=64 weights=int4", WRONG);
  assert_caught(MISREADS_ONE_CODE, "flatmm m=2 n=8 k=64 dtype=f16 weights=mxfp4", WRONG);
}

TEST(catches_a_wrong_gate) {
  assert_caught(SWAPS_GATE_AND_UP, "flatmm m=4 n=4 k=32 dtype=f16 gated=silu", WRONG);
  assert_caught(SWAPS_GELUS, "flatmm m=16 n=16 k=32 dtype=f16 gated=gelu", WRONG);
}

TEST(catches_a_read_of_the_padding) {
  assert_caught(READS_PADDING_COLUMN, "flatmm m=4 n=16 k=40", "nan");
  assert_caught(READS_PADDING_COLUMN, "flatmm m=4 n=16 k=40 dtype=fp8", "nan");
  assert_caught(READS_PADDING_ROW, "flatmm m=4 n=5 k=32", "nan");
  assert_caught(READS_PADDING_ROW, "flatmm m=4 n=5 k=32 weights=int4", "nan");
}

TEST(catches_one_misread_code_among_the_edge_shapes) {
  device *dev = open_device("gfx942");
  const planted_fault faults[] = {MISREADS_ONE_CODE, FLUSHES_SMALLEST_CODE};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; ++i) {
    host_gemm_fault = faults[i];
    check_instance(dev, &quantised_set.instances[0], &result);
    assert_int_equal(result.outcome, CHECK_FAILED);
    assert_caught(faults[i], "gemm m=16 n=16 k=32 dtype=fp8 scale=row out=f32 values=codes",
                  "wrong");
  }
  device_close(dev);
}

TEST(allows_13_bit_sums_only_where_the_hardware_has_them) {
  static const char *const lines[] = {
      "gemm m=64 n=64 k=16 dtype=fp8 scale=block out=f32",
      "gemm m=64 n=64 k=128 dtype=fp8 scale=block out=f32",
      "gemm m=16 n=16 k=16384 dtype=fp8 scale=block out=f32 split_k=1"};
  device *dev = open_device("sm_90");
  for (size_t i = 0; i < sizeof lines / sizeof *lines; ++i) {
    host_gemm_fault = LIKE_FP8_WGMMA;
    check_line(dev, lines[i], "e4m3_plain_block_boxed");
    assert_passed();
    print_message("%s uses %.3f of the bound\n", lines[i], result.bound_used);
    assert_true(result.bound_used > 0.002 && result.bound_used < 0.5);
    host_gemm_fault = DROPS_K_TILE;
    assert_int_equal(check_line(dev, lines[i], "e4m3_plain_block_boxed"), CHECK_FAILED);
  }
  host_gemm_fault = LIKE_FP8_WGMMA;
  assert_int_equal(check_line(dev, lines[1], "e4m3_plain_block_none"), CHECK_FAILED);
  // Within that bound, but not on inputs that add exactly.
  host_gemm_fault = SCALES_SLIGHTLY_WRONG;
  assert_int_equal(check_line(dev, lines[1], "e4m3_plain_block_boxed"), CHECK_FAILED);
  device_close(dev);
}

TEST(skips_a_type_that_the_architecture_lacks_only_in_a_file) {
  device *dev = open_device("gfx942");
  const char *line = "gemm m=4 n=4 k=4 dtype=e4m3";
  assert_int_equal(check_line(dev, line, NULL), CHECK_FAILED);
  problem_list list = {0};
  failure why;
  assert_true(problem_list_add_from(&list, line, "p.txt:1", &quantised_set, &why));
  assert_true(problem_list_add_from(&list, "gemm m=4 n=4 k=4", "p.txt:2", &quantised_set, &why));
  check_problem(dev, list.items[0], NULL, &result);
  assert_int_equal(result.outcome, CHECK_SKIPPED);
  assert_contains(result.why.message, "gfx942 has no e4m3");
  check_problem(dev, list.items[1], NULL, &result); // a type that only the set lacks
  assert_int_equal(result.outcome, CHECK_FAILED);
  problem_list_free(&list);
  device_close(dev);
}

int main(void) {
  rigged_set = &quantised_set;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(passes_every_instance_on_its_edges),
      cmocka_unit_test(passes_random_shapes),
      cmocka_unit_test(passes_empty_and_long_problems),
      cmocka_unit_test(catches_a_wrong_scale),
      cmocka_unit_test(catches_a_wrong_launch_before_the_product),
      cmocka_unit_test(catches_wrong_4bit_weights),
      cmocka_unit_test(catches_a_wrong_gate),
      cmocka_unit_test(catches_a_read_of_the_padding),
      cmocka_unit_test(catches_one_misread_code_among_the_edge_shapes),
      cmocka_unit_test(allows_13_bit_sums_only_where_the_hardware_has_them),
      cmocka_unit_test(skips_a_type_that_the_architecture_lacks_only_in_a_file),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
