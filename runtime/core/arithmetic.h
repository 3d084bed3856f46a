// Of sizes and estimates.
#ifndef TS_ARITHMETIC_H
#define TS_ARITHMETIC_H

#include <stdint.h>

static inline int64_t divide_up(int64_t x, int64_t y) {
  return x / y + (x % y != 0);
}

static inline int64_t least(int64_t x, int64_t y) {
  return x < y ? x : y;
}

static inline int64_t greatest(int64_t x, int64_t y) {
  return x > y ? x : y;
}

static inline int64_t common_divisor(int64_t x, int64_t y) {
  while (y) {
    const int64_t rest = x % y;
    x = y;
    y = rest;
  }
  return x;
}

static inline double smaller(double x, double y) {
  return x < y ? x : y;
}

static inline double larger(double x, double y) {
  return x > y ? x : y;
}

#endif
