// Small kernels whose cycles and bytes can be counted by hand.
#include <stdio.h>

#include "tests/sim/support/kernels.h"
#include "tools/sim/timing/timing.h"

// s_sub, s_cmp and a taken branch.
enum { LOOP_CYCLES = 4 + 4 + 20, UNITS = 16, XCDS = 2, MEBIBYTE = 1 << 20 };
#define LOOP(count, body)                                                                          \
  "s_mov_b32 s20, " count "; 1:;" body "; s_sub_u32 s20, s20, 1; s_cmp_lg_u32 s20, 0;"             \
  "s_cbranch_scc1 1b;"
#define TIMES(count, code) ".rept " #count ";" code "; .endr;"
#define ADD "v_add_u32 v4, v0, v0"
#define MFMA "v_mfma_f32_16x16x16_bf16 v[8:11], v[12:13], v[14:15], v[8:11]"
#define RELOAD "global_load_dword v4, v1, s[6:7]"
#define LOAD RELOAD "; v_add_u32 v1, 256, v1"

static ts_recording recording;
static void *in, *out;

static int allocate(void **state) {
  (void)state;
  use_device((ts_sim_options){0});
  return hipMalloc(&in, (size_t)1024 * MEBIBYTE) || hipMalloc(&out, (size_t)1024 * MEBIBYTE);
}

static int release(void **state) {
  (void)state;
  ts_recording_free(&recording);
  return hipFree(in) || hipFree(out);
}

static void begin(void) {
  ts_recording_free(&recording);
  ts_timing_begin(&(ts_timing_options){UNITS, XCDS, 4 * MEBIBYTE, 256 * MEBIBYTE, 400, false});
}

static const ts_launch_record *record(const char *arch, const char *body, unsigned blocks,
                                      unsigned threads) {
  use_device((ts_sim_options){.arch = arch});
  begin();
  const sim_status status = run_assembly(arch, body, blocks, threads, out, in);
  ts_timing_end(&recording);
  assert_ok(status);
  return recording.launches;
}

// Of one more iteration.
static double period(const char *arch, const char *setup, const char *body, unsigned threads,
                     int point) {
  double cycles[2];
  for (int i = 0; i < 2; i++) {
    char text[2048];
    snprintf(text, sizeof text, "%s;" LOOP("%d", "%s"), setup, 1000 << i, body);
    cycles[i] = record(arch, text, 1, threads)->rounds[1].cycles[point];
  }
  return (cycles[1] - cycles[0]) / 1000;
}

#define assert_near(found, expected, share)                                                        \
  assert_float_equal(found, expected, (share) * (expected))

TEST(one_wave_issues_every_four_cycles_and_waits_for_its_pipes) {
  static const struct {
    const char *arch, *body;
    double cycles;
  } cases[] = {
      {"gfx942", TIMES(8, ADD), 8 * 4},
      {"gfx942", "s_nop 7", 8 * 4},
      {"gfx942", TIMES(4, "v_exp_f32 v4, v0"), 4 * 16},
      {"gfx950", TIMES(4, "v_exp_f32 v4, v0"), 4 * 8},
      {"gfx942", "v_cmp_eq_f32 vcc, v0, v0; s_and_b64 s[22:23], vcc, exec", 16 + 4},
      // The loop's end overlaps the last product.
      {"gfx942", TIMES(8, MFMA), 7 * 16 + 4},
      {"gfx942", TIMES(8, "v_mfma_f32_16x16x4_f32 v[8:11], v12, v14, v[8:11]"), 7 * 32 + 4},
      {"gfx950", TIMES(8, "v_mfma_f32_16x16x128_f8f6f4 v[8:11], v[12:19], v[12:19], v[8:11]"),
       7 * 32 + 4},
      {"gfx950",
       TIMES(8, "v_mfma_f32_16x16x128_f8f6f4 v[8:11], v[12:15], v[12:15], v[8:11] cbsz:4 blgp:4"),
       7 * 16 + 4},
      // Plain vector instructions hide behind a product, and packed f32 ones do not.
      {"gfx942", TIMES(8, MFMA ";" ADD), 7 * 16 + 8},
      {"gfx942", TIMES(8, MFMA "; v_mul_lo_u32 v4, v6, v6"), 7 * 16 + 8},
      {"gfx942", TIMES(8, MFMA "; v_pk_add_f16 v4, v6, v6"), 7 * 16 + 8},
      {"gfx942", TIMES(8, MFMA "; v_pk_add_f32 v[4:5], v[6:7], v[6:7]"), 8 * (16 + 4)},
      {"gfx942", "ds_read_b32 v4, v2; wait_lds 0", 4 + 64 + 4},
  };
  for (size_t i = 0; i < COUNT(cases); i++) {
    print_message("%s\n", cases[i].body);
    assert_near(period(cases[i].arch, "", cases[i].body, 64, 0), cases[i].cycles + LOOP_CYCLES,
                1e-6);
  }
}

TEST(waves_share_only_their_own_simd) {
  assert_near(period("gfx942", "", TIMES(64, ADD), 256, 0), 64 * 4 + LOOP_CYCLES, 1e-6);
  assert_near(period("gfx942", "", TIMES(64, ADD), 512, 0), 2 * 64 * 4, 0.11);
  assert_near(period("gfx942", "", TIMES(32, MFMA), 512, 0), 2 * 32 * 16, 0.04);
  // One wave's vector work hides behind the other's products.
  const char *both = "s_cmp_lt_u32 s3, 4; s_cbranch_scc1 2f;" TIMES(
      64, ADD) "s_branch 3f; 2:;" TIMES(32, MFMA) "3:; barrier";
  assert_in_range(period("gfx942", "", both, 512, 0), 32 * 16, 32 * 16 + 80);
}

TEST(all_waves_share_lds_and_its_banks) {
  assert_near(
      period("gfx942", "v_lshlrev_b32 v3, 2, v2", TIMES(16, "ds_read_b128 v[4:7], v3"), 256, 0),
      4 * 16 * 8, 0.02);
  assert_near(
      period("gfx950", "v_lshlrev_b32 v3, 2, v2", TIMES(16, "ds_read_b128 v[4:7], v3"), 256, 0),
      4 * 16 * 4, 0.1);
  // Sixteen lanes of each half meet in a bank.
  assert_near(period("gfx942", "v_lshlrev_b32 v3, 4, v2", TIMES(16, "ds_read_b32 v4, v3"), 256, 0),
              4 * 16 * 2 * 16, 0.02);
}

TEST(loads_in_flight_hide_latency) {
  assert_near(period("gfx942", "", LOAD "; wait_loads 0", 64, 0), 4 + 400 + 4 + LOOP_CYCLES, 1e-6);
  assert_near(period("gfx942", "", LOAD "; wait_loads 0", 64, 2), 4 + 1600 + 4 + LOOP_CYCLES, 1e-6);
  assert_near(period("gfx942", "", LOAD "; wait_loads 1", 64, 2), 1600.0 / 2, 0.03);
  assert_near(period("gfx942", "", LOAD "; wait_loads 3", 64, 2), 1600.0 / 4, 0.03);
  assert_near(period("gfx942", "", RELOAD "; wait_loads 0", 64, 2), 4 + 120 + 4 + LOOP_CYCLES,
              1e-6);
  // L1 serves one sector a cycle, and here each lane has its own.
  const char *strided = "global_load_dword v4, v3, s[6:7]";
  assert_near(period("gfx942", "v_lshlrev_b32 v3, 6, v2", strided, 256, 0), 4 * 64, 0.02);
}

TEST(a_barrier_makes_all_wait_for_the_slowest) {
#define ONLY(wave, code) "s_cmp_eq_u32 s3, " #wave "; s_cbranch_scc0 2f;" code "2:;"
#define HALVES(between) ONLY(0, TIMES(200, ADD)) between ONLY(1, TIMES(200, ADD)) between
  assert_near(period("gfx942", "", HALVES(""), 128, 0), 800, 0.1);
  assert_near(period("gfx942", "", HALVES("barrier;"), 128, 0), 1600, 0.1);
}

// Waves 0 and 4 share a SIMD. The younger one's load can only start early if it goes first.
TEST(priority_overrides_age) {
#define RACE(priority)                                                                             \
  "s_cmp_eq_u32 s3, 4; s_cbranch_scc0 2f; s_setprio " #priority ";" TIMES(50, ADD) LOAD            \
      "; wait_loads 0; s_endpgm; 2:; s_cmp_eq_u32 s3, 0; s_cbranch_scc0 3f;" TIMES(200, ADD) "3:;"
  const double last = record("gfx942", RACE(0), 1, 320)->rounds[1].cycles[2];
  const double first = record("gfx942", RACE(1), 1, 320)->rounds[1].cycles[2];
  assert_near(last - first, 200 * 4, 0.05);
}

static const ts_timed_instruction *most_run(const ts_launch_record *launch) {
  const ts_timed_instruction *most = launch->instructions;
  for (uint32_t i = 0; i < launch->instruction_count; i++)
    if (launch->instructions[i].executions > most->executions) most = &launch->instructions[i];
  return most;
}

TEST(shortened_loops_are_counted_exactly) {
  static const struct {
    const char *code;
    double iterations;
  } cases[] = {
      {LOOP("3", ADD), 3},
      {LOOP("2000000011", ADD), 2000000011},
      {"s_mov_b32 s21, 0; 4:;" LOOP("70001", ADD) "s_add_u32 s21, s21, 3; s_cmpk_lt_i32 s21, 9000;"
                                                  "s_cbranch_scc1 4b",
       70001.0 * 3000},
      // A ring of three buffers.
      {"s_mov_b32 s21, 0;" LOOP("100000007", "s_add_u32 s21, s21, 1; s_cmp_eq_u32 s21, 3;"
                                             "s_cselect_b32 s21, 0, s21"),
       100000007},
      // A count of 64 bits.
      {"s_mov_b64 s[20:21], 0; s_mov_b32 s22, 0; s_mov_b32 s23, 5; 1:; s_add_u32 s20, s20, 4096;"
       "s_addc_u32 s21, s21, 0; s_cmp_lg_u64 s[20:21], s[22:23]; s_cbranch_scc1 1b",
       5.0 * (1 << 20)},
      // Lanes that leave one by one.
      {"v_mov_b32 v3, v0; 1:; v_add_u32 v3, 64, v3; v_cmp_gt_u32 vcc, 64000010, v3;"
       "s_and_b64 exec, exec, vcc; s_cbranch_execnz 1b",
       1000001},
      // It waits for a flag that another workgroup sets.
      {"1:; s_load_dword s20, s[6:7], 0; wait_all; s_cmp_eq_u32 s20, 0; s_cbranch_scc0 2f;"
       "s_branch 1b; 2:;" LOOP("50", ADD),
       50},
  };
  for (size_t i = 0; i < COUNT(cases); i++)
    assert_int_equal(most_run(record("gfx942", cases[i].code, 1, 64))->executions,
                     cases[i].iterations);
}

TEST(a_loop_that_cannot_be_shortened_is_refused) {
  use_device((ts_sim_options){.arch = "gfx942"});
  begin();
  assert_fails(run_assembly("gfx942", "1:; s_mul_i32 s20, s20, 5; s_branch 1b", 1, 64, out, in),
               SIM_TIMEOUT, "too irregular to shorten");
  use_device((ts_sim_options){.arch = "gfx90a"});
  assert_fails(run_assembly("gfx90a", ADD, 1, 64, out, in), SIM_NOT_SUPPORTED, "no timing model");
  ts_timing_end(&recording);
}

TEST(stalls_are_put_before_the_instruction_that_waits) {
  const ts_launch_record *launch =
      record("gfx942", LOOP("500", LOAD "; wait_loads 0;" MFMA ";" MFMA), 1, 64);
  const ts_timed_instruction *load = most_run(launch);
  assert_near(load[2].stalls[TS_STALL_MEMORY_LATENCY], 400 - 4, 1e-6);
  assert_near(load[4].stalls[TS_STALL_MATRIX], 12, 1e-6);
  assert_near(launch->busy[TS_STALL_MATRIX], 500 * 2 * 16 / 4.0, 1e-6);
}

TEST(workgroups_fill_rounds_and_count_by_their_work) {
  // With 80 registers a SIMD holds six waves, so a CU three of these workgroups.
  const ts_launch_record *launch = record("gfx942", LOOP("100", ADD), 5 * 3 * UNITS + 1, 512);
  assert_int_equal(launch->rounds[0].repeats, 5);
  assert_int_equal(launch->rounds[0].load, 3);
  assert_int_equal(launch->rounds[1].workgroups, 1);
  assert_int_equal(launch->rounds[1].load, 1);
  assert_near(
      record("gfx942", "s_cmp_lt_u32 s2, 500; s_cbranch_scc0 2f;" LOOP("9000", ADD) "2:;", 2000, 64)
          ->workgroups,
      500, 0.05);
  assert_near(
      record("gfx942", "s_lshl_b32 s21, s2, 8; s_add_u32 s21, s21, 1;" LOOP("s21", ADD), 1000, 64)
          ->workgroups,
      500, 0.05);
}

// Each of the 16 workgroups reads 1 MiB, from where s21 says.
#define STREAM(place, access)                                                                      \
  place "; s_lshl_b32 s21, s21, 20; v_add_u32 v3, s21, v1;" LOOP("4096",                           \
                                                                 access "; v_add_u32 v3, 256, v3")
#define READ "global_load_dword v4, v3, s[6:7]"

TEST(only_workgroups_on_one_xcd_share_its_l2) {
  const ts_launch_record *launch =
      record("gfx942", STREAM("s_mov_b32 s21, s2", READ ";" READ), UNITS, 64);
  assert_int_equal(launch->l2_bytes, UNITS * MEBIBYTE);
  assert_int_equal(launch->memory_bytes, UNITS * MEBIBYTE);
  assert_int_equal(record("gfx942", STREAM("s_and_b32 s21, s2, 1", READ), UNITS, 64)->fabric_bytes,
                   XCDS * MEBIBYTE);
  assert_int_equal(record("gfx942", STREAM("s_lshr_b32 s21, s2, 1", READ), UNITS, 64)->fabric_bytes,
                   UNITS * MEBIBYTE);
}

TEST(a_launch_finds_in_the_cache_what_the_last_wrote_and_stores_nothing) {
  use_device((ts_sim_options){.arch = "gfx942"});
  begin();
  const char *write = STREAM("s_mov_b32 s21, s2", "global_store_dword v3, v1, s[6:7]");
  assert_ok(run_assembly("gfx942", write, UNITS, 64, out, in));
  assert_ok(run_assembly("gfx942", STREAM("s_mov_b32 s21, s2", READ), UNITS, 64, out, in));
  ts_timing_end(&recording);
  assert_int_equal(recording.launches[0].written_bytes, UNITS * MEBIBYTE);
  assert_int_equal(recording.launches[1].fabric_bytes, UNITS * MEBIBYTE);
  assert_int_equal(recording.launches[1].memory_bytes, 0);
  assert_int_equal(((const int *)in)[1], 0);
}

TEST(loads_see_what_was_copied) {
  const int count = 12345;
  void *blank = in;
  in = device_copy(&count, sizeof count);
  const char *code =
      "v_mov_b32 v3, 0;" READ "; wait_all; v_readfirstlane_b32 s21, v4;" LOOP("s21", ADD);
  assert_int_equal(most_run(record("gfx942", code, 1, 64))->executions, count);
  assert_ok(hipFree(in));
  in = blank;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(one_wave_issues_every_four_cycles_and_waits_for_its_pipes),
      cmocka_unit_test(waves_share_only_their_own_simd),
      cmocka_unit_test(all_waves_share_lds_and_its_banks),
      cmocka_unit_test(loads_in_flight_hide_latency),
      cmocka_unit_test(a_barrier_makes_all_wait_for_the_slowest),
      cmocka_unit_test(priority_overrides_age),
      cmocka_unit_test(shortened_loops_are_counted_exactly),
      cmocka_unit_test(a_loop_that_cannot_be_shortened_is_refused),
      cmocka_unit_test(stalls_are_put_before_the_instruction_that_waits),
      cmocka_unit_test(workgroups_fill_rounds_and_count_by_their_work),
      cmocka_unit_test(only_workgroups_on_one_xcd_share_its_l2),
      cmocka_unit_test(a_launch_finds_in_the_cache_what_the_last_wrote_and_stores_nothing),
      cmocka_unit_test(loads_see_what_was_copied),
  };
  return cmocka_run_group_tests(tests, allocate, release);
}
