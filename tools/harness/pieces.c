#include "tools/harness/pieces.h"

#include "runtime/dispatch/request.h"

int64_t piece_start(int piece, int64_t rows) {
  const int64_t starts[PIECES + 1] = {0, rows / 3, rows ? rows - 1 : 0, rows};
  return starts[piece];
}

void *further(const void *data, int64_t elements, int bytes) {
  return data ? (char *)data + elements * bytes : NULL;
}

ts_scales later_scales(ts_scales scales, ts_scale_shape shape, int64_t first) {
  const int bytes = shape.type == TS_E8M0 ? 1 : sizeof(float);
  if (shape.rows > 1) scales.data = further(scales.data, first * scales.row_stride, bytes);
  return scales;
}

static const char *unforced_instance(ts_context *context, const ts_operator *op, const void *args) {
  _Alignas(max_align_t) char call[TS_MAX_ARGS_BYTES];
  ts_selection selection = {.size = sizeof selection};
  if (ts_read_args(op->schema, args, call) != TS_OK) return NULL;
  ts_set_options(op->schema, call, (ts_call_options){0});
  return ts_request_select(context, op, call, &selection) == TS_OK ? selection.instance : NULL;
}

ts_status launch_piece(ts_context *context, const ts_operator *op, const void *whole,
                       const void *piece) {
  const char *const chosen = unforced_instance(context, op, whole);
  if (chosen && unforced_instance(context, op, piece) != chosen)
    return ts_fail(TS_NOT_SERVED, "a piece of the batch would not get %s", chosen);
  return ts_request_launch(context, op, piece, NULL);
}

const char *cause_of_difference(bool in_pieces) {
  return in_pieces ? "the second took the batch in pieces, so it is not invariant"
                   : "a race, or a read of a gap or of old workspace";
}
