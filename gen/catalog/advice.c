#include "gen/catalog/advice.h"

#include <stdlib.h>

#include "gen/base/memory.h"
#include "gen/config/lua_json.h"
#include "gen/config/rows.h"
#include "gen/config/script.h"
#include "gen/problem/needs.h"
#include "gen/problem/problem_syntax.h"
#include "runtime/dispatch/context.h"

struct adviser {
  const ts_set *set;
  assets sources;
  lua_State *lua; // NULL until the first advice
  pool *strings;
  json_t *plans; // by config line: its instance's entry, or null if it is rejected
};

adviser *adviser_new(const ts_set *set) {
  adviser *self = allocate_zeroed(1, sizeof *self);
  *self = (adviser){.set = set, .strings = pool_new(), .plans = allocated(json_object())};
  return self;
}

void adviser_free(adviser *self) {
  if (self->lua) lua_close(self->lua);
  assets_free(&self->sources);
  pool_free(self->strings);
  json_decref(self->plans);
  free(self);
}

static bool start_planner(adviser *self) {
  failure why;
  if (self->lua) return true;
  if (!assets_load(&self->sources, NULL, &why)) return false;
  self->lua = script_open(&self->sources);
  json_t *definitions = json_array();
  for (size_t i = 0; i < self->set->definition_count; ++i) {
    json_t *definition = definition_json(&self->set->definitions[i]);
    json_object_set_new(definition, "code", json_string("")); // only templates read it
    json_array_append_new(definitions, definition);
  }
  json_decref(
      script_call(self->lua, "host.planner", "define", json_pack("[o]", definitions), &why));
  return true;
}

static const char *config_line(adviser *self, const char *op, json_t *entry) {
  buffer line = {0};
  const char *key, *separator = " {";
  json_t *value;
  buffer_printf(&line, "%s", op);
  json_object_foreach(entry, key, value) {
    char *text = allocated(json_dumps(value, JSON_ENCODE_ANY));
    if (json_is_array(value))
      buffer_printf(&line, "%s %s = { %.*s }", separator, key, (int)strlen(text) - 2, text + 1);
    else
      buffer_printf(&line, "%s %s = %s", separator, key, text);
    free(text);
    separator = ",";
  }
  buffer_printf(&line, " }");
  const char *kept = pool_keep(self->strings, line.data);
  buffer_free(&line);
  return kept;
}

static bool plan(adviser *self, const char *op, json_t *entry, const char *line, ts_instance *row) {
  failure why;
  if (!json_object_get(self->plans, line)) {
    json_t *answer =
        script_call(self->lua, "host.planner", "plan", json_pack("[sOb]", op, entry, false), &why);
    json_t *planned = json_object_get(answer, "entry");
    json_object_set(self->plans, line, planned ? planned : json_null());
    json_decref(answer);
  }
  const json_t *planned = json_object_get(self->plans, line);
  return json_is_object(planned) && read_instance(NULL, planned, self->strings, row, &why);
}

// The index of the instance that serves the problem, or the count of instances.
static size_t selected_in(const ts_set *trial, const ts_context *like, const problem *item) {
  const ts_options options = {.size = sizeof options,
                              .select_for_arch = ts_arch(like),
                              .compute_units = ts_compute_units(like)};
  ts_context *context = NULL;
  ts_selection selection;
  const bool served = ts_open(trial, &options, &context) == TS_OK &&
                      problem_select(item, context, NULL, &selection) == TS_OK;
  ts_close(context);
  size_t index = 0;
  while (index < trial->instance_count &&
         (!served || strcmp(trial->instances[index].name, selection.instance) != 0))
    ++index;
  return index;
}

// Each need with the plan's own tile and with the operator's others, under two pipelines.
static json_t *entries_for(const problem *item, const char *arch) {
  json_t *needs = allocated(json_array()), *entries = allocated(json_array()), *need, *tile;
  json_t *tiles = item->syntax->tiles ? item->syntax->tiles(item) : NULL;
  item->syntax->list_needs(item, needs);
  size_t i, t;
  json_array_foreach(needs, i, need) {
    json_t *entry = allocated(json_pack("{ss}", "arch", arch));
    json_object_update(entry, need);
    json_array_append_new(entries, entry);
    if (!tiles || json_object_get(need, "general")) continue;
    json_array_foreach(tiles, t, tile) {
      json_array_append_new(entries, need_with(entry, "tile", json_incref(tile)));
    }
    entry = need_with(entry, "pipeline", json_string("producer"));
    json_array_append_new(entries, entry);
    json_array_foreach(tiles, t, tile) {
      json_array_append_new(entries, need_with(entry, "tile", json_incref(tile)));
    }
  }
  json_decref(tiles);
  json_decref(needs);
  return entries;
}

advice advise(adviser *self, const ts_context *context, const problem *item) {
  const ts_target *target = context->machine.target;
  if (!problem_type_exists(item, target) || !start_planner(self)) return (advice){0};
  json_t *entries = entries_for(item, target->arch);
  ts_instance *rows = allocate_zeroed(json_array_size(entries), sizeof *rows);
  const char **lines = (const char **)allocate_zeroed(json_array_size(entries), sizeof *lines);
  size_t count = 0;
  for (size_t i = 0; i < json_array_size(entries); ++i) {
    json_t *entry = json_array_get(entries, i);
    lines[count] = config_line(self, problem_operator(item), entry);
    count += plan(self, problem_operator(item), entry, lines[count], &rows[count]);
  }
  const ts_set trial = {.targets = target,
                        .target_count = 1,
                        .definitions = self->set->definitions,
                        .definition_count = self->set->definition_count,
                        .instances = rows,
                        .instance_count = count};
  const size_t chosen = selected_in(&trial, context, item);
  const advice found = chosen < count ? (advice){lines[chosen], rows[chosen].general} : (advice){0};
  free((void *)lines);
  free(rows);
  json_decref(entries);
  return found;
}
