#include "names.h"

#include "status.h"

static const struct {
  const char *name;
  int bytes;
  ts_type twin;
} types[] = {
    [TS_BF16] = {"bf16", 2, 0},
    [TS_F16] = {"f16", 2, 0},
    [TS_F32] = {"f32", 4, 0},
    [TS_I8] = {"i8", 1, 0},
    [TS_I32] = {"i32", 4, 0},
    [TS_E4M3] = {"e4m3", 1, TS_E4M3FNUZ},
    [TS_E5M2] = {"e5m2", 1, TS_E5M2FNUZ},
    [TS_E4M3FNUZ] = {"e4m3fnuz", 1, TS_E4M3},
    [TS_E5M2FNUZ] = {"e5m2fnuz", 1, TS_E5M2},
    [TS_FP8] = {"fp8", 1, 0},
};
enum { TYPE_COUNT = sizeof types / sizeof *types };

const char *ts_type_name(ts_type type) {
  return (size_t)type < TYPE_COUNT ? types[type].name : NULL;
}

int ts_type_bytes(ts_type type) {
  return (size_t)type < TYPE_COUNT ? types[type].bytes : 0;
}

ts_type ts_type_named(const char *name) {
  for (int type = TS_TYPE_DEFAULT + 1; type < TYPE_COUNT; ++type)
    if (strcmp(name, types[type].name) == 0) return (ts_type)type;
  return TS_TYPE_DEFAULT;
}

bool ts_is_fp8(ts_type type) {
  return ts_type_bytes(type) == 1 && type != TS_I8;
}

ts_type ts_default_out(ts_type dtype) {
  if (ts_type_bytes(dtype) == 1) return TS_BF16;
  return dtype;
}

ts_type ts_fp8_twin(ts_type type) {
  return (size_t)type < TYPE_COUNT ? types[type].twin : TS_TYPE_DEFAULT;
}

static bool is_fnuz(ts_type type) {
  return type == TS_E4M3FNUZ || type == TS_E5M2FNUZ;
}

ts_status ts_resolve_type(const ts_target *target, ts_type *type) {
  if (*type == TS_F32 && target->lacks_f32)
    return ts_fail(TS_NOT_SERVED, "%s has no f32 matrix instruction, so no dtype=f32",
                   target->arch);
  if (!ts_is_fp8(*type)) return TS_OK;
  const ts_type own = ts_type_named(target->fp8);
  if (own == TS_TYPE_DEFAULT)
    return ts_fail(TS_NOT_SERVED, "%s has no 8-bit floats, so no dtype=%s", target->arch,
                   ts_type_name(*type));
  if (*type == TS_FP8) *type = own;
  if (is_fnuz(*type) == is_fnuz(own)) return TS_OK;
  return ts_fail(TS_NOT_SERVED,
                 "%s has no %s: its 8-bit floats are %s. ts_convert_fp8 turns the values into %s",
                 target->arch, ts_type_name(*type), is_fnuz(own) ? "FNUZ" : "OCP's",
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
  static const char *const names[] = {
      [TS_WEIGHTS_DTYPE] = "dtype", [TS_WEIGHTS_INT4] = "int4", [TS_WEIGHTS_MXFP4] = "mxfp4"};
  return (size_t)weights < sizeof names / sizeof *names ? names[weights] : NULL;
}

const char *ts_layout_name(ts_layout layout) {
  static const char *const names[] = {
      [TS_NT] = "nt", [TS_NN] = "nn", [TS_TN] = "tn", [TS_TT] = "tt"};
  return (size_t)layout < sizeof names / sizeof *names ? names[layout] : NULL;
}

const char *ts_step_name(int step) {
  static const char *const names[] = {
      [TS_STEP_BIAS] = "bias",           [TS_STEP_ADD] = "add",   [TS_STEP_MUL] = "mul",
      [TS_STEP_BILINEAR] = "bilinear",   [TS_STEP_RELU] = "relu", [TS_STEP_GELU] = "gelu",
      [TS_STEP_GELU_TANH] = "gelu_tanh", [TS_STEP_SILU] = "silu"};
  return (size_t)step < sizeof names / sizeof *names ? names[step] : NULL;
}

const ts_definition *ts_definition_named(const ts_set *set, const char *kind, const char *name) {
  for (size_t i = 0; set && i < set->definition_count; ++i) {
    const ts_definition *definition = &set->definitions[i];
    if (strcmp(definition->name, name) == 0 && strcmp(definition->kind, kind) == 0)
      return definition;
  }
  return NULL;
}
