-- The quantisation configs of the quantisers that people use, each read into a Scheme.
local Patterns = require "models.patterns"
local Section = require "models.section"
local formats = require "models.formats"
local report = require "models.report"
local words = require "host.words"

---Which modules have which format. A format of false is 16 bits.
---@class Scheme
---@field exempt Patterns
---@field named Patterns formats
---@field linear Format? of any other projection
---@field experts Format|false|nil in place of `linear`
---@field head Format?
---@field cache string? "fp8", or what it is

---@type table<string, fun(q: Section, scheme: Scheme)>
local methods = {}

local USUAL_GROUP = 128

---@param q Section
---@param key string
---@return integer[]?
local function block_of(q, key)
  local value, block = q:raw(key), {}
  if not q:find(key) then return nil end
  if type(value) ~= "table" or not value.items or #value.items > 4 then q:refuse(key, "two sizes", value or false) end
  for i, item in ipairs((value --[[@as table]]).items) do block[i] = q:checked(key, "integer", item) end
  return block
end

---@param q Section
---@param ... string
---@return integer?
local function group_of(q, ...)
  local group = q:get("integer", ...)
  return group and group > 0 and group or nil
end

---@return Numbers
local function numbers(type, bits, strategy, group)
  return { type = type, bits = bits, strategy = strategy or group and "group" or "tensor", group = group }
end

---@param dialect Dialect
---@param q Section
---@param scheme Scheme
local function exempt(dialect, q, scheme)
  for _, key in ipairs {
    "modules_to_not_convert", "ignored_layers", "ignore", "exclude", "exclude_modules", "llm_int8_skip_modules",
  } do
    for _, text in ipairs(q:strings(key)) do scheme.exempt:add(text, dialect, true, q, key) end
  end
end

local BLOCKS = { type = "float", bits = 8, strategy = "block", block = { 128, 128 } }

-- ---- fp8, as transformers and vLLM write it

function methods.fp8(q, scheme)
  exempt("boundary", q, scheme)
  local spelled = q:get("name", "fmt") or "e4m3"
  local weights = numbers(spelled:match("e%dm%d") or spelled, 8)
  weights.block = block_of(q, "weight_block_size")
  if weights.block then weights.strategy = "block" end
  scheme.linear = formats.of(weights, numbers(weights.type, 8))
end

function methods.fbgemm_fp8(q, scheme)
  exempt("boundary", q, scheme)
  scheme.linear = formats.of(numbers("float", 8, "channel"), numbers("float", 8, "token"))
end

-- Loaders convert only the experts.
function methods.mxfp4(q, scheme)
  exempt("boundary", q, scheme)
  scheme.experts = formats.of(numbers("float", 4, "group", 32))
end

-- ---- Integer weights

---@param q Section
---@param outer Section whose settings hold where `q` has none
---@return Format?
local function gptq_format(q, outer)
  local function get(kind, key)
    local value = q:get(kind, key)
    if value == nil then return outer:get(kind, key) end
    return value
  end
  local group = get("integer", "group_size") or USUAL_GROUP
  local spelled = get("name", "data_type") or "int"
  local type = spelled:find("fp") and "float" or "int"
  local weights = numbers(type, get("count", "bits") or 4, nil, group > 0 and group or nil)
  weights.has_zeros = get("switch", "sym") == false
  -- With static groups, GPTQ puts the columns back in their order.
  weights.is_reordered = get("switch", "desc_act") and not get("switch", "static_groups")
  local input_bits = get("count", "act_bits")
  return formats.of(weights, input_bits and numbers(weights.type, input_bits, nil, weights.group))
end

function methods.gptq(q, scheme)
  exempt("boundary", q, scheme)
  local format, dynamic = gptq_format(q, q), q:section("dynamic")
  for _, key in ipairs(dynamic.keys) do
    local own = not key:find("^%-:") and gptq_format(dynamic:section(key), q)
    scheme.named:add(key:gsub("^[+-]:", ""), "regex", own or false, q, "dynamic")
  end
  local chosen = q:strings("modules_in_block_to_quantize")
  for _, name in ipairs(chosen) do
    -- As an expression, so that those of `dynamic` come first.
    local expression = ".*\\." .. name:gsub("%p", "\\%0") .. "$"
    scheme.named:add(expression, "regex", format or false, q, "modules_in_block_to_quantize")
  end
  scheme.linear = #chosen == 0 and format or nil
  scheme.head = q:get("switch", "lm_head") and format or nil
end

methods["auto-round"] = function(q, scheme)
  methods.gptq(q, scheme)
  local extra = q:section("extra_config")
  for _, key in ipairs(extra.keys) do
    scheme.named:add(key, "boundary", gptq_format(extra:section(key), q) or false, q, "extra_config")
  end
end

function methods.awq(q, scheme)
  exempt("boundary", q, scheme)
  local group = q:get("integer", "group_size", "q_group_size") or USUAL_GROUP
  local weights = numbers("int", q:get("count", "bits", "w_bit") or 4, nil, group > 0 and group or nil)
  weights.has_zeros = q:get("switch", "zero_point") ~= false
  scheme.linear = formats.of(weights)
  scheme.head = q:get("switch", "lm_head") and scheme.linear or nil
end

-- ---- compressed-tensors

---@param q Section
---@return Numbers?
local function compressed_numbers(q)
  if q:is_empty() then return nil end
  local group, strategy = q:get("integer", "group_size") or 0, q:get("name", "strategy")
  if strategy == "tensor_group" then strategy = "group" end
  local found = numbers(q:get("name", "type") or "int", q:get("count", "num_bits") or 8,
    strategy or group < 0 and "channel" or nil, group > 0 and group or nil)
  found.block = block_of(q, "block_structure")
  found.has_zeros = q:get("switch", "symmetric") == false
  found.is_reordered = words.among(q:get("word", "actorder"), { "group", "dynamic", "true" })
  return found
end

methods["compressed-tensors"] = function(q, scheme)
  exempt("exact", q, scheme)
  local groups = q:section("config_groups")
  for _, name in ipairs(groups.keys) do
    local group = groups:section(name)
    local weights = compressed_numbers(group:section("weights"))
    local format = weights and formats.of(weights, compressed_numbers(group:section("input_activations")))
    local targets = group:find("targets") and group:strings("targets") or { "Linear" }
    if group:is_empty() then
      format, targets = { unserved = "weights of the preset " .. words.quote(name) }, groups:strings(name)
    end
    -- A group without weights quantises attention or the cache.
    for _, target in ipairs((weights or format) and targets or {}) do
      local class = target:find("^%u[%w_]*$") and target:lower() or ""
      if target:lower() == "linear" then
        scheme.linear = scheme.linear or format
      elseif class:find("moe$") or class:find("experts$") then
        scheme.experts = format or false
      elseif class:find("lmhead$") then
        scheme.head = format
      else
        scheme.named:add(target, "exact", format or false, group, "targets")
      end
    end
  end
  if not q:section("sparsity_config"):is_empty() then report.note("its sparse weights are read as dense ones") end
  if not q:section("transform_config"):is_empty() then
    report.note("the rotations of transform_config are in no listed call")
  end
end
methods.sparseml, methods.compressed_tensors = methods["compressed-tensors"], methods["compressed-tensors"]

-- ---- Quark

local QUARK_STRATEGIES = { per_tensor = "tensor", per_channel = "channel", per_group = "group", per_block = "block" }

---@param q Section
---@param key string
---@return Numbers?
local function quark_numbers(q, key)
  local value = q:raw(key)
  local stages = type(value) == "table" and value.items or { value }
  -- Of two stages the narrower one is stored; the other quantises its scales, or came before it.
  local narrowest
  for _, stage in ipairs(stages) do
    local spec = Section.new(q.file, stage, key, q)
    local spelled, strategy = spec:get("name", "dtype") or "", spec:get("name", "qscheme") or "per_tensor"
    local bits = spelled:match("^%a+(%d%d?)") or spelled == "mx" and "4" or "0"
    local found = numbers(spelled:find("int") and "int" or spelled:match("^fp8_(e%dm%d)") or "float",
      math.tointeger(tonumber(bits)), QUARK_STRATEGIES[strategy] or strategy, group_of(spec, "group_size"))
    found.block = block_of(spec, "block_size")
    found.has_zeros = spelled:find("^uint") ~= nil or found.type == "int" and spec:get("switch", "symmetric") == false
    if not spec:is_empty() and not (narrowest and narrowest.bits <= found.bits) then narrowest = found end
  end
  return narrowest
end

---@param q Section
---@return Format?
local function quark_format(q)
  local weights, inputs = quark_numbers(q, "weight"), quark_numbers(q, "input_tensors")
  if inputs and inputs.strategy == "channel" then inputs.strategy = "token" end
  return weights and formats.of(weights, inputs)
end

function methods.quark(q, scheme)
  exempt("glob", q, scheme)
  local by_type, by_name = q:section("layer_type_quant_config"), q:section("layer_quant_config")
  scheme.linear = quark_format(by_type:find("linear") and by_type:section("linear") or q:section("global_quant_config"))
  local cached = q:section("export"):strings("kv_cache_group")
  local cache_specs = q:section("kv_cache_quant_config")
  for _, key in ipairs(by_name.keys) do
    scheme.named:add(key, "glob", quark_format(by_name:section(key)) or false, q, "layer_quant_config")
  end
  if #cached == 0 and cache_specs:is_empty() then return end
  local spec = cache_specs:is_empty() and by_name:section(cached[1]) or cache_specs:section(cache_specs.keys[1])
  local cache = quark_numbers(spec, "output_tensors")
  scheme.cache = cache and cache.type ~= "e4m3" and ("%d-bit %s"):format(cache.bits, cache.type) or "fp8"
end

-- ---- ModelOpt

local ALGORITHMS = {
  fp8 = { numbers("float", 8), numbers("float", 8) },
  fp8_per_channel_per_token = { numbers("float", 8, "channel"), numbers("float", 8, "token") },
  fp8_pb_wo = { BLOCKS, numbers("float", 8, "group", 128) }, -- servers quantise its inputs as they come
  fp8_block_scales = { BLOCKS, numbers("float", 8, "group", 128) },
  w8a8_sq_per_channel = { numbers("int", 8, "channel"), numbers("int", 8) },
  w8a16_fp8 = { numbers("float", 8) },
  w8a16 = { numbers("int", 8, "channel") },
  w4a16_mxfp4 = { numbers("float", 4, "group", 32) },
}

---@param q Section
---@return Format?
local function modelopt_format(q)
  local name = q:get("name", "quant_algo")
  if not name or name == "no_quant" or name == "none" then return nil end
  local known = ALGORITHMS[name]
  if not known then return { unserved = name:sub(1, 40):upper() .. " weights" } end
  return formats.of(known[1], known[2])
end

function methods.modelopt(q, scheme)
  exempt("within", q, scheme)
  local named = q:section("quantized_layers")
  if named:is_empty() and not q:section("config_groups"):is_empty()
    and words.among(q:get("name", "quant_algo") or "", { "", "mixed_precision" }) then
    return methods["compressed-tensors"](q, scheme)
  end
  if named:is_empty() then scheme.linear = modelopt_format(q) end
  for _, key in ipairs(named.keys) do
    scheme.named:add(key, "within", modelopt_format(named:section(key)) or false, q, "quantized_layers")
  end
end

---Reads a config of any method into a new scheme. Nothing that an unknown method quantises is served.
---@param method string
---@param q Section
---@return Scheme
return function(method, q)
  local scheme = { exempt = Patterns.new(), named = Patterns.new() }
  if methods[method] then
    methods[method](q, scheme)
  else
    exempt("boundary", q, scheme)
    scheme.linear = {
      unserved = method == "" and "weights whose quantisation names no quant_method"
        or "weights of the quant_method " .. words.quote(method),
    }
  end
  return scheme
end
