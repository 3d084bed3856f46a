// Tilesmith as its users get it: installed, from a tarball, and through CMake.
#include "runtime/include/tilesmith.h"
#include "tests/support/consumer.h"

#define FROM_BUILD " --from \"$ROOT/" BUILD_DIR "\" "
#define INSTALL "\"$ROOT/tools/install\"" FROM_BUILD
#define RELEASE "\"$ROOT/tools/release\"" FROM_BUILD
#define PROBLEM "gemm m=40 n=72 k=128 dtype=bf16"

TEST(stock_configs_go_by_name) {
  assert_runs("tilesmith list \"$ROOT/configs/quickstart.lua\" >by-path");
  assert_runs("mkdir quickstart; tilesmith list quickstart | cmp - by-path");
  put_file("c.lua", "include 'quickstart'");
  assert_runs("tilesmith list c.lua | cmp - by-path");
  put_file("moe", GEMM_OF_TILE("{ 32, 64, 64 }"));
  assert_runs("tilesmith list moe");
  assert_contains(shell_output(), "gemm_bf16_32x64x64");
  assert_refused("no stock config is named 'ful'; did you mean 'full'?", "tilesmith list ful");
  assert_refused("cannot read full.lua", "tilesmith list full.lua");
  put_file("c.lua", "\ninclude 'mine'");
  assert_refused("c.lua:2: no stock config is named 'mine'", "tilesmith list c.lua");
  assert_refused("cannot find the stock config 'full'",
                 "cp \"$TILESMITH\" . && ./tilesmith list full");
}

TEST(a_staged_installation_works_after_it_is_moved) {
  skip_when_sanitized();
  assert_runs("umask 077; DESTDIR=\"$PWD/the stage\" " INSTALL "--prefix /opt/ts && "
              "mv 'the stage/opt/ts' 'new place' && ln -s 'new place' ts && "
              "ln -s 'new place/bin/tilesmith' linked");
  assert_prints("", "find 'the stage' -type f; find ts/ ! -perm -o=r");
  assert_status(1, "grep -rIlF -e /opt/ts/ -e \"$ROOT/\" -e \"$SCRATCH\" ts/");
  assert_runs(
      "cd ts/share/doc/tilesmith && cmp LICENSE \"$ROOT/LICENSE\" && diff -r docs \"$ROOT/docs\"");
  assert_runs("cd ts/share/doc/tilesmith && ls LICENSE-{lua5.4,jansson,msgpack}");
  assert_runs("readelf -d ts/bin/tilesmith ts/lib/*.so >needed && grep NEEDED needed");
  assert_status(1, "grep -e lua -e jansson -e msgpack needed");
  put_file("shapes.txt", PROBLEM " out=f32");
  put_file("quick-cc", QUICK_CC);
  assert_runs("chmod +x quick-cc; CC=$PWD/quick-cc ./linked build full --arch gfx942 --only "
              "'gemm_bf16*general' "
              "--for shapes.txt -o set --compiler clang-22 --json");
  assert_contains(shell_output(), "new place/share/tilesmith/configs/gemm.lua");
  assert_runs("./linked verify set --simulate --for shapes.txt && ./linked inspect set");
  assert_contains(shell_output(), " passed, 0 failed");
#define PKG_CONFIG "PKG_CONFIG_PATH=ts/lib/pkgconfig pkg-config tilesmith "
  assert_prints(TS_VERSION "\n", PKG_CONFIG "--modversion");
  assert_runs("cc " CHECKED_GEMM " set/libtilesmith.a $(" PKG_CONFIG "--cflags --libs) && "
              "TILESMITH_HIP_LIBRARY=$(" PKG_CONFIG "--variable=simulator) ./a.out");
  assert_contains(shell_output(), ALL_RIGHT);
  assert_runs("cc -fsyntax-only ts/include/tilesmith/tilesmith_sim.h");
}

TEST(the_scripts_refuse_bad_arguments) {
  assert_status(1, INSTALL "--prefix ''");
  assert_contains(shell_errors(), "--prefix needs a folder");
  assert_status(1, INSTALL "--prefix=p --perfix q");
  assert_contains(shell_errors(), "unknown argument '--perfix'");
  assert_status(1, "\"$ROOT/tools/release\" --from nowhere -o out");
  assert_contains(shell_errors(), "nowhere/tilesmith has not been built");
  assert_prints("", "ls");
}

TEST(the_tarball_is_reproducible_and_runs_where_it_is_unpacked) {
  skip_when_sanitized();
  assert_runs(RELEASE "-o first && sleep 1 && (umask 077; TZ=UTC-9 " RELEASE "-o second) && "
                      "diff -r first second && cd first && sha256sum -c SHA256SUMS");
  assert_prints("tilesmith " TS_VERSION "\n", "tar -xf first/*.tar.gz && tilesmith-" TS_VERSION
                                              "-linux-*/bin/tilesmith --version");
  assert_runs(
      "tilesmith-*/bin/tilesmith generate quickstart --arch gfx942 --only '*general' -o set && "
      "(cd set && sh find-compiler.sh gfx942 hip clang-22 && ninja kernels) && "
      "tilesmith-*/bin/tilesmith verify set --simulate '" PROBLEM "'");
  assert_contains(shell_output(), "1 passed, 0 failed");
}

#define FINDING_PROJECT                                                                            \
  "cmake_minimum_required(VERSION 3.19)\nproject(app C)\nfind_package(Tilesmith 0.1 REQUIRED)\n"
#define CONFIGURE                                                                                  \
  "cmake -G Ninja -S 'my app' -B 'my build' -DCMAKE_PREFIX_PATH=\"$PWD/my tools\" "                \
  "-DCMAKE_BUILD_TYPE=None -DTILESMITH_HIP_COMPILER=clang-22"
#define BUILD "cmake --build 'my build'"

TEST(the_cmake_function_follows_its_config_and_inputs) {
  skip_when_sanitized();
  put_file("my app/CMakeLists.txt", FINDING_PROJECT
           "tilesmith_add_set(kernels CONFIG c.lua ARCH gfx942 FOR \"my shapes.txt\" PREFIX app\n"
           "  TUNING table.txt)\n"
           "add_executable(app checked_gemm.c)\n"
           "target_link_libraries(app PRIVATE kernels)\n"
           "add_custom_target(run VERBATIM COMMAND ${CMAKE_COMMAND} -E env\n"
           "  TILESMITH_HIP_LIBRARY=$<TARGET_FILE:Tilesmith::simulator> $<TARGET_FILE:app>)\n");
  put_file("my app/c.lua", "include 'parts/tiles.lua'");
  put_file("my app/parts/tiles.lua", GEMM_OF_TILE("{ 64, 64, 64 }"));
  put_file("my app/my shapes.txt", PROBLEM " out=f32");
  put_file("my app/table.txt", "");
  assert_runs("cp " CHECKED_GEMM " 'my app' && " INSTALL "--prefix 'my tools' && " CONFIGURE
              " && " BUILD " -t run");
  assert_contains(shell_output(), ALL_RIGHT);
  assert_prints("ninja: no work to do.\n", BUILD);
  put_file("my app/parts/tiles.lua", GEMM_OF_TILE("{ 32, 64, 64 }"));
  assert_prints("1\n", "grep -c '^gemm_bf16_32x64x64.*2880 of 2880' <(" BUILD " -t run)");
  put_file("my app/table.txt", "oops");
  assert_status(1, BUILD " 2>&1");
  assert_contains(shell_output(), "table.txt:1");
  put_file("my app/table.txt", "");
  put_file("my app/my shapes.txt", "gemm m=1 n=oops");
  assert_status(1, BUILD " 2>&1");
  assert_contains(shell_output(), "my shapes.txt:1");
  put_file("my app/CMakeLists.txt",
           FINDING_PROJECT "tilesmith_add_set(k CONFIG full FOR ${unset})");
  assert_status(1, CONFIGURE);
  assert_contains(shell_errors(), "FOR needs a value");
  assert_status(1, "sed -i 's/0[.]1/99/' 'my app/CMakeLists.txt'; " CONFIGURE);
  assert_contains(shell_errors(), "version: " TS_VERSION);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(stock_configs_go_by_name),
      in_scratch(a_staged_installation_works_after_it_is_moved),
      in_scratch(the_scripts_refuse_bad_arguments),
      in_scratch(the_tarball_is_reproducible_and_runs_where_it_is_unpacked),
      in_scratch(the_cmake_function_follows_its_config_and_inputs),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
