// The formats that a checkpoint's quantisation gives its matrices and its cache.
#include <stdlib.h>

#include "tests/support/imported.h"

// `keys` are JSON with single quotes, and go into the fixture in place of `from`.
static const imported *edited(const char *name, const char *from, const char *keys,
                              deployment asked) {
  char *json = new_string("%s", keys);
  for (char *c = json; *c; ++c)
    if (*c == '\'') *c = '"';
  asked.max_tokens = 1;
  const imported *got = import_text(name, input_fixture(name, from, json), asked);
  free(json);
  return got;
}

static const imported *quantised_by(const char *keys, deployment asked) {
  char *section = new_string("'quantization_config': {%s}, 'vocab_size'", keys);
  const imported *got = edited("dense.json", "\"vocab_size\"", section, asked);
  free(section);
  return got;
}

#define DENSE(keys, ...)                                                                           \
  edited("dense.json", "\"vocab_size\"", keys ", 'vocab_size'", (deployment){__VA_ARGS__})
#define QUANTISED(keys, ...) quantised_by(keys, (deployment){__VA_ARGS__})
#define EXPERTS_AS(keys, ...)                                                                      \
  edited("latent.json", "\"quant_method\": \"fp8\", \"weight_block_size\": [128, 128]", keys,      \
         (deployment){__VA_ARGS__})
#define EXPERTS(keys) EXPERTS_AS(keys, 0)

#define DOWN "\ndown projection: gemm m=1 n=384 k=1056 dtype="
#define PACKED_DOWN "\ndown projection: flatmm m=1 n=384 k=1056 dtype=f16 weights="
#define GROUP(weights, inputs)                                                                     \
  "'quant_method': 'compressed-tensors', 'config_groups': {'g': {'targets': ['Linear'], "          \
  "'weights': " weights ", 'input_activations': " inputs "}}"
#define INT4 GROUP("{'num_bits': 4, 'type': 'int', 'strategy': 'group', 'group_size': 32}", "null")
#define INT8 GROUP("{'num_bits': 8, 'type': 'int', 'strategy': 'channel'}", "{'num_bits': 8}")
#define QUARK                                                                                      \
  "'quant_method': 'quark', 'global_quant_config': {'weight': {'dtype': 'fp8_e4m3', "              \
  "'qscheme': 'per_channel'}, 'input_tensors': {'dtype': 'fp8_e4m3'}}"

#define FP8 "'quant_method': 'fp8'"
#define BLOCKS FP8 ", 'weight_block_size': [128, 128]"
#define DESC_ACT "'quant_method': 'gptq', 'group_size': 32, 'desc_act': true"
#define FLOATS(bits, keys) "{'type': 'float', 'num_bits': " #bits ", " keys "}"
#define MXFP4 FLOATS(4, "'group_size': 32")
#define MXFP8 FLOATS(8, "'group_size': 32, 'scale_dtype': 'torch.uint8'")
#define NVFP4 FLOATS(4, "'strategy': 'tensor_group', 'group_size': 16, 'dynamic': 'local'")
#define BY(strategy, dynamic) FLOATS(8, "'strategy': '" strategy "', 'dynamic': " #dynamic)
#define QUARK_OF(weight, inputs)                                                                   \
  "'quant_method': 'quark', 'global_quant_config': {'weight': " weight                             \
  ", 'input_tensors': " inputs "}"
#define SPEC(dtype, qscheme, keys) "{'dtype': '" dtype "', 'qscheme': 'per_" qscheme "'" keys "}"
#define QUARK_MX(dtype)                                                                            \
  SPEC(dtype, "group", ", 'group_size': 32, 'scale_format': 'e8m0', 'is_dynamic': true")
#define QUARK_FP8 SPEC("fp8_e4m3", "tensor", "")
#define GEMM(types) DOWN types "\n"
#define FLATMM(types) "\ndown projection: flatmm m=1 n=384 k=1056 dtype=" types "\n"

static void assert_unserved(const imported *got, const char *part) {
  assert_true(got->ok);
  assert_int_not_equal(got->report.unserved, 0);
  assert_contains(got->remarks, part);
}

typedef struct format_case {
  const char *keys, *line;
  const char *remark; // NULL for none
} format_case;

static void assert_cases(const format_case *cases, deployment asked) {
  for (const format_case *c = cases; c->keys; ++c) {
    const imported *got = quantised_by(c->keys, asked);
    if (!got->ok || got->report.unserved || !strstr(got->lines, c->line) ||
        (c->remark ? !strstr(got->remarks, c->remark) : *got->remarks))
      fail_msg("%s lacks%s%s%s", c->keys, c->line, got->lines, got->remarks);
  }
}

// clang-format off
TEST(reads_eight_bits_and_how_the_inputs_are_scaled) {
  static const format_case cases[] = {
      {FP8, GEMM("fp8 x_type=f16 scale=row one_scale=b"), NULL},
      {FP8, "n=2112 k=384 dtype=fp8 x_type=f16 scale=row\n", NULL},
      {FP8 ", 'activation_scheme': 'static'", GEMM("fp8 x_type=f16 scale=tensor"), "one scale"},
      {BLOCKS ", 'fmt': 'float8_e4m3fn'", GEMM("fp8 x_type=f16 scale=block"), NULL},
      {BLOCKS ", 'scale_fmt': 'ue8m0'", GEMM("fp8 x_type=f16 scale=block"), "scales are f32"},
      {BLOCKS ", 'activation_scheme': 'static'", GEMM("fp8 x_type=f16 scale=block"),
       "with a scale for each 128 instead"},
      {"'quant_method': 'fbgemm_fp8'", GEMM("fp8 x_type=f16 scale=row"), NULL},
      {"'quant_algo': 'FP8'", GEMM("fp8 x_type=f16 scale=tensor"), "one scale"},
      {"'quant_algo': 'FP8_PB_WO'", GEMM("fp8 x_type=f16 scale=block"), NULL},
      {"'quant_algo': 'W8A8_SQ_PER_CHANNEL'", GEMM("i8 x_type=f16 scale=row one_scale=a"),
       "pre_quant_scale"},
      {"'quant_algo': 'W8A16'", FLATMM("f16 weights=i8 scale=row"), NULL},
      {INT8, GEMM("i8 x_type=f16 scale=row one_scale=a"), NULL},
      {GROUP(BY("channel", false), BY("token", true)), GEMM("fp8 x_type=f16 scale=row"), NULL},
      {GROUP(BY("tensor", false), BY("tensor", true)), GEMM("fp8 x_type=f16 scale=row one_scale=b"),
       "with a scale for each token instead"},
      {GROUP(BY("tensor", false), "null"), FLATMM("f16 weights=fp8 scale=row"), NULL},
      {GROUP(FLOATS(8, "'strategy': 'block', 'block_structure': '128x128'"), "null"),
       FLATMM("f16 weights=fp8 scale=block"), NULL},
      {GROUP("{'strategy': 'channel'}", "{'symmetric': false}"), FLATMM("f16 weights=i8 scale=row"),
       "zero points, but its i8 weights run with 16-bit inputs"},
      {QUARK, GEMM("fp8 x_type=f16 scale=row one_scale=a"), NULL},
      {QUARK_OF(SPEC("fp8_e4m3", "channel", ", 'ch_axis': 0"),
                SPEC("fp8_e4m3", "channel", ", 'ch_axis': 1, 'is_dynamic': true")),
       GEMM("fp8 x_type=f16 scale=row"), NULL},
      {"'quant_method': 'gptq', 'bits': 8, 'group_size': -1", FLATMM("f16 weights=i8 scale=row"),
       NULL},
      {0}};
  assert_cases(cases, (deployment){0});
  assert_contains(DENSE("'compression_config': {" INT8 "}", 0)->lines, DOWN "i8 ");
  assert_contains(EXPERTS(QUARK)->lines, "topk=3 dtype=fp8 scale=row\n");
  assert_contains(EXPERTS(QUARK)->remarks, "static input scales are unused");
}

TEST(reads_int4_with_its_zero_points_and_order) {
  static const format_case cases[] = {
      {"'quant_method': 'gptq'", FLATMM("f16 weights=int4"), NULL},
      {"'quant_method': 'gptq', 'sym': false", FLATMM("f16 weights=int4 zeros=1"), NULL},
      {DESC_ACT, FLATMM("f16 weights=int4 act_order=1 group=32"), NULL},
      {DESC_ACT ", 'static_groups': true", FLATMM("f16 weights=int4 group=32"), NULL},
      {"'quant_method': 'gptq', 'group_size': -1, 'desc_act': true",
       FLATMM("f16 weights=int4 group=1056"), NULL},
      {"'quant_method': 'gptq', 'group_size': 512, 'desc_act': true",
       "k=384 dtype=f16 weights=int4 group=384", NULL},
      {"'quant_method': 'awq'", FLATMM("f16 weights=int4 zeros=1"), NULL},
      {"'quant_method': 'awq', 'zero_point': false, 'group_size': 32, 'version': 'GEMV'",
       FLATMM("f16 weights=int4 group=32"), "does not read the layout of its version 'gemv'"},
      {INT4, FLATMM("f16 weights=int4 group=32"), NULL},
      {GROUP("{'num_bits': 4, 'group_size': 128, 'symmetric': false, 'actorder': 'group'}", "null"),
       FLATMM("f16 weights=int4 zeros=1 act_order=1"), NULL},
      {GROUP("{'num_bits': 4, 'group_size': 128, 'actorder': 'weight'}", BY("token", true)),
       FLATMM("f16 weights=int4"), "it asks for fp8 inputs"},
      {QUARK_OF(SPEC("uint4", "group", ", 'group_size': 128, 'ch_axis': -1"), "null"),
       FLATMM("f16 weights=int4 zeros=1"), NULL},
      {QUARK_OF(SPEC("int4", "channel", ", 'ch_axis': 0"), "null"),
       FLATMM("f16 weights=int4 group=1056"), NULL},
      {"'quant_algo': 'W4A16_AWQ', 'group_size': 64", FLATMM("f16 weights=int4 group=64"),
       "pre_quant_scale"},
      {0}};
  assert_cases(cases, (deployment){0});
}

TEST(reads_the_mx_types_and_nvfp4) {
  static const format_case cases[] = {
      {GROUP(MXFP4, MXFP4), FLATMM("mxfp4 x_type=f16"), NULL},
      {GROUP(MXFP4, MXFP4), "flatmm m=1 n=1056 k=384 dtype=mxfp4 x_type=f16 gated=silu\n", NULL},
      {GROUP(MXFP4, "null"), FLATMM("f16 weights=mxfp4"), NULL},
      {GROUP(MXFP8, MXFP8), FLATMM("mxfp8 x_type=f16"), NULL},
      {GROUP(MXFP8, "null"), FLATMM("f16 weights=mxfp8"), NULL},
      {GROUP(NVFP4, "null"), FLATMM("f16 weights=nvfp4"), NULL},
      {GROUP(NVFP4, NVFP4), FLATMM("f16 weights=nvfp4"), "it asks for NVFP4 inputs"},
      {"'quant_method': 'mxfp8'", FLATMM("mxfp8 x_type=f16"), NULL},
      {FP8 ", 'weight_block_size': [1, 32], 'scale_fmt': 'ue8m0'", FLATMM("mxfp8 x_type=f16"), NULL},
      {"'quant_algo': 'NVFP4', 'group_size': 16", FLATMM("f16 weights=nvfp4"), "NVFP4 inputs"},
      {"'quant_algo': 'W4A8_MXFP4_FP8'", FLATMM("mxfp8 x_type=f16 weights=mxfp4"), "as MXFP8"},
      {"'quant_algo': 'MIXED_PRECISION', 'quantized_layers': {'down_proj': {'quant_algo': 'MXFP8'}}",
       FLATMM("mxfp8 x_type=f16"), NULL},
      {QUARK_OF(QUARK_MX("fp4"), QUARK_MX("fp4")), FLATMM("mxfp4 x_type=f16"), NULL},
      {QUARK_OF(QUARK_MX("fp4"), QUARK_FP8), FLATMM("mxfp8 x_type=f16 weights=mxfp4"),
       "static scales by tensor are quantised as MXFP8 instead"},
      {QUARK_OF(QUARK_MX("fp4"), QUARK_MX("fp6_e2m3")), FLATMM("f16 weights=mxfp4"), "fp6 inputs"},
      {QUARK_OF("[" SPEC("fp4", "group", ", 'group_size': 16, 'scale_format': 'float32'") ", "
                SPEC("fp8_e4m3", "tensor", ", 'is_scale_quant': true") "]", "null"),
       FLATMM("f16 weights=nvfp4"), NULL},
      {QUARK_OF(QUARK_MX("fp4"), "null") ", 'algo_config': [{'name': 'rotation', 'r4': true}]",
       FLATMM("f16 weights=mxfp4"), "rotations"},
      {"'quant_method': 'auto-round', 'data_type': 'mx_fp', 'group_size': 32, 'act_bits': 4",
       FLATMM("mxfp4 x_type=f16"), NULL},
      {0}};
  assert_cases(cases, (deployment){0});
  assert_contains(EXPERTS(BLOCKS ", 'expert_dtype': 'fp4'")->lines, "=3 dtype=mxfp8 weights=mxfp4\n");
  assert_contains(EXPERTS(BLOCKS ", 'moe_quant_algo': 'NVFP4'")->lines, "=3 dtype=bf16 weights=nvfp4\n");
}

TEST(converts_as_the_options_ask) {
  const char *const replaced = "weights are replaced";
  assert_cases((format_case[]){{BLOCKS, FLATMM("f16 weights=fp8 scale=block"), NULL},
                               {INT4, FLATMM("f16 weights=fp8 scale=row"), replaced}, {0}},
               (deployment){.weights = "float8_e4m3fn"});
  assert_cases((format_case[]){{GROUP(MXFP4, "null"), FLATMM("mxfp8 x_type=f16 weights=mxfp4"), NULL},
                               {BLOCKS, FLATMM("mxfp8 x_type=f16"), replaced}, {0}},
               (deployment){.dtype = "mxfp8"});
  assert_cases((format_case[]){{GROUP(MXFP4, MXFP4), FLATMM("bf16 weights=mxfp4"), NULL},
                               {"'quant_algo': 'W8A16'", FLATMM("bf16 weights=i8 scale=row"), NULL},
                               {BLOCKS, GEMM("bf16"), replaced}, {0}},
               (deployment){.dtype = "bf16"});
  assert_cases((format_case[]){{FP8, GEMM("fp8 x_type=f16 scale=tensor"), NULL}, {0}},
               (deployment){.scale = "tensor"});
  assert_cases((format_case[]){{"'quant_algo': 'FP8'", GEMM("fp8 x_type=f16 scale=row one_scale=a"), NULL}, {0}},
               (deployment){.scale = "row"});
  assert_import_fails(2, "--weights nvfp4 needs --dtype bf16 or f16",
                      QUANTISED(FP8, .dtype = "mxfp4", .weights = "nvfp4"));
  assert_import_fails(2, "give --weights nvfp4", QUANTISED(FP8, .dtype = "nvfp4"));
}
// clang-format on

TEST(minds_what_ranks_do_to_k) {
  const imported *got = QUANTISED(DESC_ACT, .tp = 2);
  assert_unserved(got, "whose K is split among the ranks, in 4 of 4 layers (output projection, "
                       "down projection); g_idx scatters");
  assert_lacks(got->lines, "down projection");
  assert_contains(got->lines, "n=528 k=384 dtype=f16 weights=int4 act_order=1");
  assert_lacks(EXPERTS_AS(DESC_ACT, .tp = 2)->lines, "moe ");
  assert_contains(EXPERTS_AS(DESC_ACT, .tp = 2, .ep = 2)->lines,
                  "global_experts=16 dtype=bf16 weights=int4 act_order=1");
  got = QUANTISED(GROUP(MXFP4, MXFP4), .tp = 2);
  assert_contains(got->lines, "n=384 k=528 dtype=f16 weights=mxfp4\n");
  assert_contains(got->remarks, "those with a width of 528 keep their 16 bits");
}

TEST(gives_a_target_the_calls_whose_types_it_has) {
  const ts_target plain = {.arch = "plain", .fp8 = ""}, with_fp8 = {.arch = "with", .fp8 = "e4m3"};
  const imported *got = QUANTISED("'quant_algo': 'FP8', 'kv_cache_quant_algo': 'FP8'", 0);
  buffer lines = {0};
  buffer_append(&lines, "", 0);
  for (size_t i = 0; i < got->list.count; ++i) {
    const problem *item = got->list.items[i], *there = problem_on(item, &plain);
    assert_ptr_equal(problem_on(item, &with_fp8), item);
    assert_true(problem_type_exists(there, &plain));
    assert_string_equal(problem_role(there), problem_role(item));
    buffer_printf(&lines, "%s\n", problem_line(there));
  }
  assert_contains(lines.data,
                  "flatmm m=1 n=1056 k=384 dtype=f16 weights=fp8 gated=silu scale=row\n");
  buffer_free(&lines);
}

TEST(refuses_a_config_that_makes_no_sense) {
  assert_import_fails(2, "dense.json:12: activation_scheme takes dynamic or static, not \"statik\"",
                      QUANTISED(FP8 ", 'activation_scheme': 'statik'", 0));
  assert_import_fails(2, "scale_fmt takes ue8m0, ", QUANTISED(FP8 ", 'scale_fmt': 'e5m3'", 0));
  assert_import_fails(2, "group_size takes a size, or -1 for a whole row, not -2",
                      QUANTISED("'quant_method': 'awq', 'group_size': -2", 0));
  assert_import_fails(2, "actorder takes group, ",
                      QUANTISED(GROUP("{'actorder': 'yes'}", "null"), 0));
  assert_import_fails(2, "the strategy 'group' needs a group_size",
                      QUANTISED(GROUP("{'strategy': 'group'}", "null"), 0));
  assert_import_fails(2, "weight lacks its dtype",
                      QUANTISED(QUARK_OF("{'ch_axis': 0}", "null"), 0));
}

TEST(names_the_formats_that_it_cannot_serve) {
  const imported *got = QUANTISED("'quant_method': 'gptq', 'bits': 8", 0);
  assert_unserved(got, "dense.json:12: int8 weights with scales for groups of 128, in 4 of 4 "
                       "layers (qkv projection, ");
  assert_lacks(got->lines, "down projection");
  assert_contains(got->lines, "attention decode");
  static const char *const cases[][2] = {
      {"'quant_method': 'gptq', 'bits': 3", "int3 weights"},
      {"'quant_method': 'hqq'", "quant_method 'hqq'"},
      {"'bits': 4", "names no quant_method"},
      {"'quant_algo': 'NVFP4_SVD'", "low-rank products"},
      {"'quant_algo': 'NVFP4', 'group_size': 32", "fp4 weights with e4m3 scales for groups of 32"},
      {"'quant_algo': 'MIXED_PRECISION'", "without the quantized_layers"},
      {FP8 ", 'weight_block_size': [64, 64]", "64 by 64"},
      {GROUP("{'strategy': 'channel', 'symmetric': false}", "null"), "by channel and zero points"},
      {GROUP(FLOATS(8, "'group_size': 32"), "null") ", 'format': 'float-quantized'",
       "fp8 weights with 16-bit scales for groups of 32"},
      {QUARK_OF(QUARK_MX("fp6_e3m2"), "null"), "fp6 weights"},
      {QUARK_OF(SPEC("bfp16", "group", ", 'group_size': 8"), "null"), "bfp16 weights"},
      {QUARK_OF(SPEC("fp4", "group", ", 'group_size': 32, 'scale_format': 'e5m3'"), "null"),
       "e5m3 scales"},
      {QUARK_OF(SPEC("int8", "channel", ", 'ch_axis': 1"), "null"), "along ch_axis 1"},
      {QUARK_OF("[" QUARK_FP8 ", " SPEC("int4", "channel", "") "]", QUARK_FP8), "in two stages"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i)
    assert_unserved(quantised_by(cases[i][0], (deployment){0}), cases[i][1]);
  assert_unserved(edited("dense.json", "float16", "float8_e4m3fn", (deployment){0}),
                  "no quantisation describes");
  assert_import_fails(2, "quantization_config takes an object",
                      DENSE("'quantization_config': 'fp8'", 0));
}

TEST(reads_the_type_of_the_cache) {
  assert_lacks(QUANTISED(INT8 ", 'kv_cache_scheme': null", 0)->lines, "kv=");
  assert_contains(QUANTISED(INT8 ", 'kv_cache_scheme': {'num_bits': 8, 'type': 'float'}", 0)->lines,
                  "kv=fp8");
  assert_contains(QUANTISED("'quant_algo': 'FP8', 'kv_cache_scheme': 'FP8'", 0)->lines, "kv=fp8");
  assert_contains(QUANTISED(QUARK ", 'export': {'kv_cache_group': ['*k_proj']}", 0)->lines,
                  "kv=fp8");
  assert_lacks(QUANTISED(QUARK ", 'export': {'kv_cache_group': []}", 0)->lines, "kv=");
  const char *const int8_cache =
      "'quantization_config': {'kv_cache_quant_algo': 'INT8'}, 'vocab_size'";
  assert_unserved(edited("dense.json", "\"vocab_size\"", int8_cache, (deployment){0}),
                  "a cache in INT8, in 4 of 4");
  assert_int_equal(edited("dense.json", "\"vocab_size\"", int8_cache, (deployment){.kv = "fp8"})
                       ->report.unserved,
                   0);
}

#define EXEMPT(module) QUANTISED("'quant_method': 'fp8', 'ignored_layers': ['" module "']", 0)

TEST(exempts_by_names_globs_and_regular_expressions) {
  const char *const plain = DOWN "f16\n";
  assert_contains(EXEMPT("down_proj")->lines, plain);
  assert_contains(EXEMPT("model.layers.*.down_proj")->lines, plain);
  assert_contains(EXEMPT("re:.*(o_proj|down_proj)$")->lines, plain);
  assert_contains(QUANTISED(QUARK ", 'exclude': ['*.down_*']", 0)->lines, plain);
  assert_contains(QUANTISED(INT8 ", 'ignore': ['re:(?!.*self_attn).*']", 0)->lines, plain);
  assert_lacks(QUANTISED(INT8 ", 'ignore': ['re:down_proj']", 0)->lines,
               plain); // it must match from the start
  assert_contains(QUANTISED("'config_groups': {'a': {'targets': ['re:.*mlp.*'], 'weights': " MXFP4
                            "}, 'b': {'targets': ['Linear '], 'weights': " MXFP8 "}}",
                            0)
                      ->remarks,
                  "no listed matrix gets the format of 'b'");
  assert_lacks(EXEMPT("mlp.gate")->lines, "n=1056"); // a router's name, not gate_proj's
  assert_contains(QUANTISED(INT8 ", 'ignore': ['re:model\\\\.layers\\\\.[1-2]\\\\.mlp']", 0)->lines,
                  DOWN "i8 x_type=f16 scale=row one_scale=a" DOWN "f16\n");
  assert_contains(
      QUANTISED("'quant_method': 'gptq', 'dynamic': {'+:.*down_proj': {'group_size': 32}}", 0)
          ->lines,
      PACKED_DOWN "int4 group=32\n");
}

TEST(parts_a_product_whose_matrices_differ) {
  assert_contains(
      EXEMPT("v_proj")->lines,
      "qkv projection: gemm m=1 n=448 k=384 dtype=fp8 x_type=f16 scale=row epilogue=bias\n"
      "qkv projection: gemm m=1 n=64 k=384 dtype=f16 epilogue=bias\n");
  const imported *got = EXPERTS(INT4 ", 'ignore': ['re:.*self_attn.*', 're:.*shared_experts.*', "
                                     "'re:.*mlp\\\\.(gate|up|down)_proj']");
  assert_lacks(got->lines, "flatmm");
  assert_contains(got->lines, "topk=3 dtype=bf16 weights=int4 group=32\n");
  assert_unserved(EXPERTS(INT4 ", 'ignore': ['model.layers.2.mlp.experts.5.up_proj']"),
                  "experts whose matrices differ in their formats, in 1 of 3 layers");
}

TEST(refuses_a_bad_or_endless_expression) {
  assert_import_fails(2, "dense.json:12: ignored_layers has the pattern \"re:(a\": missing closing",
                      EXEMPT("re:(a"));
  assert_import_fails(2, "takes too long", EXEMPT("re:(.*.*)*(.*.*)*[!?]"));
}

TEST(says_when_a_name_promises_a_quantisation) {
  const char *text = input_fixture("dense.json", NULL, NULL);
  assert_contains(import_text("M-FP8/config.json", text, (deployment){0})->remarks,
                  "its name says FP8");
  assert_lacks(import_text("M-FP8/small/config.json", text, (deployment){0})->remarks, "FP8");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reads_eight_bits_and_how_the_inputs_are_scaled),
      cmocka_unit_test(reads_int4_with_its_zero_points_and_order),
      cmocka_unit_test(reads_the_mx_types_and_nvfp4),
      cmocka_unit_test(converts_as_the_options_ask),
      cmocka_unit_test(minds_what_ranks_do_to_k),
      cmocka_unit_test(gives_a_target_the_calls_whose_types_it_has),
      cmocka_unit_test(refuses_a_config_that_makes_no_sense),
      cmocka_unit_test(names_the_formats_that_it_cannot_serve),
      cmocka_unit_test(reads_the_type_of_the_cache),
      cmocka_unit_test(exempts_by_names_globs_and_regular_expressions),
      cmocka_unit_test(parts_a_product_whose_matrices_differ),
      cmocka_unit_test(refuses_a_bad_or_endless_expression),
      cmocka_unit_test(says_when_a_name_promises_a_quantisation),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
