// Slices that meet in the workspace, in one launch. The simulator reports races and reads of what
// nobody wrote; `verify` fills the workspace with rubbish, and wants the same bits from two runs.
#include "tests/support/scratch.h"

#define ON_FEW_CUS "TILESMITH_SIM_CUS=2 tilesmith verify set --simulate --only '*streamk*' "

TEST(every_count_of_tiles_is_cut_and_joined) {
  put_file("c.lua", "gemm { arch = 'gfx942', tile = { 64, 64, 128 }, lds_buffers = 2,\n"
                    "  epilogue = 'bias', stream_k = true }\n");
  assert_runs("tilesmith build c.lua --only '*streamk*' -o set");
  // Three CUs hold three of these: whole rounds, a cut last one, and tails for a spare block.
  assert_runs("for tiles in 1 2 3 4 5 7 8; do for split in 2 3; do echo gemm m=$((64 * tiles - 9)) "
              "n=56 k=3000 epilogue=bias split_k=$split; done; done >p.txt");
  assert_prints("14 passed, 0 failed\n",
                "TILESMITH_SIM_CUS=3 tilesmith verify set --simulate --every --for p.txt "
                "--only '*streamk*' | tail -n 1");
}

TEST(each_family_and_pipeline_joins) {
  put_file("c.lua", "gemm { stream_k = true, each {\n"
                    "  { arch = each { 'gfx90a', 'gfx1100', 'gfx1201' }, tile = { 32, 64, 64 } },\n"
                    "  { arch = 'gfx950', tile = { 128, 128, 32 }, pipeline = 'pingpong' },\n"
                    "  { arch = 'gfx942', tile = { 32, 64, 128 }, dtype = 'i8', out = 'i32' } } }\n"
                    "flatmm { arch = 'gfx942', tile = { 16, 64, 128 }, weights = 'int4',\n"
                    "  gated = 'silu', stream_k = true }\n");
  assert_runs("tilesmith build c.lua --only '*streamk*' -o set");
  assert_prints("6 passed, 0 failed\n", ON_FEW_CUS "| tail -n 1");
}

// A single launch does it, whichever slice ends last, and beyond 64 KiB of sums a second one.
TEST(a_small_tile_joins_dozens_of_slices) {
  put_file("c.lua",
           "gemm { arch = each { 'gfx90a', 'gfx950' }, tile = { 16, 16, 64 }, k_waves = 2,\n"
           "  waves = { 1, 1 }, epilogue = 'bias', stream_k = true }\n");
  assert_runs(
      "tilesmith build c.lua --only '*streamk*' -o set && for split in 2 16 17 64 65; do "
      "echo gemm m=19 n=40 k=$((64 * split - 8)) epilogue=bias split_k=$split; done >p.txt");
  assert_prints("10 passed, 0 failed\n", "tilesmith verify set --simulate --every --for p.txt "
                                         "--only '*streamk*' | tail -n 1");
  assert_prints("1\n", "tilesmith predict set --for p.txt | grep -c '^  finish'");
}

int main(void) {
  const struct CMUnitTest tests[] = {in_scratch(every_count_of_tiles_is_cut_and_joined),
                                     in_scratch(each_family_and_pipeline_joins),
                                     in_scratch(a_small_tile_joins_dozens_of_slices)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
