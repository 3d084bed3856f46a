-- Nemotron: the dense models, the hybrids with Mamba, and the Llamas whose layers were pruned.
family "nemotron" {
  defaults = {
    vocab_size = 256000, hidden_size = 6144, num_hidden_layers = 32, num_attention_heads = 48,
    intermediate_size = 24576, hidden_act = "relu2", gated = false, partial_rotary_factor = 0.5,
    norm_eps = 1e-5, norm_kind = "layer", norm_offset = true,
  },
}

local BY_LETTER = { m = "mamba", e = "moe", ["*"] = "full_attention", ["-"] = "mlp" }

-- Each layer is one part alone.
family "nemotron_h" {
  wrappers = "nemotron_h_omni",
  keys = { hybrid_override_pattern = "name", listed_layers = "length", mamba_head_dim = "size" },
  spellings = {
    layer_types = { "layers_block_type", "layer_types" }, listed_layers = { "layers_block_type", "layer_types" },
    hidden_act = "mlp_hidden_act", head_dim = { "head_dim", "attention_head_dim" },
    mamba_n_heads = "mamba_num_heads", mamba_n_groups = { "mamba_n_groups", "n_groups" },
    mamba_d_state = "ssm_state_size", mamba_proj_bias = "use_bias", norm_eps = "layer_norm_epsilon",
  },
  defaults = {
    vocab_size = 131072, hidden_size = 4096, num_attention_heads = 32, num_key_value_heads = 8, head_dim = 128,
    intermediate_size = 21504, num_experts = 8, num_experts_per_tok = 2, moe_intermediate_size = 7688,
    n_shared_experts = 1, shared_expert_intermediate_size = 7688,
    hidden_act = "relu2", gated = false, hybrid_override_pattern = "me*-",
    mamba_n_heads = 128, mamba_head_dim = 64, mamba_n_groups = 8, mamba_d_state = 128,
    layer_types = function(c)
      local letter = c.hybrid_override_pattern:sub(c.layer + 1, c.layer + 1)
      return BY_LETTER[letter] or letter
    end,
    has_rope = false, scoring_func = "sigmoid", norm_eps = 1e-5,
  },
  rules = {
    num_hidden_layers = function(c) return c.listed_layers > 0 and c.listed_layers or #c.hybrid_override_pattern end,
    mamba_d_ssm = function(c) return c.mamba_n_heads * c.mamba_head_dim end,
    mlp_layer_types = "none", attention_bias = false,
  },
  parts = { mamba = "mamba2", linear_attention = "mamba2", moe = "experts", mlp = "mlp" },
  modules = {
    layers = { "backbone.layers", "model.layers" }, embedding = { "embeddings", "embed_tokens" },
    attention = "mixer", mlp = "mixer", moe = "mixer", mixer = "mixer",
  },
}

local function one_matrix(role, module)
  return function(c, add) add.projection { role, k = c.hidden_size, { module, c.hidden_size } } end
end

family "nemotron-nas" {
  also = "nemotron_nas",
  keys = {
    no_attention = "switch", linear_for_attention = "switch", n_heads_in_group = "size",
    no_mlp = "switch", linear_for_mlp = "switch", ffn_mult = "real",
  },
  spellings = {
    no_attention = "block_configs.attention.no_op", no_mlp = "block_configs.ffn.no_op",
    linear_for_attention = "block_configs.attention.replace_with_linear",
    linear_for_mlp = "block_configs.ffn.replace_with_linear",
    n_heads_in_group = "block_configs.attention.n_heads_in_group",
    sliding_window = "block_configs.attention.window_length", ffn_mult = "block_configs.ffn.ffn_mult",
    intermediate_size = "block_configs.ffn.intermediate_size",
  },
  defaults = {
    intermediate_size = function(c) return (math.floor(2 * c.ffn_mult * c.hidden_size / 3) + 255) // 256 * 256 end,
  },
  rules = {
    num_key_value_heads = function(c) return c.num_attention_heads // c.n_heads_in_group end,
    layer_types = function(c) return c.no_attention and "none" or c.linear_for_attention and "no_attention" or nil end,
    mlp_layer_types = function(c) return c.no_mlp and "none" or c.linear_for_mlp and "no_mlp" or "dense" end,
  },
  parts = {
    no_attention = one_matrix("projection in place of attention", "$attention.linear_attn"),
    no_mlp = one_matrix("projection in place of the MLP", "$mlp.linear_mlp"),
  },
}
