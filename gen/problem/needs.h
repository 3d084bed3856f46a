// A need is an object of the config keys that an instance must have to serve a problem. It leaves
// out those at their defaults. Open keys are filled from needs, and `select` advises from them.
#ifndef GEN_NEEDS_H
#define GEN_NEEDS_H

#include <jansson.h>

// The rows of the tiles that advice tries.
enum { PROPOSED_TILES = 3 };
extern const int proposed_rows[PROPOSED_TILES];

// Unless the word is the standard one.
void set_word(json_t *need, const char *key, const char *word, const char *standard);
// A copy with one more key. Takes over `value`.
json_t *need_with(const json_t *need, const char *key, json_t *value);

#endif
