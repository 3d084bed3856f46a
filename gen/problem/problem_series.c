// A model's calls: one line for each token count, and another where a target lacks its type.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/memory.h"
#include "gen/problem/problem_syntax.h"

static bool add_pattern(problem_list *list, problem_series series, const char *pattern,
                        count_range counts, const ts_set *set, failure *why) {
  buffer line = {0};
  buffer_append(&line, "", 0);
  for (const char *at = pattern; *at;) {
    const size_t length = strcspn(at, "$");
    buffer_append(&line, at, length);
    if (at[length]) buffer_printf(&line, "%" PRId64, counts.last);
    at += length + (at[length] != 0);
  }
  const bool added = problem_list_add_from(list, line.data, series.origin, set, why);
  buffer_free(&line);
  if (!added) return false;
  problem *item = list->items[list->count - 1];
  item->role = allocated(strdup(series.role));
  item->pattern = allocated(strdup(pattern));
  item->counts = counts;
  return true;
}

bool problem_list_add_sample(problem_list *list, problem_series series, count_range counts,
                             const ts_set *set, failure *why) {
  if (!add_pattern(list, series, series.pattern, counts, set, why)) return false;
  if (!series.fallback) return true;
  if (!add_pattern(list, series, series.fallback, counts, set, why)) {
    problem_list_drop_last(list);
    return false;
  }
  problem *fallback = list->items[--list->count], *item = list->items[list->count - 1];
  item->fallback = fallback;
  item->fallback_note = allocated(strdup(series.fallback_note));
  return true;
}

bool problem_list_add_count(problem_list *list, const problem *item, int64_t count,
                            const ts_set *set, failure *why) {
  const problem_series series = {item->origin, item->role, .pattern = item->pattern};
  return problem_list_add_sample(list, series, (count_range){count, count}, set, why);
}

bool problem_list_add_copy(problem_list *list, const problem *item, const ts_set *set,
                           failure *why) {
  if (!item->pattern) return problem_list_add_from(list, item->line, item->origin, set, why);
  const problem_series series = {item->origin, item->role, item->pattern,
                                 item->fallback ? item->fallback->pattern : NULL,
                                 item->fallback_note};
  return problem_list_add_sample(list, series, item->counts, set, why);
}

const problem *problem_on(const problem *item, const ts_target *target) {
  return item->fallback && !problem_type_exists(item, target) ? item->fallback : item;
}

void note_fallbacks(const problem_list *list, const ts_target *target) {
  json_t *said = allocated(json_object());
  for (size_t i = 0; i < list->count; ++i) {
    const problem *item = list->items[i];
    if (problem_on(item, target) == item || json_object_get(said, item->fallback_note)) continue;
    json_object_set_new(said, item->fallback_note, json_null());
    (void)fprintf(stderr, "tilesmith: note: %s %s\n", target->arch, item->fallback_note);
  }
  json_decref(said);
}

static bool lacks_operator(const ts_set *set, const char *op) {
  for (size_t i = 0; i < set->instance_count; ++i)
    if (!strcmp(set->instances[i].op, op)) return false;
  return set->instance_count > 0;
}

void drop_optional_calls(problem_list *list, const ts_set *set) {
  static const char *const optional[] = {"norm", "rope", "route", NULL};
  for (const char *const *op = optional; set && *op; ++op) {
    if (!lacks_operator(set, *op)) continue;
    size_t kept = 0;
    for (size_t i = 0; i < list->count; ++i) {
      problem *item = list->items[i];
      if (item->pattern && !strcmp(problem_operator(item), *op)) continue;
      list->items[i] = list->items[kept];
      list->items[kept++] = item;
    }
    if (kept < list->count)
      (void)fprintf(
          stderr,
          "tilesmith: note: there is no %s instance, so the model's calls of it are left out\n",
          *op);
    while (list->count > kept)
      problem_list_drop_last(list);
  }
}
