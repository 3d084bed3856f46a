// Moves weights between a checkpoint's tensors and their packed order, on the host.
#include "checkpoint.h"

#include <stdlib.h>

#include "small_floats.h"
#include "status.h"

#include "pack_pieces.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "packed words are little-endian");

static const ts_float_format *half_format(int type) {
  return ts_format_of(type == TS_STORED_BF16 ? TS_BF16 : TS_F16);
}

static inline float ts_stored_half(int type, unsigned bits) {
  return ts_decode(half_format(type), bits);
}

static inline unsigned ts_half_to_store(int type, float value) {
  return ts_encode(half_format(type), value);
}

// ---- Chunks that have no padding, a band at a time. These loops find their addresses once, and
// so are several times as fast as ts_pack_chunk.

enum { CHUNK_NIBBLES = 2 * TS_CHUNK_BYTES };

typedef struct full_band {
  const unsigned char *matrix;
  int64_t first_row, chunks;
  unsigned char *to;
} full_band;

static void copy_band(const ts_pack_job *job, const ts_stored *m, full_band b) {
  const int64_t row_stride = job->row_step * m->row_stride,
                step = m->bits == 4 ? m->column_stride : 4;
  const unsigned char *from = b.matrix + b.first_row * m->row_stride;
  for (int64_t chunk = 0; chunk < b.chunks; ++chunk, from += 4 * step)
    for (int row = 0; row < TS_BAND_ROWS; ++row, b.to += TS_CHUNK_BYTES)
      if (step == 4)
        memcpy(b.to, from + row * row_stride, TS_CHUNK_BYTES);
      else
        for (int64_t i = 0; i < 4; ++i)
          memcpy(b.to + 4 * i, from + row * row_stride + i * step, 4);
}

static void gather_band(const ts_pack_job *job, const ts_stored *m, int64_t matrix, full_band b) {
  const unsigned addend = m->addend;
  for (int64_t chunk = 0; chunk < b.chunks; ++chunk) {
    int64_t columns[CHUNK_NIBBLES];
    for (int i = 0; i < CHUNK_NIBBLES; ++i)
      columns[i] = ts_nibble_offset(m, 0, ts_stored_column(job, matrix, chunk * CHUNK_NIBBLES + i));
    for (int row = 0; row < TS_BAND_ROWS; ++row) {
      const int64_t start = ts_nibble_offset(m, 1, b.first_row + row * job->row_step);
      for (int i = 0; i < CHUNK_NIBBLES; i += 2)
        *b.to++ = (unsigned char)(ts_nibble_at(b.matrix, start + columns[i], addend) |
                                  ts_nibble_at(b.matrix, start + columns[i + 1], addend) << 4);
    }
  }
}

static void recode_band(const ts_pack_job *job, full_band b) {
  const int to_fnuz = job->to_fnuz, nan_from = job->nan_from;
  for (int64_t i = 0; i < b.chunks * TS_BAND_ROWS; ++i, b.to += TS_CHUNK_BYTES) {
    ts_chunk c;
    memcpy(&c, b.to, sizeof c);
    if (to_fnuz)
      for (int word = 0; word < 4; ++word)
        c.words[word] = ts_to_fnuz(c.words[word], nan_from);
    else
      c = ts_to_nibble_order(c);
    memcpy(b.to, &c, sizeof c);
  }
}

// Returns how many chunks of each row it has packed.
static int64_t pack_full_chunks(const ts_pack_job *job, int64_t matrix, int side, int64_t row) {
  if (row + TS_BAND_ROWS > job->n) return 0;
  const ts_stored *m = &job->from[side].weights;
  const full_band b = {
      m->data + matrix * m->matrix_stride, job->from[side].first_row + row * job->row_step,
      job->k * m->bits / 8 / TS_CHUNK_BYTES, ts_chunk_place(job, matrix, side, row, 0)};
  if (m->words_run_down || job->permuted)
    gather_band(job, m, matrix, b);
  else
    copy_band(job, m, b);
  if (job->to_fnuz || (m->bits == 4 && !job->at.is_mx_order)) recode_band(job, b);
  return b.chunks;
}

// ---- Whole matrices

static void pack_side(const ts_pack_job *job, int64_t matrix, int side) {
  const int64_t chunks = job->at.band_bytes / TS_BAND_ROWS / TS_CHUNK_BYTES;
  for (int64_t first = 0; first < job->n; first += TS_BAND_ROWS)
    for (int64_t chunk = pack_full_chunks(job, matrix, side, first); chunk < chunks; ++chunk)
      for (int row = 0; row < TS_BAND_ROWS; ++row)
        ts_pack_chunk(job, matrix, side, first + row, chunk);
  for (int64_t row = 0; job->groups && row < ts_entry_rows(job); ++row)
    for (int64_t group = 0; group < ts_entry_groups(job); ++group)
      ts_pack_group(job, matrix, side, row, group);
  for (int64_t row = 0; (job->rows_a_scale || !side) && row < job->scale_rows; ++row)
    for (int64_t column = 0; column < job->scale_columns; ++column)
      ts_pack_call_scale(job, matrix, side, row, column);
}

// A copy, which no store of a byte can change, so that its members stay in registers.
static void pack(ts_pack_job job) {
  for (int64_t matrix = 0; matrix < job.count; ++matrix) {
    for (int side = 0; side < job.sides; ++side)
      pack_side(&job, matrix, side);
    for (int i = 0; job.from[0].global_scales && i < TS_CHUNK_BYTES / 4; ++i)
      ts_pack_global_scale(&job, matrix, i);
  }
}

static ts_status write_orders(const ts_pack_job *job, const int32_t *g_idx[2]) {
  const size_t bytes = (size_t)ts_padded_k(job) * sizeof(int32_t);
  int32_t *order = malloc(bytes);
  ts_status status = order ? TS_OK : ts_fail(TS_OUT_OF_MEMORY, "no host memory to sort g_idx");
  for (int64_t matrix = 0; order && status == TS_OK && matrix < job->count; ++matrix) {
    status = ts_sort_columns(job, g_idx[0] + matrix * job->k,
                             g_idx[1] ? g_idx[1] + matrix * job->k : NULL, order);
    if (status == TS_OK) memcpy(job->packed + matrix * job->at.bytes + job->at.tail, order, bytes);
  }
  free(order);
  return status;
}

ts_status ts_load_weights(const ts_packing *packing, const ts_checkpoint *checkpoint, void *packed,
                          size_t packed_size, float *scales) {
  ts_pack_job job;
  const int32_t *g_idx[2];
  TS_TRY(ts_plan_loading(packing, checkpoint, packed, packed_size, scales, &job, g_idx));
  if (job.permuted && job.count) TS_TRY(write_orders(&job, g_idx));
  pack(job);
  return TS_OK;
}

ts_status ts_pack_weights(const ts_packing *packing, const void *plain, int64_t ld,
                          const void *group_scales, void *packed, size_t packed_size) {
  ts_pack_job job;
  TS_TRY(ts_plan_plain_rows(packing, plain, ld, group_scales, packed, packed_size, true, &job));
  pack(job);
  return TS_OK;
}

static ts_chunk from_nibble_order(ts_chunk c) {
  for (int i = 0; i < 4; ++i)
    c.words[i] = ts_exchange(ts_exchange(c.words[i], 0x0000ff00, 8), 0x00f000f0, 4);
  return ts_transpose_bytes(c);
}

static void unpack_row(const ts_pack_job *job, int side, int64_t row) {
  const ts_stored_side *plain = &job->from[side];
  const int64_t own = plain->first_row + row, row_bytes = (job->k * plain->weights.bits + 7) / 8;
  unsigned char *to = (unsigned char *)plain->weights.data + own * plain->weights.row_stride;
  const unsigned char *from = job->packed + side * job->at.up +
                              row / TS_BAND_ROWS * job->at.band_stride +
                              row % TS_BAND_ROWS * TS_CHUNK_BYTES;
  for (int64_t start = 0; start < row_bytes; start += TS_CHUNK_BYTES) {
    ts_chunk c;
    memcpy(&c, from + start * TS_BAND_ROWS, sizeof c);
    if (plain->weights.bits == 4 && !job->at.is_mx_order) c = from_nibble_order(c);
    const int64_t left = row_bytes - start;
    memcpy(to + start, &c, left < TS_CHUNK_BYTES ? (size_t)left : sizeof c);
  }
  if (plain->weights.bits == 4 && job->k % 2) to[row_bytes - 1] &= 0x0f;
  for (int64_t group = 0; group < job->groups; ++group)
    memcpy((unsigned char *)plain->scales.data + (own * job->groups + group) * job->entry_bytes,
           job->packed + ts_entry_offset(&job->at, job->entry_bytes, side, row, group),
           (size_t)job->entry_bytes);
}

ts_status ts_unpack_weights(const ts_packing *packing, void *plain, int64_t ld, void *group_scales,
                            const void *packed, size_t packed_size) {
  ts_pack_job job;
  TS_TRY(ts_plan_plain_rows(packing, plain, ld, group_scales, (void *)packed, packed_size, false,
                            &job));
  for (int side = 0; job.count && side < job.sides; ++side)
    for (int64_t row = 0; row < job.n; ++row)
      unpack_row(&job, side, row);
  return TS_OK;
}
