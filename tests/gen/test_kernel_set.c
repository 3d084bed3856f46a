// Building a set, and reading one back.
#include "gen/set/compile.h"
#include "gen/set/kernel_set.h"
#include "tests/support/scratch.h"

#define BUILD "toy build c.lua -o set"
#define SELECT "tilesmith select set gemm m=1 n=1 k=1 dtype=f16"

// A compiler in ./bin that notes its call in ./calls and runs `body`.
static void put_program(const char *name, const char *body) {
  put_file("body", body);
  assert_runs("mkdir -p bin; f=bin/%s; { echo '#!/bin/sh'; "
              "echo 'echo \"${0##*/} $*\" >>\"$SCRATCH/work/calls\"'; cat body; } >\"$f\"; "
              "chmod +x \"$f\"",
              name);
}

static void assert_code_refused(size_t instance, const char *message) {
  failure why;
  kernel_set *set = kernel_set_open("set", &why);
  assert_non_null(set);
  assert_false(kernel_set_read_code(set, instance, &why));
  assert_null(kernel_set_registry(set)->instances[instance].code);
  kernel_set_close(set);
  assert_contains(why.message, message);
}

TEST(a_copied_set_builds_with_plain_ninja_and_links) {
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'f16' }");
  put_file("main.c",
           "#include <stdio.h>\n#include \"registry.h\"\n"
           "int main(void) {\n"
           "  const ts_set *set = ts_linked_set();\n"
           "  for (size_t i = 0; i < set->instance_count; ++i)\n"
           "    printf(\"%s %.3s %d\\n\", set->instances[i].name, set->instances[i].code + 1,\n"
           "           (int)((uintptr_t)set->instances[i].code % 256));\n"
           "}\n");
  assert_runs("toy generate c.lua -o first && mv first 'my set' && ninja -C 'my set' -j2");
  const char *expected = "gemm_f16_64x64x32 ELF 0\ngemm_f16_general ELF 0\n";
  assert_prints(expected, "cc main.c -I'my set/runtime' 'my set/libtilesmith.a' && ./a.out");
  assert_prints(expected, "cc main.c -I'my set/runtime' -L'my set' -ltilesmith && "
                          "LD_LIBRARY_PATH='my set' ./a.out");
  assert_status(1, "cd 'my set'; mkdir .unfinished; touch registry.c; ninja");
  assert_contains(shell_output(), "half generated");
}

TEST(only_what_changed_is_compiled_again) {
  put_program("\"it's a \\$compiler\"", "exec clang-22 \"$@\"");
  put_program("launcher", "exec \"$@\"");
#define WITH_MINE BUILD " --compiler bin/it* --launcher bin/launcher"
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'f16' }");
  assert_runs(WITH_MINE);
  assert_prints("2\n", "grep -c '^launcher .*--offload-arch=gfx942.*version=5' calls; rm calls");
  assert_runs(WITH_MINE);
  assert_contains(shell_output(), "built in 0 steps");
  assert_false(file_exists("calls"));
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'f16', value = 1 }");
  assert_prints("1\n", WITH_MINE " >&2; grep -c ^launcher calls");
  assert_runs(BUILD " --compiler gfx942=clang-22 --json");
  assert_contains(shell_output(), "\"steps\": 5"); // two kernels, the registry, two libraries
  assert_runs(BUILD " --compiler gfx942=absent --compiler gfx942=clang-22");
}

TEST(hipcc_is_taken_where_it_knows_the_target) {
  put_program("hipcc", "case $* in *gfx942*|*version=5*) exit 1;; esac; exec clang-22 \"$@\"");
  put_file("c.lua", "gemm { dtype = 'f16' }");
  assert_prints(
      "hipcc\nclang-22\n",
      "toy generate c.lua -o set >&2; export PATH=$PWD/bin:$PATH ROCM_PATH=/none; cd set; "
      "sh find-compiler.sh gfx90a hip; sh find-compiler.sh gfx942 hip");
  assert_lacks(file_text("set/obj/compile-gfx90a.sh"), "version=5");
}

#define FIND "PATH=$PWD/bin:$PATH ROCM_PATH=$PWD/rocm sh set/find-compiler.sh gfx942 hip"

TEST(amds_own_clang_comes_before_hipcc_and_the_newest_of_llvms_after) {
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'f16' }");
  assert_runs("toy generate c.lua -o set && mkdir -p rocm/bin rocm/llvm/bin");
  put_program("clang-23", "exec clang-22 \"$@\"");
  assert_prints("clang-23\n", FIND);
  assert_prints("hipcc\n", "cp bin/clang-23 bin/hipcc && " FIND);
  assert_runs("cp bin/hipcc rocm/llvm/bin/clang && " FIND);
  assert_contains(shell_output(), "/rocm/llvm/bin/clang\n");
  assert_runs("cmake -S set -B made -DROCM_PATH=$PWD/rocm | grep 'with .*/rocm/llvm/bin/clang$'");
  assert_runs("cp bin/hipcc rocm/bin/amdclang && " FIND);
  assert_contains(shell_output(), "/rocm/bin/amdclang\n");
  assert_prints("amdclang\n", "cp bin/hipcc bin/amdclang && " FIND);
}

TEST(each_vendor_gets_its_own_compiler) {
  put_program("my-nvcc",
              "for last; do :; done; [ \"$last\" = --version ] || cp /bin/true \"$last\"");
  put_file("c.lua", "gemm { dtype = 'f16', arch = each { 'gfx942', 'sm_90' } }");
  assert_runs("CC='cc -O0 -w' " BUILD " --compiler bin/my-nvcc");
  assert_contains(shell_output(), "gfx942 with ");
  assert_contains(file_text("calls"), "-x cu -gencode=arch=compute_90a,code=sm_90a -cubin");
  assert_lacks(file_text("calls"), "gfx942");
  assert_true(file_exists("set/sm_90/gemm_f16_general.cubin"));
}

// The compiler adds a second kernel, with an array that cannot stay in registers. The program is a
// copy without the simulator beside it.
static void assert_scratch_is_named(const char *arch, const char *compiler) {
  put_file("spill.h", "extern \"C\" __attribute__((global)) void spills(int *p) {\n"
                      "  volatile int kept[64];\n  kept[p[0]] = 1;\n  p[1] = kept[p[2]];\n}\n");
  put_program("spilling", "exec $REAL -include \"$SCRATCH/work/spill.h\" \"$@\"");
  put_file("c.lua", "gemm { dtype = 'f16' }");
  assert_runs("cp $TILESMITH . && TILESMITH=./tilesmith && REAL=%s " BUILD
              " --arch %s --only '*general' --compiler bin/spilling --json",
              compiler, arch);
  assert_contains(shell_errors(), " spills uses 2");
  assert_contains(shell_errors(), " bytes of scratch a lane");
  assert_contains(shell_output(), "\"kernel\": \"spills\", \"bytes\": 2");
  assert_lacks(shell_errors(), "general");
  assert_runs(BUILD " --arch %s --only '*general' --compiler %s --json", arch, compiler);
  assert_string_equal(shell_errors(), "");
  assert_contains(shell_output(), "\"scratch\": []");
}

TEST(build_names_scratch_on_amd) {
  assert_scratch_is_named("gfx942", "clang-22");
}

TEST(build_names_scratch_on_nvidia) {
  if (shell("command -v nvcc")) skip();
  assert_scratch_is_named("sm_90", "nvcc");
}

TEST(a_compiler_that_cannot_serve_is_named) {
  put_program("bundler", "for last; do :; done; echo __CLANG_OFFLOAD_BUNDLE__ >\"$last\"");
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'f16' }");
  assert_refused("there is no program named 'a; touch made'", BUILD " --compiler 'a; touch made'");
  assert_false(file_exists("set/made"));
  assert_refused("there is no program named 'no-cache'", BUILD " --launcher no-cache");
  assert_refused("bundler cannot compile for gfx942", BUILD " --compiler bin/bundler");
  assert_refused("names no architecture of this set", BUILD " --compiler gfx90a=clang-22");
}

TEST(a_compile_error_is_shown_and_the_rest_can_go_on) {
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'f16', broken = 'source' }");
  assert_status(1, BUILD " -j1 --compiler clang-22");
  assert_contains(shell_errors(), "undeclared identifier");
  assert_contains(shell_errors(), "tilesmith: compiling set failed");
  assert_runs("rm -f set/gfx942/*.hsaco");
  failure why;
  compile_report report;
  kernel_set *set = kernel_set_open("set", &why);
  const compile_options options = {.jobs = 1, .kernels_only = true, .keep_going = true};
  assert_false(compile_set("set", kernel_set_registry(set)->targets, 1, &options, &report, &why));
  kernel_set_close(report.set);
  assert_false(kernel_set_read_code(set, 0, &why));
  assert_true(kernel_set_read_code(set, 1, &why));
  kernel_set_close(set);
}

TEST(code_is_read_only_if_it_is_whole_and_up_to_date) {
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'f16', tile = { 16, 2, 3 } }");
  assert_runs("toy generate c.lua -o set");
  assert_code_refused(0, "gemm_f16_16x2x3.hsaco has not been compiled");
  assert_runs("ninja -C set kernels");
  failure why;
  kernel_set *set = kernel_set_open("set", &why);
  const ts_instance *first = kernel_set_registry(set)->instances;
  assert_true(kernel_set_read_code(set, 0, &why));
  assert_memory_equal(first->code, "\177ELF", 4);
  assert_true(kernel_set_code_size(set, 0) > 1000);
  assert_int_equal(first->row.gemm.tile_k, 3);
  assert_non_null(json_object_get(json_object_get(kernel_set_entry(set, 0), "facts"), "tile"));
  kernel_set_close(set);
  assert_runs("truncate -s -1 set/gfx942/*x3.hsaco");
  assert_code_refused(0, "is damaged");
  assert_runs("rm set/gfx942/*x3.hsaco && ninja -C set kernels");
  assert_runs("echo | tee -a set/gfx942/*x3.hip set/runtime/kernel_args.h");
  assert_code_refused(0, "is older than gfx942/gemm_f16_16x2x3.hip");
  assert_code_refused(1, "is older than runtime/kernel_args.h");
  // Another build system leaves no record, so dates decide.
  assert_runs("rm set/gfx942/*.inputs && touch -d tomorrow set/gfx942/*x3.hip");
  assert_code_refused(0, "is older than gfx942/gemm_f16_16x2x3.hip");
}

TEST(a_manifest_that_cannot_be_trusted_is_refused) {
  static const char *const cases[][2] = {
      {"s/\"format\": 1/\"format\": 3/", "has format 3, and this Tilesmith reads up to 2"},
      {"/\"format\"/d", "is not the manifest of a Tilesmith set"},
      {"$d", "set/manifest.json:"},
      {"s/\"tile_m\": 64/\"tile_m\": \"64\"/", "instance 1: field 'tile_m' is missing or not"},
      {"s|gemm_f16_general|../x|", "instance 2: field 'name' must be a letter"},
      {"s/\"op\": \"gemm\"/\"op\": \"conv\"/", "unknown operator 'conv'"},
      {"/\"driver\"/s/gfx942/gfx90a/", "gfx942 is not among the targets"},
  };
  put_file("c.lua", "gemm { arch = 'gfx942', dtype = 'f16' }");
  assert_runs("toy generate c.lua -o set && cp set/manifest.json good");
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i)
    assert_refused(cases[i][1], "sed '%s' good >set/manifest.json; " SELECT, cases[i][0]);
  assert_runs("sed 's/\"op\":/\"later\": [1], &/' good >set/manifest.json; " SELECT);
  assert_refused("set is not a generated set", "rm set/manifest.json; " SELECT);
  assert_refused("cannot open the set set", "rm -r set; " SELECT);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(a_copied_set_builds_with_plain_ninja_and_links),
      in_scratch(only_what_changed_is_compiled_again),
      in_scratch(hipcc_is_taken_where_it_knows_the_target),
      in_scratch(amds_own_clang_comes_before_hipcc_and_the_newest_of_llvms_after),
      in_scratch(each_vendor_gets_its_own_compiler),
      in_scratch(build_names_scratch_on_amd),
      in_scratch(build_names_scratch_on_nvidia),
      in_scratch(a_compiler_that_cannot_serve_is_named),
      in_scratch(a_compile_error_is_shown_and_the_rest_can_go_on),
      in_scratch(code_is_read_only_if_it_is_whole_and_up_to_date),
      in_scratch(a_manifest_that_cannot_be_trusted_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
