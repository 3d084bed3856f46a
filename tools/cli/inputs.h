// What the commands that take problems from files share: their options, and the problems.
#ifndef TOOLS_CLI_INPUTS_H
#define TOOLS_CLI_INPUTS_H

#include "gen/import/import.h"
#include "tools/cli/options.h"

// Starts zeroed.
typedef struct input_options {
  word_list files;
  deployment deployed;
  bool skip_unserved;
} input_options;

// clang-format off
#define DEPLOYMENT_OPTIONS(o)                                                                      \
  {"tp", 0, "N", "ranks that share a model (1)", .number = &(o).deployed.tp, .min = 1,             \
   .max = 4096},                                                                                   \
  {"ep", 0, "N", "ranks that share out its experts whole (1)", .number = &(o).deployed.ep,         \
   .min = 1, .max = 4096},                                                                         \
  {"max-tokens", 0, "N", "the most tokens in one of its steps (8192)",                             \
   .number = &(o).deployed.max_tokens, .min = 1, .max = 1 << 20},                                  \
  {"context", 0, "N", "the most keys in one of its sequences (as --max-tokens)",                   \
   .number = &(o).deployed.context, .min = 1, .max = 1 << 20},                                     \
  {"page", 0, "N", "keys in a page of its cache (16)", .number = &(o).deployed.page, .min = 1,     \
   .max = 1 << 20},                                                                                \
  {"kv", 0, "dtype|fp8", "the type of its cache", .text = &(o).deployed.kv},                       \
  {"as", 0, "FAMILY", "read it as this family, or by this .lua file",                              \
   .text = &(o).deployed.family},                                                                  \
  {"dtype", 0, "TYPE", "in place of a model's type, or where a table has none",                    \
   .text = &(o).deployed.dtype},                                                                   \
  {"scale", 0, "KIND", "likewise for 8 bits: tensor, row or block", .text = &(o).deployed.scale},  \
  {"weights", 0, "FORMAT", "likewise: dtype, int4 or mxfp4", .text = &(o).deployed.weights},       \
  {"packed", 0, NULL, "projections have packed weights, so they are flatmm",                       \
   .flag = &(o).deployed.packed},                                                                  \
  {"skip-unserved", 0, NULL, "report the rows and parts that cannot be served, and go on",         \
   .flag = &(o).skip_unserved}

// `purpose` is the help of --for.
#define INPUT_OPTIONS(o, purpose)                                                                  \
  {"for", 0, "INPUT", purpose, .list = &(o).files}, DEPLOYMENT_OPTIONS(o)
// clang-format on

// Appends the problems that follow a command's first operand. They need no quotes: a word that
// starts with `key=` continues the one before it.
bool read_operand_problems(word_list operands, const ts_set *set, problem_list *list, failure *why);

// Appends the files' problems to `list`, and says on standard error what was assumed and which rows
// give none. `set` gives the names that a config defined, or is NULL. A model's problems are
// samples of its token counts: problem_counts() tells which others each stands for.
bool read_input_problems(const input_options *options, const ts_set *set, problem_list *list,
                         failure *why);

// Its two steps. The first fails on a file that cannot be read. The second fails on rows that gave
// no problem, unless they may be skipped, and on inputs without any problem.
bool import_inputs(const input_options *options, const ts_set *set, problem_list *list,
                   import_report *report, failure *why);
bool check_imported(const input_options *options, const import_report *report, size_t problem_count,
                    failure *why);

// Appends the options that were given, as a shell takes them.
void append_input_options(buffer *command, const input_options *options);

#endif
