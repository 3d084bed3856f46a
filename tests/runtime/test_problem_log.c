#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gen/ops/attention/problem.h"
#include "gen/ops/gemm/problem.h"
#include "gen/ops/moe/problem.h"
#include "tests/support/imported.h"
#include "tests/support/mock_set.h"
#include "tests/support/scratch.h"

#define HEADER "# Tilesmith problem log, version 1\n"

static problem_list stock_problems;
static char mock_hip[4096];

static ts_context *logging_context(const ts_set *set, const char *path) {
  ts_context *context = selecting_context(set, "gfx942");
  assert_int_equal(ts_log_problems(context, path), TS_OK);
  return context;
}

static ts_status select_gemm(ts_context *context, int64_t m) {
  const ts_gemm_args args = untouched_gemm(m, 64, 64);
  ts_selection selection = {.size = sizeof selection};
  return ts_gemm_select(context, &args, &selection);
}

// What the runtime logs for a problem, read back. Empty if the GPU lacks its type.
static problem_list logged(const problem *item) {
  ts_target gfx942 = mock_set.targets[0];
  ts_set set = mock_set;
  set.targets = &gfx942;
  set.target_count = 1;
  problem_list read = {0};
  if (!problem_type_exists(item, &gfx942)) return read;
  unlink("log");
  ts_context *context = logging_context(&set, "log");
  ts_selection selection;
  problem_select(item, context, NULL, &selection);
  ts_close(context);
  failure why;
  if (!problem_list_add_file(&read, "log", &mock_set, &why))
    fail_msg("%s: %s\n%s", problem_line(item), why.message, file_text("log"));
  for (size_t i = 0; i < read.count; ++i)
    assert_contains(file_text("log"), problem_line(read.items[i]));
  return read;
}

static void assert_logged_as(const char *line, const char *expected) {
  problem_list given = {0};
  failure why;
  if (!problem_list_add_line(&given, line, &mock_set, &why)) fail_msg("%s", why.message);
  problem_list read = logged(given.items[0]);
  assert_true(read.count);
  assert_string_equal(problem_line(read.items[0]), expected);
  problem_list_free(&read);
  problem_list_free(&given);
}

TEST(logs_a_line_as_it_was_given) {
  // NOLINTBEGIN(clang-diagnostic-string-concatenation): long lines, not missing commas
  static const char *const lines[] = {
      "gemm m=4 n=6 k=8 dtype=bf16",
      "gemm m=4 n=6 k=8 batch=2 dtype=i8 out=i32 layout=tn lda=8 ldb=16 ldd=12 lde=16 stride_a=0 "
      "stride_b=160 stride_d=96 stride_e=128 offset=1 split_k=2 reduce=atomic a_op=halve "
      "b_op=halve epilogue=bias+bilinear",
      "gemm m=4 n=8 k=8 dtype=fp8 out=f32 scale=block epilogue=swish",
      "flatmm m=4 n=6 k=256 dtype=f16 weights=int4 group=64 gated=silu",
      "flatmm m=4 n=6 k=200 dtype=f16 weights=int4 group=200",
      "flatmm m=4 n=6 k=8 batch=3 dtype=bf16 ldb=64 stride_b=2048",
      "moe tokens=3 hidden=64 inter=32 experts=4 topk=2 global_experts=8 dtype=fp8 x_type=f16 "
      "out=f32 scale=row quantised=1 act=gelu gated=0 bias=1 weight_on=input form=staged "
      "reduce=atomic split_k=2 ldx=80 ldo=72 expert_gap=16 offset=2",
      "moe tokens=3 hidden=64 inter=32 experts=4 topk=2 dtype=bf16 ldi=40 part=parts block_size=16",
      "moe tokens=3 experts=4 topk=2 dtype=bf16 part=sort",
      "attention batch=2 heads=4 kv_heads=2 q_len=3 kv_len=9 dim=16 v_dim=8 dtype=f16 kv=fp8 "
      "out=f32 mask=causal_top window=4 window_right=2 bias=full softcap=0.5 sink=1 lse=1 "
      "split_kv=2 cache=padded layout=bhsd q_strides=512,16,64 offset=4 bias_shared=heads",
      "attention heads=2 q_len=9,2,1 kv_len=32 max_q_len=9 max_kv_len=99 dim=16 dtype=bf16 "
      "mask=causal page=16 pages=7",
  };
  // NOLINTEND(clang-diagnostic-string-concatenation)
  for (size_t i = 0; i < sizeof lines / sizeof *lines; ++i)
    assert_logged_as(lines[i], lines[i]);
  assert_logged_as("gemm m=1 n=8 k=8 lda=99 offset=8 epilogue=bilinear alpha=2",
                   "gemm m=1 n=8 k=8 dtype=bf16 epilogue=bilinear");
}

static bool same_type(ts_type a, ts_type b) {
  return a == b || (a == TS_E4M3FNUZ && b == TS_FP8);
}

static bool same_problem(const problem *given, const problem *read) {
  if (problem_gemm_call(given)) {
    ts_gemm_problem a = problem_gemm_call(given)->checked, b = problem_gemm_call(read)->checked;
    if (same_type(a.dtype, b.dtype)) a.dtype = b.dtype;
    return memcmp(&a, &b, sizeof a) == 0; // NOLINT: problems are zeroed first
  }
  if (problem_moe_call(given)) {
    ts_moe_problem a = problem_moe_call(given)->checked, b = problem_moe_call(read)->checked;
    if (same_type(a.dtype, b.dtype)) a.dtype = b.dtype;
    return memcmp(&a, &b, sizeof a) == 0; // NOLINT
  }
  ts_attention_problem a = problem_attention_plan(given)->checked;
  const ts_attention_problem b = problem_attention_plan(read)->checked;
  if (same_type(a.kv_type, b.kv_type)) a.kv_type = b.kv_type;
  // A line cannot state the strides of these two by themselves.
  a.lse = b.lse;
  a.full_bias = b.full_bias;
  return memcmp(&a, &b, sizeof a) == 0; // NOLINT
}

// A line has one key for what these state twice: in-place Ds, and the two products of the parts.
static bool is_merged(const problem *item) {
  return strstr(problem_line(item), "in_place=1") || strstr(problem_line(item), "part=parts");
}

TEST(reads_back_the_awkward_problems) {
  size_t compared = 0, different = 0;
  for (size_t i = 0; i < stock_problems.count; ++i) {
    const problem *item = stock_problems.items[i];
    problem_list read = logged(item);
    if (read.count && !is_merged(item)) {
      ++compared;
      if (!same_problem(item, read.items[0])) {
        print_error("%s\nwas logged as\n%s\n", problem_line(item), problem_line(read.items[0]));
        ++different;
      }
    }
    problem_list_free(&read);
  }
  assert_int_equal(different, 0);
  assert_true(compared > stock_problems.count / 2);
}

TEST(gives_the_worst_alignment_of_any_operand) {
  ts_context *context = logging_context(&mock_set, "log");
  ts_gemm_args args = untouched_gemm(64, 64, 64);
  args.a.data = (const char *)args.a.data + 8;
  args.b.data = (const char *)args.b.data + 4;
  ts_selection selection = {.size = sizeof selection};
  assert_int_equal(ts_gemm_select(context, &args, &selection), TS_OK);
  ts_close(context);
  assert_string_equal(file_text("log"), HEADER "gemm m=64 n=64 k=64 dtype=bf16 offset=2\n");
}

TEST(logs_only_while_asked_and_keeps_what_the_file_held) {
  put_file("log", "gemm m=2 n=64 k=64 dtype=bf16\r\ngemm m=9 n=9 k=9");
  ts_context *context = selecting_context(&mock_set, "gfx942");
  select_gemm(context, 1);
  select_gemm(context, 3);
  assert_int_equal(ts_log_problems(context, "log"), TS_OK);
  for (int i = 0; i < 6; ++i)
    select_gemm(context, 1 + i % 2);
  assert_int_equal(ts_log_problems(context, NULL), TS_OK);
  select_gemm(context, 4);
  ts_close(context);
  assert_string_equal(file_text("log"), "gemm m=2 n=64 k=64 dtype=bf16\r\ngemm m=9 n=9 k=9\n" HEADER
                                        "gemm m=1 n=64 k=64 dtype=bf16\n");
}

// `contents` is a format for the shell's printf.
static ts_status log_to_file_of(const char *contents) {
  assert_runs("printf -- '%s' | tee before >log", contents);
  ts_context *context = selecting_context(&mock_set, "gfx942");
  const ts_status status = ts_log_problems(context, "log");
  select_gemm(context, 1);
  ts_close(context);
  return status;
}

TEST(leaves_alone_what_is_no_problem_file) {
  static const char *const files[][2] = {
      {"gemm { arch = \"gfx942\" }\n", "neither a log nor a problem file (see its line 1)"},
      {"\r\n\r\ngemm{arch=\"gfx942\"}", "its line 3"},
      {"gemm\n{ dtype=x }\n", "its line 1"},
      {"-- A config\n" HEADER "gemm m=1 n=1 k=1\n", "its line 1"},
      {"# Notes\ngemm m=1 n=1 k=1\nThat one is slow.\n", "its line 3"},
      {"# Tuning\ngfx942 cus=304 | gemm m=1 n=1 k=1 | x split=1 us=2\n", "its line 2"},
      {"{\"hidden_size\": 4096}", "its line 1"},
      {"M,N,K\n1,2,3\n", "its line 1"},
      {"#pragma once\n#define N 1\n", "its line 1"},
      {"\\0\\0\\0\\0", "its line 1"},
      {"\\344\\270\\255\\346\\226\\207\n", "its line 1"},
      {"\\377\\376g\\0e\\0m\\0m\\0", "it is in UTF-16; save it as UTF-8"},
  };
  for (size_t i = 0; i < sizeof files / sizeof *files; ++i) {
    assert_int_equal(log_to_file_of(files[i][0]), TS_FILE_ERROR);
    assert_contains(ts_last_error(), files[i][1]);
    assert_runs("cmp before log");
  }
}

TEST(adds_to_problem_files_as_people_write_them) {
  static const char *const files[] = {
      "",
      "\\357\\273\\277 \n",
      "# To be filled\n",
      HEADER "gemm m=4 n=6 k=8 dtype=bf16\n",
      "\\357\\273\\277#Mine\r\n\tGEMM  M=4\\302\\240n=6 k=8 epilogue=bias+relu # caf\\303\\251 "
      "{}\r\n",
      "attention q_len=1,2 kv_len=9 dim=8 softmax_scale=1e-2\rmoe tokens=1 experts=2 topk=1 "
      "part=sort",
      "flatmm m=4 n=6 k=8 # %09999d\n",
  };
  for (size_t i = 0; i < sizeof files / sizeof *files; ++i) {
    if (log_to_file_of(files[i]) != TS_OK) fail_msg("%s: %s", files[i], ts_last_error());
    problem_list read = {0};
    failure why;
    if (!problem_list_add_file(&read, "log", &mock_set, &why)) fail_msg("%s", why.message);
    assert_string_equal(problem_line(read.items[read.count - 1]), "gemm m=1 n=64 k=64 dtype=bf16");
    problem_list_free(&read);
  }
}

TEST(leaves_alone_a_file_that_took_the_logs_place) {
  ts_context *context = logging_context(&mock_set, "log");
  assert_runs("echo 'gemm { general = true }' >c.lua && mv c.lua log");
  assert_int_equal(select_gemm(context, 1), TS_OK);
  assert_int_equal(ts_log_problems(context, NULL), TS_FILE_ERROR);
  ts_close(context);
  assert_string_equal(file_text("log"), "gemm { general = true }\n");
}

enum { SHAPES = 300, WRITERS = 3 };

static void *select_all(void *context) {
  for (int m = 1; m <= SHAPES; ++m)
    select_gemm(context, m);
  return NULL;
}

TEST(threads_and_processes_write_each_line_once) {
  ts_context *context = logging_context(&mock_set, "log");
  for (int i = 0; i < WRITERS; ++i) {
    if (fork()) continue;
    pthread_t other;
    pthread_create(&other, NULL, select_all, context);
    select_all(context);
    pthread_join(other, NULL);
    _exit(ts_log_problems(context, NULL));
  }
  for (int i = 0, status; i < WRITERS; ++i)
    assert_true(wait(&status) > 0 && status == 0);
  ts_close(context);
  assert_prints("301\n300\n", "wc -l <log; sort -u log | grep -c '^gemm m=[0-9]* n=64 k=64 dt'");
}

TEST(the_environment_starts_a_log_on_a_device) {
  setenv("TILESMITH_PROBLEM_LOG", "log", 1);
  ts_close(selecting_context(&mock_set, "gfx942"));
  assert_false(file_exists("log"));
  mock_reset(mock_hip);
  ts_context *context = mock_open(mock_hip);
  const ts_gemm_args args = untouched_gemm(5, 64, 64);
  assert_int_equal(ts_gemm_prepare(context, &args, NULL), TS_OK);
  ts_close(context);
  assert_string_equal(file_text("log"), HEADER "gemm m=5 n=64 k=64 dtype=bf16\n");

  setenv("TILESMITH_PROBLEM_LOG", "missing/log", 1);
  const ts_options options = {.size = sizeof options, .library = mock_hip};
  const ts_status status = ts_open(&mock_set, &options, &context);
  unsetenv("TILESMITH_PROBLEM_LOG");
  assert_int_equal(status, TS_FILE_ERROR);
  assert_contains(ts_last_error(), "TILESMITH_PROBLEM_LOG: cannot log problems to /");
  assert_contains(ts_last_error(), "missing/log: No such file");
}

TEST(a_lost_line_fails_no_call_and_is_reported_at_the_end) {
  ts_context *context = logging_context(&mock_set, "log");
  struct rlimit usual;
  getrlimit(RLIMIT_FSIZE, &usual);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof HEADER + 10, usual.rlim_max});
  const ts_status status = select_gemm(context, 1);
  setrlimit(RLIMIT_FSIZE, &usual);
  assert_int_equal(status, TS_OK);
  assert_int_equal(ts_log_problems(context, NULL), TS_FILE_ERROR);
  assert_string_equal(file_text("log"), HEADER);
  ts_close(context);
}

TEST(a_full_log_says_so_and_stays_readable) {
  assert_runs("head -c $((16 * 1024 * 1024 - 4200)) <(yes '# %0200d') >log", 0);
  ts_context *context = logging_context(&mock_set, "log");
  select_all(context);
  assert_int_equal(ts_log_problems(context, NULL), TS_FILE_ERROR);
  assert_contains(ts_last_error(), "it is full");
  ts_close(context);
  assert_prints("# The log is full: later problems are missing.\n", "tail -1 log");
  problem_list read = {0};
  failure why;
  assert_true(problem_list_add_file(&read, "log", &mock_set, &why));
  problem_list_free(&read);
}

static int read_stock_problems(void **state) {
  (void)state;
  static const char *const files[] = {"tests/problems/gemm.txt", "tests/problems/flatmm.txt",
                                      "tests/problems/moe.txt", "tests/problems/moe_sort.txt",
                                      "tests/problems/attention.txt"};
  failure why;
  for (size_t i = 0; i < sizeof files / sizeof *files; ++i)
    if (!problem_list_add_file(&stock_problems, files[i], &mock_set, &why))
      fail_msg("%s", why.message);
  return realpath(MOCK_HIP, mock_hip) ? 0 : -1;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(logs_a_line_as_it_was_given),
      in_scratch(reads_back_the_awkward_problems),
      in_scratch(gives_the_worst_alignment_of_any_operand),
      in_scratch(logs_only_while_asked_and_keeps_what_the_file_held),
      in_scratch(leaves_alone_what_is_no_problem_file),
      in_scratch(adds_to_problem_files_as_people_write_them),
      in_scratch(leaves_alone_a_file_that_took_the_logs_place),
      in_scratch(threads_and_processes_write_each_line_once),
      in_scratch(the_environment_starts_a_log_on_a_device),
      in_scratch(a_lost_line_fails_no_call_and_is_reported_at_the_end),
      in_scratch(a_full_log_says_so_and_stays_readable),
  };
  return cmocka_run_group_tests(tests, read_stock_problems, NULL);
}
