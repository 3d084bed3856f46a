#include "tools/inspect/inspector.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gen/base/files.h"
#include "runtime/drivers/library.h"
#include "tools/ops/operators.h"

// Enough K tiles for the deepest pipeline to go round its loop twice.
enum { PROFILED_K_TILES = 16 };

static bool load_library(inspector *tool, const char *path, failure *why) {
  void *library = ts_library_open(path);
  if (!library) return fail_with(why, EXIT_CHECK_FAILED, "no inspector: %s", ts_last_error());
  ts_sim_configure_fn *configure;
  bool complete = ts_library_find(library, "ts_inspect", (void *)&tool->inspect) &&
                  ts_library_find(library, "ts_inspection_free", (void *)&tool->free_inspection) &&
                  ts_library_find(library, "ts_sim_configure", (void *)&configure);
  ts_library_close(library); // it stays mapped
  if (!complete) return fail_with(why, EXIT_CHECK_FAILED, "%s has no inspector", path);
  if (!tool->dev) return true;
  const device_options *rigged = &tool->dev->options;
  ts_sim_options options = {
      .arch = rigged->arch, .seed = rigged->seed, .quiet = true, .profile = true};
  return configure(&options) ||
         fail_with(why, EXIT_CHECK_FAILED, "%s", tool->dev->simulator.fault());
}

bool inspector_open(inspector *tool, kernel_set *files, const ts_target *target, bool simulate,
                    failure *why) {
  *tool = (inspector){.files = files};
  if (simulate && !strcmp(target->driver, "hip")) {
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

static bool run_profiled(inspector *tool, const char *given, instance_report *report,
                         failure *why) {
  const ts_instance *instance = report->instance;
  buffer line = {0};
  if (given)
    buffer_printf(&line, "%s", given);
  else
    tools_for(instance->op)
        ->whole_tile(&line, kernel_set_registry(tool->files), instance, PROFILED_K_TILES);
  problem_list problems = {0};
  bool ran = problem_list_add_line(&problems, line.data, kernel_set_registry(tool->files), why) &&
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
  return tool->inspect(&request, &report->found) ||
         fail_with(why, EXIT_CHECK_FAILED, "%s", report->found.error);
}

void instance_report_free(const inspector *tool, instance_report *report) {
  tool->free_inspection(&report->found);
}
