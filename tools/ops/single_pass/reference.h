// Evaluates the `reference` of a single-pass operator's description, and holds results against it.
//
// Each step is `[CHOICE=WORD:] NAME = EXPRESSION`, or `... = mean(EXPRESSION)` over a row. An
// absent input is 0. A step that names an output is checked, and later steps see what was stored.
// Of a quantised result they see the value before it was rounded.
#ifndef SINGLE_PASS_REFERENCE_H
#define SINGLE_PASS_REFERENCE_H

#include "tools/ops/single_pass/evidence.h"

bool pass_matches_reference(const pass_evidence *evidence, double *bound_used, failure *why);

#endif
