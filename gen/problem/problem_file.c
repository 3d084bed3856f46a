// Files of problem lines.
#include <stdio.h>
#include <string.h>

#include "gen/base/text.h"
#include "gen/problem/problem_syntax.h"

bool problem_list_add_text(problem_list *list, char *text, const char *path, const ts_set *set,
                           failure *why) {
  const size_t before = list->count;
  size_t number = 0;
  for (char *line; (line = strsep(&text, "\n"));) {
    ++number;
    *strchrnul(line, '#') = 0;
    if (!*trimmed(line)) continue;
    if (list->count - before == MAX_INPUT_ROWS)
      return fail_with(why, EXIT_BAD_INPUT, "%s has more than %d problems", path, MAX_INPUT_ROWS);
    char origin[sizeof why->message / 2];
    (void)snprintf(origin, sizeof origin, "%s:%zu", path, number);
    if (!problem_list_add_from(list, line, origin, set, why)) return false;
  }
  return list->count > before || fail_with(why, EXIT_BAD_INPUT, "%s holds no problem", path);
}
