#include "tools/predict/predictor.h"

#include "runtime/dispatch/context.h"
#include "runtime/drivers/library.h"
#include "tools/ops/operators.h"
#include "tools/workload/workload.h"

const device_model *find_device_model(const char *arch, int64_t compute_units, failure *why) {
  const device_model *found = device_model_of(arch, compute_units);
  if (found) return found;
  buffer known = {0}, asked = {0};
  for (const device_model *model = device_models; model->arch; ++model)
    buffer_printf(&known, "%s%s with %d CUs", known.size ? ", " : "", model->arch,
                  model->compute_units);
  buffer_printf(&asked, compute_units ? "%s with %lld CUs" : "%s", arch, (long long)compute_units);
  fail_with(why, EXIT_BAD_INPUT, "prediction is not calibrated for %s, only for %s", asked.data,
            known.data);
  buffer_free(&known);
  buffer_free(&asked);
  return NULL;
}

bool predictor_open(predictor *self, device_options options, const device_model *model,
                    failure *why) {
  *self = (predictor){.model = model, .options = timing_options_of(model)};
  options.arch = model->arch;
  options.compute_units = model->compute_units;
  options.simulate = true;
  if (!kernel_set_check_arguments(options.files, why) || !(self->dev = device_open(&options, why)))
    return false;
  void *library = ts_library_open(self->dev->simulator.path);
  const bool complete =
      ts_library_find(library, "ts_timing_begin", (void *)&self->begin) &&
      ts_library_find(library, "ts_timing_end", (void *)&self->end) &&
      ts_library_find(library, "ts_recording_free", (void *)&self->free_recording);
  ts_library_close(library); // it stays mapped
  if (complete) return true;
  fail_with(why, EXIT_CHECK_FAILED, "%s has no timing model", self->dev->simulator.path);
  predictor_close(self);
  return false;
}

void predictor_close(predictor *self) {
  device_close(self->dev);
  self->dev = NULL;
}

typedef struct call {
  workload load;
  const ts_selection *selection;
} call;

static ts_status enqueue(ts_context *context, const void *what) {
  const call *own = what;
  return workload_launch(&own->load, context, own->selection->instance, own->selection->split_k, 0);
}

static bool check_fits(const predictor *self, double bytes, failure *why) {
  return bytes <= self->model->memory_bytes ||
         fail_with(why, EXIT_CHECK_FAILED, "it takes %.0f GB or more, and an %s has %.0f",
                   bytes / 1e9, self->model->card, self->model->memory_bytes / 1e9);
}

// Each tensor is an allocation of its own, since the recorder counts traffic by those.
static bool place(const predictor *self, workload *load, failure *why) {
  ts_context *context = self->dev->context;
  double bytes = (double)load->workspace_size;
  for (int i = 0; i < load->tensor_count; ++i)
    bytes += (double)load->tensors[i].bytes;
  bool ok = check_fits(self, bytes, why);
  for (tensor *t = load->tensors; ok && t < load->tensors + load->tensor_count; ++t) {
    t->copies = 1;
    ok = runtime_succeeded(ts_malloc(context, t->skew + t->bytes + 1, (void **)&t->memory), why) &&
         (!t->table ||
          runtime_succeeded(ts_copy_to_device(context, t->memory + t->skew, t->table, t->bytes),
                            why));
  }
  return ok &&
         runtime_succeeded(ts_malloc(context, load->workspace_size + 1, &load->workspace), why);
}

static bool launch(predictor *self, call *own, const ts_instance *instance, ts_recording *recording,
                   failure *why) {
  device *dev = self->dev;
  workload *load = &own->load;
  const char *nothing = tools_for(instance->op)->workload(load, dev->one_target.targets);
  if (nothing) return fail_with(why, EXIT_DONE, "%s", nothing);
  if (!place(self, load, why) ||
      (load->fill_workspace &&
       !runtime_succeeded(
           load->fill_workspace(load, instance, own->selection->split_k, dev->context), why)))
    return false;
  self->begin(&self->options);
  const bool ran = device_launch(dev, enqueue, own, problem_line(load->item), why);
  self->end(recording);
  return ran;
}

static bool record(predictor *self, const problem *item, prediction *result, failure *why) {
  const ts_instance *instance = device_load_instance(self->dev, result->selection.instance, why);
  if (!instance) return false;
  call own = {workload_of(item), &result->selection};
  own.load.is_predicted = true;
  own.load.workspace_size = result->selection.workspace_size;
  const bool ok = launch(self, &own, instance, &result->recording, why);
  for (int i = 0; i < own.load.tensor_count; ++i)
    ts_free(self->dev->context, own.load.tensors[i].memory);
  ts_free(self->dev->context, own.load.workspace);
  workload_free(&own.load);
  return ok;
}

static void repeat_launch(ts_launch_record *launch, double times) {
  double *const amounts[] = {&launch->workgroups,        &launch->rounds[0].repeats,
                             &launch->rounds[1].repeats, &launch->l2_bytes,
                             &launch->fabric_bytes,      &launch->memory_bytes,
                             &launch->written_bytes,     &launch->atomic_bytes};
  for (size_t i = 0; i < sizeof amounts / sizeof *amounts; ++i)
    *amounts[i] *= times;
}

static bool record_in_short(predictor *self, const problem *item, prediction *result,
                            failure *why) {
  shorten_fn *shorten = tools_for(problem_operator(item))->shorten;
  buffer line = {0};
  const double times = shorten ? shorten(item, &line) : 1;
  problem_list shorter = {0};
  const bool ok =
      (!line.size || problem_list_add_line(&shorter, line.data, &self->dev->one_target, why)) &&
      record(self, shorter.count ? shorter.items[0] : item, result, why);
  for (size_t i = 0; i < result->recording.count; ++i)
    repeat_launch(&result->recording.launches[i], times);
  problem_list_free(&shorter);
  buffer_free(&line);
  return ok;
}

bool predict(predictor *self, const problem *item, const char *instance, int64_t split,
             prediction *result, failure *why) {
  *result = (prediction){0};
  ts_context *context = self->dev->context;
  context->trial_split = split;
  const ts_status status = problem_select(item, context, instance, &result->selection);
  context->trial_split = 0;
  const bool ok = runtime_succeeded(status, why) &&
                  check_fits(self, (double)result->selection.workspace_size, why) &&
                  record_in_short(self, item, result, why);
  for (size_t i = 0; ok && i < result->recording.count; ++i)
    result->us += launch_us(self->model, &result->recording.launches[i]);
  return ok;
}

const char *launch_step(const prediction *found, size_t launch) {
  const char *suffix = found->recording.launches[launch].kernel + strlen(found->selection.instance);
  return *suffix ? suffix + 1 : "main";
}

void prediction_free(const predictor *self, prediction *result) {
  self->free_recording(&result->recording);
}
