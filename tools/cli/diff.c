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

typedef struct query {
  word_list archs;
  input_options inputs;
  int64_t compute_units;
  bool check, json;
} query;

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
  if (json_is_null(side))
    printf("  %s  not served\n", label);
  else
    printf("  %s  %s, split_k %zu, estimate %.1f us\n", label, text_member(side, "instance"),
           size_member(side, "split_k"), json_number_value(json_object_get(side, "estimated_us")));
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

static int report(const json_t *changes, size_t unmoved, const query *asked) {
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
                  count_of(changes, "problem", "gained"), lost, unmoved);
  return lost || (asked->check && json_array_size(changes)) ? EXIT_CHECK_FAILED : EXIT_DONE;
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
                      .compute_units = asked->compute_units};
  const char **archs = chosen_archs(moves.old, moves.new, asked->archs, &why);
  if (!archs) return report_failure(&why);
  const ts_set names = names_of_both(moves.old, moves.new);
  moves.names = &names;
  problem_list problems = {0};
  json_t *changes = list_set_changes(old, new, archs);
  size_t unmoved = 0;
  bool ok = read_input_problems(&asked->inputs, &names, &problems, &why);
  for (size_t t = 0; ok && problems.count && (moves.arch = archs[t]); ++t)
    ok = add_problem_moves(&moves, &problems, changes, &unmoved, &why);
  const int status = ok ? report(changes, unmoved, asked) : report_failure(&why);
  json_decref(changes);
  problem_list_free(&problems);
  free((void *)names.definitions);
  free((void *)archs);
  return status;
}

int diff_command(int argc, char **argv) {
  query asked = {0};
  const option options[] = {
      {"arch", 0, "A,B", "only these architectures (default: all)", .list = &asked.archs},
      INPUT_OPTIONS(asked.inputs, "also show which of this file's problems move"),
      {"compute-units", 0, "N", "of the device (default: the architecture's largest part)",
       .number = &asked.compute_units, .min = 1, .max = 65536},
      {"check", 0, NULL, "exit with status 1 on any difference", .flag = &asked.check},
      {"json", 0, NULL, "print JSON lines", .flag = &asked.json},
      {0}};
  const char *summary =
      "Show the instances that were added, removed and changed between two sets, "
      "and which\nproblems move. A problem that only OLD serves is exit status 1.";
  const command_syntax syntax = {"diff", "OLD NEW", summary, 2, 2, options};
  word_list operands;
  int status = EXIT_DONE;
  if (!parse_command_line(&syntax, argc, argv, &operands, &status)) return status;
  failure why;
  compared_set old = {.path = operands.items[0]}, new = {.path = operands.items[1]};
  if ((old.files = kernel_set_open(old.path, &why))) new.files = kernel_set_open(new.path, &why);
  status = new.files ? compare(old, new, &asked) : report_failure(&why);
  kernel_set_close(old.files);
  kernel_set_close(new.files);
  return status;
}
