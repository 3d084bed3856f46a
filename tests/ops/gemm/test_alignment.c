// Rows that do not begin on 16-byte boundaries: the instances that realign them, and the routes of
// the general one.
#include "tests/support/scratch.h"

#define WORKSPACE(problem)                                                                         \
  "tilesmith select set gemm " problem                                                             \
  " split_k=1 --instance $(basename set/gfx942/gemm*realign.hip"                                   \
  " .hip) --json | grep -o 'workspace_bytes\": [0-9]*' | head -n 1 | cut -d' ' -f2"

static int build_set(void **state) {
  if (enter_scratch(state)) return -1;
  put_file("c.lua", "gemm { arch = 'gfx942', tile = { 64, 64, 64 }, realign = true }\n"
                    "flatmm { arch = 'gfx942', tile = { 16, 64, 128 }, realign = true }\n");
  return shell("tilesmith build c.lua -o set");
}

TEST(only_operands_that_need_it_are_copied) {
  assert_prints("0\n", WORKSPACE("m=10 n=16 k=72"));
  assert_prints("2560\n", WORKSPACE("m=10 n=16 k=72 lda=73"));
  assert_prints("6656\n", WORKSPACE("m=10 n=16 k=71"));
  assert_prints("11776\n", WORKSPACE("m=10 n=16 k=71 batch=3 stride_b=0"));
}

TEST(a_huge_operand_is_left_to_the_general_instance) {
  assert_runs("tilesmith select set gemm m=16 n=300000 k=4095");
  assert_contains(shell_output(), "_general\n");
  assert_contains(shell_output(), "a realigned copy of A or B must be smaller than 2 GiB");
}

TEST(copies_and_routes_are_right_at_every_alignment) {
  assert_runs("for k in 7 16 47 70 76 136; do echo gemm m=9 n=24 k=$k split_k=2 && "
              "echo flatmm m=9 n=24 k=$k; done >p.txt && for layout in nt nn tn tt; do "
              "echo gemm m=136 n=144 k=200 layout=$layout epilogue=bias+add && "
              "echo gemm m=136 n=141 k=200 layout=$layout epilogue=mul; done >>p.txt && "
              "tilesmith verify set --for p.txt --every");
  assert_contains(shell_output(), "32 passed, 0 failed");
}

TEST(verify_finds_broken_copies_and_routes) {
  static const char *const mistakes[][2] = {
      {"gemm*realign", "s/ts_keep_first<In>(ts_gather<In>(from, In::BYTES, count), count)/"
                       "ts_gather<In>(from, In::BYTES, count)/"},
      {"gemm*realign", "s/batch \\* copy.batch_stride/batch * copy.rows * copy.row_stride/"},
      {"gemm*general", "s/(ld | length | matrix.batch_stride)/(ld | matrix.batch_stride)/"},
      {"gemm*general", "s/ts_column<In, 2>(b_staged, 1)/ts_column<In, 2>(b_staged, 0)/"},
  };
  for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; ++i) {
    assert_runs("rm -rf broken && cp -a set broken && sed -i '%s' broken/gfx942/%s.hip && "
                "! diff -rq set/gfx942 broken/gfx942 && ninja -C broken",
                mistakes[i][1], mistakes[i][0]);
    assert_status(1, "tilesmith verify broken --only '%s'", mistakes[i][0]);
    assert_contains(shell_output(), "0 passed, 1 failed");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(only_operands_that_need_it_are_copied),
      cmocka_unit_test(a_huge_operand_is_left_to_the_general_instance),
      cmocka_unit_test(copies_and_routes_are_right_at_every_alignment),
      cmocka_unit_test(verify_finds_broken_copies_and_routes),
  };
  return cmocka_run_group_tests(tests, build_set, leave_scratch);
}
