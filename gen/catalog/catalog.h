// The instances that a config yields: planned, with their general instances, each name once.
#ifndef GEN_CATALOG_H
#define GEN_CATALOG_H

#include "gen/catalog/open_keys.h"
#include "gen/catalog/source_cache.h"
#include "gen/catalog/workers.h"
#include "gen/config/config.h"

// A combination on one target. Its strings are in the config's pool. The plan itself is not kept:
// it is large, and `choices` gives it back.
typedef struct combination {
  const char *op, *arch;
  const char *choices; // a JSON object
  const char *where;   // "file:line" of its entry
} combination;

typedef struct instance {
  combination origin;
  ts_instance row;
  const char *general_choices, *general_name;
  cache_entry source, facts; // if it has been rendered and kept
} instance;

typedef struct rejection {
  combination origin;
  const char *reason;
} rejection;

typedef struct catalog {
  const ts_set *names; // its config's
  instance *instances; // sorted by architecture, then name
  size_t count, capacity;
  rejection *rejections; // in the config's order
  size_t rejection_count, rejection_capacity;
  source_cache *rendered; // or NULL
  bool renders_all;       // each while it is planned
} catalog;

// `wanted` has a flag for each of the config's targets, and `problems` fill its open keys.
// `render_all` says that every instance will be rendered, which is quicker while its plan is at
// hand. Free the result even after a failure.
bool catalog_build(catalog *result, const config *source, const bool *wanted,
                   const filling *problems, bool render_all, workers *team, failure *why);
void catalog_free(catalog *all);

// The instance's index, or `count` if there is none.
size_t catalog_find(const catalog *all, const char *arch, const char *name);

// Drops the instances whose flag is false.
void catalog_keep(catalog *all, const bool *kept);

// An object with the `source` that the instance's template gives, and its plan's `facts`.
json_t *render_instance(const catalog *all, const instance *item, lua_State *lua, failure *why);
// The same, and makes the next call cheap. No other thread may have the item.
json_t *render_and_keep(const catalog *all, instance *item, lua_State *lua, failure *why);

// "key=value ..." for messages. The caller frees it.
char *describe_choices(const combination *origin);

#endif
