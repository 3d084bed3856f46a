// The problems that two sets serve differently.
#ifndef TOOLS_CLI_PROBLEM_MOVES_H
#define TOOLS_CLI_PROBLEM_MOVES_H

#include <jansson.h>

#include "tools/cli/speed_changes.h"

typedef struct move_query {
  const ts_set *old, *new;
  const ts_set *names; // what the problems were read with
  const char *arch;    // either set may lack it
  int64_t compute_units;
  const speed_query *speed; // NULL if nothing is predicted
  bool must_predict;        // list a problem that cannot be, even if it seems to be as before
} move_query;

// `changes` holds what list_set_changes found, and gains an object of the `kind` problem for each
// that is lost, gained, moved, or changed along with its instance or in its predicted time. Counts
// the others in `unmoved`.
bool add_problem_moves(const move_query *asked, const problem_list *problems, json_t *changes,
                       size_t *unmoved, failure *why);

#endif
