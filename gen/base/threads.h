// The thread pool. It needs only libc, since the simulator's library has it too.
#ifndef GEN_THREADS_H
#define GEN_THREADS_H

#include <stdbool.h>
#include <stddef.h>

// Those that this process may run on.
size_t cpu_count(void);

// `thread` numbers the thread that calls it, from 0 for the caller's own.
typedef bool thread_job(void *shared, size_t thread, size_t index);

// Runs the jobs below `count` in order on at most `threads`, and starts none after a failure. Then
// it returns false, and sets `failed_thread` to the one whose last job is the lowest that fails,
// whatever the timing.
bool run_on_threads(size_t count, size_t threads, thread_job *job, void *shared,
                    size_t *failed_thread);

#endif
