#include "pass_quantised.h"

#include "names.h"

bool ts_pass_computes_tensor_scale(const ts_schema *schema) {
  return schema->quantised.scale->words[TS_PASS_SCALE_STATIC] != NULL;
}

static ts_status find_scaling(const ts_schema *schema, const void *args, ts_type type,
                              ts_scaling *scaling) {
  const ts_quantised_output *q = &schema->quantised;
  const char *key = q->values->typed_by->name, *name = ts_type_name(type);
  const int64_t scale = ts_number_of(args, q->scale);
  const bool computes = ts_pass_computes_tensor_scale(schema);
  if (ts_type_bytes(type) > 1 || ts_is_mx(type)) {
    *scaling = ts_is_mx(type) ? TS_SCALING_MX : TS_SCALING_NONE;
    if (scale == TS_SCALE_NONE) return TS_OK;
    return TS_INVALID("scale=%s does not go with %s=%s, which %s", q->scale->words[scale], key,
                      name, *scaling ? "has a scale for each 32" : "is not quantised");
  }
  if (scale == TS_SCALE_NONE)
    return TS_INVALID("%s=%s needs a scale: row, block%s", key, name,
                      computes ? ", tensor or static" : " or tensor");
  const bool e8m0 = ts_number_of(args, q->scale_type) == TS_E8M0;
  *scaling = scale == TS_SCALE_ROW                  ? TS_SCALING_ROW
             : scale == TS_SCALE_BLOCK              ? TS_SCALING_BLOCK + e8m0
             : scale == TS_SCALE_TENSOR && computes ? TS_SCALING_TENSOR
                                                    : TS_SCALING_GIVEN;
  return TS_OK;
}

static ts_pass_tensor scales_of(const ts_pass_tensor *values, ts_scaling scaling) {
  ts_pass_tensor t = {1, 1, 1, .alignment = values->alignment};
  t.type = scaling >= TS_SCALING_POWER_BLOCK ? TS_E8M0 : TS_F32;
  if (!values->batches || !values->rows || !values->columns) t.columns = 0;
  if (scaling < TS_SCALING_ROW) return t;
  const int64_t width = scaling == TS_SCALING_MX ? TS_SCALING_MX_COLUMNS : TS_SCALING_BLOCK_COLUMNS;
  t.batches = values->batches, t.rows = values->rows;
  if (scaling != TS_SCALING_ROW) t.columns = (values->columns + width - 1) / width;
  return t;
}

ts_status ts_pass_shape_quantised(void *args, ts_pass_problem *problem) {
  const ts_schema *schema = problem->schema;
  const ts_quantised_output *q = &schema->quantised;
  ts_pass_tensor *values = &problem->tensors[problem->result];
  const char *key = q->values->typed_by->name, *name = ts_type_name(values->type);
  const ts_type scale_type = (ts_type)ts_number_of(args, q->scale_type);
  TS_TRY(find_scaling(schema, args, values->type, &problem->scaling));
  if (!problem->scaling) {
    if (!scale_type && !ts_pass_argument(args, q->scales)->data) return TS_OK;
    return TS_INVALID("%s does not go with %s=%s, which is not quantised",
                      scale_type ? q->scale_type->name : q->scales->name, key, name);
  }
  const ts_pass_tensor scales = scales_of(values, problem->scaling);
  if (scale_type && scale_type != scales.type)
    return TS_INVALID("scale_type=%s does not go with these scales, which are %s",
                      ts_type_name(scale_type),
                      scales.type == TS_F32 ? "f32, or with scale=block e8m0" : "e8m0");
  if (problem->scaling == TS_SCALING_MX && values->columns % TS_SCALING_MX_COLUMNS)
    return TS_INVALID("%s=%s needs rows of whole blocks of %d, but they have %lld values", key,
                      name, TS_SCALING_MX_COLUMNS, (long long)values->columns);
  ts_set_number(args, q->scale_type,
                problem->scaling == TS_SCALING_POWER_BLOCK ? TS_E8M0 : TS_TYPE_DEFAULT);
  values->columns = ts_elements_for(values->type, values->columns);
  problem->tensors[q->scales - schema->tensors] = scales;
  return TS_OK;
}
