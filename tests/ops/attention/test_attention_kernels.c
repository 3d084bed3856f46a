// Attention's generated kernels: their names, their loops, their results and which one is chosen.
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/scratch.h"

#define STOCK "$ROOT/configs/attention.lua"

// Compiles one stock instance into `set`, and leaves its inspection as the last output.
static void inspect_stock(const char *arch, const char *name) {
  assert_runs("tilesmith generate " STOCK " --arch %s --only %s -o set && ninja -C set %s/%s.hsaco",
              arch, name, arch, name);
  assert_runs("tilesmith inspect set %s --json", name);
}

static void check_loop(const char *arch, const char *name, int mfmas, double budget) {
  inspect_stock(arch, name);
  assert_int_equal(figure("mfma"), mfmas);
  assert_int_equal(figure("scratch_bytes"), 0);
  assert_int_equal(figure("accvgpr"), 0);
  assert_true(figure("lds_cycles") > 0);
  assert_int_equal(figure("lds_conflict_cycles"), 0);
  if (figure("others_per_mfma") > budget)
    fail_msg("%s has %.2f other instructions for each MFMA", name, figure("others_per_mfma"));
}

TEST(keeps_the_d128_loops_within_budget_on_gfx942) {
  check_loop("gfx942", "attention_bf16_d128_128x64_w4x1_a32x32x8_lockstep1_spread", 64, 4.2);
  check_loop("gfx942", "attention_bf16_d128_256x64_w8x1_a32x32x8_pingpong2", 64, 4.2);
  check_loop("gfx942", "attention_bf16_d128_128x64_w4x1_a32x32x8_lockstep2_spread", 64, 4.2);
  assert_contains(shell_output(), "\"drains_prefetch\": false");
}

TEST(pays_little_for_pages_fp8_and_a_soft_cap) {
#define USUAL_TILE(atom) "attention_bf16_d128_128x64_w4x1_a" atom "_lockstep1_spread"
  check_loop("gfx942", USUAL_TILE("32x32x8") "_paged", 64, 4.6);
  check_loop("gfx942", USUAL_TILE("32x32x8") "_paged_kve4m3fnuz", 64, 5.35);
  check_loop("gfx942", USUAL_TILE("32x32x8") "_softcap", 64, 5.95);
  check_loop("gfx950", USUAL_TILE("32x32x16") "_paged_kve4m3", 32, 9.4);
}

static void check_overlap(const char *arch, const char *name, double least_busy) {
  inspect_stock(arch, name);
  assert_int_equal(figure("scratch_bytes"), 0);
  assert_runs("tilesmith inspect set %s --listing >listing.txt && ! grep 'v_pk_.*_f32' listing.txt",
              name);
  assert_runs("sed -n 's/.*matrix unit is busy for \\([0-9]*\\).*/\\1/p' listing.txt");
  assert_true(strtod(shell_output(), NULL) >= least_busy);
}

TEST(hides_the_lazy_softmax_behind_the_other_waves_products) {
  check_overlap("gfx942", "attention_bf16_d128_256x64_w8x1_a32x32x8_pingpong2_lazy", 88);
  check_overlap("gfx950", "attention_bf16_d128_256x64_w8x1_a32x32x16_pingpong3_lazy", 90);
}

// Only caps from 1 to 256 take the quick tanh.
TEST(is_right_on_both_sides_of_the_quick_tanhs_range) {
  inspect_stock("gfx942", "attention_bf16_d128_128x64_w4x1_a32x32x8_lockstep1_spread_softcap");
  assert_runs("for cap in 0.5 1 256 257 1e9; do echo attention q_len=8 kv_len=300 dim=128 "
              "softcap=$cap split_kv=1; done >caps.txt");
  assert_runs("tilesmith verify set --for caps.txt --simulate");
  assert_contains(shell_output(), "5 passed, 0 failed");
}

static void check_streaming(const char *arch, const char *name, const char *expected) {
  inspect_stock(arch, name);
  assert_prints(
      expected,
      "tilesmith inspect set %s --listing --no-run | awk '/ nt/ { ++n } END { print n + 0 }'",
      name);
}

TEST(loads_the_cache_non_temporally_only_for_decode) {
  check_streaming("gfx942", "attention_bf16_d128_16x64_w1x4_a16x16x16_lockstep2_spread_paged",
                  "8\n");
  check_streaming("gfx950", "attention_bf16_d128_16x64_w1x4_a16x16x32_lockstep3_spread", "8\n");
  check_streaming("gfx942", "attention_bf16_d128_128x64_w4x1_a32x32x8_lockstep1_spread", "0\n");
}

// Were its loop of 48 products not unrolled, the fragments would lie in scratch.
TEST(unrolls_a_long_second_product) {
  put_file("c.lua", "attention { arch = 'gfx942', dtype = 'f16', dim = 64, v_dim = 192,"
                    "  tile = { 64, 128 }, loads = 'direct', k_slice = 32 }");
  assert_runs("tilesmith build c.lua -o set --json");
  assert_contains(shell_output(), "\"scratch\": []");
}

TEST(keeps_the_d128_loops_within_budget_on_gfx950) {
  check_loop("gfx950", "attention_bf16_d128_128x64_w4x1_a32x32x16_lockstep1_spread", 32, 9.5);
  check_loop("gfx950", "attention_bf16_d128_256x64_w8x1_a32x32x16_pingpong2", 32, 9.5);
  const char *ring = "attention_bf16_d128_256x64_w8x1_a32x32x16_lockstep3_spread";
  check_loop("gfx950", ring, 32, 9.5);
  assert_contains(shell_output(), "\"global_load\": 0, \"direct_load\": 4");
  assert_contains(shell_output(), "\"lds_write\": 0");
  assert_contains(shell_output(), "\"drains_prefetch\": false");
  assert_prints("32\n", "tilesmith inspect set %s --listing | grep -c ds_read_b64_tr_b16", ring);
}

TEST(transposes_short_rows_without_conflicts) {
  check_loop("gfx942", "attention_bf16_d256_64x32_w4x1_a16x16x16_lockstep1_spread", 64, 2.8);
}

TEST(is_right_for_every_page_size_where_waves_split_the_keys) {
  const char *name = "attention_bf16_d128_16x64_w1x4_a16x16x16_lockstep2_spread_paged";
  inspect_stock("gfx942", name);
  assert_int_equal(figure("lds_conflict_cycles"), 0);
  assert_runs("for page in 1 2 3 7 16 63 64 65 100 1000; do echo attention heads=6 kv_heads=2 "
              "q_len=1,2 kv_len=333,130 dim=128 page=$page; done >pages.txt");
  assert_runs("tilesmith verify set --for pages.txt --instance %s --simulate", name);
  assert_contains(shell_output(), "10 passed, 0 failed");
}

TEST(offers_hundreds_of_different_kernels) {
  assert_prints("", "tilesmith list " STOCK " --rejected");
  assert_runs("tilesmith generate " STOCK " --arch gfx942 -o set");
  assert_runs("ls set/gfx942/*.hip | wc -l");
  const long count = strtol(shell_output(), NULL, 10);
  assert_true(count >= 200);
  assert_runs("for file in set/gfx942/*.hip; do sed '/^\\/\\//d; /^ *attention_/d; /_finish(/d' "
              "$file | cksum; done | sort -u | wc -l");
  assert_int_equal(strtol(shell_output(), NULL, 10), count);
}

TEST(names_only_what_is_not_the_default) {
  put_file("c.lua", "attention { arch = 'gfx950', each {\n"
                    "  {}, { loads = 'direct', q = 'registers', k_slice = 128, v_dim = 128 },\n"
                    "  { dtype = 'f16', dim = 192, v_dim = 128, tile = { 64, 64 }, k_slice = 64,\n"
                    "    q = 'lds', lds = 'pad', rescale = 'lazy', paged = true, kv = 'fp8',\n"
                    "    scores = 'alibi', sequencer = 'front' } } }");
  assert_prints("attention_bf16_d128_128x64_w4x1_a32x32x16_lockstep1_spread\n"
                "attention_bf16_d256_64x32_w4x1_a16x16x32_lockstep1_none_general\n"
                "attention_f16_d192v128_64x64_w4x1_a16x16x32_lockstep1_front_pad_qlds_k64_lazy_"
                "paged_kve4m3_alibi\n"
                "attention_f16_d256_64x32_w4x1_a16x16x32_lockstep1_none_general_kve4m3\n",
                "tilesmith list c.lua | LC_ALL=C sort");
}

TEST(says_why_a_combination_cannot_work) {
  static const bad_config configs[] = {
      {"arch = 'gfx90a', kv = 'fp8'", "gfx90a has no fp8"},
      {"arch = 'gfx1100', kv = 'fp8'", "gfx1100 has no fp8"},
      {"arch = 'gfx1201', loads = 'direct'", "no direct loads"},
      {"arch = 'gfx1201', pipeline = 'pingpong'", "no pingpong pipeline"},
      {"arch = 'gfx1100', dim = 256, tile = { 64, 32 }, waves = { 4, 1 }", "registers a lane"},
      {"arch = 'gfx942', dim = 80", "multiples of 32"},
      {"arch = 'gfx942', tile = { 128, 256 }", "bytes of LDS"},
      {"arch = 'gfx942', dim = 256, tile = { 128, 32 }, waves = { 4, 1 }", "registers a lane"},
      {"arch = 'gfx942', pipeline = 'pingpong', waves = { 4, 1 }", "8x1 waves"},
      {"arch = 'gfx942', stages = 3", "one or two stages"},
      {"arch = 'gfx942', pipeline = 'pingpong', stages = 3", "one or two stages"},
      {"arch = 'gfx950', pipeline = 'pingpong', stages = 1", "two stages or more"},
      {"arch = 'gfx950', paged = true, loads = 'direct'", "need loads = registers"},
      {"arch = 'gfx950', k_slice = 64, stages = 2", "one stage"},
      {"arch = 'gfx950', general = true, dim = 64", "has a dim of 256 or 576"},
      {"arch = 'gfx950', general = true, holes = true", "no choice of holes"},
      {"arch = 'gfx950', latent = true, v_dim = 256", "cannot be more than dim"},
      {"arch = 'gfx950', latent = true, stages = 1", "takes two stages"},
      {"arch = 'gfx950', latent = true, kv_layout = 'chunked'", "not latent"},
      {"arch = 'gfx942', latent = true, dim = 96, waves = { 4, 1 }", "a multiple of 128"},
      {"arch = 'gfx1201', holes = true, tile = { 64, 64 }", "a lane for each"},
      {"arch = 'sm_90', pipeline = 'producer', holes = true", "only lockstep"},
      {"arch = 'gfx942', pipeline = 'pingpong', dim = 512", "dims over 256"},
      {"arch = 'sm_90', pipeline = 'producer', dim = 512, tile = { 128, 32 }", "tile of 64 rows"},
      {"arch = 'sm_90', pipeline = 'producer', latent = true", "must be more than 256"},
      {"arch = 'sm_90', pipeline = 'producer', widen = 'first'", "only an fp8 cache"},
      {"arch = 'gfx942', kv = 'fp8', widen = 'first'", "for the producer pipeline"},
      {"arch = 'sm_90', pipeline = 'producer', lds = 'pad'", "no choice of lds"},
      {"arch = 'sm_90', pipeline = 'producer', tile = { 96, 64 }", "64, 128 or 192 rows"},
      {"arch = 'sm_90', pipeline = 'producer', dim = 224, tile = { 192, 16 }", "one wgmma needs"},
      {0}};
  for (const bad_config *config = configs; config->text; ++config) {
    assert_refused(config->message, "echo \"attention { %s }\" >c.lua && tilesmith list c.lua",
                   config->text);
  }
}

TEST(has_a_default_tile_for_the_usual_dims_on_radeon) {
  assert_prints("", "tilesmith list $ROOT/configs/radeon_attention.lua --rejected");
  put_file("c.lua",
           "attention { arch = each { 'gfx1100', 'gfx1201' }, paged = each { false, true },\n"
           "  each { { dim = each { 32, 64, 96, 128, 256 } }, { dim = 192, v_dim = 128 } } }");
  assert_prints("", "tilesmith list c.lua --rejected");
}

static void check_choice(const char *problem, const char *pattern) {
  assert_runs("tilesmith select set 'attention %s' | sed -n 2p | grep -E '%s'", problem, pattern);
}

TEST(selects_prefill_and_decode_tiles_on_radeon) {
  assert_runs("tilesmith generate $ROOT/configs/radeon_attention.lua --arch gfx1100 -o set");
  check_choice("batch=4 heads=32 q_len=4096 kv_len=4096 dim=128", "_d128_128x64_");
  check_choice("batch=4 heads=32 q_len=4096 kv_len=4096 dim=256", "_d256_64x32_.*spread$");
  check_choice("batch=32 heads=32 kv_heads=8 q_len=1 kv_len=8192 dim=128 page=16", "_d128_16x64_");
}

TEST(selects_256_rows_for_long_prefill_on_instinct) {
  const char *prefill = "batch=4 heads=32 kv_heads=8 q_len=4096 kv_len=4096 dim=128";
  assert_runs("tilesmith generate " STOCK " --arch gfx950 --only '*_bf16_*' -o set");
  check_choice(prefill, "_256x64_.*pingpong3_lazy$");
  assert_runs("tilesmith generate " STOCK " --arch gfx942 --only '*_bf16_*' -o set");
  check_choice(prefill, "_256x64_.*pingpong2_lazy$");
  check_choice("batch=64 heads=64 kv_heads=8 q_len=1 kv_len=8192 dim=128 page=16 kv=fp8", "_w1x1_");
}

TEST(selects_by_shape_and_splits_only_where_the_device_would_idle) {
  assert_runs("tilesmith generate full --only 'attention*' --arch sm_90 -o set");
  check_choice("batch=4 heads=32 q_len=4096 kv_len=4096 dim=128", "_d128_1.*producer.*lazy$");
  check_choice("batch=4 heads=32 q_len=4096 kv_len=4096 dim=64", "_d64_192x");
  check_choice("batch=4 heads=32 q_len=4096 kv_len=4096 dim=80", "_d96_");
  check_choice("batch=4 heads=32 q_len=4096 kv_len=4096 dim=128 page=64", "producer.*lazy$");
  check_choice("batch=4 heads=32 q_len=4096 kv_len=4096 dim=128 page=12", "producer.*_paged$");
  check_choice("heads=32 q_len=4096 kv_len=4096 dim=128 page=64 window=999", "producer.*_paged$");
  check_choice("heads=32 kv_heads=8 q_len=4096 kv_len=4096 dim=128 kv=fp8 page=1", "_widened$");
  check_choice("heads=32 kv_heads=8 q_len=32 kv_len=4096 dim=128 kv=fp8 page=1", "_kve4m3$");
  check_choice("heads=32 kv_heads=8 q_len=4096 kv_len=4096 dim=128 kv=fp8 split_kv=1", "_kve4m3$");
  check_choice("batch=4 heads=32 q_len=4096 kv_len=4096 dim=128 kv=fp8", "_widened$");
  check_choice("batch=64 heads=32 q_len=4096 kv_len=4096 dim=128 kv=fp8", "_kve4m3$");
  check_choice("batch=32 heads=128 kv_heads=1 q_len=1 kv_len=4096 dim=576 latent=1 v_dim=512",
               "_64x64_w4x2_.*latent$");
  check_choice("heads=32 q_len=4096 kv_len=4096 dim=128 softcap=30 bias=alibi", "_any$");
  check_choice("heads=2 q_len=50 kv_len=50 dim=46", "_unaligned$");
  check_choice("batch=70000 heads=64 q_len=1 kv_len=16 dim=64", "_general$");

  assert_runs("tilesmith select set 'attention heads=8 q_len=1 kv_len=32768 dim=128' --json");
  assert_in_range(figure("split_k"), 8, 66);
  assert_runs("tilesmith select set 'attention batch=32 heads=8 q_len=1 kv_len=8192 dim=128' "
              "--json");
  assert_int_equal(figure("split_k"), 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(keeps_the_d128_loops_within_budget_on_gfx942),
      in_scratch(pays_little_for_pages_fp8_and_a_soft_cap),
      in_scratch(hides_the_lazy_softmax_behind_the_other_waves_products),
      in_scratch(is_right_on_both_sides_of_the_quick_tanhs_range),
      in_scratch(loads_the_cache_non_temporally_only_for_decode),
      in_scratch(unrolls_a_long_second_product),
      in_scratch(keeps_the_d128_loops_within_budget_on_gfx950),
      in_scratch(transposes_short_rows_without_conflicts),
      in_scratch(is_right_for_every_page_size_where_waves_split_the_keys),
      in_scratch(offers_hundreds_of_different_kernels),
      in_scratch(names_only_what_is_not_the_default),
      in_scratch(says_why_a_combination_cannot_work),
      in_scratch(has_a_default_tile_for_the_usual_dims_on_radeon),
      in_scratch(selects_prefill_and_decode_tiles_on_radeon),
      in_scratch(selects_256_rows_for_long_prefill_on_instinct),
      in_scratch(selects_by_shape_and_splits_only_where_the_device_would_idle)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
