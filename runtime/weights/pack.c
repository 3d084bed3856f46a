// Moves weights between plain rows and their packed order, on the host.
#include "overlap.h"
#include "packing.h"
#include "status.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "packed words are little-endian");

enum { BAND_CHUNK_BYTES = TS_BAND_ROWS * TS_CHUNK_BYTES, E8M0_ONE = 127, TWO_INT4_ZEROS = 0x88 };

typedef struct chunk {
  uint32_t words[TS_CHUNK_BYTES / sizeof(uint32_t)];
} chunk;

// Only the destination's pointers are written through.
typedef struct transfer {
  ts_packed_plan plan;
  unsigned char *plain, *plain_scales, *packed;
  int64_t row_bytes, row_stride; // of the plain weights
} transfer;

// One band on both ends.
typedef struct band {
  unsigned char *plain, *plain_scales, *packed, *packed_scales;
  int64_t rows; // that are not padding
} band;

// Exchanges the bits under `mask` with those `distance` above them.
static uint32_t exchange(uint32_t word, uint32_t mask, int distance) {
  uint32_t differing = (word ^ word >> distance) & mask;
  return word ^ differing ^ differing << distance;
}

// Byte b of word w becomes byte w of word b: a word then has the pairs that one lane gives wgmma.
static chunk transpose_bytes(chunk c) {
  static const int pairs[][2] = {{0, 1}, {2, 3}, {0, 2}, {1, 3}};
  for (int i = 0; i < 4; ++i) {
    uint32_t *low = &c.words[pairs[i][0]], *high = &c.words[pairs[i][1]];
    const int distance = i < 2 ? 8 : 16;
    const uint32_t differing = (*low >> distance ^ *high) & (i < 2 ? 0x00ff00ff : 0x0000ffff);
    *low ^= differing << distance;
    *high ^= differing;
  }
  return c;
}

// Even nibbles go to a word's low half and odd ones to its high half, so that one mask finds the
// two neighbours that make a pair of 16-bit values.
static chunk separate_nibbles(chunk c) {
  for (size_t i = 0; i < sizeof c.words / sizeof *c.words; ++i)
    c.words[i] = exchange(exchange(c.words[i], 0x00f000f0, 4), 0x0000ff00, 8);
  return c;
}

static chunk interleave_nibbles(chunk c) {
  for (size_t i = 0; i < sizeof c.words / sizeof *c.words; ++i)
    c.words[i] = exchange(exchange(c.words[i], 0x0000ff00, 8), 0x00f000f0, 4);
  return c;
}

static bool ends_within_a_byte(const transfer *t) {
  return t->plan.weight_bits == 4 && t->plan.packing.k % 2;
}

static chunk padded_chunk(const transfer *t, const band *b, int64_t row, int64_t start) {
  unsigned char zeros = t->plan.packing.weights == TS_WEIGHTS_INT4 ? TWO_INT4_ZEROS : 0;
  chunk c;
  unsigned char *bytes = memset(&c, zeros, sizeof c);
  int64_t left = t->row_bytes - start;
  if (row >= b->rows || left <= 0) return c;
  memcpy(bytes, b->plain + row * t->row_stride + start, (size_t)left);
  if (ends_within_a_byte(t)) bytes[left - 1] = (bytes[left - 1] & 0x0f) | (zeros & 0xf0);
  return c;
}

static void pack_band(const transfer *t, const band *b) {
  const bool nibbles = t->plan.weight_bits == 4;
  const int64_t padded_row = t->plan.at.band_bytes / TS_BAND_ROWS, stride = t->row_stride;
  unsigned char *to = b->packed;
  for (int64_t start = 0; start < padded_row; start += TS_CHUNK_BYTES) {
    int64_t whole_rows = start + TS_CHUNK_BYTES < t->row_bytes ? b->rows : 0;
    for (int64_t row = 0; row < TS_BAND_ROWS; ++row, to += TS_CHUNK_BYTES) {
      chunk c;
      if (row < whole_rows)
        memcpy(&c, b->plain + row * stride + start, sizeof c);
      else
        c = padded_chunk(t, b, row, start);
      if (nibbles) c = separate_nibbles(transpose_bytes(c));
      memcpy(to, &c, sizeof c);
    }
  }
  const int bytes = t->plan.groups.scale_bytes;
  const int64_t groups = t->plan.groups.count;
  const int padding = t->plan.packing.weights == TS_WEIGHTS_MXFP4 ? E8M0_ONE : 0;
  to = b->packed_scales;
  for (int64_t group = 0; group < groups; ++group)
    for (int64_t row = 0; row < TS_BAND_ROWS; ++row)
      for (int i = 0; i < bytes; ++i)
        *to++ = row < b->rows ? b->plain_scales[(row * groups + group) * bytes + i] : padding;
}

static void unpack_band(const transfer *t, const band *b) {
  const size_t bytes = (size_t)t->plan.groups.scale_bytes;
  const int64_t groups = t->plan.groups.count;
  for (int64_t row = 0; row < b->rows; ++row) {
    unsigned char *to = b->plain + row * t->row_stride;
    const unsigned char *from = b->packed + row * TS_CHUNK_BYTES;
    for (int64_t start = 0; start < t->row_bytes; start += TS_CHUNK_BYTES) {
      chunk c;
      memcpy(&c, from + start / TS_CHUNK_BYTES * BAND_CHUNK_BYTES, sizeof c);
      if (t->plan.weight_bits == 4) c = transpose_bytes(interleave_nibbles(c));
      int64_t left = t->row_bytes - start;
      memcpy(to + start, &c, left < TS_CHUNK_BYTES ? (size_t)left : sizeof c);
    }
    if (ends_within_a_byte(t)) to[t->row_bytes - 1] &= 0x0f;
    for (int64_t group = 0; group < groups; ++group)
      memcpy(b->plain_scales + (row * groups + group) * bytes,
             b->packed_scales + (group * TS_BAND_ROWS + row) * bytes, bytes);
  }
}

static void for_each_band(const transfer *t, void (*move)(const transfer *t, const band *b)) {
  const ts_packed_geometry *at = &t->plan.at;
  const ts_groups *groups = &t->plan.groups;
  const int64_t n = t->plan.packing.n;
  for (int side = 0; side < t->plan.sides; ++side)
    for (int64_t i = 0; i < at->bands; ++i) {
      int64_t first = side * n + i * TS_BAND_ROWS, left = n - i * TS_BAND_ROWS;
      band b = {.plain = t->plain + first * t->row_stride,
                .packed = t->packed + side * at->up + i * at->band_stride,
                .rows = left < TS_BAND_ROWS ? left : TS_BAND_ROWS};
      if (groups->count) {
        b.plain_scales = t->plain_scales + first * groups->count * groups->scale_bytes;
        b.packed_scales = t->packed + at->scales + side * at->up_scales + i * at->scale_band_stride;
      }
      move(t, &b);
    }
}

static ts_status check_plain_rows(transfer *t, int64_t ld) {
  const int64_t k = t->plan.packing.k, bits = t->plan.weight_bits;
  TS_TRY(ts_check_size("ld", ld));
  if (ld && ld < k)
    return TS_INVALID("ld (%lld) is shorter than a row of %lld weights", (long long)ld,
                      (long long)k);
  if (bits == 4 && ld % 2)
    return TS_INVALID("ld (%lld) is odd, but a row of 4-bit weights begins a byte", (long long)ld);
  t->row_bytes = (k * bits + 7) / 8;
  t->row_stride = ld ? ld * bits / 8 : t->row_bytes;
  int64_t span;
  if (__builtin_mul_overflow(t->plan.sides * t->plan.packing.n, t->row_stride, &span) ||
      span > TS_MAX_BYTES)
    return TS_INVALID("the plain weights overflow 2^48 bytes");
  return TS_OK;
}

static ts_status check_apart(const transfer *t, bool packs) {
  const ts_packed_plan *plan = &t->plan;
  const int64_t rows = plan->sides * plan->packing.n;
  const ts_axis once = {1, 0}, bands = {plan->sides * plan->at.bands, plan->at.band_stride};
  const ts_view packed =
      plan->groups.count ? ts_array("packed", t->packed, 1, plan->bytes)
                         : ts_matrices("packed", t->packed, 1, plan->at.band_bytes, bands, once);
  const ts_view plain =
      ts_matrices("plain", t->plain, 1, t->row_bytes, (ts_axis){rows, t->row_stride}, once);
  const ts_view scales = ts_array("group_scales", t->plain_scales, plan->groups.scale_bytes,
                                  rows * plan->groups.count);
  ts_footprint call = {0};
  ts_add_view(&call, packed, packs);
  ts_add_view(&call, plain, !packs);
  ts_add_view(&call, scales, !packs);
  if (ts_check_overlap(&call) == TS_OK) return TS_OK;
  return TS_INVALID("weights cannot be packed or unpacked in place: %s", ts_last_error());
}

static ts_status run(transfer t, const ts_packing *packing, int64_t ld, size_t packed_size,
                     void (*move)(const transfer *t, const band *b)) {
  TS_TRY(ts_plan_packing(packing, &t.plan));
  TS_TRY(check_plain_rows(&t, ld));
  if (packed_size < (size_t)t.plan.bytes)
    return TS_INVALID("packed_size is %zu, but these weights take %lld bytes", packed_size,
                      (long long)t.plan.bytes);
  if (!t.plan.packing.n || !t.plan.packing.k) return TS_OK;
  if (!t.plain || !t.packed)
    return TS_INVALID("the %s weights are null", t.plain ? "packed" : "plain");
  if (t.plan.groups.count && !t.plain_scales)
    return TS_INVALID("group_scales is null, but 4-bit weights have them");
  if (!t.plan.groups.count && t.plain_scales)
    return TS_INVALID("only 4-bit weights have group_scales; other scales go to the call");
  TS_TRY(check_apart(&t, move == pack_band));
  for_each_band(&t, move);
  return TS_OK;
}

ts_status ts_pack_weights(const ts_packing *packing, const void *plain, int64_t ld,
                          const void *group_scales, void *packed, size_t packed_size) {
  transfer t = {.plain = (void *)plain, .plain_scales = (void *)group_scales, .packed = packed};
  return run(t, packing, ld, packed_size, pack_band);
}

ts_status ts_unpack_weights(const ts_packing *packing, void *plain, int64_t ld, void *group_scales,
                            const void *packed, size_t packed_size) {
  transfer t = {.plain = plain, .plain_scales = group_scales, .packed = (void *)packed};
  return run(t, packing, ld, packed_size, unpack_band);
}
