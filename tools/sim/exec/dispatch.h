// Checks a launch against the kernel's descriptor, then runs it on all threads.
#ifndef SIM_DISPATCH_H
#define SIM_DISPATCH_H

#include "tools/sim/state/launch.h"

// Adds to `statistics`. Of several faults it reports that of the first workgroup in the seed's
// order, whatever the number of threads.
bool launch_run(sim_launch *launch, ts_sim_statistics *statistics, sim_error *error);

#endif
