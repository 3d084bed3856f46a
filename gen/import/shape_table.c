// Finds a table's header and walks its rows.
#include "gen/import/shape_table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "gen/base/text.h"
#include "gen/import/csv.h"
#include "gen/import/words.h"

enum { MAX_TITLE_LINES = 100, MAX_HEADER_LENGTH = 1 << 16, NAME_SIZE = 32, ABSENT = -1 };
enum { BEST_RANK = 8 };

// Without '_', '-' and spaces, except the first, which messages use.
static const char *const *const column_names[COLUMN_COUNT] = {
    [COLUMN_M] = WORDS("M"),
    [COLUMN_N] = WORDS("N"),
    [COLUMN_K] = WORDS("K"),
    [COLUMN_TOKENS] = WORDS("token", "tokens"),
    [COLUMN_HIDDEN] = WORDS("model_dim", "modeldim", "hidden"),
    [COLUMN_INTER] = WORDS("inter_dim", "interdim", "inter"),
    [COLUMN_EXPERTS] = WORDS("expert", "experts"),
    [COLUMN_TOPK] = WORDS("topk"),
    [COLUMN_BATCH] = WORDS("B", "batch", "batchcount"),
    [COLUMN_BIAS] = WORDS("bias"),
    [COLUMN_DTYPE] = WORDS("dtype", "indtype"),
    [COLUMN_OUT] = WORDS("outdtype", "out", "otype"),
    [COLUMN_SCALED] = WORDS("scaleAB"),
    [COLUMN_PACKED] = WORDS("bpreshuffle"),
    [COLUMN_INPUT_TYPE] = WORDS("q_dtype_a", "qdtypea"),
    [COLUMN_WEIGHT_TYPE] = WORDS("q_dtype_w", "qdtypew"),
    [COLUMN_QUANTISATION] = WORDS("q_type", "qtype"),
    [COLUMN_ACT] = WORDS("act_type", "acttype"),
    [COLUMN_GATED] = WORDS("use_g1u1", "useg1u1"),
    [COLUMN_WEIGHT_ON_INPUT] = WORDS("doweight_stage1", "doweightstage1"),
};

// What AITER's tuners add to a row. None of it changes the problem.
static const char *const *const result_columns =
    WORDS("", "gfx", "cunum", "libtype", "kernelid", "kernelname", "kernelname1", "kernelname2",
          "solidx", "splitk", "ksplit", "blockm", "run1stage", "us", "us1", "us2", "err1", "err2",
          "errratio", "tflops", "bw", "tag");

typedef struct header {
  int places[COLUMN_COUNT]; // of each column among the cells, or ABSENT
  size_t width;
  shape_row row; // with the names
} header;

static bool is_named(const char *cell, const char *const *names) {
  char bare[NAME_SIZE];
  size_t length = 0;
  for (; *cell && length < sizeof bare - 1; ++cell)
    if (!strchr("_- #", *cell)) bare[length++] = *cell;
  bare[length] = 0;
  return is_one_of(bare, names);
}

shape_column column_named(const char *cell) {
  shape_column column = 0;
  while (column < COLUMN_COUNT && !is_named(cell, column_names[column]))
    ++column;
  return column;
}

static int count_size_columns(const csv_record *record) {
  int count = 0;
  for (size_t i = 0; i < record->count; ++i)
    count +=
        !isdigit((unsigned char)*record->cells[i]) && column_named(record->cells[i]) < COLUMN_BATCH;
  return count;
}

typedef struct table_start {
  size_t offset, line_number;
  char delimiter;
  int rank; // 0 for no header
} table_start;

// A title may name M, N and K too. A header is likelier with a real delimiter, more so with a
// number below it, and most with all three sizes.
static void try_header(const char *text, table_start at, table_start *best) {
  const char *line = text + at.offset, *end = strchrnul(line, '\n');
  if (end - line > MAX_HEADER_LENGTH) return;
  for (const char *delimiter = ",;\t| "; *delimiter; ++delimiter) {
    char *copy = allocated(strndup(line, (size_t)(end - line)));
    csv_record record;
    split_record(copy, *delimiter, &record);
    const int sizes = count_size_columns(&record);
    free(copy);
    if (sizes < 2) continue;
    const bool above_number = isdigit((unsigned char)end[strspn(end, BLANKS "\n\"',;|:-")]);
    at.delimiter = *delimiter;
    at.rank = 1 + (*delimiter != ' ') + 2 * above_number + 4 * (sizes > 2);
    if (at.rank > best->rank) *best = at;
  }
}

static table_start find_header(const char *text) {
  table_start best = {0};
  const char *line = text;
  for (size_t number = 1; *line && number <= MAX_TITLE_LINES + 1; ++number) {
    try_header(text, (table_start){(size_t)(line - text), number, 0, 0}, &best);
    line = strchrnul(line, '\n');
    line += *line != 0;
    if (best.rank == BEST_RANK) break;
  }
  return best;
}

bool is_shape_table(const char *text) {
  return find_header(text).rank;
}

static bool read_header(reader *in, const csv_record *record, header *columns, failure *why) {
  if (record->flaw) return MALFORMED(why, "%s", record->flaw);
  *columns = (header){.width = record->count};
  for (shape_column column = 0; column < COLUMN_COUNT; ++column)
    columns->places[column] = ABSENT;
  for (size_t i = 0; i < record->count; ++i) {
    const char *name = record->cells[i];
    const shape_column column = column_named(name);
    if (is_named(name, WORDS("transA", "transB")))
      return MALFORMED(why,
                       "the column %s shows that these are a BLAS benchmark's results, which "
                       "are column-major; give its commands instead",
                       name);
    if (column == COLUMN_COUNT) {
      if (!is_named(name, result_columns)) note(in, "the column '%.40s' is ignored", name);
      continue;
    }
    if (columns->places[column] != ABSENT)
      return MALFORMED(why, "the header has the column %s twice", *column_names[column]);
    columns->places[column] = (int)i;
    columns->row.names[column] = *column_names[column];
  }
  const char *const *names = columns->row.names;
  const bool has_experts = names[COLUMN_EXPERTS] || names[COLUMN_TOPK] || names[COLUMN_INTER];
  const shape_column end = has_experts ? COLUMN_BATCH : COLUMN_TOKENS;
  for (shape_column column = has_experts ? COLUMN_TOKENS : COLUMN_M; column < end; ++column)
    if (!names[column])
      return MALFORMED(why, "the header lacks the column %s", *column_names[column]);
  return true;
}

static bool row_line(reader *in, const csv_record *record, const header *columns, buffer *line,
                     failure *why) {
  if (record->flaw) return MALFORMED(why, "%s", record->flaw);
  if (record->count > columns->width)
    return MALFORMED(why, "the row has %zu cells, but the header %zu", record->count,
                     columns->width);
  shape_row row = columns->row;
  for (shape_column column = 0; column < COLUMN_COUNT; ++column) {
    const int place = columns->places[column];
    if (place == ABSENT) continue;
    if ((size_t)place >= record->count || !*record->cells[place])
      return MALFORMED(why, "the row has no value for %s", row.names[column]);
    row.cells[column] = record->cells[place];
  }
  return shape_row_line(in, &row, line, why);
}

// Such as #N/A, #REF! and #NAME?, or the #### of a narrow column.
static bool is_spreadsheet_error(const char *cell) {
  const char *end = cell + strspn(cell, "#/0ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  return !*end || (strchr("!?", *end) && !end[1]);
}

// A comment or a total. Either may look like a row, so it gets a note.
static bool is_aside(reader *in, const csv_record *record, size_t number) {
  const char *first = record->count > 1 ? record->cells[0] : "";
  const bool is_comment = *first == '#' && (!first[1] || !is_spreadsheet_error(first));
  const bool is_total = is_one_of(first, WORDS("total", "totals", "sum", "mean", "average"));
  if (is_comment || is_total)
    note(in, "line %zu is a %s, and no shape", number, is_comment ? "comment" : "total");
  return is_comment || is_total;
}

// An empty row, a short comment, or a rule or fence of Markdown.
static bool says_nothing(const csv_record *record) {
  if (record->count == 1 && *record->cells[0] == '#') return true;
  for (size_t i = 0; i < record->count; ++i)
    if (record->cells[i][strspn(record->cells[i], "-=:`")]) return false;
  return true;
}

static void read_row(reader *in, const csv_record *record, const header *columns, size_t number) {
  buffer line = {0};
  failure cause;
  if (row_line(in, record, columns, &line, &cause))
    add_row(in, number, line.data);
  else
    reject_row(in, number, &cause);
  buffer_free(&line);
}

bool read_shape_table(reader *in, char *text, failure *why) {
  const table_start start = find_header(text);
  header columns = {0};
  csv_record record;
  text += start.offset;
  for (size_t number = start.line_number; text; number += record.line_count) {
    text = split_record(text, start.delimiter, &record);
    const bool is_first = number == start.line_number;
    if (!is_first && (says_nothing(&record) || is_aside(in, &record, number))) continue;
    // Joined tables have further headers.
    if (!is_first && count_size_columns(&record) < 3)
      read_row(in, &record, &columns, number);
    else if (!read_header(in, &record, &columns, why))
      return fail_within(why, "%s:%zu", in->path, number);
    if (!has_room(in, why)) return false;
  }
  if (!in->rows) note(in, "the table has a header but no rows");
  return true;
}
