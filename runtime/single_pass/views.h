// The checks of a single pass's tensors, each of which is a view with its role.
#ifndef TS_VIEWS_H
#define TS_VIEWS_H

#include "overlap.h"

// The most that an instance asks for, in bytes.
enum { TS_PASS_ALIGNMENT = 16 };

typedef struct ts_used_view {
  ts_view view;
  bool written, optional;
} ts_used_view;

// Checks all that selection needs. Strides that address nothing become 0.
ts_status ts_check_view(ts_view *view, bool written);
ts_status ts_check_views(ts_used_view *views, int count);
// The bytes that divide a checked view's pointer and strides, at most 16.
int64_t ts_view_alignment(const ts_view *view);
// Whether two checked views have the same elements.
bool ts_views_are_one(const ts_view *one, const ts_view *other);
// Lists checked views for a launch.
ts_status ts_add_views(ts_footprint *call, const ts_used_view *views, int count);

#endif
