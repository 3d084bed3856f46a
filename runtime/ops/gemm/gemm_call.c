// The public functions of gemm and flatmm.
#include "context.h"
#include "flatmm.h"
#include "footprints.h"
#include "gemm_scales.h"
#include "names.h"
#include "status.h"

typedef struct product_call {
  ts_gemm_args args;
  ts_gemm_problem problem;
  ts_request request;
} product_call;

static ts_status make_request(const ts_context *context, ts_operator_id op, product_call *call) {
  ts_gemm_clear_unused_strides(&call->args, &call->problem);
  call->request = (ts_request){.op = op,
                               .problem = &call->problem,
                               .call = &call->args,
                               .forced = call->args.instance,
                               .workspace = call->args.workspace,
                               .workspace_size = call->args.workspace_size};
  TS_TRY(ts_resolve_type(context->machine.target, &call->problem.dtype));
  call->args.dtype = call->problem.dtype;
  return TS_OK;
}

static ts_status read_gemm(const ts_context *context, const ts_gemm_args *args,
                           product_call *call) {
  TS_TRY(ts_check_context(context));
  TS_TRY(ts_gemm_read_args(args, &call->args));
  TS_TRY(ts_gemm_check(context->set, &call->args, &call->problem));
  return make_request(context, TS_GEMM, call);
}

static ts_status read_flatmm(const ts_context *context, const ts_flatmm_args *args,
                             product_call *call) {
  ts_flatmm_args ours;
  TS_TRY(ts_check_context(context));
  TS_TRY(ts_flatmm_read_args(args, &ours));
  TS_TRY(ts_flatmm_check(context->set, &ours, &call->problem));
  call->args = ts_flatmm_as_gemm(&ours);
  return make_request(context, TS_FLATMM, call);
}

static ts_status launch(ts_context *context, const product_call *call, void *stream) {
  TS_TRY(ts_gemm_check_pointers(&call->args, &call->problem));
  ts_footprint tensors;
  ts_product_footprint(&call->args, &call->problem, &tensors);
  return ts_request_launch(context, &call->request, &tensors, stream);
}

ts_status ts_gemm_d_inputs(ts_context *context, const ts_gemm_args *args, int *count,
                           ts_type types[TS_MAX_D], ts_d_shape shapes[TS_MAX_D]) {
  if (!count || !types || !shapes)
    return ts_fail(TS_INVALID_ARGUMENT, "the place for the count, types or shapes is null");
  product_call call;
  TS_TRY(ts_check_context(context));
  TS_TRY(ts_gemm_read_args(args, &call.args));
  TS_TRY(ts_gemm_shape(context->set, &call.args, &call.problem));
  *count = call.problem.d_count;
  memcpy(types, call.problem.d_type, sizeof call.problem.d_type);
  memcpy(shapes, call.problem.d_shape, sizeof call.problem.d_shape);
  return TS_OK;
}

ts_status ts_gemm_select(ts_context *context, const ts_gemm_args *args, ts_selection *selection) {
  product_call call;
  TS_TRY(read_gemm(context, args, &call));
  return ts_request_select(context, &call.request, selection);
}

ts_status ts_gemm_prepare(ts_context *context, const ts_gemm_args *args, size_t *workspace_size) {
  product_call call;
  TS_TRY(read_gemm(context, args, &call));
  return ts_request_prepare(context, &call.request, workspace_size);
}

ts_status ts_gemm(ts_context *context, const ts_gemm_args *args, void *stream) {
  product_call call;
  TS_TRY(read_gemm(context, args, &call));
  return launch(context, &call, stream);
}

ts_status ts_flatmm_d_inputs(ts_context *context, const ts_flatmm_args *args, int *count,
                             ts_type types[TS_MAX_D], ts_d_shape shapes[TS_MAX_D]) {
  ts_flatmm_args ours;
  TS_TRY(ts_flatmm_read_args(args, &ours));
  const ts_gemm_args product = ts_flatmm_as_gemm(&ours);
  return ts_gemm_d_inputs(context, &product, count, types, shapes);
}

ts_status ts_flatmm_select(ts_context *context, const ts_flatmm_args *args,
                           ts_selection *selection) {
  product_call call;
  TS_TRY(read_flatmm(context, args, &call));
  return ts_request_select(context, &call.request, selection);
}

ts_status ts_flatmm_prepare(ts_context *context, const ts_flatmm_args *args,
                            size_t *workspace_size) {
  product_call call;
  TS_TRY(read_flatmm(context, args, &call));
  return ts_request_prepare(context, &call.request, workspace_size);
}

ts_status ts_flatmm(ts_context *context, const ts_flatmm_args *args, void *stream) {
  product_call call;
  TS_TRY(read_flatmm(context, args, &call));
  return launch(context, &call, stream);
}
