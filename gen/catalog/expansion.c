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

static bool find_gpu(expansion *result, failure *why) {
  const config *source = &result->source;
  ts_target *targets = allocate_zeroed(source->target_count, sizeof *targets);
  for (size_t t = 0; t < source->target_count; ++t)
    targets[t] = source->targets[t].row;
  const ts_set any = {.targets = targets, .target_count = source->target_count};
  ts_context *context = NULL;
  if (ts_open(&any, NULL, &context) == TS_OK) {
    result->gpu_arch = config_target(source, ts_arch(context))->row.arch;
    result->gpu_units = ts_compute_units(context);
  }
  ts_close(context);
  free(targets);
  return result->gpu_arch ||
         fail_with(why, EXIT_CHECK_FAILED, "tune needs a real GPU, or --predict with --arch: %s",
                   ts_last_error());
}

static bool build_for_archs(expansion *result, const char *path, const expansion_options *options,
                            failure *why) {
  size_t count = result->source.target_count;
  const char **archs = (const char **)allocate_zeroed(count, sizeof(char *));
  bool *wanted = allocate_zeroed(count, sizeof *wanted);
  for (size_t t = 0; t < count; ++t)
    archs[t] = result->source.targets[t].row.arch;
  bool keeps_all = !options->globs.count && !result->problems.count && options->part.count <= 1;
  const word_list named =
      result->gpu_arch ? (word_list){.items = &result->gpu_arch, .count = 1} : options->archs;
  filling needed = {0};
  bool ok =
      choose_archs(named, archs, count, "Tilesmith", wanted, why) &&
      filling_collect(&needed, &result->source, wanted, &result->problems, &result->tuning, why) &&
      catalog_build(&result->all, &result->source, wanted, &needed,
                    options->will_render && keeps_all, result->team, why);
  filling_free(&needed);
  for (size_t t = 0; ok && named.count && !options->may_be_empty && t < count; ++t)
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

static bool read_tuning(expansion *result, word_list tables, failure *why) {
  bool ok = true;
  for (size_t i = 0; ok && i < tables.count; ++i) {
    char *path = locate_tuning(tables.items[i], why);
    ok = path && tuning_table_read(&result->tuning, path, &result->source.names, why);
    if (ok) json_array_append_new(result->source.files, json_text(path));
    free(path);
  }
  return ok;
}

// Before anything is narrowed: a row is only out of date if the config itself lacks its instance.
static void fit_to_config(expansion *result, bool has_tuning) {
  ts_set registry = catalog_registry(&result->all, &result->source);
  if (has_tuning) report_unusable_tuning(&registry, &result->tuning);
  drop_optional_calls(&result->problems, &registry);
  catalog_registry_free(&registry);
}

static bool read_problems(expansion *result, const expansion_options *options, failure *why) {
  const ts_set *names = &result->source.names;
  problem_list *problems = &result->problems;
  if (!read_operand_problems(options->operands, names, problems, why)) return false;
  const size_t before = problems->count;
  import_report report = {0};
  const bool ok = import_inputs(&options->inputs, names, problems, &report, why) &&
                  check_imported(&options->inputs, &report, problems->count - before, why);
  result->input_files = json_incref(report.files);
  import_report_free(&report);
  return ok;
}

static void keep_shard(catalog *all, shard part) {
  bool *kept = allocate_zeroed(all->count, sizeof *kept);
  for (size_t i = 0; i < all->count; ++i)
    kept[i] = shard_takes(part, i);
  catalog_keep(all, kept);
  free(kept);
}

bool expand_for_problems(expansion *result, const char *path, const expansion_options *options,
                         failure *why) {
  *result = (expansion){0};
  if (!config_read(&result->source, path, options->templates, CONFIG_LIMITS, why)) return false;
  result->team = workers_new(&result->source, (size_t)options->jobs);
  if (!read_tuning(result, options->tables, why) || !read_problems(result, options, why) ||
      (options->for_this_gpu && !find_gpu(result, why)) ||
      !build_for_archs(result, path, options, why))
    return false;
  fit_to_config(result, options->tables.count > 0);
  return !options->globs.count || keep_matching(&result->all, options->globs, why);
}

bool expand_config(expansion *result, const char *path, const expansion_options *options,
                   failure *why) {
  if (!expand_for_problems(result, path, options, why)) return false;
  const narrowing_options narrowing = {.tuning = &result->tuning,
                                       .skip_unserved = options->inputs.skip_unserved};
  if (result->problems.count &&
      !narrow_to_problems(&result->all, &result->source, &result->problems, narrowing, why))
    return false;
  keep_shard(&result->all, options->part);
  return true;
}

void expansion_free(expansion *result) {
  problem_list_free(&result->problems);
  tuning_table_free(&result->tuning);
  json_decref(result->input_files);
  catalog_free(&result->all);
  workers_free(result->team);
  config_free(&result->source);
}
