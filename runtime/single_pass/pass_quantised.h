// What a single pass's `scale`, `scale_type` and `scales` mean beside its output's type.
#ifndef TS_PASS_QUANTISED_H
#define TS_PASS_QUANTISED_H

#include "pass_problem.h"

// The words of `scale` are those of ts_scale, and this one after them where `tensor` is computed.
enum { TS_PASS_SCALE_STATIC = TS_SCALE_BLOCK + 1 };

// Whether the caller's own scale is `static`, and not `tensor`.
bool ts_pass_computes_tensor_scale(const ts_schema *schema);

// For a problem whose other tensors have their shapes. Sets `scaling` and the shape of `scales`,
// and resets a `scale_type` that only restates what the others say.
ts_status ts_pass_shape_quantised(void *args, ts_pass_problem *problem);

#endif
