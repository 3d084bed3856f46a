// Correct attention passes, and every planted fault fails.
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "tests/support/host_attention.h"
#include "tests/support/imported.h"
#include "tests/support/mock_set.h"
#include "tests/support/unit.h"
#include "tools/ops/attention/reference.h"
#include "tools/verify/check.h"

static check_result result;

static device *host_device(const char *arch, uint64_t seed) {
  const device_options options = {.registry = &attention_mock_set,
                                  .arch = arch,
                                  .library = strcmp(arch, "sm_90") ? MOCK_HIP : MOCK_CUDA,
                                  .seed = seed};
  mock_reset(options.library);
  failure why;
  device *dev = device_open(&options, &why);
  assert_non_null(dev);
  attend_on_host(dev->context);
  host_attention_fault = ATTENDS_RIGHTLY;
  return dev;
}

static void run_keys(device *dev, const char *keys) {
  char line[TS_LINE_SIZE];
  (void)snprintf(line, sizeof line, "attention %s", keys);
  problem_list list = {0};
  failure why;
  if (!problem_list_add_line(&list, line, NULL, &why)) fail_msg("%s", why.message);
  check_problem(dev, list.items[0], NULL, &result);
  problem_list_free(&list);
}

static void expect_pass(void) {
  if (result.outcome != CHECK_PASSED) fail_msg("%s: %s", result.problem, result.why.message);
}

// With several seeds, so that catching it is no luck.
static void expect_caught(attention_fault fault, const char *keys, const char *message) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    device *dev = host_device("gfx942", seed);
    run_keys(dev, keys);
    expect_pass();
    host_attention_fault = fault;
    run_keys(dev, keys);
    if (result.outcome != CHECK_FAILED) fail_msg("fault %d passed on %s", fault, keys);
    assert_contains(result.why.message, message);
    device_close(dev);
  }
}

TEST(catches_a_chunks_edge_and_bits_that_follow_the_batch) {
  expect_caught(SHIFTS_CHUNKS, "q_len=40 kv_len=40 dim=16 chunk=9", "rows are wrong");
  expect_caught(ROUNDS_BY_THE_BATCH, "q_len=9,5 kv_len=40,7 dim=16 out=f32 mask=causal invariant=1",
                "not invariant");
}

TEST(passes_the_problem_file) {
  problem_list list = {0};
  failure why;
  assert_true(problem_list_add_file(&list, "tests/problems/attention.txt", NULL, &why));
  assert_true(list.count >= 14);
  device *dev = host_device("gfx942", 1);
  for (size_t i = 0; i < list.count; ++i) {
    check_problem(dev, list.items[i], NULL, &result);
    expect_pass();
  }
  device_close(dev);
  problem_list_free(&list);
}

TEST(passes_edge_shapes_and_refuses_none) {
  device *dev = host_device("gfx942", 1);
  for (size_t i = 2; i < 4; ++i) {
    check_instance(dev, &attention_mock_set.instances[i], &result);
    expect_pass();
    assert_int_equal(result.shapes_run, 14);
    assert_int_equal(result.shapes_refused, 0);
  }
  device_close(dev);
}

TEST(passes_random_shapes_in_each_right_manner) {
  device *dev = host_device("gfx942", 1);
  double most = 0;
  for (uint64_t seed = 0; seed < 150; ++seed) {
    host_attention_fault = (attention_fault)(seed % (SUMS_ROUNDED_WEIGHTS + 1));
    check_random_shape(dev, &attention_mock_set.instances[seed % 5], seed, &result);
    expect_pass();
    if (result.bound_used > most) most = result.bound_used;
  }
  print_message("at most %.2f of a bound is used\n", most);
  assert_true(most > 0.25); // else the bounds would be needlessly wide
  device_close(dev);
}

TEST(passes_empty_problems_and_odd_strides) {
  static const char *const problems[] = {
      "batch=0 q_len=3 kv_len=3 dim=8 sink=1 page=4",
      "heads=0 q_len=3 kv_len=3 dim=8 bias=alibi",
      "q_len=0 kv_len=3 dim=8 lse=1",
      "q_len=3 kv_len=3 dim=0",
      "heads=8 q_len=3 kv_len=0 dim=8 lse=1 sink=1 bias=full page=2",
      "q_len=0,0 kv_len=0,0 dim=8",
      "batch=3 heads=4 q_len=5 kv_len=9 dim=1 q_strides=0,1,0 k_strides=0,0,1 v_strides=1,1,1",
      "heads=2 q_len=9,2 kv_len=40,70 max_q_len=5 max_kv_len=50 dim=8 mask=causal bias=full",
  };
  device *dev = host_device("gfx942", 1);
  for (size_t i = 0; i < sizeof problems / sizeof *problems; ++i) {
    run_keys(dev, problems[i]);
    expect_pass();
  }
  device_close(dev);
}

#define ONLY_HARD "with hard values"

TEST(catches_what_only_hard_values_show) {
  expect_caught(MERGES_BY_LSE, "q_len=7 kv_len=200 dim=64 bias=full", "rows are wrong");
  expect_caught(MERGES_BY_LSE, "heads=8 kv_heads=1 q_len=1 kv_len=200 dim=64", ONLY_HARD);
  expect_caught(FLUSHES_SMALL_WEIGHTS, "q_len=7 kv_len=200 dim=64 dtype=f16", "rows are wrong");
  expect_caught(HIDES_NAN_SCORES, "q_len=7 kv_len=70 dim=64", ONLY_HARD);
  expect_caught(OVERFLOWS_BEFORE_DIVIDING, "q_len=7 kv_len=70 dim=64 dtype=f16", ONLY_HARD);
}

TEST(catches_one_key_in_32768_without_an_lse) {
  expect_caught(DROPS_LAST_KEY, "heads=4 kv_heads=1 q_len=1 kv_len=32768 dim=32", "rows are wrong");
}

TEST(catches_wrong_keys) {
  expect_caught(DROPS_KV_BLOCK, "heads=4 kv_heads=1 q_len=1 kv_len=8192 dim=64", "O[");
  expect_caught(SEES_ONE_KEY_AHEAD, "q_len=8 kv_len=4096 dim=64 mask=causal", "O[");
  expect_caught(SEES_ONE_KEY_AHEAD, "q_len=9 kv_len=900 dim=64 mask=causal_top window_right=700",
                "O[");
  expect_caught(SEES_ONE_KEY_BEHIND,
                "heads=8 kv_heads=1 q_len=1 kv_len=900 dim=64 mask=causal window=128 sink=1", "O[");
  expect_caught(ALIGNS_TOP_LEFT, "q_len=30 kv_len=31 dim=64 mask=causal", "O[");
  expect_caught(INTERLEAVES_GROUPS, "heads=4 kv_heads=2 q_len=1 kv_len=50 dim=64", "head 1");
}

TEST(catches_wrong_pages_and_what_lies_past_a_length) {
  const char *keys = "heads=8 kv_heads=2 q_len=1,1,1 kv_len=70,50,333 dim=64 page=16";
  expect_caught(TAKES_PAGES_IN_ORDER, keys, "O[");
  expect_caught(READS_NEXT_TABLE_ENTRY, keys, "O[");
  expect_caught(MASKS_VALUES_BY_WEIGHT, keys, "nan");
  expect_caught(MASKS_VALUES_BY_WEIGHT, "q_len=2 kv_len=7,40 dim=8 cache=padded", "nan");
  expect_caught(MASKS_VALUES_BY_WEIGHT, "q_len=2 kv_len=7,40 dim=8 cache=spaced kv=fp8", "nan");
}

TEST(touches_little_of_a_cache_past_4_gib) {
  struct rusage before, after;
  getrusage(RUSAGE_SELF, &before);
  expect_caught(WRAPS_AT_4_GIB, "heads=2 q_len=1 kv_len=100 dim=128 page=16 pages=1200000", "O[");
  expect_caught(WRAPS_AT_4_GIB, "q_len=1 kv_len=9,40 max_kv_len=20000000 dim=128 cache=padded",
                "sequence 1");
  getrusage(RUSAGE_SELF, &after);
  assert_in_range(after.ru_maxrss - before.ru_maxrss, 0, 256 << 10); // KiB, with huge pages
}

TEST(catches_wrong_sinks_scales_and_biases) {
  const char *keys = "heads=8 kv_heads=1 q_len=1 kv_len=900 dim=64 sink=1 split_kv=2";
  expect_caught(COUNTS_SINK_PER_SPLIT, keys, "O[");
  expect_caught(SCALES_SINK, keys, "O[");
  expect_caught(USES_FIRST_SCALE, "heads=8 kv_heads=4 q_len=1 kv_len=500 dim=64 kv=fp8", "O[");
  expect_caught(CAPS_AFTER_BIAS, "q_len=9 kv_len=70 dim=64 softcap=50 bias=alibi", "O[");
  expect_caught(HAS_COARSE_TANH, "q_len=30 kv_len=90 dim=64 softcap=50 lse=1", "rows are wrong");
  expect_caught(SHIFTS_ALIBI, "heads=2 q_len=9 kv_len=70 dim=64 bias=alibi mask=causal lse=1",
                "the LSE");
  expect_caught(WRITES_LSE_IN_BASE_2, "q_len=1 kv_len=70 dim=64 lse=1", "the LSE");
}

TEST(catches_nan_from_huge_scores_and_from_rows_of_minus_infinity) {
  expect_caught(KEEPS_NO_MAXIMUM, "q_len=7 kv_len=70 dim=64 dtype=f16", "nan");
  expect_caught(SUBTRACTS_INFINITIES, "q_len=11 kv_len=70 dim=64 bias=full", "nan");
  expect_caught(SUBTRACTS_INFINITIES, "q_len=9 kv_len=5 dim=64 mask=causal", "nan");
}

TEST(catches_truncation) {
  expect_caught(TRUNCATES_OUTPUT, "q_len=7 kv_len=300 dim=64", "(a zero one)");
  expect_caught(TRUNCATES_WEIGHTS, "heads=2 q_len=400 kv_len=200 dim=32", "O is biased");
}

TEST(takes_no_rounding_that_rows_share_for_a_bias) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    device *dev = host_device("gfx942", seed);
    run_keys(dev, "q_len=400 kv_len=1 dim=16 kv=fp8");
    expect_pass();
    device_close(dev);
  }
}

TEST(catches_old_workspace_and_stray_writes) {
  expect_caught(ADDS_TO_OLD_WORKSPACE, "q_len=1 kv_len=90 dim=64 split_kv=2", "two runs differ");
  const char *keys = "q_len=3 max_q_len=8 kv_len=9 dim=8";
  expect_caught(WRITES_PAST_A_SEQUENCE, keys, "a token that no sequence has");
  expect_caught(LEAVES_SPARE_TOKENS, keys, "a token that no sequence has");
}

// Of 800 rows, every one filled with this byte.
static long wrong_rows(int byte, uint64_t sampling) {
  static uint16_t o[800][8];
  memset(o, byte, sizeof o);
  problem_list list = {0};
  failure why;
  assert_true(problem_list_add_line(&list, "attention q_len=800 kv_len=9 dim=8", NULL, &why));
  const attention_plan *plan = problem_attention_plan(list.items[0]);
  attention_trial t = {.plan = plan, .problem = plan->checked};
  attention_trial_lay_out(&t, 0);
  assert_true(attention_trial_draw(&t));
  const attention_evidence evidence = {.trial = &t, .o = o, .splits = 1, .sampling = sampling};
  assert_false(attention_matches_reference(&evidence, &(double){0}, &why));
  attention_trial_free(&t);
  problem_list_free(&list);
  return strtol(why.message, NULL, 10);
}

TEST(samples_rows_but_finds_nan_in_all) {
  assert_int_equal(wrong_rows(0x41, 1), 800);
  assert_in_range(wrong_rows(0x41, 8), 70, 130);
  assert_int_equal(wrong_rows(0xff, 8), 800);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(catches_a_chunks_edge_and_bits_that_follow_the_batch),
      cmocka_unit_test(passes_the_problem_file),
      cmocka_unit_test(passes_edge_shapes_and_refuses_none),
      cmocka_unit_test(passes_random_shapes_in_each_right_manner),
      cmocka_unit_test(passes_empty_problems_and_odd_strides),
      cmocka_unit_test(catches_what_only_hard_values_show),
      cmocka_unit_test(catches_one_key_in_32768_without_an_lse),
      cmocka_unit_test(catches_wrong_keys),
      cmocka_unit_test(catches_wrong_pages_and_what_lies_past_a_length),
      cmocka_unit_test(touches_little_of_a_cache_past_4_gib),
      cmocka_unit_test(catches_wrong_sinks_scales_and_biases),
      cmocka_unit_test(catches_nan_from_huge_scores_and_from_rows_of_minus_infinity),
      cmocka_unit_test(catches_truncation),
      cmocka_unit_test(takes_no_rounding_that_rows_share_for_a_bias),
      cmocka_unit_test(catches_old_workspace_and_stray_writes),
      cmocka_unit_test(samples_rows_but_finds_nan_in_all),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
