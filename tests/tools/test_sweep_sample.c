// The sample, held against a cover that is counted another way.
#include <stdio.h>

#include "tests/support/unit.h"
#include "tools/sweep/sample.h"

// Every combination of 2 operators, 2 architectures, 5 tiles and 3 modes, of which one is a
// default.
enum { OPS = 2, ARCHS = 2, TILES = 5, MODES = 3, COUNT = OPS * ARCHS * TILES * MODES };

typedef struct parts {
  int op, arch, tile, mode;
} parts;

static parts parts_of(int i) {
  return (parts){i % OPS, i / OPS % ARCHS, i / (OPS * ARCHS) % TILES, i / (OPS * ARCHS * TILES)};
}

static sample_reach draw(size_t size, uint64_t seed, bool *kept) {
  static const char *const ops[] = {"one", "two"}, *const archs[] = {"x", "y"};
  static const char *const modes[] = {"", ",\"mode\":\"a\"", ",\"mode\":\"b\""};
  static instance instances[COUNT];
  static char choices[COUNT][64], names[COUNT][16];
  for (int i = 0; i < COUNT; ++i) {
    parts p = parts_of(i);
    (void)snprintf(choices[i], sizeof *choices, "{\"tile\":[%d,1]%s}", p.tile, modes[p.mode]);
    (void)snprintf(names[i], sizeof *names, "n%d", i);
    instances[i] = (instance){.origin = {ops[p.op], archs[p.arch], choices[i], ""},
                              .row = {.name = names[i], .arch = archs[p.arch]}};
    kept[i] = false;
  }
  return draw_sample(&(catalog){.instances = instances, .count = COUNT}, size, seed, kept);
}

static int values_covered(const bool *kept, bool by_arch) {
  bool seen[OPS][ARCHS][TILES + MODES] = {0};
  int count = 0;
  for (int i = 0; i < COUNT; ++i) {
    if (!kept[i]) continue;
    parts p = parts_of(i);
    bool *values = seen[p.op][by_arch ? p.arch : 0];
    count += !values[p.tile] + !values[TILES + p.mode];
    values[p.tile] = values[TILES + p.mode] = true;
  }
  return count;
}

TEST(cover_has_every_value_for_each_operator_and_architecture) {
  bool kept[COUNT];
  for (uint64_t seed = 0; seed < 20; ++seed) {
    sample_reach reach = draw(0, seed, kept);
    assert_int_equal(values_covered(kept, true), OPS * ARCHS * (TILES + MODES));
    assert_in_range(reach.size, OPS * ARCHS * TILES, OPS * ARCHS * (TILES + 1));
    assert_int_equal(reach.everywhere.enough, reach.size);
  }
}

TEST(every_size_reports_its_reach_and_contains_the_smaller) {
  bool kept[COUNT], before[COUNT] = {0};
  for (size_t size = 1; size <= COUNT + 1; ++size) {
    sample_reach reach = draw(size, 7, kept);
    size_t count = 0;
    for (int i = 0; i < COUNT; ++i) {
      assert_true(kept[i] || !before[i]);
      count += before[i] = kept[i];
    }
    assert_int_equal(count, size < COUNT ? size : COUNT);
    assert_int_equal(reach.size, count);
    assert_int_equal(reach.anywhere.covered, values_covered(kept, false));
    assert_int_equal(reach.everywhere.covered, values_covered(kept, true));
    assert_int_equal(reach.anywhere.enough, OPS * TILES);
    assert_int_equal(*reach.anywhere.lacking != 0, size < reach.anywhere.enough);
    assert_int_equal(*reach.everywhere.lacking != 0, size < reach.everywhere.enough);
  }
}

TEST(the_seed_decides) {
  bool first[COUNT], again[COUNT], other[COUNT];
  draw(25, 1, first);
  draw(25, 1, again);
  draw(25, 2, other);
  assert_memory_equal(first, again, sizeof first);
  assert_memory_not_equal(first, other, sizeof first);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(cover_has_every_value_for_each_operator_and_architecture),
      cmocka_unit_test(every_size_reports_its_reach_and_contains_the_smaller),
      cmocka_unit_test(the_seed_decides),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
