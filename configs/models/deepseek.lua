-- DeepSeek, from its first model with experts to V4, and others' models that are built like V3.
family "deepseek" {
  defaults = { has_experts = true, norm_topk_prob = false },
}

family "deepseek_v2" {
  keys = { use_mla = "switch", rotates_adjacent = "switch", topk_method = "name" },
  spellings = { rotates_adjacent = "rope_interleave" },
  defaults = {
    vocab_size = 102400, hidden_size = 4096, num_hidden_layers = 32, num_attention_heads = 32, v_head_dim = 128,
    q_lora_rank = 1536, kv_lora_rank = 512, qk_nope_head_dim = 128, qk_rope_head_dim = 64,
    intermediate_size = 11008, num_experts = 64, moe_intermediate_size = 1407, n_shared_experts = 2,
    has_experts = true, use_mla = true, rotates_adjacent = true, topk_method = "greedy",
    ranks_groups_by_best = function(c) return c.topk_method == "group_limited_greedy" end,
  },
  -- DeepSeek-VL2 and -OCR switch to plain attention.
  rules = {
    kv_lora_rank = function(c) return c.kv_lora_rank > 0 and not c.use_mla and 0 or nil end,
    v_head_dim = function(c) return (not c.use_mla or c.kv_lora_rank == 0) and c.head_dim or nil end,
    n_group = function(c) return c.topk_method == "greedy" and 1 or nil end,
    norm_topk_prob = function(c) if c.topk_method:find "greedy" then return false end end,
  },
  parts = { full_attention = "latent_attention" },
}

family "deepseek_v3" {
  like = "deepseek_v2",
  also = "kimi_k2",
  wrappers = { "kimi_k25", "kimi_vl" },
  defaults = {
    vocab_size = 129280, hidden_size = 7168, num_hidden_layers = 61, num_attention_heads = 128,
    intermediate_size = 18432, num_experts = 256, num_experts_per_tok = 8, moe_intermediate_size = 2048,
    n_shared_experts = 1, first_k_dense_replace = 3, scoring_func = "sigmoid", topk_method = "noaux_tc",
    n_group = 8, topk_group = 4, routed_scaling_factor = 2.5,
  },
}

family "deepseek_v32" {
  like = "deepseek_v3",
  keys = { index_topk_pattern = "name", index_topk_freq = "count", index_skip_topk_offset = "count" },
  defaults = {
    index_n_heads = 64, index_head_dim = 128, index_topk = 2048,
    layer_types = "indexed_attention", index_skip_topk_offset = 2,
    indexer_types = function(c)
      local pattern = c.index_topk_pattern
      if pattern == "full" or pattern == "shared" then return pattern end
      if pattern ~= "" then return pattern:sub(c.layer + 1, c.layer + 1) == "s" and "shared" or "full" end
      local place = math.max(c.layer - c.index_skip_topk_offset + 1, 0)
      return place % math.max(c.index_topk_freq, 1) == 0 and "full" or "shared"
    end,
  },
  rules = {
    mlp_bias = false,
    layer_types = function(c)
      local is_alias = c.layer_types == "deepseek_sparse_attention" or c.layer_types == "full_attention"
      return is_alias and "indexed_attention" or nil
    end,
  },
  parts = { indexed_attention = { "latent_attention", "indexer" } },
}

family "sarvam_mla" {
  like = "deepseek_v2",
  defaults = {
    vocab_size = 262144, num_attention_heads = 64, q_lora_rank = false, intermediate_size = 16384,
    num_experts = 128, num_experts_per_tok = 8, moe_intermediate_size = 2048, n_shared_experts = 1,
    first_k_dense_replace = 1, scoring_func = "sigmoid", topk_method = "noaux_tc", routed_scaling_factor = 2.5,
  },
}

family "youtu" {
  keys = { rotates_adjacent = "switch" },
  spellings = { rotates_adjacent = "rope_interleave" },
  defaults = {
    vocab_size = 128256, hidden_size = 2048, num_hidden_layers = 32, num_attention_heads = 16, v_head_dim = 128,
    q_lora_rank = 1536, kv_lora_rank = 512, qk_nope_head_dim = 128, qk_rope_head_dim = 64,
    intermediate_size = 6144, rotates_adjacent = true,
  },
  parts = { full_attention = "latent_attention" },
}

family "minicpm3" {
  defaults = {
    vocab_size = 73448, hidden_size = 2560, num_hidden_layers = 62, num_attention_heads = 40, q_lora_rank = 768,
    kv_lora_rank = 256, qk_nope_head_dim = 64, qk_rope_head_dim = 32, intermediate_size = 6400, norm_eps = 1e-5,
  },
  parts = { full_attention = "latent_attention" },
}

-- ---- V4

---DeepSeek's name for a module of the attention, and that of transformers.
local function in_attention(theirs, transformers)
  return { "attn." .. theirs, "self_attn." .. transformers }
end

-- All heads share one vector, which is both key and value. The output goes through groups of low rank.
local function shared_key_attention(c, add)
  add.at "num_attention_heads"
  local hidden, heads, dim = c.hidden_size, c.num_attention_heads, c.head_dim
  add.projection {
    "q and kv down projection", k = hidden,
    { in_attention("wq_a", "q_a_proj"), c.q_lora_rank }, { in_attention("wkv", "kv_proj"), dim },
  }
  add.projection {
    "q up projection", k = c.q_lora_rank,
    { in_attention("wq_b", "q_b_proj"), add.split(heads, "attention heads", dim) },
  }
  if c.layer_types == "sliding_attention" then add.attention { kv_heads = 1, dim = dim, is_cached = true } end
  add.projection {
    "grouped output projection", k = heads * dim // c.o_groups, groups = add.split(c.o_groups, "output groups"),
    { in_attention("wo_a", "o_a_proj"), c.o_lora_rank },
  }
  add.projection {
    "output projection", k = add.split(c.o_groups, "output groups", c.o_lora_rank),
    { in_attention("wo_b", "o_b_proj"), hidden },
  }
end

local function add_compressor(c, add, role, width, theirs, transformers)
  add.projection {
    role, k = c.hidden_size, plain = true,
    { in_attention(theirs .. ".wkv", transformers .. ".kv_proj"), width },
    { in_attention(theirs .. ".wgate", transformers .. ".gate_proj"), width },
  }
end

local function heavy_compression(c, add)
  add.at("layer_types", "compress_ratios")
  add.unserved "attention over a window and heavily compressed keys"
  add_compressor(c, add, "compressor", c.head_dim, "compressor", "compressor")
end

local function sparse_compression(c, add)
  add.at("layer_types", "compress_ratios")
  add.unserved(("sparse attention over a window and the %d compressed keys that an indexer chooses"):format(
    c.index_topk))
  add.unserved "the sparse attention's indexer"
  add_compressor(c, add, "compressor", 2 * c.head_dim, "compressor", "compressor")
  add_compressor(c, add, "indexer compressor", 2 * c.index_head_dim, "indexer.compressor", "compressor.indexer")
  add.projection {
    "indexer q projection", k = c.q_lora_rank,
    { in_attention("indexer.wq_b", "compressor.indexer.q_b_proj"), c.index_n_heads * c.index_head_dim },
  }
  add.projection {
    "indexer head weights", k = c.hidden_size, plain = true,
    { in_attention("indexer.weights_proj", "compressor.indexer.scorer.weights_proj"), c.index_n_heads },
  }
end

local function join_streams(c, add)
  add.projection {
    "hyper-connection head", k = c.hc_mult * c.hidden_size, dtype = "f32",
    { { "hc_head_fn", "hc_head.hc_fn" }, c.hc_mult },
  }
end

local BY_RATIO = { [0] = "sliding_attention", [4] = "compressed_sparse_attention" }

family "deepseek_v4" {
  keys = { compress_ratios = "count", o_groups = "size", o_lora_rank = "size" },
  spellings = { moe_intermediate_size = { "moe_intermediate_size", "intermediate_size" } },
  defaults = {
    vocab_size = 129280, hidden_size = 4096, num_hidden_layers = 43, num_attention_heads = 64,
    num_key_value_heads = 1, head_dim = 512, sliding_window = 128, q_lora_rank = 1024, index_n_heads = 64,
    index_head_dim = 128, index_topk = 512, hc_mult = 4, swiglu_limit = 10, num_experts = 256,
    num_experts_per_tok = 6, moe_intermediate_size = 2048, n_shared_experts = 1,
    o_groups = 8, o_lora_rank = 1024, has_sinks = true, mlp_layer_types = "moe",
    compress_ratios = function(c) return c.layer > 2 and c.layer % 2 == 1 and 4 or 128 end,
    layer_types = function(c) return BY_RATIO[c.compress_ratios] or "heavily_compressed_attention" end,
    scoring_func = "sqrtsoftplus",
  },
  rules = { shared_expert_intermediate_size = function(c) return c.moe_intermediate_size end },
  parts = {
    full_attention = { shared_key_attention, heavy_compression },
    sliding_attention = shared_key_attention,
    heavily_compressed_attention = { shared_key_attention, heavy_compression },
    compressed_sparse_attention = { shared_key_attention, sparse_compression },
    moe = "experts", hash_moe = "experts", every_layer = "hyper_connections", model = join_streams,
  },
  modules = {
    head = { "head", "lm_head" }, embedding = { "embed", "embed_tokens" }, moe = { "ffn", "mlp" },
    expert_gate = { "$experts.#.w1", "$experts.#.gate_proj" }, shared_gate = { "$shared.w1", "$shared.gate_proj" },
    expert_up = { "$experts.#.w3", "$experts.#.up_proj" }, shared_up = { "$shared.w3", "$shared.up_proj" },
    expert_down = { "$experts.#.w2", "$experts.#.down_proj" }, shared_down = { "$shared.w2", "$shared.down_proj" },
  },
}
