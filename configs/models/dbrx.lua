-- Databricks' DBRX, and MPT before it.
family "dbrx" {
  spellings = {
    hidden_size = { "d_model", "hidden_size" }, num_attention_heads = { "n_heads", "num_attention_heads" },
    num_hidden_layers = { "n_layers", "num_hidden_layers" }, num_key_value_heads = "attn_config.kv_n_heads",
    intermediate_size = "ffn_config.ffn_hidden_size", hidden_act = "ffn_config.ffn_act_fn.name",
    num_experts = "ffn_config.moe_num_experts", num_experts_per_tok = "ffn_config.moe_top_k",
  },
  defaults = {
    vocab_size = 32000, hidden_size = 2048, num_hidden_layers = 24, num_attention_heads = 16,
    num_key_value_heads = 1, intermediate_size = 3584, num_experts = 4, num_experts_per_tok = 1, has_experts = true,
    norm_eps = 1e-5, norm_kind = "layer", norm_bias = false,
  },
  modules = {
    layers = "transformer.blocks", embedding = "wte", attention = "norm_attn_norm.attn", moe = "ffn",
    q = false, k = false, v = false, qkv = "$attention.wqkv", o = "$attention.out_proj", router = "$moe.router.layer",
    stacked_gate = "$experts.mlp.w1", stacked_up = "$experts.mlp.v1", stacked_down = "$experts.mlp.w2",
  },
}

family "mpt" {
  keys = { expansion_ratio = "real", no_bias = "switch", attn_type = "name" },
  spellings = {
    hidden_size = { "d_model", "hidden_size" }, num_attention_heads = { "n_heads", "num_attention_heads" },
    num_hidden_layers = { "n_layers", "num_hidden_layers" }, num_key_value_heads = "attn_config.kv_n_heads",
    attn_type = "attn_config.attn_type", alibi = "attn_config.alibi",
    attention_multiplier = "attn_config.softmax_scale",
  },
  defaults = {
    vocab_size = 50368, hidden_size = 2048, num_hidden_layers = 24, num_attention_heads = 16,
    expansion_ratio = 4, no_bias = true, alibi = true, gated = false, hidden_act = "gelu",
    intermediate_size = function(c) return math.floor(c.expansion_ratio * c.hidden_size) end,
    attention_bias = function(c) return not c.no_bias end,
    mlp_bias = function(c) return not c.no_bias end,
    norm_bias = function(c) return not c.no_bias end,
    has_rope = false, norm_eps = 1e-5, norm_kind = "layer",
  },
  rules = { num_key_value_heads = function(c) return c.attn_type == "multiquery_attention" and 1 or nil end },
  modules = {
    layers = "transformer.blocks", embedding = "wte", mlp = "ffn",
    q = false, k = false, v = false, qkv = "attn.wqkv", o = "attn.out_proj",
  },
}
