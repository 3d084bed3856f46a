#include "packing.h"

#include "context.h"
#include "names.h"
#include "status.h"

enum { ZERO_POINT_BYTES = 2 };

static const char *const order_names[TS_ORDER_COUNT] = {[TS_ORDER_SHUFFLE] = "shuffle16x16",
                                                        [TS_ORDER_NIBBLES] = "nibbles16x32",
                                                        [TS_ORDER_MX] = "mx16x32",
                                                        [TS_ORDER_MX_PAIRED] = "mx16x32_paired"};

static ts_status check_format(ts_weights weights) {
  if (ts_weights_name(weights)) return TS_OK;
  return TS_INVALID("weights (%d) is not a ts_weights", (int)weights);
}

ts_weight_order ts_weight_order_of(ts_order order) {
  return (ts_weight_order){order_names[order], 1};
}

ts_order ts_usual_order(const ts_target *target, ts_type dtype, ts_weights weights) {
  const ts_weight_format *format = &ts_weight_formats[ts_resolve_weights(dtype, weights)];
  if (format->has_mx_order && (format->bits == 8 || ts_is_mx(dtype) || (target && target->has_mx)))
    return TS_ORDER_MX;
  return format->bits == 4 ? TS_ORDER_NIBBLES : TS_ORDER_SHUFFLE;
}

ts_order ts_order_in(const ts_packed_geometry *at, ts_weights weights) {
  if (at->is_mx_order) return at->band_stride > at->band_bytes ? TS_ORDER_MX_PAIRED : TS_ORDER_MX;
  return ts_usual_order(NULL, TS_BF16, weights);
}

ts_status ts_weight_order_for(const ts_context *context, ts_weights weights,
                              ts_weight_order *order) {
  TS_TRY(ts_check_context(context));
  TS_TRY(check_format(weights));
  if (!order) return TS_INVALID("the place for the order is null");
  *order = ts_weight_order_of(ts_usual_order(context->machine.target, TS_BF16, weights));
  return TS_OK;
}

ts_status ts_dtype_for(const ts_context *context, ts_type activations, ts_type *dtype) {
  TS_TRY(ts_check_context(context));
  if (!dtype) return TS_INVALID("the place for the dtype is null");
  if (!ts_type_name(activations) || !*ts_types[activations].outputs)
    return TS_INVALID("activations (%d) is not a type that a product takes", (int)activations);
  const ts_target *target = context->machine.target;
  const ts_type own = ts_type_named(target->fp8);
  *dtype = activations;
  if (ts_is_fp8(activations) && (!own || activations == TS_FP8))
    *dtype = own;
  else if (ts_is_fp8(activations) && ts_is_fnuz(activations) != ts_is_fnuz(own))
    *dtype = ts_fp8_twin(activations);
  else if (ts_is_mx(activations) ? !target->has_mx : activations == TS_F32 && target->lacks_f32)
    *dtype = TS_TYPE_DEFAULT;
  return TS_OK;
}

static ts_status find_order(const ts_packing *packing, ts_order *order) {
  const ts_weight_order stated = packing->order;
  const char *weights = ts_weights_name(packing->weights);
  const ts_order usual = ts_usual_order(NULL, packing->dtype, packing->weights);
  if (!stated.name || !*stated.name)
    return TS_INVALID("the weights' order is not stated: weights=%s takes %s version 1, which "
                      "ts_pack_weights writes",
                      weights, order_names[usual]);
  for (*order = TS_ORDER_AUTO + 1; stated.version == 1 && *order < TS_ORDER_COUNT; ++*order)
    if (strcmp(stated.name, order_names[*order]) == 0 &&
        (*order == usual ||
         (*order >= TS_ORDER_MX && ts_weight_formats[packing->weights].has_mx_order)))
      return TS_OK;
  return TS_INVALID("the weights' order is %.64s version %d, but weights=%s%s takes %s version 1: "
                    "pack them again",
                    stated.name, stated.version, weights,
                    ts_is_mx(packing->dtype) ? " with an MX dtype" : "", order_names[usual]);
}

int64_t ts_default_group(ts_weights weights) {
  return weights == TS_WEIGHTS_NVFP4 ? TS_PACKED_K_MULTIPLE / 2 : ts_weight_formats[weights].group;
}

ts_status ts_plan_groups(ts_weights weights, ts_type dtype, int64_t group, int64_t k,
                         ts_groups *groups) {
  *groups = (ts_groups){0};
  TS_TRY(check_format(weights));
  const ts_weight_format *format = &ts_weight_formats[weights];
  if (!ts_takes_weights(dtype, weights))
    return TS_INVALID("weights=%s needs dtype bf16 or f16%s", format->name,
                      format->has_mx_order ? ", or an MX type that is as wide" : "");
  if (!format->group)
    return group ? TS_INVALID("group (%lld) goes only with 4-bit weights", (long long)group)
                 : TS_OK;
  if (weights != TS_WEIGHTS_INT4 && group && group != ts_default_group(weights))
    return TS_INVALID("%s's group is %lld, not %lld", format->name,
                      (long long)ts_default_group(weights), (long long)group);
  if (weights != TS_WEIGHTS_INT4 || !group) group = format->group;
  if (group < k && (group < TS_PACKED_K_MULTIPLE || group & (group - 1)))
    return TS_INVALID("group (%lld) must be 32 times a power of two, or at least k (%lld)",
                      (long long)group, (long long)k);
  groups->shift = group >= k ? TS_ONE_GROUP : __builtin_ctzll((uint64_t)group);
  groups->count = k ? ((k - 1) >> groups->shift) + 1 : 0;
  groups->scale_bytes = format->scale_bytes;
  return TS_OK;
}

static ts_status check_dtype(const ts_packing *packing) {
  const char *name = ts_type_name(packing->dtype);
  if (!name) return TS_INVALID("dtype (%d) is not a ts_type", (int)packing->dtype);
  if (ts_type_bytes(packing->dtype) > 2 || packing->dtype == TS_E8M0)
    return TS_INVALID("flatmm takes MX, 8- and 16-bit types, not dtype=%s", name);
  if (!ts_is_mx(packing->dtype) || packing->k % TS_MX_BLOCK == 0) return TS_OK;
  return TS_INVALID("dtype=%s comes in blocks of %d, which do not divide a row of %lld", name,
                    TS_MX_BLOCK, (long long)packing->k);
}

static ts_status check_int4_options(const ts_packing *packing) {
  if (packing->weights != TS_WEIGHTS_INT4 && (packing->zeros || packing->act_order))
    return TS_INVALID("%s goes only with weights=int4", packing->zeros ? "zeros" : "act_order");
  if (!packing->act_order || packing->k <= INT32_MAX) return TS_OK;
  return TS_INVALID("act_order needs k (%lld) below 2^31", (long long)packing->k);
}

static ts_status check_row_stride(const ts_packed_plan *plan) {
  int64_t ld = plan->packing.ld;
  TS_TRY(ts_check_size("the packed weights' ld", ld));
  if (ld && plan->packing.weights != TS_WEIGHTS_DTYPE)
    return TS_INVALID("%s weights have no row stride: their ld must be 0, not %lld",
                      plan->weight_bits == 4 ? "4-bit" : ts_weights_name(plan->packing.weights),
                      (long long)ld);
  if (!ld || ld >= plan->padded_k) return TS_OK;
  return TS_INVALID("the packed weights' ld (%lld) is shorter than k padded to %lld", (long long)ld,
                    (long long)plan->padded_k);
}

// Returns the bytes of all scales.
static int64_t lay_out_scales(ts_packed_plan *plan, ts_order order) {
  ts_packed_geometry *at = &plan->at;
  const int64_t tiles =
      (plan->groups.count + TS_TILE_GROUPS - 1) / TS_TILE_GROUPS * TS_SCALE_TILE_BYTES;
  if (order == TS_ORDER_MX_PAIRED) { // a tile has a band of the gate and one of up
    at->scale_band_stride = at->odd_band = tiles, at->up_scales = 1;
    return at->bands * tiles;
  }
  if (order == TS_ORDER_MX) {
    at->scale_band_stride = tiles / 2, at->odd_band = 1;
    at->up_scales = (at->bands + 1) / 2 * tiles;
  } else {
    at->odd_band = plan->groups.count * TS_BAND_ROWS * plan->groups.scale_bytes;
    at->scale_band_stride = at->odd_band, at->up_scales = at->bands * at->odd_band;
  }
  return plan->sides * at->up_scales;
}

static ts_status measure(ts_packed_plan *plan, ts_order order) {
  const ts_packing *packing = &plan->packing;
  const int64_t column_bytes = TS_BAND_ROWS * plan->weight_bits / 8;
  ts_packed_geometry *at = &plan->at;
  at->bands = (packing->n + TS_BAND_ROWS - 1) / TS_BAND_ROWS;
  at->band_bytes = plan->padded_k * column_bytes;
  at->band_stride = packing->ld ? packing->ld * column_bytes : at->band_bytes;
  at->is_mx_order = order >= TS_ORDER_MX;
  if (__builtin_mul_overflow(plan->sides * at->bands, at->band_stride, &at->bytes) ||
      at->bytes > TS_MAX_BYTES)
    return TS_INVALID("the packed weights overflow 2^48 bytes");
  at->up = at->bands * at->band_stride;
  if (order == TS_ORDER_MX_PAIRED) at->up = at->band_bytes, at->band_stride *= 2;
  if (plan->groups.scale_bytes) at->scales = at->bytes, at->bytes += lay_out_scales(plan, order);
  const int64_t tail = packing->act_order ? plan->padded_k * (int64_t)sizeof(int32_t)
                       : packing->weights == TS_WEIGHTS_NVFP4 ? TS_CHUNK_BYTES
                                                              : 0;
  if (tail && at->bytes) at->tail = at->bytes, at->bytes += tail;
  return at->bytes > TS_MAX_BYTES ? TS_INVALID("the packed weights overflow 2^48 bytes") : TS_OK;
}

ts_status ts_plan_packing(const ts_packing *theirs, ts_packed_plan *plan) {
  memset(plan, 0, sizeof *plan);
  ts_packing *packing = &plan->packing;
  TS_TRY(ts_read_struct("ts_packing", theirs, TS_SIZE_THROUGH(ts_packing, order), packing,
                        sizeof *packing));
  if (packing->dtype == TS_TYPE_DEFAULT) packing->dtype = TS_BF16;
  TS_TRY(ts_check_size("n", packing->n));
  TS_TRY(ts_check_size("k", packing->k));
  TS_TRY(check_dtype(packing));
  packing->weights = ts_resolve_weights(packing->dtype, packing->weights);
  TS_TRY(
      ts_plan_groups(packing->weights, packing->dtype, packing->group, packing->k, &plan->groups));
  TS_TRY(check_int4_options(packing));
  if (packing->zeros) plan->groups.scale_bytes += ZERO_POINT_BYTES;
  ts_order order = TS_ORDER_AUTO;
  TS_TRY(find_order(packing, &order));
  if (order == TS_ORDER_MX_PAIRED && !packing->gated) order = TS_ORDER_MX;
  plan->sides = packing->gated ? 2 : 1;
  plan->weight_bits = packing->weights == TS_WEIGHTS_DTYPE
                          ? ts_types[packing->dtype].bits
                          : ts_weight_formats[packing->weights].bits;
  plan->padded_k = (packing->k + TS_PACKED_K_MULTIPLE - 1) & -TS_PACKED_K_MULTIPLE;
  TS_TRY(check_row_stride(plan));
  return measure(plan, order);
}

ts_status ts_packed_size(const ts_packing *packing, size_t *bytes) {
  if (!bytes) return TS_INVALID("the place for the size is null");
  ts_packed_plan plan;
  TS_TRY(ts_plan_packing(packing, &plan));
  *bytes = (size_t)plan.at.bytes;
  return TS_OK;
}
