// A set in somebody else's source tree: checked against its config, built there, and beside
// another.
#include "tests/support/consumer.h"

#define GENERATE "toy generate c.lua -o set"
#define CHECK GENERATE " --check"
#define STAMPS "find set -printf '%%p %%i %%T@ %%C@\\n' | sort"
#define SIMULATED "TILESMITH_HIP_LIBRARY=$ROOT/" BUILD_DIR "/libtilesmith-sim.so "

TEST(a_check_names_what_differs_and_writes_nothing) {
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'f16', tile = { 16, each { 1, 2, 3 }, 8 } }");
  assert_runs(GENERATE " && mkdir set/obj set/build && touch set/BUILD.bazel set/.gitignore "
                       "set/obj/.ninja_log set/gfx942/gemm_f16_general.hsaco set/build/Makefile");
  assert_prints("set: up to date\n", CHECK);
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'f16', tile = { 16, each { 1, 2, 4 }, 8 } }");
  assert_runs("cd set; sed -i s/out/OUT/ gfx942/*x1x8.hip; rm LICENSE; mkdir gfx90a; "
              "touch runtime/mine.c gfx90a/old.hip");
  assert_status(1, STAMPS " >before; " CHECK);
  assert_string_equal(shell_output(), "missing  LICENSE\n"
                                      "changed  build.ninja\n"
                                      "changed  contents.cmake\n"
                                      "foreign  gfx90a/old.hip\n"
                                      "changed  gfx942/gemm_f16_16x1x8.hip\n"
                                      "extra    gfx942/gemm_f16_16x3x8.hip\n"
                                      "missing  gfx942/gemm_f16_16x4x8.hip\n"
                                      "changed  manifest.json\n"
                                      "changed  registry.c\n"
                                      "foreign  runtime/mine.c\n"
                                      "changed  tilesmith-files.txt\n"
                                      "set: differs from its config in 11 files; generate it "
                                      "again, and remove the foreign ones\n");
  assert_runs(STAMPS " | cmp - before");
  assert_status(1, GENERATE " >&2; rm set/runtime/mine.c; " CHECK " --json");
  assert_string_equal(shell_output(),
                      "{\"file\": \"gfx90a/old.hip\", \"difference\": \"foreign\"}\n"
                      "{\"set\": \"set\", \"differences\": 1}\n");
  assert_runs("rm -r set/gfx90a; " CHECK
              " && cp -rs \"$PWD/set\" links && toy generate c.lua -o links --check");
}

TEST(a_check_fails_on_an_absent_damaged_or_half_written_set) {
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'f16' }");
  assert_status(1, CHECK);
  assert_contains(shell_output(), "missing  manifest.json\n");
  assert_false(file_exists("set"));
  assert_status(1, GENERATE " && " CHECK " --prefix other");
  assert_status(1, "mkdir set/.unfinished; " CHECK);
  assert_contains(shell_output(), "extra    .unfinished\n");
  assert_status(1, "rmdir set/.unfinished; echo '<<<<<<< HEAD' >>set/tilesmith-files.txt; " CHECK);
  assert_contains(shell_output(), "changed  tilesmith-files.txt\n");
  assert_status(1, "rm set/LICENSE; mkfifo set/LICENSE; " CHECK);
  assert_contains(shell_output(), "changed  LICENSE\n");
  assert_refused("cannot use c.lua as the set's folder", "toy generate c.lua -o c.lua --check");
}

TEST(a_prefix_must_begin_a_c_name_and_can_be_dropped_again) {
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'f16' }");
  static const char *const bad[] = {"_",   "9a", "a-b", "a/b",
                                    "a b", "é",  "a\"", "a23456789012345678901234567890123"};
  for (size_t i = 0; i < sizeof bad / sizeof *bad; ++i)
    assert_refused("cannot begin a C name", GENERATE " --prefix '%s'", bad[i]);
  assert_false(file_exists("set"));
  assert_runs(GENERATE " --prefix mine && " CHECK
                       " --prefix mine_ && touch set/libmine_tilesmith.a");
  assert_contains(file_text("set/manifest.json"), "\"prefix\": \"mine_\"");
  assert_runs(GENERATE " && toy generate c.lua -o fresh && diff -r set fresh");
}

TEST(a_set_for_two_architectures_builds_inside_a_cmake_project) {
  skip_when_sanitized();
  put_file("c.lua", "gemm { arch = each { 'gfx90a', 'gfx942' }, dtype = 'bf16', out = 'f32', "
                    "tile = { 64, 64, 64 } }");
  put_file("my app/CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)\nproject(app C)\n"
                                    "add_subdirectory(\"third party\")\n"
                                    "add_executable(app checked_gemm.c)\n"
                                    "target_link_libraries(app PRIVATE tilesmith)\n");
  // The code object left in the set's folder must not be the one that is embedded.
  assert_runs("tilesmith generate c.lua -o set && echo stale >set/gfx942/$(basename "
              "set/gfx942/*64*.hip .hip).hsaco && cp -r set 'my app/third party' && "
              "cp " CHECKED_GEMM " 'my app'");
  assert_runs(
      "cmake -DCMAKE_BUILD_TYPE=None -S 'my app' -B 'my build' && cmake --build 'my build' -j2");
  assert_runs(SIMULATED "'my build/app'");
  assert_contains(shell_output(), ALL_RIGHT);
  assert_runs(SIMULATED "TILESMITH_SIM_ARCH=gfx90a 'my build/app'");
  assert_contains(shell_output(), "2880 of 2880 right on gfx90a\n");
  assert_runs("diff -r set 'my app/third party' && cmake --build 'my build'");
  assert_lacks(shell_output(), "HIP ");
  assert_status(1, "cd set && cmake .");
  assert_contains(shell_errors(), "would overwrite the set's own files");
}

TEST(two_sets_with_prefixes_share_a_process) {
  skip_when_sanitized();
  put_file("a.lua", GEMM_OF_TILE("{ 64, 64, 64 }"));
  put_file("b.lua", GEMM_OF_TILE("{ 32, 64, 64 }"));
  put_file("both.cpp",
           "#include <cstdio>\n#include \"a_tilesmith.h\"\n#include \"b_tilesmith.h\"\n"
           "extern \"C\" int run_a(), run_b();\n"
           "int main() {\n"
           "  std::printf(\"%.15s %.15s\\n\", a_ts_instance_name(a_ts_linked_set(), 1),\n"
           "              b_ts_instance_name(b_ts_linked_set(), 1));\n"
           "  return run_a() || run_b();\n}\n");
  put_file("quick-cc", QUICK_CC);
  assert_runs("chmod +x quick-cc; for s in a b; do CC=$PWD/quick-cc tilesmith build $s.lua -o $s "
              "--prefix $s --compiler clang-22 && ./quick-cc -c " CHECKED_GEMM
              " -I$s/runtime -DENTRY=run_$s -o $s.o || exit; done; "
              "./quick-cc -c both.cpp -Ia/runtime -Ib/runtime");
  assert_prints("", "nm -g --defined-only a/liba_tilesmith.a | awk 'NF == 3 && $3 !~ /^a_ts_/'");
  // The header of full names has every function that the library exports.
  assert_runs("nm -D --defined-only a/liba_tilesmith.so | awk '{ print $3 }' | sort | "
              "diff - <(grep -o 'a_ts_[a-z0-9_]*' a/runtime/a_tilesmith.h)");
  static const char *const endings[] = {"a", "so"};
  for (size_t i = 0; i < 2; ++i) {
    assert_runs("cc both.o a.o b.o a/liba_tilesmith.%s b/libb_tilesmith.%s -lm && "
                "LD_LIBRARY_PATH=a:b " SIMULATED "./a.out | sed 's/x64x64.*:/:/'",
                endings[i], endings[i]);
    assert_string_equal(shell_output(), "gemm_bf16_64x64 gemm_bf16_32x64\n"
                                        "gemm_bf16_64" ALL_RIGHT "gemm_bf16_32" ALL_RIGHT);
  }
  assert_status(1, "cc -fsyntax-only -include a/runtime/tilesmith.h -xc b/runtime/tilesmith.h");
  assert_contains(shell_errors(), "the plain names already mean another set");
  assert_runs("tilesmith verify a --simulate 'gemm m=40 n=72 k=128 out=f32'");
  assert_runs(
      "PYTHONPATH=$ROOT/runtime/python python3 -B -c 'import tilesmith\n"
      "for s in \"ab\": print(tilesmith.KernelSet(s, select_for_arch=\"gfx942\").instances()[1])'");
  assert_contains(shell_output(), "gemm_bf16_64x64");
  assert_contains(shell_output(), "gemm_bf16_32x64");
}

// Compiles, for the host and the device, the last stock instance that matches.
static void assert_compiles_with_hip(const char *compiler, const char *arch, const char *config,
                                     const char *glob) {
  assert_runs("tilesmith generate %s --arch %s --only '%s' -o set && "
              "name=$(basename \"$(ls set/*/*.hip | tail -n 1)\" .hip) && "
              "printf '#include <%%s>\\n' hip/hip_runtime.h tilesmith.h %s/$name.hip >user.hip && "
              "%s --offload-arch=%s -std=c++17 -O1 -Iset -Iset/runtime -c user.hip -o user.o && "
              "nm user.o | grep \" $name$\"",
              config, arch, glob, arch, compiler, arch);
}

TEST(hipcc_compiles_an_instance_after_hip_runtime_h) {
  skip_when_sanitized();
  if (shell("command -v hipcc")) skip();
  static const char *const operators[] = {"gemm", "flatmm", "moe", "attention"};
  for (size_t i = 0; i < sizeof operators / sizeof *operators; ++i)
    assert_compiles_with_hip("hipcc", "gfx90a", operators[i], "*_bf16_*spread*");
}

// The host's pass defines no architecture's macro, yet it must parse what only gfx950 has.
TEST(clang_compiles_an_instance_after_hip_runtime_h) {
  skip_when_sanitized();
  // Debian 12's headers read a macro that clang has since dropped.
  assert_compiles_with_hip(
      "clang-22 -x hip --rocm-path=/usr -nogpulib -D__AMDGCN_WAVEFRONT_SIZE=64", "gfx950",
      "attention", "attention_f16_d96_*");
  assert_runs("grep -q ts_read_columns \"$(ls set/*/*.hip | tail -n 1)\"");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(a_check_names_what_differs_and_writes_nothing),
      in_scratch(a_check_fails_on_an_absent_damaged_or_half_written_set),
      in_scratch(a_prefix_must_begin_a_c_name_and_can_be_dropped_again),
      in_scratch(a_set_for_two_architectures_builds_inside_a_cmake_project),
      in_scratch(two_sets_with_prefixes_share_a_process),
      in_scratch(hipcc_compiles_an_instance_after_hip_runtime_h),
      in_scratch(clang_compiles_an_instance_after_hip_runtime_h),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
