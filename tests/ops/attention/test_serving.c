// Latent, chunked and listed caches, unequal lengths and invariant calls, from the stock configs.
#include "tests/support/scratch.h"

TEST(passes_with_specialised_instances) {
  assert_runs("cp $ROOT/tests/problems/serving.txt p.txt && tilesmith build full --arch gfx942 "
              "--for p.txt --compiler clang-22 -o set");
  assert_null(strstr(shell_errors(), "scratch"));
  assert_runs("tilesmith select set --for p.txt --require-tuned");
  assert_prints("17 passed, 0 failed\n", "tilesmith verify set --simulate --for p.txt | tail -n 1");
  assert_status(1, "tilesmith tune set --predict -o t.txt 'gemm m=3 n=256 k=4096 invariant=1'");
  assert_contains(shell_errors(), "no table applies to an invariant call");
}

TEST(unequal_sequences_are_scheduled_on_the_device) {
  assert_runs("cp $ROOT/tests/problems/unequal.txt p.txt && tilesmith build full --arch gfx942 "
              "--for p.txt --compiler clang-22 -o set");
  assert_null(strstr(shell_errors(), "scratch"));
  assert_prints("6 passed, 0 failed\n", "tilesmith verify set --simulate --for p.txt | tail -n 1");
  assert_prints("6\n", "tilesmith predict set --for p.txt --json | grep -c _schedule");
  // One part for the keys has always meant no workspace.
  assert_runs("tilesmith select set --json \"$(grep 900000 p.txt) split_kv=1\"");
  assert_contains(shell_output(), "\"workspace_bytes\": 0, \"basis");
  assert_runs("tilesmith predict set --json 'attention batch=4 heads=8 kv_heads=2 q_len=1 "
              "kv_len=900 max_kv_len=1000 dim=128 page=16'");
  assert_null(strstr(shell_output(), "_schedule"));
}

TEST(decodes_beside_a_chunk_get_a_tile_of_their_own) {
  static const char chunk[] = "attention dim=128 page=16 mask=causal";
  put_file("c.lua", "attention { arch = 'gfx942', pipeline = 'pingpong', paged = true }");
  assert_runs("tilesmith build c.lua --compiler clang-22 -o set");
  assert_runs("tilesmith predict set --json '%s heads=32 kv_heads=8 kv_len=4000 q_len='$(yes 1, | "
              "head -n 40 | "
              "tr -d '\\n')512",
              chunk);
  assert_contains(shell_output(), "_decode\"");
  assert_runs("tilesmith predict set --json '%s heads=32 kv_heads=8 kv_len=4000 q_len=500,512,490'",
              chunk);
  assert_null(strstr(shell_output(), "_decode"));
  // Short sequences of one tile and of two, split and whole, and a list that stays empty.
  assert_runs("for q in 1,8,50,1,9,0 20,20,20,20,20,70; do "
              "echo %s q_len=$q kv_len=300,70,200,5,9,1 split_kv=3 lse=1 kv_heads=1 heads=4; "
              "done >p.txt",
              chunk);
#define FORCED " --for p.txt --instance $(tilesmith list c.lua | grep pingpong)"
  assert_prints("2\n", "tilesmith predict set --json" FORCED " | grep -c '_decode\"'");
  assert_prints("2 passed, 0 failed\n", "tilesmith verify set --simulate" FORCED " | tail -n 1");
}

// The default goes by the sizes, and with them the table has other winners.
TEST(an_invariant_call_takes_one_instance_and_no_split_for_any_batch) {
  static const char *const lines[] = {
      "gemm m=$n n=4096 k=14336", "flatmm m=$n n=7168 k=2048 dtype=fp8 scale=block",
      "moe tokens=$n hidden=2048 inter=768 experts=128 topk=8",
      "attention heads=32 kv_heads=8 q_len=$n kv_len=$((n + 999)) dim=128 mask=causal"};
  for (size_t i = 0; i < sizeof lines / sizeof *lines; ++i)
    assert_runs("for n in 1 16 300 4096; do echo %s; done >%zu.txt", lines[i], i);
  assert_runs("sed 's/$/ invariant=1/' ?.txt | cat - ?.txt >all.txt && tilesmith generate full "
              "--arch gfx942 --for all.txt --tuning mi300x -o set");
#define CHOICES " | cut -d, -f4,7 | sort -u"
  for (size_t i = 0; i < sizeof lines / sizeof *lines; ++i) {
    assert_runs("tilesmith select set --for %zu.txt --json" CHOICES, i);
    assert_true(strchr(shell_output(), '\n')[1]);
    assert_runs("sed 's/$/ invariant=1/' %zu.txt >one.txt && "
                "tilesmith select set --for one.txt --json" CHOICES,
                i);
    assert_string_equal(strchr(shell_output(), ','), ", \"split_k\": 1\n");
  }
}

TEST(an_invariant_call_is_refused_what_would_change_its_bits) {
  static const char *const cases[][2] = {
      {"gemm m=8 n=64 k=64 split_k=2", "split_k does not go with invariant"},
      {"flatmm m=8 n=64 k=64 reduce=atomic", "reduce=atomic does not go with invariant"},
      {"moe tokens=1 hidden=64 inter=64 experts=2 topk=1 split_k=2", "split_k does not go"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i)
    assert_refused(cases[i][1], "echo %s invariant=1 >p.txt && tilesmith problems p.txt",
                   cases[i][0]);
  put_file("c.lua", "gemm { arch = 'gfx942', tile = { 32, 64, 64 } }");
  assert_runs("tilesmith generate c.lua -o set");
  assert_runs("tilesmith select set 'gemm m=8 n=64 k=512 lda=513'");
  assert_status(1, "tilesmith select set 'gemm m=8 n=64 k=512 lda=513 invariant=1' >&2");
  assert_contains(shell_errors(), "every batch of an invariant call takes one instance");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(passes_with_specialised_instances),
      in_scratch(unequal_sequences_are_scheduled_on_the_device),
      in_scratch(decodes_beside_a_chunk_get_a_tile_of_their_own),
      in_scratch(an_invariant_call_takes_one_instance_and_no_split_for_any_batch),
      in_scratch(an_invariant_call_is_refused_what_would_change_its_bits),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
