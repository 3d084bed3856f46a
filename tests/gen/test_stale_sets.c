// What was verified is what runs: built files never pass for those of other sources or compilers.
#include "tests/support/consumer.h"

#define BUILD "tilesmith build c.lua -o set --compiler ./cc "
#define GEMM "gemm m=8 n=8 k=8 out=f32"
#define VERIFY(set) "tilesmith verify " set " --simulate " GEMM
#define GENERAL "gfx942/gemm_bf16_128x128x64_w2x4_a16x16x16_lockstep2_spread_general"
// An edit whose date tells nothing, as an archive or rsync brings it.
#define EDIT(file) "echo '// edited' >>" file " && touch -d 2001-01-01 " file " && "

// The compiler logs the kernels that it compiles.
static void build_set(void) {
  put_file("c.lua", GEMM_OF_TILE("{ 32, 32, 32 }"));
  put_file("cc", "#!/bin/sh\n"
                 "case $* in *gemm_*) echo >>\"$SCRATCH/work/log\" ;; esac\n"
                 "exec clang-22 \"$@\"\n"
                 "# edition 1\n");
  assert_runs("chmod +x cc && " BUILD "&& : >log");
}

// Since the last call.
static void assert_compiled(const char *count) {
  assert_prints(count, "printf %%s $(wc -l <log) && : >log");
}

static void assert_no_library(void) {
  assert_false(file_exists("set/libtilesmith.so") || file_exists("set/libtilesmith.a"));
}

TEST(no_library_outlives_its_inputs) {
  build_set();
  assert_runs("tilesmith generate c.lua -o set && test -f set/libtilesmith.so");
  assert_string_equal(shell_errors(), "");
  put_file("c.lua", GEMM_OF_TILE("{ 32, 64, 32 }"));
  assert_runs("tilesmith generate c.lua -o set");
  assert_contains(shell_errors(), "have been removed");
  assert_no_library();
  assert_runs("ninja -C set && echo >>set/" GENERAL ".hip && ninja -C set kernels");
  assert_no_library();
  assert_status(1, "ninja -C set && echo error >>set/runtime/gemm_check.c && ninja -C set");
  assert_no_library();
}

TEST(every_command_refuses_an_old_library_until_it_is_built) {
  static const char *const inputs[] = {GENERAL ".hip", GENERAL ".hsaco", "include/common.h",
                                       "registry.c", "runtime/gemm_check.c"};
  build_set();
  for (size_t i = 0; i < sizeof inputs / sizeof *inputs; ++i) {
    assert_refused(inputs[i], "f=set/%s; " EDIT("$f") VERIFY("set"), inputs[i]);
    assert_contains(shell_errors(), "set/libtilesmith.so is older than ");
    assert_runs(BUILD "&& " VERIFY("set"));
  }
  assert_refused("is older than", EDIT("set/registry.c") "tilesmith select set " GEMM);
  assert_refused("is older than", "tilesmith inspect set");
  assert_refused("is older than", "tilesmith diff set set");
  assert_refused("is older than", ON_MOCK "tilesmith tune set -o table.txt " GEMM);
  assert_refused("libtilesmith.a is older than", "rm set/libtilesmith.so; " VERIFY("set"));
}

TEST(build_mends_what_dates_hide_from_ninja) {
  build_set();
  assert_runs("mkdir -p t/device && echo | cat $ROOT/templates/device/common.h - "
              ">t/device/common.h && cp set/libtilesmith.so old.so");
  assert_runs("tilesmith generate c.lua -o set --templates t && "
              "touch -d 2001-01-01 set/include/common.h");
  assert_status(1, VERIFY("set"));
  assert_contains(shell_errors(), ".hsaco is older than include/common.h");
  assert_runs(BUILD "--templates t && " VERIFY("set"));
  assert_compiled("2");
  assert_refused("is older than", "cp old.so set/libtilesmith.so && " VERIFY("set"));
  assert_runs("truncate -s 100 set/" GENERAL ".hsaco && " BUILD "--templates t && " VERIFY("set"));
  assert_compiled("1");
}

TEST(an_edited_compiler_is_another) {
  build_set();
  // The same size, and perhaps the same second.
  assert_status(1, "sed -i 's/edition 1/edition 2/' cc && " VERIFY("set"));
  assert_contains(shell_errors(), "set/gfx942 is older than ");
  assert_runs(BUILD "&& " VERIFY("set"));
  assert_compiled("2");
  assert_runs("sed -i 's/edition 2/edition 3/' cc && ninja -C set && " VERIFY("set"));
  assert_compiled("2");
  assert_runs("touch cc && " BUILD "&& " VERIFY("set"));
  assert_compiled("0");
  assert_runs("ninja -C set && ninja -C set | grep 'no work to do'");

  put_file("launcher", "#!/bin/sh\nexec \"$@\"\n");
  assert_runs("chmod +x launcher && " BUILD "--launcher ./launcher && : >log");
  assert_runs("echo '# edited' >>launcher && ninja -C set kernels");
  assert_compiled("2");
  assert_contains(file_text("set/obj/compile-gfx942.sh"), "launcher");
}

TEST(cmake_follows_the_compiler_too) {
  build_set();
  assert_runs("cmake -G Ninja -S set -B made -DCMAKE_BUILD_TYPE=None "
              "-DTILESMITH_HIP_COMPILER=$PWD/cc && cmake --build made");
  assert_compiled("2");
  assert_runs("touch cc && cmake --build made");
  assert_compiled("0");
  assert_runs("sed -i 's/edition 1/edition 2/' cc && cmake --build made");
  assert_compiled("2");
}

TEST(a_set_that_travels_still_opens) {
  build_set();
  assert_runs("cp -r set far && find far -name '*.h*' ! -name '*.hsaco' | xargs touch -d tomorrow "
              "&& strip far/libtilesmith.so && " VERIFY("far"));
  assert_runs("echo '# another release' >>cc && " VERIFY("far"));
  assert_runs("rm cc && " VERIFY("far") " && ninja -C set && " VERIFY("set"));
  assert_runs("rm -r far/obj far/include far/runtime far/gfx942/*.hip && PATH= " VERIFY("far"));
}

TEST(kernels_that_take_other_arguments_are_not_launched) {
#define ANOTHER_RELEASE "generate it again with this release"
  build_set();
  assert_runs("echo '// of another release' >>set/runtime/kernel_args.h && ninja -C set");
  assert_refused(ANOTHER_RELEASE, VERIFY("set"));
  assert_refused(ANOTHER_RELEASE, ON_MOCK "tilesmith tune set -o table.txt " GEMM);
  assert_refused(ANOTHER_RELEASE, "tilesmith inspect set");
  assert_runs(
      "tilesmith inspect set --no-run && tilesmith diff set set && tilesmith select set " GEMM);
  assert_refused(ANOTHER_RELEASE, "rm -r set/runtime; " VERIFY("set"));
}

TEST(a_sweep_leaves_a_set_alone) {
#define SWEEP "tilesmith sweep c.lua --only '*32x32x32*' --random 0 --simulate -o "
  build_set();
  assert_refused("set holds a set that", "cp -a set before; " SWEEP "set");
  assert_runs("diff -r set before");
  assert_refused("holds a set that", "tilesmith generate c.lua -o vendored && " SWEEP "vendored");
  assert_runs(SWEEP "swept && rm swept/sweep-cache.jsonl");
  assert_refused("--arch", SWEEP "swept --arch gfx1");
  assert_runs(SWEEP "swept");
  assert_refused("holds a set that", "tilesmith build c.lua -o swept && " SWEEP "swept");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(no_library_outlives_its_inputs),
      in_scratch(every_command_refuses_an_old_library_until_it_is_built),
      in_scratch(build_mends_what_dates_hide_from_ninja),
      in_scratch(an_edited_compiler_is_another),
      in_scratch(cmake_follows_the_compiler_too),
      in_scratch(a_set_that_travels_still_opens),
      in_scratch(kernels_that_take_other_arguments_are_not_launched),
      in_scratch(a_sweep_leaves_a_set_alone),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
