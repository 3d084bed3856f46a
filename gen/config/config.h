// A config that has been run and checked, and the combinations that it multiplies out to.
#ifndef GEN_CONFIG_H
#define GEN_CONFIG_H

#include <jansson.h>

#include "gen/config/assets.h"
#include "gen/config/rows.h"
#include "gen/config/sandbox.h"

typedef struct config {
  assets sources;
  pool *strings;
  target *targets; // all that the generator knows
  size_t target_count;
  ts_set names;    // only its definitions and its own operators
  json_t *checked; // see check.config in gen/lua/host/check.lua
  json_t *files;   // the paths of the config, all that it included, and the tuning tables
  size_t combination_count;
} config;

// `templates` is NULL or an overlay for assets_load. Free the result even after a failure.
bool config_read(config *result, const char *name_or_path, const char *templates,
                 sandbox_limits limits, failure *why);
void config_free(config *source);

// NULL for an unknown architecture.
const target *config_target(const config *source, const char *arch);

// Combinations are numbered across all entries. An entry has the members `operator`, `where`,
// `first` and `count`.
const json_t *config_entry_of(const config *source, size_t combination);
// A new object of that combination's keys and values.
json_t *config_choices(const config *source, size_t combination);

#endif
