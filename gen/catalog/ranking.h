// What the runtime's selection makes of one problem, instance by instance.
#ifndef GEN_RANKING_H
#define GEN_RANKING_H

#include "gen/problem/problem.h"

// The instances that refuse a problem for one reason.
typedef struct refusal_group {
  char *reason;
  size_t count;
  const char *example;
} refusal_group;

typedef struct candidate {
  ts_selection selection;
  bool general;
} candidate;

typedef struct ranking {
  ts_status status;
  char *message;         // why not, unless the status is TS_OK
  candidate *candidates; // if it is: the selected instance, then the others, cheapest first
  size_t candidate_count;
  refusal_group *refusals; // the largest group first
  size_t refusal_count;
} ranking;

// `context` is open on `set`. `forced` is NULL or an instance's name.
ranking rank_instances(const ts_set *set, ts_context *context, const problem *item,
                       const char *forced);
void ranking_free(ranking *result);

#endif
