// What commands that read a set check of their arguments.
#ifndef TOOLS_CLI_SET_QUERIES_H
#define TOOLS_CLI_SET_QUERIES_H

#include "gen/import/inputs.h"

// Returns a flag for each of the set's targets, which the caller frees. NULL on failure.
bool *wanted_targets(word_list archs, const ts_set *set, failure *why);

// Fails on a set without instances, too. `name` may be NULL.
bool check_instance_name(const ts_set *set, const char *name, failure *why);

// The problems after the first operand, and those of --for. Fails if there are none.
bool read_some_problems(const char *command, word_list operands, const input_options *inputs,
                        const ts_set *set, problem_list *problems, failure *why);

#endif
