#include "tools/tune/candidates.h"

#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/dispatch/context.h"
#include "tools/workload/gpu.h"

// Times the lowest estimate.
static const double HOPELESS = 3;

static bool estimate(ts_context *context, const problem *item, const ts_instance *instance,
                     int64_t split, candidate *entry) {
  *entry = (candidate){.instance = instance, .own_split = !split};
  context->trial_split = split;
  const ts_status status = problem_select(item, context, instance->name, &entry->selection);
  context->trial_split = 0;
  return status == TS_OK;
}

static void add(candidates *field, const candidate *entry) {
  field->items = with_room(field->items, &field->capacity, field->count + 1, sizeof *entry);
  field->items[field->count++] = *entry;
}

// Near counts round to the same split, and a problem may fix its own.
static void add_splits(candidates *field, ts_context *context, const problem *item,
                       const candidate *own, double most_us) {
  const int64_t s = own->selection.split_k;
  const int64_t splits[] = {1, 2, s / 2, s * 3 / 4, s + 1, s * 3 / 2, 2 * s, s > 1 ? s : 4};
  const size_t first = field->count;
  add(field, own);
  for (size_t i = 0; i < sizeof splits / sizeof *splits; ++i) {
    candidate other;
    bool wanted =
        splits[i] && estimate(context, item, own->instance, splits[i], &other) &&
        other.selection.estimated_us <= most_us &&
        ts_workspace_is_modest(other.selection.workspace_size, own->selection.workspace_size);
    for (size_t known = first; wanted && known < field->count; ++known)
      wanted = field->items[known].selection.split_k != other.selection.split_k;
    if (wanted) add(field, &other);
  }
}

static int by_estimate(const void *left, const void *right) {
  const candidate *a = left, *b = right;
  if (a->selection.estimated_us != b->selection.estimated_us)
    return a->selection.estimated_us < b->selection.estimated_us ? -1 : 1;
  if (a->instance != b->instance) return a->instance < b->instance ? -1 : 1;
  return a->selection.split_k < b->selection.split_k ? -1 : 1;
}

// Half of the places are kept for different instances, or a few would take all with their splits.
static void keep_best(candidates *field, size_t most) {
  size_t instances = 0, kept = 0;
  for (size_t i = 0; i < field->count; ++i)
    instances += field->items[i].own_split;
  size_t reserved = instances < most / 2 ? instances : most / 2;
  for (size_t i = 0; i < field->count; ++i) {
    if (field->items[i].own_split && reserved) --reserved;
    if (kept + reserved < most) field->items[kept++] = field->items[i];
  }
  field->count = kept;
}

static void put_first(candidates *field, const ts_selection *chosen) {
  for (size_t i = 1; i < field->count; ++i) {
    const candidate entry = field->items[i];
    if (!entry.own_split || entry.selection.instance != chosen->instance) continue;
    memmove(field->items + 1, field->items, i * sizeof entry);
    field->items[0] = entry;
  }
}

bool choose_candidates(candidates *field, ts_context *context, const problem *item, size_t most,
                       failure *why) {
  *field = (candidates){0};
  ts_selection chosen;
  if (!runtime_succeeded(problem_select(item, context, NULL, &chosen), why)) return false;
  const ts_set *set = context->set;
  const double most_us = HOPELESS * chosen.estimated_us;
  for (const ts_instance *row = set->instances; row < set->instances + set->instance_count; ++row) {
    candidate own;
    if (strcmp(row->arch, ts_arch(context)) != 0 || strcmp(row->op, problem_operator(item)) != 0 ||
        !estimate(context, item, row, 0, &own))
      continue;
    if (row->general && !field->judge.instance) estimate(context, item, row, 1, &field->judge);
    if (row->general ? row->name == chosen.instance : own.selection.estimated_us <= most_us)
      add_splits(field, context, item, &own, most_us);
  }
  if (field->count) qsort(field->items, field->count, sizeof *field->items, by_estimate);
  put_first(field, &chosen);
  keep_best(field, most);
  return true;
}

bool check_has_judge(const candidates *field, failure *why) {
  return field->judge.instance ||
         fail_with(why, EXIT_CHECK_FAILED,
                   "the set has no general instance for it to check the others against; generate "
                   "the set without --only");
}

void candidates_free(candidates *field) {
  for (size_t i = 0; i < field->count; ++i)
    free(field->items[i].wrong);
  free(field->items);
  *field = (candidates){0};
}
