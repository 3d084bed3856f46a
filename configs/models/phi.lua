-- Phi 1 to 4.
family "phi" {
  defaults = {
    vocab_size = 51200, hidden_size = 2048, num_hidden_layers = 24, num_attention_heads = 32,
    intermediate_size = 8192, hidden_act = "gelu_new", gated = false, partial_rotary_factor = 0.5,
    norm_eps = 1e-5, norm_kind = "layer",
  },
  rules = { attention_bias = true, mlp_bias = true, lm_head_bias = true },
  modules = { o = "$attention.dense", up = "$mlp.fc1", down = "$mlp.fc2" },
}

family "phi3" {
  also = "phi3_v",
  defaults = {
    vocab_size = 32064, hidden_size = 3072, num_hidden_layers = 32, num_attention_heads = 32,
    intermediate_size = 8192, norm_eps = 1e-5,
  },
  modules = { q = false, k = false, v = false, gate = false, up = false },
}

family "phi4_multimodal" {
  like = "phi3",
  also = "phi4mm",
  defaults = { vocab_size = 200064, num_key_value_heads = 8 },
}

family "phimoe" {
  like = "mixtral",
  defaults = {
    vocab_size = 32064, intermediate_size = 6400, num_experts = 16, scoring_func = "sparsemixer",
    norm_kind = "layer",
  },
}
