// The file to which a context appends each distinct problem that it sees.
#ifndef TS_PROBLEM_LOG_H
#define TS_PROBLEM_LOG_H

#include "context.h"

// Starts the log that TILESMITH_PROBLEM_LOG names, if it names one.
ts_status ts_log_from_environment(ts_context *context);
// Never fails a call: ts_log_problems reports what went wrong when the log ends.
void ts_log_request(ts_problem_log *log, const ts_request *request, const ts_target *target);
// Frees a log and all that came before it.
void ts_log_free(ts_problem_log *log);

#endif
