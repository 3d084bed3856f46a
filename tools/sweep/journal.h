// A file of JSON lines: a heading, then one result a line, each written as soon as it is known.
// A sweep keeps two. docs/json.md has the format.
#ifndef SWEEP_JOURNAL_H
#define SWEEP_JOURNAL_H

#include <jansson.h>

#include "gen/base/failure.h"

// The last run's results, with budgets applied.
#define RESULTS_FILE "sweep-results.jsonl"
// Each instance's latest result from any run in the folder, before budgets.
#define CACHE_FILE "sweep-cache.jsonl"

// Raise it when a reader of the previous format would misread the new one.
enum { SWEEP_FORMAT = 1 };

// Returns the heading. `results` gains each instance's last result, under result_label. A line that
// is not a whole result, as an interruption leaves it, is passed over.
json_t *journal_read(const char *path, json_t *results, failure *why);

typedef struct journal {
  char *path; // NULL until it is created
  int descriptor;
} journal;

// Replaces the file in one step. Adds the format to `heading`; `results` may be NULL.
bool journal_create(journal *file, const char *folder, const char *name, json_t *heading,
                    json_t *results, failure *why);
bool journal_append(const journal *file, const json_t *result, failure *why);
void journal_close(journal *file);

// "ARCH NAME". The caller frees it.
char *result_label(const json_t *result);
// Whether its `result` is "passed", "failed" or "skipped", as given.
bool result_is(const json_t *result, const char *outcome);

#endif
