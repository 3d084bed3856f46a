// route through the commands.
#include "tests/support/scratch.h"

#define ROUTE "tilesmith select set route "

TEST(a_line_is_canonical_or_names_its_mistake) {
  put_file("c.lua", "route { held = each { 4, 32 } }");
  assert_runs("tilesmith generate c.lua --arch gfx942 -o set");
  assert_runs(ROUTE "tokens=1 experts=128 topk=8 groups=1 top_groups=1 renormalise=1 --json");
  assert_contains(shell_output(), "\"route tokens=1 experts=128 topk=8 dtype=bf16\"");
  assert_contains(shell_output(), "\"instance\": \"route_bf16_e128_k32_h4\"");
  assert_runs(ROUTE "tokens=1000000 experts=128 topk=8 --json");
  assert_contains(shell_output(), "\"instance\": \"route_bf16_e128_k8_h32\"");
  assert_runs(ROUTE "tokens=1 experts=120 topk=8 groups=3 top_groups=1");
  assert_contains(shell_output(), "experts = 160");
  static const char *const refusals[][2] = {
      {"topk (9) must be from 1 to the 8 experts", "experts=8 topk=9"},
      {"the 4 experts of the top groups", "experts=16 topk=5 groups=8 top_groups=2"},
      {"groups (3) must divide experts (8)", "experts=8 topk=1 groups=3 top_groups=1"},
      {"top_groups (0) must be from 1", "experts=8 topk=1 groups=2"},
      {"top_groups needs groups", "experts=8 topk=1 top_groups=2"},
      {"needs two experts in each group", "experts=8 topk=1 groups=8 top_groups=2"},
      {"3 groups may have 256 experts each, not 300", "experts=900 topk=1 groups=3 top_groups=1"},
      {"above the limit of 1024", "experts=1025 topk=1"},
  };
  for (size_t i = 0; i < sizeof refusals / sizeof *refusals; ++i)
    assert_refused(refusals[i][0], ROUTE "tokens=1 %s", refusals[i][1]);
}

#define KERNEL "gfx942/route*.hip"

TEST(verify_finds_each_planted_mistake) {
  static const char *const mistakes[][2] = {
      {KERNEL, "s/< 0 ? -bits/< 0 ? ~bits/"}, // the two zeros differ
      {KERNEL, "s/(lane ^ flip) < lane/(lane ^ flip) > lane/"},
      {KERNEL, "s/a.sums_two ? best + second : best/best/"},
      {KERNEL, "s/a.bias + id \\* 4/a.bias/"},
      {KERNEL, "s/share_of_sum \\* a.factor/share_of_sum * a.factor * 1.0001f/"},
  };
  assert_verify_finds("route { experts = 128, held = 32 }", "*_h32", mistakes,
                      sizeof mistakes / sizeof *mistakes);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(a_line_is_canonical_or_names_its_mistake),
      in_scratch(verify_finds_each_planted_mistake),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
