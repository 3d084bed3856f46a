// The element types as the reference sees them, and the seeded numbers that fill operands.
#ifndef HARNESS_NUMBERS_H
#define HARNESS_NUMBERS_H

#include <stdbool.h>

#include "runtime/include/tilesmith.h"

bool is_integer_type(ts_type type);
bool type_has_infinity(ts_type type);
double type_largest(ts_type type);
// 1 for an integer.
double type_smallest_normal(ts_type type);

// To nearest even. Floats overflow to infinity, and integers saturate.
double round_to_type(ts_type type, double value);
// The distance between neighbouring values of the type around `value`.
double type_spacing(ts_type type, double value);

// The index of an MX type counts its values, which come without their scales.
double load_element(ts_type type, const void *elements, int64_t index);
// `value` must be one of the type's.
void store_element(ts_type type, void *elements, int64_t index, double value);

// 64 well-mixed bits that depend on both arguments.
uint64_t mix_bits(uint64_t seed, uint64_t value);
uint64_t mix_text(uint64_t seed, const char *text);

#endif
