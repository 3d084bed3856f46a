#include "tools/sweep/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gen/base/json_line.h"
#include "gen/base/memory.h"
#include "gen/base/process.h"
#include "tools/harness/numbers.h"
#include "tools/inspect/report.h"
#include "tools/inspect/scratch_use.h"
#include "tools/sweep/fingerprint.h"
#include "tools/sweep/isolation.h"

static void begin_stage(const char *stage) {
  job_note(json_pack("{ss}", "stage", stage));
}

// Returns false, for a stage to return: no other follows.
static bool end_with(const char *result, const char *message) {
  job_note(json_pack("{ssso}", "result", result, "message", json_text(message)));
  return false;
}

static bool end_verifying(const char *result, const failure *why) {
  if (why->lacks_memory) job_note(json_pack("{sb}", LACKED_MEMORY, true));
  return end_with(result, why->message);
}

static const ts_instance *row_of(const swept_set *set, const trial *which) {
  return &kernel_set_registry(set->files)->instances[which->instance];
}

// The object's own fingerprint counts too: an interrupted run may have replaced the file.
static bool is_compiled(const swept_set *set, const trial *which, const char *object) {
  failure stale;
  return fingerprint_member(which->earlier, "build") == which->build &&
         fingerprint_member(which->earlier, "object") == with_file(0, set->folder, object) &&
         kernel_set_read_code(set->files, which->instance, &stale);
}

static bool compile(const swept_set *set, const trial *which) {
  const ts_instance *row = row_of(set, which);
  char *script = new_string("obj/compile-%s.sh", row->arch);
  char *source = new_string("%s/%s.hip", row->arch, row->name);
  char *object = new_string("%s/%s.%s", row->arch, row->name, which->ending);
  char *path = new_string("%s/%s", set->folder, object);
  begin_stage("compile");
  int status = 0;
  failure why;
  if (!is_compiled(set, which, object)) {
    unlink(path);
    const char *arguments[] = {"sh", script, source, "-o", object, NULL};
    status = run_program(set->folder, arguments, NULL, NULL, &why);
  }
  if (status > 0) fail_with(&why, status, "the compiler ended with status %d", status);
  bool compiled = !status && kernel_set_read_code(set->files, which->instance, &why);
  if (compiled)
    job_note(json_pack("{so}", "object", fingerprint_json(with_file(0, set->folder, object))));
  else
    unlink(path);
  free(script);
  free(source);
  free(object);
  free(path);
  return compiled || end_with("failed", why.message);
}

// The inspection is of the main kernel alone.
static void note_scratch(const swept_set *set, const trial *which) {
  json_t *uses = allocated(json_array());
  list_scratch_use(set->files, which->instance, uses);
  job_note(json_pack("{so}", "scratch", uses));
}

static bool inspect(const swept_set *set, const trial *which, inspector_runs runs) {
  inspector tool;
  instance_report report;
  failure why;
  begin_stage("inspect");
  if (!inspector_open(&tool, set->files, which->at->target, runs, &why))
    return end_with("failed", why.message);
  bool inspected = inspect_instance(&tool, row_of(set, which), NULL, 0, &report, &why);
  if (inspected) {
    job_note(json_pack("{so}", "inspection", inspection_json(&report, false)));
    instance_report_free(&tool, &report);
  }
  inspector_close(&tool);
  return inspected || end_with("failed", why.message);
}

static bool verify(const swept_set *set, const trial *which) {
  const ts_instance *row = row_of(set, which);
  check_result result;
  begin_stage("verify");
  if (!which->at->device) {
    fail_with(&result.why, 0, "compiled and inspected only: %s", which->at->lack);
    return end_with("skipped", result.why.message);
  }
  device *dev = open_device_for(set, which->at, &result.why);
  if (!dev) return end_verifying("failed", &result.why);
  // By name and not by position, so that an instance swept alone gets the same shapes.
  uint64_t seed = mix_text(mix_text((uint64_t)set->asked->seed, row->arch), row->name);
  check_instance(dev, row, &result);
  int shapes = result.shapes_run;
  double bound_used = result.bound_used;
  for (int64_t i = 0; result.outcome != CHECK_FAILED && i < set->asked->random_shapes; ++i) {
    check_result drawn;
    check_random_shape(dev, row, mix_bits(seed, (uint64_t)i), &drawn);
    shapes += drawn.shapes_run;
    bound_used = fmax(bound_used, drawn.bound_used);
    if (drawn.outcome != CHECK_PASSED) result = drawn;
  }
  device_close(dev);
  job_note(json_pack("{siso?}", "shapes", shapes, "bound_used", json_real(bound_used)));
  if (result.outcome == CHECK_PASSED) return true;
  if (*result.problem) job_note(json_pack("{so}", "problem", json_text(result.problem)));
  return end_verifying(result.outcome == CHECK_FAILED ? "failed" : "skipped", &result.why);
}

void run_trial(const swept_set *set, const trial *which) {
  // The jobs fill the cores already.
  setenv("TILESMITH_SIM_THREADS", "1", false);
  if (!compile(set, which)) return;
  note_scratch(set, which);
  // The first inspection runs nothing, so that a wrong kernel has its figures too.
  if (!inspect(set, which, (inspector_runs){0}) || !verify(set, which)) return;
  const inspector_runs runs = {.simulate = !strcmp(which->at->device, "simulated"),
                               .predict = device_model_of(which->at->target->arch, 0) != NULL};
  if ((!runs.simulate && !runs.predict) || inspect(set, which, runs))
    job_note(json_pack("{ss}", "result", "passed"));
}
