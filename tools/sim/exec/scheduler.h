// Hands a launch's workgroups to host threads, in the order that the seed gives.
#ifndef SIM_SCHEDULER_H
#define SIM_SCHEDULER_H

#include "tools/sim/exec/launch.h"

bool scheduler_run(const sim_launch *launch, ts_sim_statistics *statistics, sim_error *error);

// Fills `order` with a permutation of 0 to count - 1, and advances `seed`.
void shuffled_order(uint32_t *order, uint32_t count, uint64_t *seed);

#endif
