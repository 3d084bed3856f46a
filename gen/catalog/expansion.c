#include "gen/catalog/expansion.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "gen/base/json_line.h"
#include "gen/base/memory.h"
#include "gen/base/spelling.h"
#include "gen/catalog/archs.h"
#include "gen/catalog/narrow.h"
#include "gen/catalog/tuning.h"
#include "gen/config/stock.h"

static bool check_arch_is_served(const catalog *all, const char *path, const char *arch,
                                 failure *why) {
  for (size_t i = 0; i < all->count; ++i)
    if (all->instances[i].row.arch == arch) return true;
  for (size_t i = 0; i < all->rejection_count; ++i)
    if (all->rejections[i].origin.arch == arch)
      return fail_with(why, EXIT_BAD_INPUT, "%s yields no instance for %s; %s is rejected: %s",
                       path, arch, all->rejections[i].origin.where, all->rejections[i].reason);
  return fail_with(why, EXIT_BAD_INPUT, "%s has no entry for %s", path, arch);
}

static bool build_for_archs(expansion *result, const char *path, const expansion_options *options,
                            failure *why) {
  size_t count = result->source.target_count;
  const char **archs = (const char **)allocate_zeroed(count, sizeof(char *));
  bool *wanted = allocate_zeroed(count, sizeof *wanted);
  for (size_t t = 0; t < count; ++t)
    archs[t] = result->source.targets[t].row.arch;
  bool keeps_all =
      !options->globs.count && !options->inputs.files.count && options->part.count <= 1;
  bool ok = choose_archs(options->archs, archs, count, "Tilesmith", wanted, why) &&
            catalog_build(&result->all, &result->source, wanted, options->will_render && keeps_all,
                          result->team, why);
  for (size_t t = 0; ok && options->archs.count && !options->may_be_empty && t < count; ++t)
    ok = !wanted[t] || check_arch_is_served(&result->all, path, archs[t], why);
  free(wanted);
  free((void *)archs);
  return ok;
}

static bool refuse_glob(const catalog *all, const char *glob, failure *why) {
  const char **names = (const char **)allocate_zeroed(all->count, sizeof(char *));
  for (size_t i = 0; i < all->count; ++i)
    names[i] = all->instances[i].row.name;
  const char *nearest = nearest_spelling(glob, names, all->count);
  free((void *)names);
  return fail_with(why, EXIT_BAD_INPUT,
                   "--only '%s' matches no instance; it must match a whole name, such as %s", glob,
                   nearest ? nearest : "those that `list` prints");
}

static bool keep_matching(catalog *all, word_list globs, failure *why) {
  bool *kept = allocate_zeroed(all->count, sizeof *kept), ok = true;
  for (size_t g = 0; ok && g < globs.count; ++g) {
    bool matched = false;
    for (size_t i = 0; i < all->count; ++i)
      if (!fnmatch(globs.items[g], all->instances[i].row.name, 0)) matched = kept[i] = true;
    ok = matched || refuse_glob(all, globs.items[g], why);
  }
  if (ok) catalog_keep(all, kept);
  free(kept);
  return ok;
}

// Before anything is narrowed: a row is only out of date if the config itself lacks its instance.
static bool read_tuning(expansion *result, word_list tables, failure *why) {
  if (!tables.count) return true;
  ts_set registry = catalog_registry(&result->all, &result->source);
  bool ok = true;
  for (size_t i = 0; ok && i < tables.count; ++i) {
    char *path = locate_tuning(tables.items[i], why);
    ok = path && tuning_table_read(&result->tuning, path, &registry, why);
    if (ok) json_array_append_new(result->source.files, json_text(path));
    free(path);
  }
  if (ok) report_unusable_tuning(&registry, &result->tuning);
  catalog_registry_free(&registry);
  return ok;
}

static bool keep_needed(expansion *result, const expansion_options *options, failure *why) {
  const narrowing_options narrowing = {.tuning = &result->tuning,
                                       .skip_unserved = options->inputs.skip_unserved};
  problem_list problems = {0};
  import_report report = {0};
  bool ok = import_inputs(&options->inputs, &result->source.names, &problems, &report, why) &&
            check_imported(&options->inputs, &report, problems.count, why) &&
            (!problems.count ||
             narrow_to_problems(&result->all, &result->source, &problems, narrowing, why));
  result->input_files = json_incref(report.files);
  import_report_free(&report);
  problem_list_free(&problems);
  return ok;
}

static void keep_shard(catalog *all, shard part) {
  bool *kept = allocate_zeroed(all->count, sizeof *kept);
  for (size_t i = 0; i < all->count; ++i)
    kept[i] = shard_takes(part, i);
  catalog_keep(all, kept);
  free(kept);
}

bool expand_config(expansion *result, const char *path, const expansion_options *options,
                   failure *why) {
  *result = (expansion){0};
  if (!config_read(&result->source, path, options->templates, CONFIG_LIMITS, why)) return false;
  result->team = workers_new(&result->source, (size_t)options->jobs);
  if (!build_for_archs(result, path, options, why)) return false;
  if (!read_tuning(result, options->tables, why)) return false;
  if (options->globs.count && !keep_matching(&result->all, options->globs, why)) return false;
  if (!keep_needed(result, options, why)) return false;
  keep_shard(&result->all, options->part);
  return true;
}

void expansion_free(expansion *result) {
  tuning_table_free(&result->tuning);
  json_decref(result->input_files);
  catalog_free(&result->all);
  workers_free(result->team);
  config_free(&result->source);
}
