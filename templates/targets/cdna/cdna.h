// Intrinsics of AMD's CDNA family.
#pragma once

#include "cdna_traits.h"

#include "amd.h"

// The kernel's arguments, once all are in the cache. Left to itself, clang waits for a few lines at
// a time, and each wait is a trip to memory.
template <class Args> TS_DEVICE Args ts_prefetched_arguments() {
  constexpr int LINES = (sizeof(Args) + 63) / 64, MOST = 16;
  auto *args =
      (const __attribute__((address_space(4))) Args *)__builtin_amdgcn_kernarg_segment_ptr();
  __asm__(".set ts_line, 0\n"
          ".rept %1\n"
          "s_load_dword s[40 + ts_line], %0, 64 * ts_line\n"
          ".set ts_line, ts_line + 1\n"
          ".endr\n"
          "s_waitcnt lgkmcnt(0)"
          : "+s"(args)
          : "n"(LINES < MOST ? LINES : MOST)
          : "s40", "s41", "s42", "s43", "s44", "s45", "s46", "s47", "s48", "s49", "s50", "s51",
            "s52", "s53", "s54", "s55");
  return *(const Args *)args;
}

// Waits until at most PENDING global accesses are in flight.
template <int PENDING> TS_DEVICE void ts_await_loads() {
  __builtin_amdgcn_s_waitcnt(0x0f70 | (PENDING & 15) | (PENDING >> 4) << 14);
}

// The same, unseen by clang, which would take it to cover all but the last 15 LDS reads as well.
template <int PENDING> TS_DEVICE void ts_limit_loads() {
  __asm__ volatile("s_waitcnt vmcnt(%0)" ::"n"(PENDING));
}

// Waits for this wave's LDS accesses, and leaves its global loads in flight.
TS_DEVICE void ts_barrier() {
  ts_compiler_fence();
  __builtin_amdgcn_s_waitcnt(0xc07f);
  __builtin_amdgcn_s_barrier();
  ts_compiler_fence();
}

__attribute__((device)) void ts_buffer_load_lds(ts_descriptor,
                                                __attribute__((address_space(3))) void *, int, int,
                                                int, int,
                                                int) __asm("llvm.amdgcn.raw.buffer.load.lds");

// Lane l's words land at lds + SHIFT + 4 * WORDS * l. SHIFT also adds to the global offset.
template <int WORDS, int SHIFT, bool ONCE = false>
TS_DEVICE void ts_load_to_lds(char *lds, ts_descriptor descriptor, unsigned offset) {
  ts_buffer_load_lds(ts_scalar(descriptor), (__attribute__((address_space(3))) void *)lds,
                     4 * WORDS, offset, 0, SHIFT, ONCE ? TS_NONTEMPORAL : 0);
}

// Issues nothing. On both sides of a loop, it stops clang from moving sums between the two kinds
// of register inside it.
template <class Sums> TS_DEVICE void ts_keep_in_accumulators(Sums &sums) {
  __asm__ volatile("" : "+a"(sums));
}

// 0 times anything is 0.
#define TS_HAS_LEGACY_PRODUCT
__attribute__((device, const)) float ts_legacy_product(float,
                                                       float) __asm("llvm.amdgcn.fmul.legacy");

#ifdef __gfx950__
#define TS_HAS_E2M1_PACKING
TS_DEVICE unsigned ts_pack_e2m1(const float *x) {
  unsigned word = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(0, x[0], x[1], 1, 0);
  word = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(word, x[2], x[3], 1, 1);
  word = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(word, x[4], x[5], 1, 2);
  return __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(word, x[6], x[7], 1, 3);
}
#endif

#include "common.h"
