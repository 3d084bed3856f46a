// What follows from an operator's description: in the checkout, and for a user's own.
#include <stdlib.h>

#include "gen/config/own_operators.h"
#include "runtime/core/problem_line.h"
#include "tests/support/scratch.h"

TEST(the_checkout_has_what_the_descriptions_render) {
  assert_runs("mkdir -p runtime/python/tilesmith/_runtime/operators docs && cp -r "
              "$ROOT/docs/operators docs && "
              "here=$PWD && (cd $ROOT && $(dirname $TILESMITH)/render checkout $here)");
  if (shell("for file in $(find docs runtime -type f); do diff -u $ROOT/$file $file || exit; done"))
    fail_msg("run `tools/build docs`:\n%s%s", shell_output(), shell_errors());
}

static json_t *norm_as(const char *name) {
  assert_runs("cp $ROOT/runtime/python/tilesmith/_runtime/operators/norm.json .");
  json_t *description = json_load_file("norm.json", 0, NULL);
  json_object_set_new(description, "name", json_string(name));
  return json_pack("[o]", description);
}

TEST(a_description_that_is_read_gives_the_tables_that_are_compiled) {
  json_t *descriptions = norm_as("twin");
  pool *strings = pool_new();
  ts_set set = {0};
  failure why;
  assert_true(read_own_operators(descriptions, strings, &set, &why));
  const ts_schema *read = ts_operator_named(&set, "twin")->schema, *compiled = &ts_norm_schema;
  assert_int_equal(read->args_size, compiled->args_size);
  assert_int_equal(read->instance_offset, compiled->instance_offset);
  assert_memory_equal(read->defaults, compiled->defaults, compiled->args_size);
  size_t i = 0;
  for (; compiled->keys[i].name; ++i) {
    const ts_key *a = &read->keys[i], *b = &compiled->keys[i];
    assert_string_equal(a->name, b->name);
    assert_true(a->kind == b->kind && a->required == b->required && a->always == b->always);
    assert_int_equal(a->member ? a->member->offset : 0, b->member ? b->member->offset : 0);
    assert_memory_equal((const char *)read->line_defaults + a->offset,
                        (const char *)compiled->line_defaults + b->offset, ts_key_size(b));
  }
  assert_null(read->keys[i].name);
  for (i = 0; compiled->tensors[i].name; ++i)
    assert_int_equal(read->tensors[i].offset, compiled->tensors[i].offset);
  for (i = 0; compiled->fields[i].name; ++i) {
    assert_string_equal(read->fields[i].name, compiled->fields[i].name);
    assert_int_equal(read->fields[i].offset, compiled->fields[i].offset);
  }
  free_own_operators(&set);
  pool_free(strings);
  json_decref(descriptions);
}

#define EXAMPLE "rm -rf own && cp -r $ROOT/examples/operator own && "
#define GENERATE "tilesmith generate own/config.lua --templates own --arch gfx942 -o set"

TEST(a_faulty_description_is_refused_with_its_cause) {
  static const char *const cases[][2] = {
      {"s/operator \"softcap\"/operator \"other\"/", "must return `operator \"softcap\""},
      {"s/{ \"columns\", opt/{ \"width\", opt/", "'width', which is no earlier size"},
      {"s/input \"x\" { \"rows\", \"columns\"/input \"x\" { \"columns\", \"rows\"/",
       "in another order"},
      {"s/\"f32\"/\"i8\"/", "cannot be i8"},
      {"s/s.real \"cap\"/s.real \"rows\"/", "'rows' twice"},
      {"s/default = 30/defualt = 30/", "did you mean 'default'"},
      {"s/default = 30/default = 'high'/", "'cap' needs a number"},
      {"s/s.real \"cap\"/s.real \"offset\"/", "'offset' twice"},
      {"s/s.input \"bias\"/s.input \"row\"/", "kernels use for themselves"},
      {"/s.output/d", "needs an output"},
      {"/reference/d", "needs a `reference`"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    put_file("edit.sed", cases[i][0]);
    assert_refused(cases[i][1], EXAMPLE "sed -i -f edit.sed own/ops/softcap/op.lua && " GENERATE);
  }
  assert_refused("a config uses that name",
                 EXAMPLE "mv own/ops/softcap own/ops/each && "
                         "sed -i s/softcap/each/ own/ops/each/op.lua && " GENERATE);
  assert_refused("differs from the one that this program was built with",
                 "mkdir -p new/ops/norm && sed s/1e-6/1e-5/ $ROOT/gen/ops/norm/op.lua > "
                 "new/ops/norm/op.lua && "
                 "tilesmith generate norm --templates new --arch gfx942 -o set");
  assert_refused("is now ops/gemm/kernel.hip.in",
                 "mkdir -p old/ops && touch old/ops/gemm.hip.in && "
                 "tilesmith list quickstart --templates old");
}

TEST(a_damaged_description_in_a_manifest_is_refused) {
  static const char *const edits[] = {
      "s/\"axes\": *\\[\"columns\"\\]/\"axes\": [\"gone\"]/",
      "s/\"kind\": *\"output\"/\"kind\": \"input\"/",
      "s/\"kind\": *\"real\"/\"kind\": 7/",
      "s/\"words\": *\\[[^]]*\\]/\"words\": []/",
      "s/\"name\": *\"cap\"/\"name\": \"offset\"/",
      "s/\"reference\"/\"other\"/",
  };
  assert_runs(EXAMPLE GENERATE " && cp set/manifest.json whole.json");
  for (size_t i = 0; i < sizeof edits / sizeof *edits; ++i) {
    put_file("edit.sed", edits[i]);
    assert_refused("operator 'softcap': ", "sed -f edit.sed whole.json > set/manifest.json && "
                                           "tilesmith select set 'softcap rows=1 columns=1'");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(the_checkout_has_what_the_descriptions_render),
      in_scratch(a_description_that_is_read_gives_the_tables_that_are_compiled),
      in_scratch(a_faulty_description_is_refused_with_its_cause),
      in_scratch(a_damaged_description_in_a_manifest_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
