// A tuning table's rows as the runtime takes them.
#ifndef GEN_TUNING_H
#define GEN_TUNING_H

#include "gen/catalog/tuning_table.h"

// Gives a registry that has none the rows that it can use. The result has the table's row for each
// of them; the caller frees it, and `registry->winners`.
const tuning_row **attach_tuning(ts_set *registry, const tuning_table *table);

// Names on standard error each row for one of the registry's architectures that it cannot use,
// and each architecture whose largest device would use none.
void report_unusable_tuning(const ts_set *registry, const tuning_table *table);

// Says on standard error if the registry's winners on `arch` are all for other counts of CUs.
void note_unused_tuning(const ts_set *registry, const char *arch, int64_t compute_units);

// C's designated initialisers, without the outer braces. The caller frees them.
char *winner_initialiser(const ts_winner *row);

#endif
