#include "tools/sim/exec/scheduler.h"

#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>

#include "tools/sim/exec/workgroup.h"

typedef struct schedule {
  const sim_launch *launch;
  uint32_t *order, count;
  pthread_mutex_t lock; // guards the rest
  uint32_t taken;
  uint32_t first_fault; // a position in `order`, or `count`
  ts_sim_statistics *statistics;
  instruction_profile *profile;
  sim_error *error;
} schedule;

// SplitMix64.
static uint64_t next_random(uint64_t *state) {
  uint64_t x = *state += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

void shuffled_order(uint32_t *order, uint32_t count, uint64_t *seed) {
  for (uint32_t i = 0; i < count; i++) {
    uint32_t other = (uint32_t)(next_random(seed) % (i + 1));
    order[i] = other == i ? i : order[other];
    order[other] = i;
  }
}

static bool take_position(schedule *work, uint32_t *position) {
  pthread_mutex_lock(&work->lock);
  *position = work->taken;
  bool found = *position < work->first_fault;
  work->taken += found;
  pthread_mutex_unlock(&work->lock);
  return found;
}

static void add_results(schedule *work, const workgroup *group) {
  ts_sim_statistics *sum = work->statistics;
  const ts_sim_statistics *part = &group->statistics;
  sum->workgroups += part->workgroups;
  sum->instructions += part->instructions;
  sum->matrix_instructions += part->matrix_instructions;
  sum->global_bytes_read += part->global_bytes_read;
  sum->global_bytes_written += part->global_bytes_written;
  for (int32_t i = 0; work->profile && i < work->launch->program->count; i++) {
    profile_add(&work->profile[i], &group->profile[i]);
    sum->lds_cycles += group->profile[i].lds_cycles;
    sum->lds_conflict_cycles += group->profile[i].lds_conflict_cycles;
    sum->global_bytes_useful += group->profile[i].global_bytes_useful;
    sum->global_bytes_moved += group->profile[i].global_bytes_moved;
  }
}

static void *run_workgroups(void *argument) {
  schedule *work = argument;
  fesetenv(FE_DFL_ENV); // the program may flush denormals or round another way
  workgroup *group = workgroup_create(work->launch);
  if (!group) return NULL;
  uint32_t position;
  bool passed = true;
  while (passed && take_position(work, &position))
    passed = workgroup_run(group, work->order[position]);
  pthread_mutex_lock(&work->lock);
  if (!passed && position < work->first_fault) {
    work->first_fault = position;
    *work->error = group->fault;
  }
  add_results(work, group);
  pthread_mutex_unlock(&work->lock);
  workgroup_destroy(group);
  return NULL;
}

static void run_on_threads(schedule *work) {
  uint32_t wanted = (uint32_t)work->launch->options.threads, started = 0;
  if (wanted > work->count) wanted = work->count;
  pthread_t *threads = calloc(wanted, sizeof *threads);
  while (threads && started < wanted &&
         !pthread_create(&threads[started], NULL, run_workgroups, work))
    started++;
  while (started)
    pthread_join(threads[--started], NULL);
  free(threads);
}

bool scheduler_run(const sim_launch *launch, ts_sim_statistics *statistics, sim_error *error) {
  uint32_t count = launch->grid[0] * launch->grid[1] * launch->grid[2];
  schedule work = {.launch = launch,
                   .count = count,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .first_fault = count,
                   .statistics = statistics,
                   .error = error};
  if (launch->options.profile) {
    work.profile = profile_of_kernel(launch->kernel->name, launch->program->count);
    if (!work.profile) return sim_out_of_memory(error);
  }
  work.order = malloc(count * sizeof *work.order);
  if (!work.order) return sim_out_of_memory(error);
  uint64_t seed = launch->options.seed;
  shuffled_order(work.order, count, &seed);
  statistics->launches++;
  run_on_threads(&work);
  free(work.order);
  if (work.first_fault < count) return false;
  return work.taken == count || sim_out_of_memory(error);
}
