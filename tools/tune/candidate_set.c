#include "tools/tune/candidate_set.h"

#include <stdio.h>
#include <stdlib.h>

#include "gen/catalog/narrow.h"
#include "gen/set/set_writer.h"
#include "runtime/dispatch/context.h"
#include "tools/harness/device.h"
#include "tools/predict/cards.h"
#include "tools/tune/candidates.h"

typedef struct sieve {
  const candidate_set_options *options;
  const problem_list *problems;
  ts_set registry;
  bool *kept, keeps_any;
} sieve;

// A problem without candidates is reported when its turn comes.
static bool keep_for_device(sieve *s, const char *arch, int64_t compute_units, failure *why) {
  const ts_options options = {
      .size = sizeof options, .select_for_arch = arch, .compute_units = compute_units};
  const bool needs_judge = !s->options->predicts;
  ts_context *context = NULL;
  if (!runtime_succeeded(ts_open(&s->registry, &options, &context), why)) return false;
  for (size_t i = 0; i < s->problems->count; ++i) {
    const problem *item = problem_on(s->problems->items[i], context->machine.target);
    candidates field;
    if (choose_candidates(&field, context, item, s->options->most_candidates, why) &&
        (!needs_judge || check_has_judge(&field, why))) {
      s->keeps_any = true;
      if (needs_judge) s->kept[field.judge.instance - s->registry.instances] = true;
      for (size_t c = 0; c < field.count; ++c)
        s->kept[field.items[c].instance - s->registry.instances] = true;
    }
    candidates_free(&field);
  }
  ts_close(context);
  return true;
}

// A card without any candidate would be missing from the set.
static bool keep_for_cards(sieve *s, failure *why) {
  const card_choice all = {.are_named = true, .compute_units = s->options->compute_units};
  const device_model **cards = choose_cards(&s->registry, all, why);
  bool ok = cards != NULL;
  for (size_t i = 0; ok && cards[i]; ++i) {
    s->keeps_any = false;
    ok = (keep_for_device(s, cards[i]->arch, cards[i]->compute_units, why) && s->keeps_any) ||
         fail_within(why, "%s", cards[i]->arch);
  }
  free((void *)cards);
  return ok;
}

static bool keep_candidates(const candidate_set_options *options, expansion *expanded,
                            failure *why) {
  catalog *all = &expanded->all;
  sieve s = {options, &expanded->problems, catalog_registry(all, &expanded->source),
             allocate_zeroed(all->count + 1, sizeof(bool)), false};
  const bool ok = options->predicts
                      ? keep_for_cards(&s, why)
                      : keep_for_device(&s, expanded->gpu_arch, expanded->gpu_units, why);
  catalog_registry_free(&s.registry);
  catalog_keep(all, s.kept);
  free(s.kept);
  return ok && s.keeps_any;
}

static bool write_and_compile(const candidate_set_options *options, const expansion *expanded,
                              compile_report *report, failure *why) {
  ts_set registry = catalog_registry(&expanded->all, &expanded->source);
  (void)fprintf(stderr, "tilesmith: building %zu candidates for ", expanded->all.count);
  for (size_t t = 0; t < registry.target_count; ++t)
    (void)fprintf(stderr, "%s%s", t ? " and " : "", registry.targets[t].arch);
  (void)fprintf(stderr, " in %s\n", options->folder);
  folder *out = folder_open(options->folder, why);
  const set_options plain = {.tuning = &expanded->tuning};
  compile_options compiling = options->compiling;
  compiling.kernels_only = true;
  const bool ok = out &&
                  write_set(out, &expanded->source, &expanded->all, &plain, expanded->team, why) &&
                  compile_set(options->folder, registry.targets, registry.target_count, &compiling,
                              report, why);
  folder_close(out);
  catalog_registry_free(&registry);
  return ok;
}

kernel_set *build_candidate_set(const candidate_set_options *options, problem_list *problems,
                                failure *why) {
  expansion_options expanding = options->expanding;
  expanding.for_this_gpu = !options->predicts;
  expansion expanded;
  compile_report report = {0};
  bool ok = expand_for_problems(&expanded, expanding.operands.items[0], &expanding, why) &&
            (!options->needs_calibration ||
             find_device_model(expanded.gpu_arch, expanded.gpu_units, why)) &&
            keep_candidates(options, &expanded, why) &&
            write_and_compile(options, &expanded, &report, why);
  for (size_t i = 0; ok && i < expanded.problems.count; ++i)
    ok = problem_list_add_copy(problems, expanded.problems.items[i],
                               kernel_set_registry(report.set), why);
  expansion_free(&expanded);
  if (!ok) kernel_set_close(report.set);
  return ok ? report.set : NULL;
}
