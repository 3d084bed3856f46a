-- Builds a model's layers from its family's parts, and shares them out among the ranks.
local config = require "models.config"
local modules = require "models.modules"
local parts = require "models.parts"
local report = require "models.report"
local words = require "host.words"

local layers = {}

local MAX_LAYERS, HEAD_ROWS_MULTIPLE = 1024, 64
local ACTIVATIONS = {
  silu = "silu", swish = "silu", relu = "relu", gelu = "gelu", gelu_python = "gelu", swigluoai = "swiglu_clamp",
  gelu_pytorch_tanh = "gelu_tanh", gelu_python_tanh = "gelu_tanh", gelu_new = "gelu_tanh", gelu_fast = "gelu_tanh",
  gelu_accurate = "gelu_tanh", gelu_tanh = "gelu_tanh", relu2 = "relu2", situ = "situ",
}

---@class Deployment
---@field tp integer
---@field ep integer
---@field max_tokens integer
---@field context integer
---@field page integer
---@field dtype string?
---@field scale string?
---@field weights string?
---@field kv string?
---@field packed boolean

---@alias Size integer|{ whole: integer, share: integer } the model's, and one rank's

---@class Matrix
---@field names string[] within its layer. The first is the usual one
---@field n integer
---@field k integer
---@field share integer one rank's rows
---@field stacked string[]? the names of a tensor that holds it for all experts
---@field fused string[]? the names of one that holds it with the other matrices of its product
---@field format Format? as it is stored; nil for 16 bits
---@field is_found boolean? among the weights

---@class ModelStep a product, an attention, a layer of experts, or a pass before one
---@field kind "projection"|"attention"|"experts"|"norm"|"rope"|"route"|"unused"
---@field role string
---@field layer integer|false
---@field place Place
---@field matrices Matrix[]
---@field [string] any

---@param size Size
---@return integer whole, integer share
local function measure(size)
  if type(size) == "table" then return size.whole, size.share end
  if math.type(size) ~= "integer" or size < 1 then
    error("a size is a whole number from 1 up, not " .. words.show(size), 0)
  end
  return size, size
end

---@param given table
---@param known string[]
local function check_members(given, known)
  for _, member in ipairs(words.keys(given)) do
    if not words.among(member, known) then
      error(("unknown member %s%s"):format(words.quote(member), words.suggest(member, known)), 0)
    end
  end
end

---Ours for the config's activation, or nil and what it is.
---@param c Config
---@return string?, string?
local function activation(c)
  local ours = ACTIVATIONS[c.hidden_act]
  if ours == "swiglu_clamp" and math.abs(c.swiglu_alpha - 1.702) > 1e-6 then
    return nil, ("clamped SwiGLU with an alpha of %g"):format(c.swiglu_alpha)
  elseif ours == "situ" and (c.activation_situ_beta ~= 4 or c.activation_situ_linear_beta ~= 25) then
    return nil, "SiTU whose activation_situ_beta and activation_situ_linear_beta are not 4 and 25"
  elseif ours and c.limit_after_act and c.swiglu_limit > 0 then
    return nil, "a limit that comes after the activation"
  end
  return ours, ("the %s activation %s"):format(c.gated and "gated" or "ungated", words.quote(c.hidden_act))
end

---@param model Model
---@param c Config
---@param deployed Deployment
---@param steps ModelStep[]
---@return Builder
local function builder(model, c, deployed, steps)
  local place, has_norm = model.text:place(), false
  local function names(module) return modules.names(model.family, module) end
  local function add_step(kind, role, step)
    if type(role) ~= "string" or not role:find("^[ -~]+$") then error("a projection begins with its role", 0) end
    step.kind, step.role, step.layer, step.place, step.matrices = kind, role, c.layer, place, step.matrices or {}
    steps[#steps + 1] = step
  end
  local function share_out(count, what, ranks, option)
    if count % ranks == 0 then return count // ranks end
    return report.mistake(place, "%d %s do not divide among %d ranks (%s)", count, what, ranks, option)
  end

  ---@class Builder
  local add = {}

  ---The keys whose line the following calls name: the first that the config states.
  ---@param ... string
  function add.at(...)
    for _, key in ipairs { ... } do
      place = config.place(model, key, c.layer)
      if place.line ~= model.text:place().line then return end
    end
  end

  ---`count` things of `each` rows, shared out among the ranks.
  ---@return Size
  function add.split(count, what, each)
    return { whole = count * (each or 1), share = share_out(count, what, deployed.tp, "--tp") * (each or 1) }
  end

  ---The same, but where there are more ranks than things, several ranks get each.
  ---@return Size
  function add.replicate(count, what, each)
    if deployed.tp <= count or deployed.tp % count ~= 0 then return add.split(count, what, each) end
    report.note("%s (%d) are fewer than the ranks, so each is replicated on %d ranks",
      what, count, deployed.tp // count)
    return { whole = count * (each or 1), share = each or 1 }
  end

  ---@param given table its role, then each matrix as a module and the sizes that add up to its rows
  function add.projection(given)
    check_members(given, { "k", "bias", "fused", "groups", "plain", "dtype", "activates", "is_head" })
    local k, k_share = measure(given.k)
    local groups, group_share = measure(given.groups or 1)
    local step = {
      k = k, k_share = k_share, batch = group_share, matrices = {}, bias = given.bias,
      plain = given.plain or given.dtype ~= nil, dtype = given.dtype, is_head = given.is_head,
      transposed = c.transposed and not given.is_head,
    }
    for i = 2, #given do
      local matrix = { names = names(given[i][1]), fused = given.fused and names(given.fused), n = 0, share = 0, k = k }
      for j = 2, #given[i] do
        local whole, share = measure(given[i][j])
        matrix.n, matrix.share = matrix.n + whole * groups, matrix.share + share
      end
      step.matrices[i - 1] = matrix
    end
    if given.activates then
      local ours, theirs = activation(c)
      step.gate = c.gated and c.swiglu_limit <= 0 and ours ~= "swiglu_clamp" and ours
      if ours then theirs = ("a gate with a swiglu_limit of %g"):format(c.swiglu_limit) end
      if not ours or c.gated and not step.gate then
        report.note("no product fuses %s, so it runs between the MLP's projections", theirs)
      end
    end
    add_step("projection", given[1], step)
  end

  ---The residual stream's, once for a layer.
  function add.norm()
    if has_norm then return end
    has_norm = true
    add_step("norm", "norm", {
      columns = c.hidden_size, norm = c.norm_kind, epsilon = c.norm_eps, has_offset = c.norm_offset,
      has_bias = c.norm_bias,
    })
  end

  ---@class Heads
  ---@field kv_heads integer
  ---@field dim integer
  ---@field softmax_scale number?
  ---@field window integer?
  ---@field latent integer? the width of the row from which keys and values are expanded
  ---@field rotary integer? what a key has beside that, as a part of `dim`
  ---@field is_cached boolean? by other means than rope

  ---A latent cache is written as a K that is all rotated, and a V that is the latent.
  ---@param given Heads
  local function add_rope(given)
    if not c.has_keys or given.is_cached or given.latent and (given.rotary or 0) == 0 then
      return report.note("rope is not listed for layers that cache no keys, or none that it could rotate")
    end
    local step = {
      heads = add.split(c.num_attention_heads, "attention heads").share, is_adjacent = c.rotates_adjacent,
      kv_heads = given.latent and 1 or add.replicate(given.kv_heads, "KV heads").share, norm = c.head_norm,
      dim = given.latent and given.rotary or given.dim, v_dim = given.latent or c.v_head_dim,
    }
    step.rotary = c.has_rope and (given.latent and given.rotary or c.rotary_dim) or 0
    add_step("rope", step.rotary > 0 and "rope and cache write" or "cache write", step)
  end

  ---@param given Heads
  function add.attention(given)
    check_members(given, { "kv_heads", "dim", "softmax_scale", "window", "latent", "rotary", "is_cached" })
    measure(given.kv_heads)
    measure(given.dim)
    if given.latent then measure(given.latent) end
    if given.rotary and not given.latent then error("`rotary` goes only with `latent`", 0) end
    if given.rotary and given.rotary ~= 0 and measure(given.rotary) > given.dim then
      error("`rotary` is a part of `dim`, and cannot exceed it", 0)
    end
    local heads, kind = c.num_attention_heads, c.layer_types
    if heads % given.kv_heads ~= 0 then
      report.mistake(place, "%d KV heads do not divide %d heads", given.kv_heads, heads)
    end
    if not c.is_causal or c.use_bidirectional_attention == "true" or c.use_bidirectional_attention == "all" then
      return add.unserved("bidirectional attention", "write its calls as problem lines, with mask=none")
    end
    add_rope(given)
    add_step("attention", "attention", {
      heads = add.split(heads, "attention heads").share, kv_heads = add.replicate(given.kv_heads, "KV heads").share,
      dim = given.dim, v_dim = c.v_head_dim, softmax_scale = given.softmax_scale or 0,
      window = given.window or kind == "sliding_attention" and c.sliding_window or 0,
      chunk = kind == "chunked_attention" and c.attention_chunk_size or 0,
      softcap = c.attn_logit_softcapping, has_sinks = c.has_sinks, alibi = c.alibi,
      latent = given.latent, rotary = given.rotary or 0,
    })
  end

  function add.require_experts()
    if c.num_experts < c.num_experts_per_tok then
      report.mistake(place, "a token cannot go to %d of %d experts", c.num_experts_per_tok, c.num_experts)
    end
  end

  ---@param given { hidden: integer }
  function add.experts(given)
    check_members(given, { "hidden" })
    local hidden, width = measure(given.hidden), c.moe_intermediate_size
    local function matrix(name, n, k, fused)
      return { names = names("expert_" .. name), stacked = names("stacked_" .. name), fused = fused, n = n, k = k }
    end
    local fused = c.gated and names "stacked_gate_up" or nil
    local matrices = { matrix("up", width, hidden, fused), matrix("down", hidden, width) }
    if c.gated then table.insert(matrices, 1, matrix("gate", width, hidden, fused)) end
    local ours, theirs = activation(c)
    if not ours then add.unserved("experts with " .. theirs) end
    local groups = c.topk_group > 0 and c.topk_group < c.n_group and c.n_group or 1
    add_step("route", "routing", {
      count = c.num_experts, topk = c.num_experts_per_tok, score = c.scoring_func, has_bias = c.has_choice_bias,
      groups = groups, top_groups = groups > 1 and c.topk_group or 1, by_best = c.ranks_groups_by_best,
      renormalise = c.norm_topk_prob, factor = c.routed_scaling_factor,
    })
    add_step("experts", "experts", {
      matrices = matrices, container = names "experts", hidden = hidden, width = width, count = c.num_experts,
      local_count = share_out(c.num_experts, "experts", deployed.ep, "--ep"),
      width_share = share_out(width, "columns of an expert", math.max(deployed.tp // deployed.ep, 1), "--tp over --ep"),
      topk = c.num_experts_per_tok, act = ours, gated = c.gated, limit = c.swiglu_limit, bias = c.expert_bias,
      weight_on_input = c.weight_on_input,
    })
  end

  ---@param what string
  ---@param advice string?
  function add.unserved(what, advice)
    report.unserved({ what = tostring(what), place = place, advice = advice and tostring(advice) }, c.layer)
  end

  ---Modules that a checkpoint may hold, though the model never runs them.
  ---@param ... string
  function add.unused(...)
    for _, module in ipairs { ... } do add_step("unused", "unused", { plain = true, names = names(module) }) end
  end

  ---@param text string
  function add.note(text) report.note("%s", text) end

  ---@param part string|Part
  function add.part(part)
    if parts[part] then add.norm() end
    return (parts[part] or part)(c, add)
  end

  return add
end

---@param c Config
---@param add Builder
---@param tp integer
local function add_head(c, add, tp)
  add.at "vocab_size"
  local whole, run = c.vocab_size, HEAD_ROWS_MULTIPLE * tp
  local padded = whole % tp == 0 and whole or (whole + run - 1) // run * run
  if padded ~= whole then report.note("assumed that the vocabulary of %d is padded to %d", whole, padded) end
  add.projection {
    "output head", k = c.head_input_size, bias = c.lm_head_bias, is_head = true,
    { "head", { whole = whole, share = padded // tp } },
  }
end

---@param model Model
---@param deployed Deployment
---@param has_head boolean
---@return ModelStep[] steps layer by layer, and then those outside the layers
---@return Config whole
function layers.build(model, deployed, has_head)
  local steps, whole, known = {}, config.of_layer(model, false), model.family.parts
  if whole.num_hidden_layers > MAX_LAYERS then
    report.mistake(config.place(model, "num_hidden_layers", false), "a model may have %d layers, not %d", MAX_LAYERS,
      whole.num_hidden_layers)
  end
  for layer = 0, whole.num_hidden_layers - 1 do
    local c = config.of_layer(model, layer)
    local add = builder(model, c, deployed, steps)
    for _, key in ipairs { "layer_types", "mlp_layer_types" } do
      local listed = c[key] ~= "model" and c[key] ~= "every_layer" and known[c[key]]
      if not listed then
        add.at(key)
        add.unserved(("the layer type %s, which the family %s lacks"):format(words.quote(c[key]), model.family.name),
          "its projections are not listed")
      end
      for _, part in ipairs(listed or {}) do add.part(part) end
    end
    for _, part in ipairs(known.every_layer) do add.part(part) end
  end
  local add = builder(model, whole, deployed, steps)
  for _, part in ipairs(known.model) do add.part(part) end
  if has_head or whole.base_has_head then
    add_head(whole, add, deployed.tp)
  else
    add.unused("head", "score", "classifier", "qa_outputs")
    report.note("its class has no head for the vocabulary, and one that gives scores is not listed")
  end
  return steps, whole
end

return layers
