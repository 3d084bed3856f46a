// `tilesmith-aiter calibrate`: fits each card's constants to AITER's published times, and reports
// the errors on kernels and on families that a fit has not seen.
#ifndef AITER_CALIBRATE_H
#define AITER_CALIBRATE_H

#include "gen/base/failure.h"
#include "gen/base/lists.h"

// A word names a checkout of Tilesmith, whose constants and plot it rewrites.
bool calibrate(const char *checkout, word_list words, failure *why);

#endif
