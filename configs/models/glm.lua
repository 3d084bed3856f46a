-- ChatGLM 2 and 3, and GLM 4 and 5.
family "chatglm" {
  keys = { multi_query_attention = "switch", add_qkv_bias = "switch", rmsnorm = "switch" },
  spellings = {
    num_hidden_layers = { "num_layers", "num_hidden_layers" }, vocab_size = { "padded_vocab_size", "vocab_size" },
    intermediate_size = "ffn_hidden_size", head_dim = "kv_channels", num_key_value_heads = "multi_query_group_num",
    attention_bias = "add_bias_linear", mlp_bias = "add_bias_linear",
  },
  defaults = {
    base_has_head = true, qkv_bias = function(c) return c.add_qkv_bias or c.attention_bias end,
    rotates_adjacent = true, partial_rotary_factor = 0.5, norm_eps = 1e-5,
    rmsnorm = true, norm_kind = function(c) return c.rmsnorm and "rms" or "layer" end,
  },
  rules = { num_key_value_heads = function(c) return not c.multi_query_attention and c.num_attention_heads or nil end },
  modules = {
    layers = "transformer.encoder.layers", head = "output_layer", embedding = "embedding.word_embeddings",
    q = false, k = false, v = false, qkv = "self_attention.query_key_value", o = "self_attention.dense",
    gate = false, up = false, gate_up = "mlp.dense_h_to_4h", down = "mlp.dense_4h_to_h",
  },
}

family "glm4" {
  also = "glm",
  defaults = {
    vocab_size = 151552, hidden_size = 4096, num_hidden_layers = 40, num_attention_heads = 32,
    num_key_value_heads = 2, head_dim = 128, attention_bias = true, intermediate_size = 13696,
    rotates_adjacent = true, partial_rotary_factor = 0.5, norm_eps = 1.5625e-7,
  },
  rules = { attention_out_bias = false },
  modules = { gate = false, up = false },
}

family "glm4v_text" {
  like = "glm4",
  also = "glm4v",
  wrappers = "glm46v",
  defaults = { head_dim = false, attention_bias = false, partial_rotary_factor = 1, norm_eps = 1e-5 },
  rules = { qkv_bias = true },
}

family "glm4_moe" {
  keys = { use_qk_norm = "switch" },
  defaults = {
    vocab_size = 151552, hidden_size = 4096, num_hidden_layers = 46, num_attention_heads = 96,
    num_key_value_heads = 8, intermediate_size = 10944, num_experts = 128, num_experts_per_tok = 8,
    moe_intermediate_size = 1408, n_shared_experts = 1, first_k_dense_replace = 1, has_experts = true,
    partial_rotary_factor = 0.5,
    head_norm = function(c) return c.use_qk_norm and "rms" or "" end,
    scoring_func = "sigmoid", norm_eps = 1e-5,
  },
  rules = { attention_out_bias = false },
}

family "glm4v_moe_text" {
  like = "glm4_moe",
  wrappers = "glm4v_moe",
  defaults = { vocab_size = 151424, attention_bias = true },
}

family "solar_open" {
  like = "glm4_moe",
  defaults = {
    vocab_size = 196608, num_hidden_layers = 48, num_attention_heads = 64, head_dim = 128,
    intermediate_size = false, moe_intermediate_size = 1280, first_k_dense_replace = false, partial_rotary_factor = 1,
  },
}

family "glm4_moe_lite" {
  like = "deepseek_v2",
  defaults = {
    vocab_size = 154880, hidden_size = 2048, num_hidden_layers = 47, num_attention_heads = 20, v_head_dim = 256,
    q_lora_rank = 768, qk_nope_head_dim = 192, intermediate_size = 10240, num_experts_per_tok = 4,
    moe_intermediate_size = 1536, n_shared_experts = 1, first_k_dense_replace = 1, scoring_func = "sigmoid",
    topk_method = "noaux_tc", routed_scaling_factor = 1.8, norm_eps = 1e-5,
  },
}

family "glm_moe_dsa" {
  like = "deepseek_v32",
  defaults = {
    vocab_size = 154880, hidden_size = 6144, num_hidden_layers = 78, num_attention_heads = 64, v_head_dim = 256,
    q_lora_rank = 2048, qk_nope_head_dim = 192, index_n_heads = 32, intermediate_size = 12288, n_group = 1,
    norm_eps = 1e-5,
  },
}

local function pooling_gate(c, add)
  if c.indexer_types == "shared" then return end
  add.projection {
    "indexer pooling gate", k = c.hidden_size, plain = true,
    { "$attention.indexer.index_kpool_compress_gate", c.index_head_dim },
  }
end

family "glm5_next_text" {
  like = "deepseek_v32",
  wrappers = "glm5_next",
  spellings = {
    linear_num_value_heads = { "linear_attn_config.num_heads", "linear_num_heads" },
    linear_value_head_dim = { "linear_attn_config.head_dim", "linear_head_dim" },
  },
  defaults = {
    vocab_size = 154880, hidden_size = 4096, num_hidden_layers = 45, num_attention_heads = 64, v_head_dim = 256,
    qk_nope_head_dim = 256, qk_rope_head_dim = 0, index_n_heads = 32, hc_mult = 4, intermediate_size = 12288,
    swiglu_limit = 10, num_experts = 288,
    first_k_dense_replace = 3, linear_num_value_heads = 64, linear_value_head_dim = 128,
    layer_types = function(c) return c.layer % 4 == 3 and "indexed_attention" or "linear_attention" end,
    n_group = 1, norm_eps = 1e-5,
  },
  parts = {
    indexed_attention = { "latent_attention", "indexer", pooling_gate }, linear_attention = "kimi_delta_attention",
    every_layer = "hyper_connections",
  },
}
