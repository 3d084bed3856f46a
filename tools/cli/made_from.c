// A set is the same from any folder, so files are recorded by their names and not by their paths.
#include "tools/cli/made_from.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/json_line.h"
#include "gen/config/lua_json.h"
#include "gen/set/manifest.h"

static json_t *name_of(const char *path) {
  const char *slash = strrchr(path, '/');
  return json_text(slash ? slash + 1 : path);
}

static json_t *without_folders(const json_t *files) {
  json_t *named = allocated(json_array()), *file;
  size_t i;
  json_array_foreach(files, i, file) {
    json_array_append_new(named, json_pack("{sosO*}", "name", name_of(text_member(file, "path")),
                                           "cksum", json_object_get(file, "cksum")));
  }
  return named;
}

static json_t *words_as_json(word_list words) {
  json_t *list = words.count ? json_array() : NULL;
  for (size_t i = 0; i < words.count; ++i)
    json_array_append_new(list, json_text(words.items[i]));
  return list;
}

static json_t *if_given(int64_t number) {
  return number ? json_integer(number) : NULL;
}

static json_t *options_as_json(const expansion_options *options) {
  const deployment *d = &options->inputs.deployed;
  json_t *given =
      json_pack("{so*so*so*so*so*so*so*ss*ss*ss*ss*so*}", "arch", words_as_json(options->archs),
                "only", words_as_json(options->globs), "tp", if_given(d->tp), "ep", if_given(d->ep),
                "max-tokens", if_given(d->max_tokens), "context", if_given(d->context), "page",
                if_given(d->page), "dtype", d->dtype, "scale", d->scale, "weights", d->weights,
                "kv", d->kv, "as", d->family ? name_of(d->family) : NULL);
  if (options->part.count)
    json_object_set_new(
        given, "shard",
        json_sprintf("%" PRId64 "/%" PRId64, options->part.index, options->part.count));
  if (options->templates) json_object_set_new(given, "templates", json_true());
  if (d->packed) json_object_set_new(given, "packed", json_true());
  if (options->inputs.skip_unserved) json_object_set_new(given, "skip-unserved", json_true());
  return given;
}

json_t *made_from(const expansion *expanded, const expansion_options *options) {
  json_t *files = allocated(json_array()), *path;
  size_t i;
  json_array_foreach(expanded->source.files, i, path) {
    json_array_append_new(files, file_record(json_string_value(path), NULL));
  }
  json_t *record =
      json_pack("{sososo}", "config", without_folders(files), "inputs",
                without_folders(expanded->input_files), "options", options_as_json(options));
  json_decref(files);
  return allocated(record);
}

json_t *stored_made_from(const char *folder) {
  char *path = new_string("%s/" MANIFEST_FILE, folder);
  json_t *manifest = json_load_file(path, 0, NULL);
  json_t *record = json_object_get(manifest, "made_from");
  record = json_is_object(record) ? json_incref(record) : NULL;
  json_decref(manifest);
  free(path);
  return record;
}
