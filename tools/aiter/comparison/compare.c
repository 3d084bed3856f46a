#include "tools/aiter/comparison/compare.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/json_line.h"
#include "gen/import/words.h"
#include "tools/aiter/comparison/sample_file.h"
#include "tools/cli/select_output.h"
#include "tools/predict/predictor.h"

typedef struct comparison {
  sample theirs;
  word_list paths;
  kernel_set **sets; // one for each path
  size_t unpredicted;
} comparison;

// AITER times a layer of experts from sorted, quantised tokens to the end of the second product.
static double products_us(const device_model *card, const problem *item, const prediction *found) {
  if (strcmp(problem_operator(item), "moe") != 0) return found->us;
  double us = 0;
  bool has_begun = false;
  for (size_t i = 0; i < found->recording.count; ++i) {
    const ts_launch_record *launch = &found->recording.launches[i];
    const char *step = launch_step(found, i);
    has_begun |= !strcmp(step, "main");
    const bool quantises_x = !has_begun && !strcmp(step, "quantise");
    if (!quantises_x && !is_one_of(step, WORDS("tally", "sort", "combine")))
      us += launch_us(card, launch);
  }
  return us;
}

static json_t *row_of(const sample_line *line, const problem *item) {
  return allocated(json_pack("{sssisssssssfso}", "arch", line->card->arch, "compute_units",
                             line->card->compute_units, "group", line->group, "problem",
                             problem_line(item), "peer", *line->winner ? line->winner : "unknown",
                             "peer_us", line->us, "peer_predicted_us",
                             line->predicted_us > 0 ? json_real(line->predicted_us) : json_null()));
}

static void compare_line(comparison *work, predictor *tool, size_t index) {
  const problem *item = work->theirs.problems.items[index];
  json_t *row = row_of(&work->theirs.lines[index], item);
  prediction found;
  failure cause;
  if (predict(tool, item, NULL, 0, &found, &cause)) {
    json_object_update_new(
        row,
        json_pack("{sfsfsssIss}", "predicted_us", products_us(tool->model, item, &found),
                  "whole_predicted_us", found.us, "instance", found.selection.instance, "split_k",
                  (json_int_t)found.selection.split_k, "basis", basis_name(found.selection.basis)));
  } else {
    json_object_update_new(row,
                           json_pack("{snso}", "predicted_us", "error", json_text(cause.message)));
    (void)fprintf(stderr, "tilesmith: %s: not predicted: %s\n", problem_origin(item),
                  cause.message);
    ++work->unpredicted;
  }
  prediction_free(tool, &found);
  print_json_line(row);
  (void)fflush(stdout);
}

static bool has_arch(kernel_set *files, const char *arch) {
  const ts_set *set = kernel_set_registry(files);
  for (size_t t = 0; t < set->target_count; ++t)
    if (!strcmp(set->targets[t].arch, arch)) return true;
  return false;
}

static size_t lines_on(const sample *theirs, const device_model *card) {
  size_t count = 0;
  for (size_t i = 0; i < theirs->count; ++i)
    count += theirs->lines[i].card == card;
  return count;
}

// Refuses a set that would go unused.
static bool open_set(comparison *work, size_t index, failure *why) {
  const char *const *paths = work->paths.items;
  if (!(work->sets[index] = kernel_set_open(paths[index], why))) return false;
  bool is_used = false;
  for (const device_model *card = device_models; card->arch; ++card) {
    if (!lines_on(&work->theirs, card) || !has_arch(work->sets[index], card->arch)) continue;
    is_used = true;
    for (size_t earlier = 0; earlier < index; ++earlier)
      if (has_arch(work->sets[earlier], card->arch))
        return fail_with(why, EXIT_BAD_INPUT, "both %s and %s have %s", paths[earlier],
                         paths[index], card->arch);
  }
  return is_used || fail_with(why, EXIT_BAD_INPUT, "%s has none of the architectures of %s",
                              paths[index], work->theirs.file.path);
}

static bool compare_on(comparison *work, const device_model *card, failure *why) {
  kernel_set *files = NULL;
  for (size_t i = 0; i < work->paths.count; ++i)
    if (has_arch(work->sets[i], card->arch)) files = work->sets[i];
  if (!files) {
    (void)fprintf(stderr, "tilesmith: note: no set has %s, so its lines are left out\n",
                  card->arch);
    return true;
  }
  predictor tool;
  const device_options options = {.registry = kernel_set_registry(files), .files = files};
  if (!predictor_open(&tool, options, card, why)) return false;
  for (size_t i = 0; i < work->theirs.count; ++i)
    if (work->theirs.lines[i].card == card) compare_line(work, &tool, i);
  predictor_close(&tool);
  return true;
}

bool compare_with_sample(const char *path, word_list sets, failure *why) {
  if (!sets.count) return fail_with(why, EXIT_BAD_INPUT, "compare takes SAMPLE SET...");
  comparison work = {.paths = sets,
                     .sets = (kernel_set **)allocate_zeroed(sets.count, sizeof(kernel_set *))};
  bool ok = sample_read(&work.theirs, path, why);
  for (size_t i = 0; ok && i < sets.count; ++i)
    ok = open_set(&work, i, why);
  for (const device_model *card = device_models; ok && card->arch; ++card)
    ok = !lines_on(&work.theirs, card) || compare_on(&work, card, why);
  for (size_t i = 0; i < sets.count; ++i)
    kernel_set_close(work.sets[i]);
  free((void *)work.sets);
  sample_free(&work.theirs);
  return ok && (!work.unpredicted ||
                fail_with(why, EXIT_CHECK_FAILED, "%zu of the lines could not be predicted",
                          work.unpredicted));
}
