// The line that a config lacks for a problem: proposed, planned, and put to the runtime's
// selection.
#ifndef GEN_ADVICE_H
#define GEN_ADVICE_H

#include "gen/problem/problem.h"

typedef struct adviser adviser;

// `set` gives the defined names, and must outlive the adviser.
adviser *adviser_new(const ts_set *set);
void adviser_free(adviser *self);

typedef struct advice {
  const char *line; // lives as long as the adviser; NULL if no entry would serve the problem
  bool general;     // no specialised instance that we tried is selected for it
} advice;

// `context` is open on the set, and gives the architecture and the device's size.
advice advise(adviser *self, const ts_context *context, const problem *item);

#endif
