// What the user asked of a sweep.
#ifndef SWEEP_SETTINGS_H
#define SWEEP_SETTINGS_H

#include "gen/catalog/expansion.h"

enum { NO_BUDGET = -1, DEFAULT_RANDOM_SHAPES = 2, DEFAULT_TIMEOUT = 600 };

typedef struct sweep_settings {
  const char *config, *output;
  expansion_options narrowing; // its `part` applies after the sample
  const char *sample;          // as typed, or NULL
  size_t sample_size;          // 0 for `cover`
  int64_t seed, random_shapes, timeout;
  int64_t max_vgpr, max_scratch, max_lds;
  word_list compilers;
  const char *launcher;
  bool gpu, simulate, strict;
} sweep_settings;

#endif
