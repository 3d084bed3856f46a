-- Cohere's Command models.
family "cohere" {
  defaults = {
    vocab_size = 256000, hidden_size = 8192, num_hidden_layers = 40, num_attention_heads = 64,
    intermediate_size = 22528, rotates_adjacent = true, norm_eps = 1e-5, norm_kind = "layer", norm_bias = false,
  },
}

family "cohere2" {
  wrappers = { "aya_vision", "cohere2_vision" },
  defaults = {
    vocab_size = 256000, hidden_size = 8192, num_hidden_layers = 40, num_attention_heads = 64,
    sliding_window = 4096, intermediate_size = 22528, sliding_window_pattern = 4, rotates_adjacent = true,
    has_rope = function(c) return c.layer_types == "sliding_attention" end,
    norm_eps = 1e-5, norm_kind = "layer", norm_bias = false,
  },
}

-- The dense layers that come first have a width and a pattern of windows of their own.
family "cohere2_moe" {
  keys = {
    prefix_dense_intermediate_size = "count", prefix_dense_sliding_window_pattern = "size", rms_norm_eps = "real",
  },
  defaults = {
    vocab_size = 256000, hidden_size = 8192, num_hidden_layers = 40, num_attention_heads = 64, head_dim = 128,
    sliding_window = 4096, sliding_window_pattern = 4, intermediate_size = 22528, num_experts = 8,
    num_experts_per_tok = 2,
    prefix_dense_sliding_window_pattern = 1, has_experts = true,
    layer_types = function(c)
      local dense = c.first_k_dense_replace
      local place = c.layer < dense and (c.layer + 1) % c.prefix_dense_sliding_window_pattern
        or (c.layer - dense + 1) % math.max(c.sliding_window_pattern, 1)
      return place == 0 and "full_attention" or "sliding_attention"
    end,
    rotates_adjacent = true,
    has_rope = function(c)
      local is_forced = c.mlp_layer_types == "dense" and c.prefix_dense_sliding_window_pattern == 1
      return is_forced or c.layer_types == "sliding_attention"
    end,
    norm_kind = function(c) return c.rms_norm_eps > 0 and "rms" or "layer" end,
    has_choice_bias = false, norm_eps = 1e-5, norm_bias = false,
  },
  rules = {
    intermediate_size = function(c)
      local is_own = c.mlp_layer_types == "dense" and c.prefix_dense_intermediate_size > 0
      return is_own and c.prefix_dense_intermediate_size or nil
    end,
    norm_topk_prob = function(c) return c.scoring_func == "softmax" or nil end,
  },
}
