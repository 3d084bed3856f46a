#include "tools/sweep/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gen/base/files.h"
#include "gen/config/lua_json.h"

#define FORMAT_KEY "tilesmith_sweep"

char *result_label(const json_t *result) {
  return new_string("%s %s", text_member(result, "arch"), text_member(result, "instance"));
}

bool result_is(const json_t *result, const char *outcome) {
  return !strcmp(text_member(result, "result"), outcome);
}

static bool check_format(const char *path, const json_t *heading, failure *why) {
  json_int_t format = json_integer_value(json_object_get(heading, FORMAT_KEY));
  if (format < 1) return fail_with(why, EXIT_BAD_INPUT, "%s is not a sweep's results", path);
  return format <= SWEEP_FORMAT ||
         fail_with(why, EXIT_BAD_INPUT,
                   "%s has format %lld, and this Tilesmith reads up to %d; upgrade Tilesmith", path,
                   (long long)format, SWEEP_FORMAT);
}

static void take_line(json_t *results, const char *line) {
  json_t *result = json_loads(line, 0, NULL);
  if (*text_member(result, "instance") &&
      (result_is(result, "passed") || result_is(result, "failed") ||
       result_is(result, "skipped"))) {
    char *label = result_label(result);
    json_object_set(results, label, result);
    free(label);
  }
  json_decref(result);
}

json_t *journal_read(const char *path, json_t *results, failure *why) {
  buffer text = {0};
  if (!read_file_at(AT_FDCWD, path, SIZE_MAX, &text)) {
    fail_with(why, EXIT_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    buffer_free(&text);
    return NULL;
  }
  char *rest = NULL, *line = strtok_r(text.data, "\n", &rest);
  json_t *heading = line ? json_loads(line, 0, NULL) : NULL;
  bool known = check_format(path, heading, why);
  while (known && (line = strtok_r(NULL, "\n", &rest)))
    take_line(results, line);
  buffer_free(&text);
  if (!known) json_decref(heading);
  return known ? heading : NULL;
}

static bool cannot_write(const journal *file, failure *why) {
  return fail_with(why, EXIT_CHECK_FAILED, "cannot write %s: %s", file->path, strerror(errno));
}

bool journal_append(const journal *file, const json_t *result, failure *why) {
  char *text = allocated(json_dumps(result, JSON_COMPACT | JSON_REAL_PRECISION(6)));
  size_t size = strlen(text);
  text[size] = '\n'; // over the zero byte, for a single write
  bool written = write_fully(file->descriptor, text, size + 1) || cannot_write(file, why);
  free(text);
  return written;
}

bool journal_create(journal *file, const char *folder, const char *name, json_t *heading,
                    json_t *results, failure *why) {
  file->path = new_string("%s/%s", folder, name);
  char *temporary = new_string("%s.part", file->path);
  file->descriptor = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
  json_object_set_new(heading, FORMAT_KEY, json_integer(SWEEP_FORMAT));
  bool ok = file->descriptor >= 0 ? journal_append(file, heading, why) : cannot_write(file, why);
  for (void *at = json_object_iter(results); ok && at; at = json_object_iter_next(results, at))
    ok = journal_append(file, json_object_iter_value(at), why);
  ok = ok && (!rename(temporary, file->path) || cannot_write(file, why));
  if (!ok) unlink(temporary);
  free(temporary);
  return ok;
}

void journal_close(journal *file) {
  if (file->path && file->descriptor >= 0) close(file->descriptor);
  free(file->path);
}
