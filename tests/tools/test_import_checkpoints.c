// A checkpoint's folder: the files beside its config, and the headers of its weights.
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gen/base/files.h"
#include "tests/support/scratch.h"

#define PROBLEMS "tilesmith problems m --max-tokens 1"
#define LAYER "model.layers.0."

static void put_config(const char *more_keys) {
  char *text = new_string(
      "{\"model_type\": \"mixtral\", \"hidden_size\": 256, \"num_attention_heads\": 4, "
      "\"num_key_value_heads\": 2, \"intermediate_size\": 384, \"num_local_experts\": 2, "
      "\"num_experts_per_tok\": 1, \"num_hidden_layers\": 1, \"vocab_size\": 100, "
      "\"torch_dtype\": \"bfloat16\"%s}",
      more_keys);
  put_file("m/config.json", text);
  free(text);
}

static void put_header(const char *path, uint64_t size, const char *header) {
  char length[8];
  for (int byte = 0; byte < 8; ++byte)
    length[byte] = (char)(size >> 8 * byte);
  const int file = creat(path, 0644);
  assert_true(write_fully(file, length, 8) && write_fully(file, header, strlen(header)));
  assert_int_equal(close(file), 0);
}

// Each line of `tensors` is a name, a type and a shape.
static void put_weights(const char *tensors) {
  json_t *entries = json_pack("{s{ss}}", "__metadata__", "format", "pt");
  char name[200], dtype[20], shape[80];
  for (int length = 0; sscanf(tensors, "%199s %19s %79s%n", name, dtype, shape, &length) == 3;
       tensors += length)
    json_object_set_new(entries, name,
                        json_pack("{ssso}", "dtype", dtype, "shape", json_loads(shape, 0, NULL)));
  char *header = json_dumps(entries, 0);
  put_header("m/model.safetensors", strlen(header), header);
  free(header);
  json_decref(entries);
}

#define WHOLE                                                                                      \
  "model.embed_tokens.weight BF16 [100,256]\n lm_head.weight BF16 [100,256]\n" LAYER               \
  "input_layernorm.weight BF16 [256]\n" LAYER "self_attn.q_proj.weight BF16 [256,256]\n" LAYER     \
  "self_attn.k_proj.weight BF16 [128,256]\n" LAYER                                                 \
  "self_attn.v_proj.weight BF16 [128,256]\n" LAYER                                                 \
  "self_attn.o_proj.weight BF16 [256,256]\n" LAYER                                                 \
  "block_sparse_moe.gate.weight BF16 [2,256]\n" LAYER                                              \
  "mlp.experts.gate_up_proj BF16 [2,768,256]\n" LAYER "mlp.experts.down_proj BF16 [2,256,384]\n"

static void assert_named(const char *tensors, const char *part) {
  put_weights(tensors);
  assert_status(1, PROBLEMS);
  assert_contains(shell_errors(), "m/model.safetensors: not served: ");
  assert_contains(shell_errors(), part);
}

static void assert_fit(const char *tensors) {
  put_weights(tensors);
  assert_runs(PROBLEMS);
}

TEST(holds_the_weights_against_the_config) {
  put_config("");
  assert_fit(WHOLE "vision_tower.fc.weight BF16 [7,9]");
  assert_string_equal(shell_errors(), "");
  assert_named(WHOLE LAYER "self_attn.g_proj.weight BF16 [4,256]", LAYER
               "self_attn.g_proj.weight BF16 [4, 256] is a matrix that no problem accounts for");
  assert_runs(PROBLEMS " --skip-unserved");
  assert_named("model.layers.1.self_attn.q_proj.weight BF16 [256,256]", "no problem accounts for");
  assert_named(LAYER "self_attn.q_proj.weight BF16 [512,256]",
               "is [512, 256], but the config makes it [256, 256]");
  assert_named(LAYER "self_attn.q_proj.weight F8_E4M3 [256,256]",
               "is F8_E4M3, but the config makes it bf16");
  assert_named(LAYER "self_attn.q_proj.bias BF16 [256]",
               "a bias that the config does not give the qkv");
  assert_named(LAYER "block_sparse_moe.experts.2.w1.weight BF16 [384,256]",
               "for 3 experts, but the config has 2");
  assert_named("lm_head.weight BF16 [128,256]", "lm_head.weight is [128, 256]");
  assert_fit(LAYER "self_attn.q_proj.weight F32 [256,256]");
  assert_contains(shell_errors(), "assumed that it is converted");
  assert_contains(shell_errors(), "the weights lack 7 of the config's matrices");
}

#define K LAYER "self_attn.k_proj."

TEST(knows_how_quantised_weights_are_stored) {
  put_config(
      ", \"quantization_config\": {\"quant_method\": \"fp8\", \"weight_block_size\": [128, 128]}");
  assert_fit(K "weight F8_E4M3 [128,256]\n" K "weight_scale_inv F32 [1,2]");
  assert_named(K "weight BF16 [128,256]", "is BF16, but the config makes it fp8");
  assert_named(K "weight_scale F32 [128,1]", "does not fit the config's block scales");
  put_config(", \"quantization_config\": {\"quant_method\": \"gptq\", \"group_size\": 64}");
  assert_fit(K "qweight I32 [32,128]\n" K "scales F16 [4,128]\n" K "qzeros I32 [4,16]\n" K
               "g_idx I32 [256]");
  assert_fit(K "weight_packed I32 [128,32]\n" K "weight_scale BF16 [128,4]");
  assert_named(K "qweight I32 [64,128]", "is [64, 128]");
  assert_named(K "scales F16 [2,128]", "group-of-64 scales");
  put_config(", \"quantization_config\": {\"quant_method\": \"mxfp4\"}");
  assert_fit(LAYER "mlp.experts.down_proj_blocks U8 [2,256,12,16]\n" LAYER
                   "mlp.experts.down_proj_scales U8 [2,256,12]");
  assert_named(LAYER "mlp.experts.down_proj_blocks U8 [2,256,8,16]", "is [2, 256, 8, 16]");
  put_config(", \"quantization_config\": {\"quant_algo\": \"NVFP4\"}");
  assert_fit(K "weight U8 [128,128]\n" K "weight_scale F8_E4M3 [128,16]\n" K
               "weight_scale_2 F32 []");
  assert_named(K "weight_scale U8 [128,8]", "group-of-16 scales");
  put_config(", \"quantization_config\": {\"quant_algo\": \"MXFP4\"}");
  assert_fit(K "weight U8 [128,128]\n" K "weight_scale U8 [128,8]");
  put_config(", \"quantization_config\": {\"quant_method\": \"mxfp8\"}");
  assert_fit(K "weight F8_E4M3 [128,256]\n" K "weight_scale_inv U8 [128,8]");
  assert_named(K "weight U8 [128,128]", "is [128, 128]");
  put_config(", \"quantization_config\": {\"quant_algo\": \"W8A16\"}");
  assert_fit(K "weight_packed I32 [128,64]\n" K "weight_scale BF16 [128,1]");
}

TEST(has_act_order_only_with_a_g_idx) {
  put_config(", \"quantization_config\": {\"quant_method\": \"gptq\", \"desc_act\": true}");
  assert_fit(K "qweight I32 [32,128]\n" K "g_idx I32 [256]");
  assert_contains(shell_output(), "act_order=1");
  assert_fit(K "qweight I32 [32,128]");
  assert_lacks(shell_output(), "act_order");
  assert_contains(shell_errors(), "its weights have no g_idx");
  put_config(", \"quantization_config\": {\"quant_method\": \"gptq\"}");
  assert_named(K "weight_g_idx I32 [256]", "is an activation order");
}

TEST(refuses_damaged_weights_and_reads_no_data) {
  put_config("");
  put_weights(WHOLE);
  assert_runs("truncate -s 1T m/model.safetensors && " PROBLEMS);
  put_header("m/model.safetensors", 65 << 20, "{}");
  assert_refused("m/model.safetensors: not read: it is no safetensors file, or is cut short",
                 PROBLEMS);
  assert_refused("larger than 64 MiB", "truncate -s 1G m/model.safetensors && " PROBLEMS);
  put_header("m/model.safetensors", UINT64_MAX, "{}");
  assert_refused("cut short", PROBLEMS);
  put_header("m/model.safetensors", 2, "{,");
  assert_refused("not a JSON object", PROBLEMS);
  put_weights("a BF16 [-1]");
  assert_refused("the tensor a lacks", PROBLEMS);
  assert_refused("too short", ": >m/model.safetensors && " PROBLEMS);
  assert_refused("not a regular file",
                 "rm m/model.safetensors && mkfifo m/model.safetensors && " PROBLEMS);
  assert_refused("No such file",
                 "rm m/model.safetensors && ln -s gone m/model.safetensors && " PROBLEMS);
  assert_runs("rm m/model.safetensors && echo version 1 >m/model.safetensors && " PROBLEMS);
  assert_contains(shell_errors(), "Git LFS pointers");
  assert_runs("mv m/model.safetensors m/pytorch_model.bin && " PROBLEMS);
  assert_contains(shell_errors(), "not in safetensors files");
}

#define MODELOPT "{\"quantization\": {\"quant_algo\": \"FP8\",\n\"kv_cache_quant_algo\": \"FP8\"}}"

TEST(reads_the_quantisers_own_files) {
  put_config("");
  put_file("m/hf_quant_config.json", MODELOPT);
  assert_runs(
      PROBLEMS
      " >folder && cd m && tilesmith problems config.json --max-tokens 1 | diff - ../folder");
  assert_contains(file_text("folder"), "gemm m=1 n=512 k=256 dtype=fp8 x_type=bf16 scale=tensor\n");
  assert_contains(file_text("folder"), "kv=fp8");
  assert_runs(
      "sed -i 's/$/\\r/' m/hf_quant_config.json && iconv -t utf-16 m/hf_quant_config.json >x && "
      "mv x m/hf_quant_config.json && " PROBLEMS " | diff - folder");
  assert_runs("cp m/config.json m/other.json && tilesmith problems m/other.json");
  assert_contains(shell_errors(), "hf_quant_config.json is not read");
  put_config(
      ", \"quantization_config\": {\"quant_method\": \"fp8\", \"activation_scheme\": \"static\"}");
  assert_runs(PROBLEMS " | diff - folder");
  put_config(", \"quantization_config\": {\"quant_method\": \"gptq\"}");
  assert_status(1, PROBLEMS);
  assert_contains(shell_errors(), "('modelopt') contradicts the one that is listed ('gptq')");
  put_config("");
  put_file("m/hf_quant_config.json", "{\n\"quantization\": ");
  assert_refused("m/hf_quant_config.json:2: bad JSON", PROBLEMS);
  assert_runs("rm m/hf_quant_config.json");
  put_file("m/quantize_config.json", "{\"bits\": 4, \"group_size\": 64}");
  assert_runs(PROBLEMS " | grep 'weights=int4 group=64'");
  put_file("m/quantize_config.json", "{\"bits\": 3}");
  assert_status(1, PROBLEMS);
  assert_contains(shell_errors(), "m/quantize_config.json:1: not served: int3 weights");
}

#define GENERATE "tilesmith generate c.lua --for m --tp 2 --max-tokens 2 --skip-unserved -o set"

TEST(the_manifest_records_what_made_the_set) {
  put_config("");
  put_file("m/hf_quant_config.json", MODELOPT);
  put_file("c.lua", "gemm { arch = 'gfx942' }\n");
  assert_runs(GENERATE " --json");
  assert_contains(shell_output(), "\"config_files\": [\"c.lua\", \"m/hf_quant_config.json\"]");
  assert_runs("for f in c.lua m/config.json m/hf_quant_config.json; do grep -F "
              "\"{\\\"cksum\\\": $(cksum <$f | cut -d' ' -f1), \\\"name\\\": \\\"${f#m/}\\\"}\" "
              "set/manifest.json || exit; done");
  assert_contains(shell_output(),
                  "\"options\": {\"max-tokens\": 2, \"skip-unserved\": true, \"tp\": 2}");
  assert_runs("sed -i 's/$/\\r/' c.lua && tilesmith generate $PWD/c.lua --for $PWD/m/ --tp 2 "
              "--max-tokens 2 "
              "--skip-unserved -o again && diff -r set again");

  // A comment changes the record, but no kernel.
  assert_runs("echo '-- a comment' >>c.lua && " GENERATE " --check");
  assert_contains(shell_errors(), "made from other files or options");
  assert_runs("touch set/libtilesmith.so && " GENERATE " && test -f set/libtilesmith.so");
  assert_contains(shell_output(), "1 file written");

  // As the first release wrote it.
  assert_runs(
      "sed -i /made_from/d set/manifest.json && tilesmith select set gemm m=1 n=1 k=1 && " GENERATE
      " --check");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(holds_the_weights_against_the_config),
      in_scratch(knows_how_quantised_weights_are_stored),
      in_scratch(has_act_order_only_with_a_g_idx),
      in_scratch(refuses_damaged_weights_and_reads_no_data),
      in_scratch(reads_the_quantisers_own_files),
      in_scratch(the_manifest_records_what_made_the_set),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
