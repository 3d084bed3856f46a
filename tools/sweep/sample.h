// A seeded sample of instances that covers their option values.
//
// A value is one setting of one key of one operator. Leaving the key at its default is one too.
#ifndef SWEEP_SAMPLE_H
#define SWEEP_SAMPLE_H

#include <stdint.h>

#include "gen/catalog/catalog.h"

// How far a sample reaches, either on any architecture or on each that has the value.
typedef struct coverage {
  size_t values, covered;
  size_t enough;     // the sample size that covers them all
  char lacking[160]; // one that is not covered, or empty
} coverage;

typedef struct sample_reach {
  size_t size;
  coverage anywhere, everywhere;
} sample_reach;

// Sets a flag in `kept` for `size` instances, or with 0 for as many as cover `everywhere`. Under
// one seed, a larger sample contains a smaller one.
sample_reach draw_sample(const catalog *all, size_t size, uint64_t seed, bool *kept);

#endif
