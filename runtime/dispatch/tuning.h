// One operator's tuned winners for one device, and when they replace the cost model's choice.
#ifndef TS_TUNING_H
#define TS_TUNING_H

#include "index.h"

// Strides and pointers count only through their alignment.
ts_tuning_key ts_tuning_key_of(const ts_operator *op, const void *problem);

typedef struct ts_tuning ts_tuning;

// Takes the set's rows for this architecture and CU count. NULL when out of memory. `machine` must
// outlive the result.
ts_tuning *ts_tuning_build(const ts_set *set, const ts_operator *op, const ts_machine *machine);
void ts_tuning_free(ts_tuning *tuning);
bool ts_tuning_is_empty(const ts_tuning *tuning);

// `choice` arrives as the cost model's. The nearest row that serves the problem replaces it if it
// has these sizes, or if the model thinks as well of it here as its `leeway` demands. Predicted
// rows count only where no measured one does so.
void ts_tuning_improve(const ts_tuning *tuning, const void *problem, ts_choice *choice);

#endif
