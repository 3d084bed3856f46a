#include "tests/support/mock_device.h"

#include "tests/support/mock_set.h"
#include "tests/support/unit.h"

const ts_set *rigged_set = &mock_set;
mock_driver *rigged_mock;
check_result result;

device *open_device(const char *arch) {
  const char *library = strcmp(arch, "sm_90") ? MOCK_HIP : MOCK_CUDA;
  rigged_mock = mock_reset(library);
  rigged_mock->run_kernel = host_gemm;
  host_gemm_fault = FAULT_NONE;
  failure why;
  device *dev = device_open(
      &(device_options){.registry = rigged_set, .arch = arch, .library = library}, &why);
  if (!dev) fail_msg("%s", why.message);
  return dev;
}

check_outcome check_line(device *dev, const char *line, const char *instance) {
  problem_list list = {0};
  failure why;
  if (!problem_list_add_line(&list, line, rigged_set, &why)) fail_msg("%s", why.message);
  check_problem(dev, list.items[0], instance, &result);
  problem_list_free(&list);
  return result.outcome;
}

void assert_passed(void) {
  if (result.outcome != CHECK_PASSED) fail_msg("%s: %s", result.problem, result.why.message);
}

void assert_caught(planted_fault fault, const char *line, const char *message) {
  device *dev = open_device("gfx942");
  check_line(dev, line, NULL);
  assert_passed();
  host_gemm_fault = fault;
  if (check_line(dev, line, NULL) != CHECK_FAILED) fail_msg("the fault passed on %s", line);
  assert_contains(result.why.message, message);
  device_close(dev);
}
