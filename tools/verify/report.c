#include "tools/verify/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "gen/base/json_line.h"
#include "gen/base/memory.h"

static const char *const outcomes[] = {
    [CHECK_PASSED] = "passed", [CHECK_FAILED] = "failed", [CHECK_SKIPPED] = "skipped"};

// The caller frees it.
static char *reproducing_command(const report *out, const device *dev, const check_result *result) {
  buffer command = {0};
  buffer_printf(&command, "tilesmith verify");
  buffer_shell_word(&command, out->set_folder);
  if (*result->problem) buffer_shell_word(&command, result->problem);
  buffer_printf(&command, " --arch %s", dev->options.arch);
  if (result->instance) buffer_printf(&command, " --instance %s", result->instance);
  buffer_printf(&command, " --seed %" PRIu64 "%s", dev->options.seed,
                dev->simulated ? " --simulate" : " --gpu");
  return command.data;
}

static void print_json(const device *dev, const check_result *result, const char *command) {
  print_json_line(json_pack(
      "{ss ss ss sb ss* ss* si si sf so* so*}", "result", outcomes[result->outcome], "arch",
      dev->options.arch, "device", dev->device, "simulated", dev->simulated, "instance",
      result->instance, "problem", *result->problem ? result->problem : NULL, "shapes",
      result->shapes_run, "refused", result->shapes_refused, "bound_used", result->bound_used,
      "message", result->outcome == CHECK_PASSED ? NULL : json_text(result->why.message),
      "reproduce", command ? json_text(command) : NULL));
}

static void print_text(const device *dev, const check_result *result, const char *command) {
  printf("%-7s %s (%s)", result->outcome == CHECK_FAILED ? "FAILED" : outcomes[result->outcome],
         dev->options.arch, dev->device);
  if (result->instance) printf("  %s", result->instance);
  if (*result->problem)
    printf("  %s", result->problem);
  else if (result->outcome == CHECK_PASSED)
    printf("  %d shapes", result->shapes_run);
  if (result->shapes_refused) printf(" (%d refused)", result->shapes_refused);
  if (result->outcome != CHECK_PASSED) printf("\n        %s", result->why.message);
  if (command) printf("\n        %s", command);
  putchar('\n');
}

void report_device(const report *out, const device *dev) {
  const char *no_gpu = dev->no_gpu.message;
  if (!dev->simulated || (out->json && !*no_gpu)) return;
  (void)fprintf(out->json ? stderr : stdout, "%s runs on the simulator%s%s\n", dev->options.arch,
                *no_gpu ? ", in place of a GPU: " : "", no_gpu);
}

void report_result(report *out, const device *dev, const check_result *result) {
  ++out->counts[result->outcome];
  char *command = result->outcome == CHECK_FAILED ? reproducing_command(out, dev, result) : NULL;
  (out->json ? print_json : print_text)(dev, result, command);
  (void)fflush(stdout); // each line is the progress, and outlives a hang
  free(command);
}

void report_totals(const report *out) {
  FILE *to = out->json ? stderr : stdout;
  (void)fprintf(to, "%" PRId64 " passed, %" PRId64 " failed", out->counts[CHECK_PASSED],
                out->counts[CHECK_FAILED]);
  if (out->counts[CHECK_SKIPPED])
    (void)fprintf(to, ", %" PRId64 " skipped", out->counts[CHECK_SKIPPED]);
  (void)fputc('\n', to);
}
