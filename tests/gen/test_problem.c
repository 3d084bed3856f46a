#include <stdio.h>

#include "gen/ops/gemm/problem.h"
#include "tests/support/imported.h"
#include "tests/support/mock_set.h"
#include "tests/support/scratch.h"
#include "tools/harness/numbers.h"

static problem_list list;
static failure why;

static const problem *parsed(const char *line) {
  problem_list_free(&list);
  if (!problem_list_add_line(&list, line, &mock_set, &why)) fail_msg("%s", why.message);
  return list.items[0];
}

static void assert_bad(const char *line, const char *message) {
  problem_list_free(&list);
  assert_false(problem_list_add_line(&list, line, &mock_set, &why));
  assert_contains(why.message, message);
  assert_int_equal(why.exit_status, EXIT_BAD_INPUT);
  assert_int_equal(list.count, 0);
}

#define SHAPE "gemm m=4 n=6 k=8 "

TEST(writes_one_line_for_one_problem) {
  assert_string_equal(
      problem_line(parsed("\tGEMM  K=8 n=6\tm=4 batch=1 out=BF16 layout=nt lda=8 ldd=6 stride_e=24 "
                          "split_k=auto scale=none alpha=1.0 epilogue=None # a comment")),
      SHAPE "dtype=bf16");
  const char *everything =
      SHAPE "batch=2 dtype=i8 out=i32 layout=tn lda=5 ldb=7 ldd=9 lde=11 stride_a=0 stride_b=99 "
            "stride_d=98 stride_e=97 offset=3 split_k=2 reduce=atomic a_op=halve b_op=halve "
            "epilogue=bias+bilinear alpha=0.1 beta=-1.0000001 in_place=1";
  assert_string_equal(problem_line(parsed(everything)), everything);
}

TEST(packs_strides_by_layout) {
  const ts_gemm_args *args =
      &problem_gemm_call(parsed(SHAPE "layout=tn lde=7 epilogue=bias+add"))->args;
  const ts_input expected[] = {{0, 4, 32}, {0, 6, 48}, {0, 6, 0}, {0, 6, 24}};
  assert_memory_equal(&args->a, &expected[0], sizeof(ts_input));
  assert_memory_equal(&args->b, &expected[1], sizeof(ts_input));
  assert_memory_equal(args->d, &expected[2], 2 * sizeof(ts_input));
  assert_int_equal(args->e.batch_stride, 28);
}

TEST(makes_the_first_full_d_the_output) {
  const gemm_call_plan *call =
      problem_gemm_call(parsed(SHAPE "epilogue=bias+mul+add in_place=1 lde=9"));
  assert_int_equal(call->in_place_d, 1);
  assert_int_equal(call->args.d[1].ld, 9);
  assert_int_equal(call->args.d[2].ld, 6);
}

TEST(selects_with_the_offset) {
  ts_context *context = selecting_context(&mock_set, "gfx942");
  ts_selection selection;
  assert_int_equal(
      problem_select(parsed("gemm m=64 n=64 k=64 offset=8"), context, NULL, &selection), TS_OK);
  assert_string_equal(selection.instance, "bf16_tiled");
  assert_int_equal(
      problem_select(parsed("gemm m=64 n=64 k=64 offset=4"), context, NULL, &selection), TS_OK);
  assert_string_equal(selection.instance, "bf16_any");
  ts_close(context);
}

TEST(suggests_the_nearest_spelling) {
  assert_bad("gem m=1", "unknown operator 'gem'; did you mean 'gemm'?");
  assert_bad(SHAPE "dtpye=f16", "unknown key 'dtpye' for gemm; did you mean 'dtype'?");
  assert_bad(SHAPE "dtype=fp16", "unknown value 'fp16' for dtype; did you mean");
  assert_bad(SHAPE "epilogue=bias+geul", "'geul' for epilogue; did you mean 'gelu'?");
  assert_bad(SHAPE "epilogue=swsh", "did you mean 'swish'?");
  assert_bad(SHAPE "b_op=half", "'half' for b_op; did you mean 'halve'?");
}

TEST(names_the_cause_of_a_bad_line) {
  assert_bad("", "begins with its operator");
  assert_bad("m=1 n=1 k=1", "begins with its operator");
  assert_bad("gemm m=1 k=1", "in 'gemm m=1 k=1': gemm needs the key n");
  assert_bad(SHAPE "m=4", "m is given twice");
  assert_bad("gemm m = 4", "no space around '=', not 'm'");
  assert_bad("gemm m= 4", "m has no value");
  assert_bad("gemm m=-4", "m takes a whole number from 0 up, not '-4'");
  assert_bad("gemm m=4,096", "not '4,096'");
  assert_bad("gemm m=1e3", "not '1e3'");
  assert_bad("gemm m=99999999999999999999", "does not fit");
  assert_bad(SHAPE "split_k=0", "split_k takes auto or a whole number from 1 up");
  assert_bad(SHAPE "alpha=nan", "alpha takes a finite number");
  assert_bad(SHAPE "beta=0,5", "not '0,5'");
  assert_bad(SHAPE "epilogue=bias++relu", "empty step");
  assert_bad(SHAPE "offset=9223372036854775807", "offset is larger");
}

TEST(checks_the_keys_together) {
  assert_bad(SHAPE "lda=7", "lda=7 is shorter than a row of 8");
  assert_bad(SHAPE "out=f16", "does not go with dtype=bf16");
  assert_bad(SHAPE "reduce=atomic epilogue=relu", "not relu");
  assert_bad(SHAPE "in_place=1 epilogue=bias", "in_place=1 needs");
  assert_bad(SHAPE "batch=2 stride_e=5", "overlap");
  assert_bad(SHAPE "batch=2 ldb=9223372036854775807", "overflow");
}

static bool read_bytes(const char *bytes, size_t size) {
  FILE *file = fopen("p.txt", "wb");
  assert_non_null(file);
  if (file) assert_true(fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
  problem_list_free(&list);
  return problem_list_add_file(&list, "p.txt", &mock_set, &why);
}

static void assert_two_problems(const char *bytes, size_t size) {
  if (!read_bytes(bytes, size)) fail_msg("%s", why.message);
  assert_int_equal(list.count, 2);
  assert_string_equal(problem_line(list.items[0]), "gemm m=1 n=2 k=3 dtype=bf16");
  assert_string_equal(problem_line(list.items[1]), "gemm m=4 n=5 k=6 dtype=bf16");
  assert_string_equal(problem_origin(list.items[1]), "p.txt:4");
}

TEST(reads_files_as_people_save_them) {
  static const char *const texts[] = {
      "gemm m=1 n=2 k=3\n\n# \xc3\xa9\ngemm m=4 n=5 k=6 # last\n",
      "\xef\xbb\xbfgemm\tm=1\tn=2\tk=3\t\r\n \r\n#\r\n\xef\xbb\xbfgemm m=4\xc2\xa0n=5 k=6",
      "gemm m=1 n=2 k=3\r\r\rgemm m=4 n=5 k=6\r"};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; ++i)
    assert_two_problems(texts[i], strlen(texts[i]));

  static const uint_least16_t wide[] =
      u"\uFEFFgemm m=1 n=2 k=3\r\n# \u4E0A\r\n\r\ngemm m=4 n=5 k=6";
  char bytes[sizeof wide];
  for (size_t big = 0; big < 2; ++big) {
    for (size_t i = 0; i < sizeof bytes; ++i)
      bytes[i] = (char)(wide[i / 2] >> 8 * (i % 2 ^ big));
    assert_two_problems(bytes, sizeof bytes - 2);
  }
}

#define assert_bad_file(bytes, text)                                                               \
  do {                                                                                             \
    assert_false(read_bytes(bytes, sizeof(bytes) - 1));                                            \
    assert_contains(why.message, text);                                                            \
  } while (0)

TEST(names_the_cause_of_a_bad_file) {
  assert_bad_file("# one\r\ngemm m=1 n=1 kk=1\r\n", "p.txt:2: unknown key 'kk'");
  assert_bad_file("# nothing\n", "p.txt holds no problem");
  assert_bad_file("\177ELF\0\0", "is not text");
  assert_false(problem_list_add_file(&list, "missing.txt", NULL, &why));
  assert_contains(why.message, "cannot read missing.txt: No such file");
  assert_false(problem_list_add_file(&list, ".", NULL, &why));
  assert_contains(why.message, "Is a directory");
  assert_false(problem_list_add_file(&list, "/dev/zero", NULL, &why));
  assert_contains(why.message, "larger than 16 MiB");
}

TEST(reads_its_own_line_back_after_any_damage) {
  int accepted = 0;
  for (uint64_t seed = 0; seed < 20000; ++seed) {
    char line[] = SHAPE "batch=2 layout=tn lda=555 stride_e=97 epilogue=bias+add alpha=0.15";
    for (uint64_t hit = 0; hit <= seed % 2; ++hit) {
      uint64_t bits = mix_bits(seed, hit);
      line[bits % (sizeof line - 1)] = "0123456789 =+-.#e\xff"[(bits >> 32) % 18];
    }
    problem_list_free(&list);
    if (!problem_list_add_line(&list, line, &mock_set, &why)) continue;
    ++accepted;
    assert_true(problem_list_add_line(&list, problem_line(list.items[0]), &mock_set, &why));
    assert_string_equal(problem_line(list.items[1]), problem_line(list.items[0]));
  }
  assert_in_range(accepted, 1000, 10000);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(writes_one_line_for_one_problem),
      in_scratch(packs_strides_by_layout),
      in_scratch(makes_the_first_full_d_the_output),
      in_scratch(selects_with_the_offset),
      in_scratch(suggests_the_nearest_spelling),
      in_scratch(names_the_cause_of_a_bad_line),
      in_scratch(checks_the_keys_together),
      in_scratch(reads_files_as_people_save_them),
      in_scratch(names_the_cause_of_a_bad_file),
      in_scratch(reads_its_own_line_back_after_any_damage),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
