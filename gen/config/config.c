#include "gen/config/config.h"

#include <stdlib.h>
#include <string.h>

#include "gen/base/memory.h"
#include "gen/config/lua_json.h"
#include "gen/config/own_operators.h"
#include "gen/config/script.h"
#include "gen/config/stock.h"

static bool read_targets(config *result, const json_t *entries, failure *why) {
  result->target_count = json_array_size(entries);
  result->targets = allocate_zeroed(result->target_count, sizeof *result->targets);
  for (size_t i = 0; i < result->target_count; ++i)
    if (!read_target(json_array_get(entries, i), result->strings, &result->targets[i], why))
      return fail_within(why, "gen/lua/hardware/targets.lua");
  return true;
}

static bool read_definitions(config *result, failure *why) {
  const json_t *entries = json_object_get(result->checked, "definitions");
  const size_t count = result->names.definition_count = json_array_size(entries);
  ts_definition *definitions = allocate_zeroed(count, sizeof *definitions);
  result->names.definitions = definitions;
  for (size_t i = 0; i < count; ++i)
    if (!read_definition(json_array_get(entries, i), result->strings, &definitions[i], why))
      return false;
  return true;
}

static bool read_file(config *result, const char *path, const char *templates,
                      sandbox_limits limits, failure *why) {
  if (!assets_load(&result->sources, templates, why)) return false;
  if (templates) note_unused_templates(&result->sources, templates);
  lua_State *lua = script_open(&result->sources);
  json_t *known = script_call(lua, "host.planner", "describe", json_array(), why), *declared = NULL;
  if (known && read_targets(result, json_object_get(known, "targets"), why) &&
      read_own_operators(json_object_get(known, "own"), result->strings, &result->names, why))
    declared =
        sandbox_run(&result->sources, path, json_object_get(known, "operators"), limits, why);
  result->files = json_incref(json_object_get(declared, "files"));
  if (declared)
    result->checked = script_call(lua, "host.check", "config", json_pack("[o]", declared), why);
  json_decref(known);
  lua_close(lua);
  result->combination_count = size_member(result->checked, "count");
  return result->checked && read_definitions(result, why);
}

bool config_read(config *result, const char *name_or_path, const char *templates,
                 sandbox_limits limits, failure *why) {
  *result = (config){.strings = pool_new()};
  char *path = locate_config(name_or_path, why);
  bool ok = path && read_file(result, path, templates, limits, why);
  free(path);
  return ok;
}

void config_free(config *source) {
  assets_free(&source->sources);
  pool_free(source->strings);
  free(source->targets);
  free((void *)source->names.definitions);
  free_own_operators(&source->names);
  json_decref(source->checked);
  json_decref(source->files);
}

const target *config_target(const config *source, const char *arch) {
  for (size_t i = 0; i < source->target_count; ++i)
    if (!strcmp(source->targets[i].row.arch, arch)) return &source->targets[i];
  return NULL;
}

// The product among `alternatives` that holds the combination.
static const json_t *alternative_of(const json_t *alternatives, size_t combination) {
  size_t low = 0, high = json_array_size(alternatives);
  while (high - low > 1) {
    size_t middle = low + (high - low) / 2;
    if (size_member(json_array_get(alternatives, middle), "first") <= combination)
      low = middle;
    else
      high = middle;
  }
  return json_array_get(alternatives, low);
}

// A combination's number is a numeral with one digit for each factor, the last factor lowest.
static void add_choices(const json_t *alternatives, size_t combination, json_t *choices) {
  const json_t *product = alternative_of(alternatives, combination);
  const json_t *factors = json_object_get(product, "factors");
  size_t rest = combination - size_member(product, "first");
  for (size_t i = json_array_size(factors); i-- > 0;) {
    const json_t *factor = json_array_get(factors, i), *values = json_object_get(factor, "values");
    size_t count = size_member(factor, "count"), digit = rest % count;
    rest /= count;
    if (!values)
      add_choices(json_object_get(factor, "alternatives"), digit, choices);
    else if (json_object_set(choices, text_member(factor, "key"), json_array_get(values, digit)))
      exit_out_of_memory();
  }
}

const json_t *config_entry_of(const config *source, size_t combination) {
  return alternative_of(json_object_get(source->checked, "entries"), combination);
}

json_t *config_choices(const config *source, size_t combination) {
  json_t *choices = allocated(json_object());
  add_choices(json_object_get(source->checked, "entries"), combination, choices);
  return choices;
}
