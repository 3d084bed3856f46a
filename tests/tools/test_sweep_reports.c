// Shards, merging and reports. These need no kernels, so the sweeps here find no compiler.
#include "tests/support/scratch.h"

#define SWEEP "PATH=$PWD/bin:$PATH CUDA_PATH=$PWD tilesmith sweep c.lua --only '*_64x64x64_*' "
#define MERGE "tilesmith sweep --merge "

static void put_project(void) {
  put_file("c.lua",
           "gemm { arch = 'sm_90', pipeline = 'producer', tile = { 64, 64, 64 },\n"
           "  dtype = each { 'f16', 'bf16' }, epilogue = each { 'none', 'bias', 'add' } }");
  assert_runs("mkdir bin && ln -s /bin/false bin/nvcc");
}

static void sweep_three_shards(void) {
  put_project();
  assert_status(1, "for i in 1 2 3; do " SWEEP "-o s --sample 5 --shard $i/3; done");
}

TEST(without_a_compiler_instances_are_skipped_with_the_reason) {
  put_project();
  assert_status(1, SWEEP "--junit out/r.xml");
  assert_contains(shell_output(), "skipped: no compiler for sm_90");
  assert_contains(shell_output(), "\n0 passed, 0 failed, 6 skipped\n");
  assert_contains(shell_errors(), "nothing could be compiled");
  assert_contains(file_text("out/r.xml"), "<skipped message=\"no compiler for sm_90");
}

TEST(only_the_sample_is_generated_and_a_small_one_says_so) {
  put_project();
  assert_status(1, SWEEP "-o s --sample cover");
  assert_contains(shell_output(), "a sample of 3 of 6 instances covers all 8 option values");
  assert_prints("3\n", "ls s/sm_90 | wc -l");
  assert_status(1, SWEEP "--sample 2");
  assert_contains(shell_output(), "too small: it covers 7 of 8 option values, and lacks gemm epi");
  assert_status(1, SWEEP "--sample 2 --strict");
  assert_contains(shell_errors(), "It takes 3 to cover all");
}

TEST(shards_merge_into_the_whole) {
  sweep_three_shards();
  assert_status(1, SWEEP "--sample 5 --json | sort >whole");
  assert_status(1, MERGE "s --json | sort >merged");
  assert_prints("5\n", "cmp whole merged && wc -l <merged");
  assert_runs(SWEEP "-o empty --shard 7/7");
  assert_string_equal(shell_output(), "0 passed, 0 failed\n");
}

TEST(a_missing_or_unfinished_shard_is_a_failure) {
  sweep_three_shards();
  assert_status(1, "truncate -s -9 s/shard-1-of-3/sweep-results.jsonl && " MERGE
                   "s/shard-[13]-of-3 --junit r.xml");
  assert_contains(shell_output(), "shard 1/3\n        merge: it is unfinished");
  assert_contains(shell_output(), "shard 2/3\n        merge: its results are missing\n"
                                  "        tilesmith sweep c.lua --only '*_64x64x64_*' --sample 5 "
                                  "--seed 1 -o s --shard 2/3\n");
  assert_contains(file_text("r.xml"), "tests=\"4\" failures=\"2\"");
}

TEST(a_run_that_fails_early_leaves_no_old_results) {
  sweep_three_shards();
  assert_status(2, "echo nonsense >c.lua && " SWEEP "-o s --sample 5 --shard 3/3");
  assert_status(1, MERGE "s");
  assert_contains(shell_output(), "shard 3/3\n        merge: its results are missing");
}

static void assert_foreign(const char *options, const char *difference) {
  assert_status(1, "rm -rf other && " SWEEP "-o other %s", options);
  assert_refused(difference, MERGE "s/shard-[12]-of-3 other");
}

TEST(a_foreign_shard_is_refused) {
  sweep_three_shards();
  assert_foreign("--sample 5 --shard 3/3 --seed 2", "differ in seed");
  assert_foreign("--sample 5 --shard 3/4", "differ in shards");
  assert_foreign("--sample 4 --shard 3/3", "differ in instances");
  assert_foreign("--sample 5 --shard 3/3 --max-lds 9", "differ in max-lds");
  assert_foreign("--sample 5 --shard 2/3", "are both shard 2/3");
  assert_runs("cp -r $ROOT/templates t && echo >>t/targets/hopper/hopper.h");
  assert_foreign("--sample 5 --shard 3/3 --templates t", "differ in templates");
  assert_refused("c.lua is not a sweep's results", MERGE "c.lua");
  assert_refused("is not a sweep's sweep-results", MERGE "s/shard-1-of-3/sweep-cache.jsonl");
  assert_refused("there is no sweep-results.jsonl in bin", MERGE "bin");
  assert_refused("upgrade Tilesmith", "echo '{\"tilesmith_sweep\":2}' >new && " MERGE "new");
}

// Results in format 1, which later releases must go on reading, with markup in every text.
#define MARKUP "</script><img src=x>]]>&amp;\\\"'\\u001b\\uffff\\u00e9"
static void put_results_with_markup(void) {
  put_file("r.jsonl",
           "{\"tilesmith_sweep\":1,\"config\":\"" MARKUP "\",\"shard\":1,\"count\":2,"
           "\"sweep\":{\"shards\":1}}\n"
           "{\"instance\":\"good\",\"arch\":\"gfx942\",\"device\":\"simulated\","
           "\"result\":\"passed\"}\n"
           "{\"instance\":\"" MARKUP "\",\"arch\":\"gfx942\",\"device\":\"simulated\","
           "\"result\":\"failed\",\"message\":\"" MARKUP "\\nmore\",\"inspection\":{\"vgpr\":90,"
           "\"agpr\":0,\"waves_per_simd\":5,\"loop\":{\"order\":\"RwM\"},\"predicted\":{"
           "\"card\":\"" MARKUP "\",\"matrix_busy\":0.404,\"timeline\":{\"causes\":[\"matrix\","
           "\"" MARKUP "\"],\"steps\":\"4 4b20 8a60b4\"}}},\"facts\":{\"slots\":8,"
           "\"schedule\":\"gld@2 gld@2 sst@5\",\"lds_map\":[{\"name\":\"" MARKUP "\","
           "\"offset\":64,\"bytes\":128}]}}\n");
}

TEST(text_stays_text_in_xml) {
  put_results_with_markup();
  assert_status(1, MERGE "r.jsonl --junit r.xml");
  assert_prints("gfx942 (simulated) 2 1\n</script><img src=x>]]>&amp;\"'??\xc3\xa9\nmore\n\n",
                "python3 -X utf8 -c 'import xml.etree.ElementTree as x; "
                "s = x.parse(\"r.xml\").find(\"testsuite\"); "
                "print(*map(s.get, [\"name\", \"tests\", \"failures\"])); "
                "print(s.find(\"testcase/failure\").text)'");
}

TEST(the_page_has_no_markup_from_results) {
  put_results_with_markup();
  assert_status(1, MERGE "r.jsonl --html r.html");
  assert_contains(file_text("r.html"), "\\u003c/script>\\u003cimg src=x>");
  assert_lacks(file_text("r.html"), "<img");
  assert_lacks(file_text("r.html"), "{{");
}

TEST(a_browser_draws_and_sorts_the_page) {
  if (shell("command -v chromium")) skip();
  put_results_with_markup();
  assert_status(1, MERGE "r.jsonl --html r.html");
  put_file("probe", "<script>document.querySelector('th button').click();\n"
                    "const list = document.querySelector('.scrolls');\n"
                    "document.title = `${list.scrollWidth - list.clientWidth} cut off`</script>");
  assert_runs("cat probe >>r.html && chromium --window-size=1400,900 --headless --no-sandbox "
              "--disable-background-networking "
              "--host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=profile --dump-dom r.html");
  assert_lacks(shell_output(), "<img");
  assert_contains(shell_output(), "<h2>&lt;/script&gt;&lt;img src=x&gt;");
  assert_contains(shell_output(), ": 128 bytes from 64</title>");
  assert_contains(shell_output(), "<title>2 gld after 2 matrix instructions</title>");
  assert_contains(shell_output(), "<title>gfx942 (simulated): 1 with 90 registers</title>");
  assert_contains(shell_output(),
                  "instruction 2 (MFMA) stalls on matrix for a predicted 60 cycles");
  assert_contains(shell_output(), "instruction 1 (wait) stalls on &lt;/script&gt;");
  assert_contains(shell_output(), "</i>issuing 16%</span>");
  assert_contains(shell_output(), ">40</td>");
  assert_contains(shell_output(), "<title>0 cut off</title>");
  assert_contains(strstr(shell_output(), ">passed</td>"), ">failed</td>");
}

TEST(a_report_that_cannot_be_written_fails_the_command) {
  put_project();
  assert_status(1, SWEEP "--shard 7/7 --html /dev/full");
  assert_contains(shell_errors(), "cannot write /dev/full: No space left");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(without_a_compiler_instances_are_skipped_with_the_reason),
      in_scratch(only_the_sample_is_generated_and_a_small_one_says_so),
      in_scratch(shards_merge_into_the_whole),
      in_scratch(a_missing_or_unfinished_shard_is_a_failure),
      in_scratch(a_run_that_fails_early_leaves_no_old_results),
      in_scratch(a_foreign_shard_is_refused),
      in_scratch(text_stays_text_in_xml),
      in_scratch(the_page_has_no_markup_from_results),
      in_scratch(a_browser_draws_and_sorts_the_page),
      in_scratch(a_report_that_cannot_be_written_fails_the_command),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
