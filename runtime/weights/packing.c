#include "packing.h"

#include "context.h"
#include "names.h"
#include "status.h"

enum { INT4_GROUP = 128, MXFP4_GROUP = 32 };

static ts_status check_format(ts_weights weights) {
  if (ts_weights_name(weights)) return TS_OK;
  return TS_INVALID("weights (%d) is not a ts_weights", (int)weights);
}

ts_weight_order ts_order_of(ts_weights weights) {
  return (ts_weight_order){weights == TS_WEIGHTS_DTYPE ? "shuffle16x16" : "nibbles16x32", 1};
}

ts_status ts_weight_order_for(const ts_context *context, ts_weights weights,
                              ts_weight_order *order) {
  TS_TRY(ts_check_context(context));
  TS_TRY(check_format(weights));
  if (!order) return TS_INVALID("the place for the order is null");
  *order = ts_order_of(weights);
  return TS_OK;
}

static ts_status check_order(ts_weight_order stated, ts_weights weights) {
  const ts_weight_order ours = ts_order_of(weights);
  if (!stated.name || !*stated.name)
    return TS_INVALID("the weights' order is not stated: weights=%s takes %s version %d, which "
                      "ts_pack_weights writes",
                      ts_weights_name(weights), ours.name, ours.version);
  if (strcmp(stated.name, ours.name) == 0 && stated.version == ours.version) return TS_OK;
  return TS_INVALID("the weights' order is %.64s version %d, but weights=%s takes %s version %d: "
                    "pack them again",
                    stated.name, stated.version, ts_weights_name(weights), ours.name, ours.version);
}

int64_t ts_default_group(ts_weights weights) {
  return weights == TS_WEIGHTS_INT4 ? INT4_GROUP : weights == TS_WEIGHTS_MXFP4 ? MXFP4_GROUP : 0;
}

ts_status ts_plan_groups(ts_weights weights, ts_type dtype, int64_t group, int64_t k,
                         ts_groups *groups) {
  *groups = (ts_groups){0};
  TS_TRY(check_format(weights));
  if (weights == TS_WEIGHTS_DTYPE)
    return group ? TS_INVALID("group (%lld) goes only with 4-bit weights", (long long)group)
                 : TS_OK;
  if (!ts_takes_weights(dtype, weights))
    return TS_INVALID("weights=%s needs dtype bf16 or f16", ts_weights_name(weights));
  if (!group) group = ts_default_group(weights);
  if (weights == TS_WEIGHTS_MXFP4 && group != MXFP4_GROUP)
    return TS_INVALID("mxfp4's group is %d, not %lld", MXFP4_GROUP, (long long)group);
  if (group < k && (group < TS_PACKED_K_MULTIPLE || group & (group - 1)))
    return TS_INVALID("group (%lld) must be 32 times a power of two, or at least k (%lld)",
                      (long long)group, (long long)k);
  groups->shift = group >= k ? TS_ONE_GROUP : __builtin_ctzll((uint64_t)group);
  groups->count = k ? ((k - 1) >> groups->shift) + 1 : 0;
  groups->scale_bytes = weights == TS_WEIGHTS_INT4 ? ts_type_bytes(dtype) : 1;
  return TS_OK;
}

static ts_status check_dtype(ts_type dtype) {
  if (!ts_type_name(dtype)) return TS_INVALID("dtype (%d) is not a ts_type", (int)dtype);
  if (ts_type_bytes(dtype) <= 2) return TS_OK;
  return TS_INVALID("flatmm takes 8- and 16-bit types, not dtype=%s", ts_type_name(dtype));
}

static ts_status check_row_stride(const ts_packed_plan *plan) {
  int64_t ld = plan->packing.ld;
  TS_TRY(ts_check_size("the packed weights' ld", ld));
  if (ld && plan->weight_bits == 4)
    return TS_INVALID("4-bit weights have no row stride: their ld must be 0, not %lld",
                      (long long)ld);
  if (!ld || ld >= plan->padded_k) return TS_OK;
  return TS_INVALID("the packed weights' ld (%lld) is shorter than k padded to %lld", (long long)ld,
                    (long long)plan->padded_k);
}

static ts_status measure(ts_packed_plan *plan) {
  const ts_packing *packing = &plan->packing;
  const int64_t column_bytes = TS_BAND_ROWS * plan->weight_bits / 8;
  ts_packed_geometry *at = &plan->at;
  at->bands = (packing->n + TS_BAND_ROWS - 1) / TS_BAND_ROWS;
  at->band_bytes = plan->padded_k * column_bytes;
  at->band_stride = packing->ld ? packing->ld * column_bytes : at->band_bytes;
  at->scale_band_stride = plan->groups.count * TS_BAND_ROWS * plan->groups.scale_bytes;
  if (__builtin_mul_overflow(plan->sides * at->bands, at->band_stride + at->scale_band_stride,
                             &plan->bytes) ||
      plan->bytes > TS_MAX_BYTES)
    return TS_INVALID("the packed weights overflow 2^48 bytes");
  at->up = at->bands * at->band_stride;
  at->scales = plan->weight_bits == 4 ? plan->sides * at->up : 0;
  at->up_scales = at->bands * at->scale_band_stride;
  return TS_OK;
}

ts_status ts_plan_packing(const ts_packing *theirs, ts_packed_plan *plan) {
  memset(plan, 0, sizeof *plan);
  ts_packing *packing = &plan->packing;
  TS_TRY(ts_read_struct("ts_packing", theirs, TS_SIZE_THROUGH(ts_packing, order), packing,
                        sizeof *packing));
  if (packing->dtype == TS_TYPE_DEFAULT) packing->dtype = TS_BF16;
  TS_TRY(ts_check_size("n", packing->n));
  TS_TRY(ts_check_size("k", packing->k));
  TS_TRY(check_dtype(packing->dtype));
  TS_TRY(
      ts_plan_groups(packing->weights, packing->dtype, packing->group, packing->k, &plan->groups));
  TS_TRY(check_order(packing->order, packing->weights));
  plan->sides = packing->gated ? 2 : 1;
  plan->weight_bits = packing->weights == TS_WEIGHTS_DTYPE ? 8 * ts_type_bytes(packing->dtype) : 4;
  plan->padded_k = (packing->k + TS_PACKED_K_MULTIPLE - 1) & -TS_PACKED_K_MULTIPLE;
  TS_TRY(check_row_stride(plan));
  return measure(plan);
}

ts_status ts_packed_size(const ts_packing *packing, size_t *bytes) {
  if (!bytes) return TS_INVALID("the place for the size is null");
  ts_packed_plan plan;
  TS_TRY(ts_plan_packing(packing, &plan));
  *bytes = (size_t)plan.bytes;
  return TS_OK;
}
