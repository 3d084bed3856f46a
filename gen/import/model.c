// Reads a model's architecture from its config.
#include "gen/import/model.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "gen/import/words.h"

// What a family's code does without a word in its config.
enum {
  QKV_BIAS = 1 << 0,
  NO_OUT_BIAS = 1 << 1, // even with attention_bias
  ALL_BIASES = 1 << 2,
  UNGATED = 1 << 3,
  OWN_HEAD_DIM = 1 << 4, // its default is not hidden size / heads
  MIXED_WINDOWS = 1 << 5,
  CLAMPED_WITH_SINKS = 1 << 6,
  WEIGHS_SHARED_EXPERT = 1 << 7,
  SHARED_EXPERT_AND_INPUT_WEIGHTS = 1 << 8,
};

// The first glob that matches model_type counts.
static const struct {
  const char *glob;
  unsigned habits;
} families[] = {
    {"llama4*", SHARED_EXPERT_AND_INPUT_WEIGHTS},
    {"llama", 0},
    {"mistral", 0},
    {"mixtral", 0},
    {"phi3", 0},
    {"olmo*", 0},
    {"granite", 0},
    {"deepseek_v[23]", 0},
    {"kimi_k2", 0},
    {"qwen2_moe", QKV_BIAS | NO_OUT_BIAS | WEIGHS_SHARED_EXPERT},
    {"qwen2*", QKV_BIAS | NO_OUT_BIAS},
    {"qwen3_moe", 0},
    {"qwen3_vl_moe*", 0},
    {"qwen3_vl*", OWN_HEAD_DIM},
    {"qwen3", OWN_HEAD_DIM},
    {"glm4*", NO_OUT_BIAS},
    {"gemma", OWN_HEAD_DIM},
    {"gemma[23]", OWN_HEAD_DIM | MIXED_WINDOWS},
    {"gemma3_text", OWN_HEAD_DIM | MIXED_WINDOWS},
    {"gpt_oss", OWN_HEAD_DIM | MIXED_WINDOWS | CLAMPED_WITH_SINKS},
    {"gpt_neox", UNGATED | ALL_BIASES},
    {"starcoder2", UNGATED | ALL_BIASES},
    {"nemotron", UNGATED},
};

#define HEADS WORDS("num_attention_heads", "n_head", "n_heads")
#define EXPERTS WORDS("num_local_experts", "n_routed_experts", "num_experts", "moe_num_experts")
#define TOPK                                                                                       \
  WORDS("num_experts_per_tok", "experts_per_token", "num_experts_per_token", "moe_topk",           \
        "moe_top_k", "moe_k")
#define SHARED_COUNT WORDS("n_shared_experts", "num_shared_experts", "moe_num_shared_experts")
#define SHARED_WIDTH WORDS("shared_expert_intermediate_size", "shared_intermediate_size")
#define DENSE_WIDTH WORDS("intermediate_size_mlp", "intermediate_size")

static bool find_habits(section top, section text, unsigned *habits, failure *why) {
  const char *type = key_text(text, WORDS("model_type"), key_text(top, WORDS("model_type"), ""));
  for (size_t i = 0; i < sizeof families / sizeof *families; ++i) {
    *habits = families[i].habits;
    if (!fnmatch(families[i].glob, type, FNM_CASEFOLD)) return true;
  }
  *habits = 0;
  const json_t *first = json_array_get(key_value(top, WORDS("architectures")), 0);
  const char *class = is_plain_text(first) ? json_string_value(first) : "CausalLM";
  if (key_switch(text, WORDS("is_encoder_decoder"), false) ||
      !(strcasestr(class, "CausalLM") || strcasestr(class, "LMHead") || *text.name))
    return UNSERVED(why, "%s: model_type '%.40s' is not a decoder; only those are read",
                    top.file->in->path, type);
  if (key_value(text, HEADS))
    note(top.file->in,
         "model_type '%.40s' is not known; assumed layers like Llama's: causal attention and a "
         "gated MLP",
         type);
  return true;
}

// YaRN sharpens DeepSeek's softmax.
static double latent_softmax_scale(section text, int64_t dim) {
  section rope = key_section(text, "rope_scaling");
  if (!rope.object) rope = key_section(text, "rope_parameters");
  const double factor = key_real(rope, WORDS("factor"), 1);
  const double strength = key_real(rope, WORDS("mscale_all_dim"), 0);
  if (factor <= 1 || strength == 0) return 0;
  const double sharpening = 0.1 * strength * log(factor) + 1;
  return sharpening * sharpening / sqrt((double)dim);
}

static void read_latent_heads(section text, model_attention *layer) {
  layer->q_rank = key_size(text, WORDS("q_lora_rank"), 0);
  layer->rope_dim = required_size(text, WORDS("qk_rope_head_dim"));
  layer->dim = required_size(text, WORDS("qk_nope_head_dim")) + layer->rope_dim;
  layer->v_dim = required_size(text, WORDS("v_head_dim"));
  layer->kv_heads = layer->heads;
  layer->softmax_scale = latent_softmax_scale(text, layer->dim);
}

static void read_heads(section text, unsigned habits, int64_t hidden, model_attention *layer) {
  const char *const *kv_names = WORDS("num_key_value_heads", "num_kv_heads", "n_kv_heads");
  if (key_value(text, kv_names)) {
    layer->kv_heads = required_size(text, kv_names);
  } else {
    layer->kv_heads = key_switch(text, WORDS("multi_query"), false) ? 1 : layer->heads;
    if (key_value(text, HEADS))
      note(text.file->in, "assumed %lld KV heads: there is no num_key_value_heads",
           (long long)layer->kv_heads);
  }
  const bool is_stated = key_value(text, WORDS("head_dim")) || habits & OWN_HEAD_DIM ||
                         (hidden >= layer->heads && hidden % layer->heads);
  layer->dim = is_stated ? required_size(text, WORDS("head_dim")) : hidden / layer->heads;
  layer->v_dim = key_size(text, WORDS("v_head_dim"), layer->dim);
  const double scalar = key_real(text, WORDS("query_pre_attn_scalar"), 0);
  layer->softmax_scale =
      scalar > 0 ? 1 / sqrt(scalar) : key_real(text, WORDS("attention_multiplier"), 0);
}

static void read_layer_types(section text, const json_t *types, model_attention *layer) {
  bool slides = false, has_other = false;
  layer->has_full_layers = false;
  for (size_t i = 0; i < json_array_size(types); ++i) {
    const json_t *entry = json_array_get(types, i);
    const char *type = is_plain_text(entry) ? json_string_value(entry) : "?";
    if (is_one_of(type, WORDS("sliding_attention"))) {
      slides = true;
    } else if (is_one_of(type, WORDS("full_attention", "attention", "chunked_attention"))) {
      layer->has_full_layers = true;
    } else if (!has_other) {
      failure cause;
      UNSERVED(&cause, "no operator runs layers of the type '%.40s'", type);
      reject_row(text.file->in, key_line(text, WORDS("layer_types")), &cause);
      has_other = true;
    }
  }
  layer->window = slides ? required_size(text, WORDS("sliding_window")) : 0;
}

static void read_windows(section text, unsigned habits, model_attention *layer) {
  const json_t *types = key_value(text, WORDS("layer_types"));
  if (json_array_size(types)) {
    read_layer_types(text, types, layer);
    return;
  }
  // Qwen's layers slide from this one on, and only with the switch.
  const int64_t first = key_size(text, WORDS("max_window_layers"), 0);
  const bool slides = key_switch(text, WORDS("use_sliding_window"), !first) &&
                      first < key_size(text, WORDS("num_hidden_layers"), MAX_MODEL_SIZE);
  layer->window = slides ? key_size(text, WORDS("sliding_window"), 0) : 0;
  layer->has_full_layers = !layer->window || first || habits & MIXED_WINDOWS ||
                           key_value(text, WORDS("sliding_window_pattern"));
}

static model_attention read_attention(section text, unsigned habits, int64_t hidden) {
  const bool bias = key_switch(text, WORDS("attention_bias", "use_bias"), habits & ALL_BIASES);
  model_attention layer = {
      .heads = required_size(text, HEADS),
      .kv_rank = key_size(text, WORDS("kv_lora_rank"), 0),
      .in_bias = key_switch(text, WORDS("qkv_bias", "use_qkv_bias"), bias || habits & QKV_BIAS),
      .out_bias = bias && !(habits & NO_OUT_BIAS),
      .has_sinks = habits & CLAMPED_WITH_SINKS,
      .softcap = key_real(text, WORDS("attn_logit_softcapping"), 0),
      .line = key_line(text, HEADS)};
  if (layer.kv_rank)
    read_latent_heads(text, &layer);
  else
    read_heads(text, habits, hidden, &layer);
  read_windows(text, habits, &layer);
  return layer;
}

static void read_experts(section text, unsigned habits, model *net) {
  model_experts *experts = &net->experts;
  experts->topk = required_size(text, TOPK);
  experts->width = required_size(
      text, WORDS("moe_intermediate_size", "expert_intermediate_size", "intermediate_size"));
  experts->bias = habits & CLAMPED_WITH_SINKS;
  experts->limit = key_real(text, WORDS("swiglu_limit"), 7);
  experts->weight_on_input = habits & SHARED_EXPERT_AND_INPUT_WEIGHTS;
  experts->weighs_shared = habits & WEIGHS_SHARED_EXPERT;
  experts->line = key_line(text, EXPERTS);
  const int64_t shared = key_size(text, SHARED_COUNT, experts->weight_on_input);
  net->shared.width = key_size(text, SHARED_WIDTH, shared * experts->width);
  net->shared.line = key_line(text, key_value(text, SHARED_WIDTH) ? SHARED_WIDTH : SHARED_COUNT);
}

static bool has_dense_layers(section text) {
  const char *const *step =
      WORDS("decoder_sparse_step", "moe_layer_freq", "interleave_moe_layer_step");
  return key_size(text, WORDS("first_k_dense_replace", "moe_layer_start_index", "num_dense_layers"),
                  0) ||
         json_array_size(key_value(text, WORDS("mlp_only_layers"))) ||
         json_is_array(key_value(text, step)) || key_size(text, step, 1) > 1;
}

static const char *read_activation(section text, unsigned habits) {
  if (habits & CLAMPED_WITH_SINKS) return "swiglu_clamp";
  const char *given = key_text(text, WORDS("hidden_activation", "hidden_act"), NULL);
  if (!given && key_value(text, HEADS)) note(text.file->in, "assumed silu: there is no hidden_act");
  if (!given) return "silu";
  const char *ours = translated(given, WORDS("swish", "silu", "gelu_pytorch_tanh", "gelu_tanh",
                                             "gelu_new", "gelu_tanh", "gelu_fast", "gelu_tanh"));
  return ours ? ours : given;
}

static void read_architecture(section top, section text, unsigned habits, model *net) {
  net->hidden = required_size(text, WORDS("hidden_size", "n_embd", "d_model"));
  const section with_vocabulary = key_value(text, WORDS("vocab_size")) ? text : top;
  net->vocabulary = required_size(with_vocabulary, WORDS("vocab_size"));
  net->vocabulary_line = key_line(with_vocabulary, WORDS("vocab_size"));
  net->attention = read_attention(text, habits, net->hidden);
  net->act = read_activation(text, habits);
  net->gated = !(habits & UNGATED);
  // A top-k alone shows that the count of experts is missing.
  const bool lacks_count = key_size(text, TOPK, 0) > 1 && !key_value(text, EXPERTS);
  net->experts.count = lacks_count ? required_size(text, EXPERTS) : key_size(text, EXPERTS, 0);
  if (net->experts.count) read_experts(text, habits, net);
  if (net->experts.count && !has_dense_layers(text)) return;
  net->dense = (model_mlp){
      .width = required_size(text, key_value(text, DENSE_WIDTH) ? DENSE_WIDTH : DENSE_WIDTH + 1),
      .bias = key_switch(text, WORDS("mlp_bias", "use_bias"), habits & ALL_BIASES),
      .line = key_line(text, DENSE_WIDTH)};
}

static void note_other_parts(section top, section text) {
  for (const char *const *name = WORDS("vision_config", "audio_config"); *name; ++name)
    if (key_value(top, WORDS(*name)))
      note(top.file->in, "only the language model is read, not %s", *name);
  if (key_size(text, WORDS("num_nextn_predict_layers"), 0))
    note(top.file->in, "the layers of num_nextn_predict_layers are not read");
  if (key_value(text, WORDS("attention_chunk_size")))
    note(top.file->in, "assumed full attention in the layers with attention_chunk_size");
  if (key_value(text, WORDS("index_topk")))
    note(top.file->in, "the sparse attention's indexer (index_topk) is not read");
}

static bool read_config(section top, failure *why) {
  section text = top;
  for (const char *const *name = WORDS("language_config", "llm_config", "text_config"); *name;
       ++name)
    if (key_section(top, *name).object) text = key_section(top, *name);
  if (!key_value(top, WORDS("model_type", "architectures")) && !key_value(text, HEADS))
    return MALFORMED(why, "%s is JSON, but not a model's config.json: it has no model_type",
                     top.file->in->path);
  unsigned habits;
  if (!find_habits(top, text, &habits, why)) return false;
  model net = {0};
  read_architecture(top, text, habits, &net);
  if (!check_keys_read(top.file, why)) return false;
  note_other_parts(top, text);
  return read_model_types(top, text, &net.types, why) && check_keys_read(top.file, why) &&
         add_model_calls(top.file->in, &net, why);
}

bool read_model(reader *in, const char *text, failure *why) {
  json_error_t error;
  json_t *config = json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &error);
  if (!config) return MALFORMED(why, "%s:%d: bad JSON: %s", in->path, error.line, error.text);
  model_file file = {.in = in, .text = text};
  ++in->report->models;
  const bool ok = read_config((section){&file, config, ""}, why);
  buffer_free(&file.missing);
  json_decref(config);
  return ok;
}
