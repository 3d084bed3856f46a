// Evaluates the `reference` of a single-pass operator's description, and holds results against it.
//
// Each step is `[CHOICE=WORD:] NAME = EXPRESSION`, or `... = mean(EXPRESSION)` over a row. An
// absent input is 0. A step that names an output is checked, and later steps see what was stored.
// Of a quantised result they see the value before it was rounded.
#ifndef SINGLE_PASS_REFERENCE_H
#define SINGLE_PASS_REFERENCE_H

#include "gen/problem/single_pass.h"

// Packed, in the order of the schema's tensors. An update has both.
typedef struct pass_evidence {
  const pass_plan *plan;
  const void *before[TS_MAX_TENSORS], *after[TS_MAX_TENSORS];
} pass_evidence;

// Whether its one step gives the result another tensor's values, which leaves nothing to rounding.
bool pass_only_copies(const ts_schema *schema);

bool pass_matches_reference(const pass_evidence *evidence, double *bound_used, failure *why);

#endif
