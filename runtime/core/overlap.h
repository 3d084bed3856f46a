// Whether an output of a call shares a byte with any other of its tensors.
#ifndef TS_OVERLAP_H
#define TS_OVERLAP_H

#include <stdbool.h>

#include "tilesmith.h"

enum { TS_VIEW_AXES = 3, TS_MAX_VIEWS = 16 };

typedef struct ts_axis {
  int64_t size, stride;
} ts_axis;

// Runs of `run` adjacent elements, repeated along each axis. Strides count elements, and are not
// negative on an axis longer than 1. It spans at most 2^62 bytes, and as an output at most 2^56.
typedef struct ts_view {
  const char *name;
  const void *data;
  int64_t element_bytes, run;
  ts_axis axes[TS_VIEW_AXES];
} ts_view;

static inline ts_view ts_matrices(const char *name, const void *data, int64_t element_bytes,
                                  int64_t columns, ts_axis rows, ts_axis batches) {
  return (ts_view){name, data, element_bytes, columns, {rows, batches, {1, 0}}};
}

static inline ts_view ts_array(const char *name, const void *data, int64_t element_bytes,
                               int64_t count) {
  return ts_matrices(name, data, element_bytes, count, (ts_axis){1, 0}, (ts_axis){1, 0});
}

// Of floats or indices.
static inline ts_view ts_words(const char *name, const void *data, int64_t count) {
  return ts_array(name, data, 4, count);
}

// The tensors of one call. Only `count` needs a first value.
typedef struct ts_footprint {
  int count;
  struct ts_placed_view {
    ts_view view;
    uint64_t span; // bytes from the first to just past the last
    bool written;
  } views[TS_MAX_VIEWS];
} ts_footprint;

// Leaves out a view that is null or empty.
static inline void ts_add_view(ts_footprint *call, ts_view view, bool written) {
  int64_t span = view.run;
  if (!view.data || !span || !view.axes[0].size || !view.axes[1].size || !view.axes[2].size) return;
  for (int i = 0; i < TS_VIEW_AXES; ++i)
    span += (view.axes[i].size - 1) * view.axes[i].stride;
  call->views[call->count++] =
      (struct ts_placed_view){view, (uint64_t)(span * view.element_bytes), written};
}

static inline void ts_add_input(ts_footprint *call, ts_view view) {
  ts_add_view(call, view, false);
}

static inline void ts_add_output(ts_footprint *call, ts_view view) {
  ts_add_view(call, view, true);
}

// Exact: views may interleave. It also fails where a search of bounded length cannot tell.
ts_status ts_check_overlap(const ts_footprint *call);

#endif
