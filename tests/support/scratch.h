// For tests that use the command line as a user does, each in a scratch folder of its own.
#ifndef TESTS_SUPPORT_SCRATCH_H
#define TESTS_SUPPORT_SCRATCH_H

#include <stdbool.h>

#include "tests/support/unit.h"

int enter_scratch(void **state);
int leave_scratch(void **state);
#define in_scratch(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

// Runs a shell command, and returns its exit status. In it `tilesmith` is the program under test,
// `toy` is that with the fixture operator, whose folder is $TOY, and $ROOT is the repository.
int shell(const char *format, ...) __attribute__((format(printf, 1, 2)));
// Of the last command.
const char *shell_output(void);
const char *shell_errors(void);
// The first number that its output has for this key, as JSON.
double figure(const char *key);

#define assert_status(status, ...)                                                                 \
  do {                                                                                             \
    int status_ = shell(__VA_ARGS__);                                                              \
    if (status_ != (status))                                                                       \
      fail_msg("status %d, not %d:\n%s%s", status_, status, shell_output(), shell_errors());       \
  } while (0)

#define assert_runs(...) assert_status(0, __VA_ARGS__)

#define assert_prints(expected, ...)                                                               \
  do {                                                                                             \
    assert_runs(__VA_ARGS__);                                                                      \
    assert_string_equal(shell_output(), expected);                                                 \
  } while (0)

// Exit status 2, with this in the message.
#define assert_refused(part, ...)                                                                  \
  do {                                                                                             \
    assert_status(2, __VA_ARGS__);                                                                 \
    assert_contains(shell_errors(), part);                                                         \
  } while (0)

// Creates the file's folder too.
void put_file(const char *path, const char *contents);
// Valid until the next call.
const char *file_text(const char *path);
bool file_exists(const char *path);

// Before a command: the simulator passes for a GPU, as tests/mocks/timed_hip.c describes.
#define ON_MOCK                                                                                    \
  "TILESMITH_HIP_LIBRARY=$(dirname $TILESMITH)/mocks/libtimed_hip.so "                             \
  "MOCK_SIMULATOR=$(dirname $TILESMITH)/libtilesmith-sim.so "

// A config, and a part of the message that must refuse it.
typedef struct bad_config {
  const char *text, *message;
} bad_config;

// Lists each as c.lua with the fixture operator. The list ends with a zeroed one.
void assert_configs_refused(const bad_config *configs);

// Builds the config's instances that match `glob` for gfx942. They must verify, and fail to after
// each mistake: a file of the set, and sed's edit of it.
void assert_verify_finds(const char *config, const char *glob, const char *const mistakes[][2],
                         size_t count);

#endif
