// A sweep's results, grouped by architecture and device, as each kind of report reads them.
#ifndef SWEEP_RESULTS_H
#define SWEEP_RESULTS_H

#include <jansson.h>
#include <stdbool.h>

typedef struct sweep_report {
  bool json;
  const char *junit, *html; // paths, or NULL
  json_t *heading;
  json_t **results;
  size_t count, capacity;
  size_t expected; // 0 if results are not worth showing one by one
} sweep_report;

typedef struct tally {
  size_t passed, failed, skipped, reused;
  double seconds;
} tally;

// Whether it comes from an earlier run.
bool is_reused(const json_t *result);
void sort_results(sweep_report *report);
tally tally_results(json_t *const *results, size_t count);
// Of sorted results: how many from `first` on share its architecture and device.
size_t group_size(const sweep_report *report, size_t first);
// Such as "gfx942 (simulated)" or "sm_90 (not run)". The caller frees it.
char *group_title(const json_t *result);

#endif
