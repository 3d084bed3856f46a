// The checks of flatmm's arguments, of scales and of fp8 types, in calls and in problem lines.
#include "gen/ops/gemm/problem.h"
#include "tests/support/mock_set.h"
#include "tests/support/quantised_set.h"
#include "tests/support/unit.h"

static ts_flatmm_args untouched_flatmm(void) {
  ts_flatmm_args args = ts_flatmm_defaults();
  args.m = 8;
  args.n = 40;
  args.k = 200;
  args.order = (ts_weight_order){"shuffle16x16", 1};
  args.a = (ts_input){untouched(0), args.k, 0};
  args.b.data = untouched(1);
  args.e = (ts_output){untouched(2), args.n, args.m * args.n};
  args.split_k = 1;
  return args;
}

static mock_driver *mock;

static void assert_outcome(const ts_flatmm_args *args, ts_status status, const char *message) {
  mock = mock_reset(MOCK_HIP);
  ts_context *context;
  const ts_options options = {.size = sizeof options, .library = MOCK_HIP};
  assert_int_equal(ts_open(&quantised_set, &options, &context), TS_OK);
  ts_status got = ts_flatmm(context, args, NULL);
  ts_close(context);
  if (got != status) fail_msg("%s: %s", ts_status_name(got), got ? ts_last_error() : message);
  assert_int_equal(mock->launch_count, status == TS_OK);
  assert_contains(status == TS_OK ? mock->launches[0].kernel : ts_last_error(), message);
}

// The arguments after the message change `x`, a valid 8x40x200 product in bf16.
#define EXPECT(status, message, ...)                                                               \
  do {                                                                                             \
    ts_flatmm_args x = untouched_flatmm();                                                         \
    __VA_ARGS__;                                                                                   \
    assert_outcome(&x, status, message);                                                           \
  } while (0)
#define INVALID(message, ...) EXPECT(TS_INVALID_ARGUMENT, message, __VA_ARGS__)
#define LAUNCHES(kernel, ...) EXPECT(TS_OK, kernel, __VA_ARGS__)
#define INT4 x.weights = TS_WEIGHTS_INT4, x.order.name = "nibbles16x32"
#define SCALED(type, how)                                                                          \
  x.dtype = (type), x.scale = (how), x.a_scale.data = untouched(3), x.b_scale.data = untouched(4)

TEST(demands_the_right_order) {
  INVALID("order is not stated", x.order = ts_flatmm_defaults().order);
  INVALID("order is rows version 1, but weights=dtype takes shuffle16x16", x.order.name = "rows");
  INVALID("version 0, but", x.order.version = 0);
  INVALID("weights=int4 takes nibbles16x32 version 1", x.weights = TS_WEIGHTS_INT4);
  ts_context *context = selecting_context(&quantised_set, "sm_90");
  ts_weight_order order;
  assert_int_equal(ts_weight_order_for(context, TS_WEIGHTS_MXFP4, &order), TS_OK);
  assert_string_equal(order.name, "nibbles16x32");
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
  assert_int_equal(ts_weight_order_for(context, (ts_weights)9, &order), TS_INVALID_ARGUMENT);
  ts_close(context);
}

TEST(checks_the_weights) {
  INVALID("sizeof(ts_flatmm_args)", x.size = offsetof(ts_flatmm_args, limit) - 8);
  INVALID("not dtype=f32", x.dtype = TS_F32);
  INVALID("b.data is null", x.b.data = NULL);
  INVALID("b.data (", x.b.data = (char *)untouched(1) + 1);
  INVALID("ld (200) is shorter than k padded to 224", x.b.ld = 200);
  INVALID("b.batch_stride is negative", x.b.batch_stride = -1);
  INVALID("no row stride", INT4, x.b.ld = 224);
  LAUNCHES("bf16_dtype", x.b.data = (char *)untouched(1) + 2, x.b.ld = 225);
  assert_int_equal(mock->launches[0].args.b.row_stride, 16 * 225 * 2);
  LAUNCHES("bf16_int4", INT4, x.group = 64);
  assert_int_equal(mock->launches[0].args.group_shift, 6);
  LAUNCHES("bf16_int4", INT4, x.group = 200);
  assert_int_equal(mock->launches[0].args.group_shift, 62);
}

TEST(checks_the_gate) {
  INVALID("gated 'bias' is not an activation", x.gated = "bias");
  INVALID("reduce=atomic does not go with gated", x.gated = "silu", x.reduce = TS_REDUCE_ATOMIC);
  INVALID("out=i32 does not go with gated", x.gated = "relu", x.dtype = TS_I8, x.out = TS_I32);
  EXPECT(TS_NOT_SERVED, "weights=dtype gated=silu", x.gated = "silu");
  LAUNCHES("f16_dtype_none_any", x.gated = "gelu", x.dtype = TS_F16);
}

TEST(checks_the_scales) {
  INVALID("only with 8-bit inputs", SCALED(TS_BF16, TS_SCALE_ROW));
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
  INVALID("scale (4) is not", SCALED(TS_I8, (ts_scale)4));
  INVALID("a_scale.data is given, but", SCALED(TS_FP8, TS_SCALE_NONE));
  INVALID("out=i32 does not go with scale=row", SCALED(TS_I8, TS_SCALE_ROW), x.out = TS_I32);
  INVALID("use bf16, f16 or f32", x.dtype = TS_FP8, x.out = TS_I32);
  INVALID("b_scale.data is null", SCALED(TS_FP8, TS_SCALE_TENSOR), x.b_scale.data = NULL);
  INVALID("not aligned to 4", SCALED(TS_FP8, TS_SCALE_ROW), x.a_scale.data = (void *)2);
  INVALID("b_scale.row_stride is negative", SCALED(TS_FP8, TS_SCALE_ROW),
          x.b_scale.row_stride = -1);
  INVALID("a_scale.k_stride (", SCALED(TS_I8, TS_SCALE_BLOCK), x.a_scale.k_stride = INT64_MAX);
  LAUNCHES("e4m3fnuz_dtype_any", SCALED(TS_FP8, TS_SCALE_ROW), x.a_scale.k_stride = -1);
  LAUNCHES("i8_dtype_block", SCALED(TS_I8, TS_SCALE_BLOCK), x.b_scale.row_stride = -1);
  assert_int_equal(mock->launches[0].args.b_scale.row_stride, 0);
}

TEST(keeps_scales_out_of_the_cache_key) {
  ts_flatmm_args x = untouched_flatmm();
  ts_gemm_problem first, second;
  SCALED(TS_I8, TS_SCALE_BLOCK);
  assert_int_equal(ts_flatmm_check(NULL, &x, &first), TS_OK);
  x.a_scale = (ts_scales){(float *)untouched(3) + 1, 7, 9, 11};
  assert_int_equal(ts_flatmm_check(NULL, &x, &second), TS_OK);
  assert_memory_equal(&first, &second, sizeof first);
}

static const char *selected(const char *arch, ts_type dtype) {
  ts_context *context = selecting_context(&quantised_set, arch);
  ts_gemm_args args = untouched_gemm(8, 8, 8);
  args.dtype = dtype;
  args.scale = TS_SCALE_BLOCK;
  ts_selection selection = {.size = sizeof selection};
  ts_status status = ts_gemm_select(context, &args, &selection);
  ts_close(context);
  assert_true(status == TS_OK || status == TS_NOT_SERVED);
  return status == TS_OK ? selection.instance : ts_last_error();
}

TEST(resolves_fp8_by_the_architecture) {
  assert_string_equal(selected("gfx942", TS_FP8), "e4m3fnuz_plain_block_none");
  assert_string_equal(selected("sm_90", TS_FP8), "e4m3_plain_block_none");
  assert_contains(selected("gfx90a", TS_FP8), "gfx90a has no 8-bit floats");
  assert_contains(selected("gfx942", TS_E5M2), "ts_convert_fp8 turns the values into e5m2fnuz");
  assert_contains(selected("sm_90", TS_E4M3FNUZ), "sm_90 has no e4m3fnuz");
}

static problem_list list;

// The canonical line, or why there is none.
static const char *read_line(const char *line) {
  static failure why;
  problem_list_free(&list);
  return problem_list_add_line(&list, line, &mock_set, &why) ? problem_line(list.items[0])
                                                             : why.message;
}

#define FLAT "flatmm m=4 n=20 k=200 "

TEST(writes_one_line_for_one_problem) {
  assert_string_equal(read_line(FLAT "ldb=224 stride_b=7168 weights=dtype gated=none"),
                      FLAT "dtype=bf16");
  assert_string_equal(read_line(FLAT "group=128 weights=INT4"), FLAT "dtype=bf16 weights=int4");
  assert_string_equal(read_line(FLAT "dtype=fp8 out=bf16"), FLAT "dtype=fp8");
  const char *everything = FLAT "batch=2 dtype=fp8 out=f16 gated=silu ldb=230 stride_b=0 "
                                "scale=block scale_order=rows scale_gap=3 a_op=halve epilogue=bias";
  assert_string_equal(read_line(everything), everything);
}

static void assert_scale_strides(const ts_scales *scales, int64_t row, int64_t k, int64_t batch) {
  const ts_scales expected = {scales->data, row, k, batch};
  assert_memory_equal(scales, &expected, sizeof expected);
}

TEST(lays_out_block_scales_in_either_order) {
  read_line("flatmm m=5 n=129 k=300 dtype=i8 scale=block gated=relu");
  assert_scale_strides(&problem_gemm_call(list.items[0])->args.b_scale, 3, 1, 12);
  read_line("gemm m=5 n=129 k=300 dtype=i8 scale=block scale_order=rows scale_gap=2");
  assert_scale_strides(&problem_gemm_call(list.items[0])->args.a_scale, 1, 7, 21);
}

TEST(names_what_is_wrong_in_a_line) {
  assert_contains(read_line(FLAT "b_op=halve"), "weights never pass through an element operation");
  assert_contains(read_line(FLAT "layout=nt"), "flatmm has no key layout");
  assert_contains(read_line(FLAT "gated=sliu"), "did you mean 'silu'?");
  assert_contains(read_line(FLAT "ldb=200"), "ldb=200 is shorter than a row of 224");
  assert_contains(read_line(FLAT "weights=int4 ldb=224"), "4-bit weights have no ldb");
  assert_contains(read_line(FLAT "batch=2 stride_b=100"), "stride_b must be 0, or at least");
  assert_contains(read_line(FLAT "dtype=i8 scale=row scale_order=rows"), "only with scale=block");
  assert_contains(read_line(FLAT "scale_gap=1"), "scale_gap needs a scale");
  assert_contains(read_line(FLAT "values=codes"), "needs fp8 inputs or narrow weights");
  assert_contains(read_line(FLAT "dtype=fp8 batch=2 values=codes"), "takes no batch");
  assert_contains(read_line("gemm m=1 n=1 k=1 gated=silu"), "gemm has no key gated");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(demands_the_right_order),
      cmocka_unit_test(checks_the_weights),
      cmocka_unit_test(checks_the_gate),
      cmocka_unit_test(checks_the_scales),
      cmocka_unit_test(keeps_scales_out_of_the_cache_key),
      cmocka_unit_test(resolves_fp8_by_the_architecture),
      cmocka_unit_test(writes_one_line_for_one_problem),
      cmocka_unit_test(lays_out_block_scales_in_either_order),
      cmocka_unit_test(names_what_is_wrong_in_a_line),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
