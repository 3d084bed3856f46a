// norm through the commands, and with it all that single-pass operators share.
#include "tests/support/scratch.h"

#define CONFIG "norm { dtype = 'f16', columns = each { 256, 2048 } } norm { dtype = 'f32' }"
#define BUILD "tilesmith build c.lua --arch gfx942 -o set "
#define SELECT "tilesmith select set "

TEST(every_amd_family_verifies) {
  put_file("c.lua", CONFIG);
  assert_runs("tilesmith sweep c.lua --arch gfx90a,gfx950,gfx1100,gfx1201 -o swept --simulate");
  assert_contains(shell_output(), "20 passed");
}

TEST(selection_takes_the_shortest_row_that_fits_and_says_what_a_config_lacks) {
  put_file("c.lua", CONFIG);
  assert_runs("tilesmith generate c.lua --arch gfx942 -o set");
  assert_runs(SELECT "'norm rows=9000 columns=200 dtype=f16'");
  assert_contains(shell_output(), "norm_f16_c256_r2");
  assert_runs(SELECT "--json 'NORM columns=4096 rows=3 out=f16 dtype=f16 kind=rms ld_x=4096'");
  assert_contains(shell_output(), "\"norm rows=3 columns=4096 dtype=f16\"");
  assert_contains(shell_output(), "norm_f16_general");
  assert_contains(shell_output(), "columns = 4096");
  assert_refused("ld_residual needs residual=1", SELECT "'norm rows=2 columns=8 ld_residual=9'");
  assert_refused("y.ld (7) is shorter than a row", SELECT "'norm rows=2 columns=8 ld_y=7'");
  assert_refused("epsilon (-1) must be a positive", SELECT "'norm rows=2 columns=8 epsilon=-1'");
  assert_refused("did you mean 'layer'", SELECT "'norm rows=2 columns=8 kind=layr'");
  assert_refused("overflow", SELECT "'norm rows=99999999999 columns=99999999999'");
}

TEST(verify_finds_each_planted_mistake) {
  static const char *const mistakes[] = {
      "s/ + a.epsilon//",
      "s/ + a.weight_offset//",
      "s/ts_reciprocal((float)columns)/ts_reciprocal((float)columns + 1)/",
      "s/if (a.residual.data) ts_write/if (false) ts_write/",
      "s/column >= (int)end/column > (int)end/",
      "s/row \\* a.residual.ld/row * a.x.ld/",
      // It cancels.
      "s/square += value.*/square += (value + centre) * (value + centre) - centre * centre;/",
  };
  put_file("c.lua", "norm { dtype = 'f16', out = 'f32', columns = 256 }");
  assert_runs(BUILD "--only '*c256*' && tilesmith verify set && cp set/gfx942/*c256*.hip right");
  for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; ++i) {
    assert_runs("sed '%s' right > wrong && ! cmp -s right wrong && "
                "cp wrong set/gfx942/*c256*.hip && ninja -C set",
                mistakes[i]);
    if (shell("tilesmith verify set") != 1) fail_msg("%s passed", mistakes[i]);
  }
}

TEST(tuning_compares_candidates_on_the_same_residual) {
  put_file("c.lua", "norm { dtype = 'f16', columns = 256, runs = each { 1, 2 } }");
  assert_runs(BUILD
              "&& " ON_MOCK
              "tilesmith tune set 'norm rows=8 columns=256 dtype=f16 residual=1' -o table.txt");
  assert_contains(file_text("table.txt"), "| norm rows=8 columns=256 dtype=f16 residual=1 |");
  assert_runs(BUILD "--tuning table.txt && " SELECT
                    "--json 'norm rows=8 columns=256 dtype=f16 residual=1'");
  assert_contains(shell_output(), "measured");
  assert_runs("tilesmith inspect set norm_f16_c256_r2");
}

TEST(a_set_ships_only_its_operators_and_refuses_calls_of_the_others) {
  put_file("c.lua", "norm { general = true }");
  put_file("main.c", "#include <stdio.h>\n#include \"tilesmith.h\"\n"
                     "int main(void) {\n  ts_moe_args args = ts_moe_defaults();\n"
                     "  int refused = ts_moe(NULL, &args, NULL) == TS_NOT_SERVED;\n"
                     "  puts(ts_last_error());\n  return !refused;\n}\n");
  assert_runs(BUILD "&& cc main.c -Iset/runtime set/libtilesmith.a -lm -o main");
  assert_prints("the set has no moe instance\n", "./main");
  assert_prints("set/runtime/tilesmith_attention.h\nset/runtime/tilesmith_moe.h\n",
                "ls set/runtime/*attention* set/runtime/*moe*");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(every_amd_family_verifies),
      in_scratch(selection_takes_the_shortest_row_that_fits_and_says_what_a_config_lacks),
      in_scratch(verify_finds_each_planted_mistake),
      in_scratch(tuning_compares_candidates_on_the_same_residual),
      in_scratch(a_set_ships_only_its_operators_and_refuses_calls_of_the_others),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
