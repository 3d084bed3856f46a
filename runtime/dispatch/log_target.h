// Whether a log of problems may be appended to a file that already holds something.
#ifndef TS_LOG_TARGET_H
#define TS_LOG_TARGET_H

#include <stdint.h>

#define TS_LOG_HEADER "# Tilesmith problem log, version 1"

// Beside the values of errno, which are positive.
enum { TS_NOT_PROBLEMS = -1, TS_NOT_UTF8 = -2 };

// Reads an open regular file up to a log's header, or at most `limit` bytes. Returns 0 for a log or
// a problem file, one of those two with the first line that shows it, or an errno.
int ts_check_log_target(int file, int64_t limit, int64_t *line);

#endif
