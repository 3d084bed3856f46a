// Holds a run of rope against its definition, in double precision.
#ifndef ROPE_REFERENCE_H
#define ROPE_REFERENCE_H

#include "tools/ops/single_pass/trial.h"

// It also fails if an element changed that no token owns. The trial's plan is a rope_plan.
bool rope_matches_reference(const pass_trial *x, double *bound_used, failure *why);

#endif
