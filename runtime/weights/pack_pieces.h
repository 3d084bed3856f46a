// The pieces of packed weights, each made from a checkpoint's tensors by itself. The host's packer
// and the device's are loops over these.
#ifndef TS_PACK_PIECES_H
#define TS_PACK_PIECES_H

#include "pack_job.h"

typedef struct ts_chunk {
  unsigned words[TS_CHUNK_BYTES / 4];
} ts_chunk;

// The includer's: from and to a 16-bit TS_STORED_... type. The second saturates.
TS_SHARED float ts_stored_half(int type, unsigned bits);
TS_SHARED unsigned ts_half_to_store(int type, float value);

TS_SHARED unsigned ts_bytes_at(const unsigned char *at, int count) {
  unsigned word = 0;
  for (int i = 0; i < count; ++i)
    word |= (unsigned)at[i] << 8 * i;
  return word;
}

TS_SHARED unsigned ts_word_at(const unsigned char *at, int is_aligned) {
  if (!is_aligned) return ts_bytes_at(at, 4);
  unsigned word;
  __builtin_memcpy(&word, __builtin_assume_aligned(at, 4), 4);
  return word;
}

TS_SHARED void ts_put_bytes(unsigned char *at, unsigned word, int count) {
  for (int i = 0; i < count; ++i)
    at[i] = (unsigned char)(word >> 8 * i);
}

// In nibbles. A 4-bit entry lies at the sum of its row's and its column's.
TS_SHARED long long ts_nibble_offset(const ts_stored *m, int of_row, long long index) {
  const long long stride = 2 * (of_row ? m->row_stride : m->column_stride);
  if (of_row != m->words_run_down) return index * stride;
  const int own = (int)(index & 7);
  return (index >> 3) * stride + (m->evens_first ? (own >> 1) + (own & 1) * 4 : own);
}

TS_SHARED unsigned ts_nibble_at(const unsigned char *data, long long offset, unsigned addend) {
  return ((data[offset >> 1] >> (offset & 1) * 4) + addend) & 15U;
}

TS_SHARED unsigned ts_stored_entry(const ts_stored *m, long long matrix, long long row,
                                   long long column) {
  const unsigned char *at = m->data + matrix * m->matrix_stride;
  if (m->bits != 4)
    return ts_bytes_at(at + row * m->row_stride + column * m->column_stride, m->bits >> 3);
  return ts_nibble_at(at, ts_nibble_offset(m, 1, row) + ts_nibble_offset(m, 0, column), m->addend);
}

TS_SHARED float ts_stored_scale(const ts_pack_job *job, unsigned bits) {
  if (job->scale_type < TS_STORED_F32) return ts_stored_half(job->scale_type, bits);
  if (job->scale_type == TS_STORED_BYTE)
    bits = bits == 0 ? 0x00400000U : bits == 255 ? 0x7fc00000U : bits << 23;
  float value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

// ---- Weights

// Exchanges the bits under `mask` with those `distance` above them.
TS_SHARED unsigned ts_exchange(unsigned word, unsigned mask, int distance) {
  const unsigned differing = (word ^ word >> distance) & mask;
  return word ^ differing ^ differing << distance;
}

// Byte b of word w becomes byte w of word b: a word then has the pairs that one lane gives wgmma.
TS_SHARED ts_chunk ts_transpose_bytes(ts_chunk c) {
  for (int i = 0; i < 4; ++i) {
    const int low = i < 2 ? 2 * i : i - 2, high = i < 2 ? low + 1 : low + 2;
    const int distance = i < 2 ? 8 : 16;
    const unsigned differing =
        (c.words[low] >> distance ^ c.words[high]) & (i < 2 ? 0x00ff00ffU : 0x0000ffffU);
    c.words[low] ^= differing << distance;
    c.words[high] ^= differing;
  }
  return c;
}

// Even nibbles go to a word's low half and odd ones to its high half, so that one mask finds the
// two neighbours that make a pair of 16-bit values.
TS_SHARED ts_chunk ts_to_nibble_order(ts_chunk c) {
  c = ts_transpose_bytes(c);
  for (int i = 0; i < 4; ++i)
    c.words[i] = ts_exchange(ts_exchange(c.words[i], 0x00f000f0U, 4), 0x0000ff00U, 8);
  return c;
}

// The same bits mean half as much in FNUZ, which has no minus zero and no infinity.
TS_SHARED unsigned ts_to_fnuz(unsigned word, int nan_from) {
  const unsigned magnitudes = word & 0x7f7f7f7fU, signs = 0x80808080U;
  const unsigned nans = (magnitudes + (0x80U - (unsigned)nan_from) * 0x01010101U) & signs;
  const unsigned kept = ((magnitudes + 0x7f7f7f7fU) & signs) ^ nans;
  return (word & (kept >> 7) * 255U) | nans;
}

TS_SHARED unsigned ts_zero_point(const ts_pack_job *job, const ts_stored_side *from,
                                 long long matrix, long long row, long long group) {
  return from->zero_points.data ? ts_stored_entry(&from->zero_points, matrix, row, group) & 15U
                                : 8U * (unsigned)job->pads_with_eights;
}

// The checkpoint's column that goes to `place`.
TS_SHARED long long ts_stored_column(const ts_pack_job *job, long long matrix, long long place) {
  if (!job->permuted) return place;
  const unsigned char *at = job->packed + matrix * job->at.bytes + job->at.tail + 4 * place;
  return ts_word_at(at, job->whole_words);
}

// The weights from `first` on that fill a word, one by one. Those past K stand for zero.
TS_SHARED unsigned ts_gathered_word(const ts_pack_job *job, const ts_stored_side *from,
                                    long long matrix, long long row, long long first) {
  unsigned word = 0;
  for (int shift = 0; shift < 32; shift += from->weights.bits, ++first) {
    const long long k = ts_stored_column(job, matrix, first);
    word |= (first < job->k ? ts_stored_entry(&from->weights, matrix, row, k)
                            : ts_zero_point(job, from, matrix, row, first >> job->group_shift))
            << shift;
  }
  return word;
}

TS_SHARED ts_chunk ts_stored_chunk(const ts_pack_job *job, const ts_stored_side *from,
                                   long long matrix, long long row, long long chunk) {
  const ts_stored *m = &from->weights;
  const long long each = m->bits == 4 ? 8 : m->bits == 8 ? 4 : 2, first = chunk * 4 * each;
  const long long step = m->bits == 4 ? m->column_stride : 4;
  const int in_words = !m->words_run_down && !job->permuted && first + 4 * each <= job->k;
  ts_chunk c;
  for (int i = 0; i < 4; ++i) {
    if (!in_words) {
      c.words[i] = ts_gathered_word(job, from, matrix, row, first + i * each);
      continue;
    }
    const unsigned char *at =
        m->data + matrix * m->matrix_stride + row * m->row_stride + (chunk * 4 + i) * step;
    c.words[i] = ts_word_at(at, job->whole_words);
  }
  return c;
}

TS_SHARED unsigned char *ts_chunk_place(const ts_pack_job *job, long long matrix, int side,
                                        long long row, long long chunk) {
  return job->packed + matrix * job->at.bytes + side * job->at.up +
         (row >> 4) * job->at.band_stride + (chunk * TS_BAND_ROWS + (row & 15)) * TS_CHUNK_BYTES;
}

// `row` may be one that pads its band.
TS_SHARED void ts_pack_chunk(const ts_pack_job *job, long long matrix, int side, long long row,
                             long long chunk) {
  const ts_stored_side *from = &job->from[side];
  const unsigned zeros = job->pads_with_eights ? 0x88888888U : 0;
  ts_chunk c = {{zeros, zeros, zeros, zeros}};
  if (row < job->n)
    c = ts_stored_chunk(job, from, matrix, from->first_row + row * job->row_step, chunk);
  if (from->weights.bits == 4 && !job->at.is_mx_order) c = ts_to_nibble_order(c);
  unsigned char *to = ts_chunk_place(job, matrix, side, row, chunk);
  for (int i = 0; i < 4; ++i, to += 4) {
    const unsigned word = job->to_fnuz ? ts_to_fnuz(c.words[i], job->nan_from) : c.words[i];
    if (job->whole_words)
      __builtin_memcpy(__builtin_assume_aligned(to, 4), &word, 4);
    else
      ts_put_bytes(to, word, 4);
  }
}

// ---- Scales

TS_SHARED unsigned ts_stored_group(const ts_pack_job *job, const ts_stored_side *from,
                                   long long matrix, long long row, long long group) {
  if (job->packed_scale_type != TS_STORED_BYTE) {
    unsigned scale = ts_stored_entry(&from->scales, matrix, row, group);
    if (job->scale_type != job->packed_scale_type)
      scale = ts_half_to_store(job->packed_scale_type, ts_stored_scale(job, scale));
    return scale | ts_zero_point(job, from, matrix, row, group) << 16;
  }
  if (job->entry_bytes == 1) return ts_stored_entry(&from->scales, matrix, row, group);
  const int has_second = group * 32 + 16 < job->k;
  return ts_stored_entry(&from->scales, matrix, row, 2 * group) |
         (has_second ? ts_stored_entry(&from->scales, matrix, row, 2 * group + 1) << 8 : 0);
}

TS_SHARED long long ts_entry_offset(const ts_packed_geometry *at, int entry_bytes, int side,
                                    long long row, long long group) {
  const int tiled = (int)at->is_mx_order;
  return at->scales + side * at->up_scales +
         ts_row_scale_offset(row, at->scale_band_stride, at->odd_band, entry_bytes, tiled) +
         ts_group_scale_offset(group, entry_bytes, tiled);
}

TS_SHARED void ts_pack_group(const ts_pack_job *job, long long matrix, int side, long long row,
                             long long group) {
  const ts_stored_side *from = &job->from[side];
  unsigned entry = job->entry_bytes == 1 ? 127 : 0; // one in e8m0, and else zero
  if (row < job->n && group < job->groups)
    entry = ts_stored_group(job, from, matrix, from->first_row + row * job->row_step, group);
  ts_put_bytes(job->packed + matrix * job->at.bytes +
                   ts_entry_offset(&job->at, job->entry_bytes, side, row, group),
               entry, job->entry_bytes);
}

// One of the four words of nvfp4's tail.
TS_SHARED void ts_pack_global_scale(const ts_pack_job *job, long long matrix, int index) {
  float scale = index < job->sides ? job->from[index].global_scales[matrix] : 0;
  if (job->inverts_global_scale && index < job->sides) scale = 1 / scale;
  unsigned bits;
  __builtin_memcpy(&bits, &scale, sizeof bits);
  ts_put_bytes(job->packed + matrix * job->at.bytes + job->at.tail + 4LL * index, bits, 4);
}

// One of the floats that the call takes. `column` counts blocks of 128.
TS_SHARED void ts_pack_call_scale(const ts_pack_job *job, long long matrix, int side, long long row,
                                  long long column) {
  const ts_stored_side *from = &job->from[side];
  const long long own = from->first_row + row * job->rows_a_scale * job->row_step;
  const unsigned bits = ts_stored_entry(&from->scales, matrix, own / job->block_rows,
                                        column * 128 / job->block_columns);
  const long long sides = job->rows_a_scale ? job->sides : 1;
  job->scales[((matrix * sides + side) * job->scale_rows + row) * job->scale_columns + column] =
      ts_stored_scale(job, bits) * job->scale_factor;
}

#endif
