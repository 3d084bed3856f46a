// Every tile order must be a bijection: the simulator reports a tile that two blocks write, and
// the reference one that none does.
#include "product.h"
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

// An error grows with the dividend, and shows first just before a multiple of the divisor.
TEST(reciprocals_divide_the_largest_grid) {
  for (int64_t divisor = 1; divisor <= TS_MOST_BLOCKS + 2; ++divisor) {
    const uint64_t reciprocal = ts_reciprocal_for(divisor),
                   multiple = TS_MOST_BLOCKS / divisor * divisor;
    const uint64_t dividends[] = {multiple, multiple ? multiple - 1 : 0, TS_MOST_BLOCKS};
    for (int i = 0; i < 3; ++i)
      assert_int_equal(2 * dividends[i] * reciprocal >> (32 + reciprocal % 32),
                       dividends[i] / (uint64_t)divisor);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {in_scratch(every_grid_has_each_tile_once),
                                     cmocka_unit_test(reciprocals_divide_the_largest_grid)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
