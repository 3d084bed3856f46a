// Attention in double precision, compared element by element with what a kernel wrote.
#ifndef VERIFY_ATTENTION_REFERENCE_H
#define VERIFY_ATTENTION_REFERENCE_H

#include "tools/ops/attention/trial.h"
#include "tools/reference/matrix_unit.h"

// The reference reads packed values and the caller's own mask and windows. It knows nothing of
// strides or pages, nor of what the runtime made of the arguments.
typedef struct attention_evidence {
  const attention_trial *trial;
  const void *o;     // packed, like the trial's values
  const float *lse;  // likewise, or NULL
  int64_t splits;    // the parts of the keys that ran
  uint64_t sampling; // one row in this many is computed; the others only must not be NaN, unless
                     // values are hard
  matrix_unit unit;
} attention_evidence;

// `bound_used` is the largest share of its error bound that an element needed.
bool attention_matches_reference(const attention_evidence *evidence, double *bound_used,
                                 failure *why);

#endif
