// The config language: what multiplies out to what, and how mistakes are reported.
#include "tests/support/scratch.h"

#define LIST "toy list c.lua --arch gfx942"

TEST(each_multiplies_values_alternatives_and_list_elements) {
  put_file("c.lua", "local common = { dtype = each { 'f16', each { 'bf16' } } }\n"
                    "gemm { common, each {\n"
                    "  { tile = { each { 16, 32 }, 128 / 2, 8 } },\n"
                    "  { tile = { 48, 1, 1 }, epilogue = each { 'none', 'bias' } },\n"
                    "} }\n");
  assert_prints("gemm_bf16_16x64x8\ngemm_bf16_32x64x8\ngemm_bf16_48x1x1\ngemm_bf16_48x1x1_bias\n"
                "gemm_bf16_general\n"
                "gemm_f16_16x64x8\ngemm_f16_32x64x8\ngemm_f16_48x1x1\ngemm_f16_48x1x1_bias\n"
                "gemm_f16_general\n",
                LIST);
}

TEST(an_entry_without_arch_is_for_every_target) {
  put_file("c.lua", "gemm { dtype = 'f16', each { {}, { arch = 'sm_90', tile = {16, 1, 1} } } }");
  assert_prints("gfx90a\ngfx942\nsm_90\nsm_90\n",
                "toy list c.lua --json | grep -v _general | cut -d'\"' -f8");
  assert_prints("5\n", "toy list c.lua --arch gfx90a,sm_90 | wc -l");
}

TEST(an_entry_is_copied_when_it_is_declared) {
  put_file("c.lua", "local t = { dtype = 'f16', tile = { 0, 1, 1 } }\n"
                    "for m = 16, 32, 16 do t.tile[1] = m; gemm(t) end");
  assert_prints("gemm_f16_16x1x1\ngemm_f16_32x1x1\ngemm_f16_general\n", LIST);
}

TEST(equal_instances_are_one_and_different_ones_never_share_a_name) {
  put_file("c.lua", "gemm { dtype = each { 'f16', 'f16' } }\n"
                    "gemm { dtype = 'f16', tile = { 64, 64, 32 }, epilogue = 'none' }\n"
                    "gemm { dtype = 'f16', general = true }");
  assert_prints("gemm_f16_64x64x32\ngemm_f16_general\n", LIST);
  put_file("c.lua", "gemm { dtype = 'f16', value = 1 }\ngemm { dtype = 'f16', value = 2 }");
  assert_refused("two different instances are both named gemm_f16_64x64x32", LIST);
  assert_contains(shell_errors(), "value=1, from c.lua:1");
  assert_contains(shell_errors(), "value=2, from c.lua:2");
}

TEST(rejections_are_listed_with_choices_and_reason) {
  put_file("c.lua", "\ngemm { dtype = 'f16', tile = { each { 16, 20 }, 8, 4 } }");
  assert_prints("c.lua:2: gemm arch=gfx942 dtype=f16 tile=20x8x4: 16 does not divide 20\n",
                LIST " --rejected");
  assert_runs(LIST " --rejected --json");
  assert_contains(shell_output(), "\"rejected\": \"16 does not divide 20\"");
  assert_contains(shell_output(), "\"tile\": [20, 8, 4]");
}

TEST(an_entry_must_yield_on_some_target_whatever_arch_says) {
  put_file("c.lua", "gemm { dtype = 'f16' }\ngemm { dtype = 'i8' }");
  assert_prints("gemm_f16_64x64x32\ngemm_f16_general\n", "toy list c.lua --arch gfx90a");
  put_file("c.lua", "gemm { dtype = 'f16' }\ngemm { dtype = 'i8', arch = 'gfx90a' }");
  assert_refused("c.lua:2: this gemm entry yields no instance", LIST);
  assert_contains(shell_errors(), "gfx90a lacks i8");
}

TEST(an_arch_without_instances_is_an_error_but_has_rejections) {
  put_file("c.lua", "gemm { dtype = 'i8', arch = each { 'gfx90a', 'gfx942' } }");
  assert_refused("c.lua has no entry for sm_90", "toy list c.lua --arch gfx942,sm_90");
  assert_refused("c.lua:1 is rejected: gfx90a lacks i8", "toy list c.lua --arch gfx90a");
  assert_prints("1\n", "toy list c.lua --arch gfx90a --rejected | wc -l");
}

TEST(mistakes_name_the_line_of_the_key_and_the_nearest_spelling) {
  static const bad_config configs[] = {
      {"gemm {\n dtype = 'f16',\n tiel = { 16, 16, 16 },\n}",
       "c.lua:3: unknown key 'tiel' in gemm; did you mean 'tile'?"},
      {"gemm {\n dtype = each { 'f16',\n 'bf61' } }",
       "c.lua:3: key 'dtype' cannot be \"bf61\"; did you mean 'bf16'?"},
      {"gemm { dtype = 'f16', each {\n { tile = {16, 1, 1} },\n { tile = {16, 1} },\n} }",
       "c.lua:3: key 'tile' takes a list of 3 whole numbers from 1 to 100000, not {16, 1}"},
      {"local t = {\n\n ['epilog'] = 'bias' }\ngemm { dtype = 'f16', t }",
       "c.lua:3: unknown key 'epilog'"},
      {"--[[ {\n ]] local s = [=[\n}]=] .. '\\'{' -- }\ngemm { dtype = 'f16',\n arch = 'gfx924' }",
       "c.lua:5: key 'arch' cannot be \"gfx924\"; did you mean 'gfx942'?"},
      {"gemm { dtype = 'f16',\n epilogue = 'bais' }",
       "c.lua:2: key 'epilogue': no such epilogue; did you mean 'bias'?"},
      {"\ngem { dtype = 'f16' }", "c.lua:2: unknown name 'gem'; did you mean 'gemm'"},
      {"gemm { dtype = 'f16',\n epilogue = bias }", "c.lua:2: unknown name 'bias'"},
      {0}};
  assert_configs_refused(configs);
}

TEST(values_of_the_wrong_kind_are_refused) {
  static const bad_config configs[] = {
      {"gemm { dtype = { 'f16', 'bf16' } }", "for several values write each {\"f16\", \"bf16\"}"},
      {"gemm { dtype = 'f16', value = 1.5 }", "takes a whole number of at least 0, not 1.5"},
      {"gemm { dtype = 'f16', value = -1 }", "of at least 0, not -1"},
      {"gemm { dtype = 'f16', value = 0/0 }", "key 'value' cannot be"},
      {"gemm { dtype = 'f16', general = 'yes' }", "takes true or false"},
      {"gemm { dtype = 'f16', tile = { 16, 1, '1' } }", "takes a list of 3"},
      {"gemm { dtype = 'f16', tile = { {16, 1, 1}, {32, 1, 1} } }", "is `each` missing?"},
      {"gemm { dtype = 'f16', tile = { m = 16 } }", "a list cannot have the key 'm'"},
      {"gemm { dtype = print }", "key 'dtype' cannot be a function"},
      {"gemm { dtype = 'f16\\0' }", "\"f16\\0\" is not text"},
      {"gemm { dtype = '\\27[2J' }", "cannot be \"\\27[2J\""},
      {"gemm { dtype = ('x'):rep(5000) }", "longer than 4096 bytes"},
      {0}};
  assert_configs_refused(configs);
}

TEST(malformed_entries_are_refused) {
  static const bad_config configs[] = {
      {"", "c.lua: the config has no entry"},
      {"gemm { dtype = 'f16'\n tile = {} }", "c.lua:2: '}' expected"},
      {"gemm { dtype = \xe2\x80\x9c"
       "f16\xe2\x80\x9d }",
       "c.lua:1: a character that is not ASCII"},
      {"gemm 'f16'", "`gemm` takes one table"},
      {"gemm { 'f16' }", "\"f16\" has no key"},
      {"gemm { [true] = 1 }", "true cannot be a key"},
      {"gemm {}", "gemm needs the key 'dtype'"},
      {"gemm { each {\n { dtype = 'f16' },\n { value = 1 } } }", "c.lua:3: gemm needs the key"},
      {"gemm { dtype = each {} }", "an empty `each`"},
      {"gemm { dtype = each('f16', 'bf16') }", "`each` takes one list"},
      {"gemm { dtype = each { 'f16', nil, 'bf16' } }", "a list has a nil in it"},
      {"gemm { each { dtype = 'f16' } }", "key 'dtype' stands directly in `each`"},
      {"gemm { dtype = 'f16',\n dtype = 'i8' }", "c.lua:2: key 'dtype' is set twice"},
      {"gemm { dtype = 'f16',\n each { { dtype = 'i8' } } }", "c.lua:2: key 'dtype' is set twice"},
      {"local t = {}; t[1] = t; gemm(t)", "does one contain itself?"},
      {"pcall(gemm, 5); gemm { dtype = 'f16' }", "`gemm` takes one table"},
      {"\nerror('my own words')", "c.lua:2: my own words"},
      {"error({})", "c.lua:1: error: {}"},
      {0}};
  assert_configs_refused(configs);
}

// Constructors are rewritten to find the lines of keys, which must change no program's meaning.
TEST(lua_around_constructors_keeps_its_meaning) {
  put_file("c.lua", "local t = {}\n(function() t[1] = 5 end)()\n"
                    "local function curry(a) return function(b) return a[1] + b end end\n"
                    "local u = { f = function() local a, f = 1, 2; f = 3; return { f } end }\n"
                    "local n = #{ 1, 2 } + curry { 1 } (2) + t[1] + u.f()[1] + #(true and {})\n"
                    "assert(n == 13 and '{' == \"\\123\" and 1 --[[}]] - -1 == 2)\n"
                    "gemm { dtype = 'f16' }");
  assert_prints("gemm_f16_64x64x32\ngemm_f16_general\n", LIST);
}

TEST(a_bom_line_ends_and_utf16_change_nothing) {
  static const char *const ways[] = {"sed '1s/^/\\xef\\xbb\\xbf/'", "sed 's/$/\\r/'",
                                     "tr '\\n' '\\r'", "sed 's/$/\\r/' | iconv -f UTF-8 -t UTF-16"};
  put_file("good.lua", "-- caf\xc3\xa9\ngemm {\n  dtype = [[\nf16]],\n}\n");
  put_file("bad.lua", "-- comment\ngemm {\n  dtpye = 'f16',\n}\n");
  for (size_t i = 0; i < sizeof ways / sizeof *ways; ++i) {
    assert_prints("gemm_f16_64x64x32\ngemm_f16_general\n", "cat good.lua | %s >c.lua; " LIST,
                  ways[i]);
    assert_refused("c.lua:3: unknown key 'dtpye'", "cat bad.lua | %s >c.lua; " LIST, ways[i]);
  }
}

TEST(includes_are_relative_to_their_file_and_return_values) {
  put_file("c.lua", "gemm { dtype = include 'parts/types.lua', tile = shared_tile }");
  put_file("parts/types.lua", "include 'tile.lua'; return each { 'f16' }");
  put_file("parts/tile.lua", "shared_tile = { 16, 2, 3 }");
  assert_prints("gemm_f16_16x2x3\ngemm_f16_general\n", LIST);
  put_file("parts/tile.lua", "\nshared_tile = { 16, 2, 3 }\ngemm { dtype = 'f16', tile = 1 }");
  assert_refused("parts/tile.lua:3: key 'tile'", LIST);
}

TEST(bad_includes_are_refused) {
  put_file("a.lua", "include 'c.lua'");
  assert_runs("mkfifo pipe.lua; head -c 5000000 /dev/zero >big.lua");
  static const bad_config configs[] = {
      {"\ninclude 'missing.lua'", "c.lua:2: cannot read missing.lua: No such file"},
      {"include 'notes.txt'", "takes the name of a .lua file"},
      {"include 'notes.txt\\0.lua'", "takes the name of a .lua file"},
      {"include 'a.lua'", "a.lua:1: c.lua includes itself"},
      {"include './c.lua'", "nested more than 16 deep"},
      {"include 'pipe.lua'", "not a regular file"},
      {"include 'big.lua'", "larger than 4 MiB"},
      {0}};
  assert_configs_refused(configs);
  assert_refused("cannot read none.lua", "toy list none.lua");
  assert_refused("Is a directory", "toy list .");
}

TEST(a_long_path_is_named_in_full) {
  assert_status(2, "d=$(printf 'folder%%.0s' {1..20}); mkdir $d; echo 'x = nil + 1' >$d/c.lua; "
                   "toy list $d/c.lua");
  assert_contains(shell_errors(), "tilesmith: folderfolder");
  assert_contains(shell_errors(), "folder/c.lua:1: attempt to perform arithmetic");
}

TEST(a_newer_config_format_is_refused) {
  put_file("c.lua", "config_format(1) gemm { dtype = 'f16' }");
  assert_runs(LIST);
  put_file("c.lua", "config_format(2) future {}");
  assert_refused("c.lua:1: the config has format 2, and this Tilesmith reads up to 1", LIST);
}

TEST(a_product_past_the_limit_is_refused_before_it_is_planned) {
#define THOUSAND "local n = {}; for i = 1, 1000 do n[i] = i end; n = each(n)\n"
  static const bad_config configs[] = {
      {THOUSAND "local names = {}; for i = 1, 400 do names[i] = 'n' .. i end\n"
                "gemm { dtype = 'f16', value = n, name = each(names) }", // times three targets
       "c.lua:3: the config multiplies out to more than 1000000"},
      {THOUSAND "gemm { dtype = 'f16', tile = { n, n, n } }", "c.lua:2: the config declares more"},
      {"local t = {}; for i = 1, 15 do t = { each { t, t, t, t } } end; gemm(t)",
       "c.lua:1: the config declares more"},
      {"local two, t = each { {}, {} }, { dtype = 'f16' }\n"
       "for i = 1, 64 do t[i] = two end; gemm(t)", // 2^64 wraps to 0
       "more than 1000000 combinations"},
      {0}};
  assert_configs_refused(configs);
}

TEST(a_faulty_plan_is_an_internal_error) {
  static const bad_config configs[] = {
      {"gemm { dtype = 'f32' }", "internal error: the general instance behind gemm_f32_64x64x32"},
      {"gemm { dtype = 'f16', name = '../outside' }", "field 'name' must be a letter, then"},
      {"gemm { dtype = 'f16', name = 'a$(touch b)' }", "field 'name' must be a letter, then"},
      {"gemm { dtype = 'f16', name = ('x'):rep(231) }", "230 characters at most"},
      {0}};
  assert_configs_refused(configs);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(each_multiplies_values_alternatives_and_list_elements),
      in_scratch(an_entry_without_arch_is_for_every_target),
      in_scratch(an_entry_is_copied_when_it_is_declared),
      in_scratch(equal_instances_are_one_and_different_ones_never_share_a_name),
      in_scratch(rejections_are_listed_with_choices_and_reason),
      in_scratch(an_entry_must_yield_on_some_target_whatever_arch_says),
      in_scratch(an_arch_without_instances_is_an_error_but_has_rejections),
      in_scratch(mistakes_name_the_line_of_the_key_and_the_nearest_spelling),
      in_scratch(values_of_the_wrong_kind_are_refused),
      in_scratch(malformed_entries_are_refused),
      in_scratch(lua_around_constructors_keeps_its_meaning),
      in_scratch(a_bom_line_ends_and_utf16_change_nothing),
      in_scratch(includes_are_relative_to_their_file_and_return_values),
      in_scratch(bad_includes_are_refused),
      in_scratch(a_long_path_is_named_in_full),
      in_scratch(a_newer_config_format_is_refused),
      in_scratch(a_product_past_the_limit_is_refused_before_it_is_planned),
      in_scratch(a_faulty_plan_is_an_internal_error),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
