#include "gen/catalog/archs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/memory.h"
#include "gen/base/spelling.h"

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
