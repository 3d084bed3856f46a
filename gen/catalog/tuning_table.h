// Tables of measured and predicted winners, as text. docs/tuning.md has the format.
#ifndef GEN_TUNING_TABLE_H
#define GEN_TUNING_TABLE_H

#include "gen/base/memory.h"
#include "gen/problem/problem.h"

// Raise it when a reader of the previous version would misread or refuse the new one. A table
// states the lowest version that has all its rows, so that as many releases as can do read it.
enum { MEASURED_TUNING_VERSION = 1, PREDICTED_TUNING_VERSION = 2, TUNING_VERSION = 2 };
enum { MOST_TUNED_SPLIT = 1 << 16 };

typedef struct tuning_row {
  // The key. The problem's line is canonical, unless it has names from a config that is not at
  // hand.
  char *arch;
  int64_t compute_units;
  char *problem;

  char *instance;
  int64_t split;
  double us, untuned_us; // the latter is 0 if the cost model's choice was wrong
  bool predicted;        // both times are
  char *origin;          // "file:line"
  char *above, *beside;  // comments, or NULL
  size_t position;       // among all rows read
} tuning_row;

// Starts zeroed. Its rows are sorted, and each key occurs once.
typedef struct tuning_table {
  tuning_row *rows;
  size_t count, capacity, rows_read;
  int version;          // the highest that a heading stated
  buffer last_comments; // that no row follows
} tuning_table;

// Adds the rows of a file or of its bytes; they replace earlier ones with their key, except that a
// predicted row never replaces a measured one. `names` gives those that a config defined, or is
// NULL.
bool tuning_table_read(tuning_table *table, const char *path, const ts_set *names, failure *why);
bool tuning_table_parse(tuning_table *table, const char *path, const char *bytes, size_t size,
                        const ts_set *names, failure *why);
void tuning_table_free(tuning_table *table);

// NULL if there is none.
const tuning_row *tuning_table_find(const tuning_table *table, const char *arch,
                                    int64_t compute_units, const char *problem);

int tuning_row_version(const tuning_row *row);
void print_tuning_heading(buffer *text, int version);
// Without its comments and line break.
void print_tuning_fields(buffer *text, const tuning_row *row);
void print_tuning_row(buffer *text, const tuning_row *row);
void print_tuning_table(buffer *text, const tuning_table *table);

#endif
