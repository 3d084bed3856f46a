// The vocabulary that kernels share on every target. A family's header ends by including it.
#pragma once

#include "../runtime/kernel_args.h"

#define TS_UNROLL _Pragma("unroll")
#define TS_ROLLED _Pragma("unroll 1")

template <class T> TS_DEVICE T ts_least(T x, T y) { return x < y ? x : y; }
template <class T> TS_DEVICE T ts_greatest(T x, T y) { return x > y ? x : y; }

// Both are computed first, so that no load waits for the choice.
template <class T> TS_DEVICE T ts_either(bool first, T x, T y) { return first ? x : y; }

// A number that selects among overloads.
template <int VALUE> struct ts_constant {
  static constexpr int value = VALUE;
};

// Ends a branch that must not be merged with its twins: the merged code would index registers.
template <int BRANCH> TS_DEVICE void ts_keep_apart() { __asm__ volatile("// %0" ::"n"(BRANCH)); }

// A 64-bit division is long, and rarely needed.
TS_DEVICE unsigned long long ts_quotient(unsigned long long x, unsigned long long y) {
  if (!((x | y) >> 32)) return (unsigned)x / (unsigned)y;
  // The compilers' own long division takes as long to compile as a small kernel.
  unsigned long long rest = 0;
  TS_ROLLED for (int bit = 0; bit < 64; ++bit) {
    rest = rest << 1 | x >> 63;
    x = x << 1 | (rest >= y);
    if (rest >= y) rest -= y;
  }
  return x;
}

// A quotient of a block's number, where the host knows the divisor and has sent its reciprocal.
TS_DEVICE unsigned ts_divided(unsigned x, unsigned reciprocal) {
  return (unsigned)((unsigned long long)(2 * x) * reciprocal >> 32) >> reciprocal % 32;
}

#include "activations.h"
#include "types.h"

#include "runs.h"

#include "accesses.h"
#include "counter.h"
#include "reductions.h"
