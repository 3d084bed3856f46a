// Integer operations that scalar and vector instructions share.
#ifndef SIM_BITS_H
#define SIM_BITS_H

#include "tools/sim/state/numbers.h"

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

INLINE uint64_t low_bits(uint32_t count) {
  return count < 64 ? (1ull << count) - 1 : UINT64_MAX;
}

INLINE int64_t sign_extended(uint64_t value, uint32_t width) {
  if (width >= 64) return (int64_t)value;
  return width ? (int64_t)(value << (64 - width)) >> (64 - width) : 0;
}

// These three give -1 where there is no such bit.
INLINE int32_t first_one(uint64_t value) {
  return value ? __builtin_ctzll(value) : -1;
}

INLINE int32_t leading_zeros(uint64_t value, int width) {
  return value ? __builtin_clzll(value) - (64 - width) : -1;
}

INLINE int32_t leading_signs(int64_t value, int width) {
  return leading_zeros((uint64_t)(value < 0 ? ~value : value), width);
}

INLINE uint64_t reversed(uint64_t value, int width) {
  value = (value & 0x5555555555555555) << 1 | (value >> 1 & 0x5555555555555555);
  value = (value & 0x3333333333333333) << 2 | (value >> 2 & 0x3333333333333333);
  value = (value & 0x0f0f0f0f0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f0f0f0f0f);
  return __builtin_bswap64(value) >> (64 - width);
}

#endif
