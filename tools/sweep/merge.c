#include "tools/sweep/merge.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/files.h"
#include "gen/base/json_line.h"
#include "gen/config/lua_json.h"
#include "tools/sweep/journal.h"

// Deep enough for DOWNLOADS/ARTIFACT/DIR/shard-I-of-N/FILE.
enum { DEEPEST_RESULTS = 4, MOST_SHARDS = 1 << 20 };

// Shards are objects of `path`, `heading` and `results`, kept under their number.
typedef struct merger {
  json_t *shards;
  const json_t *first;
} merger;

static json_t *identity_of(const json_t *part) {
  return json_object_get(json_object_get(part, "heading"), "sweep");
}

static bool check_same_sweep(const json_t *first, const json_t *part, failure *why) {
  const char *key;
  const json_t *value;
  json_object_foreach(identity_of(first), key, value) {
    if (!json_equal(value, json_object_get(identity_of(part), key)))
      return fail_with(why, EXIT_BAD_INPUT,
                       "%s and %s are from different sweeps: they differ in %s",
                       text_member(first, "path"), text_member(part, "path"), key);
  }
  return true;
}

static bool place_shard(merger *m, json_t *part, failure *why) {
  const json_t *heading = json_object_get(part, "heading");
  const char *path = text_member(part, "path");
  size_t index = size_member(heading, "shard"), count = size_member(identity_of(part), "shards");
  if (!index || index > count || count > MOST_SHARDS ||
      !json_is_integer(json_object_get(heading, "count")))
    return fail_with(why, EXIT_BAD_INPUT, "%s is not a sweep's " RESULTS_FILE, path);
  if (m->first && !check_same_sweep(m->first, part, why)) return false;
  char *number = new_string("%zu", index);
  const json_t *twin = json_object_get(m->shards, number);
  if (!twin) json_object_set(m->shards, number, part);
  if (!m->first) m->first = part;
  free(number);
  return !twin || fail_with(why, EXIT_BAD_INPUT, "%s and %s are both shard %zu/%zu",
                            text_member(twin, "path"), path, index, count);
}

static bool add_file(merger *m, const char *path, failure *why) {
  json_t *results = json_object(), *heading = journal_read(path, results, why);
  json_t *part = allocated(
      json_pack("{soso*so}", "path", json_text(path), "heading", heading, "results", results));
  bool ok = heading && place_shard(m, part, why);
  json_decref(part);
  return ok;
}

static int by_file_name(const FTSENT **left, const FTSENT **right) {
  return strverscmp((*left)->fts_name, (*right)->fts_name);
}

static bool add_folder(merger *m, const char *path, failure *why) {
  FTS *walk = allocated(fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL, by_file_name));
  bool ok = true;
  for (FTSENT *found; ok && (found = fts_read(walk));) {
    if (found->fts_level == DEEPEST_RESULTS) fts_set(walk, found, FTS_SKIP);
    if (found->fts_info == FTS_F && !strcmp(found->fts_name, RESULTS_FILE))
      ok = add_file(m, found->fts_path, why);
  }
  fts_close(walk);
  return ok;
}

// Takes over `message`.
static json_t *shard_failure(const json_t *heading, size_t index, size_t count, json_t *message) {
  const char *command = text_member(heading, "command");
  return allocated(
      json_pack("{so ss ss ss so so}", "instance", json_sprintf("shard %zu/%zu", index, count),
                "arch", "", "result", "failed", "stage", "merge", "message", message, "reproduce",
                count == 1 ? json_string(command)
                           : json_sprintf("%s --shard %zu/%zu", command, index, count)));
}

static void report_shard(const merger *m, size_t index, size_t count, sweep_report *report) {
  char *number = new_string("%zu", index);
  const json_t *part = json_object_get(m->shards, number);
  free(number);
  json_t *results = json_object_get(part, "results");
  for (void *at = json_object_iter(results); at; at = json_object_iter_next(results, at))
    add_sweep_result(report, json_incref(json_object_iter_value(at)));
  size_t expected = size_member(json_object_get(part, "heading"), "count");
  if (part && json_object_size(results) == expected) return;
  json_t *message =
      part ? json_sprintf("it is unfinished: %s has %zu of %zu results", text_member(part, "path"),
                          json_object_size(results), expected)
           : json_string("its results are missing");
  add_sweep_result(report, shard_failure(report->heading, index, count, message));
}

bool merge_shards(word_list paths, sweep_report *report, failure *why) {
  merger m = {.shards = json_object()};
  bool ok = true;
  for (size_t i = 0; ok && i < paths.count; ++i)
    ok = (is_folder(paths.items[i]) ? add_folder : add_file)(&m, paths.items[i], why);
  if (ok && !m.first)
    ok = fail_with(why, EXIT_BAD_INPUT, "there is no " RESULTS_FILE " in %s", paths.items[0]);
  if (ok) {
    json_t *heading = allocated(json_deep_copy(json_object_get(m.first, "heading")));
    json_object_del(heading, "shard");
    json_object_del(heading, "count");
    begin_sweep_report(report, heading, 0);
    size_t count = size_member(identity_of(m.first), "shards");
    for (size_t index = 1; index <= count; ++index)
      report_shard(&m, index, count, report);
  }
  json_decref(m.shards);
  return ok;
}
