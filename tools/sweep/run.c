#include "tools/sweep/run.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gen/base/files.h"
#include "gen/base/json_line.h"
#include "gen/catalog/narrow.h"
#include "gen/config/lua_json.h"
#include "gen/set/set_writer.h"
#include "tools/harness/numbers.h"
#include "tools/sweep/fingerprint.h"
#include "tools/sweep/isolation.h"
#include "tools/sweep/journal.h"
#include "tools/sweep/selection.h"
#include "tools/sweep/trial.h"
#include "tools/sweep/verdict.h"

typedef struct sweep_run {
  swept_set set;
  sweep_report *report;
  folder *out; // open, and so locked, until the run ends
  expansion expanded;
  ts_set whole;           // before the sample and the shard
  char **template_errors; // one for each instance, or NULL
  toolchain *toolchains;
  json_t *cached; // results by their label
  journal cache, results;
  trial *trials; // of the instances that must be run
  size_t trial_count;
  trial *postponed; // those that must have the device to themselves; NULL while they do
  size_t postponed_count;
} sweep_run;

static json_t *new_result(const ts_instance *row) {
  return allocated(json_pack("{ssssss}", "instance", row->name, "arch", row->arch, "op", row->op));
}

// Takes over `result`.
static bool publish(sweep_run *run, json_t *result, const toolchain *at, failure *why) {
  pass_verdict(result, run->set.asked, at ? at->named_compiler : NULL);
  bool written = journal_append(&run->results, result, why);
  add_sweep_result(run->report, result);
  return written;
}

// Takes over `result`.
static bool publish_unrun(sweep_run *run, json_t *result, const char *outcome, const char *stage,
                          const char *message, failure *why) {
  json_object_update_new(result,
                         json_pack("{sssssosbsb}", "result", outcome, "stage", stage, "message",
                                   json_text(message), "verified", false, "simulated", false));
  return publish(run, result, NULL, why);
}

static bool has_file(const char *folder_path, const char *pattern) {
  DIR *listing = opendir(folder_path);
  bool found = false;
  for (struct dirent *entry; listing && !found && (entry = readdir(listing));)
    found = !fnmatch(pattern, entry->d_name, 0);
  if (listing) closedir(listing);
  return found;
}

// A sweep replaces the folder's instances by those that it chose, and builds no library.
static bool check_folder_is_a_sweeps(const char *path, failure *why) {
  const bool swept = has_file(path, CACHE_FILE) || has_file(path, RESULTS_FILE);
  const bool built = has_file(path, "lib*tilesmith.so") || has_file(path, "lib*tilesmith.a");
  return !has_file(path, FOLDER_FILE_LIST) || (swept && !built) ||
         fail_with(why, EXIT_BAD_INPUT,
                   "%s holds a set that `generate` or `build` made, and a sweep would replace its "
                   "kernels; choose another folder, or check that set with `tilesmith verify`",
                   path);
}

// Old results go first: a run that fails early must not leave them to be merged as its own.
static bool open_folder(sweep_run *run, failure *why) {
  if (run->out) return true;
  if (!(run->out = folder_open(run->set.folder, why)) ||
      !check_folder_is_a_sweeps(run->set.folder, why))
    return false;
  char *results = new_string("%s/" RESULTS_FILE, run->set.folder);
  char *cache = new_string("%s/" CACHE_FILE, run->set.folder);
  // Without its results, only a cache marks the folder as a sweep's, be it empty.
  if (!access(results, F_OK)) close(open(cache, O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  bool ok = !unlink(results) || errno == ENOENT ||
            fail_with(why, EXIT_CHECK_FAILED, "cannot remove %s: %s", results, strerror(errno));
  failure unusable; // a cache that is missing, damaged or of another format only costs time
  json_decref(journal_read(cache, run->cached, &unusable));
  free(results);
  free(cache);
  return ok;
}

static bool choose(sweep_run *run, failure *why) {
  const sweep_settings *asked = run->set.asked;
  expansion_options unsharded = asked->narrowing;
  unsharded.part = (shard){0};
  if (!expand_config(&run->expanded, asked->config, &unsharded, why)) return false;
  run->whole = catalog_registry(&run->expanded.all, &run->expanded.source);
  json_t *heading = select_instances(&run->expanded, asked, why);
  if (heading) begin_sweep_report(run->report, heading, run->expanded.all.count);
  return heading != NULL;
}

static bool open_journals(sweep_run *run, failure *why) {
  json_t *bare = json_object();
  const char *path = run->set.folder;
  bool ok = journal_create(&run->cache, path, CACHE_FILE, bare, run->cached, why) &&
            journal_create(&run->results, path, RESULTS_FILE, run->report->heading, NULL, why);
  json_decref(bare);
  return ok;
}

static bool try_template_job(void *context, size_t index, lua_State *lua, failure *why) {
  sweep_run *run = context;
  const catalog *all = &run->expanded.all;
  json_t *rendered = render_and_keep(all, &all->instances[index], lua, why);
  if (!rendered) run->template_errors[index] = new_string("%s", why->message);
  json_decref(rendered);
  return true;
}

// Fails and drops the instances whose template raises an error, since the set's writer would stop
// at the first.
static bool drop_ungenerable(sweep_run *run, failure *why) {
  catalog *all = &run->expanded.all;
  bool *kept = allocate_zeroed(all->count + 1, sizeof *kept);
  run->template_errors = (char **)allocate_zeroed(all->count + 1, sizeof(char *));
  bool ok = workers_run(run->expanded.team, "generating", all->count, try_template_job, run, why);
  for (size_t i = 0; i < all->count; ++i) {
    kept[i] = !run->template_errors[i];
    if (ok && !kept[i])
      ok = publish_unrun(run, new_result(&all->instances[i].row), "failed", "generate",
                         run->template_errors[i], why);
    free(run->template_errors[i]);
  }
  catalog_keep(all, kept);
  free((void *)run->template_errors);
  free(kept);
  return ok;
}

static bool generate(sweep_run *run, failure *why) {
  const expansion *e = &run->expanded;
  if (!drop_ungenerable(run, why) ||
      !write_set(run->out, &e->source, &e->all, &(set_options){0}, e->team, why))
    return false;
  if (!(run->set.files = kernel_set_open(run->set.folder, why))) return false;
  run->toolchains = allocate_zeroed(run->whole.target_count + 1, sizeof *run->toolchains);
  return true;
}

// The reference evaluates them.
static void fingerprint_definitions(sweep_run *run) {
  const ts_set *registry = kernel_set_registry(run->set.files);
  for (size_t i = 0; i < registry->definition_count; ++i) {
    json_t *definition = definition_json(&registry->definitions[i]);
    for (toolchain *at = run->toolchains; at->target; ++at)
      at->checking = with_json(at->checking, definition);
    json_decref(definition);
  }
}

static uint64_t with_sources(uint64_t so_far, const sweep_run *run, size_t index) {
  json_t *sources = kernel_set_sources(run->set.files, index);
  for (size_t i = 0; i < json_array_size(sources); ++i)
    so_far = with_file(so_far, run->set.folder, json_string_value(json_array_get(sources, i)));
  json_decref(sources);
  return so_far;
}

static json_t *described_result(const sweep_run *run, size_t index) {
  json_t *result = new_result(&kernel_set_registry(run->set.files)->instances[index]);
  json_t *facts = json_object_get(kernel_set_entry(run->set.files, index), "facts");
  if (facts) json_object_set(result, "facts", facts);
  return result;
}

static trial plan_trial(const sweep_run *run, size_t index) {
  const ts_instance *row = &kernel_set_registry(run->set.files)->instances[index];
  trial planned = {.at = run->toolchains,
                   .instance = index,
                   .ending = config_target(&run->expanded.source, row->arch)->object};
  while (strcmp(planned.at->target->arch, row->arch) != 0)
    ++planned.at;
  json_t *blank = new_result(row);
  char *label = result_label(blank);
  planned.build = with_sources(planned.at->compiling, run, index);
  planned.key = with_json(mix_bits(planned.build, planned.at->checking),
                          kernel_set_entry(run->set.files, index));
  planned.earlier = json_object_get(run->cached, label);
  json_decref(blank);
  free(label);
  return planned;
}

// A failure or a lack of memory is always run again: its cause may have been the machine.
static bool is_unchanged(const trial *planned) {
  return fingerprint_member(planned->earlier, "key") == planned->key &&
         !result_is(planned->earlier, "failed") &&
         !json_object_get(planned->earlier, LACKED_MEMORY);
}

// Publishes what needs no running, and lists the rest.
static bool plan_trials(sweep_run *run, failure *why) {
  size_t count = kernel_set_registry(run->set.files)->instance_count;
  run->trials = allocate_zeroed(count + 1, sizeof *run->trials);
  fingerprint_definitions(run);
  bool ok = true;
  for (size_t i = 0; ok && i < count; ++i) {
    trial planned = plan_trial(run, i);
    if (!planned.at->compiler) {
      const char *outcome = run->set.asked->narrowing.archs.count ? "failed" : "skipped";
      ok = publish_unrun(run, described_result(run, i), outcome, "compile", planned.at->lack, why);
    } else if (is_unchanged(&planned)) {
      json_t *result = allocated(json_deep_copy(planned.earlier));
      json_object_set_new(result, "reused", json_true());
      ok = publish(run, result, planned.at, why);
    } else {
      run->trials[run->trial_count++] = planned;
    }
  }
  return ok;
}

static void trial_job(void *context, size_t index) {
  const sweep_run *run = context;
  run_trial(&run->set, &run->trials[index]);
}

// What the job printed goes with any failure: it has the compiler's messages, or last words.
static void explain_failure(json_t *result, const job_remains *left) {
  buffer text = {0};
  if (result_is(result, "failed"))
    buffer_printf(&text, "%s", text_member(result, "message"));
  else
    buffer_printf(&text, "its process %s", left->death ? left->death : "ended without a result");
  if (left->death && !strcmp(text_member(result, "stage"), "verify") &&
      *text_member(result, LAST_LAUNCH))
    buffer_printf(&text, "; its last launch was %s", text_member(result, LAST_LAUNCH));
  if (*left->output) buffer_printf(&text, "\n%s", left->output);
  json_object_update_new(result,
                         json_pack("{ssso}", "result", "failed", "message", json_text(text.data)));
  buffer_free(&text);
}

static bool finish_trial(void *context, size_t index, const job_remains *left, failure *why) {
  sweep_run *run = context;
  const trial *done = &run->trials[index];
  if (run->postponed && json_object_get(left->notes, LACKED_MEMORY)) {
    run->postponed[run->postponed_count++] = *done;
    return true;
  }
  const char *device = done->at->device;
  json_t *result = described_result(run, done->instance);
  json_object_update(result, left->notes);
  if (left->death || !(result_is(result, "passed") || result_is(result, "skipped")))
    explain_failure(result, left);
  json_object_del(result, LAST_LAUNCH);
  if (result_is(result, "passed")) json_object_del(result, "stage");
  json_object_update_new(
      result,
      json_pack("{sb sb ss* so sf so so}", "verified", result_is(result, "passed"), "simulated",
                device && !strcmp(device, "simulated"), "device", device, "compiler",
                json_text(done->at->compiler), "seconds", round(left->seconds * 100) / 100, "build",
                fingerprint_json(done->build), "key", fingerprint_json(done->key)));
  if (journal_append(&run->cache, result, why)) return publish(run, result, done->at, why);
  json_decref(result);
  return false;
}

static bool run_trials(sweep_run *run, failure *why) {
  isolated_jobs jobs = {.count = run->trial_count,
                        .at_a_time = run->set.asked->narrowing.jobs,
                        .timeout = run->set.asked->timeout,
                        .work = trial_job,
                        .finish = finish_trial,
                        .context = run};
  run->postponed = allocate_zeroed(run->trial_count + 1, sizeof *run->postponed);
  const bool ok = run_isolated(&jobs, why);
  free(run->trials);
  run->trials = run->postponed;
  run->postponed = NULL;
  jobs.count = run->postponed_count;
  jobs.at_a_time = 1;
  return ok && run_isolated(&jobs, why);
}

static void close_run(sweep_run *run) {
  for (toolchain *at = run->toolchains; at && at->target; ++at)
    toolchain_close(at);
  free(run->toolchains);
  free(run->trials);
  journal_close(&run->cache);
  journal_close(&run->results);
  json_decref(run->cached);
  if (run->set.files) kernel_set_close(run->set.files);
  catalog_registry_free(&run->whole);
  expansion_free(&run->expanded);
  folder_close(run->out);
}

bool run_sweep(const sweep_settings *asked, sweep_report *report, failure *why) {
  // Shards that share a file system can all be given the same -o.
  const shard part = asked->narrowing.part;
  char *path = part.count ? new_string("%s/shard-%lld-of-%lld", asked->output,
                                       (long long)part.index, (long long)part.count)
                          : new_string("%s", asked->output);
  sweep_run run = {.set = {asked, path, NULL}, .report = report, .cached = json_object()};
  // A bad config creates no folder.
  bool ok = (!is_folder(path) || open_folder(&run, why)) && choose(&run, why) &&
            open_folder(&run, why) && open_journals(&run, why) && generate(&run, why) &&
            toolchains_open(run.toolchains, &run.set, &run.whole, why) && plan_trials(&run, why) &&
            run_trials(&run, why);
  close_run(&run);
  free(path);
  return ok;
}
