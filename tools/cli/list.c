#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gen/base/json_line.h"
#include "gen/catalog/expansion.h"
#include "tools/cli/commands.h"
#include "tools/cli/shared_options.h"

// Takes over `value`, and prints it after the members of the combination.
static void print_combination(const combination *origin, json_t *value) {
  json_t *line = json_pack("{sssssoso}", "op", origin->op, "arch", origin->arch, "choices",
                           json_loads(origin->choices, 0, NULL), "where", json_text(origin->where));
  json_object_update_new(value, line);
  print_json_line(value);
}

static void list_instances(const catalog *all, bool json) {
  // Architectures share names, so a person gets headings. A program gets only names.
  bool headings = all->count && isatty(STDOUT_FILENO) &&
                  all->instances[0].row.arch != all->instances[all->count - 1].row.arch;
  for (size_t i = 0; i < all->count; ++i) {
    const instance *item = &all->instances[i];
    if (json) {
      print_combination(&item->origin, instance_json(all->names, &item->row));
      continue;
    }
    if (headings && (i == 0 || item->row.arch != item[-1].row.arch))
      printf("%s%s:\n", i ? "\n" : "", item->row.arch);
    puts(item->row.name);
  }
}

static void list_rejections(const catalog *all, shard part, bool json) {
  for (size_t i = 0; i < all->rejection_count; ++i) {
    const rejection *item = &all->rejections[i];
    if (!shard_takes(part, i)) continue;
    if (json) {
      print_combination(&item->origin, json_pack("{so}", "rejected", json_text(item->reason)));
      continue;
    }
    char *choices = describe_choices(&item->origin);
    printf("%s: %s: %s\n", item->origin.where, choices, item->reason);
    free(choices);
  }
}

int list_command(int argc, char **argv) {
  expansion_options chosen = {0};
  bool rejected = false;
  const option options[] = {
      {"rejected", 0, NULL, "list what cannot work instead, with the reason", .flag = &rejected},
      EXPANSION_OPTIONS(chosen),
      {0}};
  const command_syntax syntax = {"list", "CONFIG", "Print the config's instances, one name a line.",
                                 1,      1,        options};
  word_list operands;
  int status = EXIT_DONE;
  if (!parse_command_line(&syntax, argc, argv, &operands, &status)) return status;
  failure why;
  if (rejected && (chosen.globs.count || chosen.inputs.files.count)) {
    fail_with(&why, EXIT_BAD_INPUT,
              "--only and --for choose among instances, and --rejected lists none");
    return report_failure(&why);
  }
  chosen.may_be_empty = rejected;
  expansion expanded;
  if (!expand_config(&expanded, operands.items[0], &chosen, &why))
    status = report_failure(&why);
  else if (rejected)
    list_rejections(&expanded.all, chosen.part, chosen.json);
  else
    list_instances(&expanded.all, chosen.json);
  expansion_free(&expanded);
  return status;
}
