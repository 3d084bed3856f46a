// What `select` prints for one role of a model: all of its token counts in one row.
#ifndef TOOLS_CLI_ROLE_ROW_H
#define TOOLS_CLI_ROLE_ROW_H

#include <jansson.h>

#include "gen/base/memory.h"
#include "tools/cli/select_output.h"

// Starts zeroed.
typedef struct role_row {
  const char *role, *arch;
  int64_t last_count;
  coverage worst;
  json_t *instances; // an object with their names as keys
  const char *first_instance, *last_instance;
  buffer shortfall; // the lines about a problem that is covered worst
} role_row;

// Prints the row so far if `item` has another role. Call it before the two below.
void role_row_begin(role_row *row, const problem *item, const char *arch);
// `name` must outlive the row.
void role_row_add_instance(role_row *row, const char *name, int64_t count);
void role_row_add_finding(role_row *row, const finding *found);
// Prints the row, if there is one, and zeroes it.
void role_row_end(role_row *row);

#endif
