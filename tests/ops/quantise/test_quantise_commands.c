// quantise and a quantised norm through the commands, and with them what quantised outputs share.
#include "tests/support/scratch.h"

#define PROBLEMS "$ROOT/tests/problems/quantise.txt"
#define BUILD "tilesmith build c.lua --arch gfx942 -o set "
#define SELECT "tilesmith select set "
#define SMALL SELECT "quantise rows=2 columns=64 "

TEST(the_stock_configs_specialise_and_pass_the_awkward_problems) {
  put_file("c.lua", "include 'norm' include 'quantise'");
  assert_runs(BUILD "--for " PROBLEMS " && tilesmith verify set --simulate --for " PROBLEMS);
  assert_contains(shell_output(), "14 passed, 0 failed");
  assert_null(strstr(shell_output(), "_general"));
}

TEST(the_other_amd_families_verify) {
  put_file("c.lua", "quantise { arch = 'gfx950', dtype = 'e5m2', columns = 256 }\n"
                    "quantise { arch = 'gfx1201', x_type = 'f32', columns = 512, runs = 1 }\n"
                    "quantise { arch = 'gfx1100', dtype = 'mxfp4', columns = 256 }\n"
                    "norm { arch = 'gfx90a', out = 'i8', columns = 512 }");
  assert_runs("tilesmith sweep c.lua -o swept --simulate");
  assert_contains(shell_output(), "8 passed");
}

TEST(arguments_that_do_not_go_together_are_refused) {
  static const char *const cases[][2] = {
      {"dtype=fp8 needs a scale: row, block, tensor or static", SMALL},
      {"scale=row does not go with dtype=mxfp4", SMALL "dtype=mxfp4 scale=row"},
      {"scale_type=e8m0 does not go with these scales", SMALL "scale=row scale_type=e8m0"},
      {"scale_type=f32 does not go with these scales", SMALL "dtype=mxfp8 scale_type=f32"},
      {"whole blocks of 32, but they have 48", SELECT "quantise rows=2 columns=48 dtype=mxfp8"},
      {"y.ld (31) is shorter than a row of 32", SMALL "dtype=mxfp4 ld_y=31"},
      {"scales.ld (1) is shorter than a row of 2", SMALL "dtype=mxfp8 ld_scales=1"},
      {"out=i8 needs a scale: row, block or tensor", SELECT "norm rows=2 columns=8 out=i8"},
      {"unknown value 'static'", SELECT "norm rows=2 columns=8 out=i8 scale=static"},
      {"scale=row does not go with out=bf16", SELECT "norm rows=2 columns=8 scale=row"},
      {"scale_type does not go with out=bf16", SELECT "norm rows=2 columns=8 scale_type=f32"},
      {"ld_scales needs a quantised y", SELECT "norm rows=2 columns=8 ld_scales=4"},
  };
  put_file("c.lua", "quantise { general = true }");
  assert_runs("tilesmith generate c.lua --arch gfx942 -o set");
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i)
    assert_refused(cases[i][0], "%s", cases[i][1]);
  assert_status(1, SMALL "dtype=e4m3 scale=row 2>&1");
  assert_contains(shell_output(), "gfx942 has no e4m3");
}

TEST(only_a_rows_scale_needs_the_whole_row_and_only_a_tensors_a_workspace) {
  put_file("c.lua", "quantise { columns = 2048 }");
  assert_runs("tilesmith generate c.lua --arch gfx942 -o set");
  assert_runs(SELECT "--json quantise rows=8 columns=9000 scale=block scale_type=f32");
  assert_contains(shell_output(), "columns=9000 x_type=bf16 dtype=fp8 scale=block\"");
  assert_contains(shell_output(), "quantise_bf16_e4m3fnuz_c2048_r2");
  assert_runs(SELECT "--json quantise rows=8 columns=9000 scale=row");
  assert_contains(shell_output(), "quantise_bf16_e4m3fnuz_general");
#define WORKSPACE(keys)                                                                            \
  SELECT "--json quantise " keys " | grep -o 'workspace[^,]*' | head -n 1 | tr -dc 0-9"
  assert_prints("0", WORKSPACE("rows=8 columns=2048 scale=row"));
  assert_prints("16", WORKSPACE("rows=8 columns=2048 scale=tensor"));
  assert_prints("0", WORKSPACE("rows=1 columns=2048 scale=tensor"));
}

#define KERNEL "gfx942/*_c*.hip"
#define STEPS "include/quantised_rows.h"
#define HELPERS "include/quantise.h"

TEST(verify_holds_quantise_to_the_bit) {
  static const char *const mistakes[][2] = {
      {HELPERS, "s/turn < 2/turn < 0/"}, // by the reciprocal
      {STEPS, "s/values\\[i\\] \\* by.low/0/"},
      {HELPERS, "s|magnitude / T::largest()|magnitude * (1 / T::largest())|"},
      {HELPERS, "s/ + 0x7fffff) >> 23/ + 0x800000) >> 23/"},
      {HELPERS, "s/return ts_as_float(0x7fc00000u)/return 1/"},
      {HELPERS, "s/0x1p-126f) : 1/0x1p-126f) : 2/"},
      {"include/amd_float8.h", "s/return KEEPS_NAN.*/return x;/"},
      {STEPS, "s/block < blocks/block < blocks - 1/"},
      {STEPS, "s/ts_row_reduce<LANES/ts_row_reduce<LANES \\/ 2/"},
      {KERNEL, "s/row \\* a.scales.ld/row/"},
  };
  assert_verify_finds("quantise { x_type = 'f32', columns = 256 }", "*_c*", mistakes,
                      sizeof mistakes / sizeof *mistakes);
}

TEST(verify_knows_ties_and_the_sign_of_zero) {
  static const char *const mistakes[][2] = {
      {HELPERS, "s/values\\[i\\] \\* factor/values[i] * factor * 0x1.000002p0f/"},
      {KERNEL, "s/y = x;/y = x == 0 ? 0 : x;/"},
  };
  assert_verify_finds("quantise { x_type = 'f32', dtype = 'mxfp4', columns = 256 }", "*_c*",
                      mistakes, sizeof mistakes / sizeof *mistakes);
}

TEST(verify_bounds_a_quantised_norm) {
  static const char *const mistakes[][2] = {
      {KERNEL, "s/ + a.weight_offset//"},
      {KERNEL, "s/y_scale = ts_scale_for/y_scale = 1.01f * ts_scale_for/"},
      {KERNEL, "s/y_scale = shared_scale/y_scale = 1.02f * shared_scale/"},
      {KERNEL, "s/if (a.residual.data) ts_write/if (false) ts_write/"},
      // y is cut off, and not rounded.
      {KERNEL, "s/h\\[run\\] = ts_pack.*/for (int i = 0; i < 4; ++i) h[run][i] = "
               "ts_bf16::pack_short(y + 2 * i);/"},
  };
  assert_verify_finds("norm { out = 'i8', columns = 256 }", "*_c*", mistakes,
                      sizeof mistakes / sizeof *mistakes);
}

TEST(tune_predict_and_inspect_take_quantised_instances) {
  put_file("c.lua", "local two = { columns = 256, runs = each { 1, 2 } }\n"
                    "quantise { two } norm { two, out = 'mxfp4' }");
  put_file("p.txt", "quantise rows=40 columns=256 scale=tensor\n"
                    "quantise rows=40 columns=256 scale=static\n"
                    "norm rows=8 columns=256 residual=1 out=mxfp4\n");
  assert_runs(BUILD "&& " ON_MOCK "tilesmith tune set --for p.txt -o table.txt");
  assert_runs(BUILD "--tuning table.txt");
  assert_prints("3\n", SELECT "--json --for p.txt | grep -c '\"measured\"'");
  assert_runs("tilesmith predict set quantise rows=4096 columns=256 scale=tensor");
  assert_contains(shell_output(), "tally");
  assert_runs("tilesmith inspect set quantise_bf16_e4m3fnuz_c256_r2");
}

TEST(a_prefix_renames_the_hosts_function_and_the_devices) {
  put_file("c.lua", "quantise { general = true }");
  assert_runs(BUILD "--prefix my && nm -g --defined-only set/libmy_tilesmith.a");
  assert_contains(shell_output(), " my_ts_quantise\n");
  assert_contains(shell_output(), " my_ts_quantise_on_device\n");
  assert_contains(shell_output(), " my_ts_quantise_on_device_prepare\n");
  assert_null(strstr(shell_output(), " ts_"));
}

TEST(an_operator_of_ones_own_can_quantise) {
  assert_runs("mkdir -p ops/gate");
  put_file("ops/gate/op.lua",
           "local s = require 'schema.words'\n"
           "return s.operator 'gate' {\n"
           "  s.size 'heads', s.size 'rows', s.size 'columns' { in_config = true },\n"
           "  s.type 'dtype' { 'f16' }, s.type 'out' { 'fp8', 'mxfp8', 'f16' },\n"
           "  s.input 'x' { 'heads', 'rows', 'columns' }, s.input 'share' { 'rows' },\n"
           "  s.update 'sum' { 'heads', 'rows', 'columns', optional = true },\n"
           "  s.output 'y' { 'heads', 'rows', 'columns', type = 'out' },\n"
           "  s.quantised 'y' { from = 'dtype', computes_tensor = true },\n"
           "  reference = { 'y = silu(x) * share + sum + 1', 'sum = sum + x' },\n"
           "}");
  put_file("ops/gate/kernel.hip.in",
           "@ include('pipelines/single_pass.hip.in').elementwise(function()\n"
           "y = ts_silu(x) * share + sum + 1, sum += x;\n"
           "@ end)\n");
  put_file("c.lua", "gate { out = each { 'fp8', 'mxfp8', 'f16' }, columns = 256 }");
  assert_runs(BUILD "--templates . && tilesmith verify set");
  assert_contains(shell_output(), "6 passed");
  static const char *const faults[][2] = {
      {"/s.quantised/d", "cannot be fp8"},
      {"s/quantised .y./quantised \"x\"/", "only the result can be `quantised`"},
      {"s/from = .dtype./from = \"out\"/", "`from` another type"},
      {"s/share. { .rows./&, type = \"out\"/", "cannot have the type of the quantised 'y'"},
  };
  assert_runs("cp ops/gate/op.lua right");
  for (size_t i = 0; i < sizeof faults / sizeof *faults; ++i)
    assert_refused(faults[i][1],
                   "sed '%s' right > ops/gate/op.lua && tilesmith list c.lua --templates .",
                   faults[i][0]);
  assert_refused("its quantised result needs",
                 "sed -i s/\\\"quantised\\\"/\\\"other\\\"/ set/manifest.json && " SELECT
                 "gate heads=1 rows=1 columns=1");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(the_stock_configs_specialise_and_pass_the_awkward_problems),
      in_scratch(the_other_amd_families_verify),
      in_scratch(arguments_that_do_not_go_together_are_refused),
      in_scratch(only_a_rows_scale_needs_the_whole_row_and_only_a_tensors_a_workspace),
      in_scratch(verify_holds_quantise_to_the_bit),
      in_scratch(verify_knows_ties_and_the_sign_of_zero),
      in_scratch(verify_bounds_a_quantised_norm),
      in_scratch(tune_predict_and_inspect_take_quantised_instances),
      in_scratch(a_prefix_renames_the_hosts_function_and_the_devices),
      in_scratch(an_operator_of_ones_own_can_quantise),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
