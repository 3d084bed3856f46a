#include "tools/tune/candidate_set.h"

#include <stdio.h>
#include <stdlib.h>

#include "gen/catalog/narrow.h"
#include "gen/set/set_writer.h"
#include "tools/harness/device.h"
#include "tools/tune/candidates.h"

// A problem without candidates is reported when its turn comes.
static bool keep_candidates(expansion *expanded, size_t most, failure *why) {
  catalog *all = &expanded->all;
  ts_set registry = catalog_registry(all, &expanded->source);
  const ts_options options = {.size = sizeof options,
                              .select_for_arch = expanded->gpu_arch,
                              .compute_units = expanded->gpu_units};
  ts_context *context = NULL;
  bool *kept = allocate_zeroed(all->count + 1, sizeof *kept), any = false;
  const bool opened = runtime_succeeded(ts_open(&registry, &options, &context), why);
  for (size_t i = 0; opened && i < expanded->problems.count; ++i) {
    candidates field;
    if (choose_candidates(&field, context, expanded->problems.items[i], most, why)) {
      any = kept[field.judge.instance - registry.instances] = true;
      for (size_t c = 0; c < field.count; ++c)
        kept[field.items[c].instance - registry.instances] = true;
    }
    candidates_free(&field);
  }
  ts_close(context);
  catalog_registry_free(&registry);
  catalog_keep(all, kept);
  free(kept);
  return any;
}

static bool write_and_compile(const candidate_set_options *options, const expansion *expanded,
                              compile_report *report, failure *why) {
  (void)fprintf(stderr, "tilesmith: building %zu candidates for %s in %s\n", expanded->all.count,
                expanded->gpu_arch, options->folder);
  folder *out = folder_open(options->folder, why);
  const set_options plain = {.tuning = &expanded->tuning};
  const ts_target *target = &config_target(&expanded->source, expanded->gpu_arch)->row;
  compile_options compiling = options->compiling;
  compiling.kernels_only = true;
  const bool ok = out &&
                  write_set(out, &expanded->source, &expanded->all, &plain, expanded->team, why) &&
                  compile_set(options->folder, target, 1, &compiling, report, why);
  folder_close(out);
  return ok;
}

kernel_set *build_candidate_set(const candidate_set_options *options, problem_list *problems,
                                failure *why) {
  expansion_options expanding = options->expanding;
  expanding.for_this_gpu = true;
  expansion expanded;
  compile_report report = {0};
  bool ok = expand_for_problems(&expanded, expanding.operands.items[0], &expanding, why) &&
            keep_candidates(&expanded, options->most_candidates, why) &&
            write_and_compile(options, &expanded, &report, why);
  for (size_t i = 0; ok && i < expanded.problems.count; ++i) {
    const problem *item = expanded.problems.items[i];
    ok = problem_list_add_from(problems, problem_line(item), problem_origin(item),
                               kernel_set_registry(report.set), why);
  }
  expansion_free(&expanded);
  if (!ok) kernel_set_close(report.set);
  return ok ? report.set : NULL;
}
