// Shape tables and BLAS logs.
#include <ctype.h>
#include <stdlib.h>

#include "gen/base/text.h"
#include "gen/ops/gemm/problem.h"
#include "tests/support/imported.h"
#include "tools/harness/numbers.h"

#define NAMED(name, text, ...) import_text(name, text, (deployment){.tp = 1, __VA_ARGS__})
#define READ(text, ...) NAMED("f", text, __VA_ARGS__)
#define FIXTURE(name, ...) READ(input_fixture(name, NULL, NULL), __VA_ARGS__)
#define ONE_SHAPE "M,N,K\n1,16,32\n"

static uint64_t draw(uint64_t *seed, uint64_t range) {
  *seed = mix_bits(*seed, 1);
  return (*seed >> 16) % range;
}

TEST(reads_tables_of_products_and_experts) {
  assert_string_equal(FIXTURE("products.csv")->lines,
                      "gemm m=1 n=1536 k=4096 dtype=bf16\n"
                      "gemm m=24 n=320 k=2048 dtype=f16 out=f32 epilogue=bias\n"
                      "flatmm m=48 n=576 k=1024 dtype=e4m3fnuz out=f16 scale=tensor\n");
  assert_string_equal(
      FIXTURE("experts.csv")->lines,
      "moe tokens=3 hidden=512 inter=128 experts=9 topk=2 dtype=bf16\n"
      "moe tokens=5 hidden=512 inter=192 experts=9 topk=2 dtype=i8 x_type=f16 scale=row act=gelu "
      "gated=0 weight_on=input\n"
      "moe tokens=7 hidden=512 inter=256 experts=17 topk=3 dtype=e4m3 scale=block\n"
      "moe tokens=9 hidden=512 inter=64 experts=4 topk=4 dtype=bf16 weights=mxfp4 "
      "act=swiglu_clamp\n");
  assert_contains(READ("token,model_dim,inter_dim,expert,topk,dtype,q_dtype_w,outdtype\n"
                       "1,64,64,4,2,fp16,fp8,fp32")
                      ->lines,
                  "x_type=f16 out=f32");
  assert_string_equal(READ("k,b,n,m\n1,2,3,4\nM,N,K\n5,6,7\n5,6,7.0")->lines,
                      "gemm m=4 n=3 k=1 batch=2 dtype=bf16\ngemm m=5 n=6 k=7 dtype=bf16\n");
}

TEST(says_what_it_assumes) {
  assert_contains(READ("rocblas-bench -f gemm -r f32_r -m 8 -n 8 -k 8", .packed = true)->remarks,
                  "do not act on BLAS logs");
  const imported *got = NAMED("bf16/a8w8_blockscale_bpreshuffle.csv", ONE_SHAPE);
  assert_string_equal(got->lines, "flatmm m=1 n=16 k=32 dtype=fp8 scale=block\n");
  assert_contains(got->remarks, "assumed dtype=fp8 from 'blockscale'");
  assert_contains(NAMED("a8w8.csv", ONE_SHAPE)->lines, "dtype=i8 scale=row");
  assert_contains(NAMED("a8w8.csv", ONE_SHAPE, .dtype = "f16")->lines, "dtype=f16\n");
  assert_contains(NAMED("fp8/shapes.csv", ONE_SHAPE)->remarks, "assumed dtype=bf16");
  assert_contains(READ(ONE_SHAPE "1,16,32")->remarks, "1 row gives the same");
  assert_contains(READ("M,N,K,layout\n1,2,3,nn")->remarks, "'layout' is ignored");
  assert_contains(READ("M,N,K\n")->remarks, "no rows");
  got = FIXTURE("experts.csv", .dtype = "fp8");
  assert_contains(got->lines, "dtype=fp8 scale=block");
  assert_contains(got->remarks, "rows that name i8 keep it");
}

static const imported *experts_of(const char *act_and_types) {
  char *text = new_string("token,model_dim,inter_dim,expert,topk,dtype,act_type,q_dtype_a,q_dtype_"
                          "w,q_type\n1,64,96,4,2,bf16,%s",
                          act_and_types);
  const imported *got = READ(text);
  free(text);
  return got;
}

TEST(reads_mx_types_and_narrow_weights) {
  static const char *const names[][2] = {
      {"a4w4_blockscale.csv", "flatmm m=1 n=16 k=32 dtype=mxfp4\n"},
      {"a8w4.csv", "flatmm m=1 n=16 k=32 dtype=mxfp8 weights=mxfp4\n"},
      {"mxfp8.csv", "flatmm m=1 n=16 k=32 dtype=mxfp8\n"},
      {"blockscale_mxscale.csv", "gemm m=1 n=16 k=32 dtype=fp8 scale=block scale_type=e8m0\n"}};
  for (size_t i = 0; i < sizeof names / sizeof *names; ++i)
    assert_string_equal(NAMED(names[i][0], ONE_SHAPE)->lines, names[i][1]);
  static const char *const rows[][2] = {
      {"Silu,torch.float4_e2m1fn_x2,torch.float4_e2m1fn_x2,per_1x32", " dtype=mxfp4\n"},
      {"Situv2,float8_e4m3fn,fp4x2,per_1x32", " dtype=mxfp8 weights=mxfp4 act=situ\n"},
      {"Silu,float8_e4m3fn,float8_e4m3fn,per_1x32", " dtype=mxfp8\n"},
      {"Silu,bf16,float8_e4m3fn,per_1x32", " dtype=bf16 weights=mxfp8\n"},
      {"Silu,bf16,torch.int4,per_1x32", " dtype=bf16 weights=int4 group=32\n"},
      {"Silu,bf16,float8_e4m3fn,per_1x128", " dtype=bf16 weights=fp8 scale=block\n"}};
  for (size_t i = 0; i < sizeof rows / sizeof *rows; ++i)
    assert_contains(experts_of(rows[i][0])->lines, rows[i][1]);
  assert_contains(experts_of("Silu,e4m3fnuz,e4m3fnuz,per_1x32")->remarks, "every 32, not e4m3fnuz");
  assert_contains(experts_of("Silu,fp4x2,fp8,per_1x32")->remarks, "mxfp4 inputs by mxfp8 weights");
  assert_contains(READ("token,model_dim,inter_dim,expert,topk\n1,64,64,4,-1")->remarks,
                  "stands for any");
  assert_contains(READ(ONE_SHAPE, .dtype = "mxfp8", .weights = "mxfp4")->lines,
                  " dtype=mxfp8 weights=mxfp4\n");
  assert_contains(READ(ONE_SHAPE, .weights = "i8")->lines, " dtype=bf16 weights=i8 scale=row\n");
  assert_contains(NAMED("a4w4.csv", "M,N,K\n1,16,48")->remarks, "do not divide a row of 48");
}

TEST(reports_each_bad_row_with_its_line) {
  const imported *got = READ("M,N,K,dtype,note\n"
                             "1,2\n"
                             "1,024,2,3,bf16,\"two\nlines\"\n"
                             "4.096,2,3,bf16\n"
                             "#N/A,2,3,bf16\n"
                             "4.1E+03,2,3,bf16\n"
                             "99999999999999999999,2,3,bf16\n"
                             "\"1,2,3,bf16\n"
                             "1,2,3,torch.float64\n"
                             "1,2,3,int32\n"
                             "# 1,2,3,bf16\n"
                             "Total,8,9,bf16\n"
                             "\"4,096\",2.048000e+03,3,bf16\n");
  assert_string_equal(got->lines, "gemm m=4096 n=2048 k=3 dtype=bf16\n");
  assert_string_equal(problem_origin(got->list.items[0]), "f:14");
  assert_contains(got->remarks, "f:2: the row has no value for K\nf:3: the row has 6 cells");
  assert_contains(got->remarks, "f:5: M takes a whole number in plain digits, not '4.096'");
  assert_contains(got->remarks, "f:9: a cell's quotes do not match");
  assert_contains(got->remarks, "f:10: no operator has dtype torch.float64");
  assert_contains(got->remarks, "line 12 is a comment, and no shape\nf: line 13 is a total");
  assert_int_equal(got->report.malformed, 7);
  assert_int_equal(got->report.unserved, 2);
  assert_contains(READ(input_fixture("experts.csv", "torch.int8,Q", "torch.int4,Q"))->remarks,
                  "f:3: no operator multiplies i8 inputs by int4 weights");
}

TEST(names_the_cause_of_a_bad_file) {
  assert_import_fails(2, "f:2: the header lacks the column K", READ("Shapes\nM,N\n1,2"));
  assert_import_fails(2, "the column M twice", READ("M,N,K,m\n1,2,3,4"));
  assert_import_fails(2, "column-major", READ("transA,M,N,K\nN,1,2,3"));
  assert_import_fails(2, "ROCBLAS_LAYER=2", READ("- { rocblas_function: \"rocblas_sgemm\" }"));
  assert_import_fails(2, "holds no problem lines, model config", READ("1,2,3\n"));
  assert_import_fails(2, "did you mean 'gemm'", READ("gem m=1 n=1 k=1"));
  assert_contains(READ("# of hipblaslt-bench -m 1\n" ONE_SHAPE)->lines, "m=1 n=16 k=32");
}

TEST(refuses_what_is_past_the_limits) {
  buffer text = {0};
  buffer_printf(&text, "M,N,K\n");
  for (int i = 0; i <= MAX_INPUT_ROWS; ++i)
    buffer_append(&text, "x\n", 2);
  assert_import_fails(2, "more than 200000", READ(text.data));
  text.size = 0;
  for (int i = 0; i < 100000; ++i)
    buffer_append(&text, "{\"a\":", 5);
  assert_import_fails(2, "depth", READ(text.data));
  text.size = 0;
  buffer_printf(&text, "rocblas-bench");
  for (int i = 0; i < 129; ++i)
    buffer_printf(&text, " -v");
  assert_contains(READ(text.data)->remarks, "more than 128 options");
  buffer_free(&text);
}

TEST(reads_bench_logs) {
  const imported *got = FIXTURE("bench.log");
  assert_string_equal(got->lines,
                      "gemm m=7 n=40 k=24 dtype=f32 layout=tn lda=8 ldb=48 lde=44 "
                      "epilogue=bilinear alpha=2 beta=0.5 in_place=1\n"
                      "gemm m=6 n=5 k=7 batch=3 dtype=bf16 stride_a=50 stride_b=0 stride_e=32\n"
                      "gemm m=3 n=96 k=64 dtype=e4m3fnuz out=f16 scale=row "
                      "epilogue=bias+gelu_tanh\n");
  assert_string_equal(problem_origin(got->list.items[2]), "f:5");
  assert_contains(got->remarks, "commented out: 1\nf: lines without a command: 1, from line 1");
#define LT "hipblaslt-bench -m 8 -n 8 -k 8 "
  assert_string_equal(READ(LT "--betai 0.0\n  --transA T --solution_index -21 -r bf16_r")->lines,
                      "gemm m=8 n=8 k=8 dtype=bf16\n");
  got = READ("hipblaslt-bench -m 8 -n 1E+00 -k 8 -r bf16_r --bias_vector --bias_type f16_r");
  assert_string_equal(got->lines, "gemm m=1 n=8 k=8 dtype=bf16 layout=nn epilogue=bias\n");
  assert_contains(got->remarks, "a bias in f16 is converted to bf16");
  got = READ("rocblas-bench -f trsm -m 1\n" LT "-r f64_r\n" LT "--a_type f8_r --b_type bf8_r\n" //
             LT "--amaxD\n" LT "--scaleA 3\n" LT "--bias_vector --bias_type i8_r\n"             //
             LT "--lda 4\n" LT "--activation_type clamp\nhipblaslt-bench -m 8 -n 8\n"           //
             LT "--transA X\n" LT "--novel 1\n");
  assert_int_equal(got->report.unserved, 8);
  assert_int_equal(got->report.malformed, 2);
  assert_contains(got->remarks, "f:9: the command lacks -k");
  assert_contains(got->remarks, "'novel' is ignored");
  assert_string_equal(got->lines, "gemm m=8 n=8 k=8 dtype=f16 layout=nn\n");
}

#define SCALED "hipblaslt-bench -m 32 -n 8 -k 64 --transA T --d_type bf16_r "
#define MX SCALED "--scaleA 3 --scaleB 3 "

TEST(reads_the_scales_of_a_log) {
  assert_string_equal(
      READ(SCALED "-r f8_r --scaleA 2 --scaleB 1\n" SCALED "-r f8_r --scaleA 1 --scaleB 2\n" MX
                  "-r f4_r --lda 80 --ldb 96\n" MX "--a_type f4_r --b_type f8_r --ldb 96")
          ->lines,
      "gemm m=8 n=32 k=64 dtype=fp8 scale=row one_scale=a\n"
      "gemm m=8 n=32 k=64 dtype=fp8 scale=row one_scale=b\n"
      "flatmm m=8 n=32 k=64 dtype=mxfp4 lda=48\n"
      "flatmm m=8 n=32 k=64 dtype=mxfp8 weights=mxfp4 lda=96\n");
  assert_contains(READ(MX "-r f4_r --transB T")->remarks, "need --transA T and --transB N");
  assert_contains(READ(MX "-r bf8_r")->remarks, "have block scales, not e5m2");
  assert_contains(READ(MX "-r f4_r --ldb 65")->remarks, "is odd");
  assert_contains(READ(SCALED "-r f4_r")->remarks, "needs block scales");
}

// Where BLAS has the element of op(X) in row r and column c.
static int64_t column_major(bool transposed, int64_t ld, int64_t r, int64_t c) {
  return transposed ? c + r * ld : r + c * ld;
}

// Each term of their D[i, j] must lie where our E[j, i] finds it.
TEST(turns_column_major_into_the_same_addresses) {
  for (uint64_t round = 0; round < 200; ++round) {
    uint64_t seed = round;
    int64_t v[9];
    for (int i = 0; i < 9; ++i)
      v[i] = (int64_t)draw(&seed, 20) + (i < 3 ? 0 : i < 6 ? 21 : 41);
    const int64_t i = v[0], j = v[1], l = v[2], m = v[3], n = v[4], k = v[5];
    const bool ta = round & 1, tb = round & 2;
    char *line =
        new_string("rocblas-bench -f gemm_ex -r h -m %ld -n %ld -k %ld --lda %ld --ldb %ld "
                   "--ldd %ld --transposeA %c --transposeB %c",
                   m, n, k, v[6], v[7], v[8], "NT"[ta], "NT"[tb]);
    const imported *got = READ(line);
    free(line);
    assert_int_equal(got->list.count, 1);
    const ts_gemm_args *ours = &problem_gemm_call(got->list.items[0])->args;
    const bool a_is_km = ours->layout == TS_TN || ours->layout == TS_TT;
    const bool b_is_kn = ours->layout == TS_NN || ours->layout == TS_TN;
    assert_true(ours->m == n && ours->n == m && ours->k == k);
    assert_int_equal(a_is_km ? l * ours->a.ld + j : j * ours->a.ld + l,
                     column_major(tb, v[7], l, j));
    assert_int_equal(b_is_kn ? l * ours->b.ld + i : i * ours->b.ld + l,
                     column_major(ta, v[6], i, l));
    assert_int_equal(j * ours->e.ld + i, column_major(false, v[8], i, j));
  }
}

static void dress_cells(const char *clean, uint64_t *seed, buffer *text) {
  static const char *const titles[] = {"", "Shapes (M, N, K) of the model\n\n", "sep=;\n",
                                       "M N K\n"};
  const char delimiter = ",;\t|"[draw(seed, 4)];
  const char *quote = draw(seed, 2) ? "\"" : "", *gap = draw(seed, 2) ? " " : "";
  buffer_printf(text, "%s", titles[draw(seed, 4)]);
  for (const char *at = clean; *at; ++at) {
    const int length = (int)strcspn(at, ",\n");
    buffer_printf(text, "%s%s%.*s%s%s", gap, quote, length, at, quote, gap);
    at += length;
    buffer_printf(text, "%c", *at == ',' ? delimiter : '\n');
    if (*at == '\n' && !draw(seed, 3)) buffer_printf(text, "%c%c\n\n", delimiter, delimiter);
  }
}

static void dress_bytes(const char *text, uint64_t *seed, buffer *bytes) {
  static const struct {
    const char *mark;
    size_t width, place;
  } encodings[] = {{"", 1, 0}, {"\xef\xbb\xbf", 1, 0}, {"\xff\xfe", 2, 0}, {"\xfe\xff", 2, 1}};
  const size_t e = draw(seed, 4), letters = draw(seed, 3);
  const char *ending = (const char *[]){"\n", "\r\n", "\r"}[draw(seed, 3)];
  buffer_printf(bytes, "%s", encodings[e].mark);
  for (; *text; ++text) {
    const char one[] = {(char)(letters == 2 ? toupper(*text)
                               : letters    ? tolower(*text)
                                            : *text),
                        0};
    for (const char *c = *text == '\n' ? ending : one; *c; ++c) {
      char unit[2] = {0};
      unit[encodings[e].place] = *c;
      buffer_append(bytes, unit, encodings[e].width);
    }
  }
}

TEST(gives_the_same_however_a_file_was_saved) {
  static const char *const names[] = {"products.csv", "experts.csv", "bench.log", "latent.json"};
  const deployment deployed = {.max_tokens = 1};
  for (uint64_t round = 0; round < 1200; ++round) {
    if (round % 4 == 3 && round > 200) continue; // a model starts a process
    uint64_t seed = round;
    const char *name = names[round % 4], *clean = input_fixture(name, NULL, NULL);
    char *expected = new_string("%s", import_text("f", clean, deployed)->lines);
    buffer text = {0}, bytes = {0};
    if (strstr(name, ".csv")) dress_cells(clean, &seed, &text);
    dress_bytes(text.size ? text.data : clean, &seed, &bytes);
    const imported *got = import_sized("f", bytes.data, bytes.size, deployed);
    if (strcmp(got->lines, expected) != 0 || got->report.malformed || got->report.unserved)
      fail_msg("round %d:\n%s%s", (int)round, got->lines, got->remarks);
    buffer_free(&text);
    buffer_free(&bytes);
    free(expected);
  }
}

// Whatever befalls one row, it gives a problem or a remark, and the others stay as they are.
TEST(never_drops_a_damaged_row) {
  static const char damage[] = "0123456789,;\"'.-e #\t\xff";
  for (uint64_t round = 0; round < 5000; ++round) {
    uint64_t seed = round;
    char text[] = "M,N,K,dtype\n1,2,3,f16\n400,500,600,bf16\n7,8,9,f16\n";
    char *row = strstr(text, "400");
    for (uint64_t hit = 0; hit <= round % 3; ++hit)
      row[draw(&seed, 16)] = damage[draw(&seed, sizeof damage - 1)];
    const imported *got = READ(text);
    assert_contains(got->lines, "gemm m=1 n=2 k=3 dtype=f16\n");
    assert_contains(got->lines, "gemm m=7 n=8 k=9 dtype=f16\n");
    assert_int_equal(got->list.count + got->report.count, 3);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reads_tables_of_products_and_experts),
      cmocka_unit_test(says_what_it_assumes),
      cmocka_unit_test(reads_mx_types_and_narrow_weights),
      cmocka_unit_test(reports_each_bad_row_with_its_line),
      cmocka_unit_test(names_the_cause_of_a_bad_file),
      cmocka_unit_test(refuses_what_is_past_the_limits),
      cmocka_unit_test(reads_bench_logs),
      cmocka_unit_test(reads_the_scales_of_a_log),
      cmocka_unit_test(turns_column_major_into_the_same_addresses),
      cmocka_unit_test(gives_the_same_however_a_file_was_saved),
      cmocka_unit_test(never_drops_a_damaged_row),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
