#include "gen/import/reader.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/checksum.h"
#include "gen/base/files.h"
#include "gen/base/text.h"
#include "gen/import/words.h"
#include "gen/problem/problem_syntax.h"

// Notes may quote the file, so it could have any number of them.
enum { MAX_NOTES = 100, NOTE_SIZE = 512 };

reader reader_open(const char *path, const deployment *deployed, const ts_set *set,
                   problem_list *list, import_report *report) {
  return (reader){.path = path,
                  .deployed = deployed,
                  .set = set,
                  .list = list,
                  .report = report,
                  .notes_made = allocated(json_object()),
                  .lines_seen = allocated(json_object())};
}

void reader_close(reader *in) {
  if (in->repeats)
    note(in, "%zu row%s the same problem as an earlier one", in->repeats,
         in->repeats == 1 ? " gives" : "s give");
  json_decref(in->notes_made);
  json_decref(in->lines_seen);
}

static bool is_new(json_t *seen, const char *text) {
  if (json_object_get(seen, text)) return false;
  if (json_object_set_new_nocheck(seen, text, json_null())) exit_out_of_memory();
  return true;
}

void add_remark(import_report *report, remark_kind kind, char *origin, const char *text) {
  report->remarks =
      with_room(report->remarks, &report->capacity, report->count + 1, sizeof *report->remarks);
  report->remarks[report->count++] = (remark){kind, origin, new_string("%s", text)};
  report->unserved += kind == REMARK_UNSERVED;
  report->malformed += kind == REMARK_MALFORMED;
}

void record_file(import_report *report, json_t *record) {
  if (!report->files) report->files = allocated(json_array());
  json_array_append_new(report->files, record);
}

void record_layers(import_report *report, size_t place, json_t *layers) {
  if (!report->layers) report->layers = allocated(json_array());
  while (json_array_size(report->layers) < place)
    json_array_append_new(report->layers, json_null());
  json_array_append(report->layers, layers);
}

void note(reader *in, const char *format, ...) {
  char text[NOTE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  const size_t made = json_object_size(in->notes_made);
  if (made <= MAX_NOTES && is_new(in->notes_made, text))
    add_remark(in->report, REMARK_NOTE, new_string("%s", in->path),
               made < MAX_NOTES ? text : "further notes are left out");
}

void reject_row(reader *in, size_t line_number, const failure *cause) {
  ++in->rows;
  add_remark(in->report, cause->exit_status == EXIT_BAD_INPUT ? REMARK_MALFORMED : REMARK_UNSERVED,
             new_string("%s:%zu", in->path, line_number), cause->message);
}

void add_row(reader *in, size_t line_number, const char *line) {
  if (json_object_get(in->lines_seen, line)) { // a log is mostly repeats, which need no parsing
    ++in->repeats;
    return;
  }
  char *origin = new_string("%s:%zu", in->path, line_number);
  failure cause, refusal;
  if (!problem_list_add_from(in->list, line, origin, in->set, &cause)) {
    UNSERVED(&refusal, "`%s`: %s", line, without_origin(&cause, origin));
    reject_row(in, line_number, &refusal);
  } else if (is_new(in->lines_seen, problem_line(in->list->items[in->list->count - 1]))) {
    ++in->rows;
    (void)is_new(in->lines_seen, line);
  } else {
    problem_list_drop_last(in->list);
    ++in->repeats;
  }
  free(origin);
}

const char *without_origin(const failure *cause, const char *origin) {
  const size_t length = strlen(origin) + strlen(": ");
  return cause->message + (length < strlen(cause->message) ? length : 0);
}

bool has_room(const reader *in, failure *why) {
  return in->rows <= MAX_INPUT_ROWS ||
         MALFORMED(why, "%s has more than %d different rows", in->path, MAX_INPUT_ROWS);
}

const char *portable_type(reader *in, const char *type) {
  const char *asked = in->deployed->dtype;
  if (!asked || !strcmp(asked, type)) return type;
  if (!strcmp(asked, "fp8") && is_one_of(type, WORDS("e4m3", "e4m3fnuz"))) {
    note(in, "%s is read as fp8, each architecture's own e4m3, as --dtype asks", type);
    return "fp8";
  }
  note(in, "rows that name %s keep it: --dtype is for those that name no type", type);
  return type;
}

json_t *file_record(const char *path, const buffer *text) {
  buffer again = {0};
  failure ignored;
  if (!text && is_regular_file(path) && read_input_bytes(path, &again, &ignored) &&
      decode_text(path, &again, &ignored))
    text = &again;
  json_t *record = json_pack("{soso*}", "path", json_string_nocheck(path), "cksum",
                             text ? json_integer(checksum(text)) : NULL);
  buffer_free(&again);
  return allocated(record);
}

void import_report_free(import_report *report) {
  for (size_t i = 0; i < report->count; ++i) {
    free(report->remarks[i].origin);
    free(report->remarks[i].text);
  }
  free(report->remarks);
  json_decref(report->layers);
  json_decref(report->files);
  *report = (import_report){0};
}
