// The manifest's record of what made a set. docs/json.md has its members.
#ifndef TOOLS_CLI_MADE_FROM_H
#define TOOLS_CLI_MADE_FROM_H

#include "gen/catalog/expansion.h"

json_t *made_from(const expansion *expanded, const expansion_options *options);

// The record that the set in `folder` has, or NULL.
json_t *stored_made_from(const char *folder);

#endif
