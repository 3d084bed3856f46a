-- InternLM, and Baichuan, which likewise renames Llama's matrices.
family "internlm" { spellings = { attention_bias = "bias" }, defaults = { attention_bias = true } }

family "internlm2" {
  like = "internlm",
  modules = {
    head = "output", embedding = "tok_embeddings", q = false, k = false, v = false,
    qkv = "attention.wqkv", o = "attention.wo", gate = "feed_forward.w1", up = "feed_forward.w3",
    down = "feed_forward.w2",
  },
}

family "internlm3" {
  spellings = { attention_bias = { "attention_bias", "qkv_bias" }, mlp_bias = { "mlp_bias", "bias" } },
  defaults = {
    vocab_size = 128512, hidden_size = 4096, num_hidden_layers = 48, num_attention_heads = 32,
    num_key_value_heads = 2, head_dim = 128, intermediate_size = 10240, norm_eps = 1e-5,
  },
}

-- No key says that the 13B models have ALiBi. Their width tells them apart, here as in vLLM.
family "baichuan" {
  defaults = { alibi = function(c) return c.hidden_size ~= 4096 end },
  modules = { q = false, k = false, v = false, qkv = "$attention.w_pack" },
}
