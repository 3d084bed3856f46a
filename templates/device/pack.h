// Packs a checkpoint's weights on the device. Include it after a family's header.
#pragma once

#include "../runtime/pack_pieces.h"

TS_DEVICE float ts_stored_half(int type, unsigned bits) {
  return type == TS_STORED_BF16 ? ts_bf16::get(bits, 0) : ts_f16::get(bits, 0);
}

TS_DEVICE unsigned ts_half_to_store(int type, float value) {
  const float largest = type == TS_STORED_BF16 ? 0x1.fep127f : 65504.f;
  const float pair[2] = {value != value ? value : ts_saturate(value, -largest, largest), 0};
  return type == TS_STORED_BF16 ? ts_bf16::pack(pair) : ts_f16::pack(pair);
}

// A block takes a band, and adjacent threads its rows, so that they write side by side.
TS_DEVICE void ts_run_pack_job(const ts_pack_job &job) {
  constexpr int STEP = TS_PACK_THREADS / TS_BAND_ROWS;
  const long long bands = ts_entry_rows(&job) / TS_BAND_ROWS, first = ts_thread() / TS_BAND_ROWS;
  TS_ROLLED for (long long item = ts_block(); item < job.count * job.sides * bands;
                 item += job.blocks) {
    const long long line = ts_quotient(item, bands), band = item - line * bands;
    const long long matrix = line >> (job.sides - 1);
    const long long row = band * TS_BAND_ROWS + ts_thread() % TS_BAND_ROWS;
    const int side = line & (job.sides - 1);
    const long long chunks =
        band < job.at.bands ? job.at.band_bytes / (TS_BAND_ROWS * TS_CHUNK_BYTES) : 0;
    TS_ROLLED for (long long chunk = first; chunk < chunks; chunk += STEP) {
      ts_pack_chunk(&job, matrix, side, row, chunk);
    }
    TS_ROLLED for (long long group = first; group < ts_entry_groups(&job); group += STEP) {
      ts_pack_group(&job, matrix, side, row, group);
    }
    const bool has_scales = row < job.scale_rows && (job.rows_a_scale || !side);
    TS_ROLLED for (long long column = first; has_scales && column < job.scale_columns;
                   column += STEP) {
      ts_pack_call_scale(&job, matrix, side, row, column);
    }
    if (job.from[0].global_scales && !band && !side && ts_thread() < TS_CHUNK_BYTES / 4)
      ts_pack_global_scale(&job, matrix, ts_thread());
  }
}
