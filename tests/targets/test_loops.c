// The stock instances' hot loops as clang 22 compiles them: their budgets and their order.
#include <jansson.h>

#include "tests/support/scratch.h"

// The `rank`-th hottest loop of the one stock instance that matches.
static json_t *inspect(const char *config, const char *arch, const char *glob, int rank) {
  assert_runs(
      "tilesmith build $ROOT/configs/%s.lua --arch %s --only '%s' --compiler clang-22 -o set",
      config, arch, glob);
  assert_runs("tilesmith inspect set --json --loop %d", rank);
  json_t *report = json_loads(shell_output(), 0, NULL);
  if (!report) fail_msg("not one instance: %s", shell_output());
  return report;
}

static const json_t *member(const json_t *report, const char *outer, const char *inner) {
  const json_t *value = json_object_get(json_object_get(report, outer), inner);
  if (!value) fail_msg("the report has no %s.%s", outer, inner);
  return value;
}

static json_int_t count(const json_t *counts, const char *name) {
  assert_true(json_is_integer(json_object_get(counts, name)));
  return json_integer_value(json_object_get(counts, name));
}

typedef struct budget {
  const char *config, *arch, *glob;
  double others_per_mfma;
  int rank, copies; // of the loop; accumulator copies that it may have
  bool drains;      // whether its plan waits for every load
} budget;

static void assert_within(const budget *list) {
  for (; list->glob; ++list) {
    json_t *report = inspect(list->config, list->arch, list->glob, list->rank);
    const double others = json_real_value(member(report, "loop", "others_per_mfma"));
    if (!(others > 0 && others <= list->others_per_mfma))
      fail_msg("%s: %.3f other instructions per MFMA", list->glob, others);
    assert_int_equal(count(report, "scratch_bytes"), 0);
    assert_in_range(count(member(report, "loop", "counts"), "accvgpr"), 0, list->copies);
    assert_int_equal(json_is_true(member(report, "loop", "drains_prefetch")), list->drains);
    assert_true(count(member(report, "simulated", "loop"), "lds_cycles") > 0);
    assert_int_equal(count(member(report, "simulated", "loop"), "lds_conflict_cycles"), 0);
    json_decref(report);
  }
}

// The first two budgets are Composable Kernel's figures.
TEST(gemm_loops_keep_their_budgets) {
  assert_within((const budget[]){
      {"gemm", "gfx942", "gemm_bf16_128x128x64_*a32x32x8_lockstep2_spread", 2.06, .rank = 1},
      {"gemm", "gfx942", "gemm_bf16_224x256x64_*_spread", 0.52, .rank = 1},
      {"gemm", "gfx942", "gemm_bf16_256x256x32_*_pingpong2", 0.52, .rank = 1},
      {"gemm", "gfx942", "gemm_bf16_128x128x64_*_spread_tn", 1.4, .rank = 1},
      {"gemm", "gfx950", "gemm_bf16_128x128x64_*_lockstep3_spread_direct_xcd", 2.5, .rank = 1},
      {"gemm", "gfx950", "gemm_bf16_256x256x32_*_pingpong3_direct_xcd", 1.2, .rank = 1},
      {"gemm", "gfx950", "gemm_bf16_128x128x64_*_pad", 1.5, .rank = 1},
      {0}});
}

TEST(the_fullest_tile_stays_in_registers) {
  assert_runs("tilesmith build instinct --arch gfx950 --compiler clang-22 -o set "
              "--only 'gemm_e4m3_256x256x128_*_direct_rolling_row'");
  assert_null(strstr(shell_errors(), "scratch"));
}

TEST(flatmm_loops_keep_their_budgets) {
  assert_within((const budget[]){
      {"flatmm", "gfx942", "flatmm_bf16_32x512x128_*a16x16x16_lockstep2_spread", 0.51, .rank = 1},
      {"flatmm", "gfx942", "flatmm_f16_128x128x64_*_registers_lds2", 0.6, .rank = 1},
      {0}});
}

// With 16 rows, a lane gives each matrix instruction `weights` weights that no other one takes.
TEST(four_bit_weights_expand_in_few_instructions) {
  static const struct {
    const char *arch, *dtype, *format;
    int weights;
    double most; // vector instructions a weight
  } cases[] = {
      {"gfx950", "bf16", "mxfp4", 8, 0.6}, {"gfx950", "f16", "mxfp4", 8, 0.6},
      {"gfx950", "bf16", "int4", 8, 2.2},  {"gfx942", "bf16", "mxfp4", 4, 2.5},
      {"gfx942", "f16", "int4", 4, 1.7},   {"gfx942", "bf16", "int4", 4, 3.3},
      {"gfx1100", "f16", "int4", 16, 1.7}, {"gfx1201", "bf16", "mxfp4", 8, 2.5},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    const bool is_radeon = cases[i].arch[3] == '1';
    char glob[64];
    snprintf(glob, sizeof glob, "flatmm_%s_16x%dx128_*_%s", cases[i].dtype, is_radeon ? 64 : 128,
             cases[i].format);
    json_t *report = inspect(is_radeon ? "radeon" : "flatmm", cases[i].arch, glob, 1);
    const json_t *counts = member(report, "loop", "counts");
    const double each =
        (double)count(counts, "valu") / (double)(count(counts, "mfma") * cases[i].weights);
    if (each > cases[i].most) fail_msg("%s on %s: %.2f a weight", glob, cases[i].arch, each);
    json_decref(report);
  }
}

TEST(expert_loops_keep_their_budgets) {
  const char *fused = "moe_bf16_32x512x128_*a16x16x16_lockstep2_spread_fused128x512";
  assert_within((const budget[]){
      {"moe", "gfx942", fused, 0.5, .rank = 1},
      {"moe", "gfx942", fused, 0.9, .rank = 2, .copies = 24}, // a turn's results, and f32 pairs
      // One of each matrix instruction's is a multiply-add that runs beside it.
      {"instinct", "gfx942", "moe_e4m3fnuz_64x128x128_*_b2_lds2_*_block_down256x128", 1.7,
       .rank = 1},
      // With one set of weights in registers, none can be loaded ahead.
      {"moe", "gfx942", "moe_e4m3fnuz_64x128x128_*_block_down128x128", 1.9, 1, .drains = true},
      {0}});
}

// One turn of a literal order: M is a matrix instruction, G a load of weights, and `odd` has the
// letters of the first odd slots, eight of each.
static void assert_order(const char *config, const char *glob, int rank, int slots,
                         const char *odd) {
  char expected[512], found[4096], *end = expected;
  for (int pair = 0; pair < slots / 2; ++pair) {
    end = stpcpy(end, "MGM");
    if ((size_t)pair / 8 < strlen(odd)) *end++ = odd[pair / 8];
  }
  *end = '\0';
  json_t *report = inspect(config, "gfx942", glob, rank);
  // The second loop's own reads are the C-shuffle's, which follows the slots.
  const char *kept = rank == 1 ? "MGDR" : "MGS";
  end = found;
  for (const char *c = json_string_value(member(report, "loop", "order")); *c; ++c)
    if (strchr(kept, *c)) *end++ = *c;
  *end = '\0';
  const size_t turn = strlen(expected);
  assert_true(*found && strlen(found) % turn == 0);
  for (const char *at = found; *at; at += turn)
    if (strncmp(at, expected, turn) != 0) fail_msg("%s has\n%s, not\n%s", glob, found, expected);
  json_decref(report);
}

TEST(compiled_loops_follow_literal_sequencers) {
  assert_order("flatmm", "flatmm_bf16_32x512x128_*_seq*", 1, 64, "DR");
  assert_order("flatmm", "flatmm_f16_32x256x128_*_seq*", 1, 32, "DR");
  assert_order("moe", "moe_bf16_32x512x128_*_seq*", 1, 64, "DR");
  assert_order("moe", "moe_bf16_32x512x128_*_seq*", 2, 64, "S");
  assert_order("moe", "moe_bf16_32x256x128_*_seq*", 2, 32, "S");
}

TEST(each_type_gets_its_matrix_instruction) {
  static const char *const cases[][3] = {
      {"gfx90a", "dtype = 'bf16'", "v_mfma_f32_16x16x16bf16_1k"},
      {"gfx90a", "dtype = 'i8'", "v_mfma_i32_16x16x16i8"},
      {"gfx942", "dtype = 'f16', atom = { 32, 32, 8 }", "v_mfma_f32_32x32x8_f16"},
      {"gfx942", "dtype = 'f32'", "v_mfma_f32_16x16x4_f32"},
      {"gfx942", "dtype = 'fp8'", "v_mfma_f32_16x16x32_fp8_fp8"},
      {"gfx950", "dtype = 'bf16'", "v_mfma_f32_16x16x32_bf16"},
      {"gfx950", "dtype = 'i8'", "v_mfma_i32_16x16x64_i8"},
      {"gfx950", "dtype = 'e5m2'", "v_mfma_f32_16x16x128_f8f6f4"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    assert_runs(
        "echo \"gemm { arch = '%s', %s }\" >c.lua && tilesmith build c.lua --only '*_spread' "
        "--compiler clang-22 -o set >&2 && tilesmith inspect set --no-run --listing | "
        "grep -o 'v_mfma[a-z0-9_]*' | sort -u | tr -d '\\n'",
        cases[i][0], cases[i][1]);
    assert_string_equal(shell_output(), cases[i][2]);
  }
}

// More loads in flight than the counter holds, and in the last also more LDS reads.
TEST(waits_hold_past_the_counters_ranges) {
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'fp8', tile = { 64, 16, 256 }, waves = { 1, 1 "
                    "}, loads = 'direct', stages = 2 }\n"
                    "flatmm { arch = 'gfx950', tile = { 160, 128, 256 }, schedule = 'interwave' }");
  assert_runs(
      "tilesmith build c.lua --only '*_direct' --only '*_interwave' --compiler clang-22 -o set");
  assert_runs(
      "tilesmith verify set --simulate --arch gfx942 'gemm m=1 n=8 k=1024 dtype=fp8 split_k=1'");
  assert_runs("tilesmith verify set --simulate --arch gfx950 'flatmm m=1 n=8 k=1024 split_k=1'");
}

// Buffer accesses in a loop over the lanes, which clang adds when a scalar operand is in a VGPR.
#define COUNT_LANE_LOOPS(object)                                                                   \
  "llvm-objdump-22 -d " object " | grep -A1 'buffer_[ls]' | sed -n '/s_xor_b64 exec/p' | wc -l"

TEST(older_compilers_need_no_loop_over_the_lanes) {
  put_file("k.hip", "#include \"cdna.h\"\n"
                    "TS_KERNEL(64, 1) k(char *p) {\n"
                    "  const ts_descriptor w = ts_descriptor_at(p, true);\n"
                    "  ts_store(w, 0, ts_load<unsigned>(w, 4, p[ts_thread()]));\n}\n");
  const char *compile = "clang-22 -x hip --offload-arch=gfx942 --cuda-device-only -nogpulib -O3 -w "
                        "--no-gpu-bundle-output -nogpuinc -Iset/include -c k.hip -o k.o";
  assert_runs("tilesmith generate moe --arch gfx942 --only 'moe_bf16_32x256x128_*_seq*' -o set");
  assert_prints("1\n", "%s && " COUNT_LANE_LOOPS("k.o"), compile);
  assert_prints("0\n", "%s -D__clang_major__=17 && " COUNT_LANE_LOOPS("k.o"), compile);

  assert_runs("command -v clang-19 || true");
  if (!*shell_output()) skip();
  assert_runs("cd set && sh find-compiler.sh gfx942 hip clang-19 && ninja kernels");
  assert_prints("0\n", COUNT_LANE_LOOPS("set/gfx942/*.hsaco"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(gemm_loops_keep_their_budgets),
      in_scratch(the_fullest_tile_stays_in_registers),
      in_scratch(flatmm_loops_keep_their_budgets),
      in_scratch(four_bit_weights_expand_in_few_instructions),
      in_scratch(expert_loops_keep_their_budgets),
      in_scratch(compiled_loops_follow_literal_sequencers),
      in_scratch(each_type_gets_its_matrix_instruction),
      in_scratch(waits_hold_past_the_counters_ranges),
      in_scratch(older_compilers_need_no_loop_over_the_lanes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
