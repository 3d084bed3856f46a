// Sweeps of real kernels: faults stay with their instance, and unchanged work is not repeated.
#include "tests/support/scratch.h"

#define SWEEP "tilesmith sweep c.lua -o s --compiler ./cc --only '*_32x32x32_*' "
#define PLAIN "gemm_bf16_32x32x32_w1x1_a16x16x16_lockstep2_spread"
#define ONE "tilesmith sweep c.lua -o s --compiler ./cc --only " PLAIN " "

// The compiler logs each kernel, after running the file `fault` with its source in $source.
static void put_project(const char *epilogues) {
  assert_runs("echo 'gemm { arch = \"gfx942\", tile = { 32, 32, 32 }, waves = { 1, 1 }, "
              "epilogue = each { %s } }' >c.lua",
              epilogues);
  put_file("cc", "#!/bin/bash\n"
                 "here=$(dirname \"$0\") source=$(printf '%s\\n' \"$@\" | grep '/gemm_.*hip$')\n"
                 "if [[ $source ]]; then . \"$here/fault\"; echo \"$source\" >>\"$here/log\"; fi\n"
                 "exec clang-22 \"$@\"\n");
  assert_runs("chmod +x cc && touch fault log");
}

// Since the last call.
static void assert_compiled(const char *count) {
  assert_prints(count, "printf %%s $(wc -l <log) && : >log");
}

// The fault leaves its number in the file `sleeper`.
static void assert_sleeper_ends(void) {
  assert_runs("test -s sleeper && for i in {1..100}; do "
              "grep -qs '^State:.[^Z]' /proc/$(<sleeper)/status || exit 0; sleep 0.1; done; false");
}

TEST(goes_on_past_an_error_a_crash_and_a_wrong_kernel) {
  put_project("\"none\", \"bias\", \"relu\", \"add\"");
  put_file("fault", "case $source in\n"
                    "*_bias.hip) echo 'planted error' >&2; exit 7 ;;\n"
                    "*_add.hip) kill -KILL $PPID; exit ;;\n"
                    "*_relu.hip) sed -i '/ts_barrier/d; s/TILE_K = 32/TILE_K = 64/' $source ;;\n"
                    "esac\n");
  assert_status(1, SWEEP "--seed 9 --junit r.xml | tee first");
  assert_contains(shell_output(), "compile: the compiler ended with status 7\n        planted");
  assert_contains(shell_output(), "compile: its process was ended by signal 9");
  assert_contains(shell_output(), "_relu\n        verify: gemm m=");
  assert_contains(shell_output(), "passed  gfx942 (simulated)  " PLAIN "  ");
  assert_prints("1 passed, 3 failed\n", "tail -n 1 first");
  assert_prints("3\n", "grep -c '^ *tilesmith sweep c.lua ' first");
  assert_contains(file_text("r.xml"), "<failure type=\"verify\"");
  assert_runs("grep '\"result\":\"passed\"' s/sweep-results.jsonl | "
              "grep -E '\"predicted\":.*\"steps\":\"([0-9]+([a-z][0-9]+)* )+[0-9a-z]+\"'");

  // The command fails in the same words, and needs nothing of the first run.
  assert_status(1, "rm -r s && eval \"$(grep 'sweep.*_relu ' first)\" >second");
  assert_prints("0 passed, 1 failed\n", "tail -n 1 second");
  assert_runs("diff <(grep -A2 verify: first) <(grep -A2 verify: second)");
}

TEST(ends_a_hang_and_the_programs_it_started) {
  put_project("\"none\", \"bias\"");
  put_file("fault", "[[ $source != *_bias.hip ]] || { echo $$ >$here/sleeper; exec sleep 300; }\n"
                    "exit 3\n");
  assert_status(1, SWEEP "--timeout 2 -j 2");
  assert_contains(shell_output(), "_bias\n        compile: its process did not finish in 2 s");
  assert_contains(shell_output(), "the compiler ended with status 3");
  assert_sleeper_ends();
}

TEST(a_template_error_fails_its_instance_only) {
  put_project("\"none\", \"bias\"");
  assert_runs("mkdir -p t/ops/gemm && { echo '@ assert(not plan.name:find \"bias\", \"planted\")'; "
              "cat $ROOT/templates/ops/gemm/kernel.hip.in; } >t/ops/gemm/kernel.hip.in");
  assert_status(1, SWEEP "--templates t");
  assert_contains(shell_output(), "generate: ");
  assert_contains(shell_output(), "planted");
  assert_contains(shell_output(), " --templates t ");
  assert_contains(shell_output(), "\n1 passed, 1 failed\n");
}

TEST(resumes_after_being_killed) {
  put_project("\"none\", \"bias\"");
  put_file("fault", "[[ $source != *_bias.hip ]] || { echo $$ >$here/sleeper; exec sleep 300; }\n");
  assert_runs("\"$TILESMITH\" sweep c.lua -o s --compiler ./cc --only '*_32x32x32_*' -j 1 & "
              "while [[ ! -s sleeper ]] && kill -0 $!; do sleep 0.1; done; kill -KILL $!");
  assert_sleeper_ends();
  assert_compiled("1");
  assert_status(1, "tilesmith sweep --merge s");
  assert_contains(shell_output(), "has 1 of 2 results");

  assert_runs(": >fault && printf '{\"instance\":\"torn' >>s/sweep-cache.jsonl && " SWEEP);
  assert_contains(shell_output(), "2 passed, 0 failed; 1 unchanged");
  assert_compiled("1");
  // A narrower run in between forgets nothing.
  assert_runs(ONE "&& " SWEEP);
  assert_contains(shell_output(), "2 passed, 0 failed; 2 unchanged");
  assert_compiled("0");
}

static void assert_runs_again(const char *command, const char *compiled) {
  assert_runs("%s", command);
  assert_contains(shell_output(), "1 passed, 0 failed\n1 passed");
  assert_compiled(compiled);
}

TEST(repeats_just_what_a_change_affects) {
  put_project("\"none\"");
  assert_runs_again(ONE, "1");
  assert_runs_again(ONE "--seed 2", "0");
  assert_runs_again(ONE "--seed 2 --random 3", "0");
  assert_runs_again("echo damage >>s/gfx942/" PLAIN ".hsaco && " ONE, "1");
  assert_runs_again("echo '# upgraded' >>cc && " ONE, "1");
  assert_runs("cp -r $ROOT/templates t");
  assert_runs_again("echo '// edit' >>t/device/common.h && " ONE "--templates t", "1");
  assert_runs_again("echo '// edit' >>t/ops/gemm/kernel.hip.in && " ONE "--templates t", "1");
  assert_runs(
      "cp $TILESMITH ${TILESMITH%%/*}/libtilesmith-sim.so . && TILESMITH=./tilesmith && " ONE
      "--templates t");
  assert_contains(shell_output(), "1 unchanged");
  assert_runs_again("echo >>tilesmith && TILESMITH=./tilesmith && " ONE "--templates t", "0");
  assert_runs_again("echo >>libtilesmith-sim.so && TILESMITH=./tilesmith && " ONE "--templates t",
                    "0");
}

TEST(a_failure_is_tried_again) {
  put_project("\"none\"");
  assert_status(1, "echo 'exit 1' >fault && " ONE);
  assert_runs_again(": >fault && " ONE, "1");
}

TEST(a_lack_of_device_memory_is_not_the_kernels_fault) {
  put_file("c.lua", "attention { arch = 'gfx942', dim = 64, tile = { 16, 64 } }");
#define ON_GPU ON_MOCK "tilesmith sweep c.lua -o s --only '*_d64_*' --random 1 --json"
  assert_status(1, "MOCK_SMALL=1 " ON_GPU);
  assert_contains(shell_output(), "too large for the device's free memory");
  assert_contains(shell_output(), "max_kv_len=");
  assert_contains(shell_output(), "\"shapes\": 14"); // all but the cache past 4 GiB
  assert_contains(shell_errors(), "0 passed, 0 failed, 1 skipped");
  assert_status(1, "tilesmith sweep --merge s");
  assert_contains(shell_errors(), "did not run all its shapes");

  assert_runs("touch taken && MOCK_SCARCE=$PWD/taken " ON_GPU " && test ! -e taken");
  assert_contains(shell_output(), "\"shapes\": 15");
  assert_contains(shell_errors(), "1 passed, 0 failed");
}

TEST(budgets_judge_stored_figures) {
  put_project("\"none\"");
  assert_runs(ONE "--json >r.json");
  assert_contains(file_text("r.json"), "\"verified\": true, \"simulated\": true");
  assert_contains(shell_errors(), "\n1 passed, 0 failed\n");
  assert_runs("python3 -c 'import json; f = json.load(open(\"r.json\"))[\"inspection\"]; "
              "print(f[\"vgpr\"] + f[\"agpr\"], f[\"lds_bytes\"])' >used");
  assert_runs("read v l <used && " ONE "--max-vgpr $v --max-lds $l");
  assert_status(1, "read v l <used && " ONE "--max-vgpr $((v - 1)) --max-lds $((l - 1))");
  assert_contains(shell_output(), "vector registers, and --max-vgpr is");
  assert_contains(shell_output(), "bytes of LDS, and --max-lds is");
  assert_contains(shell_output(), "1 unchanged");
  assert_compiled("1");
}

TEST(scratch_fails_unless_it_is_allowed) {
  put_project("\"none\"");
  put_file("fault", "sed -i '/^TS_KERNEL.*" PLAIN "/,/{$/ s/{$/{ volatile int spill[64]; "
                    "if (__builtin_amdgcn_workgroup_id_x() > 1 << 30) "
                    "spill[__builtin_amdgcn_workitem_id_x()] = 1;/' $source\n");
  assert_status(1, ONE);
  assert_contains(shell_output(), "bytes of scratch, and --max-scratch is 0");
  assert_runs(ONE "--max-scratch 1024");
  assert_status(1, "rm -r s && sed -i 's/" PLAIN "/&_finish/' fault && " ONE "--json");
  assert_contains(shell_output(), "\"scratch_bytes\": 0");
  assert_contains(shell_output(), "\"kernel\": \"" PLAIN "_finish\"");
}

TEST(random_shapes_add_to_the_edges) {
  put_project("\"none\"");
  assert_prints("5\n",
                "shapes() { " ONE "--random $1 | sed -n 's/.* \\([0-9]*\\) shapes$/\\1/p'; }\n"
                "echo $(($(shapes 5) - $(shapes 0)))");
}

TEST(what_cannot_run_is_never_passed) {
  if (shell("command -v nvcc")) skip();
  put_file("c.lua", "gemm { arch = 'sm_90', tile = { 64, 64, 64 }, pipeline = 'producer' }");
#define HOPPER "CUDA_VISIBLE_DEVICES= tilesmith sweep c.lua --only '*_64x64x64_*' --simulate "
  assert_runs(HOPPER);
  assert_contains(shell_output(), "skipped: compiled and inspected only: ");
  assert_contains(shell_output(), "\n0 passed, 0 failed, 1 skipped\n");
  assert_status(1, HOPPER "--strict");
  assert_status(1, HOPPER "--max-vgpr 8");
  assert_contains(shell_output(), "FAILED  sm_90 (not run)");
  assert_contains(shell_output(), "1 unchanged");
  assert_runs("cp $TILESMITH ${TILESMITH%%/*}/libtilesmith-sim.so . && "
              "echo >>libtilesmith-sim.so && TILESMITH=./tilesmith && " HOPPER);
  assert_lacks(shell_output(), "unchanged");
}

TEST(bad_input_is_refused) {
  put_project("\"none\"");
  assert_refused("--sample takes a number from 1, or 'cover', not '0'", SWEEP "--sample 0");
  assert_refused("not '3x'", SWEEP "--sample 3x");
  assert_refused("missing.lua", "tilesmith sweep missing.lua -o s");
  assert_false(file_exists("s"));
  assert_refused("no program named 'absent'", "tilesmith sweep c.lua --compiler absent");
  assert_refused("no program named 'absent'", SWEEP "--launcher absent");
  assert_refused("names no architecture", SWEEP "--compiler gfx950=cc");
  assert_refused("unknown option '--seed'", "tilesmith sweep --merge s --seed 1");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(goes_on_past_an_error_a_crash_and_a_wrong_kernel),
      in_scratch(ends_a_hang_and_the_programs_it_started),
      in_scratch(a_template_error_fails_its_instance_only),
      in_scratch(resumes_after_being_killed),
      in_scratch(repeats_just_what_a_change_affects),
      in_scratch(a_failure_is_tried_again),
      in_scratch(a_lack_of_device_memory_is_not_the_kernels_fault),
      in_scratch(budgets_judge_stored_figures),
      in_scratch(scratch_fails_unless_it_is_allowed),
      in_scratch(random_shapes_add_to_the_edges),
      in_scratch(what_cannot_run_is_never_passed),
      in_scratch(bad_input_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
