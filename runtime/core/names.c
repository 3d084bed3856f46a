#include "names.h"

#include "status.h"

const char *ts_type_name(ts_type type) {
  return (size_t)type < ts_type_count ? ts_types[type].name : NULL;
}

int ts_type_bytes(ts_type type) {
  return (size_t)type < ts_type_count ? (ts_types[type].bits + 7) / 8 : 0;
}

int64_t ts_elements_for(ts_type type, int64_t values) {
  return type == TS_MXFP4 ? (values + 1) / 2 : values;
}

bool ts_is_mx(ts_type type) {
  return (size_t)type < ts_type_count && ts_types[type].is_mx;
}

ts_type ts_type_named(const char *name) {
  for (size_t type = TS_TYPE_DEFAULT + 1; type < ts_type_count; ++type)
    if (strcmp(name, ts_types[type].name) == 0) return (ts_type)type;
  return TS_TYPE_DEFAULT;
}

bool ts_is_fp8(ts_type type) {
  return ts_type_bytes(type) == 1 && (type == TS_FP8 || ts_types[type].format.bits);
}

ts_type ts_default_out(ts_type dtype) {
  return (size_t)dtype < ts_type_count && *ts_types[dtype].outputs ? *ts_types[dtype].outputs
                                                                   : dtype;
}

bool ts_takes_weights(ts_type dtype, ts_weights weights) {
  const char *const *name = (size_t)dtype < ts_type_count ? ts_types[dtype].weights : NULL;
  while (name && *name && strcmp(*name, ts_weights_name(weights)) != 0)
    ++name;
  return weights == TS_WEIGHTS_DTYPE || (name && *name);
}

ts_type ts_fp8_twin(ts_type type) {
  return (size_t)type < ts_type_count ? ts_types[type].twin : TS_TYPE_DEFAULT;
}

bool ts_is_fnuz(ts_type type) {
  return ts_type_bytes(type) == 1 && ts_types[type].format.nan == 0x80;
}

ts_status ts_resolve_type(const ts_target *target, ts_type *type) {
  if (*type == TS_F32 && target->lacks_f32)
    return ts_fail(TS_NOT_SERVED, "%s has no f32 matrix instruction, so no dtype=f32",
                   target->arch);
  if (ts_is_mx(*type) && !target->has_mx)
    return ts_fail(TS_NOT_SERVED,
                   "%s has no scaled matrix instruction, so no dtype=%s: 16-bit activations take "
                   "the same weights",
                   target->arch, ts_type_name(*type));
  if (!ts_is_fp8(*type)) return TS_OK;
  const ts_type own = ts_type_named(target->fp8);
  if (own == TS_TYPE_DEFAULT)
    return ts_fail(TS_NOT_SERVED, "%s has no 8-bit floats, so no dtype=%s", target->arch,
                   ts_type_name(*type));
  if (*type == TS_FP8) *type = own;
  if (ts_is_fnuz(*type) == ts_is_fnuz(own)) return TS_OK;
  return ts_fail(TS_NOT_SERVED,
                 "%s has no %s: its 8-bit floats are %s. ts_convert_fp8 turns the values into %s",
                 target->arch, ts_type_name(*type), ts_is_fnuz(own) ? "FNUZ" : "OCP's",
                 ts_type_name(ts_fp8_twin(*type)));
}

bool ts_is_none(const char *name) {
  return !name || !*name || strcmp(name, "none") == 0;
}

const char *ts_scale_name(ts_scale scale) {
  static const char *const names[] = {[TS_SCALE_NONE] = "none",
                                      [TS_SCALE_TENSOR] = "tensor",
                                      [TS_SCALE_ROW] = "row",
                                      [TS_SCALE_BLOCK] = "block"};
  return (size_t)scale < sizeof names / sizeof *names ? names[scale] : NULL;
}

const char *ts_weights_name(ts_weights weights) {
  return (size_t)weights < ts_weight_format_count ? ts_weight_formats[weights].name : NULL;
}

ts_weights ts_weights_named(const char *name) {
  for (size_t weights = 0; weights < ts_weight_format_count; ++weights)
    if (strcmp(name, ts_weight_formats[weights].name) == 0) return (ts_weights)weights;
  return TS_WEIGHTS_DTYPE;
}

ts_weights ts_resolve_weights(ts_type dtype, ts_weights weights) {
  return ts_is_mx(dtype) && !weights ? ts_weights_named(ts_type_name(dtype)) : weights;
}

const ts_definition *ts_definition_named(const ts_set *set, const char *kind, const char *name) {
  for (size_t i = 0; set && i < set->definition_count; ++i) {
    const ts_definition *definition = &set->definitions[i];
    if (strcmp(definition->name, name) == 0 && strcmp(definition->kind, kind) == 0)
      return definition;
  }
  return NULL;
}
