// Whether two outputs of one problem are the same but for rounding. Fast enough for gigabytes.
#ifndef TUNE_AGREEMENT_H
#define TUNE_AGREEMENT_H

#include "gen/base/failure.h"
#include "runtime/include/tilesmith.h"

// What an output holds before it is written: a NaN in every float type.
enum { POISON_BYTE = 0xff };
// Outputs are compared in runs of this many elements, and have whole runs.
enum { RUN_ELEMENTS = 256 };

typedef struct expected_output {
  ts_type type;
  const char *elements;
  int64_t runs;
  float *sizes; // of each run's elements
} expected_output;

// False if no element is finite. It borrows `elements`.
bool expected_output_init(expected_output *expected, ts_type type, const char *elements,
                          size_t bytes);
void expected_output_free(expected_output *expected);

// An element may be off by `tolerance` times the sum of its own magnitude and its neighbours' root
// mean square. One that was left poisoned must be so in both.
bool output_agrees(const expected_output *expected, const char *found, double tolerance,
                   failure *why);

#endif
