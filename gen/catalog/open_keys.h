// What a config's open keys are filled from: the distinct needs of some problems.
#ifndef GEN_OPEN_KEYS_H
#define GEN_OPEN_KEYS_H

#include "gen/catalog/tuning_table.h"
#include "gen/config/config.h"

typedef struct filling {
  json_t *needs; // an array for each "OPERATOR ARCH"
  json_t *names; // the only filled instances that are wanted, or NULL for all
} filling;

// The problems count on each target whose flag is set, and a table's rows on their own. Without
// problems, only the table's winners are wanted. Free the result even after a failure.
bool filling_collect(filling *result, const config *source, const bool *wanted,
                     const problem_list *problems, const tuning_table *table, failure *why);
void filling_free(filling *self);

// NULL if there are none.
json_t *filling_needs(const filling *self, const char *op, const char *arch);

#endif
