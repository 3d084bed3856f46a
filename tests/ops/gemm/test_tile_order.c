// Every tile order must be a bijection: the simulator reports a tile that two blocks write, and
// the reference one that none does.
#include "tests/support/scratch.h"

TEST(every_grid_has_each_tile_once) {
  put_file("c.lua", "gemm { arch = 'gfx942', tile = { 32, 32, 32 }, group_rows = 3,\n"
                    "  order = each { 'grouped', 'xcd' } }\n");
  assert_runs(
      "tilesmith build c.lua --only '*_g3' -o set && for down in 1 2 3 4 7 8 9; do "
      "for across in 1 2 5 8; do for extra in '' 'batch=3 split_k=2'; do "
      "echo gemm m=$((32 * down - 1)) n=$((32 * across)) k=64 $extra; done; done; done >p.txt");
  assert_runs("tilesmith verify set --simulate --every --for p.txt");
  assert_contains(shell_output(), "\n112 passed, 0 failed\n");
}

int main(void) {
  const struct CMUnitTest tests[] = {in_scratch(every_grid_has_each_tile_once)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
