// Intrinsics of AMD's RDNA3 and RDNA4 families, in waves of 32 lanes. They have no loads to LDS.
#pragma once

#include "rdna_traits.h"

#include "amd.h"

// ---- Order

#if TS_RDNA4 // each counter has its own instruction, and none has a builtin
__attribute__((device)) void ts_wait_loadcnt(short) __asm("llvm.amdgcn.s.wait.loadcnt");
__attribute__((device)) void ts_wait_dscnt(short) __asm("llvm.amdgcn.s.wait.dscnt");
#endif

// Waits until at most PENDING global loads are in flight.
template <int PENDING> TS_DEVICE void ts_await_loads() {
#if TS_RDNA4
  ts_wait_loadcnt(PENDING);
#else
  __builtin_amdgcn_s_waitcnt(0x03f7 | PENDING << 10);
#endif
}

template <int PENDING> TS_DEVICE void ts_limit_loads() { ts_await_loads<PENDING>(); }

// Waits for this wave's LDS accesses, and leaves its global loads in flight.
TS_DEVICE void ts_barrier() {
  ts_compiler_fence();
#if TS_RDNA4
  ts_wait_dscnt(0);
#else
  __builtin_amdgcn_s_waitcnt(0xfc07);
#endif
  __builtin_amdgcn_s_barrier();
  ts_compiler_fence();
}

// ---- Arithmetic

// There is only one kind of register.
template <class Sums> TS_DEVICE void ts_keep_in_accumulators(Sums &) {}

#include "common.h"

// ---- RDNA3's operands, of which both halves of a wave hold all

// From a chunk in each half of the wave: the lower half's, then the upper half's, in both.
TS_DEVICE void ts_share_halves(ts_words<4> (&chunks)[2], ts_words<4> own) {
  const bool upper = ts_thread() & 16;
  TS_UNROLL for (int i = 0; i < 4; ++i) {
    const unsigned other = ts_swap_halves(own[i]);
    chunks[0][i] = upper ? other : own[i];
    chunks[1][i] = upper ? own[i] : other;
  }
}
