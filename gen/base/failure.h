// An error on its way to the user. Functions that take one return false or NULL after filling it.
#ifndef GEN_FAILURE_H
#define GEN_FAILURE_H

#include <stdbool.h>

enum { EXIT_DONE = 0, EXIT_CHECK_FAILED = 1, EXIT_BAD_INPUT = 2 };

typedef struct failure {
  int exit_status;
  bool lacks_memory; // for a check's operands; fail_with clears it
  char message[2048];
} failure;

// Always returns false, so that callers can `return fail_with(...)`.
bool fail_with(failure *why, int exit_status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Puts "context: " before the message of a failure that was just filled. Returns false too.
bool fail_within(failure *why, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Prints the message to standard error and returns its exit status.
int report_failure(const failure *why);

#endif
