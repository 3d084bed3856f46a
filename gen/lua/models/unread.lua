-- The keys of a config that its family did not read.
local Section = require "models.section"
local report = require "models.report"
local standard = require "models.standard"
local words = require "host.words"

local unread = {}

local MAX_LISTED = 40

-- Keys that shape no product and no attention: training, sampling, norms, positions and bookkeeping.
local IDLE = {
  "^_", "token_id", "token_index", "drop", "^init", "_eps$", "epsilon$", "rope", "rotary", "position", "_loss",
  "^use_cache$", "^architectures$", "^model_type$", "^auto_map$", "_version$", "dtype$", "^tie_", "^output_",
  "^return_", "^pretraining_tp$", "^quantization_config$", "^compression_config$", "label", "_penalty$",
  "^m[ai][xn]_length$", "^num_beam", "^top_[kp]$", "^temperature$", "^typical_p$", "^num_return_sequences$",
}
local LLAMAS = {
  "vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads", "head_dim",
  "intermediate_size", "hidden_act", "attention_bias", "mlp_bias",
}
-- Each announces a part of the decoder. A family that does not read it would leave that part out.
local TELLTALES = {
  num_local_experts = 1, n_routed_experts = 1, num_experts = 1, moe_num_experts = 1, kv_lora_rank = 0,
  index_topk = 0, cross_attention_layers = 0, add_cross_attention = 0, is_encoder_decoder = 0, block_configs = 0,
  hybrid_override_pattern = 0, linear_attn_config = 0, sparse_attention_config = 0, quantization_bit = 0,
  attn_output_gate = 0, num_kv_shared_layers = 0, use_cla = 0, use_mla = 0, sparse_config = 0, draft_vocab_size = 0,
  blocksparse_block_size = 0, hc_mult = 1,
}

---@param text Section
---@param is_known fun(key: string): boolean
---@return string? keys with commas
local function listed(text, is_known)
  local keys = {}
  for _, key in ipairs(text.keys) do
    local lowered = key:lower()
    local is_idle = is_known(lowered) or Section.is_null(text.values[lowered])
    for _, pattern in ipairs(IDLE) do is_idle = is_idle or lowered:find(pattern) ~= nil end
    if not is_idle then keys[#keys + 1] = key:sub(1, 60) end
  end
  if #keys == 0 then return nil end
  return table.concat(keys, ", ", 1, math.min(#keys, MAX_LISTED))
    .. (#keys > MAX_LISTED and (" and %d more"):format(#keys - MAX_LISTED) or "")
end

---@param text Section
---@return string?
function unread.beyond_llamas(text)
  return listed(text, function(key) return words.among(key, LLAMAS) end)
end

---@param value Json?
---@param idle number the largest number that announces nothing
---@return boolean
local function announces(value, idle)
  if type(value) == "table" then return #(value.items or value.members or {}) > 0 end
  return value == true or type(value) == "string" and value ~= "" or type(value) == "number" and value > idle
end

---A hybrid knows of experts, though no layer of this model may have them.
---@param family Family
---@param spelled string
---@return boolean
local function knows(family, spelled)
  for key in pairs(family.keys) do
    local is_own = not standard.keys[key] or family.defaults[key] ~= nil
    if is_own and words.among(spelled, family.spellings[key] or { key }) then return true end
  end
  return false
end

---@param model Model
---@param names_all boolean
function unread.report(model, names_all)
  local text = model.text
  for _, key in ipairs(words.keys(TELLTALES)) do
    if not text.was_read[key] and announces(text.values[key], TELLTALES[key]) and not knows(model.family, key) then
      report.say("unserved", text:place(key), ("%s describes a part that the family %s lacks; --as names another "
        .. "family"):format(key, model.family.name))
    end
  end
  local keys = names_all and listed(text, function(key) return text.was_read[key] end)
  if keys then report.note("read as %s, which has no use for: %s", model.family.name, keys) end
end

return unread
