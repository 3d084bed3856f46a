// The registry's rows to and from JSON, driven by their tables of fields.
// A plan and a manifest give a row in the same shape, so one reader checks both.
#ifndef GEN_ROWS_H
#define GEN_ROWS_H

#include <jansson.h>

#include "gen/base/failure.h"
#include "gen/base/intern.h"
#include "runtime/core/registry.h"

// A target and the file extension of its code objects.
typedef struct target {
  ts_target row;
  const char *object;
} target;

// Each zeroes its row first and keeps strings in the pool. Names are safe as file names and in C.
// Here and below, `set` is NULL or gives a user's operators.
bool read_instance(const ts_set *set, const json_t *entry, pool *strings, ts_instance *row,
                   failure *why);
bool read_target(const json_t *entry, pool *strings, target *row, failure *why);
bool read_definition(const json_t *entry, pool *strings, ts_definition *row, failure *why);

json_t *instance_json(const ts_set *set, const ts_instance *row);
json_t *target_json(const target *row);
json_t *definition_json(const ts_definition *row);

// C's designated initialisers, without the outer braces. The caller frees them.
char *instance_initialiser(const ts_set *set, const ts_instance *row);
char *target_initialiser(const ts_target *row);
char *definition_initialiser(const ts_definition *row);

#endif
