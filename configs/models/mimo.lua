-- Xiaomi's MiMo.
family "mimo" { like = "qwen2" }

local function slides(c) return c.layer_types == "sliding_attention" end

local function in_sliding_layers(key)
  return function(c) return slides(c) and c[key] > 0 and c[key] or nil end
end

local function note_window(c, add)
  if c.sliding_window ~= c.sliding_window_size then return end
  add.note(("the window is listed as %d keys, as sliding_window says; transformers makes it one more"):format(
    c.sliding_window))
end

family "mimo_v2_flash" {
  also = "mimo_v2",
  keys = {
    hybrid_layer_pattern = "count", sliding_window_size = "count",
    swa_num_attention_heads = "count", swa_num_key_value_heads = "count", swa_head_dim = "count",
    swa_v_head_dim = "count", add_swa_attention_sink_bias = "switch", add_full_attention_sink_bias = "switch",
  },
  defaults = {
    vocab_size = 152576, hidden_size = 4096, num_hidden_layers = 48, num_attention_heads = 64,
    num_key_value_heads = 4, head_dim = 192, v_head_dim = 128, intermediate_size = 16384, num_experts = 256,
    num_experts_per_tok = 8, moe_intermediate_size = 2048,
    has_experts = true, add_swa_attention_sink_bias = true,
    sliding_window = function(c) return (c.sliding_window_size > 0 and c.sliding_window_size or 128) + 1 end,
    moe_layer_freq = function(c) return c.layer == 0 and 0 or 1 end,
    hybrid_layer_pattern = function(c) return (c.layer == 0 or (c.layer + 1) % 6 == 0) and 0 or 1 end,
    layer_types = function(c) return c.hybrid_layer_pattern == 0 and "full_attention" or "sliding_attention" end,
    has_sinks = function(c)
      if slides(c) then return c.add_swa_attention_sink_bias end
      return c.add_full_attention_sink_bias
    end,
    partial_rotary_factor = 0.334, scoring_func = "sigmoid", norm_eps = 1e-5,
  },
  rules = {
    attention_out_bias = false, num_attention_heads = in_sliding_layers "swa_num_attention_heads",
    head_dim = in_sliding_layers "swa_head_dim", v_head_dim = in_sliding_layers "swa_v_head_dim",
    num_key_value_heads = function(c)
      if not slides(c) then return nil end
      return c.swa_num_key_value_heads > 0 and c.swa_num_key_value_heads or 2 * c.num_key_value_heads
    end,
  },
  parts = { sliding_attention = { "attention", note_window } },
}
