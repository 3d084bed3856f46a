// The public functions of mixture of experts that take a context.
#include "context.h"
#include "footprints.h"
#include "moe_check.h"
#include "names.h"
#include "status.h"

typedef struct moe_call {
  ts_moe_args args;
  ts_moe_problem problem;
  ts_request request;
} moe_call;

static ts_status read_moe(const ts_context *context, const ts_moe_args *args, moe_call *call) {
  TS_TRY(ts_check_context(context));
  TS_TRY(ts_moe_read_args(args, &call->args));
  TS_TRY(ts_moe_shape(&call->args, &call->problem));
  TS_TRY(ts_moe_check_operands(&call->args, &call->problem));
  TS_TRY(ts_resolve_type(context->machine.target, &call->problem.dtype));
  call->args.dtype = call->problem.dtype;
  if (!call->problem.global_experts) call->args.expert_map = NULL;
  if (call->problem.part != TS_MOE_SORT) call->args.token_count = NULL;
  call->args.limit = ts_moe_limit(&call->args);
  call->request = (ts_request){.op = TS_MOE,
                               .problem = &call->problem,
                               .call = &call->args,
                               .forced = call->args.instance,
                               .workspace = call->args.workspace,
                               .workspace_size = call->args.workspace_size};
  return TS_OK;
}

ts_status ts_moe_select(ts_context *context, const ts_moe_args *args, ts_selection *selection) {
  moe_call call;
  TS_TRY(read_moe(context, args, &call));
  return ts_request_select(context, &call.request, selection);
}

ts_status ts_moe_prepare(ts_context *context, const ts_moe_args *args, size_t *workspace_size) {
  moe_call call;
  TS_TRY(read_moe(context, args, &call));
  return ts_request_prepare(context, &call.request, workspace_size);
}

ts_status ts_moe(ts_context *context, const ts_moe_args *args, void *stream) {
  moe_call call;
  TS_TRY(read_moe(context, args, &call));
  TS_TRY(ts_moe_check_pointers(&call.args, &call.problem));
  ts_footprint tensors;
  ts_moe_footprint(&call.args, &call.problem, &tensors);
  return ts_request_launch(context, &call.request, &tensors, stream);
}
