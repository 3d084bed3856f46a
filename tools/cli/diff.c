#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/json_line.h"
#include "gen/catalog/archs.h"
#include "gen/config/lua_json.h"
#include "tools/cli/commands.h"
#include "tools/cli/problem_moves.h"
#include "tools/cli/set_changes.h"
#include "tools/cli/shared_options.h"
#include "tools/predict/cards.h"

typedef struct query {
  word_list archs;
  input_options inputs;
  int64_t compute_units;
  const char *max_slowdown;
  double most_percent; // that as a number
  bool check, json;
} query;

typedef struct outcome {
  json_t *changes;
  size_t unmoved;
  buffer speeds;      // a line for each architecture that was predicted
  size_t over_budget; // problems that --max-slowdown fails
} outcome;

static void print_details(const json_t *details) {
  for (size_t i = 0; i < json_array_size(details); ++i) {
    const json_t *detail = json_array_get(details, i);
    printf("%s%s", i ? ", " : ": ", text_member(detail, "field"));
    if (!json_object_get(detail, "old")) continue;
    (void)fputs(" ", stdout);
    json_dumpf(json_object_get(detail, "old"), stdout, JSON_ENCODE_ANY);
    (void)fputs(" -> ", stdout);
    json_dumpf(json_object_get(detail, "new"), stdout, JSON_ENCODE_ANY);
  }
  putchar('\n');
}

static void print_side(const char *label, const json_t *side) {
  if (json_is_null(side)) {
    printf("  %s  not served\n", label);
    return;
  }
  const json_t *predicted = json_object_get(side, "predicted_us");
  printf("  %s  %s, split_k %zu, estimate %.1f us", label, text_member(side, "instance"),
         size_member(side, "split_k"), json_number_value(json_object_get(side, "estimated_us")));
  if (predicted) printf(", predicted %.1f us", json_number_value(predicted));
  putchar('\n');
}

static void print_speed(const json_t *move) {
  const json_t *slowdown = json_object_get(move, "predicted_slowdown");
  const double share = json_number_value(slowdown);
  if (json_object_get(move, "unpredicted"))
    printf("  not predicted: %s\n", text_member(move, "unpredicted"));
  else if (share)
    printf("  predicted to take %.1f%% %s%s\n", 100 * fabs(share),
           share > 0 ? "longer" : "less time",
           json_is_true(json_object_get(move, "too_slow")) ? ", past --max-slowdown" : "");
  else if (slowdown)
    printf("  predicted to take as long\n");
}

static void print_move(const json_t *move) {
  const json_t *tokens = json_object_get(move, "tokens");
  printf("%s  %s", text_member(move, "arch"), text_member(move, "problem"));
  if (tokens && !json_equal(json_array_get(tokens, 0), json_array_get(tokens, 1)))
    printf("  # and from %" JSON_INTEGER_FORMAT " tokens up to it",
           json_integer_value(json_array_get(tokens, 0)));
  putchar('\n');
  print_side("old", json_object_get(move, "old"));
  print_side("new", json_object_get(move, "new"));
  print_speed(move);
}

static void print_change(const json_t *change) {
  const char *kind = text_member(change, "kind");
  printf("%-8s ", text_member(change, "change"));
  if (!strcmp(kind, "problem")) {
    print_move(change);
    return;
  }
  printf("%s  %s", strcmp(kind, "instance") ? kind : text_member(change, "arch"),
         text_member(change, "name"));
  print_details(json_object_get(change, "details"));
}

static size_t count_of(const json_t *changes, const char *kind, const char *change) {
  size_t count = 0;
  for (size_t i = 0; i < json_array_size(changes); ++i) {
    const json_t *c = json_array_get(changes, i);
    count += !strcmp(text_member(c, "kind"), kind) && !strcmp(text_member(c, "change"), change);
  }
  return count;
}

static int report(const outcome *found, const query *asked) {
  const json_t *changes = found->changes;
  for (size_t i = 0; i < json_array_size(changes); ++i)
    if (asked->json)
      print_json_line(json_incref(json_array_get(changes, i)));
    else
      print_change(json_array_get(changes, i));
  FILE *to = asked->json ? stderr : stdout;
  const size_t lost = count_of(changes, "problem", "lost");
  (void)fprintf(to, "instances: %zu added, %zu removed, %zu changed\n",
                count_of(changes, "instance", "added"), count_of(changes, "instance", "removed"),
                count_of(changes, "instance", "changed"));
  if (asked->inputs.files.count)
    (void)fprintf(to, "problems: %zu moved, %zu changed, %zu gained, %zu lost, %zu as before\n",
                  count_of(changes, "problem", "moved"), count_of(changes, "problem", "changed"),
                  count_of(changes, "problem", "gained"), lost, found->unmoved);
  if (found->speeds.size) (void)fputs(found->speeds.data, to);
  (void)fflush(stdout);
  if (found->over_budget)
    (void)fprintf(stderr,
                  "tilesmith: --max-slowdown %s fails %zu problem%s: predicted to be slower than "
                  "that, or not predicted\n",
                  asked->max_slowdown, found->over_budget, found->over_budget == 1 ? "" : "s");
  return lost || found->over_budget || (asked->check && json_array_size(changes))
             ? EXIT_CHECK_FAILED
             : EXIT_DONE;
}

// Of the changes from `first` on, which are one architecture's problems.
static void judge_speeds(outcome *found, size_t first, const device_model *card,
                         const query *asked) {
  size_t faster = 0, slower = 0, unpredicted = 0;
  double worst = 0;
  for (size_t i = first; i < json_array_size(found->changes); ++i) {
    json_t *move = json_array_get(found->changes, i);
    const json_t *slowdown = json_object_get(move, "predicted_slowdown");
    const double share = json_number_value(slowdown);
    faster += share < 0;
    slower += share > 0;
    unpredicted += json_object_get(move, "unpredicted") != NULL;
    worst = fmax(worst, share);
    if (!asked->max_slowdown || !slowdown) continue;
    const bool too_slow = round(1000 * share) / 10 > asked->most_percent;
    json_object_set_new(move, "too_slow", json_boolean(too_slow));
    found->over_budget += too_slow;
  }
  if (asked->max_slowdown) found->over_budget += unpredicted;
  char *title = card_title(card);
  buffer_printf(&found->speeds, "predicted on %s: %zu faster, %zu slower", title, faster, slower);
  if (slower) buffer_printf(&found->speeds, " by up to %.1f%%", 100 * worst);
  if (unpredicted) buffer_printf(&found->speeds, ", %zu not predicted", unpredicted);
  buffer_printf(&found->speeds, "\n");
  free(title);
}

static bool has_arch(const ts_set *set, const char *arch) {
  for (size_t t = 0; t < set->target_count; ++t)
    if (!strcmp(set->targets[t].arch, arch)) return true;
  return false;
}

// Leaves without a card an architecture that is not predicted. On one that a set lacks, problems
// are only gained or lost.
static bool plan_speeds(speed_query *speed, const char *arch, const query *asked, failure *why) {
  if (!has_arch(kernel_set_registry(speed->old), arch) ||
      !has_arch(kernel_set_registry(speed->new), arch))
    return true;
  const speed_obstacle obstacle = find_card(speed, arch, asked->compute_units, why);
  if (obstacle != NO_OBSTACLE && asked->max_slowdown)
    return fail_within(why, "--max-slowdown cannot judge %s (--arch chooses others)", arch);
  if (obstacle == PREDICTION_BROKEN)
    (void)fprintf(stderr, "tilesmith: note: %s is not predicted: %s\n", arch, why->message);
  return true;
}

// All architectures are planned first, so that a refusal comes before the long part.
static bool add_problems(outcome *found, move_query moves, speed_query pair,
                         const problem_list *problems, const char *const *archs, const query *asked,
                         failure *why) {
  size_t count = 0;
  while (archs[count])
    ++count;
  speed_query *speeds = allocate_zeroed(count + 1, sizeof *speeds);
  bool ok = true, predicts = false;
  for (size_t t = 0; ok && t < count; ++t) {
    speeds[t] = pair;
    ok = plan_speeds(&speeds[t], archs[t], asked, why);
    predicts |= speeds[t].card != NULL;
  }
  if (ok && asked->max_slowdown && !predicts)
    ok = fail_with(why, EXIT_BAD_INPUT, "--max-slowdown needs an architecture that both sets have");
  for (size_t t = 0; ok && t < count; ++t) {
    const size_t first = json_array_size(found->changes);
    moves.arch = archs[t];
    moves.speed = speeds[t].card ? &speeds[t] : NULL;
    ok = add_problem_moves(&moves, problems, found->changes, &found->unmoved, why);
    if (ok && moves.speed) judge_speeds(found, first, speeds[t].card, asked);
  }
  free(speeds);
  return ok;
}

// Those of either set that were asked for, and then NULL. NULL on a failure.
static const char **chosen_archs(const ts_set *old, const ts_set *new, word_list words,
                                 failure *why) {
  const size_t most = old->target_count + new->target_count;
  const char **archs = (const char **)allocate_zeroed(most + 1, sizeof(char *));
  size_t count = 0, kept = 0;
  for (size_t t = 0; t < most; ++t) {
    archs[count] =
        t < old->target_count ? old->targets[t].arch : new->targets[t - old->target_count].arch;
    size_t first = 0;
    while (strcmp(archs[first], archs[count]) != 0)
      ++first;
    count += first == count;
  }
  bool *wanted = allocate_zeroed(count, sizeof *wanted);
  const bool ok = choose_archs(words, archs, count, "the pair of sets", wanted, why);
  for (size_t t = 0; t < count; ++t)
    if (wanted[t]) archs[kept++] = archs[t];
  archs[kept] = NULL;
  free(wanted);
  if (!ok) free((void *)archs);
  return ok ? archs : NULL;
}

// A problem may use a name that only one of the sets defines.
static ts_set names_of_both(const ts_set *old, const ts_set *new) {
  const size_t count = new->definition_count + old->definition_count;
  ts_definition *all = allocate_zeroed(count, sizeof *all);
  for (size_t i = 0; i < count; ++i)
    all[i] = i < new->definition_count ? new->definitions[i]
                                       : old->definitions[i - new->definition_count];
  return (ts_set){
      .definitions = all, .definition_count = count, .own_operators = new->own_operators};
}

static int compare(compared_set old, compared_set new, const query *asked) {
  failure why;
  move_query moves = {.old = kernel_set_registry(old.files),
                      .new = kernel_set_registry(new.files),
                      .compute_units = asked->compute_units,
                      .must_predict = asked->max_slowdown != NULL};
  const char **archs = chosen_archs(moves.old, moves.new, asked->archs, &why);
  if (!archs) return report_failure(&why);
  const ts_set names = names_of_both(moves.old, moves.new);
  moves.names = &names;
  problem_list problems = {0};
  outcome found = {.changes = list_set_changes(old, new, archs)};
  const speed_query pair = {.old = old.files, .new = new.files, .names = &names};
  bool ok = read_input_problems(&asked->inputs, &names, &problems, &why);
  if (ok && problems.count)
    ok = add_problems(&found, moves, pair, &problems, archs, asked, &why);
  else if (ok && asked->max_slowdown)
    ok = fail_with(&why, EXIT_BAD_INPUT, "--max-slowdown needs problems, from --for");
  const int status = ok ? report(&found, asked) : report_failure(&why);
  json_decref(found.changes);
  buffer_free(&found.speeds);
  problem_list_free(&problems);
  free((void *)names.definitions);
  free((void *)archs);
  return status;
}

static bool read_max_slowdown(query *asked, failure *why) {
  if (!asked->max_slowdown) return true;
  char *end;
  asked->most_percent = strtod(asked->max_slowdown, &end);
  return (end != asked->max_slowdown && (!*end || !strcmp(end, "%")) &&
          isfinite(asked->most_percent) && asked->most_percent >= 0) ||
         fail_with(why, EXIT_BAD_INPUT,
                   "--max-slowdown takes a percentage from 0 up, such as 5 or 2.5%%, not '%s'",
                   asked->max_slowdown);
}

int diff_command(int argc, char **argv) {
  query asked = {0};
  const option options[] = {
      {"arch", 0, "A,B", "only these architectures (default: all)", .list = &asked.archs},
      INPUT_OPTIONS(asked.inputs, "also show which of this file's problems move"),
      {"compute-units", 0, "N", "of the device (default: the architecture's largest part)",
       .number = &asked.compute_units, .min = 1, .max = 65536},
      {"check", 0, NULL, "exit with status 1 on any difference", .flag = &asked.check},
      {"max-slowdown", 0, "PERCENT", "also if a problem is predicted to take this much longer",
       .text = &asked.max_slowdown},
      {"json", 0, NULL, "print JSON lines", .flag = &asked.json},
      {0}};
  const char *summary =
      "Show the instances that were added, removed and changed between two sets, "
      "and which\nproblems move, with their predicted times if both sets are compiled for an AMD "
      "Instinct.\nA problem that only OLD serves is exit status 1.";
  const command_syntax syntax = {"diff", "OLD NEW", summary, 2, 2, options};
  word_list operands;
  int status = EXIT_DONE;
  if (!parse_command_line(&syntax, argc, argv, &operands, &status)) return status;
  failure why;
  if (!read_max_slowdown(&asked, &why)) return report_failure(&why);
  compared_set old = {.path = operands.items[0]}, new = {.path = operands.items[1]};
  if ((old.files = kernel_set_open(old.path, &why))) new.files = kernel_set_open(new.path, &why);
  status = new.files ? compare(old, new, &asked) : report_failure(&why);
  kernel_set_close(old.files);
  kernel_set_close(new.files);
  return status;
}
