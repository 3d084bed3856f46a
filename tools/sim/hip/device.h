// The one simulated device: its options, its last report and its statistics.
//
// Whatever touches the device holds one lock, from device_enter or device_lock to device_leave.
#ifndef SIM_DEVICE_H
#define SIM_DEVICE_H

#include "tools/sim/error.h"
#include "tools/sim/sim.h"
#include "tools/sim/target.h"

typedef struct sim_device {
  const sim_target *target; // NULL until the options have been read
  ts_sim_options options;
  ts_sim_statistics statistics;
  sim_error error; // of the call in progress
} sim_device;

void device_lock(void);
// Locks, and reads the options if need be. NULL if the environment's options are bad.
sim_device *device_enter(void);
// Records the call's error, if it has one, and returns its status.
sim_status device_leave(void);

// This thread's last failed call.
sim_error *device_last_error(void);

#endif
