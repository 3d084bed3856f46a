// For writing the config entries that might serve a problem. Only the planner can tell which work.
#ifndef GEN_PROPOSALS_H
#define GEN_PROPOSALS_H

#include <jansson.h>

enum { PROPOSED_TILES = 3 };
extern const int proposed_rows[PROPOSED_TILES];

// Unless the word is the standard one.
void set_word(json_t *entry, const char *key, const char *word, const char *standard);
// A copy with one more key. Takes over `value`.
json_t *entry_with(const json_t *entry, const char *key, json_t *value);
// Adds the entry with the planner's own tile and with each of `tiles`, under the default pipeline
// and under `producer`. Takes over both.
void add_specialised(json_t *entries, json_t *entry, json_t *tiles);

#endif
