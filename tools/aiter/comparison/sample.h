// `tilesmith-aiter sample` and `look-up`: print some of AITER's best times as a sample file.
#ifndef AITER_SAMPLE_H
#define AITER_SAMPLE_H

#include "gen/base/failure.h"
#include "gen/base/lists.h"

// The words are a seed, and optionally the lines of each group.
bool draw_sample(const char *checkout, word_list words, failure *why);

// The word is a sample, whose problems it takes.
bool look_up_sample(const char *checkout, word_list words, failure *why);

#endif
