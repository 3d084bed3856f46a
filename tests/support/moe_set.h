// A registry with layers of experts, for selection.
#ifndef TESTS_SUPPORT_MOE_SET_H
#define TESTS_SUPPORT_MOE_SET_H

#include "runtime/core/registry.h"

// General instances for gfx942: `f16_none`, `i8_row` and `e4m3fnuz_block`. None is for bf16.
extern const ts_set moe_set;

#endif
