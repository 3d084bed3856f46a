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

// ---- Arithmetic

// The value of the index-th of the LANES adjacent lanes that this one is among.
template <int LANES> TS_DEVICE unsigned ts_from_neighbour(unsigned value, int index) {
  return __builtin_amdgcn_ds_bpermute(4 * (ts_thread() & -LANES) + 4 * index, value);
}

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
template <class T> TS_DEVICE unsigned ts_widen_fp8(unsigned word, bool upper) {
#if defined(__GFX12__) && __clang_major__ < 22
  // For a lower half clang 19 takes a short encoding, in which v128 and up name upper halves.
  if (!upper) word <<= 16, upper = true;
#endif
  const ts_vector<float, 2> pair = upper ? __builtin_amdgcn_cvt_pk_f32_fp8(word, true)
                                         : __builtin_amdgcn_cvt_pk_f32_fp8(word, false);
  const float values[2] = {pair[0], pair[1]};
  return T::pack_short(values);
}
#endif
