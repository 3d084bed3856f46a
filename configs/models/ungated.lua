-- Models like Llama, but for an MLP without a gate.
family "arcee" {
  defaults = {
    vocab_size = 32000, hidden_size = 2560, num_hidden_layers = 32, num_attention_heads = 32,
    intermediate_size = 18432, hidden_act = "relu2", gated = false, norm_eps = 1e-5,
  },
}

family "apertus" {
  defaults = {
    vocab_size = 131072, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    intermediate_size = 14336, hidden_act = "xielu", gated = false, head_norm = "rms", norm_eps = 1e-5,
  },
}

family "jais2" {
  defaults = {
    vocab_size = 150272, hidden_size = 3328, num_hidden_layers = 32, num_attention_heads = 26,
    attention_bias = true, intermediate_size = 26624, hidden_act = "relu2", mlp_bias = true, gated = false,
    norm_eps = 1e-5, norm_kind = "layer",
  },
}

family "starcoder2" {
  spellings = { attention_bias = "use_bias", mlp_bias = "use_bias" },
  defaults = {
    vocab_size = 49152, hidden_size = 3072, num_hidden_layers = 30, num_attention_heads = 24,
    num_key_value_heads = 2, intermediate_size = 12288, hidden_act = "gelu_pytorch_tanh", attention_bias = true,
    mlp_bias = true, gated = false, norm_eps = 1e-5, norm_kind = "layer",
  },
  modules = { up = "$mlp.c_fc", down = "$mlp.c_proj" },
}
