-- Mamba, alone and mixed with attention.
family "mamba" {
  also = "falcon_mamba",
  spellings = {
    mamba_d_ssm = "intermediate_size", mamba_expand = "expand", mamba_d_state = "state_size",
    mamba_dt_rank = "time_step_rank", mamba_proj_bias = "use_bias",
  },
  defaults = {
    vocab_size = 50280, hidden_size = 768, num_hidden_layers = 32, mamba_expand = 2, mamba_d_state = 16,
    norm_eps = 1e-5,
  },
  rules = { layer_types = "mamba", mlp_layer_types = "none" },
  parts = { mamba = "mamba" },
  modules = { layers = "backbone.layers", embedding = "embeddings", mixer = "mixer" },
}

family "mamba2" {
  like = "mamba",
  spellings = { mamba_n_heads = "num_heads", mamba_n_groups = "n_groups" },
  defaults = {
    vocab_size = 32768, hidden_size = 4096, num_hidden_layers = 64, mamba_n_heads = 128, mamba_n_groups = 8,
    mamba_d_state = 128,
  },
  parts = { mamba = "mamba2" },
}

family "bamba" {
  keys = { attn_layer_indices = "indices" },
  defaults = {
    vocab_size = 128000, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    num_key_value_heads = 8, intermediate_size = 14336, mamba_expand = 2, mamba_n_heads = 128,
    mamba_n_groups = 1, mamba_d_state = 256, partial_rotary_factor = 0.5, norm_eps = 1e-5,
  },
  rules = {
    layer_types = function(c)
      return c.attn_layer_indices and c.attn_layer_indices[c.layer] and "full_attention" or "mamba"
    end,
  },
  parts = { mamba = "mamba2" },
  modules = { mlp = "feed_forward" },
}

family "jamba" {
  keys = {
    attn_layer_period = "size", attn_layer_offset = "count",
    expert_layer_period = "size", expert_layer_offset = "count",
  },
  defaults = {
    vocab_size = 65536, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    num_key_value_heads = 8, intermediate_size = 14336, num_experts = 16, num_experts_per_tok = 2,
    mamba_expand = 2, mamba_d_state = 16, attn_layer_period = 8, attn_layer_offset = 4, expert_layer_period = 2,
    expert_layer_offset = 1, has_rope = false, norm_topk_prob = false,
  },
  rules = {
    layer_types = function(c)
      return c.layer % c.attn_layer_period == c.attn_layer_offset and "full_attention" or "mamba"
    end,
    mlp_layer_types = function(c)
      return c.num_experts > 1 and c.layer % c.expert_layer_period == c.expert_layer_offset and "sparse" or "dense"
    end,
  },
  parts = { mamba = "mamba" },
  modules = { mlp = "feed_forward", moe = "feed_forward", router = "$moe.router" },
}
