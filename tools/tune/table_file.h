// A tuning table on disk, changed so that no interruption or full disk loses a row.
#ifndef TUNE_TABLE_FILE_H
#define TUNE_TABLE_FILE_H

#include "gen/catalog/tuning_table.h"

typedef struct table_file {
  const char *path;
  tuning_table earlier; // the rows that it had when it was opened
  bool is_utf16;
} table_file;

// A missing file is an empty table. Free `earlier` even after a failure.
bool table_file_open(table_file *file, const char *path, const ts_set *names, failure *why);
// Creates the file, or fails if no row could be added to it. For predicted rows it stays empty,
// since the first row decides the version.
bool table_file_begin(table_file *file, bool predicted, failure *why);
// Appends with one write, after a heading if the file is new or the row needs a later version.
bool table_file_append(table_file *file, const tuning_row *row, failure *why);
// Replaces the file by `earlier`, as that is now.
bool table_file_rewrite(const table_file *file, failure *why);

#endif
