// Runs numbered jobs, each in a process of its own, so that a crash or a hang costs one job.
#ifndef SWEEP_ISOLATION_H
#define SWEEP_ISOLATION_H

#include <jansson.h>
#include <stdint.h>

#include "gen/base/failure.h"

typedef struct job_remains {
  json_t *notes;      // all that the job noted, later members over earlier ones; borrowed
  const char *output; // the start of what it and its programs printed
  const char *death;  // such as "was ended by signal 11 (...)"; NULL if the job returned
  double seconds;
} job_remains;

typedef struct isolated_jobs {
  size_t count;
  int64_t at_a_time;                         // 0: one for each CPU
  int64_t timeout;                           // seconds a job; 0: none
  void (*work)(void *context, size_t index); // the child
  bool (*finish)(void *context, size_t index, const job_remains *left, failure *why); // the parent
  void *context;
} isolated_jobs;

// Stops when `finish` fails. No job, and no program that one started, outlives the caller, even
// if that is killed. The caller must have no other threads.
bool run_isolated(const isolated_jobs *jobs, failure *why);

// For a job: hands the object's members to the parent at once, and releases it.
void job_note(json_t *members);

#endif
