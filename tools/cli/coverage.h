// How well a set covers problems: by a specialised instance, the general one, or not at all.
#ifndef TOOLS_CLI_COVERAGE_H
#define TOOLS_CLI_COVERAGE_H

#include <stddef.h>
#include <stdio.h>

// Left out: the architecture lacks the type of a file's problem, and another chosen one has it.
typedef enum coverage { BY_SPECIALISED, BY_GENERAL, UNCOVERED, LEFT_OUT, COVERAGE_KINDS } coverage;

enum { COVERAGE_WIDTH = sizeof "specialised" - 1 };
extern const char *const coverage_names[COVERAGE_KINDS];

// Starts zeroed.
typedef struct coverage_tally {
  size_t counts[COVERAGE_KINDS];
  const char **lines; // each once: what the config lacks
  size_t line_count, line_capacity;
} coverage_tally;

void tally_config_line(coverage_tally *tally, const char *line);
// The lines for the config, and then the counts.
void print_tally(FILE *to, const coverage_tally *tally);
void tally_free(coverage_tally *tally);

#endif
