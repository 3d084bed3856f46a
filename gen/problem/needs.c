#include "gen/problem/needs.h"

#include <string.h>

#include "gen/base/memory.h"

const int proposed_rows[PROPOSED_TILES] = {16, 64, 128};

void set_word(json_t *need, const char *key, const char *word, const char *standard) {
  if (strcmp(word, standard) != 0) json_object_set_new(need, key, json_string(word));
}

json_t *need_with(const json_t *need, const char *key, json_t *value) {
  json_t *longer = allocated(json_deep_copy(need));
  json_object_set_new(longer, key, value);
  return longer;
}
