// What flatmm's arguments add to the checks of a GEMM: the packed weights, and the gate.
#include "context.h"
#include "flatmm.h"
#include "names.h"
#include "packing.h"
#include "status.h"

ts_gemm_args ts_flatmm_as_gemm(const ts_flatmm_args *args) {
  ts_gemm_args product = {.size = sizeof product, .layout = TS_NT};
#define COPY(member) product.member = args->member;
  TS_PRODUCT_MEMBERS(COPY)
  return product;
}

ts_packing ts_flatmm_packing(const ts_flatmm_args *args) {
  return (ts_packing){.size = sizeof(ts_packing),
                      .n = args->n,
                      .k = args->k,
                      .dtype = args->dtype,
                      .weights = args->weights,
                      .group = args->group,
                      .gated = !ts_is_none(args->gated),
                      .ld = args->b.ld,
                      .order = args->order,
                      .zeros = args->zeros,
                      .act_order = args->act_order};
}

static ts_status check_gate(const ts_set *set, const ts_flatmm_args *args,
                            ts_gemm_problem *problem) {
  const char *gated = args->gated;
  if (!ts_is_none(gated)) TS_TRY(ts_find_gate(set, "gated", gated, &problem->gate));
  TS_TRY(ts_check_limit(&problem->gate, args->limit, false));
  if (ts_is_none(gated)) return TS_OK;
  problem->limit = args->limit != 0 ? args->limit : problem->gate.usual_limit;
  if (problem->reduce == TS_REDUCE_ATOMIC)
    return TS_INVALID("reduce=atomic does not go with gated=%s, which needs the whole sums", gated);
  if (problem->out == TS_I32)
    return TS_INVALID("out=i32 does not go with gated=%s: use bf16, f16 or f32", gated);
  return TS_OK;
}

ts_status ts_flatmm_shape_weights(const ts_flatmm_args *args, ts_gemm_problem *problem) {
  const ts_packing packing = ts_flatmm_packing(args);
  ts_packed_plan plan;
  TS_TRY(ts_plan_packing(&packing, &plan));
  problem->packed = plan.at;
  problem->group_shift = plan.groups.shift;
  problem->zeros = args->zeros != 0, problem->act_order = args->act_order != 0;
  problem->scales_apart = plan.at.is_mx_order && args->b_scale.data;
  const bool banded = problem->weights == TS_B_PACKED;
  const int64_t bytes = problem->scales_apart ? plan.at.scales : plan.at.bytes;
  problem->b.rows = banded ? plan.sides * plan.at.bands : 1;
  problem->b.columns = (banded ? plan.at.band_bytes : bytes) / problem->b.element_bytes;
  return TS_OK;
}

static ts_status shape_product(const ts_set *set, const ts_flatmm_args *args,
                               ts_gemm_problem *problem) {
  const ts_gemm_args product = ts_flatmm_as_gemm(args);
  if (!ts_weights_name(args->weights))
    return TS_INVALID("weights (%d) is not a ts_weights", (int)args->weights);
  return ts_product_shape(set, &product, ts_packed_as(args->dtype, args->weights), problem);
}

ts_status ts_flatmm_shape(const ts_set *set, const ts_flatmm_args *args, ts_gemm_problem *problem) {
  TS_TRY(shape_product(set, args, problem));
  TS_TRY(check_gate(set, args, problem));
  return ts_flatmm_shape_weights(args, problem);
}

ts_status ts_flatmm_check(const ts_set *set, const ts_flatmm_args *args, ts_gemm_problem *problem) {
  TS_TRY(ts_flatmm_shape(set, args, problem));
  ts_gemm_args product = ts_flatmm_as_gemm(args);
  product.b.ld = problem->packed.band_stride / problem->b.element_bytes;
  return ts_gemm_check_operands(&product, problem);
}

static ts_status check(const ts_operator *op, const ts_set *set, const ts_target *target,
                       void *args, void *problem) {
  (void)op;
  TS_TRY(ts_flatmm_check(set, args, problem));
  const ts_gemm_args product = ts_flatmm_as_gemm(args);
  return ts_product_complete(target, memcpy(args, &product, sizeof product), problem);
}

const ts_operator ts_flatmm_operator = {&ts_flatmm_schema, .check = check, TS_PRODUCT_OPERATOR};

ts_status ts_flatmm_d_inputs(ts_context *context, const ts_flatmm_args *args, int *count,
                             ts_type types[TS_MAX_D], ts_d_shape shapes[TS_MAX_D]) {
  ts_flatmm_args ours;
  ts_gemm_problem problem;
  TS_TRY(ts_check_context(context));
  TS_TRY(ts_read_args(&ts_flatmm_schema, args, &ours));
  TS_TRY(shape_product(context->set, &ours, &problem));
  return ts_product_d_inputs(&problem, count, types, shapes);
}
