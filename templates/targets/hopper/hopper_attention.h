// What attention needs of NVIDIA's Hopper family beyond hopper.h.
#pragma once

#include "hopper.h"

// Issues nothing, and keeps what is derived from the value from being computed any earlier.
TS_DEVICE int ts_anew(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

// The same for a descriptor. Its offsets, found before a loop, would not fit the uniform registers.
TS_DEVICE void ts_renew(unsigned long long &descriptor) { asm volatile("" : "+l"(descriptor)); }

// Returns what it was.
TS_DEVICE unsigned ts_count_up(unsigned *word) { return atomicAdd(word, 1u); }

// ---- Loads

// A key of fp8 is too short a run for memory. The next head's block will find its own in L2.
template <class Run> TS_DEVICE Run ts_stream(const char *from) {
  Run run;
  asm volatile("ld.global.L1::no_allocate.L2::256B.v2.u32 {%0, %1}, [%2];"
               : "=r"(run[0]), "=r"(run[1])
               : "l"(from));
  return run;
}

// Lane l's words land at lds + 4 * WORDS * l.
template <int WORDS> TS_DEVICE void ts_copy_to_lds(char *lds, const char *from) {
  const unsigned to = ts_lds_address(lds) + 4 * WORDS * (ts_thread() % 32);
  if constexpr (WORDS == 4) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(to), "l"(from)
                 : "memory");
  } else {
    ts_copy_word(to, from);
  }
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Each lane addresses a row of eight 16-bit elements. Four lanes share each column.
TS_DEVICE ts_words<4> ts_read_columns(const char *lds) {
  ts_words<4> words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(ts_lds_address(lds))
               : "memory");
  return words;
}

// ---- Arithmetic

// The value of the index-th of the LANES adjacent lanes that this one is among.
template <int LANES> TS_DEVICE unsigned ts_from_neighbour(unsigned value, int index) {
  return __shfl_sync(~0u, value, index, LANES);
}

// A bit for each lane.
TS_DEVICE unsigned ts_lanes_where(bool condition) { return __ballot_sync(~0u, condition); }

// Among four adjacent lanes, word w of lane l becomes word l of lane w.
TS_DEVICE ts_words<4> ts_transpose_quad(ts_words<4> words, int lane) {
  TS_UNROLL for (int n = 0; n < 4; ++n) {
    const int bit = n < 2 ? 1 : 2, low = n < 2 ? 2 * n : n - 2, high = low + bit;
    const unsigned got = __shfl_xor_sync(~0u, lane & bit ? words[low] : words[high], bit);
    words[low] = lane & bit ? got : words[low];
    words[high] = lane & bit ? words[high] : got;
  }
  return words;
}

TS_DEVICE float ts_in_register(float value) { return value; }

TS_DEVICE float ts_multiply_add(float x, float y, float z) { return fmaf(x, y, z); }

typedef ts_vector<float, 2> ts_pair;
TS_DEVICE ts_pair ts_add(ts_pair x, ts_pair y) { return {x[0] + y[0], x[1] + y[1]}; }
TS_DEVICE ts_pair ts_multiply_add(ts_pair x, float y, float z) {
  return {fmaf(x[0], y, z), fmaf(x[1], y, z)};
}

TS_DEVICE float ts_log2(float x) { return __log2f(x); }

template <class T> TS_DEVICE unsigned ts_pack_weights(T, float low, float high) {
  const float pair[2] = {low, high};
  return T::pack(pair);
}

TS_DEVICE unsigned ts_from_f16_pair(ts_f16, unsigned pair) { return pair; }
TS_DEVICE unsigned ts_from_f16_pair(ts_bf16, unsigned pair) {
  return ts_pack_bf16(ts_unpack_f16(pair, 0), ts_unpack_f16(pair, 1));
}

// The lower or upper two of a word of e4m3.
template <class T> TS_DEVICE unsigned ts_widen_fp8(unsigned word, bool upper) {
  unsigned halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"((unsigned short)(word >> 16 * upper)));
  return ts_from_f16_pair(T(), halves);
}
