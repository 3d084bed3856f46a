// `problems`, and what --for keeps of a config for a model.
#include <fcntl.h>
#include <jansson.h>

#include "gen/base/cover.h"
#include "gen/base/files.h"
#include "gen/import/words.h"
#include "tests/support/scratch.h"

#define INPUTS "$ROOT/tests/fixtures/inputs/"

TEST(prints_several_kinds_at_once) {
  put_file("p.txt", "gemm n=2 m=1 k=3\n");
  assert_runs("mkdir m && cp " INPUTS "dense.json m/config.json && echo M,N,K >empty.csv");
  assert_runs("tilesmith problems - m empty.csv " INPUTS "bench.log --max-tokens 3 <p.txt");
  assert_contains(shell_output(), "gemm m=1 n=2 k=3 dtype=bf16\n# norm\nnorm rows=1 columns=384");
  assert_contains(shell_output(), "gemm m=3 n=96 k=64");
  assert_contains(shell_errors(), "empty.csv: note: the table has a header but no rows");
  assert_runs("tilesmith problems m --max-tokens 7 --json");
  assert_contains(shell_output(), "\"m/config.json:4\"");
  assert_contains(shell_output(), "\"output head\"");
  assert_prints("88\n",
                "tilesmith problems m --max-tokens 7 --all-counts | tilesmith problems - | wc -l");
  assert_refused("empty.csv gives no problem", "tilesmith problems empty.csv");
  assert_refused("--tp 8 goes only with --for",
                 "tilesmith list $ROOT/configs/quickstart.lua --tp 8");
}

TEST(fails_on_rows_unless_they_may_be_skipped) {
  put_file("c.lua", "gemm { arch = 'gfx942', tile = { 64, 64, 64 } }");
  put_file("t.csv", "M,N,K,dtype\n64,64,64,bf16\n1,1,1,float64\n");
  assert_status(1, "tilesmith problems t.csv");
  assert_string_equal(shell_output(), "gemm m=64 n=64 k=64 dtype=bf16\n");
  assert_contains(shell_errors(), "t.csv:3: not served: ");
  assert_status(1, "tilesmith generate c.lua --for t.csv -o set");
  assert_false(file_exists("set"));
  put_file("u.csv", "M,N,K,dtype\n1,1,1,f16\n1,1,1,float8_e4m3fn\n");
  for (int skips = 0; skips < 2; ++skips) {
    assert_status(!skips, "tilesmith list c.lua --for u.csv %s",
                  skips ? "--for t.csv --skip-unserved" : "");
    assert_contains(shell_errors(), "u.csv:2: the config does not serve");
    assert_contains(shell_errors(), "u.csv:3: the config does not serve");
    assert_contains(shell_errors(), "--dtype fp8");
  }
  assert_contains(shell_output(), "gemm_bf16_64x64x64");
  assert_refused("t.csv:4: not read: ", "echo 1,2 >>t.csv; tilesmith problems t.csv");
}

static json_t *next_selection(const char **at) {
  json_error_t error;
  json_t *line = json_loadb(*at, strcspn(*at, "\n"), 0, &error);
  assert_non_null(line);
  *at += strcspn(*at, "\n") + 1;
  return line;
}

// Against a set that has every count's own winner.
TEST(keeps_few_instances_that_serve_every_count_near_the_best) {
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'f16', epilogue = each { 'none', 'bias' },\n"
                    "  tile = { each { 16, 32, 48, 64, 96, 128 }, each { 64, 128 }, 64 } }\n"
                    "attention { arch = 'gfx942', dtype = 'f16', dim = 32, paged = true,\n"
                    "  tile = { each { 64, 128 }, 64 } }");
#define MODEL INPUTS "dense.json --max-tokens 1500"
  assert_runs("tilesmith problems " MODEL " --all-counts | grep -Ev '^(rope|norm)' >all.txt");
  assert_runs("tilesmith generate c.lua -o few --for " MODEL);
  assert_contains(shell_errors(), "there is no rope instance, so the model's calls of it are left");
  assert_contains(shell_errors(), "there is no norm instance");
  assert_runs("tilesmith select few --for " MODEL);
  assert_runs("tilesmith generate c.lua -o best --for all.txt");
  assert_runs("test $(ls few/gfx942/*.hip | wc -l) -lt $(ls best/gfx942/*.hip | wc -l)");
  assert_runs("for s in few best; do tilesmith select $s --for all.txt --json --runners-up 0 | "
              "grep estimated_us >$s.json; done");
  buffer few = {0}, best = {0};
  assert_true(read_file_at(AT_FDCWD, "few.json", SIZE_MAX, &few));
  assert_true(read_file_at(AT_FDCWD, "best.json", SIZE_MAX, &best));
  int count = 0;
  for (const char *f = few.data, *b = best.data; *f; ++count) {
    json_t *ours = next_selection(&f), *theirs = next_selection(&b);
    assert_true(json_is_false(json_object_get(ours, "general")));
    assert_true(json_number_value(json_object_get(ours, "estimated_us")) <=
                1.0301 * json_number_value(json_object_get(theirs, "estimated_us")));
    json_decref(ours);
    json_decref(theirs);
  }
  assert_int_equal(count, 10 * 1500 - 15);
  buffer_free(&few);
  buffer_free(&best);
}

TEST(says_when_a_model_gets_the_general_instance) {
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'f16', tile = { 64, 64, 64 } }");
  assert_runs("tilesmith list c.lua --skip-unserved --max-tokens 9 --for " INPUTS "dense.json");
  assert_contains(shell_errors(), "the qkv projection gets the slow general instance at 9 of 9");
  assert_contains(shell_errors(), "attention decode: the config does not serve");
}

TEST(says_what_to_do_about_a_missing_type_or_config) {
  const char *list =
      "tilesmith list gemm_scaled --skip-unserved --max-tokens 2 --dtype e5m2 --for " INPUTS
      "latent.json";
  assert_runs("%s --arch gfx90a,gfx950", list);
  assert_contains(shell_errors(), "output projection left out: gfx90a has no 8-bit floats");
  assert_status(1, "%s --arch gfx90a", list);
  assert_contains(shell_errors(), "no dtype=e5m2; --dtype gives a model another type");
  assert_refused("cannot read ./config.json: No such file", "tilesmith problems .");
}

#define QUANTISED "--for m.json --max-tokens 20 --kv fp8"
#define NOTES                                                                                      \
  "tilesmith: note: gfx90a has no fp8 products, so there the model's fp8 weights take 16-bit "     \
  "activations\n"                                                                                  \
  "tilesmith: note: gfx90a has no 8-bit floats, so there the model's cache has 16 bits\n"          \
  "tilesmith: note: gfx90a has no mxfp8 products, so there the model's mxfp4 weights take 16-bit " \
  "activations\n"                                                                                  \
  "tilesmith: note: gfx942 has no mxfp8 products, so there the model's mxfp4 weights take 16-bit " \
  "activations\n"

TEST(falls_back_on_16_bit_activations_for_each_architecture) {
  assert_runs("sed 's/\"hidden_act/\"expert_dtype\": \"fp4\", &/' " INPUTS "latent.json >m.json");
  assert_runs("tilesmith generate full --arch gfx90a,gfx942,gfx950 -o set " QUANTISED " 2>errors");
  assert_prints(NOTES, "grep '^tilesmith: note' errors");
  assert_runs("tilesmith select set --require-tuned --each " QUANTISED " 2>errors");
  assert_contains(shell_output(),
                  "gfx90a  flatmm m=1 n=640 k=1792 dtype=bf16 weights=fp8 scale=block");
  assert_contains(shell_output(),
                  "gfx942  gemm m=1 n=640 k=1792 dtype=fp8 x_type=bf16 scale=block");
  assert_contains(shell_output(),
                  "gfx950  moe tokens=1 hidden=640 inter=256 experts=16 topk=3 dtype=mxfp8");
  assert_lacks(shell_output(), "skipped");
  assert_prints(NOTES, "grep '^tilesmith: note' errors");
  assert_runs("tilesmith generate full --arch gfx90a --only 'norm_bf16_general' -o bare");
  assert_status(1, "tilesmith diff set bare --arch gfx90a " QUANTISED);
  assert_contains(shell_output(), "k=1792 dtype=bf16 weights=fp8 scale=block");

  // The set also takes an A that is quantised already.
  assert_runs(
      "tilesmith problems m.json --max-tokens 20 --kv fp8 | sed 's/ x_type=bf16//' >lines.txt");
  assert_runs("tilesmith select set --require-tuned --arch gfx950 --for lines.txt");
  // Lines are never rewritten.
  assert_status(1, "tilesmith select set --arch gfx90a --for lines.txt");
  assert_contains(shell_output(), "gfx90a has no 8-bit floats");
  assert_runs(
      "tilesmith problems m.json --max-tokens 20 --kv fp8 --arch gfx90a --all-counts >own.txt && "
      "tilesmith select set --arch gfx90a --for own.txt");
  assert_refused("did you mean 'gfx90a'", "tilesmith problems m.json --arch gfx9a");
  assert_refused("one architecture", "tilesmith problems m.json --arch gfx90a,gfx942");
}

#define ONE_CALL " --for m.json --as one.lua --max-tokens 1"
#define ITS_FALLBACK "flatmm m=1 n=64 k=256 dtype=bf16 weights=mxfp4"

TEST(tunes_verifies_and_predicts_the_fallback) {
  put_file("m.json",
           "{\"model_type\": \"one\", \"architectures\": [\"OneModel\"], \"num_hidden_layers\": 1, "
           "\"quantization_config\": {\"quant_algo\": \"MXFP4\"}}");
  put_file("one.lua",
           "family 'one' { parts = { full_attention = {},\n"
           "  dense = function(_, add) add.projection { 'only', k = 256, { 'w', 64 } } end } }");
  put_file("c.lua", "flatmm { arch = 'gfx942', tile = { 16, 64, 128 }, open = true }");
  assert_runs(
      "tilesmith tune c.lua --predict --arch gfx942 --candidates 1 --set set -o t.txt" ONE_CALL);
  assert_contains(file_text("t.txt"), ITS_FALLBACK);
  assert_contains(shell_errors(), "gfx942 has no mxfp4 products");
  for (const char *const *command = WORDS("verify set --simulate", "predict set"); *command;
       ++command) {
    assert_runs("tilesmith %s" ONE_CALL, *command);
    assert_contains(shell_output(), ITS_FALLBACK);
    assert_contains(shell_errors(), "gfx942 has no mxfp4 products");
  }
}

TEST(has_tuned_stock_instances_for_models) {
  assert_runs("tilesmith list $ROOT/configs/full.lua --arch gfx950,sm_90 --tp 2 --max-tokens 300 "
              "--for " INPUTS "sinks.json --for " INPUTS "latent.json");
  assert_lacks(shell_errors(), "general");
  assert_contains(shell_output(), "attention_bf16_d192v128_16x32");
}

TEST(drops_a_choice_that_later_ones_replace) {
  static const bool needs[][4] = {{1, 1, 0, 0}, {1, 0, 1, 0}, {1, 1, 0, 0},
                                  {1, 0, 1, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}};
  cover table = {.candidate_count = 4};
  for (size_t i = 0; i < sizeof needs / sizeof *needs; ++i)
    cover_add_need(&table, needs[i]);
  bool chosen[4] = {[3] = true};
  cover_choose(&table, chosen);
  assert_memory_equal(chosen, ((bool[]){0, 1, 1, 1}), sizeof chosen);
  cover_free(&table);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(prints_several_kinds_at_once),
      in_scratch(fails_on_rows_unless_they_may_be_skipped),
      in_scratch(keeps_few_instances_that_serve_every_count_near_the_best),
      in_scratch(says_when_a_model_gets_the_general_instance),
      in_scratch(says_what_to_do_about_a_missing_type_or_config),
      in_scratch(falls_back_on_16_bit_activations_for_each_architecture),
      in_scratch(tunes_verifies_and_predicts_the_fallback),
      in_scratch(has_tuned_stock_instances_for_models),
      cmocka_unit_test(drops_a_choice_that_later_ones_replace),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
