-- Qwen, from the first to 3.5.
family "qwen" {
  spellings = { head_dim = "kv_channels" },
  rules = { qkv_bias = true, intermediate_size = function(c) return c.intermediate_size // 2 end },
  modules = {
    layers = "transformer.h", embedding = "wte", q = false, k = false, v = false,
    qkv = "attn.c_attn", o = "attn.c_proj", gate = "mlp.w2", up = "mlp.w1", down = "mlp.c_proj",
  },
}

local function windows_in_late_layers(c)
  return c.sliding_window > 0 and c.layer >= c.max_window_layers and "sliding_attention" or "full_attention"
end

family "qwen2" {
  wrappers = { "llava_onevision", "internvl" },
  keys = { max_window_layers = "count" },
  defaults = {
    vocab_size = 151936, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    num_key_value_heads = 32, use_sliding_window = false, sliding_window = 4096, intermediate_size = 22016,
    max_window_layers = 28, layer_types = windows_in_late_layers,
  },
  rules = { qkv_bias = true, attention_out_bias = false },
}

family "qwen2_vl_text" {
  like = "qwen2",
  also = { "qwen2_vl", "qwen2_5_vl", "qwen2_5_vl_text" },
  defaults = {
    vocab_size = 152064, hidden_size = 8192, num_hidden_layers = 80, num_attention_heads = 64,
    num_key_value_heads = 8, intermediate_size = 29568, max_window_layers = 80, norm_eps = 1e-5,
  },
}

family "qwen2_5_omni_text" {
  like = "qwen2",
  defaults = {
    vocab_size = 152064, hidden_size = 3584, num_hidden_layers = 28, num_attention_heads = 28,
    num_key_value_heads = 4, sliding_window = 32768, intermediate_size = 18944,
  },
}

family "qwen2_moe" {
  keys = { max_window_layers = "count" },
  defaults = {
    vocab_size = 151936, hidden_size = 2048, num_hidden_layers = 24, num_attention_heads = 16,
    num_key_value_heads = 16, qkv_bias = true, use_sliding_window = false, sliding_window = 4096,
    intermediate_size = 5632, num_experts = 60, num_experts_per_tok = 4, moe_intermediate_size = 1408,
    shared_expert_intermediate_size = 5632,
    max_window_layers = 28, has_experts = true, weighs_shared_expert = true,
    layer_types = function(c)
      local slides = c.sliding_window > 0 and c.layer % 2 == 0 and c.layer < c.max_window_layers
      return slides and "sliding_attention" or "full_attention"
    end,
    norm_topk_prob = false,
  },
  rules = { attention_out_bias = false },
  modules = { shared = "$moe.shared_expert" },
}

family "qwen3" {
  keys = { max_window_layers = "count" },
  defaults = {
    vocab_size = 151936, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    num_key_value_heads = 32, head_dim = 128, use_sliding_window = false, sliding_window = 4096,
    intermediate_size = 22016, max_window_layers = 28, layer_types = windows_in_late_layers, head_norm = "rms",
  },
}

family "qwen3_vl_text" {
  wrappers = "qwen3_vl",
  defaults = {
    vocab_size = 151936, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    num_key_value_heads = 32, head_dim = 128, intermediate_size = 22016, head_norm = "rms",
  },
  rules = { sliding_window = 0 },
}

family "qwen3_moe" {
  defaults = {
    vocab_size = 151936, hidden_size = 2048, num_hidden_layers = 24, num_attention_heads = 32,
    num_key_value_heads = 4, use_sliding_window = false, sliding_window = 4096, intermediate_size = 6144,
    num_experts = 128, num_experts_per_tok = 8, moe_intermediate_size = 768, has_experts = true, head_norm = "rms",
    norm_topk_prob = false,
  },
}

family "qwen3_vl_moe_text" {
  wrappers = "qwen3_vl_moe",
  defaults = {
    vocab_size = 151936, hidden_size = 2048, num_hidden_layers = 24, num_attention_heads = 16,
    num_key_value_heads = 16, intermediate_size = 5632, num_experts = 60, num_experts_per_tok = 4,
    moe_intermediate_size = 1408, has_experts = true, head_norm = "rms",
  },
  rules = { sliding_window = 0 },
}

family "qwen3_omni_moe_text" {
  defaults = {
    vocab_size = 3584, hidden_size = 2048, num_hidden_layers = 28, num_attention_heads = 28,
    num_key_value_heads = 4, intermediate_size = 18944, num_experts = 128, num_experts_per_tok = 8,
    moe_intermediate_size = 768, has_experts = true, head_norm = "rms",
  },
  rules = { sliding_window = 0 },
}

family "qwen3_5_text" {
  wrappers = "qwen3_5",
  keys = { full_attention_interval = "size", attn_output_gate = "switch" },
  defaults = {
    vocab_size = 248320, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 16,
    num_key_value_heads = 4, head_dim = 256, intermediate_size = 12288, linear_num_key_heads = 16,
    linear_num_value_heads = 32, linear_key_head_dim = 128, linear_value_head_dim = 128,
    full_attention_interval = 4, attn_output_gate = true,
    has_output_gate = function(c) return c.attn_output_gate end,
    layer_types = function(c)
      return (c.layer + 1) % c.full_attention_interval == 0 and "full_attention" or "linear_attention"
    end,
    partial_rotary_factor = 0.25, head_norm = "offset", norm_offset = true,
  },
  parts = { linear_attention = "gated_delta_net" },
  modules = {
    mixer = "linear_attn", shared = "$moe.shared_expert",
    delta_qkv = "$mixer.in_proj_qkv", delta_z = "$mixer.in_proj_z",
    delta_b = "$mixer.in_proj_b", delta_a = "$mixer.in_proj_a",
  },
}

family "qwen3_5_moe_text" {
  like = "qwen3_5_text",
  wrappers = "qwen3_5_moe",
  defaults = {
    hidden_size = 2048, num_hidden_layers = 40, num_key_value_heads = 2, intermediate_size = false,
    num_experts = 256, num_experts_per_tok = 8, moe_intermediate_size = 512,
    shared_expert_intermediate_size = 512, has_experts = true, weighs_shared_expert = true,
  },
}

family "qwen3_next" {
  like = "qwen3_5_moe_text",
  defaults = {
    vocab_size = 151936, num_hidden_layers = 48, intermediate_size = 5632, num_experts = 512,
    num_experts_per_tok = 10,
  },
  modules = { delta_qkv = false, delta_z = false, delta_b = false, delta_a = false },
}
