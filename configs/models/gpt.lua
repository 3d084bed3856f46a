-- GPT-2 and its descendants, whose MLP has no gate.
local function four_times_hidden(c) return 4 * c.hidden_size end

family "gpt2" {
  also = "gpt-sw3",
  keys = { scale_attn_weights = "switch", scale_attn_by_inverse_layer_idx = "switch" },
  spellings = {
    hidden_size = { "n_embd", "hidden_size" }, num_attention_heads = { "n_head", "num_attention_heads" },
    num_hidden_layers = { "n_layer", "num_hidden_layers" }, intermediate_size = "n_inner",
    hidden_act = "activation_function",
  },
  defaults = {
    vocab_size = 50257, hidden_size = 768, num_hidden_layers = 12, num_attention_heads = 12,
    hidden_act = "gelu_new", intermediate_size = four_times_hidden, scale_attn_weights = true,
    gated = false, transposed = true,
    softmax_scale = function(c)
      if not c.scale_attn_by_inverse_layer_idx then return c.scale_attn_weights and 0 or 1 end
      return (c.scale_attn_weights and c.head_dim ^ -0.5 or 1) / (c.layer + 1)
    end,
    has_rope = false, norm_eps = 1e-5, norm_kind = "layer",
  },
  rules = { attention_bias = true, mlp_bias = true },
  modules = {
    layers = "transformer.h", embedding = "wte", q = false, k = false, v = false,
    qkv = "attn.c_attn", o = "attn.c_proj", up = "mlp.c_fc", down = "mlp.c_proj",
  },
}

family "gpt_bigcode" {
  like = "gpt2",
  keys = { multi_query = "switch" },
  defaults = { hidden_act = "gelu_pytorch_tanh", multi_query = true, transposed = false },
  rules = { num_key_value_heads = function(c) return c.multi_query and 1 or c.num_attention_heads end },
}

family "gptj" {
  like = "gpt2",
  also = "codegen",
  defaults = {
    vocab_size = 50400, hidden_size = 4096, num_hidden_layers = 28, num_attention_heads = 16,
    transposed = false, rotates_adjacent = true, has_rope = true, rotary_dim = 64,
  },
  rules = { attention_bias = false, lm_head_bias = true },
  modules = {
    q = "attn.q_proj", k = "attn.k_proj", v = "attn.v_proj", qkv = "attn.qkv_proj", o = "attn.out_proj",
    up = "mlp.fc_in", down = "mlp.fc_out",
  },
}

family "gpt_neox" {
  defaults = {
    vocab_size = 50432, hidden_size = 6144, num_hidden_layers = 44, num_attention_heads = 64,
    attention_bias = true, intermediate_size = 24576, hidden_act = "gelu", gated = false,
    partial_rotary_factor = 0.25, norm_eps = 1e-5, norm_kind = "layer",
  },
  rules = { mlp_bias = true },
  modules = {
    layers = "gpt_neox.layers", head = { "embed_out", "lm_head" }, embedding = "embed_in", attention = "attention",
    q = false, k = false, v = false, qkv = "$attention.query_key_value", o = "$attention.dense",
    up = "mlp.dense_h_to_4h", down = "mlp.dense_4h_to_h",
  },
}

family "persimmon" {
  like = "gpt_neox",
  wrappers = "fuyu",
  defaults = {
    vocab_size = 262144, hidden_size = 4096, num_hidden_layers = 36, attention_bias = false,
    intermediate_size = 16384, hidden_act = "relu2", partial_rotary_factor = 0.5,
  },
  rules = { attention_bias = true },
  modules = { layers = "model.layers", head = "lm_head", embedding = "embed_tokens", attention = "self_attn" },
}

family "bloom" {
  like = "gpt_neox",
  spellings = {
    hidden_size = { "n_embed", "hidden_size" }, num_attention_heads = { "n_head", "num_attention_heads" },
    num_hidden_layers = { "n_layer", "num_hidden_layers" },
  },
  defaults = {
    vocab_size = 250880, hidden_size = 64, num_hidden_layers = 2, num_attention_heads = 8,
    attention_bias = false, intermediate_size = false, hidden_act = "silu",
  },
  rules = {
    attention_bias = true, alibi = true, hidden_act = "gelu_tanh", intermediate_size = four_times_hidden,
  },
  modules = { layers = "transformer.h", head = "lm_head", embedding = "word_embeddings", attention = "self_attention" },
}

local function embedding_projections(c, add)
  if c.head_input_size == c.hidden_size then return end
  add.projection { "embedding in", k = c.head_input_size, { "project_in", c.hidden_size } }
  add.projection { "embedding out", k = c.hidden_size, { "project_out", c.head_input_size } }
end

family "opt" {
  keys = { word_embed_proj_dim = "size" },
  spellings = {
    intermediate_size = "ffn_dim", hidden_act = "activation_function",
    attention_bias = "enable_bias", mlp_bias = "enable_bias",
  },
  defaults = {
    vocab_size = 50272, hidden_size = 768, num_hidden_layers = 12, num_attention_heads = 12,
    intermediate_size = 3072, hidden_act = "relu", attention_bias = true, mlp_bias = true, gated = false,
    word_embed_proj_dim = function(c) return c.hidden_size end,
    head_input_size = function(c) return c.word_embed_proj_dim end,
    has_rope = false, norm_eps = 1e-5, norm_kind = "layer",
  },
  parts = { model = embedding_projections },
  modules = { layers = "model.decoder.layers", o = "$attention.out_proj", up = "fc1", down = "fc2" },
}
