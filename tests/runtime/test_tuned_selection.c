// Tuning tables as text, and what selection makes of their rows.
#include <stdio.h>
#include <stdlib.h>

#include "gen/catalog/tuning.h"
#include "tests/support/mock_set.h"
#include "tests/support/unit.h"
#include "tools/harness/numbers.h"

#define ROW(sizes, rest) "gfx942 cus=304 | gemm " sizes " | " rest "\n"

static tuning_table table;
static failure why;
static ts_instance instances[3];
static ts_set set;
static ts_context *context;

static int forget(void **state) {
  (void)state;
  ts_close(context);
  context = NULL;
  free((void *)set.winners);
  set.winners = NULL;
  tuning_table_free(&table);
  return 0;
}

static bool parse(const char *text) {
  return tuning_table_parse(&table, "t.txt", text, strlen(text), &mock_set, &why);
}

// The model prefers `small` while each of its tiles has a CU of its own, up to m=304 for n=1024.
static void open_with(const char *text, ts_options options) {
  forget(NULL);
  instances[0] = mock_set.instances[0];
  instances[1] = instances[2] = mock_set.instances[4];
  instances[1].name = "small";
  instances[2].name = "large";
  instances[2].row.gemm.tile_m = instances[2].row.gemm.tile_n = 64;
  instances[1].row.gemm.step_cycles = 4000;
  instances[2].row.gemm.step_cycles = 6000;
  set = mock_set;
  set.instances = instances;
  set.instance_count = 3;
  if (!parse(text)) fail_msg("%s", why.message);
  free((void *)attach_tuning(&set, &table));
  options.size = sizeof options;
  options.select_for_arch = "gfx942";
  assert_int_equal(ts_open(&set, &options, &context), TS_OK);
}

static ts_selection selected(const char *line, const char *forced) {
  problem_list list = {0};
  ts_selection selection;
  if (!problem_list_add_line(&list, line, &set, &why)) fail_msg("%s", why.message);
  assert_int_equal(problem_select(list.items[0], context, forced, &selection), TS_OK);
  problem_list_free(&list);
  return selection;
}

#define assert_selects(line, name, expected_basis)                                                 \
  do {                                                                                             \
    const ts_selection chosen_ = selected(line, NULL);                                             \
    assert_string_equal(chosen_.instance, name);                                                   \
    assert_int_equal(chosen_.basis, expected_basis);                                               \
  } while (0)

#define MEASURED "gemm m=256 n=1024 k=256"
#define WINNER ROW("m=256 n=1024 k=256", "large split=2 us=10 untuned_us=11")

TEST(takes_the_measured_winner_with_its_split) {
  open_with(WINNER, (ts_options){0});
  for (int cached = 0; cached < 2; ++cached) {
    const ts_selection chosen = selected(MEASURED, NULL), forced = selected(MEASURED, "large");
    assert_string_equal(chosen.instance, "large");
    assert_int_equal(chosen.basis, TS_BASIS_MEASURED);
    assert_float_equal(chosen.measured_us, 10, 0);
    assert_int_equal(chosen.split_k, 2);
    assert_int_equal(forced.split_k, 2);
    assert_int_equal(forced.workspace_size, chosen.workspace_size);
  }
  assert_int_equal(selected(MEASURED, "small").basis, TS_BASIS_ESTIMATED);
  assert_selects(MEASURED " lda=264", "large", TS_BASIS_MEASURED);
}

TEST(keeps_a_row_to_its_device_and_its_kind) {
  open_with(WINNER, (ts_options){.ignore_tuning = 1});
  assert_int_equal(selected(MEASURED, NULL).basis, TS_BASIS_ESTIMATED);
  open_with(WINNER, (ts_options){.compute_units = 228});
  assert_int_equal(selected(MEASURED, NULL).basis, TS_BASIS_ESTIMATED);
  open_with(WINNER, (ts_options){0});
  assert_selects(MEASURED " offset=1", "bf16_any", TS_BASIS_ESTIMATED);
  assert_selects(MEASURED " epilogue=relu", "bf16_any", TS_BASIS_ESTIMATED);
  assert_selects(MEASURED " split_k=1", "small", TS_BASIS_ESTIMATED);
  assert_selects(MEASURED " lda=100000000", "bf16_any", TS_BASIS_ESTIMATED); // the winner refuses
  open_with(ROW("m=256 n=1024 k=256 offset=1", "bf16_any split=1 us=10"), (ts_options){0});
  assert_int_equal(selected(MEASURED, NULL).basis, TS_BASIS_ESTIMATED);
}

TEST(nearby_sizes_take_the_nearest_row) {
  open_with(ROW("m=128 n=1024 k=32", "large split=1 us=10 untuned_us=11")
                ROW("m=256 n=1024 k=32", "small split=1 us=10 untuned_us=10"),
            (ts_options){0});
  assert_selects("gemm m=160 n=1024 k=32", "large", TS_BASIS_NEARBY);
  assert_selects("gemm m=64 n=1024 k=32", "large", TS_BASIS_NEARBY);
  assert_selects("gemm m=200 n=1024 k=32", "small", TS_BASIS_NEARBY);
  assert_selects("gemm m=63 n=1024 k=32", "small", TS_BASIS_ESTIMATED);
  assert_selects("gemm m=64 n=2048 k=32", "small", TS_BASIS_ESTIMATED); // as large, but unlike
}

TEST(nearby_sizes_leave_a_winner_where_the_model_sees_a_cliff) {
  open_with(ROW("m=288 n=1024 k=32", "small split=1 us=10 untuned_us=10"), (ts_options){0});
  assert_selects("gemm m=320 n=1024 k=32", "large", TS_BASIS_ESTIMATED);
  open_with(ROW("m=288 n=1024 k=32", "small split=1 us=10 untuned_us=13"), (ts_options){0});
  assert_selects("gemm m=320 n=1024 k=32", "small", TS_BASIS_NEARBY);
}

#define PREDICTED(sizes, name) ROW(sizes, name " split=1 predicted_us=5 predicted_untuned_us=50")

TEST(a_predicted_row_is_never_called_measured) {
  open_with(PREDICTED("m=256 n=1024 k=256", "large"), (ts_options){0});
  for (int cached = 0; cached < 2; ++cached) {
    assert_selects(MEASURED, "large", TS_BASIS_PREDICTED);
    assert_float_equal(selected(MEASURED, NULL).measured_us, 0, 0);
    assert_float_equal(selected(MEASURED, NULL).predicted_us, 5, 0);
  }
  assert_selects("gemm m=200 n=1024 k=256", "large", TS_BASIS_NEARBY_PREDICTED);
  assert_float_equal(selected("gemm m=200 n=1024 k=256", NULL).predicted_us, 0, 0);
}

TEST(a_measured_row_wins_wherever_it_applies) {
  // Other strides make another row of the table, but the same one to selection.
  open_with(WINNER PREDICTED("m=256 n=1024 k=256 lda=264", "small"), (ts_options){0});
  assert_selects(MEASURED " lda=264", "large", TS_BASIS_MEASURED);
  assert_float_equal(selected(MEASURED, NULL).predicted_us, 0, 0);

  open_with(ROW("m=128 n=1024 k=32", "large split=1 us=10 untuned_us=11")
                PREDICTED("m=200 n=1024 k=32", "small"),
            (ts_options){0});
  assert_selects("gemm m=200 n=1024 k=32", "large", TS_BASIS_NEARBY);
  assert_selects("gemm m=280 n=1024 k=32", "small", TS_BASIS_NEARBY_PREDICTED); // out of its reach
}

TEST(equal_estimates_go_to_the_sequencer_spread) {
  open_with("", (ts_options){0});
  ts_close(context);
  instances[1].name = "gemm_front";
  for (int threads = 256; threads <= 512; threads *= 2) { // equal rows, and only equal estimates
    instances[2] = instances[1];
    instances[2].name = "gemm_spread";
    instances[2].threads = threads;
    context = selecting_context(&set, "gfx942");
    assert_selects(MEASURED, "gemm_spread", TS_BASIS_ESTIMATED);
    ts_close(context);
  }
  context = NULL;
}

static ts_gemm_args numbered_shape(uint64_t number) {
  const uint64_t bits = mix_bits(2, number);
  return untouched_gemm(1 + (int64_t)(bits % 2048), 8 + 8 * (int64_t)(bits >> 16 & 511),
                        8 + 8 * (int64_t)(bits >> 32 & 511));
}

static double factor(int64_t x, int64_t y) {
  return x > y ? (double)x / (double)y : (double)y / (double)x;
}

TEST(finds_the_nearest_of_thousands_of_rows) {
  enum { ROWS = 4000, SHAPES = 300 };
  buffer text = {0};
  for (int i = 0; i < ROWS; ++i) {
    const ts_gemm_args s = numbered_shape(i);
    buffer_printf(&text, ROW("m=%d n=%d k=%d", "%s split=1 us=1 untuned_us=1000"), (int)s.m,
                  (int)s.n, (int)s.k, i % 2 ? "large" : "small");
  }
  open_with(text.data, (ts_options){0});
  buffer_free(&text);
  for (int shape = ROWS; shape < ROWS + SHAPES; ++shape) {
    const ts_gemm_args args = numbered_shape(shape);
    int nearest = -1;
    double least = 2;
    for (int i = 0; i < ROWS; ++i) {
      const ts_gemm_args s = numbered_shape(i);
      const double distance = factor(s.m, args.m) * factor(s.n, args.n) * factor(s.k, args.k);
      if (distance < least) nearest = i, least = distance;
    }
    ts_selection chosen = {.size = sizeof chosen};
    assert_int_equal(ts_gemm_select(context, &args, &chosen), TS_OK);
    assert_int_equal(chosen.basis, nearest < 0 ? TS_BASIS_ESTIMATED : TS_BASIS_NEARBY);
    if (nearest >= 0) assert_string_equal(chosen.instance, nearest % 2 ? "large" : "small");
  }
}

static void assert_table(const char *expected) {
  buffer text = {0};
  print_tuning_table(&text, &table);
  assert_string_equal(text.data, expected);
  buffer_free(&text);
}

#define HEADING "# Tilesmith tuning table, version 1"

TEST(joined_tables_sort_and_keep_their_comments) {
  assert_true(parse("\xef\xbb\xbf" HEADING "\r\n# Größe\r\n"
                    "GFX942 CUS=304|GEMM k=8 n=8 m=128|old split=1 us=3 # slow\r\n"
                    "gfx942 cus=304 | gemm m=16 n=8 k=8 | a split=1 us=2" HEADING "\n\n"
                    "gfx942  cus=304 | gemm m=128 n=8 k=8 dtype=bf16 | new split=2 us=1.004\n"
                    "gfx90a cus=110 | gemm m=8 n=8 k=8 epilogue=theirs | b split=1 us=1 "
                    "untuned_us=2 # foreign\n# the end"));
  const char *sorted = HEADING
      "\ngfx90a cus=110 | gemm m=8 n=8 k=8 epilogue=theirs | b split=1 us=1.00 untuned_us=2.00 "
      "# foreign\n"
      "gfx942 cus=304 | gemm m=16 n=8 k=8 dtype=bf16 | a split=1 us=2.00\n# Größe\n# slow\n"
      "gfx942 cus=304 | gemm m=128 n=8 k=8 dtype=bf16 | new split=2 us=1.00\n# the end\n";
  assert_table(sorted);
  assert_true(parse(sorted));
  assert_table(sorted);
}

#define LATER_HEADING "# Tilesmith tuning table, version 2\n"
#define ONE "m=1 n=1 k=1 dtype=bf16"

TEST(a_table_has_version_2_only_while_it_has_a_predicted_row) {
  const char *predicted = LATER_HEADING ROW(ONE, "a split=1 predicted_us=1.00");
  const char *measured = HEADING "\n" ROW(ONE, "b split=1 us=2.00 # ours");
  assert_true(parse(predicted));
  assert_table(predicted);
  assert_true(parse(measured));
  assert_table(measured);
  assert_true(parse(predicted));
  assert_table(measured);
  forget(NULL);
  // As `cat` joins them if the first lacks its last line break.
  assert_true(parse("gfx942 cus=304 | gemm " ONE
                    " | b split=1 us=2 # ours" LATER_HEADING ROW(ONE, "a split=1 PREDICTED_US=1")));
  assert_table(measured);
}

TEST(names_the_line_and_the_cause_of_a_bad_row) {
  const char *const cases[][2] = {
      {"# Tilesmith tuning table, version 3", "has version 3, and this Tilesmith reads up to 2"},
      {"gemm m=1 n=1 k=1", "a row of a tuning table reads"},
      {"gfx942 | gemm m=1 n=1 k=1 | a split=1 us=1", "cus=NUMBER is missing"},
      {"| gemm m=1 n=1 k=1 | a split=1 us=1", "an architecture is missing"},
      {ROW("m=1 n=1", "a split=1 us=1"), "needs the key k"},
      {ROW("m=1 n=1 k=1", "split=1 us=1"), "expected an instance's name, not 'split=1'"},
      {ROW("m=1 n=1 k=1", "a split=0 us=1"), "split takes a whole number from 1 to 65536"},
      {ROW("m=1 n=1 k=1", "a split=1 us=nan"), "us takes microseconds"},
      {ROW("m=1 n=1 k=1", "a split=1 us=1,5"), "not '1,5'"},
      {ROW("m=1 n=1 k=1", "a split=1 predicted_us=1 untuned_us=2"),
       "expected predicted_untuned_us"},
      {ROW("m=1 n=1 k=1", "a split=1 us=1 predicted_untuned_us=2"), "expected untuned_us="},
      {ROW("m=1 n=1 k=1", "a split=1"), "us=NUMBER is missing"},
      {ROW("m=1 n=1 k=1", "a split=1 us=1 untuned_us=1 x"), "unexpected 'x'"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    char text[256];
    (void)snprintf(text, sizeof text, "\n%s", cases[i][0]);
    assert_false(parse(text));
    assert_contains(why.message, "t.txt:2: ");
    assert_contains(why.message, cases[i][1]);
    forget(NULL);
  }
}

#define tidy(test) cmocka_unit_test_teardown(test, forget)

int main(void) {
  const struct CMUnitTest tests[] = {
      tidy(takes_the_measured_winner_with_its_split),
      tidy(keeps_a_row_to_its_device_and_its_kind),
      tidy(nearby_sizes_take_the_nearest_row),
      tidy(nearby_sizes_leave_a_winner_where_the_model_sees_a_cliff),
      tidy(a_predicted_row_is_never_called_measured),
      tidy(a_measured_row_wins_wherever_it_applies),
      tidy(equal_estimates_go_to_the_sequencer_spread),
      tidy(finds_the_nearest_of_thousands_of_rows),
      tidy(joined_tables_sort_and_keep_their_comments),
      tidy(a_table_has_version_2_only_while_it_has_a_predicted_row),
      tidy(names_the_line_and_the_cause_of_a_bad_row),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
