#include "gen/import/shape_row.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "gen/import/words.h"
#include "runtime/core/names.h"

// The types of a row's products.
typedef struct row_types {
  const char *input, *weights, *scale;
  const char *outer; // of a layer's x, or a product's E; NULL for the default
  const char *out;   // where a column states it
  int64_t group;
  bool has_e8m0;
} row_types;

static bool append_size(const shape_row *row, shape_column column, const char *key, buffer *line,
                        failure *why) {
  const char *cell = row->cells[column];
  int64_t size;
  if (!cell) return true;
  if (!read_whole_number(cell, &size))
    return MALFORMED(why, "%s takes a whole number in plain digits, not '%.40s'",
                     row->names[column], cell);
  buffer_printf(line, " %s=%" PRId64, key, size);
  return true;
}

// These leave the result as it is where the table lacks the column.

static bool switch_cell(const shape_row *row, shape_column column, bool *on, failure *why) {
  const char *cell = row->cells[column];
  return !cell || read_switch(cell, on) ||
         MALFORMED(why, "%s takes True, False, 1 or 0, not '%.40s'", row->names[column], cell);
}

static bool take_word(const shape_row *row, shape_column column, const char *ours,
                      const char **word, failure *why) {
  *word = ours;
  return ours || UNSERVED(why, "no operator has %s %.40s", row->names[column], row->cells[column]);
}

static bool type_cell(const shape_row *row, shape_column column, const char **type, failure *why) {
  const char *cell = row->cells[column];
  return !cell || take_word(row, column, type_spelled(cell), type, why);
}

// Python writes an enumerator after its class: QuantType.per_Token.
static bool enumerator_cell(const shape_row *row, shape_column column, const char *const *pairs,
                            const char **word, failure *why) {
  const char *cell = row->cells[column], *dot = cell ? strrchr(cell, '.') : NULL;
  return !cell || take_word(row, column, translated(dot ? dot + 1 : cell, pairs), word, why);
}

static bool name_has(const reader *in, const char *part) {
  const char *slash = strrchr(in->path, '/');
  return strcasestr(slash ? slash + 1 : in->path, part);
}

static bool has_other_weights(const row_types *types) {
  return strcmp(types->input, types->weights) != 0;
}

// A part that tells more stands before one that it may come with.
static void assume_types(reader *in, row_types *types) {
  static const struct {
    const char *part, *input, *weights;
  } hints[] = {
      {"a4w4", "mxfp4", "mxfp4"},  {"a8w4", "mxfp8", "mxfp4"},   {"a16w4", "bf16", "mxfp4"},
      {"mxfp8", "mxfp8", "mxfp8"}, {"blockscale", "fp8", "fp8"}, {"fp8", "fp8", "fp8"},
      {"a8w8", "i8", "i8"},        {"int8", "i8", "i8"},         {"mxfp4", "mxfp4", "mxfp4"},
      {"nvfp4", "bf16", "nvfp4"},  {"bf16", "bf16", "bf16"},     {"fp16", "f16", "f16"},
  };
  types->input = types->weights = in->deployed->dtype;
  if (types->input) return;
  for (size_t i = 0; i < sizeof hints / sizeof *hints; ++i) {
    if (!name_has(in, hints[i].part)) continue;
    types->input = hints[i].input;
    types->weights = hints[i].weights;
    const bool differ = has_other_weights(types);
    note(in, "assumed dtype=%s%s%s from '%s' in the file's name; --dtype gives another",
         types->input, differ ? " weights=" : "", differ ? types->weights : "", hints[i].part);
    return;
  }
  types->input = types->weights = "bf16";
  note(in,
       "assumed dtype=bf16: neither a column nor the file's name has a type; --dtype gives one");
}

static const char *assume_scale(reader *in) {
  if (in->deployed->scale) return in->deployed->scale;
  const bool blocks = name_has(in, "blockscale");
  note(in, "assumed scale=%s; --scale gives another",
       blocks ? "block from 'blockscale' in the file's name" : "row for 8-bit types");
  return blocks ? "block" : "row";
}

// Beside the columns of quantised types, `dtype` is the type around the product.
static bool read_named_types(reader *in, const shape_row *row, row_types *types, failure *why) {
  const char *dtype = NULL;
  if (!type_cell(row, COLUMN_DTYPE, &dtype, why) ||
      !type_cell(row, COLUMN_INPUT_TYPE, &types->input, why) ||
      !type_cell(row, COLUMN_WEIGHT_TYPE, &types->weights, why))
    return false;
  if (types->input || types->weights) types->outer = dtype;
  if (!types->input && types->weights && is_four_bits(types->weights) && !dtype)
    return MALFORMED(why, "4-bit weights need a column dtype or q_dtype_a");
  if (!types->input)
    types->input = types->weights && !is_four_bits(types->weights) ? types->weights : dtype;
  if (!types->input) {
    assume_types(in, types);
    return true;
  }
  types->weights = portable_type(in, types->weights ? types->weights : types->input);
  types->input = portable_type(in, types->input);
  return true;
}

static bool check_pair(const row_types *types, failure *why) {
  const ts_weights weights = ts_weights_named(types->weights);
  return !has_other_weights(types) ||
         (weights && ts_takes_weights(ts_type_named(types->input), weights)) ||
         UNSERVED(why, "no operator multiplies %s inputs by %s weights", types->input,
                  types->weights);
}

// AITER names the elements' types, and per_1x32 makes MX types of them.
static bool take_groups_of_32(row_types *types, failure *why) {
  if (mx_type_of(types->input)) types->input = mx_type_of(types->input);
  if (mx_type_of(types->weights)) types->weights = mx_type_of(types->weights);
  if (!strcmp(types->weights, "int4")) types->group = 32;
  types->scale = "none";
  return types->group || is_mx(types->weights) ||
         UNSERVED(why, "only int4, fp4 and OCP's e4m3 have a scale for every 32, not %s",
                  types->weights);
}

static void complete_scale(reader *in, row_types *types) {
  const bool has_groups = is_four_bits(types->weights) || is_mx(types->weights);
  if (!types->scale)
    types->scale = is_eight_bits(types->weights) && !has_groups ? assume_scale(in) : "none";
  if (strcmp(types->scale, "block") != 0) return;
  if (has_groups) types->scale = "none";
  types->has_e8m0 = !has_groups && name_has(in, "mxscale");
  if (types->has_e8m0) note(in, "assumed scale_type=e8m0 from 'mxscale' in the file's name");
}

static bool read_types(reader *in, const shape_row *row, row_types *types, failure *why) {
  bool scaled = false;
  if (!read_named_types(in, row, types, why) || !type_cell(row, COLUMN_OUT, &types->out, why) ||
      !switch_cell(row, COLUMN_SCALED, &scaled, why))
    return false;
  if (row->cells[COLUMN_SCALED]) types->scale = scaled ? "tensor" : "none";
  if (!enumerator_cell(row, COLUMN_QUANTISATION,
                       WORDS("no", "none", "per_tensor", "tensor", "per_token", "row", "per_1x128",
                             "block", "per_128x128", "block", "per_1x32", "1x32"),
                       &types->scale, why))
    return false;
  const char *asked = in->deployed->weights;
  if (asked && !row->cells[COLUMN_WEIGHT_TYPE])
    types->weights = strcmp(asked, "dtype") != 0 ? asked : types->input;
  if (types->scale && !strcmp(types->scale, "1x32") && !take_groups_of_32(types, why)) return false;
  if (!is_eight_bits(types->input)) types->weights = weights_stored_as(types->weights);
  if (!check_pair(types, why)) return false;
  complete_scale(in, types);
  return true;
}

static void append_types(const row_types *types, buffer *line) {
  buffer_printf(line, " dtype=%s", types->input);
  if (strcmp(types->scale, "none") != 0) buffer_printf(line, " scale=%s", types->scale);
  if (types->has_e8m0) buffer_printf(line, " scale_type=e8m0");
  if (has_other_weights(types)) buffer_printf(line, " weights=%s", types->weights);
  if (types->group) buffer_printf(line, " group=%" PRId64, types->group);
}

static void append_other_type(const row_types *types, const char *key, const char *type,
                              buffer *line) {
  if (type && strcmp(type, types->input) != 0) buffer_printf(line, " %s=%s", key, type);
}

static bool product_line(reader *in, const shape_row *row, const row_types *types, buffer *line,
                         failure *why) {
  bool packed = in->deployed->packed, bias = false;
  if (!packed && !row->cells[COLUMN_PACKED] && name_has(in, "preshuffle")) {
    note(in, "assumed flatmm, which has packed weights, from 'preshuffle' in the file's name");
    packed = true;
  }
  if (!switch_cell(row, COLUMN_PACKED, &packed, why) || !switch_cell(row, COLUMN_BIAS, &bias, why))
    return false;
  buffer_printf(line,
                packed || has_other_weights(types) || is_mx(types->input) ? "flatmm" : "gemm");
  if (!append_size(row, COLUMN_M, "m", line, why) || !append_size(row, COLUMN_N, "n", line, why) ||
      !append_size(row, COLUMN_K, "k", line, why) ||
      !append_size(row, COLUMN_BATCH, "batch", line, why))
    return false;
  const char *out = types->out ? types->out : types->outer;
  append_types(types, line);
  append_other_type(types, "out", out, line);
  if (out && is_eight_bits(out)) return UNSERVED(why, "no operator writes %s", out);
  if (bias) buffer_printf(line, " epilogue=bias");
  return true;
}

static bool experts_line(reader *in, const shape_row *row, const row_types *types, buffer *line,
                         failure *why) {
  const char *act = "silu";
  bool gated = true, weight_on_input = false, bias = false;
  if (!strcmp(row->cells[COLUMN_TOPK], "-1"))
    return UNSERVED(why,
                    "a topk of -1 stands for any, but a problem needs one: put in the model's");
  buffer_printf(line, "moe");
  if (!append_size(row, COLUMN_TOKENS, "tokens", line, why) ||
      !append_size(row, COLUMN_HIDDEN, "hidden", line, why) ||
      !append_size(row, COLUMN_INTER, "inter", line, why) ||
      !append_size(row, COLUMN_EXPERTS, "experts", line, why) ||
      !append_size(row, COLUMN_TOPK, "topk", line, why) ||
      !enumerator_cell(row, COLUMN_ACT,
                       WORDS("silu", "silu", "gelu", "gelu", "relu", "relu", "gelu_tanh",
                             "gelu_tanh", "swiglu", "swiglu_clamp", "situv2", "situ"),
                       &act, why) ||
      !switch_cell(row, COLUMN_GATED, &gated, why) || !switch_cell(row, COLUMN_BIAS, &bias, why) ||
      !switch_cell(row, COLUMN_WEIGHT_ON_INPUT, &weight_on_input, why))
    return false;
  if (!row->cells[COLUMN_ACT]) note(in, "assumed act=silu: there is no column act_type");
  if (!row->cells[COLUMN_GATED]) note(in, "assumed gated=1: there is no column use_g1u1");
  if (!strcmp(act, "swiglu_clamp")) note(in, "assumed that Swiglu is gpt-oss's, clamped at 7");
  if (!strcmp(act, "situ")) note(in, "assumed that Situv2 is Kimi K3's, with betas of 4 and 25");
  append_types(types, line);
  append_other_type(types, "x_type", types->outer, line);
  append_other_type(types, "out", types->out, line);
  buffer_printf(line, " act=%s%s%s%s", act, gated ? "" : " gated=0", bias ? " bias=1" : "",
                weight_on_input ? " weight_on=input" : "");
  return true;
}

bool shape_row_line(reader *in, const shape_row *row, buffer *line, failure *why) {
  row_types types = {0};
  return read_types(in, row, &types, why) &&
         (row->cells[COLUMN_EXPERTS] ? experts_line : product_line)(in, row, &types, line, why);
}
