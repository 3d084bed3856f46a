// A sample of a launch's workgroups: how their work is spread, and which loads they share.
#ifndef TIMING_SURVEY_H
#define TIMING_SURVEY_H

#include "tools/sim/timing/sampler.h"
#include "tools/sim/timing/timing.h"

enum { MOST_PROBES = 96 };

typedef struct survey {
  uint64_t grid;
  // Each stands for an equal run of the grid.
  double work[MOST_PROBES];
  int count;
  double most_work;
  // For each instruction: the share of its loads that no neighbour on the XCD makes too.
  double *unshared;
} survey;

// Leaves the longest workgroup in `runner`, with its costs. `resident` fit on a CU. A failure has
// its report in `runner->group->fault`. Free the result either way.
bool survey_launch(survey *result, sampler *runner, const ts_timing_options *device, int resident);
void survey_free(survey *result);

// In units of the longest workgroup: all of them, and those of the CU that gets the most.
double survey_total(const survey *result);
double survey_busiest(const survey *result, int32_t compute_units);

#endif
