// Intrinsics that AMD's families share. Needs neither HIP's headers nor the device library.
// It follows a family's traits: TS_WAVE_LANES, TS_DESCRIPTOR_FORMAT (a buffer descriptor's last
// word), TS_NONTEMPORAL (a load's cache policy) and TS_HAS_SAFE_FLOAT_ATOMIC (one that also adds in
// fine-grained memory).
#pragma once

#ifndef TS_KERNEL_FEATURES
#define TS_KERNEL_FEATURES
#endif
#define TS_METHOD __attribute__((device, always_inline)) inline
#define TS_DEVICE static TS_METHOD
#define TS_KERNEL(threads, waves_per_simd)                                                         \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads),                 \
                            amdgpu_waves_per_eu(waves_per_simd) TS_KERNEL_FEATURES)) void
#define TS_PARAMETER const
#define TS_STATIC_LDS(name, bytes) __attribute__((shared, aligned(16))) char name[bytes]
// One array a buffer: the compiler then knows which reads a direct-to-LDS load cannot touch.
#define TS_LDS(name, offset, bytes) TS_STATIC_LDS(name, bytes)
#define TS_GLOBAL __attribute__((address_space(1)))

template <class T, int N> using ts_vector = T __attribute__((ext_vector_type(N)));
template <int N> using ts_words = ts_vector<unsigned, N>;

TS_DEVICE int ts_thread() { return __builtin_amdgcn_workitem_id_x(); }
TS_DEVICE unsigned ts_block() { return __builtin_amdgcn_workgroup_id_x(); }
TS_DEVICE int ts_uniform(int value) { return __builtin_amdgcn_readfirstlane(value); }
#if TS_WAVE_LANES == 32
// The word of the lane 16 away, without a trip through LDS.
TS_DEVICE unsigned ts_swap_halves(unsigned word) {
  return __builtin_amdgcn_permlanex16(word, word, 0x76543210, 0xfedcba98, false, true);
}
#endif
// The value of the lane whose number differs by these bits.
TS_DEVICE float ts_swap_lanes(float value, int bits) {
#if TS_WAVE_LANES == 32
  if (bits == 16)
    return __builtin_bit_cast(float, ts_swap_halves(__builtin_bit_cast(unsigned, value)));
#endif
  const int other = (ts_thread() % TS_WAVE_LANES ^ bits) * 4;
  return __builtin_bit_cast(float,
                            __builtin_amdgcn_ds_bpermute(other, __builtin_bit_cast(int, value)));
}

// The kernel's arguments, read anew: kept from its start, they would overflow the scalar registers.
template <class Args> TS_DEVICE const Args &ts_reread(const Args &) {
  auto *args =
      (const __attribute__((address_space(4))) Args *)__builtin_amdgcn_kernarg_segment_ptr();
  __asm__ volatile("" : "+s"(args));
  return *(const Args *)args;
}

// ---- Order

TS_DEVICE void ts_compiler_fence() { __asm__ volatile("" ::: "memory"); }
// No instruction is scheduled across a pin.
TS_DEVICE void ts_pin() { __builtin_amdgcn_sched_barrier(0); }
template <int LEVEL> TS_DEVICE void ts_priority() { __builtin_amdgcn_s_setprio(LEVEL); }

// A wave's LDS accesses execute in order, so only the compiler has to be held back.
TS_DEVICE void ts_wave_barrier() {
  ts_compiler_fence();
  __builtin_amdgcn_wave_barrier();
  ts_compiler_fence();
}

// A launch begins only when the one before it has ended.
TS_DEVICE void ts_let_next_launch_start() {}
TS_DEVICE void ts_await_previous_launch() {}

// ---- Loads at 32-bit offsets from one address a wave

typedef ts_vector<int, 4> ts_descriptor;
// This offset reads zeros, as every offset of a closed descriptor does.
constexpr unsigned TS_NOWHERE = 0x80000000u;

TS_DEVICE ts_descriptor ts_descriptor_at(const char *base, bool open) {
  const unsigned long long address = (unsigned long long)base;
  return ts_descriptor{(int)address, (int)(address >> 32), open ? 0x7fffffff : 0,
                       TS_DESCRIPTOR_FORMAT};
}

// Where it has left a scalar operand in vector registers, clang wraps the access in a loop over the
// lanes. Before 18 that loop destroys a pending comparison, so there it must never be needed.
TS_DEVICE int ts_scalar(int word) { return __clang_major__ < 18 ? ts_uniform(word) : word; }
TS_DEVICE ts_descriptor ts_scalar(ts_descriptor w) {
  return __clang_major__ < 18
             ? ts_descriptor{ts_scalar(w.x), ts_scalar(w.y), ts_scalar(w.z), TS_DESCRIPTOR_FORMAT}
             : w;
}

// Declared by name, because older compilers have no builtins for them.
#define TS_BUFFER_LOAD(type, name, suffix)                                                         \
  __attribute__((device)) type name(ts_descriptor, int, int,                                       \
                                    int) __asm("llvm.amdgcn.raw.buffer.load." suffix)
TS_BUFFER_LOAD(unsigned char, ts_buffer_load_1, "i8");
TS_BUFFER_LOAD(unsigned short, ts_buffer_load_2, "i16");
TS_BUFFER_LOAD(unsigned, ts_buffer_load_4, "i32");
TS_BUFFER_LOAD(ts_words<2>, ts_buffer_load_8, "v2i32");
TS_BUFFER_LOAD(ts_words<4>, ts_buffer_load_16, "v4i32");

// `further` is the same in all lanes, and takes no vector register. What is read only ONCE leaves
// the caches first.
template <class Value, bool ONCE = false>
TS_DEVICE Value ts_load(ts_descriptor descriptor, unsigned offset, int further = 0) {
  descriptor = ts_scalar(descriptor), further = ts_scalar(further);
  constexpr int POLICY = ONCE ? TS_NONTEMPORAL : 0;
  if constexpr (sizeof(Value) == 1) return ts_buffer_load_1(descriptor, offset, further, POLICY);
  if constexpr (sizeof(Value) == 2) return ts_buffer_load_2(descriptor, offset, further, POLICY);
  if constexpr (sizeof(Value) == 4) return ts_buffer_load_4(descriptor, offset, further, POLICY);
  if constexpr (sizeof(Value) == 8) return ts_buffer_load_8(descriptor, offset, further, POLICY);
  if constexpr (sizeof(Value) == 16) return ts_buffer_load_16(descriptor, offset, further, POLICY);
}

// For an offset that exists. Through a closed descriptor, `value` is left unspecified.
template <bool ONCE = false, class Value>
TS_DEVICE void ts_reload(Value &value, ts_descriptor descriptor, unsigned offset, int further) {
  value = ts_load<Value, ONCE>(descriptor, offset, further);
}

__attribute__((device)) void ts_buffer_store(ts_words<2>, ts_descriptor, int, int,
                                             int) __asm("llvm.amdgcn.raw.buffer.store.v2i32");

TS_DEVICE void ts_store(ts_descriptor descriptor, unsigned offset, ts_words<2> words) {
  ts_buffer_store(words, ts_scalar(descriptor), offset, 0, 0);
}

// ---- Arithmetic

// Issues nothing, but has the value computed by here. Put off, it would keep its inputs alive.
template <class Value> TS_DEVICE void ts_keep_in_place(Value &value) {
  __asm__ volatile("" : "+v"(value));
}

// The INDEX-th operand of a matrix instruction among a lane's 16 bytes.
template <class Operand> TS_DEVICE Operand ts_operand(ts_words<4> words, int index) {
  struct Operands {
    Operand at[16 / sizeof(Operand)];
  };
  return __builtin_bit_cast(Operands, words).at[index];
}

TS_DEVICE ts_vector<int, 8> ts_joined(ts_words<4> low, ts_words<4> high) {
  return (ts_vector<int, 8>)__builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
}

// Four of the eight bytes of `low` and `high`.
TS_DEVICE unsigned ts_pick_bytes(unsigned low, unsigned high, int b0, int b1, int b2, int b3) {
  return __builtin_amdgcn_perm(high, low, b0 | b1 << 8 | b2 << 16 | b3 << 24);
}

TS_DEVICE int ts_count_bits(unsigned word) { return __builtin_popcount(word); }
TS_DEVICE float ts_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
TS_DEVICE unsigned ts_as_bits(float value) { return __builtin_bit_cast(unsigned, value); }
#if __has_builtin(__builtin_amdgcn_exp2f)
TS_DEVICE float ts_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
#else // in older compilers this is the same single instruction
TS_DEVICE float ts_exp2(float x) { return __builtin_exp2f(x); }
#endif
TS_DEVICE unsigned ts_opaque(unsigned word) {
  __asm__ volatile("" : "+v"(word));
  return word;
}
// Likewise, but the compiler may still move it, and merge it with its twins.
template <class Value> TS_DEVICE Value ts_hidden(Value value) {
  __asm__("" : "+v"(value));
  return value;
}
TS_DEVICE float ts_square_root(float x) { return __builtin_sqrtf(x); }
TS_DEVICE float ts_natural_log(float x) { return __builtin_logf(x); }
TS_DEVICE float ts_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
TS_DEVICE float ts_min(float x, float y) { return __builtin_fminf(x, y); }
TS_DEVICE float ts_max(float x, float y) { return __builtin_fmaxf(x, y); }
TS_DEVICE float ts_abs(float x) { return __builtin_fabsf(x); }
TS_DEVICE float ts_round(float x) { return __builtin_rintf(x); }
TS_DEVICE double ts_min(double x, double y) { return __builtin_fmin(x, y); }
TS_DEVICE double ts_max(double x, double y) { return __builtin_fmax(x, y); }
TS_DEVICE double ts_abs(double x) { return __builtin_fabs(x); }
TS_DEVICE double ts_round(double x) { return __builtin_rint(x); }

TS_DEVICE float ts_unpack_f16(unsigned word, int half) {
  return (float)__builtin_bit_cast(ts_vector<_Float16, 2>, word)[half];
}

TS_DEVICE unsigned ts_pack_f16(float low, float high) {
  return __builtin_bit_cast(unsigned, ts_vector<_Float16, 2>{(_Float16)low, (_Float16)high});
}

#ifdef __gfx950__
TS_DEVICE unsigned ts_pack_bf16(float low, float high) {
  return __builtin_bit_cast(unsigned, ts_vector<__bf16, 2>{(__bf16)low, (__bf16)high});
}
#else
// Nearest even in the upper half, unless x is a NaN whose payload carries into the sign.
TS_DEVICE unsigned ts_rounded_bf16(float x) {
  return ts_as_bits(x) + 0x7fffu + (ts_as_bits(x) >> 16 & 1);
}

TS_DEVICE unsigned ts_pack_bf16(float low, float high) {
  constexpr unsigned QUIET_NAN = 0x7fc00000u;
  return ts_pick_bytes(low != low ? QUIET_NAN : ts_rounded_bf16(low),
                       high != high ? QUIET_NAN : ts_rounded_bf16(high), 2, 3, 6, 7);
}
#endif

// ---- Atomic adds to one word

constexpr int TS_BLOCK_SCOPE = 3, TS_AGENT_SCOPE = 4;

// Returns what it was.
TS_DEVICE unsigned ts_lds_add(unsigned *at, unsigned value) {
  return __hip_atomic_fetch_add(at, value, __ATOMIC_RELAXED, TS_BLOCK_SCOPE);
}

#if TS_HAS_SAFE_FLOAT_ATOMIC
TS_DEVICE void ts_atomic_add(char *at, float value) {
  __builtin_amdgcn_global_atomic_fadd_f32((TS_GLOBAL float *)at, value);
}

TS_DEVICE void ts_atomic_add(char *at, ts_words<2> pair) {
  ts_atomic_add(at, ts_as_float(pair[0]));
  ts_atomic_add(at + 4, ts_as_float(pair[1]));
}
#else
template <class Bits, class Floats> TS_DEVICE void ts_add_by_swapping(char *at, Floats term) {
  TS_GLOBAL Bits *const sum = (TS_GLOBAL Bits *)at;
  Bits seen = __hip_atomic_load(sum, __ATOMIC_RELAXED, TS_AGENT_SCOPE);
  while (!__hip_atomic_compare_exchange_weak(
      sum, &seen, __builtin_bit_cast(Bits, __builtin_bit_cast(Floats, seen) + term),
      __ATOMIC_RELAXED, __ATOMIC_RELAXED, TS_AGENT_SCOPE)) {
  }
}

TS_DEVICE void ts_atomic_add(char *at, float value) { ts_add_by_swapping<unsigned>(at, value); }

TS_DEVICE void ts_atomic_add(char *at, ts_words<2> pair) {
  ts_add_by_swapping<unsigned long long>(at, __builtin_bit_cast(ts_vector<float, 2>, pair));
}
#endif

// ---- A word that workgroups share, and the order of other accesses around it

TS_DEVICE unsigned long long ts_load_shared_word(unsigned long long *word) {
  return __hip_atomic_load((TS_GLOBAL unsigned long long *)word, __ATOMIC_RELAXED, TS_AGENT_SCOPE);
}

TS_DEVICE void ts_store_shared_word(unsigned long long *word, unsigned long long value) {
  __hip_atomic_store((TS_GLOBAL unsigned long long *)word, value, __ATOMIC_RELAXED, TS_AGENT_SCOPE);
}

// Unless the word was `seen`, that becomes what it was.
TS_DEVICE bool ts_replace_shared_word(unsigned long long *word, unsigned long long &seen,
                                      unsigned long long value) {
  return __hip_atomic_compare_exchange_strong((TS_GLOBAL unsigned long long *)word, &seen, value,
                                              __ATOMIC_RELAXED, __ATOMIC_RELAXED, TS_AGENT_SCOPE);
}

// Returns what it was.
TS_DEVICE unsigned long long ts_count_up_shared_word(unsigned long long *word) {
  return __hip_atomic_fetch_add((TS_GLOBAL unsigned long long *)word, 1, __ATOMIC_RELAXED,
                                TS_AGENT_SCOPE);
}

TS_DEVICE void ts_release() { __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent"); }
TS_DEVICE void ts_acquire() { __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent"); }
