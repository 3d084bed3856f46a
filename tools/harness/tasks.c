#include "tools/harness/tasks.h"

#include <math.h>

#include "gen/base/threads.h"

enum { MAX_THREADS = 32, NANOSECONDS_WORTH_A_THREAD = 200000, NANOSECONDS_PER_CLAIM = 20000 };

typedef struct loop {
  void (*task)(void *shared, int64_t index);
  void *shared;
  int64_t count, claim;
} loop;

static bool run_claim(void *shared, size_t thread, size_t index) {
  (void)thread;
  const loop *all = shared;
  const int64_t first = (int64_t)index * all->claim;
  for (int64_t i = first; i < first + all->claim && i < all->count; ++i)
    all->task(all->shared, i);
  return true;
}

void run_tasks(int64_t count, double nanoseconds, void (*task)(void *shared, int64_t index),
               void *shared) {
  loop all = {task, shared, count, 1 + (int64_t)(NANOSECONDS_PER_CLAIM / (nanoseconds + 1))};
  const double wanted = (double)count * fmin(1, nanoseconds / NANOSECONDS_WORTH_A_THREAD);
  const double threads = fmin(wanted, fmin((double)cpu_count(), MAX_THREADS));
  size_t none;
  run_on_threads((size_t)((count + all.claim - 1) / all.claim), (size_t)threads, run_claim, &all,
                 &none);
}
