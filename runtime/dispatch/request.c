// From a call of any operator to its launches: check, select, load on first use, enqueue.
#include "request.h"

#include <stdatomic.h>
#include <stdio.h>

enum { WORKSPACE_ALIGNMENT = 16, KERNEL_NAME_SIZE = 512 };

static const char *const entry_suffixes[TS_ENTRY_COUNT] = {
    [TS_ENTRY_MAIN] = "",
    [TS_ENTRY_FINISH] = "_finish",
    [TS_ENTRY_DOWN] = "_down",
    [TS_ENTRY_TALLY] = "_tally",
    [TS_ENTRY_SORT] = "_sort",
    [TS_ENTRY_QUANTISE] = "_quantise",
    [TS_ENTRY_COMBINE] = "_combine",
    [TS_ENTRY_REALIGN] = "_realign",
    [TS_ENTRY_GATHER] = "_gather",
    [TS_ENTRY_PERMUTE] = "_permute",
    [TS_ENTRY_WIDEN] = "_widen",
    [TS_ENTRY_SCHEDULE] = "_schedule",
    [TS_ENTRY_DECODE] = "_decode",
    [TS_ENTRY_PACK] = "_pack",
};

typedef struct launches {
  int count;
  ts_step steps[TS_MAX_STEPS];
  void *kernels[TS_MAX_STEPS];
} launches;

// A call after its arguments have been checked.
typedef struct ts_request {
  const ts_selector *selector;
  ts_call_options options;
  _Alignas(max_align_t) char call[TS_MAX_ARGS_BYTES];
  _Alignas(max_align_t) char problem[TS_MAX_PROBLEM_BYTES];
} ts_request;

static ts_status read_request(const ts_context *context, const ts_operator *op, const void *args,
                              ts_request *request) {
  request->options = (ts_call_options){0};
  TS_TRY(ts_check_context(context));
  if (!(request->selector = ts_selector_for(context, op)))
    return ts_fail(TS_NOT_SERVED, "the set has no %s instance", op->schema->name);
  TS_TRY(ts_read_args(op->schema, args, request->call));
  memcpy(&request->options, request->call + op->schema->instance_offset, sizeof request->options);
  return op->check(op, context->set, context->machine.target, request->call, request->problem);
}

static ts_status choose_freely(const ts_selector *selector, const void *problem,
                               ts_choice *choice) {
  if (ts_cache_find(selector->cache, problem, choice)) return TS_OK;
  TS_TRY(ts_index_cheapest(selector->index, problem, choice));
  if (!ts_is_invariant(selector->op, problem)) ts_tuning_improve(selector->tuning, problem, choice);
  ts_cache_store(selector->cache, problem, choice);
  return TS_OK;
}

static ts_status choose(ts_context *context, const ts_request *request, ts_choice *choice) {
  const ts_selector *selector = request->selector;
  ts_problem_log *log = atomic_load_explicit(&context->log, memory_order_acquire);
  if (log)
    ts_log_call(log, (size_t)(selector - context->selectors), request->problem, request->call,
                context->machine.target);
  if (!request->options.instance) return choose_freely(selector, request->problem, choice);
  TS_TRY(ts_index_named(selector->index, request->problem, request->options.instance,
                        context->trial_split, choice));
  // Naming a table's winner must give its split too, or the workspace would not fit.
  ts_choice unforced;
  if (!context->trial_split && !ts_tuning_is_empty(selector->tuning) &&
      choose_freely(selector, request->problem, &unforced) == TS_OK &&
      unforced.instance == choice->instance)
    *choice = unforced;
  return TS_OK;
}

ts_status ts_request_select(ts_context *context, const ts_operator *op, const void *args,
                            ts_selection *selection) {
  ts_request request;
  TS_TRY(read_request(context, op, args, &request));
  TS_TRY(
      ts_check_struct_size("ts_selection", selection, TS_SIZE_THROUGH(ts_selection, estimated_us)));
  ts_choice choice;
  TS_TRY(choose(context, &request, &choice));
  size_t size = selection->size;
  ts_selection ours = {.size = size,
                       .instance = choice.instance->name,
                       .workspace_size = choice.estimate.workspace_size,
                       .split_k = choice.estimate.split_k,
                       .estimated_us = choice.estimate.us,
                       .basis = choice.basis,
                       .measured_us = choice.basis == TS_BASIS_MEASURED ? choice.row_us : 0,
                       .general = choice.instance->general,
                       .predicted_us = choice.basis == TS_BASIS_PREDICTED ? choice.row_us : 0};
  if (ours.general && request.options.instance)
    snprintf(ours.why_general, sizeof ours.why_general, "the call names it");
  else if (ours.general && size > offsetof(ts_selection, why_general))
    ts_index_why_general(request.selector->index, request.problem, ours.why_general,
                         sizeof ours.why_general);
  if (size > sizeof ours) memset(selection, 0, size);
  memcpy(selection, &ours, size < sizeof ours ? size : sizeof ours);
  return TS_OK;
}

// Holds the context's lock.
static ts_status load_kernel(ts_device *device, const ts_instance *instance, const ts_step *step,
                             ts_loaded *loaded) {
  if (atomic_load(&loaded->kernels[step->entry])) return TS_OK;
  if (!instance->code) return ts_fail(TS_NOT_SERVED, "it has not been compiled");
  if (!loaded->module) {
    void *module = NULL;
    TS_TRY(device->driver->load(device, instance->code, &module));
    loaded->module = module;
  }
  char name[KERNEL_NAME_SIZE];
  snprintf(name, sizeof name, "%s%s", instance->name, entry_suffixes[step->entry]);
  void *kernel = NULL;
  TS_TRY(device->driver->find_kernel(device, loaded->module, name, step, &kernel));
  atomic_store(&loaded->kernels[step->entry], kernel);
  return TS_OK;
}

static ts_status find_kernel(ts_context *context, const ts_instance *instance, const ts_step *step,
                             void **kernel) {
  ts_loaded *loaded = &context->loaded[instance - context->set->instances];
  *kernel = atomic_load(&loaded->kernels[step->entry]);
  if (*kernel) return TS_OK;
  pthread_mutex_lock(&context->loading);
  ts_status status = load_kernel(context->device, instance, step, loaded);
  pthread_mutex_unlock(&context->loading);
  *kernel = atomic_load(&loaded->kernels[step->entry]);
  return status;
}

static ts_status plan_launches(ts_context *context, const ts_request *request,
                               const ts_choice *choice, launches *plan) {
  plan->count = request->selector->op->steps(choice->instance, request->problem, &context->machine,
                                             &choice->estimate, request->call, plan->steps);
  for (int i = 0; i < plan->count; ++i)
    TS_TRY(find_kernel(context, choice->instance, &plan->steps[i], &plan->kernels[i]));
  return TS_OK;
}

static ts_status load_and_launch(ts_context *context, const ts_request *request,
                                 const ts_choice *choice, bool launch, void *stream) {
  ts_visit visit;
  TS_TRY(ts_enter_device(context, &visit));
  ts_device *device = context->device;
  launches plan;
  ts_status status = plan_launches(context, request, choice, &plan);
  if (status == TS_OK && launch)
    status = device->driver->launch(device, plan.steps, plan.kernels, plan.count, stream);
  device->driver->leave(device, &visit);
  if (status == TS_OK) return TS_OK;
  return ts_fail(status, "%s: %s", choice->instance->name, ts_last_error());
}

ts_status ts_launch_step(ts_context *context, const ts_instance *instance, const ts_step *step,
                         void *stream) {
  ts_visit visit;
  TS_TRY(ts_enter_device(context, &visit));
  ts_device *device = context->device;
  void *kernel;
  ts_status status = find_kernel(context, instance, step, &kernel);
  if (status == TS_OK) status = device->driver->launch(device, step, &kernel, 1, stream);
  device->driver->leave(device, &visit);
  return status;
}

ts_status ts_request_prepare(ts_context *context, const ts_operator *op, const void *args,
                             size_t *workspace_size) {
  ts_request request;
  ts_choice choice;
  TS_TRY(read_request(context, op, args, &request));
  TS_TRY(choose(context, &request, &choice));
  TS_TRY(load_and_launch(context, &request, &choice, false, NULL));
  if (workspace_size) *workspace_size = choice.estimate.workspace_size;
  return TS_OK;
}

static ts_status check_workspace(const ts_request *request, const ts_choice *choice) {
  size_t needed = choice->estimate.workspace_size;
  if (!needed) return TS_OK;
  if (!request->options.workspace)
    return ts_fail(TS_WORKSPACE_TOO_SMALL, "the workspace is null, but %s needs %zu bytes",
                   choice->instance->name, needed);
  if (request->options.workspace_size < needed)
    return ts_fail(TS_WORKSPACE_TOO_SMALL, "workspace_size is %zu, but %s needs %zu bytes",
                   request->options.workspace_size, choice->instance->name, needed);
  if ((uintptr_t)request->options.workspace % WORKSPACE_ALIGNMENT)
    return ts_fail(TS_INVALID_ARGUMENT, "the workspace (%p) is not aligned to %d bytes",
                   request->options.workspace, WORKSPACE_ALIGNMENT);
  return TS_OK;
}

ts_status ts_request_launch(ts_context *context, const ts_operator *op, const void *args,
                            void *stream) {
  ts_request request;
  ts_choice choice;
  ts_footprint tensors;
  tensors.count = 0;
  TS_TRY(read_request(context, op, args, &request));
  TS_TRY(op->check_launch(request.call, request.problem, &tensors));
  TS_TRY(choose(context, &request, &choice));
  TS_TRY(check_workspace(&request, &choice));
  // Only the bytes that are used: `workspace_size` may be all that is left of an arena.
  const size_t used = choice.estimate.workspace_size;
  ts_add_output(&tensors, ts_array("workspace", request.options.workspace, 1,
                                   used < TS_MAX_BYTES ? (int64_t)used : TS_MAX_BYTES));
  TS_TRY(ts_check_overlap(&tensors));
  return load_and_launch(context, &request, &choice, true, stream);
}
