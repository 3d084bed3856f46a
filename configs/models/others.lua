-- Further models with experts.
family "mellum" {
  defaults = {
    vocab_size = 98304, hidden_size = 2304, num_hidden_layers = 28, num_attention_heads = 32,
    num_key_value_heads = 4, head_dim = 128, sliding_window = 1024, intermediate_size = 7168, num_experts = 64,
    num_experts_per_tok = 8, moe_intermediate_size = 896, has_experts = true, layer_types = "full_attention",
    head_norm = "rms",
  },
}

family "dots1" {
  like = "qwen3",
  defaults = {
    vocab_size = 152064, hidden_size = 4608, num_hidden_layers = 62, head_dim = false,
    intermediate_size = 10944, moe_intermediate_size = 1408, use_sliding_window = true, max_window_layers = 62,
    has_experts = true, scoring_func = "sigmoid", norm_topk_prob = false,
  },
}

-- A gate on the attention's output, with a value for each of its channels or heads.
local function output_gate(module, per_head)
  return function(c, add)
    local rows = add.split(c.num_attention_heads, "attention heads", per_head(c) and 1 or c.head_dim)
    add.projection { "attention gate", k = c.hidden_size, { "$attention." .. module, rows } }
  end
end

local channel_gate = output_gate("gate_proj", function() return false end)

family "afmoe" {
  spellings = { sliding_window_pattern = "global_attn_every_n_layers" },
  defaults = {
    vocab_size = 200192, hidden_size = 2048, num_hidden_layers = 32, num_attention_heads = 16, head_dim = 128,
    sliding_window = 1024, sliding_window_pattern = 4, intermediate_size = 6144, num_experts = 64,
    num_experts_per_tok = 6, moe_intermediate_size = 1408, n_shared_experts = 2, first_k_dense_replace = 1,
    has_experts = true,
    has_rope = function(c) return c.layer_types == "sliding_attention" end,
    head_norm = "rms", scoring_func = "sigmoid", norm_eps = 1e-5,
  },
  parts = { full_attention = { "attention", channel_gate }, sliding_attention = { "attention", channel_gate } },
  modules = { router = "$moe.router.gate" },
}

local chosen_gate = output_gate("g_proj", function(c) return c.gating == "true" or c.gating == "per-head" end)

family "laguna" {
  keys = { gating = "word", moe_apply_router_weight_on_input = "switch", rope_parameters = "present" },
  spellings = { num_attention_heads = { "num_attention_heads_per_layer", "num_attention_heads" } },
  defaults = {
    vocab_size = 100352, hidden_size = 2048, num_hidden_layers = 40, num_attention_heads = 48,
    num_key_value_heads = 8, head_dim = 128, sliding_window = 512, intermediate_size = 8192, num_experts = 256,
    num_experts_per_tok = 8, moe_intermediate_size = 512, shared_expert_intermediate_size = 512,
    first_k_dense_replace = 1, has_experts = true, gating = "true", layer_types = "full_attention",
    weight_on_input = function(c) return c.moe_apply_router_weight_on_input end,
    full_rotary_factor = function(c) return c.rope_parameters and 0 or 0.5 end,
    head_norm = "rms", scoring_func = "sigmoid",
  },
  parts = { full_attention = { "attention", chosen_gate }, sliding_attention = { "attention", chosen_gate } },
}

-- Ling is bailing_moe.
family "sarvam_moe" {
  also = "bailing_moe",
  keys = { use_qk_norm = "switch" },
  spellings = { attention_out_bias = "use_bias" },
  defaults = {
    vocab_size = 262144, hidden_size = 4096, num_hidden_layers = 19, num_attention_heads = 64,
    num_key_value_heads = 4, intermediate_size = 8192, num_experts = 128, num_experts_per_tok = 6,
    moe_intermediate_size = 1024, n_shared_experts = 1, first_k_dense_replace = 1, has_experts = true,
    attention_out_bias = false, use_qk_norm = true, scoring_func = "sigmoid", routed_scaling_factor = 2.5,
    head_norm = function(c) return c.use_qk_norm and "rms" or "" end,
  },
  modules = {
    embedding = { "word_embeddings", "embed_tokens" }, qkv = "attention.query_key_value",
    o = { "attention.dense", "self_attn.o_proj" },
  },
}
