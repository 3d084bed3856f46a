// tilesmith-aiter, on checkouts of our own making.
#include "tests/support/scratch.h"
#include "tools/aiter/calibration/timed_rows.h"

#define AITER "$(dirname $TILESMITH)/tilesmith-aiter "
#define GEMM "_ZN5aiter4gemmE"
#define GEMM_FOLDER "c/hsa/gfx942/bf16gemm/"
#define GEMM_MANIFEST "knl_name,co_name,tileM,tileN,splitK\n"
#define GEMM_TIMES "gfx,cu_num,M,N,K,splitK,us,kernelName\n"
#define EXPERTS_TIMES "cu_num,token,model_dim,inter_dim,expert,topk,ksplit,us1,kernelName1,us"
#define TIMES "c/aiter/configs/times.csv"
#define README "c/op_tests/cpp/mha/README.md"
#define RATES                                                                                      \
  "Some words, and a table:\n| a | b |\n\n"                                                        \
  "| batch | q_nheads | kv_nheads | seqlen_q | seqlen_kv | hdim | causal | FWD(TFLOPS) | | BWD | " \
  "|\n"                                                                                            \
  "|---|---|---|---|---|---|---|---|---|---|---|\n| | | | | | | | MI300X | MI355X | MI300X | "     \
  "MI355X |\n"
#define PREFILL_MANIFEST "dtype,hdim_q,hdim_v,mask,mode,bf16_cvt,ts_qo,ts_kv,knl_name,co_name\n"

static void compile_gemm(const char *flaw) {
  put_file(GEMM_FOLDER "gemm.csv", GEMM_MANIFEST GEMM ",gemm.co,16,16,0\n");
  assert_runs("clang-22 -x hip --offload-arch=gfx942 --cuda-device-only --no-gpu-bundle-output "
              "-nogpulib -nogpuinc -O2 -DFLAW=%s -c $ROOT/tests/aiter/gemm.hip -o " GEMM_FOLDER
              "gemm.co",
              flaw);
}

static void describe_kernels(void) {
  put_file(GEMM_FOLDER "gemm.csv", GEMM_MANIFEST GEMM ",gemm.co,16,16,0\n");
  put_file("c/hsa/gfx950/fp8gemm_blockscale/m.csv",
           "tile_m,tile_n,splitK,knl_name,co_name\n32,128,1,_ZN5aiter5blockE,b.co\n");
  put_file("c/hsa/gfx950/fmoe/silu/fmoe_bf16_blockscaleFp8_g1u1_silu.csv",
           "knl_name,co_name,tg_num_perCU,ps,subGU_m,subGU_n\n_ZN5aiter5fusedE,f.co,2,1,32,128\n");
  put_file("c/hsa/gfx950/fmoe_2stages/fmoe_stage1_bf16_pertokenFp8_g1u1.csv",
           "tile_m,tile_n,knl_name,co_name\n16,64,_ZN5aiter5firstE,s.co\n");
  put_file("c/hsa/gfx942/fmha_v3_fwd/m.csv", PREFILL_MANIFEST
           "bf16,128,128,2,0,0,256,32,even,e.co\nbf16,128,128,2,0,1,256,32,away,a.co\n");
  put_file("c/hsa/gfx950/fmha_v3_fwd/m.csv", PREFILL_MANIFEST
           "bf16,128,128,0,0,0,256,64,full,f.co\nbf16,128,128,2,0,0,256,64,causal,c.co\n");
  put_file(README, RATES);
}

TEST(a_right_kernel_passes_the_check) {
  compile_gemm("NO_FLAW");
  assert_runs(AITER "check c");
  assert_contains(shell_output(), "ok gfx942/bf16gemm/gemm.co: error 0.1");
  assert_prints("1 1 1 1\n", AITER "check c gemm.co | awk '/^all/ { print $2, $3, $4, $5 }'");
  assert_refused("no such kernel", AITER "check c fmoe");
}

TEST(a_wrong_kernel_fails_it) {
  static const char *const flaws[][2] = {{"SHORT_K", "wrong result"},
                                         {"ONE_ELEMENT", "element 647 is"},
                                         {"NOT_WRITTEN", "element 647 is nan"},
                                         {"UNKNOWN_OPCODE", "unknown opcode v_cubeid_f32"}};
  for (size_t i = 0; i < sizeof flaws / sizeof *flaws; ++i) {
    compile_gemm(flaws[i][0]);
    assert_status(1, AITER "check c");
    assert_contains(shell_output(), flaws[i][1]);
    assert_contains(shell_errors(), "1 of 1 kernels failed");
  }
}

TEST(a_broken_rule_is_reported_and_then_waived) {
  compile_gemm("STRAY_READ");
  assert_runs(AITER "check c");
  assert_contains(shell_output(), "\n  global read out of bounds: ");
  assert_contains(shell_output(), "1 with \"global read out of bounds\"");
}

TEST(load_counts_files_and_unknown_instructions) {
  compile_gemm("UNKNOWN_OPCODE");
  put_file("c/hsa/gfx950/text.co",
           "not a code object, though it is as long as the header of one is");
  assert_status(1, AITER "load c");
  assert_contains(shell_output(), "gfx950/text.co does not load: ");
  assert_contains(shell_output(), "unknown opcode v_cubeid_f32: 1, such as `v_cubeid_f32 ");
  assert_contains(shell_errors(), "1 of 2 code objects do not load");
  assert_prints("1 1 1\n", AITER "load c gemm | awk '/^all/ { print $2, $3, $4 }'");
}

TEST(rows_have_their_device_kernel_problem_and_time) {
  describe_kernels();
  put_file(TIMES, GEMM_TIMES "gfx950,256,40,256,512,2,7.5,_ZN5aiter5blockE\n"
                             "gfx950,256,1,1,1,0,3,another_library\n");
  put_file("c/aiter/configs/deeper/experts.csv",
           EXPERTS_TIMES "\n256,8,512,256,4,2,0,0,_ZN5aiter5fusedE,20\n"
                         "256,8,512,256,4,2,0,11,_ZN5aiter5firstE,30\n");
  put_file(README, RATES "| 1 | 10 | 2 | 1000 | 1000 | 128 | 1 | 256 | 512 | 1 | 1 |\n");
#define CAUSAL ",batch=1 heads=10 kv_heads=2 q_len=1000 kv_len=1000 dim=128 mask=causal,"
#define LAYER ",tokens=8 hidden=512 inter=256 experts=4 topk=2,"
  assert_prints("gfx942,304,attention,away" CAUSAL "10.0000\n"
                "gfx950,256,attention,causal" CAUSAL "5.0000\n"
                "gfx950,256,gemm_block,_ZN5aiter5blockE,m=40 n=256 k=512 split_k=2,7.5000\n"
                "gfx950,256,moe,_ZN5aiter5firstE" LAYER "11.0000\n"
                "gfx950,256,moe,_ZN5aiter5fusedE" LAYER "20.0000\n",
                AITER "rows c | grep -v '^#'");
}

TEST(doubtful_rows_are_left_out_and_counted) {
  describe_kernels();
  put_file(TIMES, GEMM_TIMES "gfx942,80,1,16,64,1,0," GEMM "\n"
                             "gfx942,80,1,17,64,1,5," GEMM "\ngfx950,256,1,16,64,1,5," GEMM "\n"
                             "gfx942,80,2,16,64,1,6," GEMM "\ngfx942,80,2,16,64,1,6," GEMM "\n"
                             "gfx942,80,2,16,64,1,6.5," GEMM "\ngfx942,304,3,16,64,1,6," GEMM "\n"
                             "gfx942,80,3,16,64,1,7," GEMM "\ngfx942,80,4,16,64,1,7," GEMM "\n"
                             "gfx942,80,1,16384,16384,1,101," GEMM "\n"
                             "gfx942,80,1,16384,16384,1,102," GEMM "\n");
  // One token reaches two experts of 3 x 4096 x 4096 bytes, which take 12.6 us.
  put_file("c/aiter/configs/old.csv",
           EXPERTS_TIMES "\n256,1,4096,4096,64,2,0,0,_ZN5aiter5fusedE,12\n"
                         "256,1,4096,4096,64,2,0,0,_ZN5aiter5fusedE,13\n"
                         "256,8,512,256,4,2,1,11,_ZN5aiter5firstE,30\n");
  put_file("c/aiter/configs/new.csv",
           EXPERTS_TIMES ",flat\n256,8,512,256,4,2,0,0,_ZN5aiter5fusedE,20,0\n");
  timed_rows rows;
  failure why;
  assert_true(read_timed_rows("c", &rows, &why));
  const size_t omitted[OMISSION_COUNT] = {[OMITTED_UNTIMED] = 1,   [OMITTED_REFUSED] = 2,
                                          [OMITTED_COMPOSITE] = 2, [OMITTED_DUPLICATE] = 1,
                                          [OMITTED_COPIED] = 2,    [OMITTED_TOO_FAST] = 2};
  for (int cause = 0; cause < OMISSION_COUNT; ++cause)
    assert_int_equal(rows.omitted[cause], omitted[cause]);
  assert_int_equal(rows.count, 5);
  assert_int_equal(rows.items[4].filled_bytes, 2 * 4096);
  timed_rows_free(&rows);
}

TEST(a_row_is_launched_at_its_size) {
  describe_kernels();
  compile_gemm("NO_FLAW");
  put_file(TIMES, GEMM_TIMES "gfx942,80,33,64,64,1,5," GEMM
                             "\ngfx950,256,1,128,128,1,5,_ZN5aiter5blockE\n");
  timed_rows rows;
  failure why;
  ts_sim_statistics counted;
  assert_true(read_timed_rows("c", &rows, &why));
  ts_sim_take_statistics(&counted);
  assert_true(launch_timed_row(&rows.items[0], &why));
  ts_sim_take_statistics(&counted);
  assert_int_equal(counted.workgroups, 3 * 4);
  assert_int_equal(counted.global_bytes_written, 33 * 64 * 2);
  assert_false(launch_timed_row(&rows.items[1], &why));
  assert_contains(why.message, "cannot read c/hsa/gfx950/fp8gemm_blockscale/b.co");
  timed_rows_free(&rows);
}

TEST(tokens_are_sorted_by_expert_in_whole_blocks) {
  describe_kernels();
  kernel_list kernels;
  failure why;
  assert_true(read_kernel_list("c", &kernels, &why));
  call c = {.kernel = kernel_named(&kernels, "gfx950", "_ZN5aiter5fusedE"), .compute_units = 5};
  const experts_shape shape = {.tokens = 2, .hidden = 256, .inter = 384, .experts = 4, .topk = 2};
  const experts_tensors tensors = experts_call(&c, &shape, (const int32_t[]){3, 1, 1, 0}, false);
  const uint32_t padding = 2 << 24 | 2, *entries = tensors.entries;
  assert_memory_equal(entries, ((uint32_t[]){1 << 24 | 1, padding}), 8);
  assert_memory_equal(entries + 32, ((uint32_t[]){1 << 24, 1, padding}), 12);
  assert_memory_equal(entries + 64, ((uint32_t[]){0, padding}), 8);
  assert_memory_equal((void *)(uintptr_t)c.arguments[3][0], ((int32_t[]){96, 2}), 8);
  assert_memory_equal((void *)(uintptr_t)c.arguments[11][0], ((int32_t[]){0, 1, 3}), 12);
  assert_int_equal(c.grid[0], 10);
  assert_int_equal(c.arguments[26][0], 9); // whole sets of three slices
  call_free(&c);
  kernel_list_free(&kernels);
}

#define BLOCK_TIMES "c/aiter/configs/a8w8_blockscale_tuned_gemm"
#define SAMPLE_HEADING "arch,compute_units,group,problem,us"
#define BLOCK_LINE(m) "gfx950,256,gemm_block,gemm m=" #m " n=128 k=128 dtype=fp8 scale=block,"

TEST(a_sample_has_the_best_times_that_are_not_doubtful) {
  describe_kernels();
  put_file(BLOCK_TIMES ".csv",
           "libtype," GEMM_TIMES "ck,gfx950,256,1,128,128,0,5,a\nck,gfx950,256,2,128,128,0,6,a\n"
           "ck,gfx950,256,3,128,128,0,7,copied\nck,gfx950,256,4,128,128,0,7,copied\n"
           "ck,gfx950,256,5,128,128,0,0,untimed\nck,gfx950,256,6,16384,16384,0,33,too_fast\n"
           "ck,gfx942,80,7,128,128,0,8,small_card\nck,gfx1250,256,8,128,128,0,9,other_card\n");
  put_file(BLOCK_TIMES "_b.csv", "libtype," GEMM_TIMES "triton,gfx950,256,2,128,128,0,5,a\n");
  put_file("c/aiter/configs/e.csv",
           EXPERTS_TIMES ",kernelName2,dtype,q_dtype_a,q_dtype_w,q_type\n"
                         "256,8,512,256,4,2,0,11,_ZN5aiter5firstE,30,moe_ck2stages,torch.bfloat16,"
                         "torch.float8_e4m3fn,torch.float8_e4m3fn,QuantType.per_1x128\n");
  assert_prints(
      SAMPLE_HEADING ",source,winner,winner_predicted_us\n"    //
      BLOCK_LINE(1) "5.0,a8w8_blockscale_tuned_gemm.csv,ck,\n" //
      BLOCK_LINE(
          2) "5.0,a8w8_blockscale_tuned_gemm_b.csv,triton,\n"
             "gfx950,256,moe_fp8,moe tokens=8 hidden=512 inter=256 experts=4 topk=2 dtype=fp8 "
             "scale=block quantised=1,30.0,e.csv,assembly+ck,\n",
      AITER "sample c 1 | tee s.csv");
  assert_runs("cut -d, -f1-5 s.csv >short.csv && " AITER "look-up c short.csv | cmp - s.csv");
  put_file("short.csv", SAMPLE_HEADING "\n" BLOCK_LINE(3) "7\n");
  assert_status(1, AITER "look-up c short.csv");
  assert_contains(shell_errors(), "short.csv:2: no time of gemm m=3 ");
}

TEST(a_seed_draws_lines_from_few_some_and_many_tokens) {
  describe_kernels();
  put_file(BLOCK_TIMES ".csv", GEMM_TIMES);
  assert_runs("for m in $(seq 60) $(seq 100 120) 2000; do echo gfx950,256,$m,128,128,0,$m,a; done "
              ">>" BLOCK_TIMES ".csv");
  assert_prints("3 2 1\n", AITER "sample c 1 6 | tee one | awk -F, 'NR > 1 { "
                                 "++n[($5 > 64) + ($5 > 1024)] } END { print n[0], n[1], n[2] }'");
  assert_runs(AITER "sample c 1 6 | cmp - one && ! " AITER "sample c 2 6 | cmp -s - one");
  assert_refused("SEED is a whole number from 0 up, not 'x'", AITER "sample c x");
  assert_refused("LINES is a whole number from 1 up", AITER "sample c 1 0");
  assert_refused("sample takes CHECKOUT SEED [LINES]", AITER "sample c");
}

TEST(an_assembly_winner_is_predicted) {
  describe_kernels();
  compile_gemm("NO_FLAW");
  put_file(TIMES, GEMM_TIMES "gfx942,304,33,64,64,1,5," GEMM "\n");
  assert_runs(AITER "sample c 1 | grep -E ',5.0,times.csv,assembly,[0-9]+[.][0-9]$'");
}

#define LAYER_LINE "gfx942,304,moe_bf16,moe tokens=3 hidden=256 inter=64 experts=4 topk=2,9"

TEST(a_comparison_counts_the_products_of_a_layer) {
  put_file("c.lua", "moe { arch = 'gfx942', tile = { 16, 64, 64 } }\n");
  assert_runs("tilesmith generate c.lua --only '*_spread*' -o set && ninja -C set kernels");
  assert_runs("tilesmith predict set moe tokens=3 hidden=256 inter=64 experts=4 topk=2 | awk '"
              "/^  (main|finish|down) / { us += $2 } END { print \"{\\\"us\\\": \" us \"}\" }'");
  const double products = figure("us");
  put_file("s.csv", SAMPLE_HEADING "\n" LAYER_LINE "\n" BLOCK_LINE(1) "5\n");
  assert_runs(AITER "compare s.csv set | tee plain");
  assert_contains(shell_errors(), "no set has gfx950, so its lines are left out");
  assert_float_equal(figure("predicted_us"), products, 0.16);
  assert_true(figure("whole_predicted_us") > products + 1);
  assert_runs("$ROOT/tools/bench-report plain | grep '`gfx942 moe_bf16` | [0-9]'");
  assert_runs("head -n 2 s.csv | sed 's/,/;/g; 2s/$/,0/; s/$/\\r/; 1s/_u/ U/; 1i # Times' "
              ">saved.csv && " AITER "compare saved.csv set | cmp - plain");

  put_file("s.csv", SAMPLE_HEADING "\ngfx942,304,g,gemm m=1 n=1 k=1,5\n" LAYER_LINE "\n");
  assert_status(1, AITER "compare s.csv set");
  assert_contains(shell_errors(), "s.csv:2: not predicted: ");
  assert_true(figure("whole_predicted_us") > 0);
  assert_refused("both set and ./set have gfx942", AITER "compare s.csv set ./set");
  static const char *const samples[][2] = {
      {"M,N,K\n1,2,3", "s.csv has no heading with compute_units"},
      {"arch,compute_units,group,problem\n", "s.csv has no column us"},
      {SAMPLE_HEADING, "s.csv has no line under its heading"},
      {SAMPLE_HEADING "\n" BLOCK_LINE(1) "5", "set has none of the architectures of s.csv"},
      {SAMPLE_HEADING "\n" BLOCK_LINE(1) "0", "s.csv:2: a time must be above 0"},
      {SAMPLE_HEADING "\n" BLOCK_LINE(1), "s.csv:2: it has no us"},
      {SAMPLE_HEADING "\n" BLOCK_LINE(x) "5", "s.csv:2: "},
      {SAMPLE_HEADING "\ngfx942,228,g,gemm m=1 n=1 k=1,5", "not calibrated for gfx942 with 228"}};
  for (size_t i = 0; i < sizeof samples / sizeof *samples; ++i) {
    put_file("s.csv", samples[i][0]);
    assert_refused(samples[i][1], AITER "compare s.csv set");
  }
}

TEST(bad_input_is_refused_with_its_cause) {
  assert_refused("Usage: tilesmith-aiter COMMAND OPERAND", AITER "check");
  assert_refused("unknown command 'chek'", AITER "chek c");
  assert_refused("c is not a checkout of AITER", AITER "load c");
  describe_kernels();
  assert_refused("c has no such code object", AITER "load c");
  assert_refused("c/aiter/configs has no CSV file", AITER "rows c");
  static const char *const tables[][2] = {
      {GEMM_TIMES "gfx942,80,1,16,64,1,fast," GEMM,
       "times.csv:2: us is 'fast', which is not a number"},
      {GEMM_TIMES "\ngfx942,80,-1,16,64,1,5," GEMM,
       "times.csv:3: M is '-1', but must be a whole number"},
      {GEMM_TIMES "gfx942,80,1,16,64,1,5,5," GEMM,
       "times.csv:2: it has 9 cells, and the heading 8"},
      {GEMM_TIMES "gfx942,80,1,16,64,1,5,\"" GEMM, "times.csv:2: a cell's quotes do not match"},
      {"cu_num;us;kernelName\n80;5;" GEMM, "times.csv has no heading with cu_num between commas"},
      {"cu_num,kernelName\n80," GEMM, "the table has no column us"},
      {"cu_num,us,kernel\n80,5," GEMM, "times.csv has no column kernelName"},
      {EXPERTS_TIMES "\n256,8,512,256,4,5,0,0,_ZN5aiter5fusedE,20", "topk is '5'"}};
  for (size_t i = 0; i < sizeof tables / sizeof *tables; ++i) {
    put_file(TIMES, tables[i][0]);
    assert_refused(tables[i][1], AITER "rows c");
  }
  put_file(TIMES, GEMM_TIMES);
  put_file(README, "No table.\n");
  assert_refused("README.md has no heading with FWD(TFLOPS)", AITER "rows c");
  put_file(GEMM_FOLDER "gemm.csv", GEMM_MANIFEST GEMM ",gemm.co,0,16,0\n");
  assert_refused("gemm.csv:2: tileM is '0'", AITER "check c");
}

int main(void) {
  const struct CMUnitTest tests[] = {in_scratch(a_right_kernel_passes_the_check),
                                     in_scratch(a_wrong_kernel_fails_it),
                                     in_scratch(a_broken_rule_is_reported_and_then_waived),
                                     in_scratch(load_counts_files_and_unknown_instructions),
                                     in_scratch(rows_have_their_device_kernel_problem_and_time),
                                     in_scratch(doubtful_rows_are_left_out_and_counted),
                                     in_scratch(a_row_is_launched_at_its_size),
                                     in_scratch(tokens_are_sorted_by_expert_in_whole_blocks),
                                     in_scratch(a_sample_has_the_best_times_that_are_not_doubtful),
                                     in_scratch(a_seed_draws_lines_from_few_some_and_many_tokens),
                                     in_scratch(an_assembly_winner_is_predicted),
                                     in_scratch(a_comparison_counts_the_products_of_a_layer),
                                     in_scratch(bad_input_is_refused_with_its_cause)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
