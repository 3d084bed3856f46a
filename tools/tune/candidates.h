// The pairs of instance and split that are measured or predicted for one problem.
#ifndef TUNE_CANDIDATES_H
#define TUNE_CANDIDATES_H

#include "gen/problem/problem.h"

enum { MOST_ROUNDS = 15 };

typedef struct candidate {
  const ts_instance *instance;
  ts_selection selection;
  bool own_split; // the one that the cost model gives this instance
  char *wrong;    // NULL, or how it failed its check
  bool dropped;   // too far behind to be timed further
  double samples[MOST_ROUNDS];
  int sample_count;
  double us;      // their median, or the prediction
  double host_us; // to enqueue one call
} candidate;

typedef struct candidates {
  candidate *items; // the cost model's own choice first
  size_t count, capacity;
  candidate judge; // the general instance, whose output the others must match
} candidates;

// Keeps the `most` that the cost model ranks highest, and none that it puts far behind.
// `context` must have no tuning.
bool choose_candidates(candidates *field, ts_context *context, const problem *item, size_t most,
                       failure *why);
bool check_has_judge(const candidates *field, failure *why);
void candidates_free(candidates *field);

#endif
