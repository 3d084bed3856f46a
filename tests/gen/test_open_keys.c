// Entries whose keys are filled from the problems of --for, and what stands behind them.
#include "tests/support/scratch.h"

#define SMALL "gemm_bf16_32x32x32_w2x2_a16x16x16_lockstep2_spread"
#define RECIPE "gemm { arch = 'gfx942', tile = { 32, 32, 32 }, "
#define SPECIALISED "tilesmith list c.lua --for p.txt | grep -v general"

TEST(without_problems_an_open_entry_is_its_closed_twin) {
  put_file("open.lua", RECIPE "epilogue = each { 'none', 'bias' }, open = true }");
  put_file("closed.lua", RECIPE "epilogue = each { 'none', 'bias' } }");
  assert_runs("tilesmith generate open.lua -o a && tilesmith generate closed.lua -o b && "
              "diff -r a b -x manifest.json -x '.*'");
}

TEST(only_open_keys_are_filled) {
  put_file("p.txt", "gemm m=64 n=64 k=64 epilogue=add+relu\ngemm m=64 n=64 k=64 layout=nn\n");
  put_file("c.lua", RECIPE "open = true }");
  assert_prints(SMALL "_add_relu\n" SMALL "_nn\n", SPECIALISED);
  put_file("c.lua", RECIPE "epilogue = 'bias', open = 'epilogue' }");
  assert_prints(SMALL "_add_relu\n", SPECIALISED);
  put_file("c.lua", RECIPE "open = { 'layout', 'out' } }");
  assert_prints(SMALL "_nn\n", SPECIALISED);
  put_file("c.lua", RECIPE "open = false }");
  assert_status(1, SPECIALISED);
}

TEST(a_tile_takes_only_types_of_its_width) {
  put_file("p.txt", "gemm m=64 n=64 k=64 dtype=f16\ngemm m=64 n=64 k=64 dtype=i8\n");
  put_file("c.lua", "gemm { arch = 'gfx942', tile = { 64, 64, 64 }, open = true }");
  assert_status(1, "tilesmith list c.lua --for p.txt");
  assert_contains(shell_errors(), "p.txt:2: the config does not serve");
  put_file("c.lua", "gemm { arch = 'gfx942', open = true }");
  assert_prints("gemm_f16\ngemm_i8\n", SPECIALISED " | cut -d_ -f1,2");
}

TEST(fills_definitions_general_entries_and_other_operators) {
  put_file("c.lua",
           "elementwise { name = 'twice', expr = '2 * x' }\n"
           "activation { name = 'own', expr = 'gate * gate' }\n"
           "local any = { arch = 'gfx942', open = true }\n"
           "gemm { any, general = true } flatmm { any } moe { any, tile = {16, 64, 128} }\n"
           "attention { any } norm { any, columns = 64 }\n");
  put_file("p.txt", "gemm m=8 n=8 k=8 dtype=f32 a_op=twice\n"
                    "flatmm m=8 n=64 k=128 weights=int4 gated=own\n"
                    "moe tokens=2 hidden=128 inter=128 experts=2 topk=1 weights=mxfp4 act=gelu\n"
                    "attention q_len=8 kv_len=64 dim=100 softcap=30 kv=fp8\n"
                    "norm rows=4 columns=1001 dtype=f16 out=f32\n");
  assert_runs("tilesmith list c.lua --for p.txt");
  static const char *const endings[] = {
      "_general_aop_twice\n", "_int4_gated_with_own\n", "_mxfp4_down128x128_gelu\n",
      "_unaligned_kve4m3fnuz_softcap\n", "norm_f16_outf32_c1024_r2_unaligned\n"};
  for (size_t i = 0; i < sizeof endings / sizeof *endings; ++i)
    assert_contains(shell_output(), endings[i]);
}

TEST(a_tuning_table_brings_its_winners_and_no_other) {
  put_file("c.lua", "gemm { arch = 'gfx942', tile = { 32, each { 32, 64 }, 32 }, open = true }");
  put_file("t.txt",
           "gfx942 cus=304 | gemm m=64 n=64 k=64 epilogue=mul | " SMALL "_mul split=1 us=5\n");
  assert_runs("tilesmith generate c.lua --tuning t.txt -o set");
  assert_string_equal(shell_errors(), "");
  assert_prints(SMALL "_mul.hip\n", "ls set/gfx942 | grep mul");
  assert_runs("tilesmith select set gemm m=64 n=64 k=64 epilogue=mul | grep measured");
}

TEST(mistakes_are_named) {
  put_file("c.lua", RECIPE "open = { 'epilog' } }");
  assert_refused("c.lua:1: key 'open': no problem can fill 'epilog'; did you mean 'epilogue'?",
                 "tilesmith list c.lua");
  put_file("c.lua", RECIPE "open = 'tile' }");
  assert_refused("no problem can fill 'tile'", "tilesmith list c.lua");
  put_file("c.lua", RECIPE "open = 1 }");
  assert_refused("key 'open' takes true, false, a string or a list", "tilesmith list c.lua");
  // Whether a config is valid does not depend on the input.
  put_file("c.lua", "gemm { arch = 'gfx942', scale = 'row', open = true }");
  put_file("p.txt", "gemm m=8 n=8 k=16 dtype=i8 scale=row\n");
  assert_refused("yields no instance", "tilesmith list c.lua --for p.txt");
}

TEST(too_many_ways_are_refused_before_any_is_planned) {
  put_file("c.lua", "for i = 1, 120 do norm { columns = i, open = true } end");
  assert_refused(
      "in more than 1000000 ways",
      "seq -f 'norm rows=1 columns=%%g' 1000 >p.txt && tilesmith list c.lua --for p.txt");
}

TEST(other_waves_are_tried_unless_the_entry_names_its_own) {
  put_file("c.lua", "gemm { arch = 'gfx942', tile = { 48, 64, 128 } }\n"
                    "moe { arch = 'gfx942', tile = { 16, 32, 128 }, down_tile = { 32, 128 } }\n"
                    "attention { arch = 'gfx942', tile = { 96, 64 } }\n");
  assert_prints("96x64_w2x2\n48x64x128_w1x4\n16x32x128_w1x2\n",
                "tilesmith list c.lua | grep -v general | grep -o '[0-9x]*_w[0-9x]*'");
  put_file("c.lua", "gemm { arch = 'gfx942', tile = { 48, 64, 128 }, waves = { 2, 2 } }");
  assert_refused("2x2 waves of 16x16 atoms do not divide", "tilesmith list c.lua");
}

TEST(full_specialises_every_ordinary_problem) {
  assert_runs("python3 $ROOT/tests/support/ordinary_problems.py 7 100 >p.txt && tilesmith generate "
              "full --arch gfx942,gfx950,gfx1201,sm_90 --for p.txt -o set && "
              "tilesmith select set --for p.txt --require-tuned | tail -n 1");
  assert_contains(shell_output(), " specialised, 0 general, 0 not served");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(without_problems_an_open_entry_is_its_closed_twin),
      in_scratch(only_open_keys_are_filled),
      in_scratch(a_tile_takes_only_types_of_its_width),
      in_scratch(fills_definitions_general_entries_and_other_operators),
      in_scratch(a_tuning_table_brings_its_winners_and_no_other),
      in_scratch(mistakes_are_named),
      in_scratch(too_many_ways_are_refused_before_any_is_planned),
      in_scratch(other_waves_are_tried_unless_the_entry_names_its_own),
      in_scratch(full_specialises_every_ordinary_problem),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
