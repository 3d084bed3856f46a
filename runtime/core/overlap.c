// Count one view's bytes up from its first, and the other's down from its last. They meet if
//
//   the sum of stride * index over the axes of both + an offset within the two runs = the distance
//
// has a solution. That is hard in general, but slices of one array have strides that are equal or
// divide each other, and then take a few steps whatever their sizes.
#include "overlap.h"

#include "arithmetic.h"
#include "status.h"

enum { MAX_TERMS = 2 * TS_VIEW_AXES, MAX_STEPS = 1 << 18 };

// Any multiple of `stride` up to `most` times it.
typedef struct term {
  int64_t stride, most;
  int64_t below; // the largest sum of the terms before it
} term;

typedef struct search {
  term terms[MAX_TERMS]; // by ascending stride
  int count;
  int64_t slack; // the offset within the runs is at most this
  int64_t steps_left;
} search;

static void add_terms(search *s, const ts_view *view) {
  s->slack += view->run * view->element_bytes - 1;
  for (const ts_axis *axis = view->axes; axis < view->axes + TS_VIEW_AXES; ++axis) {
    if (axis->size == 1 || !axis->stride) continue;
    const term added = {axis->stride * view->element_bytes, axis->size - 1, 0};
    int at = s->count++;
    for (; at && s->terms[at - 1].stride > added.stride; --at)
      s->terms[at] = s->terms[at - 1];
    s->terms[at] = added;
  }
}

// A term joins the slack, or the term before it, where together they leave no gap.
static void merge_terms(search *s) {
  int kept = 0;
  for (int i = 0; i < s->count; ++i) {
    const term next = s->terms[i];
    term *last = &s->terms[kept ? kept - 1 : 0];
    if (next.stride <= s->slack + 1) {
      s->slack += next.stride * next.most;
    } else if (kept && next.stride % last->stride == 0 &&
               next.stride / last->stride <= last->most + 1) {
      last->most += next.stride / last->stride * next.most;
    } else {
      const int64_t below = kept ? last->below + last->stride * last->most : 0;
      s->terms[kept++] = (term){next.stride, next.most, below};
    }
  }
  s->count = kept;
}

// The larger terms add up to a multiple of their common divisor, and the smaller ones have to make
// up the rest.
static bool remainders_fit(const search *s, int count, int64_t distance) {
  int64_t divisor = 0;
  for (int i = count - 1; i >= 0; --i) {
    divisor = common_divisor(s->terms[i].stride, divisor);
    if (distance % divisor > s->terms[i].below + s->slack) return false;
  }
  return true;
}

// With the first `count` terms and the slack. Also true once the steps have run out.
static bool reaches(search *s, int count, int64_t distance) { // NOLINT(misc-no-recursion)
  if (count <= 0) return distance <= s->slack;
  if (!remainders_fit(s, count, distance)) return false;
  const term *largest = &s->terms[count - 1];
  int64_t index = distance / largest->stride;
  if (index > largest->most) index = largest->most;
  for (; index >= 0 && distance - index * largest->stride <= largest->below + s->slack; --index)
    if (--s->steps_left < 0 || reaches(s, count - 1, distance - index * largest->stride))
      return true;
  return false;
}

static ts_status check_interleaved(const struct ts_placed_view *output,
                                   const struct ts_placed_view *other) {
  search s = {.steps_left = MAX_STEPS};
  add_terms(&s, &output->view);
  add_terms(&s, &other->view);
  merge_terms(&s);
  const uintptr_t last = (uintptr_t)output->view.data + output->span - 1;
  if (!reaches(&s, s.count, (int64_t)(last - (uintptr_t)other->view.data))) return TS_OK;
  if (s.steps_left < 0)
    return TS_INVALID("%s lies among %s, with strides too irregular to prove that they do not "
                      "overlap: give it memory of its own",
                      output->view.name, other->view.name);
  return TS_INVALID("%s (%p) overlaps %s (%p): an output may share no byte with another tensor",
                    output->view.name, output->view.data, other->view.name, other->view.data);
}

ts_status ts_check_overlap(const ts_footprint *call) {
  const struct ts_placed_view *const end = call->views + call->count;
  for (const struct ts_placed_view *output = call->views; output < end; ++output) {
    if (!output->written) continue;
    for (const struct ts_placed_view *other = call->views; other < end; ++other) {
      const uintptr_t ahead = (uintptr_t)other->view.data - (uintptr_t)output->view.data;
      const bool spans_meet = ahead < output->span || -ahead < other->span;
      if (spans_meet && (!other->written || other < output))
        TS_TRY(check_interleaved(output, other));
    }
  }
  return TS_OK;
}
