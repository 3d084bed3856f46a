#include "tools/sweep/results.h"

#include <stdlib.h>
#include <string.h>

#include "gen/base/memory.h"
#include "gen/config/lua_json.h"
#include "tools/sweep/journal.h"

bool is_reused(const json_t *result) {
  return json_is_true(json_object_get(result, "reused"));
}

char *group_title(const json_t *result) {
  const char *arch = text_member(result, "arch"), *device = text_member(result, "device");
  return *arch ? new_string("%s (%s)", arch, *device ? device : "not run") : new_string("sweep");
}

tally tally_results(json_t *const *results, size_t count) {
  tally sum = {0};
  for (size_t i = 0; i < count; ++i) {
    sum.passed += result_is(results[i], "passed");
    sum.failed += result_is(results[i], "failed");
    sum.skipped += result_is(results[i], "skipped");
    sum.reused += is_reused(results[i]);
    sum.seconds += json_number_value(json_object_get(results[i], "seconds"));
  }
  return sum;
}

static int compare_member(const json_t *a, const json_t *b, const char *key) {
  return strcmp(text_member(a, key), text_member(b, key));
}

static int compare_groups(const json_t *a, const json_t *b) {
  int order = compare_member(a, b, "arch");
  return order ? order : compare_member(a, b, "device");
}

static int by_group_and_name(const void *left, const void *right) {
  const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
  int order = compare_groups(a, b);
  return order ? order : compare_member(a, b, "instance");
}

void sort_results(sweep_report *report) {
  if (report->count)
    qsort((void *)report->results, report->count, sizeof(json_t *), by_group_and_name);
}

size_t group_size(const sweep_report *report, size_t first) {
  size_t end = first + 1;
  while (end < report->count && !compare_groups(report->results[first], report->results[end]))
    ++end;
  return end - first;
}
