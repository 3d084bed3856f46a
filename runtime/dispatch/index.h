// One operator's instances for one architecture, arranged so that selection looks at few of them.
#ifndef TS_INDEX_H
#define TS_INDEX_H

#include "operator.h"

typedef struct ts_choice {
  const ts_instance *instance;
  ts_estimate estimate;
  ts_basis basis;
  double row_us; // if the tuning table has these sizes
} ts_choice;

typedef struct ts_index ts_index;

// NULL when out of memory. `machine` must outlive the index.
ts_index *ts_index_build(const ts_set *set, const ts_operator *op, const ts_machine *machine);
void ts_index_free(ts_index *index);

// Whether the problem's instance must not follow its batch, nor so a tuning table.
bool ts_is_invariant(const ts_operator *op, const void *problem);
// The instance with the lowest cost. Among equals, a specialised one, one with the sequencer
// `spread`, then the earlier.
ts_status ts_index_cheapest(const ts_index *index, const void *problem, ts_choice *choice);
// For a problem that got a general instance without naming it.
void ts_index_why_general(const ts_index *index, const void *problem, char *message, size_t size);
// `split` is a suggestion, as to the operator's `cost`.
ts_status ts_index_named(const ts_index *index, const void *problem, const char *name,
                         int64_t split, ts_choice *choice);

#endif
