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

#define DENSE(keys, ...)                                                                           \
  edited("dense.json", "\"vocab_size\"", keys ", 'vocab_size'", (deployment){__VA_ARGS__})
#define QUANTISED(keys, ...) DENSE("'quantization_config': {" keys "}", __VA_ARGS__)
#define EXPERTS(keys)                                                                              \
  edited("latent.json", "\"quant_method\": \"fp8\", \"weight_block_size\": [128, 128]", keys,      \
         (deployment){0})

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

static void assert_unserved(const imported *got, const char *part) {
  assert_true(got->ok);
  assert_int_not_equal(got->report.unserved, 0);
  assert_contains(got->remarks, part);
}

TEST(reads_each_methods_format) {
  assert_contains(QUANTISED("'quant_method': 'fp8'", 0)->lines, DOWN "fp8 out=f16 scale=tensor\n");
  assert_contains(
      QUANTISED("'quant_method': 'fp8', 'fmt': 'float8_e4m3fn', 'weight_block_size': [128, 128]", 0)
          ->lines,
      DOWN "fp8 out=f16 scale=block\n");
  assert_contains(QUANTISED("'quant_method': 'fbgemm_fp8'", 0)->lines,
                  DOWN "fp8 out=f16 scale=row\n");
  assert_contains(QUANTISED("'quant_algo': 'FP8'", 0)->lines, DOWN "fp8 out=f16 scale=tensor\n");
  assert_contains(QUANTISED(QUARK, 0)->lines, DOWN "fp8 out=f16 scale=row\n");
  assert_contains(QUANTISED(INT8, 0)->lines, DOWN "i8 out=f16 scale=row\n");
  assert_contains(QUANTISED(INT4, 0)->lines, PACKED_DOWN "int4 group=32\n");
  assert_contains(DENSE("'compression_config': {" INT8 "}", 0)->lines,
                  DOWN "i8 out=f16 scale=row\n");
  assert_contains(QUANTISED("'quant_method': 'gptq'", 0)->lines, PACKED_DOWN "int4\n");
  assert_contains(QUANTISED("'quant_method': 'gptq', 'group_size': -1", 0)->lines,
                  PACKED_DOWN "int4 group=1056\n");
  assert_contains(
      QUANTISED("'quant_method': 'awq', 'zero_point': false, 'group_size': 32", 0)->lines,
      PACKED_DOWN "int4 group=32\n");
  assert_contains(EXPERTS("'quant_method': 'fp8', 'expert_dtype': 'fp4'")->lines, "weights=mxfp4");
}

TEST(names_the_formats_that_it_cannot_serve) {
  const imported *got = QUANTISED("'quant_method': 'awq'", 0);
  assert_unserved(
      got, "dense.json:12: int4 weights with zero points, in 4 of 4 layers (qkv projection, ");
  assert_lacks(got->lines, "down projection");
  assert_contains(got->lines, "attention decode");
  assert_unserved(QUANTISED("'quant_method': 'gptq', 'desc_act': true", 0), "activation order");
  assert_unserved(QUANTISED("'quant_method': 'gptq', 'bits': 8", 0),
                  "int8 weights under 16-bit inputs");
  assert_unserved(QUANTISED("'quant_method': 'hqq'", 0), "quant_method 'hqq'");
  assert_unserved(QUANTISED("'bits': 4", 0), "names no quant_method");
  assert_unserved(QUANTISED("'quant_algo': 'NVFP4'", 0), "NVFP4 weights");
  assert_unserved(QUANTISED("'quant_method': 'fp8', 'weight_block_size': [64, 64]", 0), "64 by 64");
  assert_unserved(
      QUANTISED(GROUP("{'num_bits': 4, 'group_size': 32, 'actorder': 'group'}", "null"), 0),
      "activation order");
  assert_unserved(QUANTISED(GROUP("{'num_bits': 4, 'type': 'float', 'group_size': 32}",
                                  "{'num_bits': 4, 'type': 'float', 'group_size': 32}"),
                            0),
                  "MXFP4 weights with MXFP4 inputs");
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
               plain);                               // it must match from the start
  assert_lacks(EXEMPT("mlp.gate")->lines, "n=1056"); // a router's name, not gate_proj's
  assert_contains(QUANTISED(INT8 ", 'ignore': ['re:model\\\\.layers\\\\.[1-2]\\\\.mlp']", 0)->lines,
                  DOWN "i8 out=f16 scale=row" DOWN "f16\n");
  assert_contains(
      QUANTISED("'quant_method': 'gptq', 'dynamic': {'+:.*down_proj': {'group_size': 32}}", 0)
          ->lines,
      PACKED_DOWN "int4 group=32\n");
}

TEST(parts_a_product_whose_matrices_differ) {
  assert_contains(
      EXEMPT("v_proj")->lines,
      "qkv projection: gemm m=1 n=448 k=384 dtype=fp8 out=f16 scale=tensor epilogue=bias\n"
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
      cmocka_unit_test(reads_each_methods_format),
      cmocka_unit_test(names_the_formats_that_it_cannot_serve),
      cmocka_unit_test(reads_the_type_of_the_cache),
      cmocka_unit_test(exempts_by_names_globs_and_regular_expressions),
      cmocka_unit_test(parts_a_product_whose_matrices_differ),
      cmocka_unit_test(refuses_a_bad_or_endless_expression),
      cmocka_unit_test(says_when_a_name_promises_a_quantisation),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
