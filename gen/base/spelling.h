// Suggestions for misspelled words.
#ifndef GEN_SPELLING_H
#define GEN_SPELLING_H

#include <stddef.h>

// The candidate with the smallest edit distance to `word`, ignoring case; the first among equals.
// NULL only when there are no candidates.
const char *nearest_spelling(const char *word, const char *const *candidates, size_t count);

#endif
