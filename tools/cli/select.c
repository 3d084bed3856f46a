#include <stdlib.h>
#include <string.h>

#include "gen/set/kernel_set.h"
#include "tools/cli/commands.h"
#include "tools/cli/role_row.h"
#include "tools/cli/set_queries.h"
#include "tools/cli/shared_options.h"

typedef struct query {
  word_list archs;
  input_options inputs;
  const char *instance;
  int64_t compute_units, runners_up;
  bool json, explain, each, require_tuned, ignore_tuning;
} query;

typedef struct survey {
  const query *asked;
  const ts_set *set;
  bool *wanted; // for each of the set's targets
  adviser *advising;
  coverage_tally tally;
  role_row row;
  int status;
} survey;

static bool is_left_out(const survey *s, const ts_target *target, const problem *item) {
  if (!*problem_origin(item) || problem_type_exists(item, target)) return false;
  for (size_t t = 0; t < s->set->target_count; ++t)
    if (s->wanted[t] && problem_type_exists(item, &s->set->targets[t])) return true;
  return false;
}

// A selection's name is its row's own string.
static coverage coverage_of(survey *s, ts_context *context, const problem *item) {
  ts_selection selection;
  if (problem_select(item, context, s->asked->instance, &selection) != TS_OK) return UNCOVERED;
  role_row_add_instance(&s->row, selection.instance, problem_counts(item).last);
  for (size_t i = 0; i < s->set->instance_count; ++i)
    if (s->set->instances[i].name == selection.instance)
      return s->set->instances[i].general ? BY_GENERAL : BY_SPECIALISED;
  return UNCOVERED;
}

// A model's problem stands for a range of token counts. Leaves in `worse` the least covered one of
// them, unless that is the problem itself.
static bool find_worst_count(survey *s, ts_context *context, const problem *item,
                             problem_list *worse, failure *why) {
  const count_range counts = problem_counts(item);
  coverage worst = coverage_of(s, context, item);
  for (int64_t count = counts.first; count < counts.last && worst != UNCOVERED; ++count) {
    if (!problem_list_add_count(worse, item, count, s->set, why)) return false;
    const coverage here = coverage_of(s, context, worse->items[worse->count - 1]);
    if (here > worst)
      worst = here;
    else
      problem_list_drop_last(worse);
  }
  return true;
}

static void judge(survey *s, ts_context *context, const ts_target *target, const problem *item) {
  const query *asked = s->asked;
  finding found = {.item = item,
                   .context = context,
                   .ranked = rank_instances(s->set, context, item, asked->instance),
                   .forced = asked->instance != NULL,
                   .runners_up = (size_t)asked->runners_up};
  found.covered = is_left_out(s, target, item) ? LEFT_OUT : coverage_of(s, context, item);
  const bool falls_short =
      found.covered == UNCOVERED || (found.covered == BY_GENERAL && asked->require_tuned);
  if (!found.forced && (found.covered == UNCOVERED || found.covered == BY_GENERAL))
    found.wanted = advise(s->advising, context, item);
  if (found.covered == BY_GENERAL && found.wanted.general) found.wanted.line = NULL;

  if (asked->json)
    print_finding_as_json(&found);
  else if (asked->explain || !*problem_origin(item))
    print_finding_in_full(&found);
  else if (s->row.role)
    role_row_add_finding(&s->row, &found);
  else
    print_finding_briefly(&found);
  ++s->tally.counts[found.covered];
  if (falls_short && found.wanted.line) tally_config_line(&s->tally, found.wanted.line);
  if (falls_short && s->status == EXIT_DONE) s->status = EXIT_CHECK_FAILED;
  if (found.ranked.status != TS_OK && found.ranked.status != TS_NOT_SERVED)
    s->status = EXIT_BAD_INPUT;
  ranking_free(&found.ranked);
}

static bool select_on(survey *s, const ts_target *target, const problem_list *problems,
                      failure *why) {
  const ts_options options = {.size = sizeof options,
                              .select_for_arch = target->arch,
                              .compute_units = s->asked->compute_units,
                              .ignore_tuning = s->asked->ignore_tuning};
  ts_context *context = NULL;
  if (ts_open(s->set, &options, &context) != TS_OK)
    return fail_with(why, EXIT_BAD_INPUT, "%s", ts_last_error());
  note_fallbacks(problems, target);
  bool ok = true;
  for (size_t i = 0; ok && i < problems->count; ++i) {
    const problem *item = problem_on(problems->items[i], target);
    problem_list worse = {0};
    if (!s->asked->json && !s->asked->explain && !s->asked->each)
      role_row_begin(&s->row, item, target->arch);
    ok = find_worst_count(s, context, item, &worse, why);
    if (ok) judge(s, context, target, worse.count ? worse.items[worse.count - 1] : item);
    problem_list_free(&worse);
  }
  role_row_end(&s->row);
  ts_close(context);
  return ok;
}

// Sets `status` for problems that fall short; fails only on bad input.
static bool select_on_archs(const ts_set *set, const problem_list *problems, const query *asked,
                            int *status, failure *why) {
  survey s = {.asked = asked, .set = set, .wanted = wanted_targets(asked->archs, set, why)};
  if (!s.wanted) return false;
  s.advising = adviser_new(set);
  bool ok = true;
  for (size_t t = 0; asked->instance && !asked->archs.count && t < set->target_count; ++t)
    s.wanted[t] = instance_named(set, set->targets[t].arch, asked->instance) != NULL;
  for (size_t t = 0; ok && t < set->target_count; ++t)
    ok = !s.wanted[t] || select_on(&s, &set->targets[t], problems, why);
  if (ok && asked->inputs.files.count) print_tally(asked->json ? stderr : stdout, &s.tally);
  *status = s.status;
  tally_free(&s.tally);
  adviser_free(s.advising);
  free(s.wanted);
  return ok;
}

int select_command(int argc, char **argv) {
  query asked = {.runners_up = 3};
  const option options[] = {
      {"arch", 0, "A,B", "on these architectures (default: all the set's)", .list = &asked.archs},
      INPUT_OPTIONS(asked.inputs, "also the problems in this file"),
      {"require-tuned", 0, NULL, "also fail where only a general instance serves",
       .flag = &asked.require_tuned},
      {"ignore-tuning", 0, NULL, "select as if the set had no tuning table",
       .flag = &asked.ignore_tuning},
      {"each", 0, NULL, "give a model's problems one by one, not a row for each role",
       .flag = &asked.each},
      {"explain", 0, NULL, "give a file's problems in full too", .flag = &asked.explain},
      {"instance", 0, "NAME", "force this instance", .text = &asked.instance},
      {"compute-units", 0, "N", "of the device (default: the architecture's largest part)",
       .number = &asked.compute_units, .min = 1, .max = 65536},
      {"runners-up", 0, "N", "how many to show (default: 3)", .number = &asked.runners_up,
       .max = 1000000},
      {"json", 0, NULL, "print JSON lines", .flag = &asked.json},
      {0}};
  const char *summary = "Show which instance serves each problem, and why. It needs no GPU, and "
                        "the set\nneed not be compiled.";
  const command_syntax syntax = {"select", "SET [PROBLEM]...", summary, 1, SIZE_MAX, options};
  word_list operands;
  int status = EXIT_DONE;
  if (!parse_command_line(&syntax, argc, argv, &operands, &status)) return status;
  failure why;
  kernel_set *set = kernel_set_open(operands.items[0], &why);
  if (!set) return report_failure(&why);
  const ts_set *registry = kernel_set_registry(set);
  problem_list problems = {0};
  if (!read_some_problems("select", operands, &asked.inputs, registry, &problems, &why) ||
      !check_instance_name(registry, asked.instance, &why) ||
      !select_on_archs(registry, &problems, &asked, &status, &why))
    status = report_failure(&why);
  problem_list_free(&problems);
  kernel_set_close(set);
  return status;
}
