// The commands on problems of mixture of experts, with real kernels on the simulator.
#include "tests/support/scratch.h"

#define PROBLEMS "$ROOT/tests/problems/moe.txt"
#define STOCK "$ROOT/configs/moe.lua"
#define SMALL "moe { arch = 'gfx942', dtype = 'i8', tile = { 16, 64, 128 } }"
#define LAST_LINE " | tail -n 1"

TEST(builds_selects_verifies_and_inspects) {
  assert_runs("tilesmith build " STOCK " -o set --arch gfx942 --for " PROBLEMS);
  assert_prints("15 passed, 0 failed\n",
                "tilesmith verify set --simulate --for " PROBLEMS LAST_LINE);
  assert_runs("tilesmith verify set --simulate");
  assert_lacks(shell_output(), "refused");
  assert_prints("40 passed, 0 failed\n", "tilesmith verify set --simulate --random 40" LAST_LINE);

  assert_runs("tilesmith select set moe tokens=9 hidden=256 inter=512 experts=4 topk=2 form=fused");
  assert_contains(shell_output(), "\n  moe_bf16_");
  assert_contains(shell_output(), "it has the other form");
  assert_status(1, "tilesmith select set moe tokens=1 hidden=1 inter=1 experts=1 topk=1 "
                   "dtype=e4m3 scale=row");
  assert_contains(shell_output(), "ts_convert_fp8");

  assert_runs("tilesmith inspect set --only 'moe_i8*' --json");
  assert_contains(shell_output(), "experts=1 topk=1 dtype=i8");
  assert_contains(shell_output(), "form=fused");

  // Combining only moves bytes, so a CU must hold several of its workgroups.
  assert_runs("llvm-readelf-22 --notes set/gfx942/*.hsaco | awk '/[.]name: .*_combine$/ { n++; "
              "combines = 1 } /[.]vgpr_count:/ { if (combines && $2 > 128) over++; combines = 0 } "
              "END { exit !n || over }'");
}

TEST(sorts_up_to_the_stated_sizes) {
  put_file("c.lua", SMALL);
  assert_runs("tilesmith build c.lua -o set --only '*general*'");
  assert_prints(
      "8 passed, 0 failed\n",
      "tilesmith verify set --simulate --for $ROOT/tests/problems/moe_sort.txt" LAST_LINE);
}

TEST(serves_every_routing_and_every_empty_size) {
  put_file("c.lua", SMALL);
  assert_runs("tilesmith build c.lua -o set --only '*general*'");
  assert_runs("for part in layer parts; do "
              "for routing in uniform skewed one last unrouted stale repeated; do "
              "echo tokens=19 hidden=40 inter=24 experts=4 topk=3 routing=$routing; done | "
              "cat - <(for n in tokens hidden inter experts topk; do "
              "echo tokens=3 hidden=9 inter=5 experts=2 topk=2 | sed \"s/$n=./$n=0/\"; done) | "
              "sed \"s/^/moe dtype=i8 scale=row bias=1 part=$part /\"; done >p.txt");
  assert_runs("tilesmith verify set --simulate --for p.txt");
  assert_contains(shell_output(), "24 passed, 0 failed");
}

// Five of six unrolled turns follow the loop, and their prefetches of weights are dead code.
TEST(waits_after_the_loop_count_no_dropped_load) {
  put_file("c.lua",
           "moe { arch = 'gfx942', dtype = 'i8', tile = { 16, 64, 256 }, weight_stages = 3 }");
  assert_runs("tilesmith build c.lua -o set --only '*_b3_*' && for i in 1 2 3 4 5 6 7; do "
              "echo moe tokens=2 hidden=$((i * 256 - 16)) inter=$((i * 256 - 16)) experts=1 topk=1 "
              "dtype=i8 scale=row split_k=1; done >p.txt");
  assert_prints("7 passed, 0 failed\n", "tilesmith verify set --simulate --for p.txt" LAST_LINE);
}

TEST(inspects_layers_with_deep_or_odd_tiles) {
  put_file("c.lua",
           "moe { arch = 'gfx942', dtype = 'i8', tile = { 96, 64, 256 } }\n"
           "moe { arch = 'gfx942', form = 'fused', tile = { 48, 192, 64 }, waves = { 1, 3 } }");
  assert_runs("tilesmith build c.lua -o set --only '*_96x*' --only '*_w1x3_*' && tilesmith inspect "
              "set --json");
  assert_contains(shell_output(), "hidden=2048 inter=2048");
}

#define SIZES "tilesmith verify set --simulate 'moe tokens=5 hidden=64 inter=64 experts=3 topk=2"

// The kernel applies gelu while its row says silu, and pads its sorted blocks with slot 0.
TEST(a_wrong_kernel_fails_whole_and_in_parts) {
  put_file("c.lua", "moe { arch = 'gfx942', tile = { 16, 64, 128 }, act = 'gelu' }");
  assert_runs("tilesmith build c.lua -o set --only '*gelu*' && "
              "sed -i 's/\"act\": *\"gelu\"/\"act\": \"silu\"/g' set/manifest.json");
  assert_status(1, SIZES "'");
  assert_contains(shell_output(), "; output[");
  assert_status(1, SIZES " part=parts'");
  assert_contains(shell_output(), "; intermediate[");

  assert_runs(SIZES " part=sort'");
  assert_runs("sed -i 's/ | (unsigned)routing.topk << TS_SLOT_SHIFT//' "
              "set/include/experts_sort.h && ninja -C set $(cd set && ls gfx942/*.hsaco)");
  assert_status(1, SIZES " part=sort'");
  assert_contains(shell_output(), "is token 5, slot 0, not token 5, slot 2");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(builds_selects_verifies_and_inspects),
      in_scratch(sorts_up_to_the_stated_sizes),
      in_scratch(serves_every_routing_and_every_empty_size),
      in_scratch(waits_after_the_loop_count_no_dropped_load),
      in_scratch(inspects_layers_with_deep_or_odd_tiles),
      in_scratch(a_wrong_kernel_fails_whole_and_in_parts),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
