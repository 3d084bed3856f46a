#include "gen/base/spelling.h"
#include "tests/support/unit.h"

static const char *const words[] = {"tile", "waves", "dtype", "type", "pipeline"};

TEST(finds_the_word_behind_a_slip) {
  assert_string_equal(nearest_spelling("tiel", words, 5), "tile");
  assert_string_equal(nearest_spelling("wave", words, 5), "waves");
  assert_string_equal(nearest_spelling("pipelline", words, 5), "pipeline");
  assert_string_equal(nearest_spelling("DTYPE", words, 5), "dtype");
}

TEST(takes_the_first_among_equals) {
  assert_string_equal(nearest_spelling("xtype", words, 5), "dtype");
}

TEST(has_no_answer_without_candidates) {
  assert_null(nearest_spelling("tile", words, 0));
}

TEST(compares_a_long_word_by_its_beginning) {
  char word[5000] = "pipeline";
  memset(word + 8, 'x', sizeof word - 9);
  assert_string_equal(nearest_spelling(word, words, 5), "pipeline");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(finds_the_word_behind_a_slip),
      cmocka_unit_test(takes_the_first_among_equals),
      cmocka_unit_test(has_no_answer_without_candidates),
      cmocka_unit_test(compares_a_long_word_by_its_beginning),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
