// For `tune` with a config: builds a set of just the instances that it would measure or predict.
#ifndef TUNE_CANDIDATE_SET_H
#define TUNE_CANDIDATE_SET_H

#include "gen/catalog/expansion.h"
#include "gen/set/compile.h"

typedef struct candidate_set_options {
  expansion_options expanding; // its first operand is the config
  compile_options compiling;
  const char *folder;
  size_t most_candidates; // for each problem
  // Without it the set is for this GPU. With it, for `expanding.archs` and this count, or 0.
  bool predicts;
  int64_t compute_units;
  bool needs_calibration; // refuses another GPU before anything is compiled
} candidate_set_options;

// Returns the open set, and appends the problems as that set reads them. NULL on failure.
kernel_set *build_candidate_set(const candidate_set_options *options, problem_list *problems,
                                failure *why);

#endif
