#include "tools/sweep/report.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/files.h"
#include "gen/base/json_line.h"
#include "gen/base/progress.h"
#include "gen/config/lua_json.h"
#include "tools/sweep/html.h"
#include "tools/sweep/journal.h"
#include "tools/sweep/junit.h"

enum { MESSAGE_LINES_SHOWN = 12 };

// With --json, standard output has results only.
static FILE *prose_of(const sweep_report *report) {
  return report->json ? stderr : stdout;
}

void begin_sweep_report(sweep_report *report, json_t *heading, size_t expected) {
  report->heading = heading;
  report->expected = expected;
  const char *sample = text_member(heading, "sample");
  if (*sample) (void)fprintf(prose_of(report), "%s\n", sample);
}

static void print_title(FILE *to, const json_t *result) {
  char *title = group_title(result);
  (void)fprintf(to, "%-7s %s  %s",
                result_is(result, "failed") ? "FAILED" : text_member(result, "result"), title,
                text_member(result, "instance"));
  free(title);
}

void add_sweep_result(sweep_report *report, json_t *result) {
  report->results = (json_t **)with_room((void *)report->results, &report->capacity,
                                         report->count + 1, sizeof(json_t *));
  report->results[report->count++] = result;
  progress_clear();
  if (report->json) {
    print_json_line(json_incref(result));
  } else if (report->expected && json_object_get(result, "seconds") && !is_reused(result)) {
    print_title(stdout, result);
    if (result_is(result, "passed")) printf("  %zu shapes", size_member(result, "shapes"));
    putchar('\n');
  }
  (void)fflush(stdout);
  if (report->expected) progress_show("sweeping", report->count, report->expected);
}

static void print_failure(FILE *to, const json_t *result) {
  const char *problem = text_member(result, "problem"), *line = text_member(result, "message");
  (void)fputc('\n', to);
  print_title(to, result);
  (void)fprintf(to, "\n        %s: ", text_member(result, "stage"));
  if (*problem) (void)fprintf(to, "%s\n        ", problem);
  for (int shown = 0; *line && shown < MESSAGE_LINES_SHOWN; ++shown) {
    size_t length = strcspn(line, "\n");
    (void)fprintf(to, "%.*s\n        ", (int)length, line);
    line += length + (line[length] != 0);
  }
  (void)fprintf(to, "%s%s\n", *line ? "...\n        " : "", text_member(result, "reproduce"));
}

static void print_counts(FILE *to, tally sum) {
  (void)fprintf(to, "%zu passed, %zu failed", sum.passed, sum.failed);
  if (sum.skipped) (void)fprintf(to, ", %zu skipped", sum.skipped);
}

static void print_group(FILE *to, json_t *const *results, size_t count) {
  tally sum = tally_results(results, count);
  char *title = group_title(results[0]);
  (void)fprintf(to, "%s: ", title);
  free(title);
  print_counts(to, sum);
  if (sum.reused) (void)fprintf(to, "; %zu unchanged since an earlier run", sum.reused);
  (void)fputc('\n', to);
  const char *said = "";
  for (size_t i = 0; i < count; ++i) {
    const char *reason = text_member(results[i], "message");
    if (result_is(results[i], "skipped") && strcmp(reason, said) != 0)
      (void)fprintf(to, "        skipped: %s\n", said = reason);
  }
}

static bool write_report_file(const sweep_report *report, const char *path,
                              void (*write_to)(FILE *, const sweep_report *)) {
  if (!path) return true;
  char *parent = new_string("%.*s.", (int)(basename(path) - path), path);
  FILE *file = make_folders(parent) ? fopen(path, "we") : NULL;
  if (file) write_to(file, report);
  bool written = file && !ferror(file);
  if (file && fclose(file)) written = false;
  if (!written) (void)fprintf(stderr, "tilesmith: cannot write %s: %s\n", path, strerror(errno));
  free(parent);
  return written;
}

// Why a sweep without failures still fails, or NULL.
static const char *objection_to(const sweep_report *report, tally sum, bool strict) {
  if (strict && sum.skipped) return "--strict allows no skipped instance";
  if (strict && json_is_true(json_object_get(report->heading, "sample_too_small")))
    return "--strict allows no sample that lacks an option value";
  for (size_t i = 0; i < report->count; ++i)
    if (result_is(report->results[i], "skipped") && json_object_get(report->results[i], "device"))
      return "an instance that has a device here did not run all its shapes";
  for (size_t i = 0; i < report->count; ++i)
    if (json_object_get(report->results[i], "inspection")) return NULL;
  return sum.skipped ? "nothing could be compiled" : NULL;
}

int conclude_sweep(sweep_report *report, bool strict) {
  FILE *to = prose_of(report);
  progress_clear();
  sort_results(report);
  bool written = write_report_file(report, report->junit, write_junit);
  written &= write_report_file(report, report->html, write_html);
  tally sum = tally_results(report->results, report->count);
  for (size_t i = 0; i < report->count; ++i)
    if (result_is(report->results[i], "failed")) print_failure(to, report->results[i]);
  if (sum.failed) (void)fputc('\n', to);
  for (size_t i = 0; i < report->count; i += group_size(report, i))
    print_group(to, report->results + i, group_size(report, i));
  const char *objection = sum.failed ? NULL : objection_to(report, sum, strict);
  (void)fflush(stdout);
  if (objection) (void)fprintf(stderr, "tilesmith: %s\n", objection);
  print_counts(to, sum);
  (void)fputc('\n', to);
  return sum.failed || objection || !written ? EXIT_CHECK_FAILED : EXIT_DONE;
}

void sweep_report_free(sweep_report *report) {
  for (size_t i = 0; i < report->count; ++i)
    json_decref(report->results[i]);
  free((void *)report->results);
  json_decref(report->heading);
}
