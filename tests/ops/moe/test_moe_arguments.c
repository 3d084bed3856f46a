// The checks and the selection of mixture of experts, in calls and in problem lines.
#include "gen/ops/gemm/problem.h"
#include "gen/ops/moe/problem.h"
#include "tests/support/mock_set.h"
#include "tests/support/moe_set.h"
#include "tests/support/unit.h"

static ts_moe_args untouched_moe(void) {
  ts_moe_args args = ts_moe_defaults();
  args.tokens = 5;
  args.hidden = 64;
  args.inter = 40;
  args.experts = 3;
  args.topk = 2;
  args.dtype = TS_F16;
  args.order = (ts_weight_order){"shuffle16x16", 1};
  args.ids = untouched(0);
  args.ids_weights = untouched(1);
  args.sorted =
      (ts_sorted_tokens){16, untouched(8), untouched(9), untouched(10), untouched(11), NULL};
  args.x = (ts_input){untouched(3), 64, 0};
  args.w1 = (ts_expert_weights){.data = untouched(4), .expert_stride = 6144};
  args.w2 = (ts_expert_weights){.data = untouched(5), .expert_stride = 4096};
  args.intermediate = (ts_output){untouched(6), 40, 0};
  args.output = (ts_output){untouched(7), 64, 0};
  args.workspace = untouched(2);
  args.workspace_size = SIZE_MAX;
  return args;
}

// Without a device, a call that passes every check ends with TS_NO_DEVICE.
static void assert_outcome(const ts_moe_args *args, ts_status status, const char *message) {
  ts_context *context = selecting_context(&moe_set, "gfx942");
  const ts_status got = ts_moe(context, args, NULL);
  if (got != status) fail_msg("%s: %s, not %s", ts_status_name(got), ts_last_error(), message);
  ts_selection chosen = {.size = sizeof chosen, .instance = ts_last_error()};
  if (status == TS_NO_DEVICE) assert_int_equal(ts_moe_select(context, args, &chosen), TS_OK);
  assert_contains(chosen.instance, message);
  ts_close(context);
}

// The arguments after the message change `a`, a valid layer in f16.
#define EXPECT(status, message, ...)                                                               \
  do {                                                                                             \
    ts_moe_args a = untouched_moe();                                                               \
    __VA_ARGS__;                                                                                   \
    assert_outcome(&a, status, message);                                                           \
  } while (0)
#define INVALID(message, ...) EXPECT(TS_INVALID_ARGUMENT, message, __VA_ARGS__)
#define SELECTS(instance, ...) EXPECT(TS_NO_DEVICE, instance, __VA_ARGS__)
#define SCALED(type, how)                                                                          \
  a.dtype = (type), a.scale = (how), a.w1.scale.data = a.w2.scale.data = a.ids_weights
#define BIASED a.w1.bias = a.w2.bias = untouched(12), a.w1.bias_stride = 80, a.w2.bias_stride = 64

TEST(keeps_to_the_sorted_format) {
  SELECTS("f16", a.tokens = (1 << 24) - 1);
  INVALID("tokens (16777216) must be below 2^24", a.tokens = 1 << 24);
  SELECTS("f16", a.topk = 127);
  INVALID("topk (128) must be at most 127", a.topk = 128);
  INVALID("fewer than 2^31", a.tokens = (1 << 24) - 1, a.topk = 127, a.experts = 1 << 17);
  INVALID("experts (2147483648) must be below", a.experts = INT64_C(1) << 31);
  INVALID("tokens", a.tokens = -1);
  INVALID("block_size (24) must be a positive multiple of 16", a.part = TS_MOE_SORT,
          a.sorted.block_size = 24);
  INVALID("block_size (0)", a.part = TS_MOE_DOWN, a.sorted.block_size = 0);

  ts_moe_args args = untouched_moe();
  int64_t rows = 0;
  assert_int_equal(ts_moe_sorted_rows(&args, &rows), TS_OK);
  assert_int_equal(rows, 48); // a block for each of the three experts
  assert_int_equal(ts_moe_sorted_rows(&args, NULL), TS_INVALID_ARGUMENT);
}

TEST(sorts_with_any_instance_and_nothing_but_ids) {
  ts_moe_args args = ts_moe_defaults();
  const ts_moe_args whole = untouched_moe();
  args.part = TS_MOE_SORT;
  args.tokens = args.topk = args.experts = 2;
  args.ids = whole.ids;
  args.ids_weights = whole.ids_weights;
  args.sorted = whole.sorted;
  assert_outcome(&args, TS_NO_DEVICE, "f16_none");
  args.instance = "i8_row";
  assert_outcome(&args, TS_NO_DEVICE, "i8_row");
  ts_context *without_moe = selecting_context(&mock_set, "gfx942");
  args.instance = NULL;
  assert_int_equal(ts_moe(without_moe, &args, NULL), TS_NOT_SERVED);
  assert_contains(ts_last_error(), "the set has no moe instance");
  ts_close(without_moe);
}

TEST(checks_types_and_scales) {
  INVALID("sizeof(ts_moe_args)", a.size = offsetof(ts_moe_args, workspace_size));
  INVALID("not dtype=f32", a.dtype = TS_F32);
  INVALID("x_type=bf16 does not go with dtype=f16", a.x_type = TS_BF16);
  INVALID("out=bf16 does not go with x in f16", a.out = TS_BF16);
  INVALID("dtype=i8 needs a scale", a.dtype = TS_I8);
  INVALID("scale=row goes only with 8-bit", a.scale = TS_SCALE_ROW);
  INVALID("input_scale goes only with 8-bit", a.input_scale.data = a.ids_weights);
  INVALID("w2.scale.data is given", a.w2.scale.data = a.ids_weights);
  INVALID("use bf16 or f16", SCALED(TS_I8, TS_SCALE_ROW), a.x_type = TS_I8);
  INVALID("w1.scale.data is null", SCALED(TS_I8, TS_SCALE_ROW), a.w1.scale.data = NULL);
  INVALID("w2.scale.batch_stride is negative", SCALED(TS_I8, TS_SCALE_ROW),
          a.w2.scale.batch_stride = -1);
  SELECTS("i8_row", SCALED(TS_I8, TS_SCALE_TENSOR), a.w1.scale.row_stride = -1);
  SELECTS("e4m3fnuz_block", SCALED(TS_FP8, TS_SCALE_BLOCK), a.x_type = TS_F16, a.out = TS_F32);
  EXPECT(TS_NOT_SERVED, "ts_convert_fp8", SCALED(TS_E4M3, TS_SCALE_BLOCK));
  EXPECT(TS_NOT_SERVED, "dtype=bf16 x_type=bf16 out=bf16 weights=dtype act=silu; the nearest",
         a.dtype = TS_BF16);
}

TEST(checks_choices) {
  // NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange)
  INVALID("part (4)", a.part = (ts_moe_part)4);
  INVALID("form (3)", a.form = (ts_moe_form)3);
  INVALID("weight_on (2)", a.weight_on = (ts_weight_on)2);
  INVALID("reduce (2)", a.reduce = (ts_reduce)2);
  // NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)
  INVALID("act 'bias' is not an activation", a.act = "bias");
  SELECTS("f16", a.act = "swiglu_clamp");
  INVALID("needs gate and up", a.act = "swiglu_clamp", a.gated = 0);
  INVALID("limit (-1) must be positive", a.limit = -1);
  INVALID("form=fused goes only with a whole layer", a.form = TS_FORM_FUSED, a.part = TS_MOE_DOWN);
  INVALID("order is not stated", a.order.name = NULL);
}

TEST(checks_operands) {
  INVALID("x.ld (63) is shorter", a.x.ld = 63);
  INVALID("intermediate.ld (39)", a.part = TS_MOE_GATE_UP, a.intermediate.ld = 39);
  INVALID("w1.expert_stride (6143) is shorter than one expert's 6144", --a.w1.expert_stride);
  INVALID("w2 overflow 2^48", a.w2.expert_stride = INT64_MAX);
  SELECTS("f16", a.experts = 1, a.w1.expert_stride = 0);
  SELECTS("f16", BIASED);
  INVALID("only w2 has a bias", BIASED, a.w1.bias = NULL);
  INVALID("w1.bias_stride (79)", BIASED, a.w1.bias_stride = 79);
  INVALID("w2.bias (", BIASED, a.w2.bias = (char *)untouched(12) + 1);
  INVALID("its length, is 0", a.expert_map = untouched(0));
  INVALID("expert_map is null", a.global_experts = 9);
  INVALID("ids_weights is null", a.ids_weights = NULL);
  INVALID("w2.data is null", a.w2.data = NULL);
  INVALID("output.data is null", a.output.data = NULL);
  INVALID("overlaps x", a.x.data = a.output.data);
  INVALID("sorted.num_valid is null", a.part = TS_MOE_GATE_UP, a.sorted.num_valid = NULL);
  EXPECT(TS_WORKSPACE_TOO_SMALL, "workspace_size is 16", a.workspace_size = 16);
}

TEST(a_call_needs_only_what_it_touches) {
  SELECTS("f16", a.part = TS_MOE_GATE_UP, a.ids = NULL, a.w2 = (ts_expert_weights){0},
          a.output = (ts_output){0});
  SELECTS("f16", BIASED, a.part = TS_MOE_DOWN, a.w1 = (ts_expert_weights){0}, a.x = (ts_input){0});
  SELECTS("f16", a.tokens = 0, a.ids = NULL, a.x.data = a.output.data = NULL, a.w1.data = NULL);
}

static problem_list list;
static failure why;

static bool reads(const char *line) {
  problem_list_free(&list);
  return problem_list_add_line(&list, line, &moe_set, &why);
}

#define SIZES "moe tokens=5 hidden=64 inter=40 experts=3 topk=2 "

TEST(writes_one_line_for_one_problem) {
  assert_true(
      reads(SIZES "x_type=bf16 out=bf16 act=SILU gated=1 limit=inf ldx=64 ldo=64 part=layer"));
  assert_string_equal(problem_line(list.items[0]), SIZES "dtype=bf16");
  const char *everything =
      SIZES "global_experts=7 dtype=i8 x_type=f16 out=f32 scale=block quantised=1 act=swiglu_clamp "
            "limit=1.5 bias=1 weight_on=input form=staged reduce=atomic split_k=2 ldx=65 ldi=41 "
            "ldo=66 expert_gap=3 scale_gap=2 offset=1 routing=stale part=parts block_size=48";
  assert_true(reads(everything));
  assert_string_equal(problem_line(list.items[0]), everything);
  const ts_moe_args args = plan_moe_args(problem_moe_call(list.items[0]), TS_MOE_DOWN);
  assert_int_equal(args.w1.expert_stride, 2 * 48 * 64 + 3);
  assert_int_equal(args.w1.scale.batch_stride, 2 * (1 + 2));
  assert_int_equal((uintptr_t)args.intermediate.data % 16, 1);
  assert_int_equal((uintptr_t)args.output.data % 16, 4);
  assert_null(problem_gemm_call(list.items[0]));
  assert_true(reads("moe tokens=5 experts=3 topk=2 part=sort"));
  problem_list_free(&list);
}

TEST(names_the_flaw_in_a_line) {
  static const char *const lines[][2] = {
      {"moe tokens=5 hidden=64 experts=3 topk=2", "moe needs the key inter"},
      {"moe tokens=16777216 experts=3 topk=2 part=sort", "below 2^24"},
      {SIZES "routing=unruted", "did you mean 'unrouted'"},
      {SIZES "m=4", "its sizes are tokens"},
      {SIZES "limit=0", "limit takes a positive number"},
      {SIZES "block_size=64", "a layer chooses its own"},
      {SIZES "ldi=64", "ldi goes only with part=parts"},
      {SIZES "ldo=63", "ldo=63 is shorter"},
      {SIZES "quantised=1", "needs an 8-bit type"},
      {SIZES "global_experts=2", "fewer than the 3 local"},
      {SIZES "part=parts form=fused", "only with a whole layer"},
      {SIZES "dtype=fp8", "needs a scale"},
      {SIZES "weights=int4 group=48", "group (48)"},
      {"flatmm m=1 n=1 k=1 gated=silu limit=3", "the activation silu has none"},
      {"gemm m=1 n=1 k=1 epilogue=swiglu_clamp", "unknown value 'swiglu_clamp'"},
  };
  for (size_t i = 0; i < sizeof lines / sizeof *lines; ++i) {
    assert_false(reads(lines[i][0]));
    assert_contains(why.message, lines[i][1]);
  }
  problem_list_free(&list);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(keeps_to_the_sorted_format),
      cmocka_unit_test(sorts_with_any_instance_and_nothing_but_ids),
      cmocka_unit_test(checks_types_and_scales),
      cmocka_unit_test(checks_choices),
      cmocka_unit_test(checks_operands),
      cmocka_unit_test(a_call_needs_only_what_it_touches),
      cmocka_unit_test(writes_one_line_for_one_problem),
      cmocka_unit_test(names_the_flaw_in_a_line),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
