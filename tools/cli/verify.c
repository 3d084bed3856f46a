#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "gen/catalog/tuning.h"
#include "tools/cli/commands.h"
#include "tools/cli/set_queries.h"
#include "tools/cli/shared_options.h"
#include "tools/harness/numbers.h"
#include "tools/verify/report.h"

typedef struct request {
  word_list operands, archs;
  input_options inputs;
  const char *only, *instance;
  shard shard;
  int64_t seed, random, timeout;
  bool json, every, simulate, gpu;
} request;

typedef struct verification {
  const request *asked;
  kernel_set *files;
  const ts_set *set;
  problem_list problems;
  bool *wanted;               // for each target of the set
  const ts_instance **chosen; // on the current architecture
  size_t chosen_count;
  size_t position; // of the next check, for --shard
  int64_t foreign; // skipped lines whose type the architecture lacks
  device *dev;
  report report;
} verification;

static bool is_chosen(const request *asked, const ts_instance *instance, const char *arch) {
  return strcmp(instance->arch, arch) == 0 &&
         (!asked->instance || strcmp(instance->name, asked->instance) == 0) &&
         (!asked->only || fnmatch(asked->only, instance->name, 0) == 0);
}

static size_t choose_instances(verification *s, const char *arch) {
  s->chosen_count = 0;
  for (size_t i = 0; i < s->set->instance_count; ++i)
    if (is_chosen(s->asked, &s->set->instances[i], arch))
      s->chosen[s->chosen_count++] = &s->set->instances[i];
  return s->chosen_count;
}

static bool takes_next(verification *s) {
  return shard_takes(s->asked->shard, s->position++);
}

static void verify_problem_on(verification *s, const problem *item, const char *instance) {
  if (!takes_next(s)) return;
  check_result result;
  check_problem(s->dev, item, instance, &result);
  s->foreign +=
      result.outcome == CHECK_SKIPPED && !problem_type_exists(item, s->dev->one_target.targets);
  report_result(&s->report, s->dev, &result);
}

// With --only, the selection is among the matching instances; with --every, all of them run.
static void verify_problem(verification *s, const problem *item) {
  if (!s->asked->every && !s->asked->only) {
    verify_problem_on(s, item, s->asked->instance);
    return;
  }
  ts_selection best = {0};
  for (size_t i = 0; i < s->chosen_count; ++i) {
    ts_selection selection;
    if (problem_select(item, s->dev->context, s->chosen[i]->name, &selection) != TS_OK) continue;
    if (!best.instance || selection.estimated_us < best.estimated_us) best = selection;
    if (s->asked->every) verify_problem_on(s, item, selection.instance);
  }
  // When none serves it, forcing the first fails with the reason.
  if (!best.instance || !s->asked->every)
    verify_problem_on(s, item, best.instance ? best.instance : s->chosen[0]->name);
}

static void verify_on_device(verification *s) {
  const ts_target *target = s->dev->one_target.targets;
  check_result result;
  note_fallbacks(&s->problems, target);
  for (size_t i = 0; i < s->problems.count; ++i)
    verify_problem(s, problem_on(s->problems.items[i], target));
  for (int64_t i = 0; i < s->asked->random; ++i) {
    if (!takes_next(s)) continue;
    uint64_t seed = mix_bits((uint64_t)s->asked->seed, (uint64_t)i);
    check_random_shape(s->dev, s->chosen[seed % s->chosen_count], seed, &result);
    report_result(&s->report, s->dev, &result);
  }
  for (size_t i = 0; !s->problems.count && !s->asked->random && i < s->chosen_count; ++i) {
    if (!takes_next(s)) continue;
    check_instance(s->dev, s->chosen[i], &result);
    report_result(&s->report, s->dev, &result);
  }
}

// Where none is built, one message says more than a failure for each.
static bool any_is_built(verification *s, failure *why) {
  for (size_t i = 0; i < s->chosen_count; ++i)
    if (kernel_set_read_code(s->files, (size_t)(s->chosen[i] - s->set->instances), why))
      return true;
  return false;
}

static bool verify_architecture(verification *s, const char *arch) {
  device_options options = {.registry = s->set,
                            .files = s->files,
                            .arch = arch,
                            .simulate = s->asked->simulate,
                            .needs_gpu = s->asked->gpu,
                            .seed = (uint64_t)s->asked->seed,
                            .gpu_seconds = (unsigned)s->asked->timeout};
  failure why;
  s->dev = device_open(&options, &why);
  if (!s->dev) {
    (void)fprintf(stderr, "tilesmith: %s cannot run here and is not verified: %s\n", arch,
                  why.message);
    return false;
  }
  report_device(&s->report, s->dev);
  note_unused_tuning(s->set, arch, ts_compute_units(s->dev->context));
  if (any_is_built(s, &why)) {
    verify_on_device(s);
  } else {
    (void)fprintf(stderr, "tilesmith: %s is not verified: %s\n", arch, why.message);
    s->report.counts[CHECK_FAILED] += (int64_t)s->chosen_count;
  }
  device_close(s->dev);
  return true;
}

static bool read_inputs(verification *s, failure *why) {
  const request *asked = s->asked;
  if (!check_one_device(asked->gpu, asked->simulate, why)) return false;
  s->files = kernel_set_open(asked->operands.items[0], why);
  if (!s->files || !kernel_set_check_arguments(s->files, why)) return false;
  s->set = kernel_set_registry(s->files);
  if (!read_operand_problems(asked->operands, s->set, &s->problems, why)) return false;
  if (!read_input_problems(&asked->inputs, s->set, &s->problems, why)) return false;
  if (asked->every && !s->problems.count)
    return fail_with(why, EXIT_BAD_INPUT, "--every needs problems, as operands or with --for");
  return true;
}

static bool choose_targets(verification *s, failure *why) {
  const request *asked = s->asked;
  size_t count = s->set->target_count;
  s->chosen = allocate_zeroed(s->set->instance_count + 1, sizeof(const ts_instance *));
  if (!(s->wanted = wanted_targets(asked->archs, s->set, why))) return false;
  for (size_t i = 0; i < count; ++i)
    if (s->wanted[i] && choose_instances(s, s->set->targets[i].arch)) return true;
#define CLAUSE(words, value) (value) ? (words) : "", (value) ? (value) : ""
  return fail_with(why, EXIT_BAD_INPUT, "%s has no instance%s%s%s%s%s", asked->operands.items[0],
                   CLAUSE(" called ", asked->instance), CLAUSE(" that matches ", asked->only),
                   asked->archs.count ? " for that --arch" : "");
}

// An architecture that cannot run here fails the command only if it was asked for, or if none can.
static int verify_all(verification *s) {
  bool ran = false, missed = false;
  for (size_t i = 0; i < s->set->target_count; ++i) {
    const char *arch = s->set->targets[i].arch;
    if (s->wanted[i] && choose_instances(s, arch))
      *(verify_architecture(s, arch) ? &ran : &missed) = true;
  }
  if (missed && s->asked->archs.count) ran = false;
  const int64_t *counts = s->report.counts;
  // One file serves all architectures, so only its lines of other types may be left out.
  const int64_t unrun = counts[CHECK_SKIPPED] - (counts[CHECK_PASSED] ? s->foreign : 0);
  if (unrun)
    (void)fprintf(stderr, "tilesmith: %" PRId64 " of the checks that were asked for did not run\n",
                  unrun);
  report_totals(&s->report);
  return !ran || unrun || counts[CHECK_FAILED] ? EXIT_CHECK_FAILED : EXIT_DONE;
}

int verify_command(int argc, char **argv) {
  request asked = {.seed = 1, .timeout = 30};
  const option options[] = {
      INPUT_OPTIONS(asked.inputs, "run the problems in this file"),
      {"random", 0, "N", "run N random shapes, strides, offsets and splits",
       .number = &asked.random, .min = 1, .max = INT32_MAX},
      {"every", 0, NULL, "run each problem on every instance that serves it", .flag = &asked.every},
      {"only", 0, "GLOB", "use only instances whose name matches", .text = &asked.only},
      {"instance", 0, "NAME", "use only this instance", .text = &asked.instance},
      {"arch", 0, "A,B", "verify only these architectures", .list = &asked.archs},
      {"shard", 0, "I/N", "run every N-th check, from the I-th", .shard = &asked.shard},
      {"seed", 0, "S", "seed of data, random shapes and the simulator (1)", .number = &asked.seed,
       .min = 0, .max = INT64_MAX},
      {"gpu", 0, NULL, "fail if there is no GPU, instead of simulating", .flag = &asked.gpu},
      {"simulate", 0, NULL, "use the simulator even if there is a GPU", .flag = &asked.simulate},
      {"timeout", 0, "SECONDS", "give up on a GPU kernel after this long (30; 0: never)",
       .number = &asked.timeout, .min = 0, .max = INT32_MAX},
      {"json", 0, NULL, "print one JSON line a result", .flag = &asked.json},
      {0},
  };
  const command_syntax syntax = {
      .name = "verify",
      .operands = "SET [PROBLEM]...",
      .summary = "Runs kernels against a double-precision reference, on the GPU or else the "
                 "simulator.\nWithout problems, runs every instance on shapes around its tile's "
                 "edges.",
      .min_operands = 1,
      .max_operands = SIZE_MAX,
      .options = options};
  int status;
  if (!parse_command_line(&syntax, argc, argv, &asked.operands, &status)) return status;

  verification s = {.asked = &asked, .report = {asked.operands.items[0], asked.json, {0}}};
  failure why;
  status =
      read_inputs(&s, &why) && choose_targets(&s, &why) ? verify_all(&s) : report_failure(&why);
  free(s.chosen);
  free(s.wanted);
  problem_list_free(&s.problems);
  if (s.files) kernel_set_close(s.files);
  return status;
}
