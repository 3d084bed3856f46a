// A file to which each distinct problem is appended.
#ifndef TS_PROBLEM_LOG_H
#define TS_PROBLEM_LOG_H

#include "operator.h"

typedef struct ts_problem_log ts_problem_log;

// `operators` ends with NULL, and must outlive the log.
ts_status ts_log_open(const char *path, const ts_operator *const *operators, ts_problem_log **log);
// `op` indexes those operators. It never fails a call: ts_log_report tells what went wrong.
void ts_log_call(ts_problem_log *log, size_t op, const void *problem, const void *args,
                 const ts_target *target);
// These take NULL too.
ts_status ts_log_report(ts_problem_log *log);
// Keeps an earlier log until this one is freed, as a thread may still be inside it.
void ts_log_keep(ts_problem_log *log, ts_problem_log *earlier);
void ts_log_free(ts_problem_log *log);

#endif
