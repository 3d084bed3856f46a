// Runs a config, which nobody has vouched for, and returns what it declared as plain data.
#ifndef GEN_SANDBOX_H
#define GEN_SANDBOX_H

#include <jansson.h>

#include "gen/config/assets.h"

typedef struct sandbox_limits {
  long cpu_milliseconds;
  size_t memory_bytes;
} sandbox_limits;

#define CONFIG_LIMITS ((sandbox_limits){.cpu_milliseconds = 5000, .memory_bytes = 256 << 20})

// A function of one of our Lua modules, which runs users' code.
typedef struct sandbox_job {
  const char *path; // for messages about limits
  const char *module, *function;
  json_t *arguments; // an array, which the call releases
} sandbox_job;

// Returns the function's result. It forks, so call it while the process has one thread.
json_t *sandbox_call(const assets *sources, sandbox_job job, sandbox_limits limits, failure *why);

// The same for a config. `operators` is an array of their names. The result is described in
// gen/lua/host/declare.lua.
json_t *sandbox_run(const assets *sources, const char *path, const json_t *operators,
                    sandbox_limits limits, failure *why);

#endif
