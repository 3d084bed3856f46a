#include <stdlib.h>

#include "gen/base/json_line.h"
#include "gen/base/memory.h"
#include "tools/cli/commands.h"
#include "tools/cli/set_queries.h"
#include "tools/cli/shared_options.h"
#include "tools/predict/cards.h"

typedef struct request {
  word_list archs;
  input_options inputs;
  const char *instance;
  int64_t compute_units;
  bool json;
} request;

static void print_text(const device_model *model, const problem *item, const prediction *found) {
  char *card = card_title(model);
  printf("%s on %s\n  %s\n  predicted %9.1f us, split_k %lld\n", problem_line(item), card,
         found->selection.instance, found->us, (long long)found->selection.split_k);
  free(card);
  for (size_t i = 0; i < found->recording.count; ++i) {
    const ts_launch_record *launch = &found->recording.launches[i];
    const kernel_time time = time_launch(model, launch);
    printf("  %-9s %9.1f us, bound by %s\n", launch_step(found, i), time.us, time.bound);
  }
}

static json_t *row_of(const device_model *model, const problem *item) {
  return allocated(json_pack("{sssssi}", "problem", problem_line(item), "arch", model->arch,
                             "compute_units", model->compute_units));
}

static void print_json(const device_model *model, const problem *item, const prediction *found) {
  json_t *kernels = allocated(json_array()), *row = row_of(model, item);
  for (size_t i = 0; i < found->recording.count; ++i) {
    const ts_launch_record *launch = &found->recording.launches[i];
    const kernel_time time = time_launch(model, launch);
    json_array_append_new(
        kernels, json_pack("{sssfss}", "name", launch->kernel, "us", time.us, "bound", time.bound));
  }
  json_object_update_new(row,
                         json_pack("{sssIsfsfsbso}", "instance", found->selection.instance,
                                   "split_k", (json_int_t)found->selection.split_k, "predicted_us",
                                   found->us, "estimated_us", found->selection.estimated_us,
                                   "weakly_calibrated", model->is_weak, "kernels", kernels));
  print_json_line(row);
}

// A file may hold empty problems, and types that only another of the architectures has.
static bool report_unpredicted(const request *asked, const predictor *tool, const problem *item,
                               const failure *why, bool is_alone) {
  const bool has_type = problem_type_exists(item, tool->dev->one_target.targets);
  const bool skipped =
      *problem_origin(item) && (has_type ? why->exit_status == EXIT_DONE : !is_alone);
  if (asked->json) {
    json_t *row = row_of(tool->model, item);
    json_object_update_new(row, json_pack("{snsnso}", "instance", "predicted_us",
                                          skipped ? "skipped" : "error", json_text(why->message)));
    print_json_line(row);
  } else {
    printf("%s on %s\n  %s: %s\n", problem_line(item), tool->model->arch,
           skipped ? "skipped" : "not predicted", why->message);
  }
  return skipped;
}

typedef struct job {
  const request *asked;
  kernel_set *files;
  problem_list problems;
  const device_model **models; // ends with NULL
  int status;
} job;

static bool predict_on(job *work, const device_model *model, failure *why) {
  predictor tool;
  const device_options options = {.registry = kernel_set_registry(work->files),
                                  .files = work->files};
  if (!predictor_open(&tool, options, model, why)) return false;
  const ts_target *target = tool.dev->one_target.targets;
  note_fallbacks(&work->problems, target);
  for (size_t i = 0; i < work->problems.count; ++i) {
    const problem *item = problem_on(work->problems.items[i], target);
    prediction found;
    failure cause;
    if (predict(&tool, item, work->asked->instance, 0, &found, &cause))
      (work->asked->json ? print_json : print_text)(model, item, &found);
    else if (!report_unpredicted(work->asked, &tool, item, &cause, !work->models[1]))
      work->status = EXIT_CHECK_FAILED;
    prediction_free(&tool, &found);
    (void)fflush(stdout);
  }
  predictor_close(&tool);
  return true;
}

static bool choose_models(job *work, failure *why) {
  const request *asked = work->asked;
  const ts_set *set = kernel_set_registry(work->files);
  bool *wanted = wanted_targets(asked->archs, set, why), any = false;
  if (!wanted) return false;
  for (size_t t = 0; t < set->target_count; ++t) {
    wanted[t] &= !asked->instance || instance_named(set, set->targets[t].arch, asked->instance);
    any |= wanted[t];
  }
  if (any)
    work->models =
        choose_cards(set, (card_choice){wanted, asked->archs.count > 0, asked->compute_units}, why);
  else
    fail_with(why, EXIT_BAD_INPUT, "the set has %s only for other architectures", asked->instance);
  free(wanted);
  return work->models != NULL;
}

static bool run(job *work, word_list operands, failure *why) {
  const ts_set *set = kernel_set_registry(work->files);
  bool ok =
      read_some_problems("predict", operands, &work->asked->inputs, set, &work->problems, why) &&
      check_instance_name(set, work->asked->instance, why) && choose_models(work, why);
  for (size_t i = 0; ok && work->models[i]; ++i)
    ok = predict_on(work, work->models[i], why);
  return ok;
}

int predict_command(int argc, char **argv) {
  request asked = {0};
  const option options[] = {
      {"arch", 0, "A,B", "on these architectures (default: the set's calibrated ones)",
       .list = &asked.archs},
      INPUT_OPTIONS(asked.inputs, "also the problems in this file"),
      {"instance", 0, "NAME", "force this instance", .text = &asked.instance},
      {"compute-units", 0, "N", "of the device (default: the architecture's largest part)",
       .number = &asked.compute_units, .min = 1, .max = 65536},
      {"json", 0, NULL, "print JSON lines", .flag = &asked.json},
      {0}};
  const char *summary = "Predict each problem's time on an AMD Instinct from the compiled code, "
                        "and say what\nbounds each kernel. It needs no GPU.";
  const command_syntax syntax = {"predict", "SET [PROBLEM]...", summary, 1, SIZE_MAX, options};
  word_list operands;
  job work = {.asked = &asked};
  if (!parse_command_line(&syntax, argc, argv, &operands, &work.status)) return work.status;
  failure why;
  if (!(work.files = kernel_set_open(operands.items[0], &why))) return report_failure(&why);
  if (!run(&work, operands, &why)) work.status = report_failure(&why);
  free((void *)work.models);
  problem_list_free(&work.problems);
  kernel_set_close(work.files);
  return work.status;
}
