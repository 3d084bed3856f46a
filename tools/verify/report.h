// Prints the results of checks as they come, as text or as JSON lines, and counts them.
#ifndef VERIFY_REPORT_H
#define VERIFY_REPORT_H

#include "tools/verify/check.h"

typedef struct report {
  const char *set_folder;
  bool json;
  int64_t counts[CHECK_SKIPPED + 1]; // by outcome
} report;

// Says so if the simulator runs the checks, and why no GPU does.
void report_device(const report *out, const device *dev);
void report_result(report *out, const device *dev, const check_result *result);
// `N passed, N failed`, and `, N skipped` if any were. With JSON it goes to standard error.
void report_totals(const report *out);

#endif
