#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "gen/base/spelling.h"
#include "runtime/include/tilesmith.h"
#include "tools/cli/commands.h"
#include "tools/cli/options.h"

static const struct {
  const char *name, *summary;
  int (*run)(int argc, char **argv);
} commands[] = {
    {"generate", "write a config's kernels, registry and build files", generate_command},
    {"build", "generate, then compile with Ninja", build_command},
    {"list", "print a config's instances, or what it rejects", list_command},
    {"select", "show which instance of a set serves a problem, and why", select_command},
    {"problems", "print model configs, shape tables and logs as problem lines", problems_command},
    {"diff", "compare two sets: their instances, and which problems move", diff_command},
    {"verify", "run a set's kernels against the reference", verify_command},
    {"inspect", "show registers, LDS, occupancy and hot loops of a compiled set", inspect_command},
    {"predict", "predict times on AMD Instinct from a compiled set, without a GPU",
     predict_command},
    {"sweep", "generate, compile, inspect and verify every instance", sweep_command},
    {"tune", "time a set's instances on the GPU, and write the winners to a table", tune_command},
};
enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

static void print_help(FILE *to) {
  (void)fputs("Usage: tilesmith COMMAND [ARGUMENT]...\n\n"
              "Tilesmith generates specialised HIP kernels from a Lua config.\n\nCommands:\n",
              to);
  for (size_t i = 0; i < COMMAND_COUNT; ++i)
    (void)fprintf(to, "  %-10s %s\n", commands[i].name, commands[i].summary);
  (void)fputs(
      "\n'tilesmith COMMAND --help' shows a command's options, and 'tilesmith --version' the\n"
      "version. Exit status: 0 done, 1 something failed or is not served, 2 bad input.\n",
      to);
}

static int run_command(int argc, char **argv) {
  const char *names[COMMAND_COUNT + 2] = {[COMMAND_COUNT] = "--help", "--version"};
  for (size_t i = 0; i < COMMAND_COUNT; ++i) {
    if (!strcmp(argv[0], commands[i].name)) return commands[i].run(argc, argv);
    names[i] = commands[i].name;
  }
  failure why;
  fail_with(&why, EXIT_BAD_INPUT, "unknown command '%s'; did you mean '%s'?", argv[0],
            nearest_spelling(argv[0], names, COMMAND_COUNT + 2));
  return report_failure(&why);
}

static int run(int argc, char **argv) {
  if (argc < 2) {
    print_help(stderr);
    return EXIT_BAD_INPUT;
  }
  if (!strcmp(argv[1], "help") && argc > 2 && *argv[2] != '-' && strcmp(argv[2], "help") != 0)
    return run_command(2, (char *[]){argv[2], "--help", NULL});
  if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
    print_help(stdout);
  else if (!strcmp(argv[1], "--version"))
    puts("tilesmith " TS_VERSION);
  else
    return run_command(argc - 1, argv + 1);
  return EXIT_DONE;
}

int main(int argc, char **argv) {
  (void)signal(SIGXFSZ, SIG_IGN); // a limit on file size is then an error like a full disk
  (void)signal(SIGCHLD, SIG_DFL); // inherited as ignored, it would hide our children's status
  int status = run(argc, argv);
  if (!fflush(stdout) && !ferror(stdout)) return status;
  (void)fprintf(stderr, "tilesmith: cannot write the output: %s\n", strerror(errno));
  return status ? status : EXIT_CHECK_FAILED;
}
