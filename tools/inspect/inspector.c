#include "tools/inspect/inspector.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gen/base/files.h"
#include "runtime/drivers/library.h"
#include "tools/ops/operators.h"

// Enough K tiles for the deepest pipeline to go round its loop twice.
enum { PROFILED_K_TILES = 16 };
// Enough for the loop to outweigh the rest of the kernel. The predictor skips most of them.
enum { PREDICTED_K_TILES = 256 };

static bool start_profiling(const inspector *tool, failure *why) {
  if (!tool->dev) return true;
  const device_options *rigged = &tool->dev->options;
  ts_sim_options options = {
      .arch = rigged->arch, .seed = rigged->seed, .quiet = true, .profile = true};
  return tool->configure(&options) ||
         fail_with(why, EXIT_CHECK_FAILED, "%s", tool->dev->simulator.fault());
}

static bool load_library(inspector *tool, const char *path, failure *why) {
  void *library = ts_library_open(path);
  if (!library) return fail_with(why, EXIT_CHECK_FAILED, "no inspector: %s", ts_last_error());
  bool complete = ts_library_find(library, "ts_inspect", (void *)&tool->inspect) &&
                  ts_library_find(library, "ts_inspection_free", (void *)&tool->free_inspection) &&
                  ts_library_find(library, "ts_sim_configure", (void *)&tool->configure);
  ts_library_close(library); // it stays mapped
  return complete || fail_with(why, EXIT_CHECK_FAILED, "%s has no inspector", path);
}

bool inspector_open(inspector *tool, kernel_set *files, const ts_target *target,
                    inspector_runs runs, failure *why) {
  *tool =
      (inspector){.files = files, .card = runs.predict ? device_model_of(target->arch, 0) : NULL};
  if (runs.simulate && !strcmp(target->driver, "hip")) {
    device_options options = {.registry = kernel_set_registry(files),
                              .files = files,
                              .arch = target->arch,
                              .simulate = true,
                              .seed = 1};
    if (!kernel_set_check_arguments(files, why) || !(tool->dev = device_open(&options, why)))
      return false;
  }
  char *path = tool->dev ? new_string("%s", tool->dev->simulator.path)
                         : shipped_file("libtilesmith-sim.so", "lib");
  bool loaded = load_library(tool, path, why);
  free(path);
  if (!loaded) inspector_close(tool);
  return loaded;
}

void inspector_close(inspector *tool) {
  device_close(tool->dev);
  tool->dev = NULL;
}

static void write_problem(buffer *line, const inspector *tool, const char *given,
                          const ts_instance *instance, int k_tiles) {
  if (given)
    buffer_printf(line, "%s", given);
  else
    tools_for(instance->op)->whole_tile(line, kernel_set_registry(tool->files), instance, k_tiles);
}

// The last prediction may have left the simulator with other options.
static bool run_profiled(inspector *tool, const char *given, instance_report *report,
                         failure *why) {
  const ts_instance *instance = report->instance;
  buffer line = {0};
  write_problem(&line, tool, given, instance, PROFILED_K_TILES);
  problem_list problems = {0};
  bool ran = start_profiling(tool, why) &&
             problem_list_add_line(&problems, line.data, kernel_set_registry(tool->files), why) &&
             (problems.count || fail_with(why, EXIT_BAD_INPUT, "the problem is empty"));
  if (ran) {
    check_result result;
    check_problem(tool->dev, problems.items[0], instance->name, &result);
    memcpy(report->problem, result.problem, sizeof report->problem);
    ran = result.outcome == CHECK_PASSED ||
          fail_with(why, EXIT_CHECK_FAILED, "on '%s': %s", result.problem, result.why.message);
  }
  problem_list_free(&problems);
  buffer_free(&line);
  return ran;
}

bool inspect_instance(inspector *tool, const ts_instance *instance, const char *line,
                      uint32_t loop_rank, instance_report *report, failure *why) {
  *report = (instance_report){.instance = instance};
  size_t index = (size_t)(instance - kernel_set_registry(tool->files)->instances);
  if (!kernel_set_read_code(tool->files, index, why) ||
      (tool->dev && !run_profiled(tool, line, report, why)))
    return false;
  ts_inspect_request request = {.code = instance->code,
                                .size = kernel_set_code_size(tool->files, index),
                                .kernel = instance->name,
                                .threads = (uint32_t)instance->threads,
                                .dynamic_lds = (uint32_t)instance->dynamic_lds,
                                .loop_rank = loop_rank};
  if (!tool->inspect(&request, &report->found))
    return fail_with(why, EXIT_CHECK_FAILED, "%s", report->found.error);
  if (!tool->card || !report->found.loop.length) return true;
  if (tool->dev) device_reset(tool->dev); // or only the simulated operands would be valid memory
  buffer predicted = {0};
  write_problem(&predicted, tool, line, instance, PREDICTED_K_TILES);
  predict_stalls(&report->predicted, tool->files, tool->card, instance, predicted.data,
                 &report->found.loop);
  buffer_free(&predicted);
  return true;
}

void instance_report_free(const inspector *tool, instance_report *report) {
  tool->free_inspection(&report->found);
  loop_stalls_free(&report->predicted);
}
