// Spreads the reference's loops over the cores.
#ifndef HARNESS_TASKS_H
#define HARNESS_TASKS_H

#include <stdint.h>

// Calls `task` for each index below `count`, in any order. `nanoseconds`, a rough time for one
// task, keeps small jobs from paying for threads.
void run_tasks(int64_t count, double nanoseconds, void (*task)(void *shared, int64_t index),
               void *shared);

#endif
