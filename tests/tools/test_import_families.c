// Unknown families, --as, and families in users' own files.
#include "tests/support/scratch.h"

#define PROBLEMS "tilesmith problems config.json --max-tokens 1"
#define SIZES                                                                                      \
  "\"num_attention_heads\": 2, \"intermediate_size\": 96, \"num_hidden_layers\": 3, "              \
  "\"vocab_size\": 8"
#define NOVEL                                                                                      \
  "{\"model_type\": \"novel\", \"hidden_size\": 64, \"mixer_rank\": 5, \"rms_norm_eps\": "         \
  "1e-6, " SIZES "}"

TEST(does_not_guess_at_an_unknown_family) {
  put_file("config.json", NOVEL);
  assert_status(1, PROBLEMS);
  assert_string_equal(shell_output(), "");
  assert_contains(shell_errors(), "config.json:1: not served: the family 'novel' is not known");
  assert_contains(shell_errors(), "beside Llama's: mixer_rank. --as FAMILY");
  assert_status(1, "tilesmith generate quickstart --for config.json --skip-unserved -o set");
  assert_false(file_exists("set"));
}

TEST(reads_it_as_the_family_that_is_asked_for) {
  put_file("config.json", NOVEL);
  assert_runs(PROBLEMS " --as Llama");
  assert_contains(shell_output(), "gemm m=1 n=192 k=64 dtype=bf16\n");
  assert_contains(shell_errors(), "read as llama, which has no use for: mixer_rank\n");
  assert_refused(
      "lacks num_key_value_heads, head_dim: add the keys. A model that is read as another family",
      PROBLEMS " --as qwen3");
  assert_refused("unknown family 'lama'; did you mean 'llama'?", PROBLEMS " --as lama");
  assert_refused("--as llama goes only with --for", "tilesmith list quickstart --as llama");
}

TEST(takes_a_family_from_a_users_file) {
  put_file("config.json", NOVEL);
  put_file("own.lua",
           "local function mixer(c, add)\n"
           "  add.unserved 'a mixer'\n"
           "  add.projection { 'mixer in', k = c.hidden_size, { 'mixer.w', c.mixer_rank } }\n"
           "end\n"
           "family 'novel' {\n"
           "  like = 'llama', keys = { mixer_rank = 'size' }, rules = { gated = false },\n"
           "  defaults = { layer_types = function(c) return c.layer == 1 and 'mixer' or "
           "'attention' end },\n"
           "  parts = { mixer = mixer },\n"
           "}\n");
  assert_status(1, PROBLEMS " --as own.lua");
  assert_contains(shell_errors(), "not served: a mixer, in 1 of 3 layers\n");
  assert_contains(shell_output(), "# mixer in\ngemm m=1 n=5 k=64 ");
  assert_contains(shell_output(), "# up projection\ngemm m=1 n=96 k=64 ");
  assert_runs(PROBLEMS
              " --as own.lua --skip-unserved >clean && "
              "(printf '\\xef\\xbb\\xbf' && sed 's/$/\\r/' own.lua) >saved.lua && " PROBLEMS
              " --as saved.lua --skip-unserved | diff - clean");
}

TEST(finds_a_family_that_was_added_to_the_stock) {
  put_file("config.json", NOVEL);
  assert_runs("cp $TILESMITH alone && ./alone problems config.json --as llama >clean");
  assert_runs("mkdir configs && cp -r $ROOT/configs/models configs/");
  put_file("configs/models/novel.lua", "family 'novel' { like = 'llama' }");
  assert_runs("./alone problems config.json | diff - clean");
}

TEST(names_the_mistakes_in_a_family) {
  static const bad_config files[] = {
      {"", "own.lua declares no family"},
      {"family 'a' {} family 'b' {}", "several families, and none is 'novel'"},
      {"family 'novel' {", "own.lua:1: "},
      {"\nfamily 'novel' { default = {} }",
       "own.lua:2: family 'novel': unknown member 'default'; did you mean 'defaults'"},
      {"family 'novel' { like = 'lama' }", "did you mean 'llama'"},
      {"family 'novel' { like = 'b' } family 'b' { like = 'novel' }", "like itself"},
      {"family 'novel' { defaults = { head_dims = 4 } }", "did you mean 'head_dim'"},
      {"family 'novel' { defaults = { head_dim = -4 } }", "defaults.head_dim takes a whole number"},
      {"family 'novel' { keys = { a = 'sise' } }", "did you mean 'size'"},
      {"family 'novel' { parts = { dense = 'mpl' } }", "unknown part 'mpl'"},
      {"family 'novel' { rules = { head_dim = function(c)\nreturn c.hiden_size end } }",
       "own.lua:2: unknown key"},
      {"family 'novel' { rules = { head_dim = function() return 0.5 end } }",
       "head_dim comes out as 0.5"},
      {"family 'novel' { parts = { dense = function(c, add) add.projection { 'p', k = -1, { 'w', 1 "
       "} } end } }",
       "own.lua:1: a size is a whole number"},
      {"family 'novel' { parts = { dense = function(c, add) add.projection { 'p', k = 1, baias = "
       "true, { 'w', 1 } } end } }",
       "did you mean 'bias'"},
      {"family 'novel' { modules = { q = '$nowhere.q' } }", "does not define the module $nowhere"},
      {"family 'novel' { parts = { dense = function(c, add) add.attention { kv_heads = 1 } end } }",
       "own.lua:1: a size is a whole number from 1 up, not nil"},
      {"io.open('config.json')", "'io' is not available"},
      {"family 'novel' { rules = { head_dim = function() return os.time() end } }",
       "'os' is not available"},
      {"local t = ('x'):rep(1 << 30) t = t .. t", "memory"},
      {0}};
  put_file("config.json", NOVEL);
  for (const bad_config *file = files; file->text; ++file) {
    put_file("own.lua", file->text);
    assert_refused(file->message, PROBLEMS " --as own.lua");
  }
  assert_refused("cannot read gone.lua", PROBLEMS " --as gone.lua");
}

// transformers lacks these, so the oracle cannot build them.
TEST(reads_the_families_that_bring_their_own_code) {
  static const struct {
    const char *config, *lines;
  } models[] = {
      {"\"chatglm\", \"architectures\": [\"ChatGLMModel\"], \"num_layers\": 2, \"hidden_size\": "
       "64, "
       "\"num_attention_heads\": 4, \"kv_channels\": 32, \"multi_query_attention\": true, "
       "\"multi_query_group_num\": 2, \"add_qkv_bias\": true, \"ffn_hidden_size\": 80, "
       "\"padded_vocab_size\": 9",
       "n=256 k=64 epilogue=bias\nn=64 k=128\nn=160 k=64\nn=64 k=80\nn=9 k=64\n"},
      {"\"qwen\", \"hidden_size\": 64, " SIZES,
       "n=192 k=64 epilogue=bias\nn=64 k=64\nn=96 k=64\nn=64 k=48\nn=8 k=64\n"},
      {"\"internlm2\", \"bias\": false, \"num_key_value_heads\": 1, \"hidden_size\": 64, " SIZES,
       "n=128 k=64\nn=64 k=64\nn=192 k=64\nn=64 k=96\nn=8 k=64\n"},
      {"\"nemotron-nas\", \"hidden_size\": 512, " SIZES ", \"block_configs\": ["
       "{\"attention\": {\"n_heads_in_group\": 2}, \"ffn\": {\"ffn_mult\": 1.3}}, "
       "{\"attention\": {\"no_op\": true}, \"ffn\": {\"no_op\": true}}, "
       "{\"attention\": {\"no_op\": true}, \"ffn\": {\"replace_with_linear\": true}}]",
       "n=1024 k=512\nn=512 k=512\nn=1024 k=512\nn=512 k=512\nn=512 k=512\nn=8 k=512\n"},
  };
  for (size_t i = 0; i < sizeof models / sizeof *models; ++i)
    assert_prints(models[i].lines,
                  "echo '{\"model_type\": %s}' >config.json && " PROBLEMS
                  " | sed -n 's/ dtype=bf16//; s/^gemm m=1 //p'",
                  models[i].config);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(does_not_guess_at_an_unknown_family),
      in_scratch(reads_it_as_the_family_that_is_asked_for),
      in_scratch(takes_a_family_from_a_users_file),
      in_scratch(finds_a_family_that_was_added_to_the_stock),
      in_scratch(names_the_mistakes_in_a_family),
      in_scratch(reads_the_families_that_bring_their_own_code),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
