// Reads the command line with getopt_long. Each command declares its own options.
#ifndef TOOLS_CLI_OPTIONS_H
#define TOOLS_CLI_OPTIONS_H

#include <stddef.h>
#include <stdint.h>

#include "gen/base/failure.h"

// Points into argv, which the parser reorders: nothing needs freeing.
typedef struct word_list {
  const char *const *items;
  size_t count;
} word_list;

// `--shard I/N`. Zeroed, it takes everything.
typedef struct shard {
  int64_t index, count;
} shard;

// Exactly one of the destinations is set, and says what the option takes.
typedef struct command_option {
  const char *name; // without the dashes
  char letter;      // the short form, or 0
  const char *value_name, *help;
  bool *flag;
  const char **text;
  word_list *list; // may be repeated
  shard *shard;
  int64_t *number;
  int64_t min, max; // of `number`
} option;

typedef struct command_syntax {
  const char *name;
  const char *operands; // for the usage line: "SET [PROBLEM]..."
  const char *summary;
  size_t min_operands, max_operands;
  const option *options; // ends with a zeroed one
} command_syntax;

// argv[0] is the command's name. Returns false when the command is over, with `exit_status` set:
// after printing the help, or a usage error.
bool parse_command_line(const command_syntax *syntax, int argc, char **argv, word_list *operands,
                        int *exit_status);

// Whether the shard takes the item at `position`, counted from 0.
bool shard_takes(shard part, size_t position);

// Prints the message to standard error and returns its exit status.
int report_failure(const failure *why);

#endif
