#include "gen/catalog/open_keys.h"

#include <stdlib.h>

#include "gen/config/lua_json.h"
#include "gen/problem/problem_syntax.h"

enum { MOST_FILLED = 1000000 };

json_t *filling_needs(const filling *self, const char *op, const char *arch) {
  char *key = new_string("%s %s", op, arch);
  json_t *needs = json_object_get(self->needs, key);
  free(key);
  return needs;
}

static void add_needs(filling *self, json_t *seen, const problem *item, const ts_target *target) {
  if (!problem_type_exists(item, target)) return;
  char *group = new_string("%s %s", problem_operator(item), target->arch);
  if (!json_object_get(self->needs, group)) json_object_set_new(self->needs, group, json_array());
  json_t *needs = allocated(json_array()), *need;
  item->syntax->list_needs(item, needs);
  size_t i;
  json_array_foreach(needs, i, need) {
    char *keys = allocated(canonical_json(need)), *name = new_string("%s %s", group, keys);
    if (!json_object_get(seen, name)) json_array_append(json_object_get(self->needs, group), need);
    json_object_set_new(seen, name, json_true());
    free(name);
    free(keys);
  }
  json_decref(needs);
  free(group);
}

static void add_row(filling *self, json_t *seen, const config *source, const bool *wanted,
                    const tuning_row *row) {
  const target *on = config_target(source, row->arch);
  if (!on || !wanted[on - source->targets]) return;
  problem_list parsed = {0};
  failure unusable; // which is noted when the row is left out
  if (problem_list_add_pruned(&parsed, row->problem, "", &source->names, &unusable))
    add_needs(self, seen, parsed.items[0], &on->row);
  problem_list_free(&parsed);
  if (self->names) json_object_set_new(self->names, row->instance, json_true());
}

static bool check_count(const filling *self, const config *source, failure *why) {
  size_t count = 0;
  for (size_t i = 0; json_object_size(self->needs) && i < source->combination_count; ++i) {
    json_t *choices = config_choices(source, i);
    const target *only = config_target(source, text_member(choices, "arch"));
    const char *op = text_member(config_entry_of(source, i), "operator");
    for (size_t t = 0; json_object_get(choices, "open") && t < source->target_count; ++t)
      if (!only || only == &source->targets[t])
        count += json_array_size(filling_needs(self, op, source->targets[t].row.arch));
    json_decref(choices);
  }
  return count <= MOST_FILLED ||
         fail_with(why, EXIT_BAD_INPUT,
                   "the problems fill the config's open keys in more than %d ways; narrow them "
                   "with --arch, or split the input",
                   MOST_FILLED);
}

bool filling_collect(filling *result, const config *source, const bool *wanted,
                     const problem_list *problems, const tuning_table *table, failure *why) {
  *result = (filling){allocated(json_object()), problems->count ? NULL : allocated(json_object())};
  json_t *seen = allocated(json_object());
  for (size_t t = 0; t < source->target_count; ++t)
    for (size_t i = 0; wanted[t] && i < problems->count; ++i)
      add_needs(result, seen, problem_on(problems->items[i], &source->targets[t].row),
                &source->targets[t].row);
  for (size_t i = 0; i < table->count; ++i)
    add_row(result, seen, source, wanted, &table->rows[i]);
  json_decref(seen);
  return check_count(result, source, why);
}

void filling_free(filling *self) {
  json_decref(self->needs);
  json_decref(self->names);
}
