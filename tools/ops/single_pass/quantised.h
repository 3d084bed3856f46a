// Judges the quantised result of a single pass, and makes inputs that are hard to quantise.
//
// A scale must be one that its group's values can give. A code must be one that its value can give
// under the scale that was stored. For values without an error, that leaves one right answer.
#ifndef SINGLE_PASS_QUANTISED_H
#define SINGLE_PASS_QUANTISED_H

#include "tools/harness/operand.h"
#include "tools/ops/single_pass/evidence.h"
#include "tools/reference/quantiser.h"

// Of one row or several. Starts zeroed.
typedef struct quantised_verdict {
  enum { ALL_RIGHT, WRONG_SCALE, WRONG_CODE } finding; // the first
  int64_t row, column;
  double got, expected;
  magnitude_range largest;
} quantised_verdict;

// `values` has the row before it is rounded, at this stride.
quantised_verdict judge_quantised_row(const pass_evidence *evidence, int64_t row,
                                      const bounded *values, int64_t stride);
void join_quantised_verdicts(quantised_verdict *whole, const quantised_verdict *part);
// For the verdict of all rows, of which there are some.
bool quantised_result_is_right(const pass_evidence *evidence, const quantised_verdict *whole,
                               failure *why);

// A scale under which the largest code stands for a value from 1 to 4, and ties are exact.
double tie_unit(const ts_pass_problem *problem);
// Groups whose scales are that times different powers of two, with values halfway between two codes
// and zeros of both signs. Some groups are all zeros, and one value of the operand is the largest.
void fill_with_ties(const operand *item, const ts_pass_problem *problem, uint64_t seed,
                    bool ends_largest);

#endif
