#include "gen/catalog/tuning_table.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/text.h"
#include "gen/problem/problem_syntax.h"

// A comment, so that tables can be joined even where one lacks its last line break.
#define HEADING "Tilesmith tuning table, version "
#define BAD(...) fail_with(why, EXIT_BAD_INPUT, __VA_ARGS__)

enum { MOST_COMPUTE_UNITS = 1 << 16 };

static bool read_name(char **rest, const char *what, char **name, failure *why) {
  const char *word = strtok_r(NULL, BLANKS, rest);
  if (!word) return BAD("%s is missing", what);
  for (const char *c = word; *c; ++c)
    if (!isalnum((unsigned char)*c) && *c != '_')
      return BAD("expected %s, not '%.200s'", what, word);
  *name = new_string("%s", word);
  return true;
}

// The text after "key=" in the next word; NULL on failure.
static const char *read_value(char **rest, const char *key, failure *why) {
  const char *word = strtok_r(NULL, BLANKS, rest);
  const size_t length = strlen(key);
  if (word && !strncasecmp(word, key, length) && word[length] == '=') return word + length + 1;
  word ? BAD("expected %s=NUMBER, not '%.200s'", key, word) : BAD("%s=NUMBER is missing", key);
  return NULL;
}

static bool read_count(char **rest, const char *key, int64_t most, int64_t *count, failure *why) {
  const char *text = read_value(rest, key, why);
  if (!text) return false;
  char *end;
  *count = strtoll(text, &end, 10);
  return (!*end && *count >= 1 && *count <= most) ||
         BAD("%s takes a whole number from 1 to %" PRId64 ", not '%.200s'", key, most, text);
}

static bool read_time(char **rest, const char *key, double *us, failure *why) {
  const char *text = read_value(rest, key, why);
  if (!text) return false;
  char *end;
  *us = round(100 * strtod(text, &end)) / 100; // as it is written again
  return (!*end && *us >= 0.01 && *us <= 1e12) ||
         BAD("%s takes microseconds from 0.01 up, such as 12.5, not '%.200s'", key, text);
}

static bool is_blank(const char *text) {
  return !text[strspn(text, BLANKS)];
}

static bool is_at_end(char **rest, failure *why) {
  const char *word = strtok_r(NULL, BLANKS, rest);
  return !word || BAD("unexpected '%.200s'", word);
}

// A table may serve several configs, each with definitions of its own.
static bool read_problem(tuning_row *row, char *line, const ts_set *names, failure *why) {
  problem_list parsed = {0};
  const bool known = problem_list_add_pruned(&parsed, line, "", names, why);
  row->problem = new_string("%s", known ? problem_line(parsed.items[0]) : line);
  problem_list_free(&parsed);
  return known || strstr(line, "epilogue=") || strstr(line, "_op=");
}

// A predicted row has keys of its own, so that no reader of version 1 takes it for a measured one,
// even where its heading was lost.
#define PREDICTED "predicted_"

static bool read_times(tuning_row *row, char **rest, failure *why) {
  row->predicted = !strncasecmp(*rest + strspn(*rest, BLANKS), PREDICTED, strlen(PREDICTED));
  return read_time(rest, row->predicted ? PREDICTED "us" : "us", &row->us, why) &&
         (is_blank(*rest) || read_time(rest, row->predicted ? PREDICTED "untuned_us" : "untuned_us",
                                       &row->untuned_us, why));
}

static bool read_row(tuning_row *row, char *text, const ts_set *names, failure *why) {
  char *device = strsep(&text, "|"), *line = strsep(&text, "|"), *winner = strsep(&text, "|");
  if (!winner || text)
    return BAD("a row of a tuning table reads 'ARCH cus=N | PROBLEM | INSTANCE split=N us=TIME'");
  for (char *c = device; *c; ++c)
    *c = (char)tolower((unsigned char)*c);
  return read_name(&device, "an architecture", &row->arch, why) &&
         read_count(&device, "cus", MOST_COMPUTE_UNITS, &row->compute_units, why) &&
         is_at_end(&device, why) && read_problem(row, trimmed(line), names, why) &&
         read_name(&winner, "an instance's name", &row->instance, why) &&
         read_count(&winner, "split", MOST_TUNED_SPLIT, &row->split, why) &&
         read_times(row, &winner, why) && is_at_end(&winner, why);
}

static void row_free(tuning_row *row) {
  free(row->arch);
  free(row->problem);
  free(row->instance);
  free(row->origin);
  free(row->above);
  free(row->beside);
}

typedef struct table_reader {
  tuning_table *table;
  const ts_set *names;
  buffer comments; // since the last row
} table_reader;

static bool read_version(tuning_table *table, const char *number, failure *why) {
  const long version = strtol(number, NULL, 10);
  if (version < 1) return BAD("'%.20s' is not a version", number);
  if (version > TUNING_VERSION)
    return BAD("this tuning table has version %ld, and this Tilesmith reads up to %d; upgrade "
               "Tilesmith",
               version, TUNING_VERSION);
  if (version > table->version) table->version = (int)version;
  return true;
}

// Without a heading that `cat` has joined to it, which would outlive the rows that needed it.
static int comment_length(const char *comment) {
  const size_t length = strcspn(comment, "\r\n");
  const char *joined = memmem(comment, length, "# " HEADING, strlen("# " HEADING));
  const bool is_later =
      joined && strtol(joined + strlen("# " HEADING), NULL, 10) > MEASURED_TUNING_VERSION;
  return (int)(is_later ? (size_t)(joined - comment) : length);
}

// `original` is the line as the file has it, which comments are taken from.
static bool read_line(table_reader *reader, char *line, const char *original, const char *origin,
                      failure *why) {
  char *comment = strchr(line, '#');
  const char *heading = comment ? strcasestr(comment, HEADING) : NULL;
  if (heading && !read_version(reader->table, heading + strlen(HEADING), why)) return false;
  const bool is_heading = heading && heading <= comment + 2;
  const char *kept = comment && !is_heading ? strchr(original, '#') : NULL;
  const int kept_length = kept ? comment_length(kept) : 0;
  if (comment) *comment = 0;
  if (is_blank(line)) {
    if (kept) buffer_printf(&reader->comments, "%.*s\n", kept_length, kept);
    return true;
  }
  tuning_table *table = reader->table;
  table->rows = with_room(table->rows, &table->capacity, table->count + 1, sizeof *table->rows);
  tuning_row *row = &table->rows[table->count++];
  *row = (tuning_row){.origin = new_string("%s", origin),
                      .above = reader->comments.data,
                      .beside = kept ? new_string("%.*s", kept_length, kept) : NULL,
                      .position = table->rows_read++};
  reader->comments = (buffer){0};
  return read_row(row, line, reader->names, why);
}

static bool read_lines(table_reader *reader, const char *path, char *rest, const char *original,
                       failure *why) {
  bool ok = true;
  for (size_t number = 1; ok && rest; ++number) {
    char *origin = new_string("%s:%zu", path, number);
    ok = read_line(reader, strsep(&rest, "\n"), original, origin, why) ||
         fail_within(why, "%s", origin);
    free(origin);
    original += strcspn(original, "\r\n");
    original += strncmp(original, "\r\n", 2) == 0 ? 2 : *original != 0;
  }
  return ok;
}

// Sizes sort as numbers.
static int compare_keys(const void *left, const void *right) {
  const tuning_row *a = left, *b = right;
  const int order = strcmp(a->arch, b->arch);
  if (order) return order;
  if (a->compute_units != b->compute_units) return a->compute_units < b->compute_units ? -1 : 1;
  return strverscmp(a->problem, b->problem);
}

// Of the rows with one key, the last counts.
static int compare_rows(const void *left, const void *right) {
  const tuning_row *a = left, *b = right;
  const int order = compare_keys(a, b);
  if (order) return order;
  if (a->predicted != b->predicted) return a->predicted ? -1 : 1;
  return a->position < b->position ? -1 : 1;
}

// Puts a comment of a replaced row above the row that replaces it, unless that has it already.
static void inherit(tuning_row *row, const char *comment, const char *ending) {
  if (!comment || (row->above && strstr(row->above, comment)) ||
      (row->beside && !strcmp(row->beside, comment)))
    return;
  char *joined = new_string("%s%s%s", comment, ending, row->above ? row->above : "");
  free(row->above);
  row->above = joined;
}

static void keep_latest(tuning_table *table) {
  if (!table->count) return;
  qsort(table->rows, table->count, sizeof *table->rows, compare_rows);
  size_t kept = 0;
  for (tuning_row *row = table->rows, *end = row + table->count; row < end; ++row) {
    if (row + 1 == end || compare_keys(row, row + 1) != 0) {
      table->rows[kept++] = *row;
      continue;
    }
    inherit(row + 1, row->beside, "\n");
    inherit(row + 1, row->above, "");
    row_free(row);
  }
  table->count = kept;
}

bool tuning_table_parse(tuning_table *table, const char *path, const char *bytes, size_t size,
                        const ts_set *names, failure *why) {
  buffer decoded = {0}, original = {0};
  table_reader reader = {table, names, {0}};
  buffer_append(&decoded, bytes, size);
  bool ok = decode_text(path, &decoded, why);
  const bool is_utf16 = memchr(bytes, 0, size) != NULL;
  buffer_append(&original, is_utf16 ? decoded.data : bytes, is_utf16 ? decoded.size : size);
  ok = ok && read_lines(&reader, path, decoded.data, original.data, why);
  if (ok) keep_latest(table);
  buffer *last = &table->last_comments;
  if (reader.comments.data && !(last->data && strstr(last->data, reader.comments.data)))
    buffer_printf(last, "%s", reader.comments.data);
  buffer_free(&reader.comments);
  buffer_free(&decoded);
  buffer_free(&original);
  return ok;
}

bool tuning_table_read(tuning_table *table, const char *path, const ts_set *names, failure *why) {
  buffer bytes = {0};
  const bool ok = read_input_bytes(path, &bytes, why) &&
                  tuning_table_parse(table, path, bytes.data, bytes.size, names, why);
  buffer_free(&bytes);
  return ok;
}

void tuning_table_free(tuning_table *table) {
  for (size_t i = 0; i < table->count; ++i)
    row_free(&table->rows[i]);
  free(table->rows);
  buffer_free(&table->last_comments);
  *table = (tuning_table){0};
}

const tuning_row *tuning_table_find(const tuning_table *table, const char *arch,
                                    int64_t compute_units, const char *problem) {
  const tuning_row key = {(char *)arch, compute_units, .problem = (char *)problem};
  return table->count ? bsearch(&key, table->rows, table->count, sizeof key, compare_keys) : NULL;
}

int tuning_row_version(const tuning_row *row) {
  return row->predicted ? PREDICTED_TUNING_VERSION : MEASURED_TUNING_VERSION;
}

void print_tuning_heading(buffer *text, int version) {
  buffer_printf(text, "# " HEADING "%d\n", version);
}

void print_tuning_fields(buffer *text, const tuning_row *row) {
  const char *mark = row->predicted ? PREDICTED : "";
  buffer_printf(text, "%s cus=%" PRId64 " | %s | %s split=%" PRId64 " %sus=%.2f", row->arch,
                row->compute_units, row->problem, row->instance, row->split, mark,
                fmax(row->us, 0.01));
  if (row->untuned_us) buffer_printf(text, " %suntuned_us=%.2f", mark, fmax(row->untuned_us, 0.01));
}

void print_tuning_row(buffer *text, const tuning_row *row) {
  if (row->above) buffer_printf(text, "%s", row->above);
  print_tuning_fields(text, row);
  buffer_printf(text, "%s%s\n", row->beside ? " " : "", row->beside ? row->beside : "");
}

void print_tuning_table(buffer *text, const tuning_table *table) {
  int version = MEASURED_TUNING_VERSION;
  for (size_t i = 0; i < table->count; ++i)
    if (tuning_row_version(&table->rows[i]) > version)
      version = tuning_row_version(&table->rows[i]);
  print_tuning_heading(text, version);
  for (size_t i = 0; i < table->count; ++i)
    print_tuning_row(text, &table->rows[i]);
  if (table->last_comments.data) buffer_printf(text, "%s", table->last_comments.data);
}
