// Users' single-pass operators, which this program was built without, from their descriptions.
#ifndef GEN_OWN_OPERATORS_H
#define GEN_OWN_OPERATORS_H

#include <jansson.h>

#include "gen/base/failure.h"
#include "gen/base/intern.h"
#include "runtime/core/operator.h"

// `descriptions` is NULL or an array, as gen/lua/schema/data.lua makes them. Gives `set` its
// `own_operators`, which must be freed even after a failure.
bool read_own_operators(const json_t *descriptions, pool *strings, ts_set *set, failure *why);
void free_own_operators(ts_set *set);

#endif
