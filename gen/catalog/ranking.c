#include "gen/catalog/ranking.h"

#include <stdlib.h>
#include <string.h>

#include "gen/base/memory.h"

static int by_cost(const void *left, const void *right) {
  const ts_selection *a = &((const candidate *)left)->selection;
  const ts_selection *b = &((const candidate *)right)->selection;
  if (a->estimated_us != b->estimated_us) return a->estimated_us < b->estimated_us ? -1 : 1;
  return strcmp(a->instance, b->instance);
}

static int by_size(const void *left, const void *right) {
  const refusal_group *a = left, *b = right;
  if (a->count != b->count) return a->count > b->count ? -1 : 1;
  return strcmp(a->reason, b->reason);
}

// The runtime's message names the instance, then a colon, then the broken constraint.
static void add_refusal(ranking *result, const char *name, const char *message) {
  const char *colon = strstr(message, ": "), *reason = colon ? colon + 2 : message;
  refusal_group *group = result->refusals, *end = group + result->refusal_count;
  while (group < end && strcmp(group->reason, reason) != 0)
    ++group;
  if (group == end) {
    *group = (refusal_group){.reason = new_string("%s", reason), .example = name};
    ++result->refusal_count;
  }
  ++group->count;
}

ranking rank_instances(const ts_set *set, ts_context *context, const problem *item,
                       const char *forced) {
  ts_selection winner = {.size = sizeof winner};
  ranking result = {.status = problem_select(item, context, forced, &winner)};
  if (result.status != TS_OK) result.message = new_string("%s", ts_last_error());
  result.candidates = allocate_zeroed(set->instance_count + 1, sizeof *result.candidates);
  result.refusals = allocate_zeroed(set->instance_count, sizeof *result.refusals);
  size_t others = 0;
  for (size_t i = 0; i < set->instance_count; ++i) {
    const ts_instance *row = &set->instances[i];
    if (strcmp(row->arch, ts_arch(context)) != 0 || strcmp(row->op, problem_operator(item)) != 0)
      continue;
    candidate found = {.selection.size = sizeof found.selection, .general = row->general};
    if (result.status == TS_OK && !strcmp(row->name, winner.instance))
      result.candidates[0] = (candidate){winner, found.general};
    else if (problem_select(item, context, row->name, &found.selection) == TS_OK)
      result.candidates[++others] = found;
    else
      add_refusal(&result, row->name, ts_last_error());
  }
  result.candidate_count = result.status == TS_OK ? others + 1 : 0;
  qsort(result.candidates + 1, others, sizeof *result.candidates, by_cost);
  qsort(result.refusals, result.refusal_count, sizeof *result.refusals, by_size);
  return result;
}

void ranking_free(ranking *result) {
  for (size_t i = 0; i < result->refusal_count; ++i)
    free(result->refusals[i].reason);
  free(result->refusals);
  free(result->candidates);
  free(result->message);
}
