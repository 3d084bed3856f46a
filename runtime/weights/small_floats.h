// Floats of fewer than 32 bits, on the host.
#ifndef TS_SMALL_FLOATS_H
#define TS_SMALL_FLOATS_H

#include <stdbool.h>

#include "tables.h"

extern const ts_float_format ts_e2m1;

// NULL unless the type is bf16, f16 or a named fp8 type.
const ts_float_format *ts_format_of(ts_type type);

float ts_decode(const ts_float_format *format, uint32_t code);
// To nearest even, saturating. NaN stays NaN.
uint32_t ts_encode(const ts_float_format *format, float value);

#endif
