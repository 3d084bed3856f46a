// What attention makes of its arguments. A bad one is named, and launches nothing.
#include <math.h>

#include "runtime/ops/attention/attention.h"
#include "tests/support/host_attention.h"
#include "tests/support/mock_set.h"
#include "tests/support/unit.h"

static mock_driver *mock;
static ts_context *context;
#define TABLE untouched(5)
#define FLOATS ((float *)untouched(6))

static int open_context(void **state) {
  (void)state;
  mock = mock_reset(MOCK_HIP);
  const ts_options options = {.size = sizeof options, .library = MOCK_HIP};
  return (int)ts_open(&attention_mock_set, &options, &context);
}

static int close_context(void **state) {
  (void)state;
  ts_close(context);
  return 0;
}

// Two sequences of 10 queries and 100 keys, as [batch][token][head][64].
static ts_attention_args usual(void) {
  ts_attention_args args = ts_attention_defaults();
  args.batch = args.kv_heads = 2;
  args.heads = 4;
  args.q_len = 10;
  args.kv_len = 100;
  args.dim = 64;
  args.split_kv = 1;
  args.q = (ts_attention_input){untouched(0), 2560, 64, 256};
  args.k = (ts_attention_input){untouched(1), 12800, 64, 128};
  args.v = (ts_attention_input){untouched(2), 12800, 64, 128};
  args.o = (ts_attention_output){untouched(3), 2560, 64, 256};
  return args;
}

static void expect_call(const ts_attention_args *args, ts_status status, const char *message,
                        int launches) {
  mock->launch_count = 0;
  const ts_status found = ts_attention(context, args, NULL);
  if (found != status) fail_msg("status %d for \"%s\": %s", found, message, ts_last_error());
  assert_contains(ts_last_error(), message);
  assert_int_equal(mock->launch_count, launches);
}

// Each takes expressions that change `a`.
#define CHANGED(...) (a = usual(), __VA_ARGS__, &a)
#define REFUSED(message, ...) expect_call(CHANGED(__VA_ARGS__), TS_INVALID_ARGUMENT, message, 0)
#define LAUNCHES(count, ...) expect_call(CHANGED(__VA_ARGS__), TS_OK, "", count)
static ts_attention_args a;

// NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange)
TEST(refuses_bad_sizes_and_types) {
  REFUSED("dim (577) is above the limit of 576", a.dim = 577, a.v_dim = 512);
  REFUSED("v_dim (513) is above the limit of 512", a.v_dim = 513);
  REFUSED("under latent V lies in k", a.latent = 1);
  REFUSED("page_starts is null", a.page_entries = 4);
  REFUSED("dim is 0", a.dim = 0, a.v_dim = 8);
  REFUSED("kv_heads (3) does not divide heads (4)", a.kv_heads = 3);
  REFUSED("kv_len is negative", a.kv_len = -1);
  REFUSED("q_len (2147483648) is above the limit of 2^30", a.q_len = INT64_C(1) << 31);
  REFUSED("split_kv is negative", a.split_kv = -2);
  REFUSED("takes dtype=bf16 or f16, not f32", a.dtype = TS_F32);
  REFUSED("kv_type (77) is not a ts_type", a.kv_type = (ts_type)77);
  REFUSED("K and V in f16 do not go with dtype=bf16", a.kv_type = TS_F16);
  REFUSED("K and V in e5m2", a.kv_type = TS_E5M2);
  REFUSED("out=f16 does not go with dtype=bf16", a.out = TS_F16);
  REFUSED("go only with an fp8 cache", a.v_scale.data = FLOATS);
  expect_call(CHANGED(a.kv_type = TS_E4M3), TS_NOT_SERVED, "its 8-bit floats are FNUZ", 0);
}

TEST(refuses_bad_masks_and_scores) {
  REFUSED("mask (3) is not a ts_mask", a.mask = (ts_mask)3);
  REFUSED("bias (-1) is not a ts_bias", a.bias = (ts_bias)-1);
  REFUSED("window is negative", a.window = -1);
  REFUSED("window_right (-2)", a.window_right = -2);
  REFUSED("softmax_scale (-1) must be a positive", a.softmax_scale = -1);
  REFUSED("softcap (inf)", a.softcap = INFINITY);
  REFUSED("softcap (nan)", a.softcap = NAN);
  REFUSED("full_bias.data is set, but bias is not", a.full_bias.data = FLOATS);
  REFUSED("slopes.data is set, but bias is not", a.slopes.data = FLOATS);
  REFUSED("full_bias.data is null", a.bias = TS_BIAS_FULL);
  REFUSED("slopes.data is null", a.bias = TS_BIAS_ALIBI);
}
// NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)

TEST(refuses_half_described_sequences) {
  REFUSED("q_tokens is 0, but q_len is not", a.q_starts = TABLE);
  REFUSED("kv_tokens is set, but kv_starts is null", a.kv_tokens = 5);
  REFUSED("but page, the tokens in a page, is 0", a.page_table = TABLE);
  REFUSED("pages is 0, but kv_len is not", a.page = 16);
  REFUSED("kv_starts does not go with a paged cache", a.page = 16, a.kv_starts = TABLE);
  REFUSED("page_table_stride (6) is shorter than the 7 pages", a.page = 16, a.pages = 9,
          a.page_table_stride = 6);
  REFUSED("page_table is null", a.page = 16, a.pages = 9, a.page_table_stride = 7);
  LAUNCHES(1, a.page = 16, a.pages = 9, a.page_table_stride = 7, a.page_table = TABLE);
}

TEST(refuses_bad_strides_and_pointers) {
  REFUSED("k.head_stride is negative", a.k.head_stride = -64);
  REFUSED("sinks.batch_stride is negative", a.sinks = (ts_head_values){FLOATS, -1, 1});
  REFUSED("strides of v overflow 2^48 bytes", a.v.token_stride = INT64_MAX / 2);
  REFUSED("strides of q overflow 2^48 bytes", a.q.batch_stride = INT64_C(1) << 47);
  REFUSED("is not aligned to its 2-byte elements", a.q.data = (char *)untouched(0) + 1);
  REFUSED("o.head_stride (63) lets rows overlap", a.o.head_stride = 63);
  REFUSED("o.token_stride (255) lets rows overlap", a.o.token_stride = 255);
  REFUSED("lse.batch_stride (0) lets rows overlap", a.lse.data = FLOATS);
  REFUSED("v.data is null", a.v.data = NULL);
  REFUSED("o.data is null", a.o.data = NULL);
  REFUSED("overlaps q", a.q.data = a.o.data);
  LAUNCHES(1, a.o.head_stride = 640, a.o.token_stride = 64);
  LAUNCHES(1, a.k.batch_stride = 0, a.v = a.k);
}

TEST(launches_only_where_there_is_something_to_write) {
  LAUNCHES(0, a.batch = 0, a.q.data = NULL);
  LAUNCHES(0, a.heads = a.kv_heads = 0);
  LAUNCHES(0, a.q_len = 0, a.o.data = NULL);
  LAUNCHES(0, a.dim = 0);
  LAUNCHES(1, a.kv_len = 0, a.k.data = a.v.data = NULL);
}

TEST(splits_through_a_workspace_of_the_stated_size) {
  size_t size = 0;
  assert_int_equal(ts_attention_prepare(context, CHANGED(a.split_kv = 3), &size), TS_OK);
  assert_true(size >= sizeof(float) * 3 * 2 * 4 * 10 * 64);
  a.workspace = untouched(7);
  a.workspace_size = size - 1;
  expect_call(&a, TS_WORKSPACE_TOO_SMALL, "workspace_size is", 0);
  a.workspace_size = size;
  expect_call(&a, TS_OK, "", 2);
  assert_int_equal(mock->allocations + mock->synchronizations, 0);
}

TEST(reads_the_struct_of_a_later_release) {
  struct {
    ts_attention_args known;
    int64_t later;
  } grown = {usual(), 0};
  grown.known.size = sizeof grown;
  expect_call(&grown.known, TS_OK, "", 1);
  grown.later = 1;
  expect_call(&grown.known, TS_INVALID_ARGUMENT, "newer than this runtime", 0);
  REFUSED("set it to sizeof(ts_attention_args)", a.size = 8);
}

static void expect_limits(const ts_attention_args *args, int64_t left, int64_t right,
                          bool top_left) {
  ts_attention_problem problem;
  assert_int_equal(ts_attention_check(args, &problem), TS_OK);
  assert_int_equal(problem.left, left);
  assert_int_equal(problem.right, right);
  assert_int_equal(problem.top_left, top_left);
}

TEST(folds_the_mask_and_the_windows_into_two_limits) {
  expect_limits(CHANGED(a.window = 7), 7, -1, false);
  expect_limits(CHANGED(a.window_right = 0), -1, 0, false);
  expect_limits(CHANGED(a.mask = TS_MASK_CAUSAL, a.window = 1), 1, 0, false);
  expect_limits(CHANGED(a.mask = TS_MASK_CAUSAL_TOP, a.window_right = 5), -1, 5, true);
  expect_limits(CHANGED(a.window = a.window_right = INT64_MAX), -1, -1, false);
}

static const char *selected(const ts_attention_args *args) {
  ts_selection selection = {.size = sizeof selection};
  if (ts_attention_select(context, args, &selection) != TS_OK) return ts_last_error();
  return selection.instance;
}

// In one context, so that a key which left something out would return an earlier choice.
TEST(selects_by_types_scores_and_layout) {
  assert_string_equal(selected(CHANGED(a.mask = TS_MASK_NONE)), "bf16_d64");
  assert_string_equal(selected(CHANGED(a.softcap = 30)), "bf16_d64_softcap_paged");
  assert_string_equal(selected(CHANGED(a.softcap = 30, a.bias = TS_BIAS_ALIBI)), "bf16_any");
  assert_string_equal(selected(CHANGED(a.k.data = (char *)untouched(0) + 2)), "bf16_any");
  assert_string_equal(selected(CHANGED(a.kv_type = TS_FP8)), "fp8_any");
  assert_string_equal(selected(CHANGED(a.dtype = TS_F16)), "f16_any");
  assert_contains(selected(CHANGED(a.dtype = TS_F16, a.kv_type = TS_FP8)),
                  "attention dtype=f16 kv=e4m3fnuz scores=plain; the nearest is");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(refuses_bad_sizes_and_types),
      cmocka_unit_test(refuses_bad_masks_and_scores),
      cmocka_unit_test(refuses_half_described_sequences),
      cmocka_unit_test(refuses_bad_strides_and_pointers),
      cmocka_unit_test(launches_only_where_there_is_something_to_write),
      cmocka_unit_test(splits_through_a_workspace_of_the_stated_size),
      cmocka_unit_test(reads_the_struct_of_a_later_release),
      cmocka_unit_test(folds_the_mask_and_the_windows_into_two_limits),
      cmocka_unit_test(selects_by_types_scores_and_layout),
  };
  return cmocka_run_group_tests(tests, open_context, close_context);
}
