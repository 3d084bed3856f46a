-- Ai2's OLMo.
family "olmo2" {
  defaults = {
    vocab_size = 50304, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    intermediate_size = 11008, norm_eps = 1e-5,
  },
}

-- Its norms have no weights, so `norm` is given ones.
family "olmo" { like = "olmo2", defaults = { norm_kind = "layer", norm_bias = false } }

family "olmo3" {
  defaults = {
    vocab_size = 50304, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    sliding_window = 4096, intermediate_size = 11008, sliding_window_pattern = 4, norm_eps = 1e-5,
  },
}

family "olmoe" {
  defaults = {
    vocab_size = 50304, hidden_size = 2048, num_hidden_layers = 16, num_attention_heads = 16,
    intermediate_size = 2048, num_experts = 64, num_experts_per_tok = 8, has_experts = true, norm_topk_prob = false,
    norm_eps = 1e-5,
  },
}

family "flex_olmo" {
  defaults = {
    vocab_size = 100352, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32,
    intermediate_size = 11008, num_experts = 7, num_experts_per_tok = 5, has_experts = true, norm_topk_prob = false,
  },
}

local function delta_net(c, add)
  add.at "layer_types"
  add.unserved "linear attention (gated DeltaNet)"
  local function values(each) return add.split(c.linear_num_value_heads, "value heads of linear attention", each) end
  local keys = add.split(c.linear_num_key_heads, "key heads of linear attention", c.linear_key_head_dim)
  local hidden, width = c.hidden_size, values(c.linear_value_head_dim)
  add.projection {
    "linear attention qkvz projection", k = hidden,
    { "$mixer.q_proj", keys }, { "$mixer.k_proj", keys }, { "$mixer.v_proj", width }, { "$mixer.g_proj", width },
  }
  add.projection {
    "linear attention ba projection", k = hidden, { "$mixer.b_proj", values(1) }, { "$mixer.a_proj", values(1) },
  }
  add.projection { "linear attention output projection", k = width, { "$mixer.o_proj", hidden } }
end

family "olmo_hybrid" {
  defaults = {
    vocab_size = 100352, hidden_size = 3840, num_hidden_layers = 32, num_attention_heads = 30,
    intermediate_size = 11008,
    linear_num_key_heads = function(c) return c.num_attention_heads end,
    linear_num_value_heads = function(c) return c.num_attention_heads end,
    linear_key_head_dim = function(c) return 3 * c.hidden_size // (4 * c.linear_num_key_heads) end,
    linear_value_head_dim = function(c) return 2 * c.linear_key_head_dim end,
    layer_types = function(c)
      return c.layer % 4 == math.min(c.num_hidden_layers, 4) - 1 and "full_attention" or "linear_attention"
    end,
  },
  parts = { linear_attention = delta_net },
  modules = { mixer = "linear_attn" },
}
