#include "tools/aiter/comparison/sample_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/import/words.h"
#include "tools/predict/predictor.h"

static const char *const *const needed = WORDS("arch", "compute_units", "group", "problem", "us");

// A comment, a total, Markdown's rule or fence, or the heading of a second sample.
static bool is_aside(const table_row *row) {
  const char *first = cell_text(row, row->table->cells[0]);
  return (*first && strchr("#`-:", *first)) ||
         is_one_of(first, WORDS("total", "mean", "average")) ||
         is_one_of(cell_text(row, "arch"), WORDS("arch"));
}

static bool read_line(table_row *row, sample_line *line, problem_list *problems) {
  for (const char *const *column = needed; *column; ++column)
    if (!*cell_text(row, *column)) return refuse_row(row, "it has no %s", *column);
  failure cause;
  const int64_t compute_units = cell_whole(row, "compute_units", 1, 1024);
  *line = (sample_line){find_device_model(cell_text(row, "arch"), compute_units, &cause),
                        cell_text(row, "group"),
                        cell_text(row, "problem"),
                        cell_real(row, "us"),
                        cell_text(row, "source"),
                        cell_text(row, "winner"),
                        cell_real(row, "winner_predicted_us")};
  if (!line->card) refuse_row(row, "%s", cause.message);
  if (line->us <= 0 || line->predicted_us < 0) refuse_row(row, "a time must be above 0");
  char *origin = new_string("%s:%zu", row->table->path, row->table->lines[row->index + 1]);
  const bool read =
      !row->flawed && problem_list_add_from(problems, line->problem, origin, NULL, row->why);
  free(origin);
  return read;
}

bool sample_read(sample *into, const char *path, failure *why) {
  *into = (sample){0};
  if (!table_read(&into->file, path, 0, "compute_units", why)) return false;
  if (!into->file.columns)
    return fail_with(why, EXIT_BAD_INPUT, "%s has no heading with compute_units", path);
  for (const char *const *column = needed; *column; ++column)
    if (!table_has(&into->file, *column))
      return fail_with(why, EXIT_BAD_INPUT, "%s has no column %s", path, *column);
  into->lines = allocate_zeroed(into->file.rows + 1, sizeof *into->lines);
  for (size_t i = 0; i < into->file.rows; ++i) {
    table_row row = {&into->file, i, .why = why};
    if (!is_aside(&row) && !read_line(&row, &into->lines[into->count++], &into->problems))
      return false;
  }
  return into->count || fail_with(why, EXIT_BAD_INPUT, "%s has no line under its heading", path);
}

void sample_free(sample *from) {
  table_free(&from->file);
  free(from->lines);
  problem_list_free(&from->problems);
}

void print_sample_heading(void) {
  puts("arch,compute_units,group,problem,us,source,winner,winner_predicted_us");
}

void print_sample_line(const sample_line *line) {
  printf("%s,%d,%s,%s,%.1f,%s,%s,", line->card->arch, line->card->compute_units, line->group,
         line->problem, line->us, line->source, line->winner);
  if (line->predicted_us > 0) printf("%.1f", line->predicted_us);
  putchar('\n');
}
