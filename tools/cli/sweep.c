#include <stdlib.h>
#include <string.h>

#include "tools/cli/commands.h"
#include "tools/cli/shared_options.h"
#include "tools/harness/device.h"
#include "tools/sweep/merge.h"
#include "tools/sweep/run.h"

// clang-format off
#define REPORT_OPTIONS(report, strict)                                                             \
  {"junit", 0, "FILE", "write a JUnit report", .text = &(report).junit},                           \
  {"html", 0, "FILE", "write one self-contained page", .text = &(report).html},                    \
  {"strict", 0, NULL, "fail on a skip, or on a sample that lacks a value", .flag = &(strict)}
// clang-format on

static bool read_sample_size(sweep_settings *asked, failure *why) {
  const char *text = asked->sample;
  if (!text || !strcmp(text, "cover")) return true;
  if (!text[strspn(text, "0123456789")]) asked->sample_size = strtoull(text, NULL, 10);
  return asked->sample_size ||
         fail_with(why, EXIT_BAD_INPUT, "--sample takes a number from 1, or 'cover', not '%s'",
                   text);
}

static int merge_command(int argc, char **argv) {
  sweep_report report = {0};
  bool merges = false, strict = false;
  const option options[] = {{"merge", 0, NULL, "(required)", .flag = &merges},
                            REPORT_OPTIONS(report, strict),
                            {"json", 0, NULL, "print JSON lines", .flag = &report.json},
                            {0}};
  const command_syntax syntax = {
      .name = "sweep --merge",
      .operands = "RESULTS...",
      .summary =
          "Report on all shards of one sweep. Each operand is a results file, or the folder\n"
          "that a sweep was given with -o.",
      .min_operands = 1,
      .max_operands = SIZE_MAX,
      .options = options};
  word_list paths;
  int status;
  if (!parse_command_line(&syntax, argc, argv, &paths, &status)) return status;
  failure why;
  status =
      merge_shards(paths, &report, &why) ? conclude_sweep(&report, strict) : report_failure(&why);
  sweep_report_free(&report);
  return status;
}

int sweep_command(int argc, char **argv) {
  for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; ++i)
    if (!strcmp(argv[i], "--merge")) return merge_command(argc, argv);

  sweep_settings asked = {.output = "tilesmith-sweep",
                          .seed = 1,
                          .random_shapes = DEFAULT_RANDOM_SHAPES,
                          .timeout = DEFAULT_TIMEOUT,
                          .max_vgpr = NO_BUDGET,
                          .max_lds = NO_BUDGET};
  sweep_report report = {0};
  const option options[] = {
      {"output", 'o', "DIR", "for kernels and results (tilesmith-sweep)", .text = &asked.output},
      EXPANSION_OPTIONS(asked.narrowing),
      {"sample", 0, "N|cover", "N instances, or just enough for every option value",
       .text = &asked.sample},
      {"seed", 0, "S", "of the sample, shapes, data and simulator (1)", .number = &asked.seed,
       .max = INT64_MAX},
      {"random", 0, "N", "random shapes an instance, after its edges (2)",
       .number = &asked.random_shapes, .max = INT32_MAX},
      {"max-vgpr", 0, "N", "vector registers a lane, AGPRs included", .number = &asked.max_vgpr,
       .max = INT32_MAX},
      {"max-scratch", 0, "BYTES", "scratch a lane (0)", .number = &asked.max_scratch,
       .max = INT32_MAX},
      {"max-lds", 0, "BYTES", "LDS a workgroup", .number = &asked.max_lds, .max = INT32_MAX},
      {"timeout", 0, "SECONDS", "for one instance (600; 0: none)", .number = &asked.timeout,
       .max = INT32_MAX},
      {"compiler", 0, "[ARCH=]CC", "as for build", .list = &asked.compilers},
      {"launcher", 0, "PROGRAM", "as for build", .text = &asked.launcher},
      {"gpu", 0, NULL, "fail if there is no GPU, instead of simulating", .flag = &asked.gpu},
      {"simulate", 0, NULL, "simulate AMD targets even if there is a GPU", .flag = &asked.simulate},
      REPORT_OPTIONS(report, asked.strict),
      {0}};
  const command_syntax syntax = {
      .name = "sweep",
      .operands = "CONFIG",
      .summary =
          "Generate, compile, inspect and verify each instance, going on past failures. What\n"
          "passed before and has not changed is not run again.\n"
          "'tilesmith sweep --merge RESULTS...' joins the results of shards.",
      .min_operands = 1,
      .max_operands = 1,
      .options = options};
  word_list operands;
  int status;
  if (!parse_command_line(&syntax, argc, argv, &operands, &status)) return status;
  asked.config = operands.items[0];
  report.json = asked.narrowing.json;
  failure why;
  status = check_one_device(asked.gpu, asked.simulate, &why) && read_sample_size(&asked, &why) &&
                   run_sweep(&asked, &report, &why)
               ? conclude_sweep(&report, asked.strict)
               : report_failure(&why);
  sweep_report_free(&report);
  return status;
}
