// tilesmith-aiter: runs the assembly kernels of a checkout of ROCm/aiter on the simulator, and
// compares our kernels with its published times.
#include <stdio.h>
#include <string.h>

#include "tools/aiter/calibration/calibrate.h"
#include "tools/aiter/calibration/timed_rows.h"
#include "tools/aiter/check/check.h"
#include "tools/aiter/checkout/survey.h"
#include "tools/aiter/comparison/compare.h"
#include "tools/aiter/comparison/decode.h"
#include "tools/aiter/comparison/sample.h"

static const struct {
  const char *name, *operands, *summary;
  bool (*run)(const char *first, word_list others, failure *why);
} commands[] = {
    {"load", "CHECKOUT [WORD]...",
     "counts the code objects that load, and names unknown instructions", survey_code_objects},
    {"check", "CHECKOUT [WORD]...",
     "runs kernels on small random problems, and compares with double precision", check_kernels},
    {"rows", "CHECKOUT [WORD]...",
     "lists the published times that calibration may use, and counts the others", list_timed_rows},
    {"calibrate", "CHECKOUT [TILESMITH]",
     "fits the timing model to those, and updates that checkout of Tilesmith", calibrate},
    {"sample", "CHECKOUT SEED [LINES]",
     "draws the best published times of LINES (9) problems in each group, as CSV", draw_sample},
    {"look-up", "CHECKOUT SAMPLE", "prints a sample's problems with this checkout's best times",
     look_up_sample},
    {"compare", "SAMPLE SET...",
     "predicts our time for each line of a sample, as JSON lines for tools/bench-report",
     compare_with_sample},
    {"decode", "CHECKOUT [SET]...",
     "predicts paged and latent decode on both sides; without sets, lists the problems",
     compare_decode},
};
enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

static void print_help(FILE *to) {
  (void)fputs("Usage: tilesmith-aiter COMMAND OPERAND...\n\n"
              "CHECKOUT is a checkout of ROCm/aiter. Words keep only what has one of them in its "
              "name.\n\n",
              to);
  for (size_t i = 0; i < COMMAND_COUNT; ++i)
    (void)fprintf(to, "  %s %s\n      %s\n", commands[i].name, commands[i].operands,
                  commands[i].summary);
}

int main(int argc, char **argv) {
  if (argc > 1 && !strcmp(argv[argc - 1], "--help")) {
    print_help(stdout);
    return EXIT_DONE;
  }
  if (argc < 3) {
    print_help(stderr);
    return EXIT_BAD_INPUT;
  }
  failure why;
  const word_list words = {(const char *const *)argv + 3, (size_t)argc - 3};
  for (size_t i = 0; i < COMMAND_COUNT; ++i) {
    if (strcmp(argv[1], commands[i].name) != 0) continue;
    const bool done = commands[i].run(argv[2], words, &why);
    (void)fflush(stdout);
    return done ? EXIT_DONE : report_failure(&why);
  }
  fail_with(&why, EXIT_BAD_INPUT, "unknown command '%s'; --help lists them", argv[1]);
  return report_failure(&why);
}
