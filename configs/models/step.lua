-- StepFun's Step 3.5 and 3.7.
local function head_gate(c, add)
  add.projection {
    "attention gate", k = c.hidden_size, { "$attention.g_proj", add.split(c.num_attention_heads, "attention heads") },
  }
end

family "step3p5" {
  wrappers = "step3p7",
  keys = { moe_layers_enum = "indices", num_sliding_attention_heads = "count" },
  spellings = {
    num_key_value_heads = { "num_attention_groups", "num_key_value_heads" }, swiglu_limit = "swiglu_limits",
    shared_expert_intermediate_size = { "share_expert_dim", "share_expert_dims" },
    num_sliding_attention_heads = { "num_sliding_attention_heads", "attention_other_setting.num_attention_heads" },
  },
  defaults = {
    vocab_size = 128815, hidden_size = 4096, num_hidden_layers = 45, num_attention_heads = 64,
    num_key_value_heads = 8, head_dim = 128, intermediate_size = 11264, num_experts = 288,
    num_experts_per_tok = 8, moe_intermediate_size = 1280,
    shared_expert_intermediate_size = 1280, has_experts = true, limit_after_act = true,
    layer_types = "full_attention", moe_layer_freq = function(c) return c.layer < 3 and 0 or 1 end,
    head_norm = "offset", scoring_func = "sigmoid", norm_eps = 1e-5, norm_offset = true,
  },
  rules = {
    moe_layer_freq = function(c) return c.moe_layers_enum and (c.moe_layers_enum[c.layer] and 1 or 0) or nil end,
    num_attention_heads = function(c)
      local is_own = c.layer_types == "sliding_attention" and c.num_sliding_attention_heads > 0
      return is_own and c.num_sliding_attention_heads or nil
    end,
  },
  parts = { full_attention = { "attention", head_gate }, sliding_attention = { "attention", head_gate } },
  modules = {
    moe = { "moe", "mlp" }, experts = { "moe", "mlp.experts" }, shared = { "share_expert", "mlp.shared_experts" },
  },
}
