// The real operators' plans: what they reject, how they name, and the sources that they give.
#include "tests/support/scratch.h"

#define SEQUENCERS "local s = include '$ROOT/configs/sequencers.lua'"
#define PRODUCER "arch = 'sm_90', pipeline = 'producer', "

typedef struct refusal {
  const char *entry, *reason;
} refusal;

static void assert_rejected(const refusal *list) {
  for (; list->entry; ++list)
    assert_refused(list->reason, "echo \"%s\" >c.lua && tilesmith list c.lua", list->entry);
}

TEST(what_cannot_work_is_rejected_with_its_reason) {
  assert_rejected((const refusal[]){
      {"gemm { arch = 'gfx942', tile = { 256, 256, 128 } }",
       "131072 bytes of LDS, and gfx942 has 65536"},
      {"gemm { arch = 'gfx1100', dtype = 'fp8' }", "gfx1100 has no fp8"},
      {"gemm { arch = 'gfx1201', dtype = 'f32' }", "gfx1201 has no f32"},
      {"flatmm { arch = 'gfx1201', loads = 'direct' }", "gfx1201 has no direct loads"},
      {"gemm { arch = 'gfx1100', tile = { 256, 256, 32 }, waves = { 2, 4 } }",
       "registers a lane, and has 256"},
      {"gemm { arch = 'gfx950', tile = { 512, 256, 32 }, waves = { 2, 2 } }",
       "registers a lane, and has 512"},
      {"gemm { arch = 'gfx942', tile = { 80, 128, 64 }, waves = { 2, 2 } }",
       "2x2 waves of 16x16 atoms do not divide"},
      {"gemm { arch = 'gfx942', tile = { 64, 64, 96 } }", "not 32 times a power of two"},
      {"gemm { arch = 'gfx942', atom = { 16, 16, 32 } }", "only 16x16x16, 32x32x8"},
      {"gemm { arch = 'gfx90a', dtype = 'fp8' }", "gfx90a has no fp8"},
      {"gemm { arch = 'gfx942', dtype = 'e4m3' }", "has no e4m3; its fp8 is e4m3fnuz"},
      {"gemm { arch = 'gfx942', pipeline = 'producer' }", "has no producer pipeline"},
      {"gemm { arch = 'gfx90a', order = 'xcd' }", "has no XCDs"},
      {"gemm { arch = 'sm_90', pipeline = 'producer', cluster = { 1, 2 }, stagger = 1 }",
       "share A cannot be staggered"},
      {"gemm { arch = 'gfx950', loads = 'direct', layout = 'nn' }",
       "direct loads cannot transpose"},
      {"gemm { arch = 'sm_90', pipeline = 'producer', dtype = 'f32' }", "wgmma has no true f32"},
      {"gemm { arch = 'gfx942', swap_ab = true }", "only the producer pipeline has swap_ab"},
      {"gemm { arch = 'gfx942', cluster_k = true }", "only the producer pipeline has cluster_k"},
      {"moe { arch = 'gfx942', presort = 'down' }", "only producer has presort"},
      {"gemm { " PRODUCER "heights = { 64, 8 } }", "heights need swap_ab"},
      {"gemm { " PRODUCER "swap_ab = true, layout = 'nn' }", "swap_ab needs layout nt"},
      {"gemm { " PRODUCER "swap_ab = true, heights = { 72, 16 } }",
       "do not lead from 72 rows to 128"},
      {"gemm { " PRODUCER "swap_ab = true, heights = { 8, 8 } }", "at most 12 heights, not 16"},
      {"gemm { " PRODUCER "cluster_k = true, cluster = { 2, 1 } }", "takes no other cluster"},
      {"moe { " PRODUCER "cluster = { 1, 2 } }", "shares only rows that are presorted"},
      {"gemm { arch = 'gfx942', scale = 'row' }", "scales are for 8-bit inputs"},
      {"flatmm { arch = 'gfx942', dtype = 'i8', weights = 'int4' }",
       "int4 weights go with bf16 or f16"},
      {"moe { arch = 'gfx942', form = 'fused', weights = 'int4' }", "need the staged form"},
      {"flatmm { arch = 'gfx942', dtype = 'i8', out = 'i32', gated = 'silu' }", "cannot give i32"},
      {"moe { arch = 'gfx942', dtype = 'f32' }", "only gemm takes f32"},
      {"moe { arch = 'gfx942', tile = { 64, 128, 64 }, down_tile = { 512, 256 } }",
       "the down product: "},
      {"flatmm { arch = 'gfx942', tile = { 16, 64, 256 } }", "try loads = registers"},
      {"moe { arch = 'gfx942', gated = false, act = 'swiglu_clamp' }", "swiglu_clamp is gated"},
      {0}});
}

TEST(a_layers_name_tells_its_down_products_apart) {
  put_file("c.lua",
           "moe { tile = { 64, 128, 64 }, each {\n"
           "{ arch = 'sm_90', pipeline = 'producer', down_tile = { 64, 64 },\n"
           "  each { {}, { stages = 4 } } },\n"
           "{ arch = 'gfx1201', down_tile = { 128, 64 }, each { {}, { waves = { 1, 8 } } } } } }");
  assert_prints("4\n", "tilesmith list c.lua | grep -v general | sort -u | wc -l");
}

// Its last stage begins at 5 * 4096, and wgmma reads 64 rows of 128 bytes from there.
TEST(a_low_tile_reserves_all_the_rows_that_wgmma_reads) {
  put_file("c.lua", "gemm { " PRODUCER "tile = { 16, 16, 64 }, stages = 6 }");
  assert_runs("tilesmith generate c.lua --only '*_16x16x64*' -o set");
  assert_runs("test $(grep -o '\"dynamic_lds\": *[0-9]*' set/manifest.json | tr -dc 0-9) -ge %d",
              5 * 4096 + 64 * 128);
}

TEST(a_key_may_state_its_neutral_value) {
  put_file("c.lua", "attention { arch = 'gfx942', each { {}, { turns = false } } }\n"
                    "flatmm { arch = 'gfx942', each { {}, { k_waves = 1 } } }");
  assert_prints("", "tilesmith list c.lua --rejected");
  assert_prints("2\n", "tilesmith list c.lua | grep -vc general");
}

TEST(a_literal_sequencer_is_checked_against_the_loop) {
  assert_rejected((const refusal[]){
      {SEQUENCERS "; flatmm { arch = 'gfx942', tile = { 32, 512, 128 }, atom = { 32, 32, 8 }, "
                  "sequencer = s.first_gemm(256) }",
       "has 32 slots with 8 gld_a, 16 gld_b, 8 sld_a; this loop needs 64 slots (or a divisor of "
       "that) with 8 gld_a, 32 gld_b, 8 sld_a"},
      {SEQUENCERS "; moe { arch = 'gfx942', tile = { 32, 256, 128 }, atom = { 32, 32, 8 }, form = "
                  "'fused', interleave = false, down_sequencer = s.second_gemm(256) }",
       "with 16 gld_b, 8 gst_o; this loop needs 32 slots (or a divisor of that) with 16 gld_b"},
      {"gemm { arch = 'gfx942', tile = { 32, 32, 64 }, sequencer = { 'sst', "
       "'sld_a+sld_b+sld_a+sld_b', "
       "'sst', 'gld_a+gld_b' } }",
       "every sst must lie between the reads of two tiles"},
      {"gemm { sequencer = { 'gld_a', 'sdl_a' } }", "entry 2 has the unknown operation 'sdl_a'"},
      {"gemm { sequencer = 'spraed' }", "did you mean 'spread'?"},
      {"gemm { sequencer = { 1 } }", "a string or a list of strings"},
      {0}});
}

TEST(names_spell_the_choices_and_leave_out_defaults) {
  put_file("c.lua", "gemm { arch = 'gfx942', tile = { 128, 128, 64 }, atom = { 32, 32, 8 },\n"
                    "  epilogue = 'bias+gelu', out = 'bf16', layout = 'nt', group_rows = 8,\n"
                    "  lds = 'swizzle', loads = 'registers', lds_buffers = each { 1, 2 } }\n");
  assert_prints("gemm_bf16_128x128x64_w2x2_a32x32x8_lockstep2_spread_bias_gelu\n"
                "gemm_bf16_128x128x64_w2x2_a32x32x8_lockstep2_spread_lds2_bias_gelu\n"
                "gemm_bf16_128x128x64_w2x4_a16x16x16_lockstep2_spread_general\n",
                "tilesmith list c.lua");
}

TEST(sequencers_that_give_one_order_are_one_instance) {
  // Four slots leave `front` no room to differ, and an empty slot has two spellings.
  put_file("c.lua",
           "gemm { arch = 'gfx942', tile = { 32, 32, 64 }, sequencer = each { 'spread', 'front',\n"
           "  { 'sld_a+sld_b', '', 'sst+sst+gld_a+gld_b', 'sld_a+sld_b' },\n"
           "  { 'sld_a + sld_b', '-', 'sst+sst+gld_a+gld_b', 'sld_a+sld_b' } } }\n");
  assert_prints("1\n", "tilesmith list c.lua | grep -c '32x32x64.*_seq'");
  assert_prints("2\n", "tilesmith list c.lua | grep -c 32x32x64");
}

TEST(the_stock_configs_reject_nothing) {
  assert_prints("", "tilesmith list $ROOT/configs/full.lua --rejected");
  assert_prints("", "tilesmith list $ROOT/configs/quickstart.lua --rejected");
}

// After a deliberate change to the templates, copy the new sources over these and read the diff.
TEST(sources_match_the_golden_ones) {
  assert_runs("tilesmith generate $ROOT/tests/golden/config.lua -o set");
  assert_runs("for golden in $ROOT/tests/golden/*.hip; do "
              "diff -u $golden set/*/$(basename $golden) || exit; done");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(what_cannot_work_is_rejected_with_its_reason),
      in_scratch(a_layers_name_tells_its_down_products_apart),
      in_scratch(a_key_may_state_its_neutral_value),
      in_scratch(a_low_tile_reserves_all_the_rows_that_wgmma_reads),
      in_scratch(a_literal_sequencer_is_checked_against_the_loop),
      in_scratch(names_spell_the_choices_and_leave_out_defaults),
      in_scratch(sequencers_that_give_one_order_are_one_instance),
      in_scratch(the_stock_configs_reject_nothing),
      in_scratch(sources_match_the_golden_ones),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
