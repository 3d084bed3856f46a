-- LG's EXAONE.
family "exaone" {
  spellings = {
    num_hidden_layers = { "num_layers", "num_hidden_layers" }, hidden_act = { "activation_function", "hidden_act" },
  },
  defaults = {
    vocab_size = 102400, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    num_key_value_heads = 8, intermediate_size = 14336, norm_eps = 1e-5,
  },
  modules = {
    layers = { "transformer.h", "model.layers" }, embedding = { "wte", "embed_tokens" },
    attention = { "attn.attention", "self_attn" }, o = { "$attention.out_proj", "$attention.o_proj" },
    gate = { "mlp.c_fc_0", "mlp.gate_proj" }, up = { "mlp.c_fc_1", "mlp.up_proj" },
    down = { "mlp.c_proj", "mlp.down_proj" },
  },
}

family "exaone4" {
  wrappers = "exaone4_5",
  defaults = {
    vocab_size = 102400, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    num_key_value_heads = 32, sliding_window = 4096, sliding_window_pattern = 4, intermediate_size = 16384,
    has_rope = function(c) return c.sliding_window == 0 or c.layer_types == "sliding_attention" end,
    head_norm = "rms", norm_eps = 1e-5,
  },
}

family "exaone_moe" {
  defaults = {
    vocab_size = 102400, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    num_key_value_heads = 32, sliding_window = 4096, sliding_window_pattern = 4, intermediate_size = 16384,
    num_experts = 64, num_experts_per_tok = 8, moe_intermediate_size = 1024, n_shared_experts = 1,
    first_k_dense_replace = 1, has_experts = true,
    has_rope = function(c) return c.sliding_window == 0 or c.layer_types == "sliding_attention" end,
    head_norm = "rms", scoring_func = "sigmoid", routed_scaling_factor = 2.5, norm_eps = 1e-5,
  },
}
