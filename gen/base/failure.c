#include "gen/base/failure.h"

#include <stdarg.h>
#include <stdio.h>

bool fail_with(failure *why, int exit_status, const char *format, ...) {
  va_list values;
  va_start(values, format);
  (void)vsnprintf(why->message, sizeof why->message, format, values);
  va_end(values);
  why->exit_status = exit_status;
  why->lacks_memory = false;
  return false;
}

bool fail_within(failure *why, const char *format, ...) {
  failure cause = *why;
  char context[sizeof why->message];
  va_list values;
  va_start(values, format);
  (void)vsnprintf(context, sizeof context, format, values);
  va_end(values);
  fail_with(why, cause.exit_status, "%s: %s", context, cause.message);
  why->lacks_memory = cause.lacks_memory;
  return false;
}

int report_failure(const failure *why) {
  (void)fflush(stdout);
  (void)fprintf(stderr, "tilesmith: %s\n", why->message);
  return why->exit_status;
}
