// The tuner's parts, and whole contests on the mock CUDA driver.
#include <math.h>
#include <stdlib.h>

#include "runtime/core/names.h"
#include "tests/support/host_gemm.h"
#include "tests/support/mock_set.h"
#include "tests/support/unit.h"
#include "tools/harness/numbers.h"
#include "tools/harness/operator_tools.h"
#include "tools/tune/agreement.h"
#include "tools/tune/measure.h"
#include "tools/workload/workload.h"

// Deeper than any shape that the reference sees.
#define DEEP "gemm m=8 n=16 k=1024"
enum { DEPTH = 1024 };

static mock_driver *mock;
static planted_fault deep_fault;
static tuner judge;
static problem_list problems;
static measurement result;

static void run_kernel(const mock_launch *launch) {
  const bool hit = strstr(launch->kernel, "boxed") && launch->args.k == DEPTH;
  host_gemm_fault = hit ? deep_fault : FAULT_NONE;
  host_gemm(launch);
}

static int open_tuner(void **state) {
  (void)state;
  mock = mock_reset(MOCK_CUDA);
  mock->run_kernel = run_kernel;
  deep_fault = FAULT_NONE;
  judge = (tuner){.most_candidates = 3, .deadline = INFINITY};
  const device_options options = {.registry = &mock_set, .arch = "sm_90", .library = MOCK_CUDA};
  failure why;
  return !tuner_open(&judge, &options, &why);
}

static int close_tuner(void **state) {
  (void)state;
  candidates_free(&result.field);
  problem_list_free(&problems);
  tuner_close(&judge);
  return mock->primary_retains || mock->modules_alive;
}

static const problem *parsed(const char *line) {
  failure why;
  if (!problem_list_add_line(&problems, line, &mock_set, &why)) fail_msg("%s", why.message);
  return problems.items[problems.count - 1];
}

static measurement_outcome measurement_on(const char *line) {
  candidates_free(&result.field);
  run_measurement(&judge, parsed(line), 0, &result);
  return result.outcome;
}

// There each launch takes a millisecond, and a split takes two launches.
TEST(times_with_cudas_events) {
  assert_int_equal(measurement_on("gemm m=8 n=16 k=8192"), MEASUREMENT_WON);
  assert_true(result.field.items->selection.split_k > 1);
  assert_float_equal(result.field.items->us, 2000, 1e-3);
  assert_int_equal(result.field.count, 3);
  judge.most_candidates = SIZE_MAX;
  assert_int_equal(measurement_on(DEEP), MEASUREMENT_WON);
  assert_string_equal(result.winner->instance->name, "bf16_boxed");
  assert_int_equal(result.winner->selection.split_k, 1);
  assert_float_equal(result.winner->us, 1000, 1e-3);
}

TEST(a_fault_that_shows_only_at_full_size_never_wins) {
  const planted_fault faults[] = {DROPS_K_TILE, SKIPS_ELEMENT, WRITES_GAP};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; ++i) {
    deep_fault = faults[i];
    assert_int_equal(measurement_on(DEEP " lde=24"), MEASUREMENT_WON);
    assert_non_null(result.field.items->wrong);
    assert_contains(result.field.items->wrong, "of the output");
    assert_string_equal(result.winner->instance->name, "bf16_any");
  }
  deep_fault = LIKE_TENSOR_CORES;
  assert_int_equal(measurement_on(DEEP), MEASUREMENT_WON);
  assert_null(result.field.items->wrong);
}

TEST(names_the_driver_call_that_fails) {
  const char *const calls[] = {"cuMemsetD8Async", "cuEventCreate", "cuEventElapsedTime"};
  for (size_t i = 0; i < sizeof calls / sizeof *calls; ++i) {
    mock->failing_call = calls[i];
    assert_int_equal(measurement_on(DEEP), MEASUREMENT_FAILED);
    assert_contains(result.why.message, calls[i]);
  }
}

TEST(turns_read_other_copies_until_they_exceed_any_cache) {
  const struct {
    const char *line;
    int copies;
  } cases[] = {{DEEP, TURNS}, {"gemm m=8 n=8192 k=2048", 8}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    workload load = workload_of(parsed(cases[i].line));
    failure why;
    assert_null(gemm_workload(&load, &mock_set.targets[1]));
    assert_true(workload_place(&load, judge.device, &judge.pools, 0, &why));
    mock->run_kernel = NULL;
    mock->launch_count = 0;
    for (int turn = 0; turn <= 2; ++turn)
      assert_int_equal(workload_launch(&load, judge.dev->context, "bf16_any", 1,
                                       turn < 2 ? turn : cases[i].copies),
                       TS_OK);
    const tensor *b = &load.tensors[1];
    assert_true((char *)mock->launches[1].args.b.data >=
                (char *)mock->launches[0].args.b.data + b->bytes);
    assert_ptr_equal(mock->launches[2].args.b.data, mock->launches[0].args.b.data);
    assert_int_equal(b->copies, cases[i].copies);
    double squares = 0;
    for (int64_t at = 1; at <= 4096; ++at)
      squares += pow(load_element(TS_BF16, b->memory + b->copies * b->stride, -at), 2);
    assert_float_equal(sqrt(squares / 4096) / b->values.magnitude, 1, 0.05);
    workload_free(&load);
  }
}

enum { ELEMENTS = 2 * RUN_ELEMENTS, GAP = 100 };

static bool agrees_with(ts_type type, int64_t at, double value, bool poisoned) {
  float wanted[ELEMENTS], found[ELEMENTS];
  const size_t size = (size_t)ts_type_bytes(type);
  for (int i = 0; i < ELEMENTS; ++i)
    store_element(type, wanted, i, i % 2 ? 64 : -64);
  memset((char *)wanted + GAP * size, POISON_BYTE, size);
  memcpy(found, wanted, sizeof found);
  store_element(type, found, at, value);
  if (poisoned) memset((char *)found + at * size, POISON_BYTE, size);
  expected_output expected;
  failure why;
  assert_true(expected_output_init(&expected, type, (char *)wanted, ELEMENTS * size));
  const bool agrees = output_agrees(&expected, (char *)found, 1.0 / 16, &why);
  expected_output_free(&expected);
  return agrees;
}

TEST(outputs_agree_but_for_rounding) {
  const ts_type types[] = {TS_BF16, TS_F16, TS_F32, TS_I32};
  for (const ts_type *type = types; type < types + sizeof types / sizeof *types; ++type) {
    assert_true(agrees_with(*type, ELEMENTS - 1, 71, false));
    assert_false(agrees_with(*type, ELEMENTS - 1, 73, false));
    assert_false(agrees_with(*type, 1, -64, false));
    assert_false(agrees_with(*type, 1, 0, true));
    assert_false(agrees_with(*type, GAP, 64, false));
    if (*type == TS_I32) continue;
    assert_false(agrees_with(*type, 1, INFINITY, false));
    assert_false(agrees_with(*type, 1, NAN, false));
  }
}

TEST(an_output_that_nobody_wrote_proves_nothing) {
  char poison[2 * RUN_ELEMENTS];
  memset(poison, POISON_BYTE, sizeof poison);
  expected_output expected;
  assert_false(expected_output_init(&expected, TS_BF16, poison, sizeof poison));
  expected_output_free(&expected);
}

#define on_cuda(test) cmocka_unit_test_setup_teardown(test, open_tuner, close_tuner)

int main(void) {
  const struct CMUnitTest tests[] = {
      on_cuda(times_with_cudas_events),
      on_cuda(a_fault_that_shows_only_at_full_size_never_wins),
      on_cuda(names_the_driver_call_that_fails),
      on_cuda(turns_read_other_copies_until_they_exceed_any_cache),
      cmocka_unit_test(outputs_agree_but_for_rounding),
      cmocka_unit_test(an_output_that_nobody_wrote_proves_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
