// Reads text as an input file, and keeps all that came of it until the next call.
#ifndef TESTS_SUPPORT_IMPORTED_H
#define TESTS_SUPPORT_IMPORTED_H

#include "gen/import/import.h"
#include "tests/support/unit.h"

typedef struct imported {
  bool ok;
  failure why;
  problem_list list;
  import_report report;
  const char *lines;   // "role: problem" for a model, else the problem; one a line
  const char *remarks; // "origin: text", one a line
} imported;

const imported *import_sized(const char *name, const char *bytes, size_t size, deployment deployed);
const imported *import_text(const char *name, const char *text, deployment deployed);

// Appends the lines of a problem file, whose names `set` defines.
bool problem_list_add_file(problem_list *list, const char *path, const ts_set *set, failure *why);

// A file of tests/fixtures/inputs, with `from` replaced by `to` unless they are NULL. Valid until
// the next call.
const char *input_fixture(const char *name, const char *from, const char *to);

#define assert_import_fails(status, part, result)                                                  \
  do {                                                                                             \
    const imported *result_ = (result);                                                            \
    assert_false(result_->ok);                                                                     \
    assert_contains(result_->why.message, part);                                                   \
    assert_int_equal(result_->why.exit_status, status);                                            \
  } while (0)

#endif
