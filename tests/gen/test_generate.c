// What `generate` does to a folder, also when things go wrong.
#include <stdlib.h>

#include "gen/base/memory.h"
#include "tests/support/scratch.h"

#define GENERATE "toy generate c.lua -o set"
#define SAME_AS_FRESH "rm -rf fresh; toy generate c.lua -o fresh && diff -r set fresh"
#define STAMPS "find set -type f -printf '%%p %%i %%T@\\n' | sort"

// That many specialised instances, and the general one.
static void put_config(int count, int value) {
  char *text = new_string("local n = {} for i = 1, %d do n[i] = i end\n"
                          "gemm { arch = 'gfx942', dtype = 'f16', tile = { 16, each(n), 8 }, "
                          "value = %d }",
                          count, value);
  put_file("c.lua", text);
  free(text);
}

// Without a temporary folder, instances are planned again to be rendered.
TEST(the_stock_set_is_the_same_for_any_thread_count_and_folder) {
  assert_runs(
      "cp -r \"$ROOT/configs\" . && TMPDIR=none tilesmith generate configs/gemm.lua -o set -j1 && "
      "tilesmith generate \"$ROOT/configs/gemm.lua\" -o 'other place/$x' -j7 && "
      "diff -r set other*/*");
  assert_status(1, "grep -rlF -e \"$ROOT/\" -e \"$SCRATCH\" other*");
  assert_runs("cmp set/LICENSE \"$ROOT/LICENSE\" && cmp set/runtime/gemm_check.c "
              "\"$ROOT/runtime/ops/gemm/gemm_check.c\""
              " && cmp set/include/cdna.h \"$ROOT/templates/targets/cdna/cdna.h\"");
}

TEST(only_what_changed_is_written) {
  put_config(3, 0);
  assert_runs(GENERATE " && " STAMPS " >before");
  assert_prints("set: 4 instances, 0 rejected; 0 files written, 0 removed\n", GENERATE);
  assert_runs(STAMPS " | cmp - before");
  put_config(3, 1);
  assert_prints("{\"set\": \"set\", \"instances\": 4, \"rejected\": 0, \"written\": 4, "
                "\"removed\": 0, \"config_files\": [\"c.lua\"]}\n",
                GENERATE " --json");
  assert_prints("4\n", STAMPS " | comm -23 - before | wc -l"); // with the manifest
}

TEST(a_damaged_or_missing_file_is_mended) {
  put_config(2, 0);
  assert_runs(GENERATE " && sed -i s/out/OUT/ set/gfx942/*x1x8.hip && rm -r set/runtime");
  assert_runs(GENERATE " && " SAME_AS_FRESH);
}

TEST(dropped_instances_go_and_the_users_files_stay) {
  put_file("c.lua", "gemm { dtype = 'f16' }");
  assert_runs(GENERATE " && touch set/gfx90a/gemm_f16_general.hsaco set/sm_90/gemm_mine.hip "
                       "set/notes.txt");
  assert_prints("set: 2 instances, 0 rejected; 4 files written, 5 removed\n",
                GENERATE " --arch gfx942");
  assert_false(file_exists("set/gfx90a"));
  assert_prints("gemm_mine.hip\n", "ls set/sm_90");
  assert_true(file_exists("set/notes.txt"));
}

TEST(a_file_that_is_not_ours_is_never_replaced) {
  put_config(1, 0);
  put_file("set/LICENSE", "mine");
  assert_refused("set/LICENSE is in the way, and Tilesmith did not write it", GENERATE);
  assert_prints("LICENSE\nmine", "ls -A set; cat set/LICENSE");
  assert_refused("cannot use c.lua as the set's folder", "toy generate c.lua -o c.lua");
}

TEST(neither_the_file_list_nor_a_link_leads_outside) {
  put_config(1, 0);
  put_file("outside/precious", "kept");
  assert_runs(GENERATE " && cp set/tilesmith-files.txt list");
  assert_refused("is damaged or from a newer Tilesmith, at '../outside/precious'",
                 "echo ../outside/precious >>set/tilesmith-files.txt; " GENERATE);
  assert_refused("set/link is a link",
                 "ln -s ../outside set/link; "
                 "echo link/precious | cat list - >set/tilesmith-files.txt; " GENERATE);
  assert_runs(
      "cp list set/tilesmith-files.txt; ln -sf ../outside/precious set/registry.c; " GENERATE);
  assert_prints("kept", "cat outside/*");
}

TEST(a_mistake_in_the_config_leaves_the_set_alone) {
  put_config(1, 0);
  assert_runs(GENERATE " && " STAMPS " >before");
  put_file("c.lua", "gemm { dtype = 'f61' }");
  assert_status(2, GENERATE);
  put_file("c.lua", "gemm { dtype = 'f16', broken = 'template' }");
  assert_status(2, GENERATE);
  assert_runs(STAMPS " | cmp - before");
  assert_status(2, "toy generate c.lua -o new");
  assert_false(file_exists("new"));
}

// A limit on file size fails a write halfway, as a full disk does.
TEST(a_failed_write_leaves_whole_files_and_the_next_run_mends_the_set) {
  put_config(2, 0);
  assert_runs(GENERATE " && cp set/manifest.json before");
  put_config(100, 0);
  assert_status(1, "ulimit -f 30; " GENERATE);
  assert_contains(shell_errors(), "cannot write set/manifest.json: File too large");
  assert_prints("", "cmp set/manifest.json before && ls set/.unfinished");
  assert_refused("set is half generated", "tilesmith select set gemm m=1 n=1 k=1");
  put_config(3, 0);
  assert_runs(GENERATE " && " SAME_AS_FRESH);
}

TEST(dropped_files_make_room_before_anything_is_written) {
  put_config(100, 0);
  assert_runs(GENERATE);
  put_config(1, 1);
  assert_status(1, "ulimit -f 0; " GENERATE);
  assert_prints("gemm_f16_16x1x8.hip\ngemm_f16_general.hip\n", "ls set/gfx942");
  assert_refused("set is half generated", "tilesmith select set gemm m=1 n=1 k=1");
}

TEST(a_killed_run_leaves_whole_files_and_the_next_run_mends_the_set) {
  put_config(5000, 0);
  assert_status(128 + 9,
                "\"$TILESMITH\" generate c.lua -o set --templates \"$TOY\" & "
                "until [ -d set/gfx942 ] || ! kill -0 $!; do :; done; kill -9 $!; wait $!");
  assert_prints("", "grep -L '^}$' set/gfx942/* || true");
  put_file("set/.unfinished/7.part", "half");
  put_config(2, 1);
  assert_runs(GENERATE " && " SAME_AS_FRESH);
}

TEST(a_second_run_waits_for_the_first) {
  put_config(2, 0);
  assert_runs("mkdir set; exec 9<set; flock 9; (exec 9<&-; " GENERATE ") 2>log & "
              "until grep -q 'waiting for another run on set' log; do kill -0 $! || exit; done; "
              "[ -z \"$(ls -A set)\" ] && flock -u 9 && wait $! && " SAME_AS_FRESH);
}

TEST(the_first_error_is_reported_whatever_the_threads) {
  put_file("c.lua",
           "for i = 100, 300 do\n"
           "  gemm { dtype = 'f16', tile = { 16, i, 8 }, broken = i > 150 and 'template' or nil }\n"
           "end");
  for (int run = 0; run < 3; ++run)
    assert_refused("arch=gfx90a broken=template dtype=f16 tile=16x151x8", GENERATE " -j8");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(the_stock_set_is_the_same_for_any_thread_count_and_folder),
      in_scratch(only_what_changed_is_written),
      in_scratch(a_damaged_or_missing_file_is_mended),
      in_scratch(dropped_instances_go_and_the_users_files_stay),
      in_scratch(a_file_that_is_not_ours_is_never_replaced),
      in_scratch(neither_the_file_list_nor_a_link_leads_outside),
      in_scratch(a_mistake_in_the_config_leaves_the_set_alone),
      in_scratch(a_failed_write_leaves_whole_files_and_the_next_run_mends_the_set),
      in_scratch(dropped_files_make_room_before_anything_is_written),
      in_scratch(a_killed_run_leaves_whole_files_and_the_next_run_mends_the_set),
      in_scratch(a_second_run_waits_for_the_first),
      in_scratch(the_first_error_is_reported_whatever_the_threads),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
