-- MiniMax: Text-01 and M1 with lightning attention, M2, and M3 with sparse attention.
local function lightning_attention(c, add)
  add.at("layer_types", "attn_type_list")
  add.unserved "linear attention (lightning)"
  local hidden, heads = c.hidden_size, add.split(c.num_attention_heads, "attention heads", c.head_dim)
  add.projection { "linear attention qkv projection", k = hidden, { "qkv", heads, heads, heads } }
  add.projection { "linear attention output gate", k = hidden, { "$attention.output_gate", heads } }
  add.projection { "linear attention output projection", k = heads, { "$attention.out_proj", hidden } }
end

family "minimax" {
  like = "mixtral",
  also = { "minimax_text_01", "minimax_m1" },
  keys = { attn_type_list = "count" },
  defaults = {
    attn_type_list = function(c) return (c.layer + 1) % 2 end,
    layer_types = function(c) return c.attn_type_list == 0 and "linear_attention" or "full_attention" end,
  },
  -- Its full attention has the window, if there is one.
  rules = {
    layer_types = function(c)
      return c.layer_types == "full_attention" and c.sliding_window > 0 and "sliding_attention" or nil
    end,
  },
  parts = { linear_attention = lightning_attention },
}

family "minimax_m2" {
  like = "mixtral",
  defaults = {
    vocab_size = 200064, hidden_size = 3072, num_hidden_layers = 62, num_attention_heads = 48, head_dim = 128,
    intermediate_size = 1536, num_experts = 256, num_experts_per_tok = 8, scoring_func = "sigmoid", norm_eps = 1e-6,
  },
}

local function block_indexer(c, add)
  add.at("layer_types", "sparse_attention_freq")
  add.unserved("sparse attention over the blocks of keys that an indexer chooses", "the listed attention is dense")
  add.unserved "the sparse attention's indexer"
  add.projection {
    "indexer qk projection", k = c.hidden_size,
    { { "$attention.index_q_proj", "$attention.indexer.q_proj" }, c.index_n_heads * c.index_head_dim },
    { { "$attention.index_k_proj", "$attention.indexer.k_proj" }, c.index_head_dim },
  }
end

family "minimax_m3_vl_text" {
  like = "mixtral",
  wrappers = "minimax_m3_vl",
  keys = { sparse_attention_freq = "count" },
  spellings = {
    intermediate_size = "dense_intermediate_size", moe_intermediate_size = "intermediate_size",
    sparse_attention_freq = "sparse_attention_config.sparse_attention_freq",
    index_n_heads = { "sparse_attention_config.sparse_num_index_heads", "index_n_heads" },
    index_head_dim = { "sparse_attention_config.sparse_index_dim", "index_head_dim" }, rotary_dim = false,
  },
  defaults = {
    vocab_size = 200064, hidden_size = 6144, num_hidden_layers = 60, num_attention_heads = 64,
    num_key_value_heads = 4, head_dim = 128, index_n_heads = 4, index_head_dim = 128, swiglu_limit = 7,
    num_experts = 128, num_experts_per_tok = 4, shared_expert_intermediate_size = 3072,
    intermediate_size = 12288, moe_intermediate_size = 3072,
    layer_types = function(c) return c.sparse_attention_freq > 0 and "indexed_attention" or "full_attention" end,
    head_norm = "offset", scoring_func = "sigmoid", routed_scaling_factor = 2, norm_eps = 1e-6, norm_offset = true,
  },
  rules = { hidden_act = "swigluoai" },
  parts = { indexed_attention = { "attention", block_indexer }, minimax_m3_sparse = { "attention", block_indexer } },
}
