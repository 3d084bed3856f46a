#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "gen/base/json_line.h"
#include "gen/base/memory.h"
#include "gen/base/spelling.h"
#include "tools/cli/commands.h"
#include "tools/cli/options.h"
#include "tools/cli/set_queries.h"
#include "tools/inspect/report.h"

typedef struct query {
  word_list archs;
  const char *instance, *only, *problem;
  shard shard;
  int64_t loop;
  bool no_run, listing, json;
} query;

typedef struct survey {
  const query *asked;
  kernel_set *files;
  const ts_set *set;
  size_t matched; // so far, in all shards
  int status;
} survey;

static bool matches(const query *asked, const ts_instance *instance, const char *arch) {
  return !strcmp(instance->arch, arch) &&
         (!asked->instance || !strcmp(instance->name, asked->instance)) &&
         (!asked->only || !fnmatch(asked->only, instance->name, 0));
}

static bool prints_table(const query *asked) {
  return !asked->json && !asked->instance && !asked->listing;
}

// A broken instance fails the command, but does not hide the others.
static void show_instance(survey *s, inspector *tool, const ts_instance *instance) {
  const query *asked = s->asked;
  instance_report report;
  failure why;
  if (!inspect_instance(tool, instance, asked->problem, (uint32_t)asked->loop - 1, &report, &why)) {
    if (asked->json)
      print_json_line(json_pack("{ssssso}", "instance", instance->name, "arch", instance->arch,
                                "error", json_text(why.message)));
    else
      (void)fprintf(stderr, "tilesmith: %s on %s: %s\n", instance->name, instance->arch,
                    why.message);
    s->status = why.exit_status;
    return;
  }
  if (asked->json)
    print_json_line(inspection_json(&report, asked->listing));
  else if (prints_table(asked))
    print_inspection_row(&report);
  else
    print_inspection_details(&report, asked->listing);
  instance_report_free(tool, &report);
}

static bool show_architecture(survey *s, const ts_target *target, failure *why) {
  inspector tool = {0};
  for (size_t i = 0; i < s->set->instance_count && s->status != EXIT_BAD_INPUT; ++i) {
    const ts_instance *instance = &s->set->instances[i];
    if (!matches(s->asked, instance, target->arch) || !shard_takes(s->asked->shard, s->matched++))
      continue;
    if (!tool.inspect) {
      const inspector_runs runs = {.simulate = !s->asked->no_run,
                                   .predict = !s->asked->no_run && s->asked->listing};
      if (!inspector_open(&tool, s->files, target, runs, why)) return false;
      if (prints_table(s->asked)) print_inspection_heading(target->arch, tool.dev != NULL);
    }
    show_instance(s, &tool, instance);
  }
  inspector_close(&tool);
  return true;
}

static bool nothing_matches(const survey *s, failure *why) {
  const char *wanted = s->asked->instance;
  const char **names = (const char **)allocate_zeroed(s->set->instance_count + 1, sizeof(char *));
  for (size_t i = 0; i < s->set->instance_count; ++i)
    names[i] = s->set->instances[i].name;
  const char *nearest =
      wanted && names[0] ? nearest_spelling(wanted, names, s->set->instance_count) : NULL;
  free((void *)names);
  if (nearest && strcmp(nearest, wanted) != 0)
    return fail_with(why, EXIT_BAD_INPUT, "no instance is called '%s'; did you mean '%s'?", wanted,
                     nearest);
  return fail_with(why, EXIT_BAD_INPUT, "no instance of the set matches");
}

static bool show_set(survey *s, failure *why) {
  bool *chosen = wanted_targets(s->asked->archs, s->set, why), shown = chosen != NULL;
  for (size_t i = 0; shown && i < s->set->target_count; ++i)
    if (chosen[i]) shown = show_architecture(s, &s->set->targets[i], why);
  free(chosen);
  return shown && (s->matched || nothing_matches(s, why));
}

int inspect_command(int argc, char **argv) {
  query asked = {.loop = 1};
  const option options[] = {
      {"arch", 0, "A,B", "only these architectures (default: all the set's)", .list = &asked.archs},
      {"only", 0, "GLOB", "only the instances whose name matches", .text = &asked.only},
      {"shard", 0, "I/N", "every N-th instance, from the I-th on", .shard = &asked.shard},
      {"problem", 0, "PROBLEM", "simulate this (default: one whole tile)", .text = &asked.problem},
      {"no-run", 0, NULL, "only read the code object", .flag = &asked.no_run},
      {"loop", 0, "N", "show the N-th hottest loop (default: 1)", .number = &asked.loop, .min = 1,
       .max = 1000},
      {"listing", 0, NULL, "add the hot loop's instructions, with predicted stalls",
       .flag = &asked.listing},
      {"json", 0, NULL, "print JSON lines", .flag = &asked.json},
      {0}};
  const command_syntax syntax = {
      "inspect",
      "SET [INSTANCE]",
      "Show a compiled set's registers, LDS, occupancy and hot loops, and from a simulated run\n"
      "its bank conflicts and useful global bytes. Naming an instance gives the details.",
      1,
      2,
      options};
  word_list operands;
  survey s = {.asked = &asked, .status = EXIT_DONE};
  if (!parse_command_line(&syntax, argc, argv, &operands, &s.status)) return s.status;
  if (operands.count > 1) asked.instance = operands.items[1];
  failure why;
  if (asked.problem && asked.no_run) {
    fail_with(&why, EXIT_BAD_INPUT, "--problem and --no-run contradict each other");
    return report_failure(&why);
  }
  if (!(s.files = kernel_set_open(operands.items[0], &why))) return report_failure(&why);
  s.set = kernel_set_registry(s.files);
  if (!show_set(&s, &why)) s.status = report_failure(&why);
  kernel_set_close(s.files);
  return s.status;
}
