// The steps of epilogues and the activations of gates, built in or defined by a config.
#ifndef TS_ACTIVATIONS_H
#define TS_ACTIVATIONS_H

#include "registry.h"
#include "tables.h"

// An activation in a checked problem. The strings are the table's or the set's.
typedef struct ts_gate {
  const char *name, *expr;
  int32_t step; // TS_STEP_END without one, and TS_STEP_DEFINED for a config's own
  float usual_limit;
} ts_gate;

// `key` is the argument that names it.
ts_status ts_find_gate(const ts_set *set, const char *key, const char *name, ts_gate *gate);
// Of a built-in one.
ts_gate ts_gate_of(int step);
bool ts_gate_takes_up(const ts_gate *gate);
// `limit` is the call's, which is 0 for the activation's own. `cuts_any` says that the operator
// cuts gate and up before every built-in activation.
ts_status ts_check_limit(const ts_gate *gate, float limit, bool cuts_any);

// Of an epilogue's built-in step; NULL for any other TS_STEP_...
const char *ts_step_name(int step);
// Their names for a message, with commas.
typedef struct ts_step_list {
  char text[256];
} ts_step_list;
ts_step_list ts_step_names(void);

#endif
