// Views of a catalog as the runtime sees it, and what --for keeps of it.
#ifndef GEN_NARROW_H
#define GEN_NARROW_H

#include "gen/catalog/catalog.h"
#include "gen/catalog/tuning_table.h"

// The catalog as a registry without code, with the targets that have instances.
ts_set catalog_registry(const catalog *all, const config *source);
void catalog_registry_free(ts_set *registry);

typedef struct narrowing_options {
  const tuning_table *tuning;
  bool skip_unserved;
} narrowing_options;

// Keeps, on each architecture: the instance that the runtime selects for each single problem; few
// more that come near the best at every count of a model's calls; and the general ones behind them.
// The tuning's winners for those problems are among them, for every CU count that it has.
// Reports each problem that is not served, and then fails unless they may be skipped.
bool narrow_to_problems(catalog *all, const config *source, const problem_list *problems,
                        narrowing_options options, failure *why);

#endif
