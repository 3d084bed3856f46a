// A bad argument is a status and a message, and launches nothing.
#include <math.h>

#include "runtime/core/status.h"
#include "runtime/ops/gemm/gemm.h"
#include "tests/support/mock_set.h"
#include "tests/support/unit.h"

static void assert_outcome(const ts_gemm_args *args, ts_status status, const char *message) {
  mock_driver *mock = mock_reset(MOCK_HIP);
  ts_context *context = mock_open(MOCK_HIP);
  ts_status got = ts_gemm(context, args, NULL);
  ts_close(context);
  if (got != status) fail_msg("%s: %s", ts_status_name(got), got ? ts_last_error() : message);
  if (status == TS_OK) return;
  assert_contains(ts_last_error(), message);
  assert_int_equal(mock->launch_count, 0);
}

// The arguments after the message change `x`, a valid 32x64x128 product.
#define EXPECT(status, message, ...)                                                               \
  do {                                                                                             \
    ts_gemm_args x = untouched_gemm(32, 64, 128);                                                  \
    __VA_ARGS__;                                                                                   \
    assert_outcome(&x, status, message);                                                           \
  } while (0)
#define INVALID(message, ...) EXPECT(TS_INVALID_ARGUMENT, message, __VA_ARGS__)
#define VALID(...) EXPECT(TS_OK, "", __VA_ARGS__)

#define SPARE ((char *)untouched(4))

TEST(refuses_null_pointers) {
  INVALID("a.data is null", x.a.data = NULL);
  INVALID("b.data is null", x.b.data = NULL);
  INVALID("e.data is null", x.e.data = NULL);
  INVALID("d[1].data is null", x.epilogue = "bias+bias", x.d[0].data = SPARE);
  assert_outcome(NULL, TS_INVALID_ARGUMENT, "ts_gemm_args pointer is null");
  ts_gemm_args args = untouched_gemm(1, 1, 1);
  assert_int_equal(ts_gemm(NULL, &args, NULL), TS_INVALID_ARGUMENT);
  assert_contains(ts_last_error(), "context is null");
}

TEST(takes_sizes_of_zero_without_their_pointers) {
  VALID(x.m = 0, x.a.data = x.b.data = x.e.data = NULL);
  VALID(x.n = 0, x.b.data = x.e.data = NULL);
  VALID(x.batch = 0, x.e.data = NULL);
  VALID(x.k = 0, x.a = x.b = (ts_input){0});
}

TEST(refuses_bad_sizes) {
  INVALID("m is negative (-1)", x.m = -1);
  INVALID("batch is negative", x.batch = -2);
  INVALID("split_k is negative", x.split_k = -1);
  INVALID("k (9223372036854775807) overflows", x.k = INT64_MAX);
  INVALID("of a overflow", x.a.ld = INT64_MAX / 8);
  INVALID("of b overflow", x.batch = 3, x.b.batch_stride = INT64_MAX / 2);
  INVALID("of e overflow", x.k = 0, x.m = x.n = x.e.ld = INT64_C(1) << 32);
  VALID(x.a.ld = INT64_C(1) << 40);
  VALID(x.split_k = INT64_C(1) << 48);
}

TEST(refuses_bad_strides) {
  INVALID("a.ld (127) is shorter than a row of 128", x.a.ld = 127);
  INVALID("a.ld (31) is shorter than a row of 32", x.layout = TS_TT, x.a.ld = 31);
  INVALID("b.ld (63) is shorter than a row of 64", x.layout = TS_NN, x.b.ld = 63);
  INVALID("d[0].ld (0) is shorter", x.epilogue = "add", x.d[0].data = SPARE);
  INVALID("e.ld is negative", x.e.ld = -64);
  INVALID("b.batch_stride is negative", x.b.batch_stride = -1);
  VALID(x.m = 1, x.a.ld = x.e.ld = 0);
  VALID(x.batch = 2, x.a.batch_stride = 0);
}

TEST(keeps_the_batches_of_e_apart) {
  INVALID("batches of E overlap", x.batch = 2, x.e.batch_stride = 32 * 64 - 1);
  INVALID("batches of E overlap", x.batch = 2, x.m = 1, x.e.batch_stride = 0);
  INVALID("batches of E overlap", x.batch = 3, x.e.batch_stride = 64, x.e.ld = 191);
  INVALID("batches of E overlap", x.batch = 3, x.e.batch_stride = 63, x.e.ld = 192);
  VALID(x.batch = 3, x.e.batch_stride = 64, x.e.ld = 192);
  VALID(x.batch = 2, x.e.ld = 70, x.e.batch_stride = 31 * 70 + 64);
}

TEST(refuses_a_pointer_inside_an_element) {
  INVALID("not aligned to its 2-byte elements", x.a.data = SPARE + 1);
  INVALID("not aligned to its 4-byte elements", x.out = TS_F32, x.e.data = SPARE + 2);
  VALID(x.dtype = TS_I8, x.a.data = SPARE + 1);
}

TEST(lets_only_a_like_d_be_e) {
  VALID(x.epilogue = "add", x.d[0] = (ts_input){x.e.data, 64, 0});
  INVALID("strides or element size differ", x.epilogue = "add",
          x.d[0] = (ts_input){x.e.data, 72, 0});
  INVALID("overlaps d[0]", x.epilogue = "bias", x.d[0].data = x.e.data);
  INVALID("overlaps a", x.a.data = x.e.data);
}

TEST(checks_the_workspace) {
  const size_t needed = sizeof(float) * 2 * 32 * 64;
  VALID(x.split_k = 2, x.workspace_size = needed);
  VALID(x.split_k = 1, x.workspace = NULL, x.workspace_size = 0);
  EXPECT(TS_WORKSPACE_TOO_SMALL, "needs 16384 bytes", x.split_k = 2, x.workspace_size = needed - 1);
  EXPECT(TS_WORKSPACE_TOO_SMALL, "workspace is null", x.split_k = 2, x.workspace = NULL);
  INVALID("not aligned to 16 bytes", x.split_k = 2, x.workspace = SPARE + 8);
}

// NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange)
TEST(refuses_bad_enumerators_and_type_pairs) {
  INVALID("dtype (99)", x.dtype = (ts_type)99);
  INVALID("out (-1)", x.out = (ts_type)-1);
  INVALID("layout (4)", x.layout = (ts_layout)4);
  INVALID("reduce (2)", x.reduce = (ts_reduce)2);
  INVALID("dtype cannot be i32", x.dtype = TS_I32);
  INVALID("out=f16 does not go with dtype=bf16: use bf16 or f32", x.out = TS_F16);
  INVALID("out=bf16 does not go with dtype=f32", x.dtype = TS_F32, x.out = TS_BF16);
  INVALID("out=i32 does not go", x.out = TS_I32);
  INVALID("out=i8 does not go", x.dtype = x.out = TS_I8);
  VALID(x.dtype = TS_I8, x.out = TS_F16);
}
// NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)

TEST(refuses_bad_names) {
  INVALID("'gel' is not a built-in step", x.epilogue = "bias+gel");
  INVALID("'' is not a built-in step", x.epilogue = "relu+");
  INVALID("'halve' is not defined", x.epilogue = "halve");
  INVALID("b_op 'swish' is not an element operation", x.b_op = "swish");
  INVALID("more than 4 D tensors", x.epilogue = "bias+add+mul+bilinear+add");
  INVALID("more than 8 steps", x.epilogue = "relu+relu+relu+relu+relu+relu+relu+relu+relu");
  VALID(x.epilogue =
            "gelu_tanh+gelu_tanh+gelu_tanh+gelu_tanh+gelu_tanh+gelu_tanh+gelu_tanh+gelu_tanh");
  INVALID("and bilinear, not mul", x.reduce = TS_REDUCE_ATOMIC, x.epilogue = "bias+mul");
  INVALID("and bilinear, not swish", x.reduce = TS_REDUCE_ATOMIC, x.epilogue = "swish");
}

TEST(refuses_what_the_epilogue_cannot_honour) {
  INVALID("beta (2) has nothing to multiply in epilogue=none", x.beta = 2);
  VALID(x.alpha = 2, x.beta = 0);
  INVALID("alpha is 0", x.alpha = x.beta = 0);
  VALID(x.alpha = 0, x.epilogue = "bilinear", x.d[0] = (ts_input){SPARE, 64, 0});
  INVALID("alpha (inf) is not finite", x.alpha = INFINITY);
  INVALID("beta (nan) is not finite", x.beta = NAN);
  INVALID("d[0].data is given, but epilogue=relu takes 0", x.epilogue = "relu",
          x.d[0].data = SPARE);
}

TEST(takes_a_newer_struct_only_while_its_new_members_are_zero) {
  INVALID("set it to sizeof(ts_gemm_args)", x.size = 0);
  INVALID("set it to sizeof(ts_gemm_args)", x.size = offsetof(ts_gemm_args, x_type) - 8);
  INVALID("set it to sizeof(ts_gemm_args)", x.size = SIZE_MAX);
  struct {
    ts_gemm_args known;
    int64_t added;
  } newer = {untouched_gemm(8, 8, 8), 0};
  newer.known.size = sizeof newer;
  assert_outcome(&newer.known, TS_OK, "");
  newer.added = 1;
  assert_outcome(&newer.known, TS_INVALID_ARGUMENT, "newer than this runtime");
}

TEST(zeroes_the_members_that_an_older_struct_lacks) {
  const size_t older[] = {2 * sizeof(size_t), 5}, expected[] = {3 * sizeof(size_t), 5, 0};
  size_t ours[] = {7, 7, 7};
  assert_int_equal(ts_read_struct("older", older, sizeof older, ours, sizeof ours), TS_OK);
  assert_memory_equal(ours, expected, sizeof ours);
}

TEST(describes_the_problem_without_what_it_never_uses) {
  ts_gemm_args args = untouched_gemm(5, 6, 8);
  args.dtype = TS_I8;
  args.epilogue = "bias+relu+add";
  args.d[0] = (ts_input){SPARE + 4, 77, 99};
  args.d[1] = (ts_input){SPARE, 12, 99};
  ts_gemm_problem problem;
  assert_int_equal(ts_gemm_check(&mock_set, &args, &problem), TS_OK);
  assert_int_equal(problem.out, TS_BF16);
  assert_int_equal(problem.chain, TS_STEP_BIAS | TS_STEP_RELU << 4 | TS_STEP_ADD << 8);
  assert_int_equal(problem.d_count, 2);
  const ts_gemm_operand expected[] = {{1, 6, 0, 0, 2, 4}, {5, 6, 12, 0, 2, 8}};
  assert_memory_equal(problem.d, expected, sizeof expected);
  assert_string_equal(problem.a_op, "none");
}

TEST(tells_what_ds_an_epilogue_takes) {
  ts_context *context = selecting_context(&mock_set, "gfx942");
  ts_gemm_args args = ts_gemm_defaults();
  args.epilogue = "swish";
  int count;
  ts_type types[TS_MAX_D];
  ts_d_shape shapes[TS_MAX_D];
  assert_int_equal(ts_gemm_d_inputs(context, &args, &count, types, shapes), TS_OK);
  assert_int_equal(count, 3);
  const ts_type expected_types[] = {TS_F32, TS_F32, TS_BF16};
  const ts_d_shape expected_shapes[] = {TS_D_ROW, TS_D_COLUMN, TS_D_FULL};
  assert_memory_equal(types, expected_types, sizeof expected_types);
  assert_memory_equal(shapes, expected_shapes, sizeof expected_shapes);
  ts_close(context);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(refuses_null_pointers),
      cmocka_unit_test(takes_sizes_of_zero_without_their_pointers),
      cmocka_unit_test(refuses_bad_sizes),
      cmocka_unit_test(refuses_bad_strides),
      cmocka_unit_test(keeps_the_batches_of_e_apart),
      cmocka_unit_test(refuses_a_pointer_inside_an_element),
      cmocka_unit_test(lets_only_a_like_d_be_e),
      cmocka_unit_test(checks_the_workspace),
      cmocka_unit_test(refuses_bad_enumerators_and_type_pairs),
      cmocka_unit_test(refuses_bad_names),
      cmocka_unit_test(refuses_what_the_epilogue_cannot_honour),
      cmocka_unit_test(takes_a_newer_struct_only_while_its_new_members_are_zero),
      cmocka_unit_test(zeroes_the_members_that_an_older_struct_lacks),
      cmocka_unit_test(describes_the_problem_without_what_it_never_uses),
      cmocka_unit_test(tells_what_ds_an_epilogue_takes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
