-- Tencent's Hunyuan.
family "hunyuan_v1_dense" {
  spellings = { head_dim = { "head_dim", "attention_head_dim" } },
  defaults = {
    vocab_size = 290943, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    intermediate_size = 11008, norm_eps = 1e-5,
  },
}

family "hunyuan_v1_moe" {
  like = "hunyuan_v1_dense",
  defaults = {
    num_experts = 1, num_experts_per_tok = 1, has_experts = true,
    shared_expert_intermediate_size = function(c) return c.intermediate_size end,
  },
  modules = { router = "$moe.gate.wg", shared = "$moe.shared_mlp" },
}

family "hy_v3" {
  defaults = {
    vocab_size = 120832, hidden_size = 4096, num_hidden_layers = 80, num_attention_heads = 64,
    num_key_value_heads = 8, head_dim = 128, intermediate_size = 13312, num_experts = 192,
    num_experts_per_tok = 8, moe_intermediate_size = 1536, n_shared_experts = 1, first_k_dense_replace = 1,
    has_experts = true, head_norm = "rms", scoring_func = "sigmoid", routed_scaling_factor = 2.826, norm_eps = 1e-5,
  },
  modules = { router = { "$moe.router.gate", "$moe.gate" }, shared = { "$moe.shared_mlp", "$moe.shared_experts" } },
}
