// Runs another program, with no shell between.
#ifndef GEN_PROCESS_H
#define GEN_PROCESS_H

#include "gen/base/failure.h"

typedef void line_reader(const char *line, void *context);

// Runs it in `folder` and waits. `take` gets what it prints on both streams; with NULL it prints
// where the caller does. Returns its exit status as a shell would, or -1 if it could not start.
int run_program(const char *folder, const char *const *arguments, line_reader *take, void *context,
                failure *why);

#endif
