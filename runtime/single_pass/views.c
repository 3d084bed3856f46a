#include "views.h"

#include "status.h"

static bool is_empty(const ts_view *view) {
  return !view->run || !view->axes[0].size || !view->axes[1].size || !view->axes[2].size;
}

// Each axis must step over all that the axes with smaller strides span.
static bool has_elements_apart(const ts_view *view) {
  const ts_axis *const end = view->axes + TS_VIEW_AXES;
  for (const ts_axis *axis = view->axes; axis < end; ++axis) {
    int64_t inside = view->run;
    for (const ts_axis *other = view->axes; other < end; ++other)
      if (other != axis && other->stride <= axis->stride)
        inside += (other->size - 1) * other->stride;
    if (axis->size > 1 && axis->stride < inside) return false;
  }
  return true;
}

ts_status ts_check_view(ts_view *view, bool written) {
  double span = (double)view->run;
  for (ts_axis *axis = view->axes; axis < view->axes + TS_VIEW_AXES; ++axis) {
    if (axis->size == 1 || is_empty(view)) axis->stride = 0;
    if (axis->stride < 0) return TS_INVALID("%s has a negative stride", view->name);
    span += (double)(axis->size - 1) * (double)axis->stride;
  }
  if (is_empty(view)) return TS_OK;
  if (span * (double)view->element_bytes > (double)TS_MAX_BYTES)
    return TS_INVALID("the sizes and strides of %s overflow 2^48 bytes", view->name);
  TS_TRY(ts_check_aligned(view->name, ".data", view->data, view->element_bytes));
  if (!written || has_elements_apart(view)) return TS_OK;
  return TS_INVALID("the strides of %s let its rows of %lld elements overlap", view->name,
                    (long long)view->run);
}

ts_status ts_check_views(ts_used_view *views, int count) {
  for (ts_used_view *it = views; it < views + count; ++it) {
    if (it->optional && !it->view.data) it->view.run = 0;
    TS_TRY(ts_check_view(&it->view, it->written));
  }
  return TS_OK;
}

int64_t ts_view_alignment(const ts_view *view) {
  uint64_t bits = (is_empty(view) ? 0 : (uintptr_t)view->data) | TS_PASS_ALIGNMENT;
  for (int i = 0; i < TS_VIEW_AXES; ++i)
    bits |= (uint64_t)(view->axes[i].stride * view->element_bytes);
  return (int64_t)(bits & -bits);
}

bool ts_views_are_one(const ts_view *one, const ts_view *other) {
  return one->data == other->data && one->run == other->run &&
         !memcmp(one->axes, other->axes, sizeof one->axes);
}

ts_status ts_add_views(ts_footprint *call, const ts_used_view *views, int count) {
  for (const ts_used_view *it = views; it < views + count; ++it) {
    if (!it->view.data && !is_empty(&it->view)) return TS_INVALID("%s.data is null", it->view.name);
    ts_add_view(call, it->view, it->written);
  }
  return TS_OK;
}
