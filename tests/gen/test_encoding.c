#include "gen/base/encoding.h"
#include "tests/support/unit.h"

static buffer text;

static const char *converted(const char *bytes, size_t size) {
  buffer_free(&text);
  buffer_append(&text, bytes, size);
  const char *cause = convert_to_utf8(&text);
  return cause ? cause : text.data;
}

#define CONVERTED(bytes) converted(bytes, sizeof(bytes) - 1)

TEST(follows_the_byte_order_mark) {
  const char *const expected = "m\xe4\xb8\x8a\xf0\x9f\x98\x80";
  assert_string_equal(CONVERTED("\xff\xfem\0\x0a\x4e\x3d\xd8\0\xde"), expected);
  assert_string_equal(CONVERTED("\xfe\xff\0m\x4e\x0a\xd8\x3d\xde\0"), expected);
  assert_string_equal(CONVERTED("\xff\xfe\0\0m\0\0\0\x0a\x4e\0\0\0\xf6\1\0"), expected);
  assert_string_equal(CONVERTED("\0\0\xfe\xff\0\0\0m\0\0\x4e\x0a\0\1\xf6\0"), expected);
  assert_string_equal(CONVERTED("\xff\xfe"), "");
  assert_string_equal(CONVERTED("# caf\xe9"), "# caf\xe9");
}

TEST(guesses_nothing) {
  assert_contains(CONVERTED("m\0=\0"), "UTF-16 without a byte order mark");
  assert_contains(CONVERTED("\0m\0="), "UTF-16 without a byte order mark");
  assert_contains(CONVERTED("\xff\xfem\0="), "not in the encoding");
  assert_contains(CONVERTED("\xff\xfe\x3d\xd8m\0"), "not in the encoding");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(follows_the_byte_order_mark),
                                     cmocka_unit_test(guesses_nothing)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
