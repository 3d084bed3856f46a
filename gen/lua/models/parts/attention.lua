-- Attention with its projections. Heads are split among the ranks as in Megatron-LM: the first
-- projection by its rows, and the last along K.
---@type table<string, Part>
local parts = {}

local HEADS, KV_HEADS = "attention heads", "KV heads"

---@param c Config
---@param add Builder
local function add_output(c, add)
  add.projection {
    "output projection", k = add.split(c.num_attention_heads, HEADS, c.v_head_dim), bias = c.attention_out_bias,
    { "o", c.hidden_size },
  }
end

function parts.attention(c, add)
  add.at "num_attention_heads"
  local heads, kv_heads, dim = c.num_attention_heads, c.num_key_value_heads, c.head_dim
  local inputs = {
    c.has_keys and "qkv projection" or "q projection", k = c.hidden_size, bias = c.qkv_bias, fused = "qkv",
    { "q", add.split(heads, HEADS, c.has_output_gate and 2 * dim or dim) },
  }
  if c.has_keys then
    table.insert(inputs, { "k", add.replicate(kv_heads, KV_HEADS, dim) })
    if c.has_values then table.insert(inputs, { "v", add.replicate(kv_heads, KV_HEADS, c.v_head_dim) }) end
  else
    add.unused("k", "v")
  end
  add.projection(inputs)
  add.attention { kv_heads = kv_heads, dim = dim, softmax_scale = c.softmax_scale }
  add_output(c, add)
end

---YaRN sharpens DeepSeek's softmax.
---@param c Config
---@param dim integer
---@return number
local function latent_softmax_scale(c, dim)
  if c.rope_factor <= 1 or c.mscale_all_dim == 0 then return 0 end
  return (0.1 * c.mscale_all_dim * math.log(c.rope_factor) + 1) ^ 2 / math.sqrt(dim)
end

-- The projections down to the latents are not split.
function parts.latent_attention(c, add)
  if c.kv_lora_rank == 0 then return parts.attention(c, add) end
  add.at "num_attention_heads"
  local heads, dim = c.num_attention_heads, c.qk_nope_head_dim + c.qk_rope_head_dim
  local kv_down = { "$attention.kv_a_proj_with_mqa", c.kv_lora_rank + c.qk_rope_head_dim }
  if c.q_lora_rank > 0 then
    add.projection {
      "q and kv down projection", k = c.hidden_size, bias = c.qkv_bias, fused = "$attention.fused_qkv_a_proj",
      { "$attention.q_a_proj", c.q_lora_rank }, kv_down,
    }
    add.projection { "q up projection", k = c.q_lora_rank, { "$attention.q_b_proj", add.split(heads, HEADS, dim) } }
  else
    add.projection { "kv down projection", k = c.hidden_size, bias = c.qkv_bias, kv_down }
    add.projection { "q projection", k = c.hidden_size, { "q", add.split(heads, HEADS, dim) } }
  end
  add.projection {
    "kv up projection", k = c.kv_lora_rank,
    { "$attention.kv_b_proj", add.split(heads, HEADS, c.qk_nope_head_dim + c.v_head_dim) },
  }
  add.attention {
    kv_heads = heads, dim = dim, softmax_scale = latent_softmax_scale(c, dim),
    latent = c.kv_lora_rank, rotary = c.qk_rope_head_dim,
  }
  add_output(c, add)
end

-- DeepSeek's lightning indexer, which every rank runs whole. A layer may share an earlier one's choice.
function parts.indexer(c, add)
  add.at "index_topk"
  add.unserved(("sparse attention over the %d keys that an indexer chooses"):format(c.index_topk),
    "the listed attention is dense, which is the same up to that many keys")
  if c.indexer_types == "shared" then return end
  add.unserved "the sparse attention's indexer"
  add.projection {
    "indexer q projection", k = c.q_lora_rank > 0 and c.q_lora_rank or c.hidden_size,
    { "$attention.indexer.wq_b", c.index_n_heads * c.index_head_dim },
  }
  add.projection { "indexer k projection", k = c.hidden_size, { "$attention.indexer.wk", c.index_head_dim } }
  add.projection {
    "indexer head weights", k = c.hidden_size, plain = true, { "$attention.indexer.weights_proj", c.index_n_heads },
  }
end

return parts
