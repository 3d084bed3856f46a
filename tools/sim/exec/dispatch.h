// Checks a launch against the kernel's descriptor, and lays out its arguments for a runner.
#ifndef SIM_DISPATCH_H
#define SIM_DISPATCH_H

#include "tools/sim/state/launch.h"

typedef bool launch_runner(const sim_launch *launch, ts_sim_statistics *statistics,
                           sim_error *error);

bool launch_run(sim_launch *launch, launch_runner *run, ts_sim_statistics *statistics,
                sim_error *error);

#endif
