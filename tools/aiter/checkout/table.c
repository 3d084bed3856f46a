#include "tools/aiter/checkout/table.h"

#include <ctype.h>
#include <dirent.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "gen/base/files.h"
#include "gen/base/text.h"
#include "gen/import/csv.h"

static bool is_name(const char *cell, const char *name) {
  for (; *name; ++cell, ++name)
    if (tolower((unsigned char)*cell) != tolower((unsigned char)*name) &&
        (*cell != ' ' || *name != '_'))
      return false;
  return !*cell;
}

static bool names_column(const csv_record *record, const char *key) {
  for (size_t i = 0; i < record->count; ++i)
    if (is_name(record->cells[i], key)) return true;
  return false;
}

static char find_delimiter(const char *text, const char *key) {
  for (const char *delimiter = ",;\t|"; *delimiter; ++delimiter) {
    char *copy = new_string("%s", text);
    csv_record record = {0};
    for (char *at = copy; at && !names_column(&record, key);)
      at = split_record(at, *delimiter, &record);
    const bool fits = names_column(&record, key);
    free(copy);
    if (fits) return *delimiter;
  }
  return ',';
}

bool table_read(table *into, const char *path, char delimiter, const char *key, failure *why) {
  *into = (table){.path = new_string("%s", path)};
  if (!read_input_bytes(path, &into->text, why) || !decode_text(path, &into->text, why))
    return false;
  if (!delimiter) delimiter = find_delimiter(into->text.data, key);
  into->names_kernel = strstr(into->text.data, KERNEL_PREFIX);
  size_t records = 0, cell_room = 0, line_room = 0, line = 1;
  csv_record record;
  for (char *at = into->text.data; at; line += record.line_count) {
    at = split_record(at, delimiter, &record);
    if (!records && names_column(&record, key)) into->columns = record.count;
    if (!into->columns || !record.count) continue;
    if (record.flaw) return fail_with(why, EXIT_BAD_INPUT, "%s:%zu: %s", path, line, record.flaw);
    if (record.count > into->columns && delimiter == ',')
      return fail_with(why, EXIT_BAD_INPUT, "%s:%zu: it has %zu cells, and the heading %zu", path,
                       line, record.count, into->columns);
    into->cells = (const char **)with_room((void *)into->cells, &cell_room,
                                           (records + 1) * into->columns, sizeof *into->cells);
    into->lines = with_room(into->lines, &line_room, records + 1, sizeof *into->lines);
    for (size_t i = 0; i < into->columns; ++i)
      into->cells[records * into->columns + i] = i < record.count ? record.cells[i] : "";
    into->lines[records] = line;
    into->rows = records++;
  }
  return true;
}

void table_free(table *from) {
  free(from->path);
  buffer_free(&from->text);
  free((void *)from->cells);
  free(from->lines);
}

static size_t column_of(const table *from, const char *name) {
  size_t column = 0;
  while (column < from->columns && !is_name(from->cells[column], name))
    ++column;
  return column;
}

bool table_has(const table *from, const char *column) {
  return column_of(from, column) < from->columns;
}

const char *cell_text(const table_row *row, const char *column) {
  const table *from = row->table;
  const size_t at = column_of(from, column);
  return at < from->columns ? from->cells[(row->index + 1) * from->columns + at] : "";
}

bool refuse_row(table_row *row, const char *format, ...) {
  if (row->flawed) return false;
  char cause[512];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  row->flawed = true;
  return fail_with(row->why, EXIT_BAD_INPUT, "%s:%zu: %s", row->table->path,
                   row->table->lines[row->index + 1], cause);
}

double cell_real(table_row *row, const char *column) {
  const char *text = cell_text(row, column);
  char *end;
  // A decimal comma, unless it could as well set off thousands.
  char *pointed = new_string("%s", text), *comma = strchr(pointed, ',');
  if (comma && strlen(comma + 1) != 3) *comma = '.';
  const double value = strtod(pointed, &end);
  const bool is_whole_cell = !*end;
  free(pointed);
  if (is_whole_cell && isfinite(value)) return value;
  refuse_row(row, "%s is '%s', which is not a number", column, text);
  return 0;
}

int64_t cell_whole(table_row *row, const char *column, int64_t lowest, int64_t highest) {
  const double value = cell_real(row, column);
  if (value >= (double)lowest && value <= (double)highest && value == floor(value))
    return (int64_t)value;
  refuse_row(row, "%s is '%s', but must be a whole number from %lld to %lld", column,
             cell_text(row, column), (long long)lowest, (long long)highest);
  return lowest;
}

bool cell_flag(table_row *row, const char *column) {
  const char *text = cell_text(row, column);
  if (!strcasecmp(text, "True")) return true;
  return strcasecmp(text, "False") != 0 && cell_whole(row, column, 0, 1);
}

// alphasort would depend on the locale.
static int by_name(const struct dirent **left, const struct dirent **right) {
  return strcmp((*left)->d_name, (*right)->d_name);
}

// NOLINTNEXTLINE(misc-no-recursion): links to folders are not followed
void find_files(const char *folder, const char *ending, path_list *paths) {
  struct dirent **entries = NULL;
  const int count = scandir(folder, &entries, NULL, by_name);
  for (int i = 0; i < count; ++i) {
    const char *name = entries[i]->d_name, *dot = strrchr(name, '.');
    char *path = new_string("%s/%s", folder, name);
    if (*name != '.' && entries[i]->d_type != DT_LNK && is_folder(path))
      find_files(path, ending, paths);
    if (dot && !strcmp(dot, ending) && is_regular_file(path)) {
      paths->items = (char **)with_room((void *)paths->items, &paths->capacity, paths->count + 1,
                                        sizeof *paths->items);
      paths->items[paths->count++] = path;
    } else {
      free(path);
    }
    free(entries[i]);
  }
  free((void *)entries);
}

void path_list_free(path_list *paths) {
  for (size_t i = 0; i < paths->count; ++i)
    free(paths->items[i]);
  free((void *)paths->items);
  *paths = (path_list){0};
}
