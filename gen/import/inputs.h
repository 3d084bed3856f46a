// What the commands that take problems from files share: their options, and the problems.
#ifndef GEN_IMPORT_INPUTS_H
#define GEN_IMPORT_INPUTS_H

#include "gen/base/lists.h"
#include "gen/import/import.h"

// Starts zeroed.
typedef struct input_options {
  word_list files;
  deployment deployed;
  bool skip_unserved;
} input_options;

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
