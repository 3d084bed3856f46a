-- Llama, and the models that differ from it only in their names and defaults.
family "llama" {
  also = { "xverse", "aquila", "minicpm" },
  wrappers = { "llava", "llava_next", "llava_next_video", "video_llava", "vipllava", "idefics3", "smolvlm" },
  defaults = {
    vocab_size = 32000, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    intermediate_size = 11008,
  },
}

family "llama4_text" {
  wrappers = "llama4",
  keys = {
    moe_layers = "indices", no_rope_layers = "count", no_rope_layer_interval = "size",
    use_qk_norm = "switch",
  },
  spellings = { intermediate_size = "intermediate_size_mlp", moe_intermediate_size = "intermediate_size" },
  defaults = {
    vocab_size = 202048, hidden_size = 5120, num_hidden_layers = 48, num_attention_heads = 40,
    num_key_value_heads = 8, head_dim = 128, attention_chunk_size = 8192, num_experts = 16,
    num_experts_per_tok = 1,
    intermediate_size = 16384, moe_intermediate_size = 8192, no_rope_layer_interval = 4,
    has_experts = true, weight_on_input = true,
    shared_expert_intermediate_size = function(c) return c.moe_intermediate_size end,
    no_rope_layers = function(c) return (c.layer + 1) % c.no_rope_layer_interval end,
    -- Despite its name, no_rope_layers has a 1 where a layer has rotary positions.
    layer_types = function(c)
      return c.no_rope_layers > 0 and c.attention_chunk_size > 0 and "chunked_attention" or "full_attention"
    end,
    rotates_adjacent = true,
    has_rope = function(c) return c.no_rope_layers > 0 end,
    use_qk_norm = true, scoring_func = "sigmoid", has_choice_bias = false, norm_topk_prob = false,
    head_norm = function(c) return c.use_qk_norm and c.has_rope and "plain" or "" end,
    norm_eps = 1e-5,
  },
  rules = {
    mlp_layer_types = function(c)
      if c.moe_layers then return c.moe_layers[c.layer] and c.num_experts > 0 and "sparse" or "dense" end
    end,
  },
  modules = { mlp = "feed_forward", moe = "feed_forward", shared = "$moe.shared_expert", router = "$moe.router" },
}

-- Keys and values come from the image's tokens.
local function cross_attention(c, add)
  add.at "cross_attention_layers"
  add.unserved "cross-attention"
  local heads = add.split(c.num_attention_heads, "attention heads", c.head_dim)
  local kv_heads = add.replicate(c.num_key_value_heads, "KV heads", c.head_dim)
  add.projection { "cross-attention q projection", k = c.hidden_size, { "cross_attn.q_proj", heads } }
  add.projection {
    "cross-attention kv projection", k = c.hidden_size,
    { "cross_attn.k_proj", kv_heads }, { "cross_attn.v_proj", kv_heads },
  }
  add.projection { "cross-attention output projection", k = heads, { "cross_attn.o_proj", c.hidden_size } }
end

family "mllama_text_model" {
  wrappers = "mllama",
  keys = { cross_attention_layers = "indices" },
  defaults = {
    vocab_size = 128256, hidden_size = 4096, num_hidden_layers = 40, num_attention_heads = 32,
    num_key_value_heads = 8, intermediate_size = 14336,
    cross_attention_layers = function() return { 3, 8, 13, 18, 23, 28, 33, 38 } end,
    embedding_rows = function(c) return c.vocab_size + 8 end,
    layer_types = function(c) return c.cross_attention_layers[c.layer] and "cross_attention" or "full_attention" end,
    norm_eps = 1e-5,
  },
  parts = { cross_attention = cross_attention },
}

family "cwm" {
  defaults = {
    vocab_size = 128256, hidden_size = 6144, num_hidden_layers = 64, num_attention_heads = 48,
    num_key_value_heads = 8, head_dim = 128, sliding_window = 8192, intermediate_size = 21504,
    layer_types = function(c) return c.layer % 4 == 0 and "full_attention" or "sliding_attention" end,
    norm_eps = 1e-5,
  },
}

family "smollm3" {
  keys = { no_rope_layers = "count", no_rope_layer_interval = "size" },
  defaults = {
    vocab_size = 128256, hidden_size = 2048, num_hidden_layers = 36, num_attention_heads = 16,
    num_key_value_heads = 4, use_sliding_window = false, intermediate_size = 11008,
    no_rope_layer_interval = 4,
    no_rope_layers = function(c) return (c.layer + 1) % c.no_rope_layer_interval end,
    layer_types = function(c)
      return c.sliding_window > 0 and c.no_rope_layers == 0 and "sliding_attention" or "full_attention"
    end,
    has_rope = function(c) return c.no_rope_layers > 0 end,
  },
}

family "helium" {
  defaults = {
    vocab_size = 48000, hidden_size = 2560, num_hidden_layers = 24, num_attention_heads = 20,
    num_key_value_heads = 20, head_dim = 128, intermediate_size = 7040, rotates_adjacent = true, norm_eps = 1e-8,
  },
  rules = { attention_out_bias = false },
}

family "hyperclovax" {
  defaults = {
    vocab_size = 32000, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    intermediate_size = 11008,
  },
}

family "seed_oss" {
  defaults = {
    vocab_size = 155136, hidden_size = 4096, num_hidden_layers = 64, num_attention_heads = 80,
    num_key_value_heads = 8, head_dim = 128, attention_bias = true, intermediate_size = 27648,
    attention_out_bias = false,
  },
}

family "stablelm" {
  defaults = {
    vocab_size = 50304, hidden_size = 2560, num_hidden_layers = 32, num_attention_heads = 32,
    num_key_value_heads = 32, intermediate_size = 6912, partial_rotary_factor = 0.25,
    norm_eps = 1e-5, norm_kind = "layer",
  },
}
