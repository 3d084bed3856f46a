// Reads a model's types and quantisation, and applies the options that replace them.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "gen/import/model.h"
#include "gen/import/words.h"

enum { SCALE_BLOCK = 128, ONE_GROUP_A_ROW = 1 << 30 };

#define METHOD WORDS("quant_method", "quant_algo")

static const char *plain_type(section top, section text) {
  const char *const *names = WORDS("dtype", "torch_dtype");
  const char *asked = top.file->in->deployed->dtype;
  if (asked && !is_eight_bits(asked)) return asked;
  const char *given = key_text(text, names, key_text(top, names, NULL));
  const char *type = given ? type_spelled(given) : NULL;
  if (type && is_one_of(type, WORDS("bf16", "f16"))) return type;
  if (given)
    note(top.file->in,
         "assumed bf16 in place of %.40s, which attention lacks; --dtype gives another", given);
  else
    note(top.file->in, "assumed bf16: there is no torch_dtype; --dtype gives another");
  return "bf16";
}

static bool read_blocks(const json_t *block, number_format *format, failure *why) {
  format->scale = "block";
  return (json_array_size(block) == 2 &&
          json_number_value(json_array_get(block, 0)) == SCALE_BLOCK &&
          json_number_value(json_array_get(block, 1)) == SCALE_BLOCK) ||
         UNSERVED(why, "blocks of scales must be 128 by 128");
}

static bool read_int4(section weights, int64_t bits, bool symmetric, number_format *format,
                      failure *why) {
  if (bits != 4)
    return UNSERVED(why, "no operator has %lld-bit weights under 16-bit inputs", (long long)bits);
  if (!symmetric) return UNSERVED(why, "the weights have zero points, which int4 lacks");
  format->weights = "int4";
  const bool has_groups = key_real(weights, WORDS("group_size"), -1) > 0;
  format->group = has_groups ? key_size(weights, WORDS("group_size"), 0) : ONE_GROUP_A_ROW;
  return true;
}

static bool read_compressed_tensors(section config, number_format *format, failure *why) {
  const json_t *groups = key_section(config, "config_groups").object;
  if (json_object_size(groups) != 1) return UNSERVED(why, "config_groups must hold one group");
  const section group = {config.file, json_object_iter_value(json_object_iter((json_t *)groups)),
                         "config_groups"};
  const section weights = key_section(group, "weights");
  const section inputs = key_section(group, "input_activations");
  const int64_t bits = key_size(weights, WORDS("num_bits"), 0);
  const bool is_float = is_one_of(key_text(weights, WORDS("type"), "int"), WORDS("float"));
  const bool symmetric =
      key_switch(weights, WORDS("symmetric"), true) && key_switch(inputs, WORDS("symmetric"), true);
  if (!inputs.object && is_float) {
    format->weights = "mxfp4";
    return (bits == 4 && key_size(weights, WORDS("group_size"), 0) == 32) ||
           UNSERVED(why, "under 16-bit inputs, the only float weights are mxfp4");
  }
  if (!inputs.object) return read_int4(weights, bits, symmetric, format, why);
  if (bits != 8 || key_size(inputs, WORDS("num_bits"), 0) != 8 || !symmetric)
    return UNSERVED(why, "quantised inputs and their weights must have 8 bits and no zero points");
  format->dtype = is_float ? "fp8" : "i8";
  const char *strategy = key_text(weights, WORDS("strategy"), "tensor");
  if (is_one_of(strategy, WORDS("block")))
    return read_blocks(key_value(weights, WORDS("block_structure")), format, why);
  format->scale = translated(strategy, WORDS("tensor", "tensor", "channel", "row"));
  if (format->scale && is_one_of(key_text(inputs, WORDS("strategy"), ""), WORDS("token")))
    format->scale = "row";
  return format->scale || UNSERVED(why, "no operator has the strategy '%.40s'", strategy);
}

static bool read_quark(section config, number_format *format, failure *why) {
  const section all = key_section(config, "global_quant_config");
  const section weights = key_section(all, "weight");
  const char *type = key_text(weights, WORDS("dtype"), "");
  format->dtype = translated(type, WORDS("fp8_e4m3", "fp8", "int8", "i8"));
  format->scale = translated(key_text(weights, WORDS("qscheme"), ""),
                             WORDS("per_tensor", "tensor", "per_channel", "row"));
  return (format->dtype && format->scale && key_section(all, "input_tensors").object) ||
         UNSERVED(why, "of Quark's formats, only 8-bit inputs and weights with a scale per tensor "
                       "or channel are read");
}

static bool read_method(section config, number_format *format, failure *why) {
  const char *method = key_text(config, METHOD, "");
  if (is_one_of(method, WORDS("modelopt"))) method = key_text(config, METHOD + 1, "");
  const json_t *block = key_value(config, WORDS("weight_block_size"));
  if (is_one_of(method, WORDS("compressed-tensors")))
    return read_compressed_tensors(config, format, why);
  if (is_one_of(method, WORDS("quark"))) return read_quark(config, format, why);
  if (is_one_of(method, WORDS("gptq", "awq"))) {
    const bool symmetric = is_one_of(method, WORDS("gptq"))
                               ? key_switch(config, WORDS("sym"), true)
                               : !key_switch(config, WORDS("zero_point"), true);
    return read_int4(config, key_size(config, WORDS("bits"), 4), symmetric, format, why);
  }
  format->weights = translated(method, WORDS("mxfp4", "mxfp4"));
  if (format->weights) return true;
  format->dtype = "fp8";
  format->scale = translated(method, WORDS("fp8", "tensor", "fbgemm_fp8", "row"));
  if (!format->scale) return UNSERVED(why, "no operator has the quant_method '%.40s'", method);
  if (!is_one_of(key_text(config, WORDS("fmt"), "e4m3"), WORDS("e4m3")))
    return UNSERVED(why, "fmt must be e4m3");
  return !block || read_blocks(block, format, why);
}

// ---- The modules that a checkpoint leaves unquantised, given as names, globs or expressions

enum { ALL_LAYERS = -1, MAX_MODULE_LENGTH = 255 };

// The names within a layer that take in a part.
static const char *const *const module_names[PART_NEVER_QUANTISED] = {
    [PART_ATTENTION_IN] = WORDS("", "self_attn", "q_proj", "qkv_proj", "q_a_proj",
                                "self_attn.q_proj", "self_attn.qkv_proj", "self_attn.q_a_proj"),
    [PART_ATTENTION_OUT] = WORDS("", "self_attn", "o_proj", "self_attn.o_proj"),
    [PART_MLP] =
        WORDS("", "mlp", "down_proj", "mlp.down_proj", "feed_forward", "feed_forward.down_proj"),
    [PART_EXPERTS] = WORDS("", "mlp", "experts", "mlp.experts", "block_sparse_moe", "feed_forward",
                           "feed_forward.experts"),
    [PART_SHARED_EXPERTS] =
        WORDS("", "mlp", "shared_expert", "shared_experts", "mlp.shared_expert",
              "mlp.shared_experts", "mlp.shared_expert.down_proj", "mlp.shared_experts.down_proj",
              "feed_forward", "feed_forward.shared_expert", "feed_forward.shared_expert.down_proj"),
};

// Returns the name within the layer, without wildcards at its ends.
static const char *split_module(char *pattern, int64_t *layer) {
  char *to = pattern;
  for (const char *at = pattern + (strncmp(pattern, "re:", 3) ? 0 : 3); *at; ++at)
    if (!strchr("\\^$", *at)) *to++ = *at;
  while (to > pattern && strchr(".*", to[-1]))
    --to;
  *to = 0;
  char *name = strstr(pattern, "layers.");
  *layer = ALL_LAYERS;
  if (!name) return *pattern ? pattern + strspn(pattern, ".*") : "?";
  name += strlen("layers.");
  if (isdigit((unsigned char)*name)) *layer = strtoll(name, &name, 10);
  if (*name == 'd' && name[1] && strchr("+*", name[1])) name += 2; // what is left of \d+
  return name + strspn(name, ".*+");
}

static int64_t count_plain_layers(const json_t *modules, model_part part, int64_t layers) {
  bool *is_plain = allocate_zeroed((size_t)layers, sizeof *is_plain);
  int64_t count = 0;
  for (size_t i = 0; i < json_array_size(modules) && count < layers; ++i) {
    const char *module = json_string_value(json_array_get(modules, i));
    if (!module || strstr(module, "visual") || strstr(module, "vision")) continue;
    char *pattern = allocated(strndup(module, MAX_MODULE_LENGTH));
    int64_t layer;
    if (is_one_of(split_module(pattern, &layer), module_names[part]) && layer < layers) {
      count = layer == ALL_LAYERS ? layers : count + !is_plain[layer];
      if (layer != ALL_LAYERS) is_plain[layer] = true;
    }
    free(pattern);
  }
  free(is_plain);
  return count;
}

static void find_quantised_parts(section config, section text, model_types *types) {
  const json_t *modules =
      key_value(config, WORDS("modules_to_not_convert", "ignored_layers", "ignore", "exclude"));
  const int64_t stated = key_size(text, WORDS("num_hidden_layers"), 0);
  const int64_t layers = stated ? stated : MAX_MODEL_SIZE;
  const bool is_quantised = types->quantised.scale || types->quantised.weights;
  for (size_t i = 0; is_quantised && i < json_array_size(modules); ++i) {
    const json_t *module = json_array_get(modules, i);
    if (is_plain_text(module) && strpbrk(json_string_value(module), "[(|"))
      note(config.file->in, "the exemption '%.80s' is not understood; assumed quantised",
           json_string_value(module));
  }
  types->has_plain[PART_NEVER_QUANTISED] = true;
  for (model_part part = 0; part < PART_NEVER_QUANTISED; ++part) {
    const int64_t plain = is_quantised ? count_plain_layers(modules, part, layers) : layers;
    types->has_plain[part] = plain > 0;
    types->has_quantised[part] = plain < layers;
  }
}

// ---- The options

static bool apply_options(reader *in, const char *plain, number_format *format, failure *why) {
  const deployment *asked = in->deployed;
  const bool wants_four_bits = asked->weights && is_four_bits(asked->weights);
  if (asked->dtype && is_eight_bits(asked->dtype)) {
    if (wants_four_bits) return MALFORMED(why, "4-bit weights need --dtype bf16 or f16");
    if (!format->scale && !asked->scale) note(in, "assumed scale=row; --scale gives another");
    *format = (number_format){asked->dtype, format->scale ? format->scale : "row", NULL, 0};
  } else if ((asked->dtype || wants_four_bits) && format->scale) {
    note(in, "its %s weights are replaced, as the options ask", format->dtype);
    *format = (number_format){.dtype = plain};
  }
  if (asked->weights && !(format->weights && !strcmp(format->weights, asked->weights))) {
    format->weights = wants_four_bits ? asked->weights : NULL;
    format->group = 0;
  }
  if (asked->scale && format->scale) format->scale = asked->scale;
  if (asked->scale && !format->scale) note(in, "--scale is unused: the model has no 8-bit type");
  return true;
}

bool read_model_types(section top, section text, model_types *types, failure *why) {
  reader *in = top.file->in;
  const deployment *asked = in->deployed;
  types->plain = types->quantised = (number_format){.dtype = plain_type(top, text)};
  section config = key_section(text, "quantization_config");
  if (!config.object) config = key_section(top, "quantization_config");
  if (config.object && !read_method(config, &types->quantised, why)) {
    const failure cause = *why;
    if (!asked->dtype && !asked->weights)
      return UNSERVED(why, "%s:%zu: %s; --dtype or --weights gives a format to convert it to",
                      in->path, key_line(config, METHOD), cause.message);
    note(in, "its quantisation is replaced, as the options ask");
    types->quantised = types->plain;
  }
  if (!apply_options(in, types->plain.dtype, &types->quantised, why)) return false;
  find_quantised_parts(config, text, types);
  types->has_fp8_cache =
      asked->kv ? !strcmp(asked->kv, "fp8") : key_section(config, "kv_cache_scheme").object != NULL;
  return true;
}
