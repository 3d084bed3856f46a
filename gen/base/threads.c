#include "gen/base/threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct job_queue {
  thread_job *job;
  void *shared;
  atomic_size_t next_thread, next_job;
  atomic_size_t end;    // the count, or the lowest job that has failed
  pthread_mutex_t lock; // for lowering `end`
  size_t failed_thread;
} job_queue;

size_t cpu_count(void) {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : (size_t)CPU_COUNT(&cpus);
}

static void take_jobs(job_queue *queue, size_t thread) {
  for (size_t index; (index = queue->next_job++) < queue->end;) {
    if (queue->job(queue->shared, thread, index)) continue;
    pthread_mutex_lock(&queue->lock);
    if (index < queue->end) {
      queue->end = index;
      queue->failed_thread = thread;
    }
    pthread_mutex_unlock(&queue->lock);
  }
}

static void *help(void *argument) {
  job_queue *queue = argument;
  take_jobs(queue, ++queue->next_thread);
  return NULL;
}

bool run_on_threads(size_t count, size_t threads, thread_job *job, void *shared,
                    size_t *failed_thread) {
  job_queue queue = {job, shared, .end = count, .lock = PTHREAD_MUTEX_INITIALIZER};
  if (threads > count) threads = count;
  pthread_t *helpers = threads > 1 ? calloc(threads - 1, sizeof *helpers) : NULL;
  size_t started = 0; // the caller does it all if no other thread can start
  while (helpers && started < threads - 1 && !pthread_create(&helpers[started], NULL, help, &queue))
    ++started;
  take_jobs(&queue, 0);
  while (started)
    pthread_join(helpers[--started], NULL);
  free(helpers);
  *failed_thread = queue.failed_thread;
  return queue.end == count;
}
