// Where packed weights keep what, for host and device. docs/weights.md defines the orders.
#ifndef TS_PACKED_ORDER_H
#define TS_PACKED_ORDER_H

#ifdef TS_DEVICE
#define TS_SHARED TS_DEVICE
#else
#define TS_SHARED static inline
#endif

// A band is TS_BAND_ROWS rows of one side, gate or up. Within it, each row in turn gives one chunk
// of K.
enum { TS_BAND_ROWS = 16, TS_CHUNK_BYTES = 16, TS_PACKED_K_MULTIPLE = 32 };
// In the MX orders, a tile of scales has two bands and eight groups.
enum { TS_TILE_GROUPS = 8, TS_SCALE_TILE_BYTES = 256 };

// In bytes.
typedef struct ts_packed_geometry {
  long long bands, band_bytes; // of one side, without any gap
  long long band_stride, up;   // to the next band, and to the up side's first
  long long scales;            // from the weights to their groups' scales, or 0
  long long scale_band_stride, up_scales;
  long long odd_band;    // from an even band's scales to the next one's
  long long tail;        // from the weights to the permutation of K, or to nvfp4's two floats; or 0
  long long bytes;       // of it all
  long long is_mx_order; // nibbles lie in the order of K, and scales in tiles
} ts_packed_geometry;

// A scale lies at the sum of these two. Both take the bits of their index apart, so each is
// additive where those do not overlap.
TS_SHARED long long ts_row_scale_offset(long long row, long long band_stride, long long odd_band,
                                        int entry_bytes, int tiled) {
  return (row >> 5) * 2 * band_stride + (row >> 4 & 1) * odd_band +
         (row & 15) * (tiled ? 4 : entry_bytes);
}

// Without a branch, since kernels' loops call it.
TS_SHARED long long ts_group_scale_offset(long long group, int entry_bytes, int tiled) {
  const long long in_tile = group & tiled * 7;
  return (group - in_tile) * ((TS_BAND_ROWS * entry_bytes) << tiled) + (in_tile & 3) * 64 +
         (in_tile >> 1 & 2);
}

// In nibbles16x32, the k of a chunk's nibble number `place`, and the other way round.
TS_SHARED int ts_k_of_nibble(int place) {
  return (place & 3) * 8 + (place >> 3) * 2 + (place >> 2 & 1);
}

TS_SHARED int ts_nibble_of_k(int k) {
  return (k >> 1 & 3) * 8 + (k & 1) * 4 + (k >> 3);
}

#endif
