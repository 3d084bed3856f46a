// Runs one workgroup: each wave up to its next barrier, in a shuffled order, until all have ended.
#ifndef SIM_WORKGROUP_H
#define SIM_WORKGROUP_H

#include "tools/sim/state/wave.h"

// NULL when out of memory.
workgroup *workgroup_create(const sim_launch *launch);
void workgroup_destroy(workgroup *group);

// False with a report in `group->fault`.
bool workgroup_run(workgroup *group, uint64_t index);

// Fills `order` with a permutation of 0 to count - 1, and advances `seed`.
void shuffled_order(uint32_t *order, uint32_t count, uint64_t *seed);

#endif
