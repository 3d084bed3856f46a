-- TII's Falcon. Falcon Mamba stands in mamba.lua.
family "falcon" {
  also = "refinedwebmodel",
  keys = { multi_query = "switch", new_decoder_architecture = "switch" },
  spellings = {
    hidden_size = { "n_embed", "hidden_size" }, num_attention_heads = { "num_attention_heads", "n_head" },
    num_hidden_layers = { "num_hidden_layers", "n_layer" }, num_key_value_heads = { "num_kv_heads", "n_head_kv" },
    intermediate_size = "ffn_hidden_size", hidden_act = "activation", attention_bias = "bias", mlp_bias = "bias",
  },
  defaults = {
    vocab_size = 65024, hidden_size = 4544, num_hidden_layers = 32, num_attention_heads = 71,
    hidden_act = "gelu", multi_query = true, gated = false,
    intermediate_size = function(c) return 4 * c.hidden_size end,
    norm_eps = 1e-5, norm_kind = "layer",
  },
  rules = {
    num_key_value_heads = function(c)
      if not c.new_decoder_architecture then return c.multi_query and 1 or c.num_attention_heads end
    end,
  },
  modules = {
    layers = "transformer.h", embedding = "word_embeddings", q = false, k = false, v = false,
    qkv = "self_attention.query_key_value", o = "self_attention.dense",
    up = "mlp.dense_h_to_4h", down = "mlp.dense_4h_to_h",
  },
}

family "refinedweb" { like = "falcon", rules = { new_decoder_architecture = true } }

-- Attention and Mamba side by side in every layer.
family "falcon_h1" {
  defaults = {
    vocab_size = 128000, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    num_key_value_heads = 8, intermediate_size = 14336, mamba_d_ssm = 1024, mamba_expand = 2,
    mamba_n_heads = 128, mamba_n_groups = 1, mamba_d_state = 256, norm_eps = 1e-5,
  },
  rules = { layer_types = "hybrid" },
  parts = { hybrid = { "attention", "mamba2" } },
  modules = { mlp = "feed_forward" },
}
