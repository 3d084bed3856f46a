// Runs numbered jobs on several threads, each thread with a Lua state that can plan a config.
#ifndef GEN_WORKERS_H
#define GEN_WORKERS_H

#include <lua.h>

#include "gen/config/config.h"

typedef struct workers workers;

// `threads` is 0 for one on each CPU.
workers *workers_new(const config *source, size_t threads);
// Takes NULL.
void workers_free(workers *team);

typedef bool job_function(void *context, size_t index, lua_State *lua, failure *why);

// Stops at a failure, and reports the one with the lowest index, whatever the threads' timing.
// `label` names the work in the progress line.
bool workers_run(workers *team, const char *label, size_t count, job_function *job, void *context,
                 failure *why);

#endif
