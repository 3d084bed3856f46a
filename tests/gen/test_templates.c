// The template language, and the layout of its output.
#include "gen/set/indent.h"
#include "tests/support/scratch.h"

#define GENERATE "tilesmith generate c.lua -o set --templates mine"
#define KERNEL "set/gfx942/gemm_f16_64x64x32.hip"

static void use_template(const char *text) {
  assert_runs("[ -d mine ] || cp -r \"$TOY\" mine");
  put_file("mine/templates/ops/toy.hip.in", text);
  put_file("c.lua", "gemm { dtype = 'f16', arch = 'gfx942' }");
}

TEST(lua_lines_and_values) {
  use_template("@ for i = 1, 2 do -- a comment\r\n"
               "a${i} = ${plan.row.tile_m / 2} + ${#{ 1, { 2 } }}; // $ @ \"\\\" ${'${}'}\r\n"
               "   @ end\n"
               "@ emit 'b;' emit 'c;\\n'\n"
               "${string.upper(require('hardware.targets').list[1].arch)};");
  assert_runs(GENERATE);
  assert_string_equal(file_text(KERNEL), "a1 = 32 + 2; // $ @ \"\\\" ${}\n"
                                         "a2 = 32 + 2; // $ @ \"\\\" ${}\nb;\nc;\nGFX90A;\n");
}

TEST(whole_numbers_of_any_size_and_sign) {
  use_template("${0} ${-7} ${-8 / 2} ${math.maxinteger} ${math.mininteger};");
  assert_runs(GENERATE);
  assert_string_equal(file_text(KERNEL), "0 -7 -4 9223372036854775807 -9223372036854775808;\n");
}

TEST(includes_share_one_environment_which_is_fresh_for_each_render) {
  use_template("@ renders = (renders or 0) + 1\n"
               "@ function step(name)\n${name}(${renders});\n@ end\n"
               "before;\n@ include 'pipelines/other.hip.in'\n${set_by_other};\n");
  put_file("mine/templates/pipelines/other.hip.in", "@ step 'x' step 'y' set_by_other = 7\n");
  assert_runs(GENERATE " -j1");
  assert_string_equal(file_text(KERNEL), "before;\nx(1);\ny(1);\n7;\n");
  assert_string_equal(file_text("set/gfx942/gemm_f16_general.hip"), "before;\nx(1);\ny(1);\n7;\n");
}

TEST(errors_name_the_template_line_and_the_instance) {
  static const char *const cases[][2] = {
      {"a\n${plan.nothing}", "toy.hip.in:2: ${plan.nothing} is nil"},
      {"\n\n${1 / 2}", "toy.hip.in:3: ${1 / 2} is 0.5, not a string or a whole number"},
      {"${1 > 2}", "toy.hip.in:1: ${1 > 2} is false"},
      {"${plan}", "is a table"},
      {"@ function f() end\n${f()}", "toy.hip.in:2: ${f()} is nil"},
      {"\n${plan.name", "toy.hip.in:2: no Lua expression and '}' follow '${'"},
      {"\n@ if then\n", "toy.hip.in:2: unexpected symbol"},
      {"\n@ nothing()\n", "toy.hip.in:2: attempt to call a nil value"},
      {"\n@ emit(5)\n", "toy.hip.in:2: emit takes a string"},
      {"\n@ include 'no.in'\n", "toy.hip.in:2: there is no template templates/no.in"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    use_template(cases[i][0]);
    assert_refused(cases[i][1], GENERATE);
    assert_contains(shell_errors(), "for gemm arch=gfx942 dtype=f16, from c.lua:1");
  }
}

TEST(a_folder_like_templates_overrides_single_files) {
  put_file("c.lua", "gemm { arch = 'gfx942', general = true }");
  put_file("mine/ops/gemm/kernel.hip.in", "#include \"../include/extra.h\"\n");
  put_file("mine/targets/extra.h", "#include \"cdna.h\"\n");
  assert_prints("#include \"../include/extra.h\"\n#include \"cdna.h\"\n",
                GENERATE " >&2; cat set/gfx942/*.hip set/include/extra.h");
  assert_true(file_exists("set/include/cdna.h"));
  assert_refused("set/include holds no templates", "tilesmith list c.lua --templates set/include");
}

TEST(a_template_that_nothing_reads_gets_a_note) {
  put_file("c.lua", "gemm { arch = 'gfx942', general = true }");
  put_file("mine/ops/gemm/kernel.hip.in", "@ include 'ops/gemm/part.hip.in'\n");
  put_file("mine/ops/gemm/part.hip.in", "// part\n");
  assert_runs("tilesmith list c.lua --templates mine");
  assert_string_equal(shell_errors(), "");
  put_file("mine/ops/gemm/epilog.hip.in", "");
  put_file("mine/ops/gem/kernel.hip.in", "");
  assert_runs("tilesmith list c.lua --templates mine");
  assert_contains(shell_errors(), "mine has ops/gemm/epilog.hip.in, which replaces no template");
  assert_contains(shell_errors(), "did you mean ops/gemm/epilogue.hip.in?");
  assert_contains(shell_errors(), "did you mean ops/gemm/kernel.hip.in?");
}

static void assert_laid_out(const char *source, const char *expected) {
  buffer out = {0};
  reindent(source, &out);
  assert_string_equal(out.data, expected);
  buffer_free(&out);
}

TEST(braces_set_the_indentation) {
  assert_laid_out("   f() {\nif (a) {  \n\t\tb;\n} else {\nc = {1};\n}\n      }",
                  "f() {\n  if (a) {\n    b;\n  } else {\n    c = {1};\n  }\n}\n");
  assert_laid_out("}\n}\na;", "}\n}\na;\n");
}

TEST(braces_in_comments_and_literals_do_not_count) {
  assert_laid_out("a(\"{\\\"{\", '{'); // {\n/* {\n* { */\nb = 1'000; {\nc;\n}",
                  "a(\"{\\\"{\", '{'); // {\n/* {\n * { */\nb = 1'000; {\n  c;\n}\n");
}

TEST(continuations_and_directives) {
  assert_laid_out(
      "{\n#pragma unroll\nf(a, // why\nb);\n  #if X\n// note\nc; // d\n#endif\nl:\ne;\n}",
      "{\n  #pragma unroll\n  f(a, // why\n      b);\n#if X\n  // note\n  c; // d\n"
      "#endif\n  l:\n  e;\n}\n");
  assert_laid_out("#define A { \\\nb\nc;", "#define A { \\\n    b\nc;\n");
}

TEST(needless_blank_lines_go) {
  assert_laid_out("\n\n{\n\na;\n\n \n\nb;\n\n}\n\n", "{\n  a;\n\n  b;\n}\n");
  assert_laid_out("", "");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(lua_lines_and_values),
      in_scratch(whole_numbers_of_any_size_and_sign),
      in_scratch(includes_share_one_environment_which_is_fresh_for_each_render),
      in_scratch(errors_name_the_template_line_and_the_instance),
      in_scratch(a_folder_like_templates_overrides_single_files),
      in_scratch(a_template_that_nothing_reads_gets_a_note),
      in_scratch(braces_set_the_indentation),
      in_scratch(braces_in_comments_and_literals_do_not_count),
      in_scratch(continuations_and_directives),
      in_scratch(needless_blank_lines_go),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
