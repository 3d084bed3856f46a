#include "gen/import/csv.h"

#include <string.h>

#include "gen/base/text.h"

// A stray quote must not swallow the rows after it, or be searched to the end from each.
enum { MAX_QUOTED_LENGTH = 4096 };

static bool is_delimiter(char c, char delimiter) {
  return c == delimiter || (delimiter == ' ' && c == '\t');
}

static bool ends_cell(char c, char delimiter) {
  return !c || c == '\n' || is_delimiter(c, delimiter);
}

static char *skip_blanks(char *at, char delimiter) {
  while (*at == ' ' || (*at == '\t' && delimiter != '\t'))
    ++at;
  return at;
}

// NULL unless the quote that closes the one at `open` also ends the cell.
static char *closing_quote(char *open, char delimiter) {
  for (char *at = open + 1; *at && at - open <= MAX_QUOTED_LENGTH; ++at) {
    if (*at != *open) continue;
    if (at[1] != *open)
      return ends_cell(at[1], delimiter) || ends_cell(*skip_blanks(at + 1, delimiter), delimiter)
                 ? at
                 : NULL;
    ++at;
  }
  return NULL;
}

// Returns the character that ends the cell at `*cell`. Doubled quotes stay so: no cell that is
// acted on may hold one.
static char *find_cell_end(char **cell, char delimiter, csv_record *record) {
  char *at = *cell, *close = *at == '"' || *at == '\'' ? closing_quote(at, delimiter) : NULL;
  if (close) {
    *close = 0;
    for (char *inner = ++*cell; (inner = strchr(inner, '\n')); ++record->line_count)
      *inner = ' ';
    at = close + 1;
  } else if (*at == '"') {
    record->flaw = "a cell's quotes do not match";
  }
  while (!ends_cell(*at, delimiter))
    ++at;
  return at;
}

char *split_record(char *text, char delimiter, csv_record *record) {
  record->count = 0;
  record->line_count = 1;
  record->flaw = NULL;
  for (size_t column = 0;; ++column) {
    char *cell = skip_blanks(text, delimiter), *end = find_cell_end(&cell, delimiter, record);
    const char ending = *end;
    *end = 0;
    cell = trimmed(cell);
    if (column < MAX_CELLS) record->cells[column] = cell;
    if (*cell && column < MAX_CELLS) record->count = column + 1;
    if (*cell && column >= MAX_CELLS) record->flaw = "it has more than 256 cells";
    text = end + 1;
    if (!is_delimiter(ending, delimiter)) return ending ? text : NULL;
  }
}
