#include "tools/cli/coverage.h"

#include <stdlib.h>
#include <string.h>

#include "gen/base/memory.h"

const char *const coverage_names[COVERAGE_KINDS] = {"specialised", "general", "none", "skipped"};

void tally_config_line(coverage_tally *tally, const char *line) {
  for (size_t i = 0; i < tally->line_count; ++i)
    if (strcmp(tally->lines[i], line) == 0) return;
  tally->lines = (const char **)with_room((void *)tally->lines, &tally->line_capacity,
                                          tally->line_count + 1, sizeof *tally->lines);
  tally->lines[tally->line_count++] = line;
}

void print_tally(FILE *to, const coverage_tally *tally) {
  if (tally->line_count)
    (void)fputs("\nGenerate the set for these problems too, from `full` or a config that has:\n",
                to);
  for (size_t i = 0; i < tally->line_count; ++i)
    (void)fprintf(to, "  %s\n", tally->lines[i]);
  (void)fprintf(to, "%s%zu specialised, %zu general, %zu not served", tally->line_count ? "\n" : "",
                tally->counts[BY_SPECIALISED], tally->counts[BY_GENERAL], tally->counts[UNCOVERED]);
  if (tally->counts[LEFT_OUT]) (void)fprintf(to, ", %zu skipped", tally->counts[LEFT_OUT]);
  (void)fputc('\n', to);
}

void tally_free(coverage_tally *tally) {
  free((void *)tally->lines);
}
