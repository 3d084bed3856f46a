#include "gen/set/kernel_headers.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/checksum.h"
#include "gen/config/lua_json.h"
#include "gen/set/includes.h"

typedef struct search {
  const catalog *all;
  json_t *headers;   // as all_includes takes them
  json_t **included; // by each instance
} search;

static bool search_job(void *context, size_t index, lua_State *lua, failure *why) {
  search *s = context;
  instance *item = &s->all->instances[index];
  json_t *rendered = render_and_keep(s->all, item, lua, why);
  if (!rendered) return false;
  char *path = new_string("%s/%s.hip", item->row.arch, item->row.name);
  s->included[index] = all_includes(path, text_member(rendered, "source"), s->headers);
  free(path);
  json_decref(rendered);
  return true;
}

bool is_included(const kernel_headers *found, const char *path) {
  for (size_t i = 0; i < json_array_size(found->all); ++i)
    if (!strcmp(json_string_value(json_array_get(found->all, i)), path)) return true;
  return false;
}

// The name comes from the contents, so another kernel's change leaves a vendored line alone.
static json_t *name_of_list(kernel_headers *found, json_t *paths) {
  for (size_t i = 0; i < json_array_size(found->lists); ++i) {
    const json_t *list = json_array_get(found->lists, i);
    if (json_equal(json_object_get(list, "paths"), paths)) return json_object_get(list, "name");
  }
  char *text = allocated(canonical_json(paths));
  json_t *name = json_sprintf("headers_%08x", checksum(&(buffer){text, strlen(text), 0}));
  free(text);
  json_array_append_new(found->lists, json_pack("{sosO}", "name", name, "paths", paths));
  for (size_t i = 0; i < json_array_size(paths); ++i)
    if (!is_included(found, json_string_value(json_array_get(paths, i))))
      json_array_append(found->all, json_array_get(paths, i));
  return name;
}

bool find_kernel_headers(kernel_headers *found, const catalog *all, json_t *files, workers *team,
                         failure *why) {
  search s = {all, json_object(), (json_t **)allocate_zeroed(all->count, sizeof(json_t *))};
  const char *path;
  json_t *text;
  json_object_foreach(files, path, text) {
    if (!fnmatch("*.h", path, 0))
      json_object_set_new(s.headers, path, direct_includes(path, json_string_value(text)));
  }
  const bool ok = workers_run(team, "generating", all->count, search_job, &s, why);
  if (ok) *found = (kernel_headers){json_array(), json_array(), json_array()};
  for (size_t i = 0; i < all->count; ++i) {
    if (ok) json_array_append(found->list_names, name_of_list(found, s.included[i]));
    json_decref(s.included[i]);
  }
  free((void *)s.included);
  json_decref(s.headers);
  return ok;
}

void kernel_headers_free(kernel_headers *found) {
  json_decref(found->all);
  json_decref(found->lists);
  json_decref(found->list_names);
}
