// What the commands that read a config share: the options that narrow it, and its instances.
#ifndef GEN_EXPANSION_H
#define GEN_EXPANSION_H

#include "gen/catalog/catalog.h"
#include "gen/catalog/tuning_table.h"
#include "gen/import/inputs.h"

typedef struct expansion_options {
  word_list archs, globs, tables;
  input_options inputs;
  word_list operands; // the config, and then problems; or none
  shard part;
  const char *templates;
  int64_t jobs;
  bool json;
  bool will_render;
  bool for_this_gpu; // in place of `archs`
  bool may_be_empty; // an architecture that --arch names need not have an instance
} expansion_options;

typedef struct expansion {
  config source;
  workers *team;
  catalog all;
  tuning_table tuning;
  problem_list problems;
  const char *gpu_arch; // these two if it is for this GPU
  int64_t gpu_units;
  json_t *input_files; // as an import_report has them; NULL without --for
} expansion;

// Applies --arch, --only, --for and --shard, in that order. Free the result even after a failure.
bool expand_config(expansion *result, const char *path, const expansion_options *options,
                   failure *why);
// Its first part: all instances that the problems could get, also through open keys.
bool expand_for_problems(expansion *result, const char *path, const expansion_options *options,
                         failure *why);
void expansion_free(expansion *result);

#endif
