#include "gen/catalog/archs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/memory.h"
#include "gen/base/spelling.h"
#include "gen/config/lua_json.h"
#include "gen/config/script.h"

static bool refuse(const char *name, const char *const *known, size_t count, const char *owner,
                   failure *why) {
  if (!count) return fail_with(why, EXIT_BAD_INPUT, "--arch: %s has no architecture", owner);
  buffer list = {0};
  for (size_t i = 0; i < count; ++i)
    buffer_printf(&list, "%s%s", i ? ", " : "", known[i]);
  // The spelling nearest to a product's name would be some other GPU's architecture.
  if (tolower((unsigned char)*name) == 'g' || tolower((unsigned char)*name) == 's')
    fail_with(why, EXIT_BAD_INPUT, "--arch: %s has no '%s'; did you mean '%s'? (valid: %s)", owner,
              name, nearest_spelling(name, known, count), list.data);
  else
    fail_with(why, EXIT_BAD_INPUT,
              "--arch: '%s' is not an architecture, as gfx942 is an MI300X's and sm_90 an H100's "
              "(valid: %s)",
              name, list.data);
  buffer_free(&list);
  return false;
}

bool choose_archs(word_list words, const char *const *known, size_t count, const char *owner,
                  bool *wanted, failure *why) {
  bool ok = true;
  for (size_t i = 0; i < count; ++i)
    wanted[i] = words.count == 0;
  for (size_t w = 0; ok && w < words.count; ++w) {
    char *copy = new_string("%s", words.items[w]), *rest = copy;
    for (char *name; ok && (name = strsep(&rest, ",;"));) {
      name += strspn(name, " ");
      name[strcspn(name, ":")] = 0; // kernels run with any features, as in gfx942:sramecc+:xnack-
      size_t i = 0;
      while (i < count && strcmp(known[i], name) != 0)
        ++i;
      if (i < count) wanted[i] = true;
      ok = i < count || refuse(name, known, count, owner, why);
    }
    free(copy);
  }
  return ok;
}

static bool choose_target(const char *word, const json_t *entries, pool *strings, target *found,
                          failure *why) {
  const size_t count = json_array_size(entries);
  const char **known = (const char **)allocate_zeroed(count, sizeof(char *));
  bool *wanted = allocate_zeroed(count, sizeof *wanted);
  for (size_t t = 0; t < count; ++t)
    known[t] = text_member(json_array_get(entries, t), "arch");
  bool ok = !strpbrk(word, ",;") ||
            fail_with(why, EXIT_BAD_INPUT, "--arch takes one architecture here, not '%s'", word);
  ok = ok && choose_archs((word_list){.items = &word, .count = 1}, known, count, "Tilesmith",
                          wanted, why);
  for (size_t t = 0; ok && t < count; ++t)
    ok = !wanted[t] || read_target(json_array_get(entries, t), strings, found, why);
  free(wanted);
  free((void *)known);
  return ok;
}

bool find_target(const char *word, pool *strings, target *found, failure *why) {
  assets sources;
  if (!assets_load(&sources, NULL, why)) return false;
  lua_State *lua = script_open(&sources);
  json_t *known = script_call(lua, "host.planner", "describe", json_array(), why);
  const bool ok =
      known && choose_target(word, json_object_get(known, "targets"), strings, found, why);
  json_decref(known);
  lua_close(lua);
  assets_free(&sources);
  return ok;
}
