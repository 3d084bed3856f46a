// Verifies problems on a mock driver whose kernels are host_gemm.
#ifndef TESTS_SUPPORT_MOCK_DEVICE_H
#define TESTS_SUPPORT_MOCK_DEVICE_H

#include "tests/support/host_gemm.h"
#include "tools/verify/check.h"

extern const ts_set *rigged_set; // mock_set, unless a suite chooses another
extern mock_driver *rigged_mock; // of the last device
extern check_result result;      // of the last check

// Removes any planted fault.
device *open_device(const char *arch);
check_outcome check_line(device *dev, const char *line, const char *instance);
void assert_passed(void);
// On gfx942 the line passes without the fault, and with it fails with this in the message.
void assert_caught(planted_fault fault, const char *line, const char *message);

#endif
