// A kernel depends on just the headers that it includes, and a set carries no others.
#include "gen/set/includes.h"
#include "tests/support/scratch.h"

#define TEMPLATES " --templates t --only '*general*'"
#define COMPILED "cut -d_ -f1 log | sort | xargs && : >log"

// Each operator's kernel includes a header of its own, through another. The compiler logs them.
static void put_operators(void) {
  put_file("c.lua", "gemm { arch = 'gfx942', general = true }\n"
                    "attention { arch = 'gfx942', general = true }");
  put_file("cc", "#!/bin/sh\n"
                 "for word; do case $word in *general*.hip)\n"
                 "  basename \"$word\" >>\"$SCRATCH/work/log\" ;; esac; done\n"
                 "exec clang-22 \"$@\"\n");
  put_file("t/device/unused.h", "");
  put_file("t/device/both.h", "#pragma once\n");
  assert_runs("chmod +x cc && for op in gemm attention; do mkdir -p t/ops/$op && "
              "echo \"#include \\\"../include/${op}_outer.h\\\"\" >t/ops/$op/kernel.hip.in && "
              "printf '#include \"%%s.h\"\\n' both ${op}_inner >t/ops/$op/${op}_outer.h && "
              ": >t/ops/$op/${op}_inner.h; done");
}

#define EDIT(header) "echo '// edited' >>t/" header " && "

static void assert_rebuilds_what_includes(const char *build) {
  assert_prints("attention gemm\n", "{ %s; } >&2; " COMPILED, build);
  assert_prints("gemm\n", EDIT("ops/gemm/gemm_inner.h") "{ %s; } >&2; " COMPILED, build);
  assert_prints("\n", EDIT("device/unused.h") "{ %s; } >&2; " COMPILED, build);
  assert_prints("attention gemm\n", EDIT("device/both.h") "{ %s; } >&2; " COMPILED, build);
  assert_prints("attention\n",
                "echo '#include \"unused.h\"' >t/ops/attention/attention_inner.h && "
                "{ %s; } >&2; " COMPILED,
                build);
  assert_prints("attention\n", EDIT("device/unused.h") "{ %s; } >&2; " COMPILED, build);
}

#define GENERATE "tilesmith generate c.lua -o set" TEMPLATES

TEST(ninja_recompiles_only_the_kernels_that_include_a_header) {
  put_operators();
  assert_runs(GENERATE " && cd set && sh find-compiler.sh gfx942 hip ../cc");
  assert_rebuilds_what_includes(GENERATE " && ninja -C set kernels");
  assert_prints("gemm\n", "cd set/gfx942; grep -l gemm_inner.h *.inputs | cut -d_ -f1");
}

TEST(so_does_cmake) {
  put_operators();
  assert_runs(GENERATE " && cmake -G Ninja -S set -B made -DTILESMITH_HIP_COMPILER=$PWD/cc");
  assert_rebuilds_what_includes(GENERATE " && ninja -C made $(cd set; ls gfx942/* | "
                                         "sed s/hip$/hsaco/)");
}

// These kernels are empty, so they fail after they have compiled.
TEST(so_does_a_sweep) {
  put_operators();
  assert_rebuilds_what_includes("tilesmith sweep c.lua --simulate --compiler ./cc" TEMPLATES);
}

TEST(a_set_has_only_the_headers_that_its_kernels_include) {
  put_operators();
  assert_prints("attention_inner.h attention_outer.h both.h gemm_inner.h gemm_outer.h\n",
                GENERATE " >&2 && ls set/include | xargs");
  put_file("c.lua", "gemm { arch = 'gfx942', general = true }");
  assert_prints("both.h gemm_inner.h gemm_outer.h\n", GENERATE " >&2 && ls set/include | xargs");
  assert_status(1, "grep attention_ set/manifest.json");
}

TEST(stock_operators_share_none_of_their_own_headers) {
  assert_runs("for op in gemm attention moe; do echo \"$op { arch = 'gfx942', general = true }\" "
              ">$op.lua && tilesmith generate $op.lua -o $op || exit; done");
  assert_runs("ls attention/include | grep attention && ls moe/include | grep experts");
  assert_status(1, "grep -e '\\.h\"' {gemm,moe}/manifest.json -h | grep -e attention -e hopper");
  assert_status(1, "grep -e '\\.h\"' {gemm,attention}/manifest.json -h | grep -e experts -e moe");
}

// Without the sources, only a kernel's own record tells which arguments it takes.
TEST(each_operators_record_vouches_for_its_arguments) {
  assert_runs("printf '%%s { arch = \"gfx942\", general = true }\\n' gemm flatmm moe attention "
              ">c.lua && tilesmith generate c.lua -o set && ninja -C set kernels && "
              "rm -r set/runtime set/include && tilesmith verify set --simulate gemm m=1 n=1 k=1");
}

TEST(includes_are_found_in_any_spelling_and_in_circles) {
  json_t *headers = json_pack("{s[s]s[s]s[]s[]}", "runtime/a.h", "runtime/b.h", "runtime/b.h",
                              "runtime/a.h", "include/unused.h", "gfx942/beside.h");
  json_t *found = all_includes("gfx942/k.hip",
                               "#include <unused.h>\n#define include \"../include/unused.h\"\n"
                               " #\tinclude\"./beside.h\"\n#include \"absent.h\"\n"
                               "#include \"../runtime/b.h\" // last\n#",
                               headers);
  json_t *expected = json_pack("[sss]", "runtime/a.h", "runtime/b.h", "gfx942/beside.h");
  assert_true(json_equal(found, expected));
  json_decref(expected);
  json_decref(found);
  json_decref(headers);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(ninja_recompiles_only_the_kernels_that_include_a_header),
      in_scratch(so_does_cmake),
      in_scratch(so_does_a_sweep),
      in_scratch(a_set_has_only_the_headers_that_its_kernels_include),
      in_scratch(stock_operators_share_none_of_their_own_headers),
      in_scratch(each_operators_record_vouches_for_its_arguments),
      cmocka_unit_test(includes_are_found_in_any_spelling_and_in_circles),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
