// What `select` prints for one problem on one architecture.
#ifndef TOOLS_CLI_SELECT_OUTPUT_H
#define TOOLS_CLI_SELECT_OUTPUT_H

#include "gen/catalog/advice.h"
#include "gen/catalog/ranking.h"
#include "tools/cli/coverage.h"

typedef struct finding {
  const problem *item;
  const ts_context *context;
  ranking ranked;
  coverage covered;
  advice wanted; // only where it would improve the coverage
  bool forced;
  size_t runners_up; // the most to show
} finding;

const char *basis_name(ts_basis basis);

void print_finding_briefly(const finding *found);
void print_finding_in_full(const finding *found);
void print_finding_as_json(const finding *found);

#endif
