// A registry with flatmm, scales and fp8, for the mock drivers.
#ifndef TESTS_SUPPORT_QUANTISED_SET_H
#define TESTS_SUPPORT_QUANTISED_SET_H

#include "runtime/core/registry.h"

// General instances for gfx942 and sm_90, named TYPE_WEIGHTS_SCALE_GATED, and for sm_90 the one
// with tensor maps `e4m3_plain_block_boxed`. gfx90a is a target without instances.
extern const ts_set quantised_set;

#endif
