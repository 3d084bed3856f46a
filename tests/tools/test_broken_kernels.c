// Generated kernels, each broken in one place as a template's author might: `verify` must fail.
#include "tests/support/scratch.h"

#define LOCKSTEP "arch = 'gfx942', tile = { 64, 128, 64 }"
#define PINGPONG "arch = 'gfx90a', tile = { 128, 128, 32 }, pipeline = 'pingpong'"
#define DIRECT "arch = 'gfx950', tile = { 64, 64, 64 }, loads = 'direct', stages = 2"

// In sed: the main loop, and its first line that matches.
#define IN_LOOP(command) "/Index k = 0/,/ts_await_loads<0>\\|take over/ { " command " }"
#define FIRST_IN_LOOP(pattern, action) "/Index k = 0/,/" pattern "/ { /" pattern "/ " action " }"

typedef struct damage {
  const char *edit, *report; // a sed script for the source, and what `verify` must say
} damage;

// The list ends with a zeroed one.
static void check_damage(const char *instance, const damage *list) {
  assert_runs("echo \"gemm { %s }\" >c.lua && tilesmith generate c.lua -o set && "
              "ls set/gfx*/*.hip | grep -v _general >source && cp $(<source) intact.hip",
              instance);
  const char *verify = "ninja -C set $(sed 's/^set.//; s/hip$/hsaco/' source) >&2 && "
                       "tilesmith verify set --simulate --instance $(basename $(<source) .hip)";
  assert_runs("%s", verify);
  for (const damage *d = list; d->edit; ++d) {
    if (shell("sed '%s' intact.hip >$(<source) && ! cmp -s intact.hip $(<source)", d->edit))
      fail_msg("'%s' no longer changes the generated source", d->edit);
    assert_status(1, "%s", verify);
    assert_contains(shell_output(), d->report);
    assert_contains(shell_output(), "0 passed, 1 failed");
  }
}

TEST(a_missing_barrier_is_found) {
  check_damage(LOCKSTEP,
               (const damage[]){
                   {FIRST_IN_LOOP("ts_barrier", "d"), "LDS race"},
                   {FIRST_IN_LOOP("ts_barrier", "s/ts_barrier()/__builtin_amdgcn_wave_barrier()/"),
                    "LDS race"},
                   {"/} while/,/ts_barrier/ { /ts_barrier/ d }",
                    "LDS race"}, // before the epilogue reuses LDS
                   {FIRST_IN_LOOP("ts_barrier", "s/ts_barrier/if (wave) ts_barrier/"), "LDS race"},
                   {0}});
}

TEST(a_missing_barrier_is_found_on_radeon) {
  // The second buffer is still unwritten when a wave runs ahead into it.
  const damage list[] = {{FIRST_IN_LOOP("ts_barrier", "d"), "or its writer races with this read"},
                         {0}};
  check_damage("arch = 'gfx1100', tile = { 32, 64, 32 }", list);
  assert_runs("rm -r set");
  check_damage("arch = 'gfx1201', tile = { 32, 64, 32 }", list);
}

TEST(groups_out_of_step_are_found) {
  check_damage(
      PINGPONG,
      (const damage[]){{"/if (!follows) ts_barrier/ d", "barrier not reached by all waves"},
                       {"s/if (follows) ts_barrier();/if (follows) ts_barrier(), ts_barrier();/; "
                        "s/if (!follows) ts_barrier();/if (!follows) ts_barrier(), ts_barrier();/",
                        "LDS race"},

                       {0}});
}

TEST(a_missing_wait_is_found) {
  check_damage(
      DIRECT,
      (const damage[]){
          // The compiler adds waits of its own, which make up for some single ones.
          {IN_LOOP("/ts_await_loads/ d"), "s_waitcnt vmcnt"},
          {IN_LOOP("/ts_await_loads/ s/>()/ + 1>()/"), "s_waitcnt vmcnt"},
          {"1,/Index k = 0/ { /ts_await_loads<[1-9]/ s/>()/ + 1>()/ }", "s_waitcnt vmcnt"},
          {FIRST_IN_LOOP("ts_barrier", "s/ts_barrier()/ts_compiler_fence(), "
                                       "__builtin_amdgcn_s_barrier(), ts_compiler_fence()/"),
           "s_waitcnt lgkmcnt"},
          {0}});
}

TEST(a_missing_mask_is_found) {
  check_damage(
      LOCKSTEP,
      (const damage[]){// Rows past M are never stored, so here the numbers would come out right.
                       {"s/row < a_rows/true/", "global read out of bounds"},
                       {"s/k < tail/true/", "global read out of bounds"},
                       {"/runs.column(run) >= / d", "global write out of bounds"},
                       {0}});
}

TEST(a_shifted_index_is_found) {
  check_damage(
      LOCKSTEP,
      (const damage[]){
          {"s/b_lane_row = wave_column + lane % 4/& + 1/", "LDS access out of bounds"},
          {"s/a_lane_row = wave_row + lane % 16/a_lane_row = wave_row + (lane + 1) % 16/", "E[0]["},
          {"s/tile.column = \\(.*\\);/tile.column = (\\1) \\/ 256 * 256;/", "global write race"},
          {0}});
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(a_missing_barrier_is_found),   in_scratch(a_missing_barrier_is_found_on_radeon),
      in_scratch(groups_out_of_step_are_found), in_scratch(a_missing_wait_is_found),
      in_scratch(a_missing_mask_is_found),      in_scratch(a_shifted_index_is_found)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
