// The check of `invariant`: a call is run again in pieces, which must give the same bits.
#ifndef HARNESS_PIECES_H
#define HARNESS_PIECES_H

#include "runtime/ops/gemm/gemm_scales.h"

// Into how many pieces, some of them empty, rows are cut.
enum { PIECES = 3 };

// The first row of a piece, or with PIECES their end. The last piece is a single row.
int64_t piece_start(int piece, int64_t rows);

// So many elements on, or NULL for NULL.
void *further(const void *data, int64_t elements, int bytes);
// The scales of the rows from `first` on.
ts_scales later_scales(ts_scales scales, ts_scale_shape shape, int64_t first);

// Fails if, without the instance that they name, the piece would get another than the whole call.
ts_status launch_piece(ts_context *context, const ts_operator *op, const void *whole,
                       const void *piece);

// What it means that a second run differs from the first.
const char *cause_of_difference(bool in_pieces);

#endif
