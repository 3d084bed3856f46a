-- Kimi Linear. Kimi K2 is built like DeepSeek V3, and stands in deepseek.lua.
family "kimi_linear" {
  like = "mixtral",
  keys = { full_attn_layers = "indices" },
  spellings = {
    full_attn_layers = "linear_attn_config.full_attn_layers",
    linear_num_value_heads = { "linear_attn_config.num_heads", "linear_num_heads" },
    linear_value_head_dim = { "linear_attn_config.head_dim", "linear_head_dim" },
  },
  defaults = {
    vocab_size = 163840, hidden_size = 2304, num_hidden_layers = 27, num_key_value_heads = false,
    v_head_dim = 128, kv_lora_rank = 512, qk_nope_head_dim = 128, qk_rope_head_dim = 64,
    intermediate_size = 9216, num_experts = 256, num_experts_per_tok = 8, moe_intermediate_size = 1024,
    n_shared_experts = 1,
    first_k_dense_replace = 1, linear_num_value_heads = 32, linear_value_head_dim = 128,
    layer_types = function(c)
      local is_full = c.layer > 0 and c.layer % 4 == 0
      if c.full_attn_layers then is_full = c.full_attn_layers[c.layer + 1] end -- these count from 1
      return is_full and "full_attention" or "linear_attention"
    end,
    has_rope = false, scoring_func = "sigmoid", routed_scaling_factor = 2.446,
  },
  parts = { full_attention = "latent_attention", linear_attention = "kimi_delta_attention" },
  modules = { mlp = { "mlp", "block_sparse_moe" } },
}
