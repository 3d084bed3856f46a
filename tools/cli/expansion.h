// What the commands that read a config share: the options that narrow it, and its instances.
#ifndef TOOLS_CLI_EXPANSION_H
#define TOOLS_CLI_EXPANSION_H

#include "gen/catalog/catalog.h"
#include "gen/catalog/tuning_table.h"
#include "tools/cli/inputs.h"

typedef struct expansion_options {
  word_list archs, globs, tables;
  input_options inputs;
  shard part;
  const char *templates;
  int64_t jobs;
  bool json;
  bool will_render;
  bool may_be_empty; // an architecture that --arch names need not have an instance
} expansion_options;

// clang-format off
#define EXPANSION_OPTIONS(o)                                                                       \
  {"arch", 0, "A,B", "only these architectures (default: all the config's)", .list = &(o).archs},  \
  INPUT_OPTIONS((o).inputs, "only the instances that this file's problems need"),                  \
  {"only", 0, "GLOB", "only the instances whose name matches", .list = &(o).globs},                \
  {"shard", 0, "I/N", "every N-th instance, from the I-th on", .shard = &(o).part},                \
  {"templates", 0, "DIR", "templates to use before the built-in ones", .text = &(o).templates},    \
  {"jobs", 'j', "N", "threads and compilers at a time", .number = &(o).jobs, .min = 1,             \
   .max = 1024},                                                                                   \
  {"json", 0, NULL, "print JSON lines", .flag = &(o).json}
// clang-format on

typedef struct expansion {
  config source;
  workers *team;
  catalog all;
  tuning_table tuning;
  json_t *input_files; // as an import_report has them; NULL without --for
} expansion;

// Applies --arch, --only, --for and --shard, in that order. Free the result even after a failure.
bool expand_config(expansion *result, const char *path, const expansion_options *options,
                   failure *why);
void expansion_free(expansion *result);

#endif
