// Decode beside AITER's assembly kernels, for which no times are published: both sides are
// predicted.
#ifndef AITER_DECODE_H
#define AITER_DECODE_H

#include "gen/base/failure.h"
#include "gen/base/lists.h"

// Prints a Markdown table. Without sets it prints the problem lines, from which to build them.
bool compare_decode(const char *checkout, word_list sets, failure *why);

#endif
