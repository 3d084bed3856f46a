// Reads the command line with getopt_long. Each command declares its own options.
#ifndef TOOLS_CLI_OPTIONS_H
#define TOOLS_CLI_OPTIONS_H

#include <stddef.h>
#include <stdint.h>

#include "gen/base/failure.h"
#include "gen/base/lists.h"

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

// Lists point into argv, which it reorders.
// argv[0] is the command's name. Returns false when the command is over, with `exit_status` set:
// after printing the help, or a usage error.
bool parse_command_line(const command_syntax *syntax, int argc, char **argv, word_list *operands,
                        int *exit_status);

#endif
