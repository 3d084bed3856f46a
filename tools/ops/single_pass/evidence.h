// What a single pass was given and what it left, for the reference to judge.
#ifndef SINGLE_PASS_EVIDENCE_H
#define SINGLE_PASS_EVIDENCE_H

#include "gen/problem/single_pass.h"

// Packed, in the order of the schema's tensors. An update has both.
typedef struct pass_evidence {
  const pass_plan *plan;
  const void *before[TS_MAX_TENSORS], *after[TS_MAX_TENSORS];
} pass_evidence;

// Whether its one step gives the result another tensor's values, which leaves nothing to rounding.
bool pass_only_copies(const ts_schema *schema);

#endif
