-- Mistral's dense models, Mixtral, and Mistral 4 with its latent attention.
family "mistral" {
  wrappers = { "mistral3", "idefics2" },
  defaults = {
    vocab_size = 32000, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    num_key_value_heads = 8, sliding_window = 4096, intermediate_size = 14336,
  },
}

family "ministral" {
  defaults = {
    vocab_size = 32000, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    num_key_value_heads = 8, sliding_window = 4096, intermediate_size = 14336,
  },
}

family "ministral3" {
  defaults = {
    vocab_size = 131072, hidden_size = 4096, num_hidden_layers = 34, num_attention_heads = 32,
    num_key_value_heads = 8, head_dim = 128, intermediate_size = 14336, norm_eps = 1e-5,
  },
}

family "mixtral" {
  defaults = {
    vocab_size = 32000, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    num_key_value_heads = 8, intermediate_size = 14336, num_experts = 8, num_experts_per_tok = 2,
    has_experts = true, norm_eps = 1e-5,
  },
  modules = {
    moe = { "block_sparse_moe", "mlp" },
    expert_gate = { "$experts.#.w1", "$experts.#.gate_proj" },
    expert_up = { "$experts.#.w3", "$experts.#.up_proj" },
    expert_down = { "$experts.#.w2", "$experts.#.down_proj" },
  },
}

family "mistral4" {
  like = "deepseek_v2",
  defaults = {
    vocab_size = 131072, num_hidden_layers = 36, q_lora_rank = 1024, kv_lora_rank = 256, qk_nope_head_dim = 64,
    intermediate_size = 12288, num_experts = 128, num_experts_per_tok = 4, moe_intermediate_size = 2048,
    n_shared_experts = 1, rope_factor = 128, mscale_all_dim = 1, topk_method = "noaux_tc",
  },
}
