// Hands a launch's workgroups to host threads, in the order that the seed gives.
#ifndef SIM_SCHEDULER_H
#define SIM_SCHEDULER_H

#include "tools/sim/state/launch.h"

// Adds to `statistics`. Of several faults it reports that of the first workgroup in the seed's
// order, whatever the number of threads.
bool scheduler_run(const sim_launch *launch, ts_sim_statistics *statistics, sim_error *error);

#endif
