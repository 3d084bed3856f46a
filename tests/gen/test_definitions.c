// Epilogues and element operations that a config defines, and their expressions.
#include "gen/config/lua_json.h"
#include "gen/config/script.h"
#include "tests/support/scratch.h"

#define ENTRY "\ngemm { dtype = 'f16' }"

static void assert_compiles_to(const char *text, const char *expr, const char *code) {
  assets sources;
  failure why;
  assert_true(assets_load(&sources, NULL, &why));
  lua_State *lua = script_open(&sources);
  json_t *result = script_call(lua, "expression", "compile", json_pack("[s[s]]", text, "x"), &why);
  assert_string_equal(text_member(result, "expr"), expr);
  assert_string_equal(text_member(result, "code"), code);
  json_decref(result);
  lua_close(lua);
  assets_free(&sources);
}

TEST(printing_keeps_the_tree_with_the_fewest_parentheses) {
  static const char *const same[] = {"x - (x - x)", "x + (x + x)", "(x + x) * x", "x / (x * x)",
                                     "-(x * x)",    "-x * x",      "x - -x",      "-(-x)"};
  for (size_t i = 0; i < sizeof same / sizeof *same; ++i)
    assert_compiles_to(same[i], same[i], same[i]);
  assert_compiles_to(" ((x)-x)\n+(x*x) ", "x - x + x * x", "x - x + x * x");
  assert_compiles_to("--x", "-(-x)", "-(-x)");
  assert_compiles_to("clamp(gelu_tanh (x),-x,abs(x))", "clamp(gelu_tanh(x), -x, abs(x))",
                     "ts_clamp(ts_gelu_tanh(x), -x, ts_abs(x))");
}

TEST(literals_are_the_shortest_spelling_of_their_f32) {
  assert_compiles_to("007", "7", "real(7.0f)");
  assert_compiles_to(".50", "0.5", "real(0.5f)");
  assert_compiles_to("2.", "2", "real(2.0f)");
  assert_compiles_to("0.1000000000001", "0.1", "real(0.1f)");
  assert_compiles_to("16777217", "16777216", "real(16777216.0f)");
  assert_compiles_to("1E-6", "1e-06", "real(1e-06f)");
  assert_compiles_to("3.4028235e38", "3.4028235e+38", "real(3.4028235e+38f)");
}

TEST(a_definition_reaches_the_kernel_the_registry_and_the_manifest) {
  put_file("c.lua", "for _ = 1, 2 do\n"
                    "  epilogue { name = 'gated', expr = 'silu(acc+d0)*d1',\n"
                    "    d0 = { shape = 'column', type = 'f32' }, d1 = {} }\n"
                    "end\n"
                    "elementwise { name = 'square', expr = 'x*x' }\n"
                    "gemm { dtype = 'f16', epilogue = 'gated' }");
  assert_runs("toy generate c.lua -o set --arch gfx942");
  assert_contains(file_text("set/gfx942/gemm_f16_64x64x32_gated.hip"), "ts_silu(acc + d0) * d1");
  assert_contains(file_text("set/registry.c"),
                  "{.kind = \"epilogue\", .name = \"gated\", .expr = \"silu(acc + d0) * d1\", "
                  ".d_count = 2, .d[0] = {\"column\", \"f32\"}, .d[1] = {\"full\", \"out\"}}");
  assert_contains(file_text("set/registry.c"), ".definition_count = 2");
  assert_contains(file_text("set/manifest.json"), "\"expr\": \"x * x\", \"kind\": \"elementwise\"");
}

TEST(bad_expressions_are_refused_with_their_column) {
#define EXPR(text) "elementwise { name = 'f',\n expr = " text " }" ENTRY
  static const bad_config configs[] = {
      {EXPR("'x + slu(x)'"),
       "c.lua:2: key 'expr': column 5: unknown function 'slu'; did you mean 'silu'?"},
      {EXPR("'acc'"), "unknown variable 'acc'; did you mean 'x'?"},
      {EXPR("'min(x)'"), "min takes 2 arguments, not 1"},
      {EXPR("'x; system(0)'"), "column 2: expected one of + - * /, found ';'"},
      {EXPR("'x /* */'"), "found '*'"},
      {EXPR("'x ^ 2'"), "found '^'"},
      {EXPR("'(x'"), "expected ')', found the end"},
      {EXPR("''"), "found the end"},
      {EXPR("'0x10'"), "found 'x'"},
      {EXPR("'1.2.3'"), "'1.2.3' is not a number"},
      {EXPR("'1e39'"), "out of f32's range"},
      {EXPR("'1e-50'"), "out of f32's range"},
      {EXPR("('('):rep(40) .. 'x' .. (')'):rep(40)"), "nested more than 32 deep"},
      {EXPR("('x+'):rep(500) .. 'x'"), "longer than 1000 characters"},
      {EXPR("5"), "key 'expr' takes a string"},
      {0}};
  assert_configs_refused(configs);
}

TEST(names_that_could_become_code_or_pass_for_a_chain_are_refused) {
#define NAME(text) "epilogue { name = " text ", expr = 'acc' }" ENTRY
  static const bad_config configs[] = {{NAME("'../x'"), "must be a lower-case letter"},
                                       {NAME("'a\"b'"), "must be a lower-case letter"},
                                       {NAME("'a\\nb'"), "must be a lower-case letter"},
                                       {NAME("'Gated'"), "must be a lower-case letter"},
                                       {NAME("('a'):rep(32)"), "31 characters at most"},
                                       {NAME("'none'"), "is taken"},
                                       {NAME("'any'"), "is taken"},
                                       {NAME("'gelu'"), "is taken"},
                                       {NAME("'bias_gelu_tanh_add'"), "is taken"},
                                       {0}};
  assert_configs_refused(configs);
  put_file("c.lua", NAME("'bias_twice'"));
  assert_runs("toy list c.lua");
}

TEST(d_tensors_must_match_the_expression) {
#define EPILOGUE(rest) "epilogue { name = 'f', " rest " }" ENTRY
  static const bad_config configs[] = {
      {EPILOGUE("expr = 'acc + d0'"), "uses d0; declare it"},
      {EPILOGUE("expr = 'acc', d0 = {}"), "'expr' does not use it"},
      {EPILOGUE("expr = 'd1', d1 = {}"), "key 'd1' is set without d0"},
      {EPILOGUE("expr = 'acc', d4 = {}"), "unknown key 'd4' in epilogue"},
      {EPILOGUE("expr = 'd0', d0 = 'row'"), "key 'd0' takes a table"},
      {EPILOGUE("expr = 'd0', d0 = {\n shape = 'col' }"), "c.lua:2: key 'shape' cannot be \"col\""},
      {EPILOGUE("expr = 'd0', d0 = { dtype = 'f32' }"), "did you mean 'type'?"},
      {EPILOGUE("expr = each { 'acc' }"), "a definition cannot use `each`"},
      {EPILOGUE(""), "epilogue needs the key 'expr'"},
      {EPILOGUE("expr = 'acc'") "\nepilogue { name = 'f', expr = '-acc' }",
       "c.lua:3: epilogue 'f' is already defined differently at c.lua:1"},
      {0}};
  assert_configs_refused(configs);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(printing_keeps_the_tree_with_the_fewest_parentheses),
      in_scratch(literals_are_the_shortest_spelling_of_their_f32),
      in_scratch(a_definition_reaches_the_kernel_the_registry_and_the_manifest),
      in_scratch(bad_expressions_are_refused_with_their_column),
      in_scratch(names_that_could_become_code_or_pass_for_a_chain_are_refused),
      in_scratch(d_tensors_must_match_the_expression),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
