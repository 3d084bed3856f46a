#include "tools/sim/exec/scheduler.h"

#include <fenv.h>
#include <stdlib.h>

#include "gen/base/threads.h"
#include "tools/sim/exec/workgroup.h"

enum { MAX_WORKGROUPS = 1 << 26 };

typedef struct schedule {
  const sim_launch *launch;
  uint32_t *order;
  workgroup **groups; // one for each thread, made by its first job
} schedule;

static void add_results(ts_sim_statistics *sum, instruction_profile *profile,
                        const workgroup *group) {
  const ts_sim_statistics *part = &group->statistics;
  sum->workgroups += part->workgroups;
  sum->instructions += part->instructions;
  sum->matrix_instructions += part->matrix_instructions;
  sum->global_bytes_read += part->global_bytes_read;
  sum->global_bytes_written += part->global_bytes_written;
  for (int32_t i = 0; profile && i < group->launch->program->count; i++) {
    profile_add(&profile[i], &group->profile[i]);
    sum->lds_cycles += group->profile[i].lds_cycles;
    sum->lds_conflict_cycles += group->profile[i].lds_conflict_cycles;
    sum->global_bytes_useful += group->profile[i].global_bytes_useful;
    sum->global_bytes_moved += group->profile[i].global_bytes_moved;
  }
}

static bool run_workgroup(void *shared, size_t thread, size_t position) {
  const schedule *work = shared;
  if (!work->groups[thread]) work->groups[thread] = workgroup_create(work->launch);
  return work->groups[thread] && workgroup_run(work->groups[thread], work->order[position]);
}

static bool run_all(schedule *work, uint32_t count, sim_error *error) {
  uint64_t seed = work->launch->options.seed;
  shuffled_order(work->order, count, &seed);
  for (uint32_t i = 0; work->launch->options.waived & TS_SIM_ANY_ORDER && i < count; i++)
    work->order[i] = i;
  // The program may flush denormals or round another way. New threads inherit the default.
  fenv_t callers;
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV);
  size_t failed;
  bool passed =
      run_on_threads(count, (size_t)work->launch->options.threads, run_workgroup, work, &failed);
  fesetenv(&callers);
  if (passed) return true;
  if (!work->groups[failed]) return sim_out_of_memory(error);
  *error = work->groups[failed]->fault;
  return false;
}

bool scheduler_run(const sim_launch *launch, ts_sim_statistics *statistics, sim_error *error) {
  const double workgroups = (double)launch->grid[0] * launch->grid[1] * launch->grid[2];
  if (workgroups > MAX_WORKGROUPS)
    return sim_reject(error, SIM_NOT_SUPPORTED, "%.0f workgroups of %s are too many to simulate",
                      workgroups, launch->kernel->name);
  const uint32_t count = (uint32_t)workgroups;
  instruction_profile *profile = NULL;
  if (launch->options.profile) {
    profile = profile_of_kernel(launch->kernel->name, launch->program->count);
    if (!profile) return sim_out_of_memory(error);
  }
  schedule work = {launch, malloc(count * sizeof *work.order),
                   (workgroup **)calloc((size_t)launch->options.threads, sizeof(workgroup *))};
  statistics->launches++;
  bool passed = work.order && work.groups ? run_all(&work, count, error) : sim_out_of_memory(error);
  for (int i = 0; work.groups && i < launch->options.threads; i++) {
    if (!work.groups[i]) continue;
    add_results(statistics, profile, work.groups[i]);
    workgroup_destroy(work.groups[i]);
  }
  free((void *)work.groups);
  free(work.order);
  return passed;
}
