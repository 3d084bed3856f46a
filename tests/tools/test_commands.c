// The command line: usage, the options that narrow a config, and `select`.
#include "runtime/include/tilesmith.h"
#include "tests/support/scratch.h"

#define LIST "toy list c.lua --arch gfx942"
#define SELECT "tilesmith select set --arch gfx942 "

static void put_config(void) {
  put_file("c.lua", "gemm { dtype = each { 'f16', 'bf16' },\n"
                    "       tile = each { { 16, 16, 32 }, { 256, 256, 32 } } }");
}

TEST(help_and_version) {
  assert_runs("tilesmith help --help && tilesmith help help");
  assert_prints("tilesmith " TS_VERSION "\n", "tilesmith --version");
  assert_runs("tilesmith --help");
  assert_contains(shell_output(), "  select ");
  assert_runs("tilesmith build --nonsense -h");
  assert_contains(shell_output(), "--launcher PROGRAM");
  assert_runs("tilesmith help list");
  assert_contains(shell_output(), "Usage: tilesmith list CONFIG");
  assert_refused("Usage: tilesmith COMMAND", "tilesmith");
}

TEST(usage_errors_name_the_cause) {
  static const char *const cases[][2] = {
      {"biuld", "unknown command 'biuld'; did you mean 'build'?"},
      {"list", "list needs CONFIG"},
      {"list c.lua d.lua", "unexpected argument 'd.lua'"},
      {"list c.lua --rejectd", "unknown option '--rejectd'; did you mean '--rejected'?"},
      {"list c.lua -arch x", "did you mean '--arch'?"},
      {"list c.lua --rej", "unknown option '--rej'"},
      {"list c.lua -x", "unknown option '-x'"},
      {"list c.lua -j", "--jobs needs a value"},
      {"list c.lua --only=", "--only needs a value"},
      {"list c.lua --arch", "--arch needs a value"},
      {"list c.lua --arch --json", "--arch needs a value"},
      {"list c.lua --json=1", "--json takes no value"},
      {"list c.lua -j0", "--jobs takes a whole number from 1 to 1024, not '0'"},
      {"list c.lua -j 2x", "not '2x'"},
      {"list c.lua -j 99999999999999999999", "--jobs takes a whole number"},
      {"list c.lua --shard 0/2", "--shard takes I/N"},
      {"list c.lua --shard 3/2", "--shard takes I/N"},
      {"list c.lua --shard 1", "--shard takes I/N"},
      {"list c.lua --arch gfx942,GFX90A", "has no 'GFX90A'; did you mean 'gfx90a'?"},
      {"list c.lua --arch MI300X", "'MI300X' is not an architecture, as gfx942 is"},
      {"list c.lua --arch gfx924:xnack-", "has no 'gfx924'; did you mean 'gfx942'?"},
      {"list c.lua --rejected --only x", "--rejected lists none"},
      {"generate c.lua", "generate needs -o SET"},
      {"generate c.lua -o a -o b", "--output is given twice"},
  };
  put_file("c.lua", "gemm { general = true, arch = 'gfx942' }");
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i)
    assert_refused(cases[i][1], "tilesmith %s", cases[i][0]);
}

TEST(options_go_anywhere_and_in_either_spelling) {
  put_config();
  assert_prints("gemm_bf16_general\ngemm_f16_16x16x32\n",
                "mv c.lua ./-c.lua; tilesmith list --only='*_f16_16*' --templates \"$TOY\" -j2 "
                "--arch=gfx942 --only gemm_bf16_general -- -c.lua");
}

TEST(output_that_cannot_be_written_is_an_error) {
  put_config();
  assert_status(1, LIST " >/dev/full");
  assert_contains(shell_errors(), "cannot write the output");
}

TEST(a_glob_that_matches_nothing_is_an_error) {
  put_config();
  assert_refused("matches no instance; it must match a whole name, such as gemm_f16_general",
                 LIST " --only f16_general");
}

TEST(a_forced_instance_is_selected_only_where_it_exists) {
  put_file("two.lua", "gemm { arch = each { 'gfx942', 'gfx950' } }");
  assert_runs("tilesmith generate two.lua -o two && tilesmith select two gemm m=8 n=8 k=64 "
              "--instance $(tilesmith list two.lua --arch gfx950 | grep -v general)");
  assert_contains(shell_output(), "on gfx950");
  assert_lacks(shell_output(), "on gfx942");
}

TEST(shards_divide_the_instances) {
  put_config();
  assert_prints("gemm_bf16_256x256x32\ngemm_f16_general\n", LIST " --shard 2/4");
  assert_runs("for i in 1 2 3 4; do " LIST " --shard $i/4; done | sort | diff - <(" LIST ")");
  assert_runs("toy generate c.lua -o set --shard 99/99 && cd set && "
              "cc -std=c11 -Wall -Werror -c registry.c && ninja -n");
}

TEST(for_keeps_the_selected_instances_and_the_general_ones_behind_them) {
  put_config();
  put_file("large.txt", "gemm m=8192 n=8192 k=8192 dtype=f16\n");
  put_file("odd.txt", "gemm m=3 n=5 k=7\n");
  assert_prints("gemm_f16_256x256x32\ngemm_f16_general\n", LIST " --for large.txt");
  assert_prints("gemm_bf16_general\ngemm_f16_256x256x32\ngemm_f16_general\n",
                LIST " --for large.txt --for odd.txt");
  assert_prints("gemm_f16_16x16x32\n", LIST " --for large.txt --only '*x16x*'");
  assert_prints("6\n", "toy generate c.lua -o set --for large.txt >&2; ls set/*/*.hip | wc -l");
}

TEST(for_reports_what_it_cannot_serve_or_read) {
  put_config();
  put_file("p.txt", "gemm m=1 n=1 k=1\ngemm m=1 n=1 k=1 dtype=i8\n");
  assert_status(1, LIST " --for p.txt");
  assert_contains(shell_errors(), "p.txt:2: the config does not serve `gemm m=1 n=1 k=1 dtype=i8`");
  assert_refused("missing.txt", LIST " --for missing.txt");
  assert_refused("p.txt", "echo '# nothing' >p.txt; " LIST " --for p.txt");
}

TEST(select_explains_its_choice_on_a_set_that_is_only_generated) {
  put_config();
  assert_runs("toy generate c.lua -o set");
  assert_runs(SELECT "gemm m=8192 n=8192 k=8192 'gemm m=3 n=5 k=7'");
  assert_contains(shell_output(), "gemm m=8192 n=8192 k=8192 dtype=bf16 on gfx942 (100 CUs)\n"
                                  "  gemm_bf16_256x256x32\n"
                                  "  why        the lowest estimate of the 3 instances");
  assert_contains(shell_output(), ": gemm_bf16_16x16x32\n  runner-up  ");
  assert_contains(shell_output(), "  refused    by 3: it is for another dtype\n");
  assert_contains(shell_output(), "  gemm_bf16_general\n  why        no other instance serves it");
  assert_prints("3\n", "tilesmith select set gemm m=1 n=1 k=1 --json | wc -l");
}

TEST(select_takes_a_device_size_a_forced_instance_and_files) {
  put_config();
  put_file("p.txt", "gemm m=64 n=64 k=8192 split_k=4\n");
  assert_runs("toy generate c.lua -o set");
  assert_runs(SELECT "--for p.txt --json --compute-units 7 --instance gemm_bf16_general "
                     "--runners-up 0");
  assert_contains(shell_output(), "\"compute_units\": 7, \"instance\": \"gemm_bf16_general\", "
                                  "\"general\": true");
  assert_contains(shell_output(), "\"split_k\": 4");
  assert_contains(shell_output(), "\"runners_up\": []");
  assert_lacks(shell_output(), "\"workspace_bytes\": 0");
}

TEST(select_tells_an_unserved_problem_from_bad_input) {
  put_config();
  assert_runs("toy generate c.lua -o set --arch gfx942");
  assert_status(1, SELECT "gemm m=1 n=1 k=1 dtype=i8 gemm m=1 n=1 k=1");
  assert_contains(shell_output(), "  not served: ");
  assert_contains(shell_output(), "  gemm_bf16_general\n");
  assert_status(1, SELECT "gemm m=1 n=1 k=1 dtype=i8 --json");
  assert_contains(shell_output(), "\"instance\": null, \"error\": ");
  assert_refused("dtype", SELECT "gemm m=1 n=1 k=1 dtpye=f16");
  assert_refused("select needs a problem", SELECT);
  assert_refused("the set has no 'sm_90'", SELECT "gemm m=1 n=1 k=1 --arch sm_90");
  assert_refused("did you mean 'gemm_f16_general'?",
                 SELECT "gemm m=1 n=1 k=1 --instance gemm_f16_genral");
}

TEST(progress_shows_on_a_terminal_only) {
  put_config();
  assert_runs(LIST);
  assert_string_equal(shell_errors(), "");
  if (shell("script -qec true /dev/null") != 0) skip(); // a chroot may have no terminals
  assert_runs("script -qec '\"$TILESMITH\" list c.lua --templates \"$TOY\" -j1' /dev/null");
  assert_contains(shell_output(), "\rplanning 0/4");
  assert_contains(shell_output(), "\r\033[Kgfx90a:");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(help_and_version),
      in_scratch(usage_errors_name_the_cause),
      in_scratch(options_go_anywhere_and_in_either_spelling),
      in_scratch(output_that_cannot_be_written_is_an_error),
      in_scratch(a_glob_that_matches_nothing_is_an_error),
      in_scratch(a_forced_instance_is_selected_only_where_it_exists),
      in_scratch(shards_divide_the_instances),
      in_scratch(for_keeps_the_selected_instances_and_the_general_ones_behind_them),
      in_scratch(for_reports_what_it_cannot_serve_or_read),
      in_scratch(select_explains_its_choice_on_a_set_that_is_only_generated),
      in_scratch(select_takes_a_device_size_a_forced_instance_and_files),
      in_scratch(select_tells_an_unserved_problem_from_bad_input),
      in_scratch(progress_shows_on_a_terminal_only),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
