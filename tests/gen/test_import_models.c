// The expected shapes follow from each architecture, and their sums stand beside them.
#include <jansson.h>
#include <stdlib.h>

#include "tests/support/imported.h"
#include "tools/harness/numbers.h"

#define EDITED(name, from, to, ...)                                                                \
  import_text(name, input_fixture(name, from, to), (deployment){.max_tokens = 1, __VA_ARGS__})
#define MODEL(name, ...) EDITED(name, NULL, NULL, __VA_ARGS__)
#define DENSE_WITH(keys, ...)                                                                      \
  EDITED("dense.json", "\"vocab_size\"", keys ", \"vocab_size\"", __VA_ARGS__)
#define QUANTISED(keys, ...) DENSE_WITH("\"quantization_config\": {" keys "}", __VA_ARGS__)

TEST(splits_a_dense_model_among_ranks) {
#define HEADS "heads=6 kv_heads=1 q_len=1 kv_len="
  assert_string_equal(
      MODEL("dense.json", .tp = 2, .context = 2, .page = 64)->lines,
      "qkv projection: gemm m=1 n=256 k=384 dtype=f16 epilogue=bias\n" // (6 + 1 + 1) * 32
      "attention prefill: attention " HEADS "1 dim=32 dtype=f16 mask=causal\n"
      "attention prefill from the cache: attention " HEADS
      "2 dim=32 dtype=f16 mask=causal page=64\n"
      "attention decode: attention " HEADS "2 dim=32 dtype=f16 mask=causal page=64\n"
      "attention decode of one sequence: attention " HEADS
      "1 dim=32 dtype=f16 mask=causal page=64\n"
      "attention decode of one sequence: attention " HEADS
      "2 dim=32 dtype=f16 mask=causal page=64\n"
      "output projection: gemm m=1 n=384 k=192 dtype=f16\n"
      "gate and up projection: gemm m=1 n=1056 k=384 dtype=f16\n"
      "down projection: gemm m=1 n=384 k=528 dtype=f16\n"
      "output head: gemm m=1 n=600 k=384 dtype=f16\n");
  const imported *four = MODEL("dense.json", .tp = 4);
  assert_contains(four->lines, "qkv projection: gemm m=1 n=160 k=384"); // (3 + 1 + 1) * 32
  assert_contains(four->remarks, "replicated on 2 ranks");
  assert_string_equal(problem_origin(four->list.items[0]), "dense.json:4");
}

TEST(reads_latent_attention_and_shared_experts) {
  const imported *got = MODEL("latent.json", .tp = 2);
#define FP8 " dtype=fp8 scale=block\n"
  assert_contains(got->lines,
                  "q and kv down projection: gemm m=1 n=704 k=640" FP8 // 384 + 256 + 64
                  "q up projection: gemm m=1 n=768 k=384" FP8          // 4 * (128 + 64)
                  "kv up projection: gemm m=1 n=1024 k=256" FP8        // 4 * (128 + 128)
                  "attention prefill: attention heads=4 q_len=1 kv_len=1 dim=192 v_dim=128 "
                  "dtype=bf16 softmax_scale=0.135233"); // (1 + ln(40) / 10)^2 / sqrt(192)
  assert_contains(got->lines, "output projection: gemm m=1 n=640 k=512" FP8
                              "gate and up projection: gemm m=1 n=1792 k=640" FP8
                              "down projection: gemm m=1 n=640 k=896" FP8
                              "router: gemm m=1 n=16 k=640 dtype=bf16\n"
                              "experts: moe tokens=1 hidden=640 inter=128 experts=16 topk=3" FP8
                              "shared expert gate and up: gemm m=1 n=512 k=640" FP8
                              "shared expert down: gemm m=1 n=640 k=256" FP8
                              "output head: gemm m=1 n=1000 k=640 dtype=bf16\n");
  assert_contains(got->remarks, "absorbed form (320 with 256)");
  assert_contains(EDITED("latent.json", "384", "null", .tp = 2)->lines,
                  "kv down projection: gemm m=1 n=320 k=640" FP8
                  "q projection: gemm m=1 n=768 k=640" FP8);
  assert_lacks(EDITED("latent.json", "replace\": 1", "replace\": 0")->lines, "n=3584");
}

TEST(shares_out_experts) {
  assert_contains(MODEL("latent.json", .tp = 4, .ep = 4)->lines,
                  "inter=256 experts=4 topk=3 global_experts=16");
  assert_contains(MODEL("latent.json", .ep = 8)->lines, "inter=256 experts=2 topk=3");
  const imported *got = MODEL("latent.json", .tp = 8, .ep = 2);
  assert_contains(got->lines, "inter=64 experts=8 topk=3 global_experts=16");
  assert_contains(got->remarks, "width of 64 cuts through the 128");
}

TEST(knows_what_a_family_leaves_unsaid) {
  const imported *got = MODEL("sinks.json", .tp = 2);
  assert_contains(got->lines, "qkv projection: gemm m=1 n=384 k=160 dtype=bf16 epilogue=bias\n");
  assert_contains(got->lines, "dim=64 dtype=bf16 mask=causal sink=1\n");
  assert_contains(got->lines, "mask=causal window=24 sink=1 page=16\n");
  assert_contains(got->lines, "output projection: gemm m=1 n=160 k=256 dtype=bf16 epilogue=bias\n"
                              "router: gemm m=1 n=8 k=160 dtype=bf16 epilogue=bias\n"
                              "experts: moe tokens=1 hidden=160 inter=96 experts=8 topk=2 "
                              "dtype=bf16 weights=mxfp4 act=swiglu_clamp limit=5 bias=1\n"
                              "output head: gemm m=1 n=512 k=160 dtype=bf16\n");
  assert_contains(got->remarks, "padded to 1024");
  assert_contains(got->remarks, "not vision_config");
  assert_contains(got->remarks, "assumed bf16");
  assert_string_equal(problem_origin(got->list.items[0]), "sinks.json:7");

  got = import_text("g.json",
                    "{\"model_type\": \"gemma2\", \"hidden_size\": 96, \"head_dim\": 256, "
                    "\"num_attention_heads\": 2, \"intermediate_size\": 64, \"vocab_size\": 8, "
                    "\"query_pre_attn_scalar\": 16, \"attn_logit_softcapping\": 50.0, "
                    "\"sliding_window\": 9, \"hidden_activation\": \"gelu_pytorch_tanh\"}",
                    (deployment){.max_tokens = 1, .packed = true});
  assert_contains(got->lines, "softmax_scale=0.25 mask=causal softcap=50\n");
  assert_contains(got->lines, "softmax_scale=0.25 mask=causal window=9 softcap=50\n");
  assert_contains(got->lines, "flatmm m=1 n=64 k=96 dtype=bf16 gated=gelu_tanh\n");
  assert_contains(EDITED("dense.json", "qwen2", "novel")->remarks, "'novel' is not known");
}

TEST(follows_the_switches_of_windows) {
  assert_lacks(MODEL("dense.json")->lines, "window");
  const imported *got = EDITED("dense.json", "false", "true");
  assert_contains(got->lines, "window=100");
  assert_lacks(got->lines, "mask=causal\n");
  got = EDITED("dense.json", "false", "true, \"max_window_layers\": 2");
  assert_contains(got->lines, "window=100");
  assert_contains(got->lines, "mask=causal\n");
  assert_lacks(EDITED("dense.json", "false", "true, \"max_window_layers\": 4")->lines, "window");
}

#define DOWN "\ndown projection: "
#define SHAPE " m=1 n=384 k=1056 dtype="

TEST(keeps_the_models_quantisation) {
  assert_contains(QUANTISED("\"quant_method\": \"fp8\"")->lines,
                  DOWN "gemm" SHAPE "fp8 out=f16 scale=tensor\n");
  assert_contains(QUANTISED("\"quant_method\": \"gptq\", \"group_size\": 32")->lines,
                  DOWN "flatmm" SHAPE "f16 weights=int4 group=32\n");
  assert_contains(QUANTISED("\"quant_method\": \"gptq\", \"group_size\": -1")->lines,
                  DOWN "flatmm" SHAPE "f16 weights=int4 group=1056\n");
  assert_contains(QUANTISED("\"quant_method\": \"quark\", \"global_quant_config\": {\"weight\": "
                            "{\"dtype\": \"fp8_e4m3\", \"qscheme\": \"per_channel\"}, "
                            "\"input_tensors\": {}}")
                      ->lines,
                  DOWN "gemm" SHAPE "fp8 out=f16 scale=row\n");
  const imported *got =
      QUANTISED("\"quant_method\": \"compressed-tensors\", \"config_groups\": {\"g\": {"
                "\"weights\": {\"num_bits\": 8, \"type\": \"int\", \"strategy\": \"channel\"}, "
                "\"input_activations\": {\"num_bits\": 8}}}, \"kv_cache_scheme\": {}, "
                "\"ignore\": [\"re:.*self_attn.*\", \"model.layers.3.mlp.down_proj\"]");
  assert_contains(got->lines, DOWN "gemm" SHAPE "i8 out=f16 scale=row" DOWN "gemm" SHAPE "f16\n");
  assert_contains(got->lines, "page=16\noutput projection: gemm m=1 n=384 k=384 dtype=f16\ngate");
  assert_contains(got->lines, "kv=fp8");
  assert_import_fails(1, "dense.json:12: the weights have zero points",
                      QUANTISED("\"quant_method\": \"awq\""));
  assert_import_fails(1, "quant_method 'hqq'", QUANTISED("\"quant_method\": \"hqq\""));
  assert_import_fails(1, "128 by 128", EDITED("latent.json", "[128, 128]", "[64, 64]"));
}

#define EXEMPT(module) QUANTISED("\"quant_method\": \"fp8\", \"ignored_layers\": [\"" module "\"]")

TEST(keeps_exempt_modules_plain_or_says_that_it_cannot) {
  const char *const plain = DOWN "gemm" SHAPE "f16\n";
  assert_contains(EXEMPT("model.layers.*.down_proj")->lines, plain);
  assert_contains(EXEMPT("re:model.layers.\\\\d+..*down_proj")->lines, plain);
  assert_contains(EXEMPT("re:.*feed_forward.down_proj")->lines, plain);
  const imported *got = EXEMPT("re:.*(o_proj|down_proj)");
  assert_lacks(got->lines, plain);
  assert_contains(got->remarks, "'re:.*(o_proj|down_proj)' is not understood");
  assert_contains(DENSE_WITH("\"attention_chunk_size\": 64")->remarks, "assumed full attention");
}

TEST(lets_options_replace_the_types) {
  assert_lacks(MODEL("latent.json", .dtype = "bfloat16")->lines, "fp8");
  assert_contains(MODEL("sinks.json", .dtype = "F16")->lines, "dtype=f16 weights=mxfp4");
  assert_lacks(MODEL("sinks.json", .weights = "dtype")->lines, "mxfp4");
  assert_contains(MODEL("dense.json", .dtype = "fp8")->lines, SHAPE "fp8 out=f16 scale=row\n");
  assert_contains(MODEL("dense.json", .dtype = "i8", .scale = "block")->lines, "scale=block");
  assert_contains(QUANTISED("\"quant_method\": \"awq\"", .weights = "int4")->lines,
                  DOWN "flatmm" SHAPE "f16 weights=int4\n");
  assert_import_fails(2, "did you mean 'bf16'", MODEL("dense.json", .dtype = "bf61"));
}

TEST(stands_for_every_count_once) {
  const imported *got =
      import_text("m", input_fixture("dense.json", NULL, NULL), (deployment){.max_tokens = 100});
  int64_t next = 1, series = 0;
  for (size_t i = 0; i < got->list.count; ++i) {
    const count_range counts = problem_counts(got->list.items[i]);
    assert_int_equal(counts.first, next);
    next = counts.last % 100 + 1;
    series += next == 1;
  }
  assert_int_equal(series, 9);
  assert_contains(got->lines, "attention batch=100 heads=12 kv_heads=2 q_len=1 kv_len=100 ");
}

TEST(names_the_cause) {
  assert_import_fails(
      2,
      "lacks text_config.hidden_size, text_config.num_attention_heads, "
      "text_config.intermediate_size.",
      import_text("m", "{\"model_type\": \"llava\", \"vocab_size\": 9, \"text_config\": {}}",
                  (deployment){0}));
  assert_import_fails(2, "lacks text_config.head_dim", EDITED("sinks.json", "head_dim", "x"));
  assert_import_fails(2, "lacks num_local_experts", EDITED("latent.json", "n_routed_experts", "x"));
  assert_import_fails(2, ":4: 12 attention heads do not divide among 8",
                      MODEL("dense.json", .tp = 8));
  assert_import_fails(2, "2 KV heads do not divide among 3", MODEL("dense.json", .tp = 3));
  assert_import_fails(2, "16 experts do not divide among 3", MODEL("latent.json", .ep = 3));
  assert_import_fails(2, "one must divide the other", MODEL("latent.json", .tp = 2, .ep = 3));
  assert_import_fails(2, ":3: hidden_size takes a whole number from 1 to 1048576, not -4",
                      EDITED("dense.json", "384", "-4"));
  assert_import_fails(2, "not 1e30", EDITED("dense.json", "384", "1e30"));
  assert_import_fails(2, "dense.json:4: bad JSON", EDITED("dense.json", "384,", "384"));
  assert_import_fails(2, "duplicate", DENSE_WITH("\"hidden_size\": 1"));
  assert_import_fails(2, "not a model's config", import_text("m", "{\"a\": 1}", (deployment){0}));
  assert_import_fails(
      1, "not a decoder",
      EDITED("dense.json", "\"qwen2\"", "\"bert\", \"architectures\": [\"BertModel\"]"));
}

TEST(reports_the_parts_that_it_cannot_serve) {
  const imported *got = DENSE_WITH("\"head_dim\": 512");
  assert_int_equal(got->report.unserved, 4);
  assert_contains(got->remarks, "dense.json:4: attention decode: ");
  assert_contains(got->lines, "output head");
  assert_contains(EDITED("latent.json", "silu", "relu2")->remarks, "activation 'relu2'");
  assert_contains(EDITED("sinks.json", "full_attention", "mamba")->remarks,
                  "sinks.json:11: no operator runs layers of the type 'mamba'");
}

static void damage_member(json_t *object, uint64_t seed) {
  static const char *const values[] = {"null",  "0",    "1",    "3",        "-1", "0.5",  "1048576",
                                       "1e300", "true", "\"\"", "\"$\\n\"", "[]", "[{}]", "{}"};
  void *member = json_object_iter(object);
  for (size_t skip = seed % json_object_size(object); skip; --skip)
    member = json_object_iter_next(object, member);
  json_t *inner = json_object_iter_value(member);
  const char *value = values[(seed >> 32) % (sizeof values / sizeof *values)];
  if (json_object_size(inner) && seed >> 60)
    damage_member(inner, mix_bits(seed, 0));
  else
    json_object_iter_set_new(object, member, json_loads(value, JSON_DECODE_ANY, NULL));
}

TEST(gives_a_whole_model_or_a_message_for_any_values) {
  static const char *const names[] = {"dense.json", "latent.json", "sinks.json"};
  int accepted = 0;
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    json_t *config = json_loads(input_fixture(names[seed % 3], NULL, NULL), 0, NULL);
    for (uint64_t hit = 0; hit <= seed % 4; ++hit)
      damage_member(config, mix_bits(seed, hit));
    char *text = json_dumps(config, 0);
    const imported *got =
        import_text("m.json", text, (deployment){.max_tokens = 1, .tp = 1 << seed % 5 / 2});
    accepted += got->ok;
    assert_contains(got->ok ? got->lines : got->why.message, got->ok ? "output head: " : "m.json");
    free(text);
    json_decref(config);
  }
  assert_in_range(accepted, 300, 2700);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(splits_a_dense_model_among_ranks),
      cmocka_unit_test(reads_latent_attention_and_shared_experts),
      cmocka_unit_test(shares_out_experts),
      cmocka_unit_test(knows_what_a_family_leaves_unsaid),
      cmocka_unit_test(follows_the_switches_of_windows),
      cmocka_unit_test(keeps_the_models_quantisation),
      cmocka_unit_test(keeps_exempt_modules_plain_or_says_that_it_cannot),
      cmocka_unit_test(lets_options_replace_the_types),
      cmocka_unit_test(stands_for_every_count_once),
      cmocka_unit_test(gives_a_whole_model_or_a_message_for_any_values),
      cmocka_unit_test(names_the_cause),
      cmocka_unit_test(reports_the_parts_that_it_cannot_serve),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
