// The option --arch.
#ifndef GEN_ARCHS_H
#define GEN_ARCHS_H

#include "gen/base/failure.h"
#include "gen/base/lists.h"
#include "gen/config/rows.h"

// Sets a flag in `wanted` for each of `known` that the comma-separated words name, or for all if
// there are no words. `owner` says who knows them, as in "the set".
bool choose_archs(word_list words, const char *const *known, size_t count, const char *owner,
                  bool *wanted, failure *why);

// The one target that the word names, for a command without a config or a set.
bool find_target(const char *word, pool *strings, target *found, failure *why);

#endif
