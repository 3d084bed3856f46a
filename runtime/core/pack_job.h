// What the packer reads and writes, for host and device.
#ifndef TS_PACK_JOB_H
#define TS_PACK_JOB_H

#include "packed_order.h"

// Entries of a matrix, `bits` wide. Nibbles lie eight to a word, along either axis; the stride of
// that axis is then the words'. Strides count bytes.
typedef struct ts_stored {
  const unsigned char *data;
  long long row_stride, column_stride, matrix_stride;
  int bits;
  unsigned char words_run_down, evens_first;
  unsigned char addend; // to each nibble, modulo 16
} ts_stored;

// Row r of a side is row `first_row + r * row_step` of these.
typedef struct ts_stored_side {
  ts_stored weights, scales, zero_points;
  const float *global_scales;
  long long first_row;
} ts_stored_side;

enum { TS_STORED_BF16, TS_STORED_F16, TS_STORED_F32, TS_STORED_BYTE };
enum { TS_PACK_THREADS = 256 };

typedef struct ts_pack_job {
  ts_stored_side from[2];
  ts_packed_geometry at;
  unsigned char *packed;
  float *scales; // for the call
  long long n, k, row_step, groups, count;
  long long scale_rows, scale_columns;               // of those of one side
  long long rows_a_scale, block_rows, block_columns; // under one of those, and of the stored ones
  float scale_factor;
  int sides, group_shift, entry_bytes;
  int scale_type, packed_scale_type; // TS_STORED_...
  int pads_with_eights, permuted, to_fnuz, inverts_global_scale;
  int nan_from;    // the least magnitude that FNUZ cannot hold
  int whole_words; // all rows of weights and the packed ones are aligned to 4 bytes
  unsigned blocks;
} ts_pack_job;

// The rows of one side and the groups that the packed scales have, with their padding.
TS_SHARED long long ts_entry_rows(const ts_pack_job *job) {
  const int in_pairs = job->at.is_mx_order && job->at.odd_band == 1;
  return (in_pairs ? (job->at.bands + 1) & -2 : job->at.bands) * TS_BAND_ROWS;
}

TS_SHARED long long ts_entry_groups(const ts_pack_job *job) {
  return job->at.is_mx_order ? (job->groups + TS_TILE_GROUPS - 1) & -TS_TILE_GROUPS : job->groups;
}

#endif
