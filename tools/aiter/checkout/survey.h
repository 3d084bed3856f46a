// `tilesmith-aiter load`: which code objects load, and which instructions the simulator lacks.
#ifndef AITER_SURVEY_H
#define AITER_SURVEY_H

#include "gen/base/failure.h"
#include "gen/base/lists.h"

// Takes the files whose path under hsa/ has one of the words, or all if there is none. Fails if
// one does not load.
bool survey_code_objects(const char *checkout, word_list words, failure *why);

// The same choice by words, for any text.
bool has_any_word(const char *text, word_list words);

#endif
