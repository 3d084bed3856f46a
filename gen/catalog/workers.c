#include "gen/catalog/workers.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "gen/base/progress.h"
#include "gen/config/script.h"

// A thread must load the Lua modules first, which a few jobs do not repay.
enum { MIN_JOBS_PER_THREAD = 8, MAX_DEFAULT_THREADS = 32 };

typedef struct worker {
  workers *team;
  pthread_t thread;
  lua_State *lua; // opened by its first job
  size_t failed_job;
  failure why;
} worker;

struct workers {
  const config *source;
  worker *members;
  size_t size;
  // Of the current run:
  const char *label;
  job_function *job;
  void *context;
  size_t job_count;
  atomic_size_t next_job;
  atomic_bool failed;
};

static size_t default_threads(void) {
  cpu_set_t cpus;
  int count = sched_getaffinity(0, sizeof cpus, &cpus) ? MAX_DEFAULT_THREADS : CPU_COUNT(&cpus);
  return (size_t)(count < MAX_DEFAULT_THREADS ? count : MAX_DEFAULT_THREADS);
}

workers *workers_new(const config *source, size_t threads) {
  workers *team = allocate_zeroed(1, sizeof *team);
  team->source = source;
  team->size = threads ? threads : default_threads();
  team->members = allocate_zeroed(team->size, sizeof *team->members);
  for (size_t i = 0; i < team->size; ++i)
    team->members[i].team = team;
  return team;
}

void workers_free(workers *team) {
  if (!team) return;
  for (size_t i = 0; i < team->size; ++i)
    if (team->members[i].lua) lua_close(team->members[i].lua);
  free(team->members);
  free(team);
}

static bool ensure_state(worker *self) {
  if (self->lua) return true;
  const config *source = self->team->source;
  self->lua = script_open(&source->sources);
  json_t *arguments = json_pack("[O]", json_object_get(source->checked, "definitions"));
  return script_call(self->lua, "host.planner", "define", arguments, &self->why) != NULL;
}

// Jobs are taken in order and always finished, so every job below a failed one has run.
static void *work(void *argument) {
  worker *self = argument;
  workers *team = self->team;
  while (!team->failed) {
    size_t index = team->next_job++;
    if (index >= team->job_count) break;
    if (self == team->members) progress_show(team->label, index, team->job_count);
    if (!ensure_state(self) || !team->job(team->context, index, self->lua, &self->why)) {
      self->failed_job = index;
      team->failed = true;
    }
  }
  return NULL;
}

bool workers_run(workers *team, const char *label, size_t count, job_function *job, void *context,
                 failure *why) {
  team->label = label;
  team->job = job;
  team->context = context;
  team->job_count = count;
  team->next_job = 0;
  team->failed = false;
  for (size_t i = 0; i < team->size; ++i)
    team->members[i].failed_job = SIZE_MAX;
  size_t started = 1; // this thread is the first, and does it all if no other can start
  while (started < team->size && started < count / MIN_JOBS_PER_THREAD &&
         !pthread_create(&team->members[started].thread, NULL, work, &team->members[started]))
    ++started;
  work(team->members);
  const worker *earliest = team->members;
  for (size_t i = 1; i < started; ++i) {
    pthread_join(team->members[i].thread, NULL);
    if (team->members[i].failed_job < earliest->failed_job) earliest = &team->members[i];
  }
  progress_clear();
  if (team->failed) *why = earliest->why;
  return !team->failed;
}
