#include "tools/sweep/toolchain.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gen/base/json_line.h"
#include "gen/base/memory.h"
#include "gen/config/lua_json.h"
#include "gen/set/compile.h"
#include "tools/harness/numbers.h"
#include "tools/inspect/inspector.h"
#include "tools/sweep/fingerprint.h"
#include "tools/sweep/isolation.h"

// A --timeout that is meant to be short for an instance may be too short for finding tools.
enum { SEARCH_SECONDS = 300 };

typedef struct search {
  const swept_set *set;
  toolchain *toolchains;
} search;

static bool is_nvidia(const ts_target *target) {
  return !strcmp(target->driver, "cuda");
}

static bool name_compilers(toolchain *toolchains, size_t count, word_list choices,
                           const ts_set *whole, failure *why) {
  const compile_options options = {.compilers = choices.items, .compiler_count = choices.count};
  for (toolchain *at = toolchains; at < toolchains + count; ++at) {
    const char *named = compiler_for(at->target, whole->targets, whole->target_count, &options);
    at->named_compiler = *named ? named : NULL;
  }
  return check_named_archs(whole->targets, whole->target_count, &options, why);
}

static void look_for_compiler(void *context, size_t index) {
  const search *s = context;
  const toolchain *at = &s->toolchains[index];
  failure said;
  const int status =
      find_compiler(s->set->folder, at->target, at->named_compiler, s->set->asked->launcher, &said);
  job_note(json_pack("{siso}", "status", status, "said", json_text(said.message)));
}

static bool take_compiler(void *context, size_t index, const job_remains *left, failure *why) {
  const search *s = context;
  toolchain *at = &s->toolchains[index];
  const json_int_t status = json_integer_value(json_object_get(left->notes, "status"));
  const char *said = text_member(left->notes, "said");
  if (left->death)
    return fail_with(why, EXIT_CHECK_FAILED, "the search for %s's compiler %s", at->target->arch,
                     left->death);
  if (status != EXIT_DONE && status != EXIT_CHECK_FAILED)
    return fail_with(why, status == EXIT_BAD_INPUT ? EXIT_BAD_INPUT : EXIT_CHECK_FAILED, "%s",
                     said);
  *(status ? &at->lack : &at->compiler) = new_string("%s", said);
  // The script has the compiler's flags, and a checksum of its version and its file.
  char *script = new_string("obj/compile-%s.sh", at->target->arch);
  at->compiling = with_file(0, s->set->folder, script);
  free(script);
  return true;
}

static void note_launch(const char *what) {
  job_note(json_pack("{so}", LAST_LAUNCH, json_text(what)));
}

device *open_device_for(const swept_set *set, const toolchain *at, failure *why) {
  // A GPU that was found must not give way to the simulator under its name.
  const bool on_gpu = at->device && strcmp(at->device, "simulated") != 0;
  const bool simulate = set->asked->simulate || (at->device && !on_gpu);
  device_options options = {.registry = kernel_set_registry(set->files),
                            .files = set->files,
                            .arch = at->target->arch,
                            .simulate = simulate && !is_nvidia(at->target),
                            .needs_gpu = set->asked->gpu || on_gpu,
                            .seed = (uint64_t)set->asked->seed,
                            .before_launch = note_launch};
  return device_open(&options, why);
}

// In a job too, since a GPU's driver does not survive the forks that follow.
static void look_for_device(void *context, size_t index) {
  const search *s = context;
  const toolchain *at = &s->toolchains[index];
  if (!at->compiler) return;
  failure why;
  inspector tool;
  bool inspects = inspector_open(&tool, s->set->files, at->target, (inspector_runs){0}, &why);
  Dl_info library;
  if (inspects && dladdr((void *)tool.inspect, &library))
    job_note(
        json_pack("{so}", "inspector", fingerprint_json(with_file(0, ".", library.dli_fname))));
  device *dev = inspects ? open_device_for(s->set, at, &why) : NULL;
  // Where a target can be simulated, something is broken if nothing runs it.
  const bool only_gpu = is_nvidia(at->target) || s->set->asked->gpu;
  if (dev)
    job_note(json_pack("{sososo}", "device", json_text(dev->device), "simulator",
                       fingerprint_json(with_file(0, ".", dev->simulator.path)), "no_gpu",
                       json_text(dev->no_gpu.message)));
  else
    job_note(json_pack("{so}", inspects && only_gpu ? "lack" : "error", json_text(why.message)));
  device_close(dev);
}

static uint64_t checking_fingerprint(const sweep_settings *asked, const json_t *device) {
  static const char *const variables[] = {"TILESMITH_SIM_CUS", "TILESMITH_SIM_BUDGET",
                                          "TILESMITH_SIM_INEXACT_WMMA"};
  uint64_t print = with_json(with_file(0, ".", "/proc/self/exe"), device);
  for (size_t i = 0; i < sizeof variables / sizeof *variables; ++i) {
    const char *value = getenv(variables[i]);
    print = with_bytes(print, value, value ? strlen(value) : 0);
  }
  return mix_bits(mix_bits(print, (uint64_t)asked->seed), (uint64_t)asked->random_shapes);
}

static bool take_device(void *context, size_t index, const job_remains *left, failure *why) {
  const search *s = context;
  toolchain *at = &s->toolchains[index];
  const char *error = text_member(left->notes, "error"), *lack = text_member(left->notes, "lack");
  if (!at->compiler) return true;
  if (left->death)
    return fail_with(why, EXIT_CHECK_FAILED, "the search for a device for %s %s\n%s",
                     at->target->arch, left->death, left->output);
  if (*error) return fail_with(why, EXIT_CHECK_FAILED, "%s: %s", at->target->arch, error);
  if (*lack)
    at->lack = new_string("%s", lack);
  else
    at->device = new_string("%s", text_member(left->notes, "device"));
  if (*text_member(left->notes, "no_gpu"))
    (void)fprintf(stderr, "tilesmith: %s runs on the simulator, in place of a GPU: %s\n",
                  at->target->arch, text_member(left->notes, "no_gpu"));
  json_object_del(left->notes, "no_gpu"); // no result depends on it
  at->checking = checking_fingerprint(s->set->asked, left->notes);
  return true;
}

// As in `verify`: each architecture that --arch names needs the GPU, and otherwise any one.
static bool check_gpu(const toolchain *toolchains, const sweep_settings *asked, failure *why) {
  buffer reasons = {0};
  bool found = false;
  for (const toolchain *at = toolchains; at->target; ++at) {
    found |= at->device != NULL;
    if (!at->device) buffer_printf(&reasons, "\n  %s: %s", at->target->arch, at->lack);
  }
  const bool ok = !reasons.size || (found && !asked->narrowing.archs.count) ||
                  fail_with(why, EXIT_CHECK_FAILED, "--gpu is not met:%s", reasons.data);
  buffer_free(&reasons);
  return ok;
}

bool toolchains_open(toolchain *toolchains, const swept_set *set, const ts_set *whole,
                     failure *why) {
  const ts_set *registry = kernel_set_registry(set->files);
  for (size_t t = 0; t < registry->target_count; ++t)
    toolchains[t].target = &registry->targets[t];
  isolated_jobs compilers = {.count = registry->target_count,
                             .at_a_time = set->asked->narrowing.jobs,
                             .timeout = SEARCH_SECONDS,
                             .work = look_for_compiler,
                             .finish = take_compiler,
                             .context = &(search){set, toolchains}};
  isolated_jobs devices = compilers;
  devices.work = look_for_device;
  devices.finish = take_device;
  return name_compilers(toolchains, registry->target_count, set->asked->compilers, whole, why) &&
         run_isolated(&compilers, why) && run_isolated(&devices, why) &&
         (!set->asked->gpu || check_gpu(toolchains, set->asked, why));
}

void toolchain_close(toolchain *at) {
  free(at->compiler);
  free(at->device);
  free(at->lack);
}
