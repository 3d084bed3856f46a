// The public functions of attention.
#include "attention.h"
#include "context.h"
#include "footprints.h"
#include "names.h"
#include "status.h"

typedef struct attention_call {
  ts_attention_args args;
  ts_attention_problem problem;
  ts_request request;
} attention_call;

// Heron's method. Eight steps from 8 settle it up to 256.
static float default_scale(int64_t dim) {
  double root = 8;
  for (int step = 0; step < 8; ++step)
    root = (root + (double)dim / root) / 2;
  return (float)(1 / root);
}

static ts_status read_call(const ts_context *context, const ts_attention_args *args,
                           attention_call *call) {
  TS_TRY(ts_check_context(context));
  TS_TRY(ts_attention_read_args(args, &call->args));
  TS_TRY(ts_attention_check(&call->args, &call->problem));
  TS_TRY(ts_resolve_type(context->machine.target, &call->problem.kv_type));
  if (call->args.softmax_scale == 0) call->args.softmax_scale = default_scale(call->problem.dim);
  call->request = (ts_request){.op = TS_ATTENTION,
                               .problem = &call->problem,
                               .call = &call->args,
                               .forced = call->args.instance,
                               .workspace = call->args.workspace,
                               .workspace_size = call->args.workspace_size};
  return TS_OK;
}

ts_status ts_attention_select(ts_context *context, const ts_attention_args *args,
                              ts_selection *selection) {
  attention_call call;
  TS_TRY(read_call(context, args, &call));
  return ts_request_select(context, &call.request, selection);
}

ts_status ts_attention_prepare(ts_context *context, const ts_attention_args *args,
                               size_t *workspace_size) {
  attention_call call;
  TS_TRY(read_call(context, args, &call));
  return ts_request_prepare(context, &call.request, workspace_size);
}

ts_status ts_attention(ts_context *context, const ts_attention_args *args, void *stream) {
  attention_call call;
  TS_TRY(read_call(context, args, &call));
  TS_TRY(ts_attention_check_pointers(&call.args, &call.problem));
  ts_footprint tensors;
  ts_attention_footprint(&call.args, &call.problem, &tensors);
  return ts_request_launch(context, &call.request, &tensors, stream);
}
