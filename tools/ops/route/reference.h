// Holds a run of route against its definition, in double precision.
#ifndef ROUTE_REFERENCE_H
#define ROUTE_REFERENCE_H

#include "tools/ops/single_pass/trial.h"

enum { ROUTE_LOGITS, ROUTE_BIAS, ROUTE_IDS, ROUTE_WEIGHTS, ROUTE_TENSORS };

// Of two experts or groups that f32 cannot tell apart, either may be chosen, unless they tie. The
// trial's plan is a route_plan.
bool route_matches_reference(const pass_trial *x, double *bound_used, failure *why);

#endif
