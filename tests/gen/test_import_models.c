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
      "norm: norm rows=1 columns=384 dtype=f16\n"
      "residual and norm: norm rows=1 columns=384 dtype=f16 residual=1\n"
      "qkv projection: gemm m=1 n=256 k=384 dtype=f16 epilogue=bias\n" // (6 + 1 + 1) * 32
      "rope and cache write: rope tokens=1 heads=6 kv_heads=1 dim=32 dtype=f16 page=64\n"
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
  assert_string_equal(problem_origin(four->list.items[2]), "dense.json:4");
}

TEST(reads_latent_attention_and_shared_experts) {
  const imported *got = MODEL("latent.json", .tp = 2);
#define FP8 " dtype=fp8 x_type=bf16 scale=block\n"
  assert_contains(got->lines,
                  "q and kv down projection: gemm m=1 n=704 k=640" FP8 // 384 + 256 + 64
                  "q up projection: gemm m=1 n=768 k=384" FP8          // 4 * (128 + 64)
                  "kv up projection: gemm m=1 n=1024 k=256" FP8        // 4 * (128 + 128)
                  "rope and cache write: rope tokens=1 heads=4 kv_heads=1 dim=64 v_dim=256 "
                  "dtype=bf16 pairs=adjacent page=16\n"
                  "attention prefill: attention heads=4 q_len=1 kv_len=1 dim=192 v_dim=128 "
                  "dtype=bf16 softmax_scale=0.135233"); // (1 + ln(40) / 10)^2 / sqrt(192)
  assert_contains(
      got->lines,
      "output projection: gemm m=1 n=640 k=512" FP8
      "gate and up projection: gemm m=1 n=1792 k=640" FP8
      "down projection: gemm m=1 n=640 k=896" FP8 "router: gemm m=1 n=16 k=640 dtype=bf16\n"
      "routing: route tokens=1 experts=16 topk=3 dtype=bf16 score=sigmoid groups=8 top_groups=4 "
      "bias=1 factor=2.5\n"
      "experts: moe tokens=1 hidden=640 inter=128 experts=16 topk=3 dtype=fp8 scale=block\n"
      "shared expert gate and up: gemm m=1 n=512 k=640" FP8
      "shared expert down: gemm m=1 n=640 k=256" FP8
      "output head: gemm m=1 n=1000 k=640 dtype=bf16\n");
  assert_contains(EDITED("latent.json", "384", "null", .tp = 2)->lines,
                  "kv down projection: gemm m=1 n=320 k=640" FP8
                  "q projection: gemm m=1 n=768 k=640" FP8);
  assert_lacks(EDITED("latent.json", "replace\": 1", "replace\": 0")->lines, "n=3584");
}

TEST(lists_absorbed_decoding_with_the_scale_of_the_expanded_heads) {
#define ABSORBED                                                                                   \
  " dim=320 v_dim=256 dtype=bf16 softmax_scale=0.13523377 mask=causal page=16 latent=1\n"
  const char *text = input_fixture("latent.json", NULL, NULL);
  const deployment served = {.tp = 2, .max_tokens = 40, .context = 99};
  const char *lines = import_text("latent.json", text, served)->lines;
  assert_contains(lines, "absorbed key projection: gemm m=40 n=256 k=128 batch=4 dtype=bf16\n");
  assert_contains(lines,
                  "decode: attention batch=40 heads=4 kv_heads=1 q_len=1 kv_len=99" ABSORBED);
  assert_contains(lines, "tokens: attention batch=5 heads=4 kv_heads=1 q_len=8 kv_len=99" ABSORBED);
  assert_contains(lines, "absorbed value projection: gemm m=40 n=128 k=256 batch=4 dtype=bf16\n");
  const imported *wide = EDITED("latent.json", "lora_rank\": 256", "lora_rank\": 640");
  assert_lacks(wide->lines, "absorbed");
  assert_contains(wide->remarks, "absorbed decoding is not listed: heads of 704 with 640");
}

TEST(a_mixed_batch_keeps_within_the_tokens) {
  const char *text = input_fixture("dense.json", NULL, NULL);
  const char *lines = import_text("d.json", text, (deployment){.max_tokens = 7})->lines;
  assert_contains(lines, "mixed batch: attention heads=12 kv_heads=2 q_len=1,1,1,4 kv_len=7 "
                         "max_kv_len=7 dim=32");
  assert_lacks(lines, "1,1,1,5");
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
                              "routing: route tokens=1 experts=8 topk=2 dtype=bf16\n"
                              "experts: moe tokens=1 hidden=160 inter=96 experts=8 topk=2 "
                              "dtype=bf16 weights=mxfp4 act=swiglu_clamp limit=5 bias=1\n"
                              "output head: gemm m=1 n=512 k=160 dtype=bf16\n");
  assert_contains(got->remarks, "padded to 1024");
  assert_contains(got->remarks, "not vision_config");
  assert_contains(got->remarks, "assumed bf16");
  assert_string_equal(problem_origin(got->list.items[2]), "sinks.json:7");

  got = import_text("g.json",
                    "{\"model_type\": \"gemma2\", \"hidden_size\": 96, \"head_dim\": 256, "
                    "\"num_attention_heads\": 4, \"intermediate_size\": 64, \"vocab_size\": 8, "
                    "\"query_pre_attn_scalar\": 16, \"attn_logit_softcapping\": 50.0, "
                    "\"sliding_window\": 9, \"hidden_activation\": \"gelu_pytorch_tanh\"}",
                    (deployment){.max_tokens = 1, .packed = true});
  assert_contains(got->lines, "softmax_scale=0.25 mask=causal softcap=50\n");
  assert_contains(got->lines, "softmax_scale=0.25 mask=causal window=9 softcap=50\n");
  assert_contains(got->lines, "flatmm m=1 n=64 k=96 dtype=bf16 gated=gelu_tanh\n");
}

TEST(follows_the_switches_of_windows) {
  assert_lacks(MODEL("dense.json")->lines, "window");
  assert_lacks(EDITED("dense.json", "false", "true")->lines, "window"); // it starts at layer 28
  const imported *got = EDITED("dense.json", "false", "true, \"max_window_layers\": 0");
  assert_contains(got->lines, "window=100");
  assert_lacks(got->lines, "mask=causal\n");
  got = EDITED("dense.json", "false", "true, \"max_window_layers\": 2");
  assert_contains(got->lines, "window=100");
  assert_contains(got->lines, "mask=causal\n");
  assert_lacks(EDITED("dense.json", "false", "true, \"max_window_layers\": 4")->lines, "window");
}

#define DOWN "\ndown projection: "
#define SHAPE " m=1 n=384 k=1056 dtype="

TEST(lets_options_replace_the_types) {
  assert_lacks(MODEL("latent.json", .dtype = "bfloat16")->lines, "fp8");
  assert_contains(MODEL("sinks.json", .dtype = "F16")->lines, "dtype=f16 weights=mxfp4");
  assert_lacks(MODEL("sinks.json", .weights = "dtype")->lines, "mxfp4");
  assert_contains(MODEL("dense.json", .dtype = "fp8")->lines, SHAPE "fp8 x_type=f16 scale=row\n");
  assert_contains(MODEL("dense.json", .dtype = "i8", .scale = "block")->lines, "scale=block");
  assert_contains(QUANTISED("\"quant_method\": \"hqq\"", .weights = "int4")->lines,
                  DOWN "flatmm" SHAPE "f16 weights=int4\n");
  assert_import_fails(2, "did you mean 'bf16'", MODEL("dense.json", .dtype = "bf61"));
}

#define SITU(beta)                                                                                 \
  EDITED("latent.json", "\"silu\"",                                                                \
         "\"situ\", \"activation_situ_linear_beta\": 25, \"activation_situ_beta\": " beta)

TEST(has_situ_only_with_its_usual_betas) {
  assert_contains(SITU("4.0")->lines, "scale=block act=situ\n");
  assert_contains(SITU("2.0")->remarks, "experts with SiTU whose activation_situ_beta");
}

TEST(lists_rope_with_the_cache_and_only_notes_what_rope_and_route_lack) {
  assert_contains(DENSE_WITH("\"partial_rotary_factor\": 0.5", .kv = "fp8")->lines,
                  "dim=32 dtype=f16 rotary=16 page=16 kv=fp8\n");
  assert_contains(DENSE_WITH("\"alibi\": true")->lines, "\ncache write: rope tokens=1 ");
  const imported *odd = DENSE_WITH("\"rotary_dim\": 7");
  assert_lacks(odd->lines, "rope");
  assert_contains(odd->remarks, "rope is not listed: it cannot rotate 7 elements in heads of 32");
  odd = EDITED("latent.json", "\"vocab_size\"", "\"n_group\": 5, \"vocab_size\"");
  assert_lacks(odd->lines, "route ");
  assert_contains(odd->remarks, "it has no choice of 3 among 16 experts in 5 groups");
}

TEST(lists_the_family_s_norm_with_and_without_a_residual) {
#define AS(type, keys) EDITED("dense.json", "\"qwen2\"", "\"" type "\"" keys)
  assert_contains(AS("gemma", ", \"rms_norm_eps\": 0.25")->lines,
                  "norm: norm rows=1 columns=384 dtype=f16 epsilon=0.25 weight_offset=1\n");
  assert_contains(AS("starcoder2", "")->lines,
                  "columns=384 dtype=f16 kind=layer epsilon=1e-05 residual=1 bias=1\n");
  const imported *odd = AS("llama", ", \"rms_norm_eps\": -1");
  assert_lacks(odd->lines, "norm ");
  assert_contains(odd->remarks, "norm is not listed: its epsilon is");
}

TEST(stands_for_every_count_once) {
  const imported *got =
      import_text("m", input_fixture("dense.json", NULL, NULL), (deployment){.max_tokens = 100});
  int64_t next = 1, series = 0;
  for (size_t i = 0; i < got->list.count; ++i) {
    const count_range counts = problem_counts(got->list.items[i]);
    assert_int_equal(counts.first, next);
    const bool has_decodes = strstr(problem_role(got->list.items[i]), "mixed");
    next = counts.last % (has_decodes ? 100 - 15 : 100) + 1;
    series += next == 1;
  }
  assert_int_equal(series, 13);
  assert_contains(got->lines, "attention batch=100 heads=12 kv_heads=2 q_len=1 kv_len=100 ");
}

TEST(names_the_cause) {
  assert_import_fails(
      2, "lacks num_hidden_layers, hidden_size, num_attention_heads, intermediate_size: add the",
      import_text("m", "{\"model_type\": \"internlm2\", \"vocab_size\": 9}", (deployment){0}));
  assert_import_fails(2, "layer_types has 2 entries, but the model has more",
                      EDITED("sinks.json", "layers\": 2", "layers\": 3"));
  assert_import_fails(2, "may have 1024 layers", EDITED("dense.json", ": 4,", ": 1025,"));
  assert_import_fails(2, "cannot go to 17 of 16", EDITED("latent.json", "tok\": 3", "tok\": 17"));
  assert_import_fails(2, ":4: 12 attention heads do not divide among 8",
                      MODEL("dense.json", .tp = 8));
  assert_import_fails(2, "2 KV heads do not divide among 3", MODEL("dense.json", .tp = 3));
  assert_import_fails(2, "16 experts do not divide among 3", MODEL("latent.json", .ep = 3));
  assert_import_fails(2, "one must divide the other", MODEL("latent.json", .tp = 2, .ep = 3));
  assert_import_fails(2, ":3: hidden_size takes a whole number from 1 to 1048576, not -4",
                      EDITED("dense.json", "384", "-4"));
  assert_import_fails(2, "not 1e30", EDITED("dense.json", "384", "1e30"));
  assert_import_fails(2, "dense.json:4: bad JSON", EDITED("dense.json", "384,", "384"));
  assert_import_fails(2, "dense.json:1: bad JSON", EDITED("dense.json", "{", "// mine\n{"));
  assert_contains(EDITED("dense.json", "\"qwen2\"", "\" Qwen2 \"")->lines, "output head");
  assert_import_fails(2, "duplicate", DENSE_WITH("\"hidden_size\": 1"));
  assert_import_fails(2, "not a model's config", import_text("m", "{\"a\": 1}", (deployment){0}));
}

TEST(reports_the_parts_that_it_cannot_serve) {
  const imported *got = DENSE_WITH("\"head_dim\": 640");
  assert_int_equal(got->report.unserved, 4);
  assert_contains(got->remarks, "dense.json:4: attention decode, in 4 of 4 layers: dim (640)");
  assert_contains(got->lines, "output head");
  assert_int_equal(DENSE_WITH("\"head_dim\": 512")->report.unserved, 0);
  assert_contains(EDITED("latent.json", "silu", "mish")->remarks, "activation 'mish'");
  assert_contains(
      EDITED("sinks.json", "full_attention", "mamba")->remarks,
      "sinks.json:11: the layer type 'mamba', which the family gpt_oss lacks, in 1 of 2");
  assert_contains(DENSE_WITH("\"num_experts\": 8")->remarks, "num_experts describes a part");
  assert_contains(DENSE_WITH("\"is_causal\": false")->remarks,
                  "bidirectional attention, in 4 of 4");
  assert_contains(DENSE_WITH("\"architectures\": [\"Eagle3Qwen2\"]")->remarks, "a draft model");
}

TEST(counts_the_layers_that_it_cannot_serve_and_keeps_their_projections) {
  const imported *got =
      EDITED("dense.json", "\"qwen2\"", "\"qwen3_5_text\", \"head_dim\": 32", .tp = 2);
  assert_int_equal(got->report.unserved, 1);
  assert_contains(got->remarks, "linear attention (gated DeltaNet), in 3 of 4 layers");
  assert_contains(got->lines, "qkvz projection: gemm m=1 n=6144 k=384"); // (8 + 8 + 16 + 16) * 128
  assert_contains(got->lines, "\nqkv projection: gemm m=1 n=448 k=384"); // (2 * 6 + 1 + 1) * 32
}

TEST(takes_its_familys_defaults_and_says_so) {
  const imported *got = import_text(
      "m",
      "{\"model_type\": \"llava\", \"text_config\": {\"vocab_size\": 9, \"x\": [-Infinity, NaN]}}",
      (deployment){.max_tokens = 1});
  assert_contains(got->lines, "down projection: gemm m=1 n=4096 k=11008");
  assert_contains(got->remarks, "defaults: text_config.hidden_size 4096, ");
  assert_lacks(MODEL("dense.json")->remarks, "defaults");
  assert_import_fails(2, "hidden_size takes a whole", EDITED("dense.json", "384", "Infinity"));
}

TEST(gives_a_head_only_to_a_model_that_predicts_tokens) {
  assert_contains(DENSE_WITH("\"architectures\": [\"Qwen2ForCausalLM\"]")->lines, "output head");
  assert_lacks(DENSE_WITH("\"architectures\": [\"Qwen2Model\"]")->lines, "output head");
  const imported *got = DENSE_WITH("\"architectures\": [\"Qwen2ForRewardModel\"]");
  assert_lacks(got->lines, "output head");
  assert_contains(got->remarks, "no head for the vocabulary");
}

TEST(keeps_a_limit_on_the_gate) {
  assert_contains(EDITED("latent.json", "\"silu\"", "\"silu\", \"swiglu_limit\": 10")->lines,
                  "limit=10");
  assert_contains(MODEL("dense.json", .packed = true)->lines, "gated=silu");
  const imported *got = DENSE_WITH("\"swiglu_limit\": 10", .packed = true);
  assert_lacks(got->lines, "gated=");
  assert_contains(got->remarks, "swiglu_limit of 10");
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
  for (uint64_t seed = 0; seed < 300; ++seed) {
    json_t *config = json_loads(input_fixture(names[seed % 3], NULL, NULL), 0, NULL);
    for (uint64_t hit = 0; hit <= seed % 4; ++hit)
      damage_member(config, mix_bits(seed, hit));
    char *text = json_dumps(config, 0);
    const imported *got =
        import_text("m.json", text, (deployment){.max_tokens = 1, .tp = 1 << seed % 5 / 2});
    accepted += got->ok;
    if (!got->ok) assert_contains(got->why.message, "m.json");
    if (got->ok && !got->report.unserved) assert_contains(got->lines, "output head: ");
    assert_lacks(got->lines, "its family: "); // an error in our own Lua
    free(text);
    json_decref(config);
  }
  assert_in_range(accepted, 30, 270);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(splits_a_dense_model_among_ranks),
      cmocka_unit_test(reads_latent_attention_and_shared_experts),
      cmocka_unit_test(lists_absorbed_decoding_with_the_scale_of_the_expanded_heads),
      cmocka_unit_test(a_mixed_batch_keeps_within_the_tokens),
      cmocka_unit_test(shares_out_experts),
      cmocka_unit_test(knows_what_a_family_leaves_unsaid),
      cmocka_unit_test(follows_the_switches_of_windows),
      cmocka_unit_test(lets_options_replace_the_types),
      cmocka_unit_test(has_situ_only_with_its_usual_betas),
      cmocka_unit_test(lists_rope_with_the_cache_and_only_notes_what_rope_and_route_lack),
      cmocka_unit_test(lists_the_family_s_norm_with_and_without_a_residual),
      cmocka_unit_test(stands_for_every_count_once),
      cmocka_unit_test(gives_a_whole_model_or_a_message_for_any_values),
      cmocka_unit_test(names_the_cause),
      cmocka_unit_test(reports_the_parts_that_it_cannot_serve),
      cmocka_unit_test(counts_the_layers_that_it_cannot_serve_and_keeps_their_projections),
      cmocka_unit_test(takes_its_familys_defaults_and_says_so),
      cmocka_unit_test(gives_a_head_only_to_a_model_that_predicts_tokens),
      cmocka_unit_test(keeps_a_limit_on_the_gate),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
