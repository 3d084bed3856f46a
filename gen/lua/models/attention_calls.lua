-- The calls that a server makes for one layer's attention.
local report = require "models.report"

local MOST_DIM, MOST_V_DIM = 576, 512
local MIXED_DECODES = 15 -- beside a chunk of a prompt
local MOST_QUERIES, SPECULATING_SEQUENCES = 8, 32

---@param step ModelStep
---@param dtype string
---@param heads { kv_heads: integer, dim: integer, v_dim: integer, softmax_scale: number }
---@return string
local function line_of(step, dtype, heads)
  return ("attention heads=%d kv_heads=%d dim=%d v_dim=%d dtype=%s mask=causal"):format(
    step.heads, heads.kv_heads, heads.dim, heads.v_dim, dtype)
    .. (step.window > 0 and " window=" .. step.window or "") .. (step.alibi and " bias=alibi" or "")
    .. (step.softcap ~= 0 and (" softcap=%.9g"):format(step.softcap) or "") .. (step.has_sinks and " sink=1" or "")
    .. (heads.softmax_scale ~= 0 and (" softmax_scale=%.9g"):format(heads.softmax_scale) or "")
end

---@param rank Rank
---@return string
local function cache_type(rank) return rank.deployed.kv or rank.stored.cache or "dtype" end

---@param rank Rank
---@param line string
---@return Lines
local function paged(rank, line)
  local plain = line .. " page=" .. rank.deployed.page
  if cache_type(rank) == "dtype" then return { pattern = plain } end
  return {
    pattern = plain .. " kv=fp8", fallback = plain,
    fallback_note = "has no 8-bit floats, so there the model's cache has 16 bits",
  }
end

---@param rank Rank
---@param step ModelStep
---@param role string
---@param line string
---@param context integer
local function emit_decodes(rank, step, role, line, context)
  rank.emit(step, role .. " decode", paged(rank, line .. " batch=$ q_len=1 kv_len=" .. context))
  rank.emit(step, role .. " decode of one sequence", paged(rank, line .. " q_len=1 kv_len=$"), context)
end

---The cache holds latents. Each head's part of their up projection goes to its query and its result instead.
---@param rank Rank
---@param step ModelStep
---@param role string
---@param context integer
local function emit_absorbed(rank, step, role, context)
  local dim, max_tokens = step.latent + step.rotary, rank.deployed.max_tokens
  if dim > MOST_DIM or step.latent > MOST_V_DIM then
    return report.note("absorbed decoding is not listed: heads of %d with %d are too large", dim, step.latent)
  end
  local function emit_product(what, n, k)
    rank.emit(step, "absorbed " .. what, {
      pattern = ("gemm m=$ n=%d k=%d batch=%d dtype=%s"):format(n, k, step.heads, rank.plain),
    })
  end
  local scale = step.softmax_scale ~= 0 and step.softmax_scale or step.dim ^ -0.5
  local line = line_of(step, rank.plain, { kv_heads = 1, dim = dim, v_dim = step.latent, softmax_scale = scale })
    .. " latent=1"
  if step.dim > step.rotary then emit_product("key projection", step.latent, step.dim - step.rotary) end
  emit_decodes(rank, step, role, line, context)
  local queries = math.min(MOST_QUERIES, max_tokens, context)
  if queries > 1 then
    local keys = (" batch=%d q_len=$ kv_len=%d"):format(math.min(SPECULATING_SEQUENCES, max_tokens // queries), context)
    rank.emit(step, role .. " decode of drafted tokens", paged(rank, line .. keys), queries)
  end
  emit_product("value projection", step.v_dim, step.latent)
end

---@param rank Rank
---@param step ModelStep
return function(rank, step)
  local max_tokens, context = rank.deployed.max_tokens, rank.deployed.context
  local role = step.window > 0 and "sliding attention" or "attention"
  if step.chunk > 0 and step.chunk < context then
    role, context = "chunked attention", step.chunk
    report.note("in the layers with attention_chunk_size, each chunk of %d keys is a sequence of its own", context)
  end
  local line, prompt = line_of(step, rank.plain, step), math.min(max_tokens, context)
  rank.emit(step, role .. " prefill", { pattern = line .. " q_len=$ kv_len=$" }, prompt)

  if cache_type(rank) ~= "dtype" and cache_type(rank) ~= "fp8" then
    return report.unserved({
      what = ("attention from a cache in %s"):format(cache_type(rank)), place = rank.stored.place,
      advice = "--kv gives another type",
    }, step.layer)
  end
  rank.emit(step, role .. " prefill from the cache", paged(rank, line .. " q_len=$ kv_len=" .. context), prompt)
  emit_decodes(rank, step, role, line, context)
  local decodes = math.min(MIXED_DECODES, max_tokens // 2)
  if decodes > 0 then
    local keys = (" q_len=%s$ kv_len=%d max_kv_len=%d"):format(("1,"):rep(decodes), context, context)
    rank.emit(step, role .. " mixed batch", paged(rank, line .. keys), math.min(max_tokens - decodes, context))
  end
  if step.latent then emit_absorbed(rank, step, (role:gsub("attention", "absorbed")), context) end
end
