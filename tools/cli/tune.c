#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "gen/base/json_line.h"
#include "gen/base/progress.h"
#include "gen/config/stock.h"
#include "tools/cli/commands.h"
#include "tools/cli/set_queries.h"
#include "tools/cli/shared_options.h"
#include "tools/predict/cards.h"
#include "tools/tune/candidate_set.h"
#include "tools/tune/report.h"
#include "tools/tune/table_file.h"
#include "tools/tune/times_file.h"
#include "tools/tune/timing.h"

enum { USUAL_CANDIDATES = 16, USUAL_TIMEOUT = 30, NO_TIMEOUT_GIVEN = -1 };

typedef struct request {
  word_list operands;
  input_options inputs;
  const char *table, *candidates, *report;
  shard shard;
  int64_t budget, timeout;
  bool again, merge, predict, json;
  // For --predict:
  word_list archs;
  int64_t compute_units;
  // For a config:
  const char *folder, *templates, *launcher;
  word_list compilers;
  int64_t jobs;
} request;

typedef struct tuning_job {
  const request *asked;
  kernel_set *files;
  ts_set untuned; // the set without its own table: that would hide the cost model's choice
  problem_list problems;
  table_file table;
  tuner judge;
  times_file times;             // of --report
  tuning_report report;         // of the device at hand
  bool has_failed, has_content; // on any device; the latter is a problem that was not skipped
  bool has_skipped;
} tuning_job;

static bool read_candidates(const char *text, size_t *most, failure *why) {
  *most = text ? SIZE_MAX : USUAL_CANDIDATES;
  if (!text || !strcmp(text, "all")) return true;
  char *end;
  const long long number = strtoll(text, &end, 10);
  *most = (size_t)number;
  return (!*end && number >= 1) ||
         fail_with(why, EXIT_BAD_INPUT, "--candidates takes a number from 1 up or all, not '%s'",
                   text);
}

static bool has_build_options(const request *asked) {
  return asked->folder || asked->templates || asked->compilers.count || asked->launcher ||
         asked->jobs;
}

// Any folder is taken for a set, even one with a stock config's name.
static bool is_config(const char *operand) {
  struct stat status;
  if (!stat(operand, &status)) return !S_ISDIR(status.st_mode);
  failure unknown;
  char *stock = stock_config(operand, &unknown);
  const bool is_stock = stock != NULL;
  free(stock);
  return is_stock;
}

static bool open_from_config(tuning_job *s, failure *why) {
  const request *asked = s->asked;
  if (asked->predict && !asked->archs.count)
    return fail_with(why, EXIT_BAD_INPUT,
                     "--predict with a config needs --arch, such as gfx942 for an MI300X");
  char *usual_folder = new_string("%s.set", asked->table);
  const candidate_set_options options = {.expanding = {.operands = asked->operands,
                                                       .archs = asked->archs,
                                                       .inputs = asked->inputs,
                                                       .templates = asked->templates,
                                                       .jobs = asked->jobs},
                                         .compiling = {.compilers = asked->compilers.items,
                                                       .compiler_count = asked->compilers.count,
                                                       .launcher = asked->launcher,
                                                       .jobs = asked->jobs},
                                         .folder = asked->folder ? asked->folder : usual_folder,
                                         .most_candidates = s->judge.most_candidates,
                                         .predicts = asked->predict,
                                         .needs_calibration = asked->report != NULL,
                                         .compute_units = asked->compute_units};
  s->files = build_candidate_set(&options, &s->problems, why);
  free(usual_folder);
  return s->files != NULL;
}

static bool open_from_set(tuning_job *s, failure *why) {
  const request *asked = s->asked;
  if (has_build_options(asked))
    return fail_with(
        why, EXIT_BAD_INPUT,
        "--set, --compiler, --launcher, --templates and --jobs go with a config, and %s is none",
        asked->operands.items[0]);
  s->files = kernel_set_open(asked->operands.items[0], why);
  if (!s->files || !kernel_set_check_arguments(s->files, why)) return false;
  const ts_set *set = kernel_set_registry(s->files);
  return read_operand_problems(asked->operands, set, &s->problems, why) &&
         read_input_problems(&asked->inputs, set, &s->problems, why);
}

static bool check_device_options(const request *asked, failure *why) {
  if (asked->predict && asked->report)
    return fail_with(why, EXIT_BAD_INPUT,
                     "--report sets measured beside predicted times, and --predict measures none");
  if (asked->predict)
    return asked->timeout == NO_TIMEOUT_GIVEN ||
           fail_with(why, EXIT_BAD_INPUT,
                     "--timeout is for kernels on a GPU, and --predict uses none; --budget limits "
                     "the whole run");
  return (!asked->archs.count && !asked->compute_units) ||
         fail_with(why, EXIT_BAD_INPUT,
                   "--arch and --compute-units go with --predict; without it the GPU decides both");
}

static bool read_inputs(tuning_job *s, failure *why) {
  const request *asked = s->asked;
  if (!check_device_options(asked, why) ||
      !read_candidates(asked->candidates, &s->judge.most_candidates, why))
    return false;
  if (asked->report && !check_times_path(asked->report, asked->table, why)) return false;
  if (asked->operands.count == 1 && !asked->inputs.files.count)
    return fail_with(why, EXIT_BAD_INPUT, "tune needs problems, as operands or with --for");
  if (!(is_config(asked->operands.items[0]) ? open_from_config : open_from_set)(s, why))
    return false;
  s->untuned = *kernel_set_registry(s->files);
  s->untuned.winner_count = 0;
  return table_file_open(&s->table, asked->table, &s->untuned, why);
}

// On the first of the set's architectures that this machine has.
static bool open_gpu(tuning_job *s, failure *why) {
  const int64_t timeout = s->asked->timeout == NO_TIMEOUT_GIVEN ? USUAL_TIMEOUT : s->asked->timeout;
  buffer reasons = {0};
  for (size_t i = 0; i < s->untuned.target_count && !s->judge.device; ++i) {
    const device_options options = {.registry = &s->untuned,
                                    .files = s->files,
                                    .arch = s->untuned.targets[i].arch,
                                    .seed = 1,
                                    .gpu_seconds = (unsigned)timeout};
    if (!tuner_open(&s->judge, &options, why))
      buffer_printf(&reasons, "\n  %s: %s", options.arch, why->message);
  }
  if (!s->judge.device)
    fail_with(why, EXIT_CHECK_FAILED, "tune needs a real GPU of one of the set's architectures%s",
              reasons.data ? reasons.data : ", and the set has none");
  buffer_free(&reasons);
  return s->judge.device != NULL;
}

// Counts the problem if it needs no tuning. A measurement replaces a prediction, never the reverse.
static bool pass_over_known(tuning_job *s, const problem *item) {
  const ts_context *context = s->judge.dev->context;
  const tuning_row *row = tuning_table_find(&s->table.earlier, ts_arch(context),
                                            ts_compute_units(context), problem_line(item));
  if (!row) return false;
  const bool outranks = s->asked->predict && !row->predicted;
  const bool known = outranks || (row->predicted == s->asked->predict && !s->asked->again &&
                                  instance_named(&s->untuned, row->arch, row->instance));
  s->report.measured += outranks;
  s->report.known += known;
  return known;
}

// Returns how many it wrote to `pending`: each line once, in the order given.
static size_t find_pending(tuning_job *s, const problem **pending) {
  json_t *seen = allocated(json_object());
  const ts_target *target = s->judge.dev->one_target.targets;
  size_t count = 0;
  note_fallbacks(&s->problems, target);
  for (size_t i = 0; i < s->problems.count; ++i) {
    const problem *item = problem_on(s->problems.items[i], target);
    if (json_object_get(seen, problem_line(item))) continue;
    const bool taken = shard_takes(s->asked->shard, json_object_size(seen));
    json_object_set_new(seen, problem_line(item), json_true());
    if (taken && !pass_over_known(s, item)) pending[count++] = item;
  }
  json_decref(seen);
  return count;
}

static bool record(tuning_job *s, const problem *item, const measurement *result, failure *why) {
  const ts_context *context = s->judge.dev->context;
  const candidate *untuned = result->field.items;
  const tuning_row row = {.arch = (char *)ts_arch(context),
                          .compute_units = ts_compute_units(context),
                          .problem = (char *)problem_line(item),
                          .instance = (char *)result->winner->instance->name,
                          .split = result->winner->selection.split_k,
                          .us = result->winner->us,
                          .untuned_us = untuned->wrong ? 0 : untuned->us,
                          .predicted = s->asked->predict};
  // The table's row comes last, since it makes another run skip the problem.
  return (!s->asked->report || times_file_append(&s->times, item, result, why)) &&
         table_file_append(&s->table, &row, why);
}

static bool tune_all(tuning_job *s, failure *why) {
  const problem **pending = (const problem **)allocate_zeroed(s->problems.count, sizeof(problem *));
  const size_t count = find_pending(s, pending);
  size_t done = 0;
  bool ok = table_file_begin(&s->table, s->asked->predict, why);
  for (; ok && done < count && !s->judge.dev->faulted; ++done) {
    const double remaining = s->judge.deadline - seconds_now();
    if (remaining <= 0) break;
    progress_show("tuning", done, count);
    measurement result;
    run_measurement(&s->judge, pending[done], remaining / (double)(count - done), &result);
    ok = result.outcome != MEASUREMENT_WON || record(s, pending[done], &result, why);
    if (ok) report_measurement(&s->report, pending[done], &result);
    candidates_free(&result.field);
  }
  s->report.left += count - done;
  free((void *)pending);
  progress_clear();
  return ok;
}

// On the open device, which it closes. `card` is NULL for a GPU.
static bool tune_and_report(tuning_job *s, const device_model *card, double start, failure *why) {
  tuning_report *r = &s->report;
  *r = (tuning_report){.json = s->asked->json,
                       .table = s->asked->table,
                       .device = card ? card->card : s->judge.dev->device,
                       .card = card};
  const bool ok =
      (!s->asked->report || times_file_open(&s->times, s->asked->report, s->judge.dev, why)) &&
      tune_all(s, why);
  if (ok) report_summary(r, seconds_now() - start);
  if (ok && s->asked->report && !r->json) times_file_summarise(&s->times);
  s->has_failed |= r->failed || r->wrong;
  s->has_content |= r->tuned || r->known || r->left;
  s->has_skipped |= r->skipped > 0;
  times_file_close(&s->times);
  tuner_close(&s->judge);
  return ok;
}

static bool predict_on_cards(tuning_job *s, double start, failure *why) {
  const request *asked = s->asked;
  bool *wanted = wanted_targets(asked->archs, &s->untuned, why);
  const card_choice choice = {wanted, asked->archs.count > 0, asked->compute_units};
  const device_model **cards = wanted ? choose_cards(&s->untuned, choice, why) : NULL;
  const device_options options = {.registry = &s->untuned, .files = s->files, .seed = 1};
  bool ok = cards != NULL;
  for (size_t i = 0; ok && cards[i]; ++i)
    ok = tuner_open_predicting(&s->judge, &options, cards[i], why) &&
         tune_and_report(s, cards[i], i ? seconds_now() : start, why);
  free((void *)cards);
  free(wanted);
  return ok;
}

static int tune(const request *asked) {
  const double start = seconds_now();
  tuning_job s = {.asked = asked,
                  .judge.deadline = asked->budget ? start + (double)asked->budget : INFINITY};
  failure why;
  int status;
  if (read_inputs(&s, &why) &&
      (asked->predict ? predict_on_cards(&s, start, &why)
                      : open_gpu(&s, &why) && tune_and_report(&s, NULL, start, &why)))
    status = s.has_failed || (s.has_skipped && !s.has_content) ? EXIT_CHECK_FAILED : EXIT_DONE;
  else
    status = report_failure(&why);
  tuning_table_free(&s.table.earlier);
  problem_list_free(&s.problems);
  kernel_set_close(s.files);
  return status;
}

static bool has_timing_options(const request *asked) {
  buffer inputs = {0};
  append_input_options(&inputs, &asked->inputs);
  const bool has_inputs = inputs.size;
  buffer_free(&inputs);
  return has_inputs || asked->candidates || asked->budget || asked->again || asked->shard.count ||
         asked->timeout != NO_TIMEOUT_GIVEN || asked->predict || asked->archs.count ||
         asked->compute_units || asked->report || has_build_options(asked);
}

static int merge(const request *asked) {
  table_file merged;
  failure why;
  bool ok = table_file_open(&merged, asked->table, NULL, &why);
  if (ok && has_timing_options(asked))
    ok = fail_with(&why, EXIT_BAD_INPUT,
                   "--merge takes tables as operands, and no --for or other option of timing");
  for (size_t i = 0; ok && i < asked->operands.count; ++i)
    ok = tuning_table_read(&merged.earlier, asked->operands.items[i], NULL, &why);
  ok = ok && table_file_rewrite(&merged, &why);
  const size_t rows = merged.earlier.count;
  tuning_table_free(&merged.earlier);
  if (!ok) return report_failure(&why);
  if (asked->json)
    print_json_line(
        json_pack("{sosI}", "table", json_text(asked->table), "rows", (json_int_t)rows));
  else
    printf("%s: %zu row%s\n", asked->table, rows, rows == 1 ? "" : "s");
  return EXIT_DONE;
}

int tune_command(int argc, char **argv) {
  request asked = {.timeout = NO_TIMEOUT_GIVEN};
  const option options[] = {
      {"output", 'o', "TABLE", "the table to add to (required)", .text = &asked.table},
      INPUT_OPTIONS(asked.inputs, "tune the problems in this file"),
      {"candidates", 0, "N|all", "pairs of instance and split to time for each (16)",
       .text = &asked.candidates},
      {"budget", 0, "SECONDS", "stop after this long; another run does the rest",
       .number = &asked.budget, .min = 1, .max = INT32_MAX},
      {"again", 0, NULL, "also tune the problems that the table has", .flag = &asked.again},
      {"shard", 0, "I/N", "tune every N-th problem, from the I-th", .shard = &asked.shard},
      {"timeout", 0, "SECONDS", "give up on a kernel after this long (30; 0: never)",
       .number = &asked.timeout, .min = 0, .max = INT32_MAX},
      {"report", 0, "CSV", "also add each measured time to this file, beside its prediction",
       .text = &asked.report},
      {"predict", 0, NULL, "predict the times, without a GPU; measured rows stay",
       .flag = &asked.predict},
      {"arch", 0, "A,B", "for these architectures (default: a set's calibrated ones)",
       .list = &asked.archs},
      {"compute-units", 0, "N", "of that device (default: the architecture's largest part)",
       .number = &asked.compute_units, .min = 1, .max = 65536},
      {"set", 0, "SET", "where to build a config's candidates (TABLE.set)", .text = &asked.folder},
      {"compiler", 0, "CC", "their compiler, as for `build`", .list = &asked.compilers},
      {"launcher", 0, "PROGRAM", "runs that compiler, such as ccache", .text = &asked.launcher},
      {"templates", 0, "DIR", "templates to use before the built-in ones",
       .text = &asked.templates},
      {"jobs", 'j', "N", "threads and compilers at a time", .number = &asked.jobs, .min = 1,
       .max = 1024},
      {"merge", 0, NULL, "time nothing: the operands are tables, to sort into TABLE",
       .flag = &asked.merge},
      {"json", 0, NULL, "print one JSON line a measurement", .flag = &asked.json},
      {0},
  };
  const command_syntax syntax = {
      .name = "tune",
      .operands = "SET|CONFIG [PROBLEM]... -o TABLE",
      .summary = "Checks and times the likeliest instances for each problem on the GPU, and adds "
                 "the\nwinners to a table for `generate --tuning`. With a config, it first builds "
                 "just those.\nWith --predict it needs no GPU, and marks its rows as predicted.",
      .min_operands = 1,
      .max_operands = SIZE_MAX,
      .options = options};
  int status;
  if (!parse_command_line(&syntax, argc, argv, &asked.operands, &status)) return status;
  if (asked.table) return asked.merge ? merge(&asked) : tune(&asked);
  failure why;
  fail_with(&why, EXIT_BAD_INPUT, "tune needs -o TABLE, the file to add the winners to");
  return report_failure(&why);
}
