#include "gen/set/includes.h"

#include <stdbool.h>
#include <string.h>

#include "gen/base/memory.h"
#include "gen/base/text.h"

// Moves past the word and the blanks before it, if it is next.
static bool skip(const char **at, const char *word) {
  *at += strspn(*at, BLANKS);
  const bool found = !strncmp(*at, word, strlen(word));
  if (found) *at += strlen(word);
  return found;
}

json_t *direct_includes(const char *path, const char *text) {
  json_t *named = allocated(json_array());
  for (const char *at = text; at && (at = strchr(at, '#'));) {
    if (!skip(&at, "#") || !skip(&at, "include") || !skip(&at, "\"")) continue;
    skip(&at, "./");
    // A set's folders are one deep.
    const int folder = skip(&at, "../") ? 0 : (int)(basename(path) - path);
    json_array_append_new(named,
                          json_sprintf("%.*s%.*s", folder, path, (int)strcspn(at, "\"\n"), at));
  }
  return named;
}

static void reach(const json_t *named, const json_t *headers, json_t *reached) {
  for (size_t i = 0; i < json_array_size(named); ++i) {
    const char *header = json_string_value(json_array_get(named, i));
    if (json_object_get(reached, header)) continue;
    json_object_set_new(reached, header, json_true());
    reach(json_object_get(headers, header), headers, reached);
  }
}

json_t *all_includes(const char *path, const char *text, const json_t *headers) {
  json_t *named = direct_includes(path, text), *reached = allocated(json_object());
  reach(named, headers, reached);
  json_array_clear(named);
  json_t *known = (json_t *)headers; // Jansson has no iterator for a constant
  for (void *at = json_object_iter(known); at; at = json_object_iter_next(known, at))
    if (json_object_get(reached, json_object_iter_key(at)))
      json_array_append_new(named, json_string(json_object_iter_key(at)));
  json_decref(reached);
  return named;
}
