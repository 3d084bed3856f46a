// `tilesmith-aiter compare`: our predicted time beside each line of a sample.
#ifndef AITER_COMPARE_H
#define AITER_COMPARE_H

#include "gen/base/failure.h"
#include "gen/base/lists.h"

// Each of the built sets takes the lines of its architectures.
bool compare_with_sample(const char *path, word_list sets, failure *why);

#endif
