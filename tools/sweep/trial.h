// Compiles, inspects and verifies one instance, as a job of run_isolated.
#ifndef SWEEP_TRIAL_H
#define SWEEP_TRIAL_H

#include "tools/sweep/toolchain.h"

// The member of a result whose device had too little free memory.
#define LACKED_MEMORY "lacked_memory"

typedef struct trial {
  const toolchain *at;
  size_t instance;       // in the set's registry
  const char *ending;    // of its code object
  uint64_t build;        // fingerprint of all that goes into the code object
  uint64_t key;          // and of all that goes into the result
  const json_t *earlier; // its last result, or NULL
} trial;

// Notes the members of the instance's result as it learns them: `stage` before each stage, and
// `result` last.
void run_trial(const swept_set *set, const trial *which);

#endif
