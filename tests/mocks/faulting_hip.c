// timed_hip.c on a GPU whose kernels fault. As AMD's runtime does, it then prints a line and aborts
// the process from a thread of its own.
//
//   MOCK_FAULT  "timed": only while kernels are timed. Otherwise at the first launch
#include <pthread.h>

#define hipModuleLaunchKernel launch_without_fault
#include "tests/mocks/timed_hip.c" // NOLINT(bugprone-suspicious-include)
#undef hipModuleLaunchKernel

static void *report_fault(void *unused) {
  (void)unused;
  (void)fputs("Memory access fault by the mock GPU\n", stderr);
  abort();
}

int hipModuleLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, void *stream, void **parameters, void **extra) {
  pthread_t reporter;
  if ((is_timing || !is_named_by("MOCK_FAULT", "timed")) &&
      !pthread_create(&reporter, NULL, report_fault, NULL))
    pthread_join(reporter, NULL);
  return launch_without_fault(function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                              shared_bytes, stream, parameters, extra);
}
