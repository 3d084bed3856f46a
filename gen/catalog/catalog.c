#include "gen/catalog/catalog.h"

#include <stdlib.h>
#include <string.h>

#include "gen/base/memory.h"
#include "gen/config/lua_json.h"
#include "gen/config/script.h"

enum { REASONS_SHOWN = 3 };

// What the operator made of a combination on one target.
typedef struct outcome {
  struct outcome *next; // the same combination on another target
  const char *reason;   // NULL if it was accepted
  instance planned;     // only `origin` if it was not
} outcome;

typedef struct builder {
  const config *source;
  const bool *wanted;
  const filling *problems;
  catalog *result;
  outcome **outcomes;     // a list for each combination
  catalog *filled;        // for each, the instances that its open keys add
  const instance *askers; // one for each general instance, which it asks for
  instance *generals;
} builder;

char *describe_choices(const combination *origin) {
  json_t *choices = allocated(json_loads(origin->choices, 0, NULL)), *value;
  const char *key;
  buffer text = {0};
  buffer_printf(&text, "%s", origin->op);
  json_object_foreach(choices, key, value) {
    buffer_printf(&text, " %s=", key);
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    for (size_t i = 0; i < count; ++i) {
      const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
      char *spelled = allocated(canonical_json(item));
      int quoted = json_is_string(item);
      buffer_printf(&text, "%s%.*s", i ? "x" : "", (int)strlen(spelled) - 2 * quoted,
                    spelled + quoted);
      free(spelled);
    }
  }
  json_decref(choices);
  return text.data;
}

static bool fail_for(const combination *origin, failure *why) {
  failure cause = *why;
  char *choices = describe_choices(origin);
  fail_with(why, cause.exit_status, "%s\n  for %s, from %s", cause.message, choices, origin->where);
  free(choices);
  return false;
}

static const char *keep_json(pool *strings, const json_t *value) {
  char *text = allocated(canonical_json(value));
  const char *kept = pool_keep(strings, text);
  free(text);
  return kept;
}

static json_t *call_planner(const combination *origin, bool render, lua_State *lua, failure *why) {
  json_t *arguments = json_pack("[sob]", origin->op, json_loads(origin->choices, 0, NULL), render);
  json_t *answer = script_call(lua, "host.planner", "plan", arguments, why);
  if (!answer) fail_for(origin, why);
  return answer;
}

static void park_rendering(source_cache *store, const json_t *answer, instance *item) {
  char *facts = canonical_json(json_object_get(answer, "facts"));
  item->facts = source_cache_put(store, facts);
  item->source = source_cache_put(store, text_member(answer, "source"));
  free(facts);
}

json_t *render_instance(const catalog *all, const instance *item, lua_State *lua, failure *why) {
  char *source = source_cache_get(all->rendered, item->source);
  char *facts = source_cache_get(all->rendered, item->facts);
  json_t *answer =
      source && facts
          ? allocated(json_pack("{soso}", "source", json_string_nocheck(source), "facts",
                                json_loads(facts, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL)))
          : call_planner(&item->origin, true, lua, why);
  free(source);
  free(facts);
  return answer;
}

json_t *render_and_keep(const catalog *all, instance *item, lua_State *lua, failure *why) {
  json_t *answer = render_instance(all, item, lua, why);
  if (answer && all->rendered && !item->source.size) park_rendering(all->rendered, answer, item);
  return answer;
}

static source_cache *early_cache(const catalog *all) {
  return all->renders_all ? all->rendered : NULL;
}

// Fills the rest of `item` from its origin, or sets `reason`. With a cache, renders it too.
static bool plan(const config *source, source_cache *store, instance *item, const char **reason,
                 lua_State *lua, failure *why) {
  pool *strings = source->strings;
  json_t *answer = call_planner(&item->origin, store != NULL, lua, why);
  if (!answer) return false;
  const json_t *entry = json_object_get(answer, "entry");
  *reason = entry ? NULL : pool_keep(strings, text_member(answer, "rejected"));
  bool valid = !entry || read_instance(&source->names, entry, strings, &item->row, why);
  if (valid && entry && item->row.arch != item->origin.arch)
    valid = fail_with(why, EXIT_BAD_INPUT, "it is for %s", item->row.arch);
  if (valid && entry)
    item->general_choices = keep_json(strings, json_object_get(answer, "general"));
  if (valid && entry && store) park_rendering(store, answer, item);
  json_decref(answer);
  if (!valid) fail_within(why, "internal error: the plan is faulty");
  return valid || fail_for(&item->origin, why);
}

static void add_instance(catalog *all, const instance *item) {
  all->instances = with_room(all->instances, &all->capacity, all->count + 1, sizeof *item);
  memcpy(&all->instances[all->count++], item, sizeof *item);
}

// Most recipes suit only some problems, so those that are rejected here are not reported.
static bool fill_open_keys(const builder *b, const combination *recipe, json_t *choices,
                           json_t *open, catalog *filled, lua_State *lua, failure *why) {
  json_t *needs = filling_needs(b->problems, recipe->op, recipe->arch), *own;
  if (!open || !needs) return true;
  json_t *all = script_call(lua, "host.planner", "fill",
                            json_pack("[sOOO]", recipe->op, choices, open, needs), why);
  bool ok = all || fail_for(recipe, why);
  size_t i;
  json_array_foreach(all, i, own) {
    instance item = {.origin = *recipe};
    item.origin.choices = keep_json(b->source->strings, own);
    const char *reason = NULL;
    if (!(ok = plan(b->source, NULL, &item, &reason, lua, why))) break;
    if (!reason && (!b->problems->names || json_object_get(b->problems->names, item.row.name)))
      add_instance(filled, &item);
  }
  json_decref(all);
  return ok;
}

// Appends to `list` the outcome on each target that is, or is not, among the wanted ones.
static bool plan_combination(const builder *b, size_t index, bool on_wanted, outcome **list,
                             lua_State *lua, failure *why) {
  const config *source = b->source;
  const json_t *entry = config_entry_of(source, index);
  json_t *choices = config_choices(source, index);
  const target *only = config_target(source, text_member(choices, "arch"));
  json_t *open = json_incref(json_object_get(choices, "open"));
  json_object_del(choices, "open");
  bool ok = true;
  while (*list)
    list = &(*list)->next;
  for (size_t t = 0; ok && t < source->target_count; ++t) {
    const target *on = &source->targets[t];
    if (b->wanted[t] != on_wanted || (only && only != on)) continue;
    json_object_set_new(choices, "arch", json_string(on->row.arch));
    outcome *found = *list = allocate_zeroed(1, sizeof *found);
    list = &found->next;
    found->planned.origin =
        (combination){text_member(entry, "operator"), on->row.arch,
                      keep_json(source->strings, choices), text_member(entry, "where")};
    ok = plan(source, on_wanted ? early_cache(b->result) : NULL, &found->planned, &found->reason,
              lua, why);
    if (ok && on_wanted)
      ok = fill_open_keys(b, &found->planned.origin, choices, open, &b->filled[index], lua, why);
  }
  json_decref(open);
  json_decref(choices);
  return ok;
}

static bool plan_job(void *context, size_t index, lua_State *lua, failure *why) {
  builder *b = context;
  return plan_combination(b, index, true, &b->outcomes[index], lua, why);
}

static bool any_accepted(const outcome *list) {
  while (list && list->reason)
    list = list->next;
  return list != NULL;
}

static bool refuse_barren_entry(const builder *b, const json_t *entry, failure *why) {
  size_t first = size_member(entry, "first"), end = first + size_member(entry, "count"), shown = 0;
  const char *reasons[REASONS_SHOWN] = {0};
  buffer text = {0};
  for (size_t i = first; i < end && shown < REASONS_SHOWN; ++i)
    for (const outcome *o = b->outcomes[i]; o && shown < REASONS_SHOWN; o = o->next) {
      if (o->reason == reasons[0] || o->reason == reasons[1]) continue;
      reasons[shown++] = o->reason;
      char *choices = describe_choices(&o->planned.origin);
      buffer_printf(&text, "\n  %s: %s", choices, o->reason);
      free(choices);
    }
  fail_with(why, EXIT_BAD_INPUT, "%s: this %s entry yields no instance; all is rejected:%s",
            text_member(entry, "where"), text_member(entry, "operator"), text.data);
  buffer_free(&text);
  return false;
}

// Whether a config is valid must not depend on --arch, so the other targets count here.
static bool check_entry_job(void *context, size_t index, lua_State *lua, failure *why) {
  builder *b = context;
  const json_t *entry = json_array_get(json_object_get(b->source->checked, "entries"), index);
  size_t first = size_member(entry, "first"), end = first + size_member(entry, "count");
  for (size_t i = first; i < end; ++i)
    if (any_accepted(b->outcomes[i])) return true;
  for (size_t i = first; i < end; ++i) {
    if (!plan_combination(b, i, false, &b->outcomes[i], lua, why)) return false;
    if (any_accepted(b->outcomes[i])) return true;
  }
  return refuse_barren_entry(b, entry, why);
}

// Moves the outcomes on wanted targets into the catalog.
static void collect_outcomes(builder *b) {
  catalog *all = b->result;
  for (size_t i = 0; i < b->source->combination_count; ++i)
    for (outcome *o = b->outcomes[i], *next; o; o = next) {
      bool wanted =
          b->wanted[config_target(b->source, o->planned.origin.arch) - b->source->targets];
      if (wanted && !o->reason) add_instance(all, &o->planned);
      if (wanted && o->reason) {
        all->rejections = with_room(all->rejections, &all->rejection_capacity,
                                    all->rejection_count + 1, sizeof *all->rejections);
        all->rejections[all->rejection_count++] = (rejection){o->planned.origin, o->reason};
      }
      next = o->next;
      free(o);
    }
  for (size_t i = 0; i < b->source->combination_count; ++i) {
    for (size_t f = 0; f < b->filled[i].count; ++f)
      add_instance(all, &b->filled[i].instances[f]);
    catalog_free(&b->filled[i]);
  }
  free((void *)b->outcomes);
  free(b->filled);
}

static bool plan_general_job(void *context, size_t index, lua_State *lua, failure *why) {
  builder *b = context;
  const instance *asker = &b->askers[index];
  instance *general = &b->generals[index];
  const char *reason = NULL;
  general->origin = asker->origin;
  general->origin.choices = asker->general_choices;
  if (!plan(b->source, early_cache(b->result), general, &reason, lua, why)) return false;
  general->general_name = general->row.name;
  if (!reason) return true;
  fail_with(why, EXIT_BAD_INPUT, "internal error: the general instance behind %s is rejected: %s",
            asker->row.name, reason);
  return fail_for(&general->origin, why);
}

// Many instances ask for the same general one, which is planned once.
static bool add_generals(builder *b, workers *team, failure *why) {
  catalog *all = b->result, askers = {0};
  json_t *index_of = allocated(json_object());
  size_t *general_of = allocate_zeroed(all->count, sizeof *general_of);
  for (size_t i = 0; i < all->count; ++i) {
    char *key = new_string("%s %s", all->instances[i].origin.op, all->instances[i].general_choices);
    if (!json_object_get(index_of, key)) {
      json_object_set_new(index_of, key, json_integer((json_int_t)askers.count));
      add_instance(&askers, &all->instances[i]);
    }
    general_of[i] = size_member(index_of, key);
    free(key);
  }
  b->askers = askers.instances;
  b->generals = allocate_zeroed(askers.count, sizeof *b->generals);
  bool ok = workers_run(team, "planning", askers.count, plan_general_job, b, why);
  for (size_t i = 0; ok && i < all->count; ++i)
    all->instances[i].general_name = b->generals[general_of[i]].row.name;
  for (size_t i = 0; ok && i < askers.count; ++i)
    add_instance(all, &b->generals[i]);
  free(b->generals);
  free(general_of);
  json_decref(index_of);
  catalog_free(&askers);
  return ok;
}

static int by_name(const void *left, const void *right) {
  const instance *a = left, *b = right;
  int order = strcmp(a->row.arch, b->row.arch);
  return order ? order : strcmp(a->row.name, b->row.name);
}

// Among namesakes, the one that is kept must not depend on the sort's whims.
static int by_name_and_origin(const void *left, const void *right) {
  const instance *a = left, *b = right;
  int order = by_name(a, b);
  if (!order) order = strcmp(a->origin.choices, b->origin.choices);
  return order ? order : strcmp(a->origin.where, b->origin.where);
}

// Two spellings of the same choices, such as a default written out, may share a name. Two
// different kernels may not.
static bool check_namesake_job(void *context, size_t index, lua_State *lua, failure *why) {
  const catalog *all = context;
  const instance *a = &all->instances[index], *b = a + 1;
  if (by_name(a, b) || a->origin.choices == b->origin.choices) return true;
  json_t *first = render_instance(all, a, lua, why);
  json_t *second = first ? render_instance(all, b, lua, why) : NULL;
  json_t *first_row = instance_json(all->names, &a->row),
         *second_row = instance_json(all->names, &b->row);
  bool same = second && json_equal(first_row, second_row) &&
              !strcmp(text_member(first, "source"), text_member(second, "source"));
  if (second && !same) {
    fail_with(why, EXIT_BAD_INPUT, "two different instances are both named %s", a->row.name);
    fail_for(&a->origin, why);
    fail_for(&b->origin, why);
  }
  json_decref(first);
  json_decref(second);
  json_decref(first_row);
  json_decref(second_row);
  return same;
}

static bool merge_namesakes(catalog *all, workers *team, failure *why) {
  if (!all->count) return true;
  qsort(all->instances, all->count, sizeof *all->instances, by_name_and_origin);
  if (!workers_run(team, "comparing", all->count - 1, check_namesake_job, all, why)) return false;
  bool *kept = allocate_zeroed(all->count, sizeof *kept);
  for (size_t i = 0; i < all->count; ++i)
    kept[i] = i == 0 || by_name(&all->instances[i - 1], &all->instances[i]);
  catalog_keep(all, kept);
  free(kept);
  return true;
}

bool catalog_build(catalog *result, const config *source, const bool *wanted,
                   const filling *problems, bool render_all, workers *team, failure *why) {
  *result =
      (catalog){.names = &source->names, .rendered = source_cache_new(), .renders_all = render_all};
  builder b = {.source = source, .wanted = wanted, .problems = problems, .result = result};
  b.filled = allocate_zeroed(source->combination_count, sizeof *b.filled);
  b.outcomes = (outcome **)allocate_zeroed(source->combination_count, sizeof(outcome *));
  size_t entry_count = json_array_size(json_object_get(source->checked, "entries"));
  bool ok = workers_run(team, "planning", source->combination_count, plan_job, &b, why) &&
            workers_run(team, "checking", entry_count, check_entry_job, &b, why);
  collect_outcomes(&b);
  return ok && add_generals(&b, team, why) && merge_namesakes(result, team, why);
}

void catalog_free(catalog *all) {
  free(all->instances);
  free(all->rejections);
  source_cache_free(all->rendered);
  *all = (catalog){0};
}

size_t catalog_find(const catalog *all, const char *arch, const char *name) {
  instance key = {.row = {.arch = arch, .name = name}};
  const instance *found =
      all->count ? bsearch(&key, all->instances, all->count, sizeof key, by_name) : NULL;
  return found ? (size_t)(found - all->instances) : all->count;
}

void catalog_keep(catalog *all, const bool *kept) {
  size_t count = 0;
  for (size_t i = 0; i < all->count; ++i)
    if (kept[i]) all->instances[count++] = all->instances[i];
  all->count = count;
}
