// What differs between two generated sets.
#ifndef TOOLS_CLI_SET_CHANGES_H
#define TOOLS_CLI_SET_CHANGES_H

#include "gen/set/kernel_set.h"

typedef struct compared_set {
  const char *path;
  kernel_set *files;
} compared_set;

// A new array of objects with `change` (added, removed or changed), `kind` (target, definition,
// file, tuning or instance), `name`, `arch` where it has one, and for changed ones `details`.
// `archs` ends with NULL.
json_t *list_set_changes(compared_set old, compared_set new, const char *const *archs);

#endif
