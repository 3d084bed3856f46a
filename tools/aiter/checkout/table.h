// AITER's CSV files, whose columns are found by name.
#ifndef AITER_TABLE_H
#define AITER_TABLE_H

#include <stdint.h>

#include "gen/base/failure.h"
#include "gen/base/memory.h"

// What the symbols of most assembly kernels begin with.
#define KERNEL_PREFIX "_ZN5aiter"

typedef struct table {
  char *path;
  buffer text;
  const char **cells; // the header's, then each row's
  size_t *lines;      // where each of those begins
  size_t columns, rows;
  bool names_kernel; // anywhere in the file
} table;

// Reads the rows under the first heading with the column `key`, and none if there is no such
// heading. A delimiter of 0 is found from that heading. Free the table even on failure.
bool table_read(table *into, const char *path, char delimiter, const char *key, failure *why);
void table_free(table *from);
bool table_has(const table *from, const char *column);

// Keeps the first flaw that it meets, so that a caller can read all its cells and then ask once.
typedef struct table_row {
  const table *table;
  size_t index;
  failure *why;
  bool flawed;
} table_row;

// Names match in either case, and with spaces for '_'. A missing cell is empty.
const char *cell_text(const table_row *row, const char *column);
// From `lowest` to `highest`. An empty cell is 0.
int64_t cell_whole(table_row *row, const char *column, int64_t lowest, int64_t highest);
double cell_real(table_row *row, const char *column);
// "True", "False", 1 or 0.
bool cell_flag(table_row *row, const char *column);
// Names the file and the line. Returns false.
bool refuse_row(table_row *row, const char *format, ...) __attribute__((format(printf, 2, 3)));

typedef struct path_list {
  char **items;
  size_t count, capacity;
} path_list;

// Appends the files at any depth of the folder whose names end so, in sorted order.
void find_files(const char *folder, const char *ending, path_list *paths);
void path_list_free(path_list *paths);

#endif
