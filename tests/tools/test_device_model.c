// The model of a whole card on records made by hand, and the fit of its constants.
#include <math.h>

#include "tests/support/unit.h"
#include "tools/predict/fit.h"

#define assert_near(found, expected, share)                                                        \
  assert_float_equal(found, expected, (share) * (expected))

// At 2 GHz, and without anything that is not under test.
static device_model plain_card(void) {
  return (device_model){.compute_units = 100,
                        .xcds = 4,
                        .gigahertz = 2,
                        .peak_tbps = 8,
                        .fitted = {.launch_us = 2,
                                   .latency_us = 0.2,
                                   .memory_tbps = 4,
                                   .fabric_tbps = 8,
                                   .hit_bytes_per_cycle = 50,
                                   .miss_gbps = 100,
                                   .write_tbps = 10,
                                   .atomic_tbps = 1,
                                   .overlap = 64}};
}

// One round of a workgroup for each CU, which takes that long whatever the latency.
static ts_launch_record one_round(double cycles) {
  return (ts_launch_record){.workgroups = 100,
                            .rounds = {{1, 100, 1, {cycles, cycles, cycles, cycles}}},
                            .busy[TS_STALL_MATRIX] = cycles};
}

static void assert_time(device_model card, ts_launch_record launch, double us, const char *bound) {
  const kernel_time time = time_launch(&card, &launch);
  assert_near(time.us, us, 0.01);
  assert_string_equal(time.bound, bound);
}

TEST(the_slowest_resource_decides_and_is_named) {
  const device_model card = plain_card();
  ts_launch_record launch = one_round(20000);
  assert_time(card, one_round(200), 2.1, "launch");
  assert_time(card, launch, 2 + 10, "matrix");
  launch.l2_bytes = 200e6;
  assert_time(card, launch, 2 + 20, "l2 bandwidth");
  launch.l2_bytes = launch.fabric_bytes = 400e6;
  assert_time(card, launch, 2 + 50, "cache bandwidth");
  launch.memory_bytes = 400e6;
  assert_time(card, launch, 2 + 100, "memory bandwidth");
  launch.atomic_bytes = 300e6;
  assert_time(card, launch, 2 + 300, "atomics");
}

TEST(a_last_round_gets_only_its_own_units_bandwidth) {
  ts_launch_record launch = one_round(2000);
  launch.workgroups = 101;
  launch.rounds[1] = launch.rounds[0];
  launch.rounds[1].workgroups = 1;
  launch.l2_bytes = launch.fabric_bytes = launch.memory_bytes = 101 * 4e6;
  assert_time(plain_card(), launch, 2 + 100 + 40, "memory bandwidth");
}

TEST(busy_pipes_lower_the_clock) {
  device_model card = plain_card();
  card.fitted.throttling = 0.5;
  ts_launch_record launch = one_round(200000);
  assert_time(card, launch, 2 + 150, "matrix");
  launch.rounds[0].workgroups = launch.workgroups = 50;
  assert_time(card, launch, 2 + 125, "matrix");
}

TEST(latency_is_interpolated_and_waiting_is_named) {
  device_model card = plain_card();
  card.fitted.latency_us = 0.6;
  ts_timed_instruction wait = {
      .executions = 100, .issue = 4, .stalls[TS_STALL_MEMORY_LATENCY] = 99};
  const ts_launch_record launch = {.workgroups = 100,
                                   .rounds = {{1, 100, 1, {4e4, 8e4, 16e4, 32e4}}},
                                   .instructions = &wait,
                                   .instruction_count = 1};
  assert_time(card, launch, 2 + 60, "memory latency");
}

TEST(the_fit_recovers_constants_in_spite_of_outliers) {
  enum { CALLS = 300 };
  static timed_call calls[CALLS];
  device_model truth = fit_device(device_models, calls, 0); // the guesses
  truth.fitted.launch_us = 3.5, truth.fitted.memory_tbps = 2.5, truth.fitted.throttling = 0.8;
  for (int i = 0; i < CALLS; ++i) {
    ts_launch_record *launch = calls[i].launches;
    *launch = one_round(100 * pow(1.7, i % 17));
    launch->l2_bytes = launch->fabric_bytes = launch->memory_bytes = 1e4 * pow(2, i % 19);
    calls[i].launch_count = 1;
    calls[i].measured_us = call_us(&truth, &calls[i]) * (i % 10 ? 1 : 3);
    calls[i].weight = 1;
  }
  const device_constants found = fit_device(device_models, calls, CALLS).fitted;
  assert_near(found.memory_tbps, 2.5, 0.03);
  assert_near(found.throttling, 0.8, 0.05);
  assert_near(found.launch_us + found.round_us, 3.5 + truth.fitted.round_us, 0.05);
  assert_near(found.atomic_tbps, truth.fitted.atomic_tbps, 1e-6);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_slowest_resource_decides_and_is_named),
      cmocka_unit_test(a_last_round_gets_only_its_own_units_bandwidth),
      cmocka_unit_test(busy_pipes_lower_the_clock),
      cmocka_unit_test(latency_is_interpolated_and_waiting_is_named),
      cmocka_unit_test(the_fit_recovers_constants_in_spite_of_outliers),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
