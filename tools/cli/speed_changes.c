#include "tools/cli/speed_changes.h"

#include <math.h>

#include "gen/base/json_line.h"
#include "gen/base/progress.h"
#include "gen/config/lua_json.h"
#include "tools/sweep/isolation.h"

static bool check_compiled(const kernel_set *files, const char *arch, failure *why) {
  const ts_set *set = kernel_set_registry(files);
  bool compiled = false;
  fail_with(why, EXIT_BAD_INPUT, "a set has no instance for %s", arch);
  for (size_t i = 0; !compiled && i < set->instance_count; ++i) {
    buffer code = {0};
    compiled =
        !strcmp(set->instances[i].arch, arch) && kernel_set_read_object(files, i, &code, why);
    buffer_free(&code);
  }
  return compiled;
}

static bool open_on(predictor *tool, kernel_set *files, const device_model *card, failure *why) {
  const device_options options = {.registry = kernel_set_registry(files), .files = files};
  return predictor_open(tool, options, card, why);
}

// This also loads the simulator once, for all the jobs.
static bool check_opens(kernel_set *files, const device_model *card, failure *why) {
  predictor tool;
  if (!open_on(&tool, files, card, why)) return false;
  predictor_close(&tool);
  return true;
}

speed_obstacle find_card(speed_query *asked, const char *arch, int64_t compute_units,
                         failure *why) {
  const device_model *card = find_device_model(arch, compute_units, why);
  if (!card || !check_compiled(asked->old, arch, why) || !check_compiled(asked->new, arch, why))
    return NOT_MEANT_FOR_PREDICTION;
  if (!check_opens(asked->old, card, why) || !check_opens(asked->new, card, why))
    return PREDICTION_BROKEN;
  asked->card = card;
  return NO_OBSTACLE;
}

// NULL if it is missing or out of date.
static const void *code_of(kernel_set *files, const char *arch, const char *name, size_t *size) {
  const ts_set *set = kernel_set_registry(files);
  const ts_instance *row = instance_named(set, arch, name);
  const size_t index = (size_t)(row - set->instances);
  failure unread; // the prediction reports it
  if (!kernel_set_read_code(files, index, &unread)) return NULL;
  *size = kernel_set_code_size(files, index);
  return row->code;
}

bool has_same_code(const speed_query *asked, const char *instance) {
  size_t old_size = 0, new_size = 0;
  const void *old = code_of(asked->old, asked->card->arch, instance, &old_size);
  const void *new = code_of(asked->new, asked->card->arch, instance, &new_size);
  return old && new && old_size == new_size && !memcmp(old, new, old_size);
}

// One job for each distinct problem: a model's roles share many.
typedef struct batch {
  const speed_query *asked;
  json_t *lines;
  json_t *results; // by line: `old` and `new` in microseconds, or `error`
} batch;

static bool note_time(const speed_query *asked, const char *side, kernel_set *files,
                      const problem *item, failure *why) {
  predictor tool;
  if (!open_on(&tool, files, asked->card, why)) return false;
  prediction found;
  // A problem without work has nothing to predict, and takes no time on either side.
  const bool ok = predict(&tool, item, NULL, 0, &found, why) ||
                  (why->exit_status == EXIT_DONE && !found.selection.estimated_us);
  if (ok) job_note(json_pack("{sf}", side, found.us));
  prediction_free(&tool, &found);
  predictor_close(&tool);
  return ok || fail_within(why, "in the %s set", side);
}

static void predict_job(void *context, size_t index) {
  const batch *work = context;
  const speed_query *asked = work->asked;
  const char *line = json_string_value(json_array_get(work->lines, index));
  problem_list parsed = {0};
  failure why;
  if (!problem_list_add_line(&parsed, line, asked->names, &why) ||
      !note_time(asked, "old", asked->old, parsed.items[0], &why) ||
      !note_time(asked, "new", asked->new, parsed.items[0], &why))
    job_note(json_pack("{so}", "error", json_text(why.message)));
  problem_list_free(&parsed);
}

static bool finish_job(void *context, size_t index, const job_remains *left, failure *why) {
  (void)why;
  batch *work = context;
  if (left->death)
    json_object_set_new(left->notes, "error", json_sprintf("its process %s", left->death));
  json_object_set(work->results, json_string_value(json_array_get(work->lines, index)),
                  left->notes);
  progress_show("predicting", json_object_size(work->results), json_array_size(work->lines));
  return true;
}

static void add_result(json_t *move, const json_t *result) {
  json_t *error = json_object_get(result, "error");
  if (error) {
    json_object_set(move, "unpredicted", error);
    return;
  }
  json_t *old = json_object_get(result, "old"), *new = json_object_get(result, "new");
  json_object_set(json_object_get(move, "old"), "predicted_us", old);
  json_object_set(json_object_get(move, "new"), "predicted_us", new);
  const double before = json_number_value(old), after = json_number_value(new);
  // In tenths of a percent, as it is printed and judged.
  const long tenths = before ? lround(1000 * (after / before - 1)) : 0;
  json_object_set_new(move, "predicted_slowdown", json_real((double)tenths / 1000));
}

bool predict_moves(const speed_query *asked, json_t *moves, failure *why) {
  batch work = {asked, allocated(json_array()), allocated(json_object())};
  for (size_t i = 0; i < json_array_size(moves); ++i) {
    json_t *line = json_object_get(json_array_get(moves, i), "problem");
    if (!json_object_get(work.results, json_string_value(line)))
      json_array_append(work.lines, line);
    json_object_set_new(work.results, json_string_value(line), json_null());
  }
  json_object_clear(work.results);
  // In processes, since the simulator is one device in each.
  const isolated_jobs jobs = {.count = json_array_size(work.lines),
                              .work = predict_job,
                              .finish = finish_job,
                              .context = &work};
  const bool ok = run_isolated(&jobs, why);
  progress_clear();
  for (size_t i = 0; ok && i < json_array_size(moves); ++i) {
    json_t *move = json_array_get(moves, i);
    add_result(move, json_object_get(work.results, text_member(move, "problem")));
  }
  json_decref(work.lines);
  json_decref(work.results);
  return ok;
}
