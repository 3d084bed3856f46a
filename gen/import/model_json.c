#include "gen/import/model_json.h"

#include <string.h>

#include "gen/import/reader.h"
#include "gen/import/words.h"

// Python writes these bare, which JSON forbids. In quotes they harm only a key that is read.
static void quote_non_finite(const char *text, buffer *quoted) {
  bool in_string = false;
  const char *copied = text;
  for (const char *at = text; *at; ++at) {
    if (in_string && *at == '\\' && at[1]) {
      ++at;
    } else if (*at == '"') {
      in_string = !in_string;
    } else if (!in_string) {
      for (const char *const *word = WORDS("Infinity", "-Infinity", "NaN"); *word; ++word) {
        if (*at != **word || strncmp(at, *word, strlen(*word)) != 0) continue;
        buffer_printf(quoted, "%.*s\"%s\"", (int)(at - copied), copied, *word);
        copied = at + strlen(*word);
        at = copied - 1;
        break;
      }
    }
  }
  buffer_printf(quoted, "%s", copied);
}

// A Lua table would lose an object's order and its nulls, and both have a meaning here.
static json_t *with_order_and_nulls(json_t *value) {
  if (json_is_null(value)) return json_object();
  if (!json_is_object(value) && !json_is_array(value)) return json_incref(value);
  json_t *list = allocated(json_array()), *inner;
  const char *key;
  json_object_foreach(value, key, inner) {
    json_array_append_new(list, json_string(key));
    json_array_append_new(list, with_order_and_nulls(inner));
  }
  for (size_t i = 0; i < json_array_size(value); ++i)
    json_array_append_new(list, with_order_and_nulls(json_array_get(value, i)));
  return allocated(json_pack("{so}", json_is_object(value) ? "members" : "items", list));
}

json_t *model_json(const char *path, const char *text, failure *why) {
  buffer quoted = {0};
  json_error_t error;
  quote_non_finite(text, &quoted);
  json_t *value = json_loads(quoted.data, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &error);
  json_t *file = NULL;
  if (!value)
    MALFORMED(why, "%s:%d: bad JSON: %s", path, error.line, error.text);
  else if (!json_is_object(value))
    MALFORMED(why, "%s holds a list, not a JSON object", path);
  else
    file = allocated(json_pack("{ssso}", "text", text, "value", with_order_and_nulls(value)));
  json_decref(value);
  buffer_free(&quoted);
  return file;
}
