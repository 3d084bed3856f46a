// Turns launches into the records of timing.h.
#ifndef TIMING_RECORDER_H
#define TIMING_RECORDER_H

#include "tools/sim/exec/dispatch.h"
#include "tools/sim/timing/timing.h"

// The caller holds the device's lock.
void recorder_begin(const ts_timing_options *options);
bool recorder_is_on(void);
launch_runner recorder_run;
ts_recording recorder_end(void);

#endif
