// What attention needs of all AMD's families. Included after a family's header.
#pragma once

// Issues nothing, and keeps what is derived from the value from being computed any earlier.
TS_DEVICE int ts_anew(int value) {
  ts_keep_in_place(value);
  return value;
}

// A copy in a register. AMD's LLVM widens the load of a member that is spread over a vector, and
// then keeps its whole struct in scratch.
TS_DEVICE float ts_in_register(float value) {
  __asm__("" : "+v"(value));
  return value;
}

// ---- Loads

// Offsets from `bytes` on read zeros.
TS_DEVICE ts_descriptor ts_descriptor_over(const char *base, int bytes) {
  ts_descriptor descriptor = ts_descriptor_at(base, true);
  descriptor[2] = bytes;
  return descriptor;
}

// The policy of a load that no other workgroup repeats: caches evict its lines first.
template <class Words> TS_DEVICE Words ts_stream(const char *at) {
  return __builtin_nontemporal_load((const TS_GLOBAL Words *)at);
}

// ---- Arithmetic

TS_DEVICE unsigned ts_from_lane(unsigned value, int lane) {
  return __builtin_amdgcn_ds_bpermute(4 * lane, value);
}

// The value of the index-th of the LANES adjacent lanes that this one is among.
template <int LANES> TS_DEVICE unsigned ts_from_neighbour(unsigned value, int index) {
  return __builtin_amdgcn_ds_bpermute(4 * (ts_thread() & -LANES) + 4 * index, value);
}

// A bit for each lane.
TS_DEVICE unsigned long long ts_lanes_where(bool condition) {
  constexpr int UNEQUAL = 33; // older compilers have no ballot
  return __builtin_amdgcn_uicmp(condition, 0, UNEQUAL);
}

TS_DEVICE bool ts_any_lane(bool condition) { return ts_lanes_where(condition) != 0; }

TS_DEVICE float ts_multiply_add(float x, float y, float z) { return __builtin_fmaf(x, y, z); }

// One instruction, or one dual issue, works on both.
typedef ts_vector<float, 2> ts_pair;
TS_DEVICE ts_pair ts_add(ts_pair x, ts_pair y) { return x + y; }
TS_DEVICE ts_pair ts_multiply_add(ts_pair x, float y, float z) { return x * y + z; }

#if __has_builtin(__builtin_amdgcn_logf)
TS_DEVICE float ts_log2(float x) { return __builtin_amdgcn_logf(x); }
#else // in older compilers this is the same single instruction
TS_DEVICE float ts_log2(float x) { return __builtin_log2f(x); }
#endif

TS_DEVICE unsigned ts_pack_weights(ts_f16, float low, float high) { return ts_pack_f16(low, high); }

#ifndef __gfx90a__
// The lower or upper two of a word of the target's own e4m3.
TS_DEVICE ts_pair ts_unpack_fp8(unsigned word, bool upper) {
#if defined(__GFX12__) && __clang_major__ < 22
  // For a lower half clang 19 takes a short encoding, in which v128 and up name upper halves.
  if (!upper) word <<= 16, upper = true;
#endif
  return upper ? __builtin_amdgcn_cvt_pk_f32_fp8(word, true)
               : __builtin_amdgcn_cvt_pk_f32_fp8(word, false);
}

// For values that the type holds exactly, so that cutting them off will do.
TS_DEVICE unsigned ts_pack_exact(ts_bf16, float low, float high) {
  const float values[2] = {low, high};
  return ts_bf16::pack_short(values);
}
TS_DEVICE unsigned ts_pack_exact(ts_f16, float low, float high) {
  return __builtin_bit_cast(unsigned, __builtin_amdgcn_cvt_pkrtz(low, high));
}

#ifdef __gfx950__
#define TS_WIDEN_FP8(type)                                                                         \
  TS_DEVICE unsigned ts_widen_fp8_to(ts_##type, unsigned word, bool upper) {                       \
    return __builtin_bit_cast(                                                                     \
        unsigned, upper ? __builtin_amdgcn_cvt_scalef32_pk_##type##_fp8(word, 1, true)             \
                        : __builtin_amdgcn_cvt_scalef32_pk_##type##_fp8(word, 1, false));          \
  }
TS_WIDEN_FP8(bf16)
TS_WIDEN_FP8(f16)
#endif

template <class T> TS_DEVICE unsigned ts_widen_fp8(unsigned word, bool upper) {
#ifdef __gfx950__
  return ts_widen_fp8_to(T(), word, upper);
#else
  const ts_pair pair = ts_unpack_fp8(word, upper);
  return ts_pack_exact(T(), pair[0], pair[1]);
#endif
}

// Element `i` of each of four runs. Widening has to pack them anyway, so transposing is free.
template <class T, class Run> TS_DEVICE ts_words<2> ts_widen_column(const Run *runs, int i) {
  float values[4];
  TS_UNROLL for (int j = 0; j < 4; ++j) values[j] = ts_unpack_fp8(runs[j][i / 4], i & 2)[i % 2];
  return {ts_pack_exact(T(), values[0], values[1]), ts_pack_exact(T(), values[2], values[3])};
}
#endif
