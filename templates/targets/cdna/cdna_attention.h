// What attention needs of AMD's CDNA family beyond cdna.h.
#pragma once

// A packed f32 instruction cannot overlap a matrix instruction, but its two halves can.
#if defined(TS_UNPACKED_F32) && defined(__HIP_DEVICE_COMPILE__)
#define TS_KERNEL_FEATURES , target("no-packed-fp32-ops")
#endif

#include "cdna.h"

#include "amd_attention.h"

#ifdef __gfx950__
// Sixteen lanes address four rows of sixteen 16-bit elements, and each gets a column.
// Without `restrict`, clang would first wait for every direct load in flight.
TS_DEVICE ts_words<2> ts_read_columns(const char *__restrict__ lds) {
  typedef __attribute__((address_space(3))) ts_vector<short, 4> *InLds;
  return __builtin_bit_cast(ts_words<2>, __builtin_amdgcn_ds_read_tr16_b64_v4i16((InLds)lds));
}

// Between two lanes that lie 32 apart, half h of lane l becomes half l of lane h.
TS_DEVICE ts_words<4> ts_transpose_halves(ts_words<4> words) {
  const ts_words<2> even = __builtin_amdgcn_permlane32_swap(words[0], words[2], false, false);
  const ts_words<2> odd = __builtin_amdgcn_permlane32_swap(words[1], words[3], false, false);
  return {even[0], odd[0], even[1], odd[1]};
}
#elif !defined(__HIP_DEVICE_COMPILE__) // the host's pass over a user's file knows no architecture
__attribute__((device)) ts_words<2> ts_read_columns(const char *lds);
__attribute__((device)) ts_words<4> ts_transpose_halves(ts_words<4> words);
#endif

// For values from 0 up. Without a conversion, ties round up: they are too rare to bias a sum.
TS_DEVICE unsigned ts_pack_weights(ts_bf16, float low, float high) {
#ifdef __gfx950__
  return ts_pack_bf16(low, high);
#else
  typedef unsigned long long Both;
  const Both both = __builtin_bit_cast(Both, ts_pair{low, high}) + 0x800000008000;
  return ts_pick_bytes(both, both >> 32, 2, 3, 6, 7);
#endif
}
