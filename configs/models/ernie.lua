-- Baidu's ERNIE 4.5.
family "ernie4_5" {
  spellings = { attention_bias = "use_bias", mlp_bias = "use_bias" },
  defaults = {
    vocab_size = 103424, hidden_size = 1024, num_hidden_layers = 18, num_attention_heads = 16,
    num_key_value_heads = 2, head_dim = 128, intermediate_size = 3072, rotates_adjacent = true, norm_eps = 1e-5,
  },
}

family "ernie4_5_moe" {
  like = "ernie4_5",
  keys = { moe_layer_end_index = "integer" },
  spellings = { decoder_sparse_step = "moe_layer_interval", lm_head_bias = "use_bias" },
  defaults = {
    hidden_size = 2560, num_hidden_layers = 28, num_attention_heads = 20, num_key_value_heads = 4,
    head_dim = false, intermediate_size = 12288, num_experts = 64, num_experts_per_tok = 6,
    moe_intermediate_size = 1536, n_shared_experts = 2, first_k_dense_replace = 1, moe_layer_end_index = -1,
    has_experts = true, has_choice_bias = true,
  },
  rules = {
    mlp_layer_types = function(c)
      return c.moe_layer_end_index >= 0 and c.layer > c.moe_layer_end_index and "dense" or nil
    end,
  },
}
