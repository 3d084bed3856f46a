// Intrinsics of NVIDIA's Hopper family (sm_90a).
#pragma once

#define TS_METHOD __device__ __forceinline__
#define TS_DEVICE static TS_METHOD
#define TS_KERNEL(threads, blocks_per_cu)                                                          \
  extern "C" __global__ void __launch_bounds__(threads, blocks_per_cu)
#define TS_CLUSTER(blocks) __cluster_dims__(blocks, 1, 1)
#define TS_PARAMETER const __grid_constant__
#define TS_STATIC_LDS(name, bytes) __shared__ __align__(16) char name[bytes]
// Static shared memory ends at 48 KiB.
#define TS_LDS(name, offset, bytes) char *const name = ts_dynamic_lds + (offset)
#define TS_GLOBAL

extern __shared__ __align__(1024) char ts_dynamic_lds[];

template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) ts_vector {
  T at[N];
  __device__ __forceinline__ T &operator[](int i) { return at[i]; }
  __device__ __forceinline__ const T &operator[](int i) const { return at[i]; }
};
template <int N> using ts_words = ts_vector<unsigned, N>;

TS_DEVICE int ts_thread() { return threadIdx.x; }
TS_DEVICE unsigned ts_block() { return blockIdx.x; }
TS_DEVICE int ts_uniform(int value) { return __shfl_sync(~0u, value, 0); }
// The value of the lane whose number differs by these bits.
TS_DEVICE float ts_swap_lanes(float value, int bits) { return __shfl_xor_sync(~0u, value, bits); }
#define TS_WAVE_GREATEST_LANES 32
TS_DEVICE unsigned ts_wave_greatest(unsigned word) { return __reduce_max_sync(~0u, word); }

template <class Args> TS_DEVICE const Args &ts_reread(const Args &args) { return args; }

// ---- Order

// The assembler schedules for itself, and warps have no priorities.
TS_DEVICE void ts_pin() {}
template <class Value> TS_DEVICE void ts_keep_in_place(Value &) {}
template <class Value> TS_DEVICE Value ts_hidden(Value value) { return value; }
template <int LEVEL> TS_DEVICE void ts_priority() {}

TS_DEVICE void ts_barrier() { __syncthreads(); }
TS_DEVICE void ts_wave_barrier() { __syncwarp(); }
TS_DEVICE void ts_let_next_launch_start() { asm volatile("griddepcontrol.launch_dependents;"); }
TS_DEVICE void ts_await_previous_launch() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

// ---- Loads at 32-bit offsets from one address a warp

struct ts_descriptor {
  const char *base;
  bool open;
};
// This offset reads zeros, as every offset of a closed descriptor does.
constexpr unsigned TS_NOWHERE = 0x80000000u;

TS_DEVICE ts_descriptor ts_descriptor_at(const char *base, bool open) { return {base, open}; }

TS_DEVICE bool ts_reaches(ts_descriptor descriptor, unsigned offset) {
  return descriptor.open && offset < TS_NOWHERE;
}

// `further` is the same in all lanes.
template <class Value>
TS_DEVICE Value ts_load(ts_descriptor descriptor, unsigned offset, int further = 0) {
  Value value = {};
  if (ts_reaches(descriptor, offset)) value = *(const Value *)(descriptor.base + offset + further);
  return value;
}

// For an offset that exists. Through a closed descriptor, `value` is left unspecified.
template <class Value>
TS_DEVICE void ts_reload(Value &value, ts_descriptor descriptor, unsigned offset, int further) {
  // Under the branch, each load would find its address anew, in registers of its own.
  const char *const at = descriptor.base + offset + further;
  if (descriptor.open) value = *(const Value *)at;
}

TS_DEVICE void ts_store(ts_descriptor descriptor, unsigned offset, ts_words<2> words) {
  if (ts_reaches(descriptor, offset)) *(ts_words<2> *)(descriptor.base + offset) = words;
}

// Without a branch, into which the compiler would move all that leads up to the store.
template <class Value> TS_DEVICE void ts_write_if(bool wanted, char *at, Value value) {
  unsigned words[4] = {};
  memcpy(words, &value, sizeof value);
#define TS_STORE_IF(store)                                                                         \
  asm volatile("{ .reg .pred wanted; setp.ne.b32 wanted, %0, 0; @wanted st.global." store "; }"    \
               :                                                                                   \
               : "r"((int)wanted), "l"(at), "r"(words[0]), "r"(words[1]), "r"(words[2]),           \
                 "r"(words[3]))
  if constexpr (sizeof value == 4) TS_STORE_IF("u32 [%1], %2");
  if constexpr (sizeof value == 8) TS_STORE_IF("v2.u32 [%1], {%2, %3}");
  if constexpr (sizeof value == 16) TS_STORE_IF("v4.u32 [%1], {%2, %3, %4, %5}");
#undef TS_STORE_IF
}

TS_DEVICE unsigned ts_lds_address(const char *lds) { return __cvta_generic_to_shared(lds); }

// Lane l's words land at lds + SHIFT + 4 * WORDS * l. SHIFT also adds to the global offset.
template <int WORDS, int SHIFT>
TS_DEVICE void ts_load_to_lds(char *lds, ts_descriptor descriptor, unsigned offset) {
  const unsigned to = ts_lds_address(lds) + SHIFT + 4 * WORDS * (ts_thread() % 32);
  const char *const from = descriptor.base + offset + SHIFT;
  const int bytes = ts_reaches(descriptor, offset) ? 4 * WORDS : 0;
  if constexpr (WORDS == 4) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from), "r"(bytes)
                 : "memory");
  }
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most PENDING loads to LDS are in flight.
template <int PENDING> TS_DEVICE void ts_await_loads() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// ---- Arithmetic

// Four of the eight bytes of `low` and `high`.
TS_DEVICE unsigned ts_pick_bytes(unsigned low, unsigned high, int b0, int b1, int b2, int b3) {
  return __byte_perm(low, high, b0 | b1 << 4 | b2 << 8 | b3 << 12);
}

TS_DEVICE int ts_count_bits(unsigned word) { return __popc(word); }
TS_DEVICE float ts_as_float(unsigned bits) { return __uint_as_float(bits); }
TS_DEVICE unsigned ts_as_bits(float value) { return __float_as_uint(value); }
TS_DEVICE float ts_min(float x, float y) { return fminf(x, y); }
TS_DEVICE float ts_max(float x, float y) { return fmaxf(x, y); }
TS_DEVICE float ts_abs(float x) { return fabsf(x); }
TS_DEVICE float ts_round(float x) { return rintf(x); }
TS_DEVICE double ts_min(double x, double y) { return fmin(x, y); }
TS_DEVICE double ts_max(double x, double y) { return fmax(x, y); }
TS_DEVICE double ts_abs(double x) { return fabs(x); }
TS_DEVICE double ts_round(double x) { return rint(x); }

TS_DEVICE float ts_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

TS_DEVICE unsigned ts_opaque(unsigned word) {
  asm volatile("" : "+r"(word));
  return word;
}
// sqrtf would call a subroutine for the last bit.
TS_DEVICE float ts_square_root(float x) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
TS_DEVICE float ts_natural_log(float x) { return logf(x); }
TS_DEVICE float ts_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// A few divisions in a row delay a kernel's first load by a microsecond. Below 2^20, floats are
// exact.
TS_DEVICE unsigned ts_small_quotient(unsigned x, unsigned y) {
  if (x < y) return 0;
  return __builtin_expect(x < 1 << 20, 1) ? (unsigned)((x + 0.5f) * ts_reciprocal(y)) : x / y;
}

TS_DEVICE float ts_unpack_f16(unsigned word, int half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)(word >> 16 * half)));
  return value;
}

TS_DEVICE unsigned ts_pack_f16(float low, float high) {
  unsigned word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

TS_DEVICE unsigned ts_pack_bf16(float low, float high) {
  unsigned word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

// The PART-th half of a lane's 16 bytes of K: of A's rows `upper` and `lower`, and of a row of B.
#define TS_DEFINE_MMA(name, Sum, constraint, instruction)                                          \
  TS_DEVICE void name(ts_vector<Sum, 4> &sum, ts_words<4> upper, ts_words<4> lower, ts_words<4> b, \
                      int part) {                                                                  \
    asm(instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"             \
        : constraint(sum[0]), constraint(sum[1]), constraint(sum[2]), constraint(sum[3])           \
        : "r"(upper[2 * part]), "r"(lower[2 * part]), "r"(upper[2 * part + 1]),                    \
          "r"(lower[2 * part + 1]), "r"(b[2 * part]), "r"(b[2 * part + 1]));                       \
  }
TS_DEFINE_MMA(ts_mma_bf16, float, "+f", "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32")
TS_DEFINE_MMA(ts_mma_f16, float, "+f", "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
TS_DEFINE_MMA(ts_mma_e4m3, float, "+f", "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32")
TS_DEFINE_MMA(ts_mma_e5m2, float, "+f", "mma.sync.aligned.m16n8k32.row.col.f32.e5m2.e5m2.f32")
TS_DEFINE_MMA(ts_mma_i8, int, "+r", "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32")

TS_DEVICE void ts_outer_product(ts_vector<float, 16> &sums, ts_words<4> rows, ts_words<4> columns) {
#pragma unroll
  for (int n = 0; n < 16; ++n) {
    const int row = n / 4, column = row % 2 ? 3 - n % 4 : n % 4; // neighbours share an operand
    sums[column * 4 + row] += ts_as_float(rows[row]) * ts_as_float(columns[column]);
  }
}

// ---- Atomic adds to one word

TS_DEVICE unsigned ts_lds_add(unsigned *at, unsigned value) { return atomicAdd(at, value); }
TS_DEVICE void ts_atomic_add(char *at, float value) { atomicAdd((float *)at, value); }
TS_DEVICE void ts_atomic_add(char *at, ts_words<2> pair) {
  atomicAdd((float2 *)at, float2{ts_as_float(pair[0]), ts_as_float(pair[1])});
}

// ---- A word that blocks share, and the order of other accesses around it

TS_DEVICE unsigned long long ts_load_shared_word(unsigned long long *word) {
  unsigned long long value;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}

TS_DEVICE void ts_store_shared_word(unsigned long long *word, unsigned long long value) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

// Returns what it was.
TS_DEVICE unsigned long long ts_count_up_shared_word(unsigned long long *word) {
  return atomicAdd(word, 1ull);
}

// Unless the word was `seen`, that becomes what it was.
TS_DEVICE bool ts_replace_shared_word(unsigned long long *word, unsigned long long &seen,
                                      unsigned long long value) {
  const unsigned long long expected = seen;
  seen = atomicCAS(word, expected, value);
  return seen == expected;
}

TS_DEVICE void ts_release() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
TS_DEVICE void ts_acquire() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

#include "common.h"
#include "hopper_async.h"

#define TS_DEFINE_PACK_FLOAT8(type)                                                                \
  template <> TS_METHOD unsigned ts_##type::pack(const float *x) {                                 \
    unsigned word;                                                                                 \
    asm("{ .reg .b16 low, high; cvt.rn.satfinite." #type "x2.f32 low, %2, %1;\n"                   \
        "cvt.rn.satfinite." #type "x2.f32 high, %4, %3; mov.b32 %0, {low, high}; }"                \
        : "=r"(word)                                                                               \
        : "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3]));                                             \
    return word;                                                                                   \
  }
TS_DEFINE_PACK_FLOAT8(e4m3)
TS_DEFINE_PACK_FLOAT8(e5m2)
