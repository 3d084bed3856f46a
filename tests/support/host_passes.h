// The host's stand-ins for the launches before a product.
#ifndef TESTS_HOST_PASSES_H
#define TESTS_HOST_PASSES_H

#include "tests/support/host_gemm.h"

// False unless the launch is one of those. `type` is the product's.
bool host_input_pass(const mock_launch *launch, ts_type type);

#endif
