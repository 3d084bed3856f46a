-- Liquid's LFM2, most of whose layers have a short convolution in place of attention.
local function short_convolution(c, add)
  add.at("layer_types", "full_attn_idxs")
  add.unserved "a gated short convolution"
  local hidden, channels = c.hidden_size, add.split(c.hidden_size, "channels")
  add.projection {
    "convolution in projection", k = hidden, bias = c.conv_bias, { "conv.in_proj", channels, channels, channels },
  }
  add.projection { "convolution out projection", k = channels, bias = c.conv_bias, { "conv.out_proj", hidden } }
end

family "lfm2" {
  wrappers = "lfm2_vl",
  keys = {
    full_attn_idxs = "indices", conv_bias = "switch", block_auto_adjust_ff_dim = "switch",
    block_ffn_dim_multiplier = "real", block_multiple_of = "size",
  },
  spellings = { intermediate_size = { "block_ff_dim", "intermediate_size" } },
  defaults = {
    vocab_size = 65536, hidden_size = 2560, num_hidden_layers = 32, num_attention_heads = 32,
    num_key_value_heads = 8, intermediate_size = 12288,
    block_auto_adjust_ff_dim = true, block_ffn_dim_multiplier = 1, block_multiple_of = 256,
    layer_types = function(c)
      return (not c.full_attn_idxs or c.full_attn_idxs[c.layer]) and "full_attention" or "conv"
    end,
    head_norm = "rms", norm_eps = 1e-5,
  },
  rules = {
    intermediate_size = function(c)
      if not c.block_auto_adjust_ff_dim then return nil end
      local width, run = 2 * c.intermediate_size // 3, c.block_multiple_of
      if c.block_ffn_dim_multiplier == 0 then return width end
      return (math.floor(c.block_ffn_dim_multiplier * width) + run - 1) // run * run
    end,
  },
  parts = { conv = short_convolution },
  modules = {
    o = "$attention.out_proj", mlp = "feed_forward", moe = "feed_forward",
    gate = "$mlp.w1", up = "$mlp.w3", down = "$mlp.w2",
    expert_gate = "$experts.#.w1", expert_up = "$experts.#.w3", expert_down = "$experts.#.w2",
  },
}

family "lfm2_moe" {
  like = "lfm2",
  keys = { has_choice_bias = "switch" },
  spellings = { has_choice_bias = "use_expert_bias" },
  defaults = {
    hidden_size = 2048, intermediate_size = 7168, num_experts = 32, num_experts_per_tok = 4,
    moe_intermediate_size = 1792, first_k_dense_replace = 2, has_experts = true, scoring_func = "sigmoid",
  },
  rules = { block_auto_adjust_ff_dim = false },
}
