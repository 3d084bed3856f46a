#include "gen/catalog/workers.h"

#include <stdlib.h>

#include "gen/base/memory.h"
#include "gen/base/progress.h"
#include "gen/base/threads.h"
#include "gen/config/script.h"

// A thread must load the Lua modules first, which a few jobs do not repay.
enum { MIN_JOBS_PER_THREAD = 8, MAX_DEFAULT_THREADS = 32 };

typedef struct worker {
  lua_State *lua; // opened by its first job
  failure why;
} worker;

struct workers {
  const config *source;
  worker *members;
  size_t size;
};

typedef struct batch {
  workers *team;
  const char *label;
  size_t count;
  job_function *job;
  void *context;
} batch;

static size_t at_most(size_t value, size_t limit) {
  return value < limit ? value : limit;
}

workers *workers_new(const config *source, size_t threads) {
  workers *team = allocate_zeroed(1, sizeof *team);
  team->source = source;
  team->size = threads ? threads : at_most(cpu_count(), MAX_DEFAULT_THREADS);
  team->members = allocate_zeroed(team->size, sizeof *team->members);
  return team;
}

void workers_free(workers *team) {
  if (!team) return;
  for (size_t i = 0; i < team->size; ++i)
    if (team->members[i].lua) lua_close(team->members[i].lua);
  free(team->members);
  free(team);
}

static bool ensure_state(worker *self, const config *source) {
  if (self->lua) return true;
  self->lua = script_open(&source->sources);
  json_t *arguments = json_pack("[O]", json_object_get(source->checked, "definitions"));
  return script_call(self->lua, "host.planner", "define", arguments, &self->why) != NULL;
}

static bool run_job(void *shared, size_t thread, size_t index) {
  const batch *jobs = shared;
  worker *self = &jobs->team->members[thread];
  if (thread == 0) progress_show(jobs->label, index, jobs->count);
  return ensure_state(self, jobs->team->source) &&
         jobs->job(jobs->context, index, self->lua, &self->why);
}

bool workers_run(workers *team, const char *label, size_t count, job_function *job, void *context,
                 failure *why) {
  size_t failed;
  const bool ok = run_on_threads(count, at_most(count / MIN_JOBS_PER_THREAD, team->size), run_job,
                                 &(batch){team, label, count, job, context}, &failed);
  progress_clear();
  if (!ok) *why = team->members[failed].why;
  return ok;
}
