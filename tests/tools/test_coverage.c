// `select --for` as a check in CI, and `diff`.
#include "tests/support/scratch.h"

#define TILED "gemm { arch = 'gfx942', tile = { 64, 64, 64 } }\n"
#define SMALL "gemm { arch = 'gfx942', tile = { 16, 64, 64 } }\n"
#define SQUARE "elementwise { name = 'square', expr = 'x * x' }\n"
#define MODEL                                                                                      \
  "{\"model_type\": \"llama\", \"hidden_size\": 64, \"intermediate_size\": 64, "                   \
  "\"num_attention_heads\": 1, \"vocab_size\": 64, \"torch_dtype\": \"bfloat16\"}"
#define PASTE "grep '^  [a-z]* {' report >>c.lua && tilesmith generate c.lua -o set"

static void generate(const char *folder, const char *config) {
  put_file("c.lua", config);
  assert_runs("tilesmith generate c.lua -o %s", folder);
}

TEST(tells_specialised_from_general_from_nothing) {
  generate("set", TILED);
  put_file("p.txt", "gemm m=512 n=512 k=512\ngemm m=512 n=512 k=512 layout=nn\n");
  assert_runs("tilesmith select set --for p.txt");
  assert_contains(shell_output(),
                  "specialised gfx942  gemm m=512 n=512 k=512 dtype=bf16  -> gemm_");
  assert_contains(shell_output(),
                  "general     gfx942  gemm m=512 n=512 k=512 dtype=bf16 layout=nn");
  assert_contains(shell_output(), "\n1 specialised, 1 general, 0 not served\n");
  assert_runs("tilesmith select set --for p.txt --explain | grep -c '^  why '");
  assert_string_equal(shell_output(), "2\n");
  assert_status(1, "tilesmith select set --for p.txt --require-tuned >report");
  assert_runs(PASTE " && tilesmith select set --for p.txt --require-tuned");

  put_file("q.txt", "\ngemm m=512 n=512 k=512 dtype=f16\n");
  assert_status(1, "tilesmith select set --for q.txt");
  assert_contains(shell_output(),
                  "none        gfx942  gemm m=512 n=512 k=512 dtype=f16\n  q.txt:2: ");
  assert_status(1, "tilesmith select set --for p.txt --for q.txt --json");
  assert_contains(shell_output(), "\"coverage\": \"tuned\", \"origin\": \"p.txt:1\", "
                                  "\"config_line\": null");
  assert_contains(shell_output(), "\"coverage\": \"none\", \"origin\": \"q.txt:2\", "
                                  "\"config_line\": \"gemm { arch = \\\"gfx942\\\", dtype = ");
  assert_contains(shell_errors(), "2 specialised, 0 general, 1 not served\n");
}

TEST(the_advised_lines_serve_every_kind_of_problem) {
  generate("set",
           SQUARE "epilogue { name = 'shifted', expr = 'acc + d0', d0 = { shape = 'row' } }"
                  "gemm { arch = each { 'gfx942', 'sm_90' }, dtype = 'f32', b_op = 'square' }");
  put_file("p.txt", "gemm m=64 n=64 k=64 epilogue=shifted a_op=square\n"
                    "gemm m=63 n=61 k=67 dtype=i8 out=i32 epilogue=shifted offset=1\n"
                    "flatmm m=4 n=256 k=256 weights=int4 group=32 gated=gelu\n"
                    "moe tokens=4 hidden=256 inter=256 experts=4 topk=2 form=fused bias=1\n"
                    "moe tokens=4 hidden=99 inter=77 experts=4 topk=2 dtype=fp8 x_type=f16 "
                    "scale=tensor gated=0 act=relu\n"
                    "attention q_len=9 kv_len=9 dim=72 dtype=f16 bias=alibi softcap=30 page=16\n");
  const char *inputs = "--for p.txt $(printf -- '--for %s ' \"$ROOT\"/tests/problems/"
                       "{gemm,flatmm,moe,moe_sort,attention}.txt)";
  assert_status(1, "tilesmith select set %s >report", inputs);
  assert_runs("tail -1 report | grep '^0 specialised, 0 general, [1-9][0-9][0-9]* not served'");
  assert_runs(PASTE " && tilesmith select set %s", inputs);
  assert_contains(shell_output(), " 0 not served");
}

TEST(skips_a_type_that_only_some_architectures_have) {
  generate("set", "gemm { arch = 'gfx90a' } gemm { arch = 'gfx942', dtype = 'fp8' }");
  put_file("p.txt", "gemm m=512 n=512 k=512 dtype=fp8\n");
  assert_prints("1 specialised, 0 general, 0 not served, 1 skipped\n",
                "tilesmith select set --for p.txt --require-tuned | tail -1");
  assert_status(1, "tilesmith select set --for p.txt --arch gfx90a");
  assert_contains(shell_output(), "gfx90a has no 8-bit floats");
  assert_lacks(shell_output(), "gemm {");
}

// Just past a multiple of a tall tile, most of its last one is wasted. So as that tile gets slower,
// the general instance first wins at such a count, which is none of the model's samples.
TEST(checks_a_model_at_every_token_count) {
  generate("set", "gemm { arch = 'gfx942', tile = { 256, 64, 32 } }");
  put_file("config.json", MODEL);
  assert_runs(
      "for ((c = 500; c < 1000000; c += c / 4)); do "
      "sed -i '/256x64x32/s/\"tile_cycles\": *[0-9]*/\"tile_cycles\": '$c/ set/manifest.json;"
      "tilesmith select set --for config.json --max-tokens 1024 --compute-units 1 --each >report;"
      "grep -E '^general .* m=(513|769) ' report && exit; done; exit 1");
}

TEST(gives_a_row_for_each_role_of_a_model) {
  generate("set", TILED SMALL);
  put_file("config.json", "{\"model_type\": \"llama\"}");
  assert_status(1, "tilesmith select set --for config.json --max-tokens 3000 >report");
  assert_prints("9\n", "grep -c ' tokens 1-3000' report");
  assert_runs("grep -E '^specialised gfx942  output head +tokens 1-3000  -> 2 instances: "
              "gemm_bf16_16x64x64[^ ]* ... gemm_bf16_64x64x64' report");
  assert_runs("grep -A3 -E '^none +gfx942  attention decode +tokens' report");
  assert_contains(shell_output(), "\n  such as    attention heads=32 ");
  assert_contains(shell_output(), "\n  add        attention {");
  assert_status(1, "tilesmith select set --for config.json --max-tokens 3000 --each >each");
  assert_prints("130\n", "grep -c '^[a-z]* *gfx942 ' each"); // 10 roles at 13 counts
  assert_runs("test \"$(tail -1 each)\" = \"$(tail -1 report)\"");
  assert_prints("130\n",
                "(tilesmith select set --for config.json --max-tokens 3000 --json || true) | "
                "grep -c '\"role\": '");
}

TEST(diff_gives_the_token_counts_of_a_model_that_move) {
  generate("old", TILED);
  generate("new", "gemm { arch = 'gfx942', tile = { 16, 64, 64 } }");
  put_file("config.json", MODEL);
  assert_runs("tilesmith diff old new --for config.json --max-tokens 32 --json");
  assert_contains(shell_output(), "\"problem\": \"gemm m=32 n=192 k=64 dtype=bf16\"");
  assert_contains(shell_output(), "\"tokens\": [17, 32]}\n");
}

TEST(diff_lists_instances_and_the_problems_that_move) {
  generate("old", TILED SQUARE "gemm { arch = 'gfx942', a_op = 'square', general = true }");
  generate("new", TILED SMALL "gemm { arch = 'gfx90a', dtype = 'f16', general = true }");
  put_file("p.txt", "gemm m=1 n=65536 k=64\ngemm m=8192 n=8192 k=8192\n"
                    "gemm m=8 n=8 k=8 dtype=f16\n");
  assert_runs("tilesmith diff old new --for p.txt");
  assert_contains(shell_output(), "removed  definition  elementwise square\n");
  assert_contains(shell_output(), "added    target  gfx90a\n");
  assert_contains(shell_output(), "added    gfx942  gemm_bf16_16x64x64_");
  assert_contains(shell_output(), "moved    gfx942  gemm m=1 n=65536 k=64 dtype=bf16\n"
                                  "  old  gemm_bf16_64x64x64_");
  assert_contains(shell_output(), "gained   gfx90a  gemm m=8 n=8 k=8 dtype=f16\n  old  not served");
  assert_contains(shell_output(), "instances: 2 added, 1 removed, 0 changed\n"
                                  "problems: 1 moved, 0 changed, 1 gained, 0 lost, 4 as before\n");
  assert_status(1, "tilesmith diff old new --check");
  assert_runs("tilesmith diff old new --arch gfx90a");
  assert_contains(shell_output(), "instances: 1 added, 0 removed");

  put_file("p.txt", "gemm m=8 n=8 k=8 a_op=square\n");
  assert_status(1, "tilesmith diff old new --for p.txt --json");
  assert_contains(shell_output(), "{\"change\": \"lost\", \"kind\": \"problem\", \"arch\": "
                                  "\"gfx942\", \"problem\": \"gemm m=8 n=8 k=8 dtype=bf16 a_op=");
  assert_contains(shell_output(), "\"new\": null}\n");
  assert_contains(shell_errors(), " 1 lost");
}

TEST(diff_finds_changes_under_one_name) {
  generate("old", TILED);
  generate("new", TILED);
  put_file("p.txt", "gemm m=512 n=512 k=512\n");
  assert_prints("instances: 0 added, 0 removed, 0 changed\n", "tilesmith diff old new --check");
  assert_runs("echo >>new/gfx942/$(basename new/gfx942/*spread.hip); echo >>new/include/cdna.h; "
              "sed -i '/spread\"/s/\"blocks_per_cu\": *[0-9]*/\"blocks_per_cu\": 99/' "
              "new/manifest.json");
  assert_runs("tilesmith diff old new --for p.txt");
  assert_contains(shell_output(), "changed  file  include/cdna.h: source\n");
  assert_contains(shell_output(), "_spread: source, blocks_per_cu ");
  assert_contains(shell_output(), " -> 99\n");
  assert_contains(shell_output(), "problems: 0 moved, 1 changed,");
  assert_runs("rm -r old/gfx942 old/include old/runtime; tilesmith diff old new");
  assert_lacks(shell_output(), "source");
}

TEST(diff_names_what_it_cannot_read) {
  generate("old", TILED);
  assert_refused("cannot open the set new", "tilesmith diff old new");
  assert_refused("is not a generated set", "tilesmith diff . old");
  assert_refused("has no 'sm_90'", "tilesmith diff old old --arch sm_90");
  assert_refused("missing.txt", "tilesmith diff old old --for missing.txt");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(tells_specialised_from_general_from_nothing),
      in_scratch(the_advised_lines_serve_every_kind_of_problem),
      in_scratch(skips_a_type_that_only_some_architectures_have),
      in_scratch(gives_a_row_for_each_role_of_a_model),
      in_scratch(checks_a_model_at_every_token_count),
      in_scratch(diff_gives_the_token_counts_of_a_model_that_move),
      in_scratch(diff_lists_instances_and_the_problems_that_move),
      in_scratch(diff_finds_changes_under_one_name),
      in_scratch(diff_names_what_it_cannot_read),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
