#include "tools/harness/tasks.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { MAX_THREADS = 32, NANOSECONDS_WORTH_A_THREAD = 200000, NANOSECONDS_PER_CLAIM = 20000 };

typedef struct job {
  void (*task)(void *shared, int64_t index);
  void *shared;
  int64_t count, claim;
  _Atomic int64_t next;
} job;

static void *work(void *argument) {
  job *j = argument;
  for (int64_t first; (first = atomic_fetch_add(&j->next, j->claim)) < j->count;)
    for (int64_t i = first; i < first + j->claim && i < j->count; ++i)
      j->task(j->shared, i);
  return NULL;
}

void run_tasks(int64_t count, double nanoseconds, void (*task)(void *shared, int64_t index),
               void *shared) {
  job j = {task, shared, count, 1 + (int64_t)(NANOSECONDS_PER_CLAIM / (nanoseconds + 1)), 0};
  cpu_set_t cores;
  int limit = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  double wanted = (double)count * fmin(1, nanoseconds / NANOSECONDS_WORTH_A_THREAD);
  pthread_t threads[MAX_THREADS];
  int started = 0;
  while (started + 2 <= fmin(wanted, fmin(limit, MAX_THREADS)) &&
         pthread_create(&threads[started], NULL, work, &j) == 0)
    ++started;
  work(&j);
  while (started)
    pthread_join(threads[--started], NULL);
}
