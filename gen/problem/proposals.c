#include "gen/problem/proposals.h"

#include <string.h>

#include "gen/base/memory.h"

const int proposed_rows[PROPOSED_TILES] = {16, 64, 128};

void set_word(json_t *entry, const char *key, const char *word, const char *standard) {
  if (strcmp(word, standard) != 0) json_object_set_new(entry, key, json_string(word));
}

json_t *entry_with(const json_t *entry, const char *key, json_t *value) {
  json_t *longer = allocated(json_deep_copy(entry));
  json_object_set_new(longer, key, value);
  return longer;
}

void add_specialised(json_t *entries, json_t *entry, json_t *tiles) {
  json_t *const pipelines[] = {entry, entry_with(entry, "pipeline", json_string("producer"))};
  for (int p = 0; p < 2; ++p) {
    json_array_append_new(entries, pipelines[p]);
    for (size_t i = 0; i < json_array_size(tiles); ++i)
      json_array_append_new(
          entries, entry_with(pipelines[p], "tile", json_incref(json_array_get(tiles, i))));
  }
  json_decref(tiles);
}
