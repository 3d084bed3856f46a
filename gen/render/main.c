// The build's first stage: the program links the runtime, whose operators' parts are rendered from
// their descriptions. Runs in the repository's root.
//
//   render sources FOLDER   the runtime's rendered files
//   render checkout ROOT    the Python module's descriptions, and the docs' tables of keys
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gen/base/files.h"
#include "gen/config/lua_json.h"
#include "gen/config/script.h"

// This stage carries no files, and reads them all from the checkout.
const embedded_file embedded_files[1];
const size_t embedded_file_count = 0;

// Takes over `path`. An unchanged file keeps its date, so that nothing is compiled again.
static bool write_file(char *path, const char *text, failure *why) {
  buffer old = {0};
  bool ok = read_file_at(AT_FDCWD, path, SIZE_MAX, &old) && !strcmp(old.data, text);
  if (!ok) {
    const int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    ok = (file >= 0 && write_fully(file, text, strlen(text)) && !close(file)) ||
         fail_with(why, EXIT_BAD_INPUT, "cannot write %s: %s", path, strerror(errno));
  }
  buffer_free(&old);
  free(path);
  return ok;
}

static bool write_source(const char *folder, const json_t *file, failure *why) {
  return write_file(new_string("%s/%s", folder, text_member(file, "path")),
                    text_member(file, "text"), why);
}

static bool write_keys(const char *root, const json_t *op, failure *why) {
  static const char opening[] = "<!-- keys -->\n", closing[] = "<!-- end of keys -->";
  char *path = new_string("%s/docs/%s.md", root, text_member(op, "name"));
  buffer old = {0}, page = {0};
  const char *first = read_file_at(AT_FDCWD, path, SIZE_MAX, &old) ? strstr(old.data, opening) : 0;
  const char *rest = first ? strstr(first, closing) : NULL;
  if (rest)
    buffer_printf(&page, "%.*s%s%s%s", (int)(first - old.data), old.data, opening,
                  text_member(op, "keys"), rest);
  const bool ok =
      rest ? write_file(new_string("%s", path), page.data, why)
           : fail_with(why, EXIT_BAD_INPUT, "%s needs the lines %s%s", path, opening, closing);
  buffer_free(&old);
  buffer_free(&page);
  free(path);
  return ok;
}

static bool write_checkout(const char *root, const json_t *op, failure *why) {
  // Sorted, and with one member a line, for short diffs.
  char *sorted = allocated(canonical_json(json_object_get(op, "data")));
  json_t *data = allocated(json_loads(sorted, 0, NULL)), *part;
  const char *key, *separator = "{";
  buffer text = {0};
  json_object_foreach(data, key, part) {
    const bool is_list = json_is_array(part);
    buffer_printf(&text, "%s\n  \"%s\": %s", separator, key, is_list ? "[" : "");
    for (size_t i = 0; i < (is_list ? json_array_size(part) : 1); ++i) {
      char *item = allocated(canonical_json(is_list ? json_array_get(part, i) : part));
      buffer_printf(&text, "%s%s%s", i ? "," : "", is_list ? "\n    " : "", item);
      free(item);
    }
    buffer_printf(&text, "%s", is_list ? "\n  ]" : "");
    separator = ",";
  }
  buffer_printf(&text, "\n}\n");
  json_decref(data);
  free(sorted);
  const bool ok = write_file(
      new_string("%s/runtime/python/tilesmith/_runtime/%s.json", root, text_member(op, "name")),
      text.data, why);
  buffer_free(&text);
  return ok && (!json_object_get(op, "keys") || write_keys(root, op, why));
}

int main(int count, char **words) {
  failure why;
  assets sources;
  const bool for_build = count == 3 && !strcmp(words[1], "sources");
  if (!for_build && (count != 3 || strcmp(words[1], "checkout") != 0)) {
    fail_with(&why, EXIT_BAD_INPUT, "usage: render sources FOLDER | render checkout ROOT");
    return report_failure(&why);
  }
  if (!assets_load(&sources, ".", &why)) return report_failure(&why);
  lua_State *lua = script_open(&sources);
  json_t *items =
      script_call(lua, "schema.render", for_build ? "program" : "checkout", json_array(), &why);
  bool ok = items != NULL;
  for (size_t i = 0; ok && i < json_array_size(items); ++i)
    ok = (for_build ? write_source : write_checkout)(words[2], json_array_get(items, i), &why);
  json_decref(items);
  lua_close(lua);
  assets_free(&sources);
  return ok ? EXIT_DONE : report_failure(&why);
}
