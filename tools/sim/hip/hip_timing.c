// Switches launches between running and being recorded.
#include "tools/sim/hip/device.h"
#include "tools/sim/timing/recorder.h"

void ts_timing_begin(const ts_timing_options *options) {
  device_lock();
  recorder_begin(options);
  device_leave();
}

void ts_timing_end(ts_recording *recording) {
  device_lock();
  *recording = recorder_end();
  device_leave();
}
