// Hopper's asynchronous units: memory barriers, clusters, TMA and wgmma.
// LDS is named by 32-bit addresses here. Included by hopper.h.
#pragma once

// Keeps what an epilogue derives from the lane out of the registers that the loop before it needs.
TS_DEVICE int ts_lane_anew() {
  int lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane & 31;
}

TS_DEVICE bool ts_any_lane(bool condition) { return __any_sync(~0u, condition); }
template <class T> TS_DEVICE T ts_from_lane(T value, int lane) {
  return __shfl_sync(~0u, value, lane);
}

// True in one lane of the warp.
TS_DEVICE bool ts_elect() {
  unsigned elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}

template <int COUNT> TS_DEVICE void ts_shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT> TS_DEVICE void ts_grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// ---- Barriers among some of a block's threads. Number 0 is ts_barrier's.

template <int THREADS> TS_DEVICE void ts_wait_at(int barrier) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(THREADS) : "memory");
}

template <int THREADS> TS_DEVICE void ts_pass_by(int barrier) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "n"(THREADS) : "memory");
}

// ---- Memory barriers

// For one thread. Spread over lanes, these would become a slow loop with a fence each time.
template <int COUNT> TS_DEVICE void ts_init_mbarriers(unsigned first, int arrivals) {
  TS_UNROLL for (int i = 0; i < COUNT; ++i) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(first + 8 * i), "r"(arrivals)
                 : "memory");
  }
}

TS_DEVICE void ts_publish_mbarriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// Waits until the phase of this parity has ended.
TS_DEVICE void ts_await_phase(unsigned barrier, unsigned parity) {
  asm volatile("{ .reg .pred done;\n"
               "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
               "@!done bra again; }" ::"r"(barrier),
               "r"(parity)
               : "memory");
}

TS_DEVICE bool ts_phase_has_ended(unsigned barrier, unsigned parity) {
  unsigned ended;
  asm volatile("{ .reg .pred done; mbarrier.test_wait.parity.shared::cta.b64 done, [%1], %2;\n"
               "selp.u32 %0, 1, 0, done; }"
               : "=r"(ended)
               : "r"(barrier), "r"(parity)
               : "memory");
  return ended;
}

TS_DEVICE void ts_arrive_expecting(unsigned barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

TS_DEVICE void ts_arrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

TS_DEVICE void ts_arrive(unsigned barrier, int count) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(count)
               : "memory");
}

TS_DEVICE void ts_copy_word(unsigned lds, const char *from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(lds), "l"(from) : "memory");
}

// 16 bytes, of which all but the first `bytes` are zero.
TS_DEVICE void ts_copy_bytes(unsigned lds, const char *from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(lds), "l"(from), "r"(bytes)
               : "memory");
}

// 4, 8 or 16 bytes, or zeros where they do not exist. Only the widest can bypass L1.
template <int BYTES> TS_DEVICE void ts_copy_run(unsigned lds, const char *from, bool exists) {
  if constexpr (BYTES == 16) {
    ts_copy_bytes(lds, from, exists ? 16 : 0);
  } else {
    asm volatile("{ .reg .pred absent; setp.eq.u32 absent, %3, 0;\n"
                 "  cp.async.ca.shared.global.L2::128B [%0], [%1], %2, absent; }" ::"r"(lds),
                 "l"(from), "n"(BYTES), "r"((unsigned)exists)
                 : "memory");
  }
}

// 16 bytes from a row, unless its number is negative. In one statement, since the compiler would
// keep every row's address in two registers.
TS_DEVICE void ts_copy_chunk_of_row(unsigned lds, const char *first_row, int row, int row_bytes,
                                    bool exists) {
  asm volatile("{ .reg .pred wanted; .reg .b64 from; setp.ge.s32 wanted, %2, 0;\n"
               "mad.wide.u32 from, %2, %3, %1;\n"
               "@wanted cp.async.cg.shared.global [%0], [from], 16, %4; }" ::"r"(lds),
               "l"(first_row), "r"(row), "r"(row_bytes), "r"(exists ? 16 : 0)
               : "memory");
}

TS_DEVICE void ts_arrive_after_copies(unsigned barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

TS_DEVICE void ts_await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// At the same barrier in another block of the cluster.
TS_DEVICE void ts_arrive_in(unsigned block, unsigned barrier) {
  asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;\n"
               "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier),
               "r"(block)
               : "memory");
}

// Orders no memory: a release would wait for every store of the epilogue.
TS_DEVICE void ts_cluster_barrier() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// Shows each thread what the others have written. Neither waits for threads that have ended.
TS_DEVICE void ts_ordering_cluster_barrier() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// The same place in another block of the cluster.
TS_DEVICE unsigned ts_address_in(unsigned block, unsigned lds) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(lds) : "r"(block));
  return lds;
}

TS_DEVICE void ts_write_in_cluster(unsigned address, float sum) {
  asm volatile("st.shared::cluster.f32 [%0], %1;" ::"r"(address), "f"(sum) : "memory");
}
TS_DEVICE void ts_write_in_cluster(unsigned address, int sum) {
  asm volatile("st.shared::cluster.s32 [%0], %1;" ::"r"(address), "r"(sum) : "memory");
}

// A position in a ring of STAGES slots, with the parity of the lap.
template <int STAGES> struct ts_ring {
  unsigned slot = 0, lap = 0;
  TS_METHOD void advance() {
    if (++slot == STAGES) slot = 0, lap ^= 1;
  }
  // This slot's among barriers that lie side by side.
  TS_METHOD unsigned barrier(unsigned first) const { return first + slot * 8; }
  TS_METHOD bool is_full(unsigned fulls) const { return ts_phase_has_ended(barrier(fulls), lap); }
  TS_METHOD void await_full(unsigned fulls) const { ts_await_phase(barrier(fulls), lap); }
  TS_METHOD void await_empty(unsigned empties) const { ts_await_phase(barrier(empties), lap ^ 1); }
};

// ---- TMA. A box is named by its first column and row, and its batch.

struct alignas(64) ts_tensor_map {
  unsigned long long opaque[16];
};

TS_DEVICE void ts_prefetch_map(const ts_tensor_map &map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

TS_DEVICE void ts_tma_load(unsigned lds, unsigned barrier, const ts_tensor_map &map, int column,
                           int row, int batch) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%2, {%3, %4, %5}], [%1];" ::"r"(lds),
               "r"(barrier), "l"(&map), "r"(column), "r"(row), "r"(batch)
               : "memory");
}

// Into the same place in each block of the cluster whose bit is set in `blocks`.
TS_DEVICE void ts_tma_load(unsigned lds, unsigned barrier, const ts_tensor_map &map, int column,
                           int row, int batch, unsigned short blocks) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%2, {%3, %4, %5}], [%1], %6;" ::"r"(lds),
               "r"(barrier), "l"(&map), "r"(column), "r"(row), "r"(batch), "h"(blocks)
               : "memory");
}

TS_DEVICE void ts_tma_load_4d(unsigned lds, unsigned barrier, const ts_tensor_map &map, int x,
                              int y, int z, int matrix) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%2, {%3, %4, %5, %6}], [%1];" ::"r"(lds),
               "r"(barrier), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(matrix)
               : "memory");
}

TS_DEVICE unsigned long long ts_evict_first() {
  unsigned long long policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

// The axes of packed weights are a band's 256 bytes, bands, sides, chunks of K and matrices.
#define TS_LOAD_WEIGHTS(modifiers, operands)                                                       \
  asm volatile(                                                                                    \
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes" modifiers      \
      " [%0], [%2, {%3, %4, %3, %5, %6}], [%1]" operands ";" ::"r"(lds),                           \
      "r"(barrier), "l"(&map), "r"(0), "r"(band), "r"(chunk), "r"(matrix), "h"(blocks),            \
      "l"(ts_evict_first())                                                                        \
      : "memory")

// What no other block wants leaves L2 first. Other loads take no policy at all: with even the
// normal one, tiles that share their weights ran up to 30% longer.
TS_DEVICE void ts_tma_load_weights(unsigned lds, unsigned barrier, const ts_tensor_map &map,
                                   int band, int chunk, int matrix, bool read_once,
                                   unsigned short blocks) {
  if (read_once) {
    TS_LOAD_WEIGHTS(".multicast::cluster.L2::cache_hint", ", %7, %8");
  } else {
    TS_LOAD_WEIGHTS(".multicast::cluster", ", %7");
  }
}

TS_DEVICE void ts_tma_load_weights(unsigned lds, unsigned barrier, const ts_tensor_map &map,
                                   int band, int chunk, int matrix, bool read_once) {
  const unsigned short blocks = 0;
  if (read_once) {
    TS_LOAD_WEIGHTS(".L2::cache_hint", ", %8");
  } else {
    TS_LOAD_WEIGHTS("", "");
  }
}

// Into L2.
TS_DEVICE void ts_prefetch_line(const char *at) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(at) : "memory");
}

TS_DEVICE void ts_prefetch_bytes(const char *from, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
}

TS_DEVICE void ts_tma_store(unsigned lds, const ts_tensor_map &map, int column, int row,
                            int batch) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%1, {%2, %3, %4}], [%0];\n"
               "cp.async.bulk.commit_group;" ::"r"(lds),
               "l"(&map), "r"(column), "r"(row), "r"(batch)
               : "memory");
}

// Waits until at most PENDING of this thread's boxes are still being read from LDS.
template <int PENDING> TS_DEVICE void ts_await_tma_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Lets TMA see this thread's LDS writes.
TS_DEVICE void ts_publish_lds() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Four 8x8 matrices of 16-bit results; each lane names one row.
TS_DEVICE void ts_store_matrices(unsigned lds, ts_words<4> words) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(lds),
               "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
               : "memory");
}

// Each lane names where a column goes. `wanted` is the same in all.
TS_DEVICE void ts_store_turned_matrices(bool wanted, unsigned lds, ts_words<4> words) {
  asm volatile("{ .reg .pred wanted; setp.ne.b32 wanted, %5, 0;\n"
               "@wanted stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4}; }"
               :
               : "r"(lds), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]),
                 "r"((int)wanted)
               : "memory");
}

// The other way: four lanes share each row, a word each.
TS_DEVICE ts_words<4> ts_load_matrices(const char *lds) {
  ts_words<4> words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(ts_lds_address(lds))
               : "memory");
  return words;
}

// ---- wgmma

// Rows of 128 bytes in the 128-byte swizzle. Where M or N is contiguous, the next 128 bytes of
// it are `box_bytes` further on. It takes one in `spread` runs of eight rows.
TS_DEVICE unsigned long long ts_matrix_descriptor(unsigned lds, unsigned box_bytes,
                                                  int spread = 1) {
  constexpr unsigned long long SWIZZLE_128 = 1ull << 62, EIGHT_ROWS = (1024ull >> 4) << 32;
  return SWIZZLE_128 | spread * EIGHT_ROWS | (box_bytes >> 4) << 16 | (lds & 0x3ffff) >> 4;
}

// Rows of 16 bytes without a swizzle. The next 16 bytes of K are `chunk_bytes` further on.
TS_DEVICE unsigned long long ts_packed_descriptor(unsigned lds, unsigned chunk_bytes,
                                                  int spread = 1) {
  constexpr unsigned long long EIGHT_ROWS = (128ull >> 4) << 32;
  return spread * EIGHT_ROWS | (chunk_bytes >> 4) << 16 | (lds & 0x3ffff) >> 4;
}

TS_DEVICE void ts_wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TS_DEVICE void ts_wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> TS_DEVICE void ts_wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from reading a sum before the wait that completes it.
TS_DEVICE void ts_settle(float &sum) { asm volatile("" : "+f"(sum)::"memory"); }
TS_DEVICE void ts_settle(int &sum) { asm volatile("" : "+r"(sum)::"memory"); }
template <class Sum, int ATOMS> TS_DEVICE void ts_settle(ts_vector<Sum, 4> (&sums)[ATOMS]) {
  TS_UNROLL for (int n = 0; n < 4 * ATOMS; ++n) ts_settle(sums[n / 4][n % 4]);
}

// Eight columns of wgmma's result, as operands.
#define TS_F32_SUMS(sum) "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
#define TS_I32_SUMS(sum) "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
