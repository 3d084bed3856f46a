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
---@field groups { name: string, format: Format }[]? of compressed-tensors
---@field cache string? "fp8", or what it is

---@type table<string, fun(q: Section, scheme: Scheme)>
local methods = {}

local USUAL_GROUP = 128
local PRE_QUANT_SCALE = "no call multiplies the inputs by its pre_quant_scale, so that comes before them"

---@param q Section
---@param key string
---@return integer[]?
local function block_of(q, key)
  local value, block = q:raw(key), {}
  if not q:find(key) then return nil end
  if type(value) == "string" and value:find("^%d+x%d+$") then value = { items = { value:match("(%d+)x(%d+)") } } end
  if type(value) ~= "table" or not value.items or #value.items > 4 then q:refuse(key, "two sizes", value or false) end
  for i, item in ipairs((value --[[@as table]]).items) do block[i] = q:checked(key, "integer", item) end
  return block
end

---@param q Section
---@param ... string
---@return integer? size 0 or -1 for a whole row
local function group_size_of(q, ...)
  local group = q:get("integer", ...)
  if group and group < -1 then q:refuse(q:find(...) --[[@as string]], "a size, or -1 for a whole row", group) end
  return group
end

---@param q Section
---@param key string
---@param known string[]
---@return string?
local function choice_of(q, key, known)
  local word = q:get("word", key)
  if word and not words.among(word, known) then
    q:refuse(key, table.concat(known, ", ", 1, #known - 1) .. " or " .. known[#known], q:raw(key) or false)
  end
  return word
end

---@param type string
---@param bits integer
---@param strategy string? unless there are groups; by default the tensor
---@param group integer?
---@return Numbers
local function numbers(type, bits, strategy, group)
  local has_groups = group ~= nil and group > 0
  return {
    type = type, bits = bits, strategy = has_groups and "group" or strategy or "tensor",
    group = has_groups and group or nil,
  }
end

---@param type string
---@return Numbers
local function static(type)
  return { type = type, bits = 8, strategy = "tensor", is_static = true }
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
local BLOCK_INPUTS = numbers("float", 8, nil, 128)
local MXFP4, MXFP8 = numbers("float", 4, nil, 32), numbers("float", 8, nil, 32)

-- ---- fp8, as transformers and vLLM write it

function methods.fp8(q, scheme)
  exempt("boundary", q, scheme)
  local spelled = q:get("name", "fmt") or "e4m3"
  local type, block = spelled:match("e%dm%d") or spelled, block_of(q, "weight_block_size")
  local is_static = choice_of(q, "activation_scheme", { "dynamic", "static" }) == "static"
  local has_e8m0 = (choice_of(q, "scale_fmt", { "ue8m0", "e8m0", "float", "float32", "fp32" }) or ""):find("e8m0")
  if has_e8m0 and block and #block == 2 and block[1] == 1 then
    scheme.linear = formats.of(numbers(type, 8, nil, block[2]), numbers(type, 8, nil, block[2]))
    return
  end
  local weights = numbers(type, 8, block and "block")
  weights.block = block
  scheme.linear = formats.of(weights, is_static and static(type) or numbers(type, 8, "token", block and block[2]))
  if has_e8m0 then formats.noted(scheme.linear, "its ue8m0 scales are f32 in the calls, as loaders convert them") end
end

function methods.mxfp8(q, scheme)
  exempt("boundary", q, scheme)
  scheme.linear = formats.of(MXFP8, MXFP8)
end

function methods.fbgemm_fp8(q, scheme)
  exempt("boundary", q, scheme)
  scheme.linear = formats.of(numbers("float", 8, "channel"), numbers("float", 8, "token"))
  if q:find("activation_scale_ub") then formats.noted(scheme.linear, "no call applies its activation_scale_ub") end
end

-- Loaders convert only the experts.
function methods.mxfp4(q, scheme)
  exempt("boundary", q, scheme)
  scheme.experts = formats.of(MXFP4)
end

-- ---- Integer weights

---@param format Format?
---@param q Section
---@param key string
---@param usual string[]
---@return Format?
local function note_layout(format, q, key, usual)
  local layout = q:get("word", key)
  if not layout or words.among(layout, usual) then return format end
  return formats.noted(format, ("ts_load_weights does not read the layout of its %s %s"):format(
    key, words.quote(layout)))
end

---@param spelled string as AutoRound has it, such as int, mx_fp or nv_fp4
---@param bits integer
---@param strategy string
---@param group integer
---@return Numbers
local function rounded_numbers(spelled, bits, strategy, group)
  local found = numbers(spelled:match("e5m2") or spelled:find("fp") and "float" or "int", bits, strategy, group)
  if spelled:find("fp") then
    found.scale_type = spelled:find("^mx") and "e8m0" or spelled:find("^nv") and "e4m3" or "16-bit"
  end
  return found
end

---@param q Section
---@param outer Section whose settings hold where `q` has none
---@return Format?
local function gptq_format(q, outer)
  local function holder(key) return q:find(key) and q or outer end
  local function get(kind, key) return holder(key):get(kind, key) end
  local group = group_size_of(holder "group_size", "group_size") or USUAL_GROUP
  local spelled = get("name", "data_type") or "int"
  local weights = rounded_numbers(spelled, get("count", "bits") or 4, "channel", group)
  weights.has_zeros = get("switch", "sym") == false
  -- With static groups, GPTQ puts the columns back in their order.
  weights.is_reordered = weights.group and get("switch", "desc_act") and not get("switch", "static_groups")
  local input_bits, inputs = get("count", "act_bits"), nil
  if input_bits then
    local is_static = get("switch", "act_dynamic") == false
    inputs = rounded_numbers(get("name", "act_data_type") or spelled, input_bits, is_static and "tensor" or "token",
      group_size_of(holder "act_group_size", "act_group_size") or group)
    inputs.is_static, inputs.has_zeros = is_static, get("switch", "act_sym") == false
  end
  return note_layout(formats.of(weights, inputs), outer, "checkpoint_format", { "gptq", "gptq_v2" })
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
  local group = group_size_of(q, "group_size", "q_group_size") or USUAL_GROUP
  local weights = numbers("int", q:get("count", "bits", "w_bit") or 4, "channel", group)
  weights.has_zeros = q:get("switch", "zero_point") ~= false
  scheme.linear = note_layout(formats.of(weights), q, "version", { "gemm" })
  scheme.head = q:get("switch", "lm_head") and scheme.linear or nil
end

-- ---- compressed-tensors

local SCALE_DTYPES = { uint8 = "e8m0", float8_e8m0fnu = "e8m0", float8_e4m3fn = "e4m3" }
local ACTIVATION_ORDERS = { "group", "dynamic", "true", "weight", "static", "false" }

---@param q Section
---@return Numbers?
local function compressed_numbers(q)
  if q:is_empty() then return nil end
  local group, strategy = group_size_of(q, "group_size"), q:get("name", "strategy")
  local found = numbers(choice_of(q, "type", { "int", "float" }) or "int", q:get("count", "num_bits") or 8,
    strategy or group == -1 and "channel" or nil, group)
  found.block = block_of(q, "block_structure")
  if found.strategy:find("group$") and not found.group or found.strategy == "block" and not found.block then
    report.mistake(q:place("strategy"), "the strategy %s needs a %s", words.quote(found.strategy),
      found.strategy == "block" and "block_structure" or "group_size")
  end
  local scale_type = (q:get("name", "scale_dtype") or ""):gsub("^torch%.", "")
  found.scale_type = SCALE_DTYPES[scale_type] or scale_type ~= "" and scale_type:sub(1, 40) or nil
  found.has_zeros = q:get("switch", "symmetric") == false
  -- The other orders only steer the calibration, and leave no g_idx.
  found.is_reordered = words.among(choice_of(q, "actorder", ACTIVATION_ORDERS), { "group", "dynamic", "true" })
  return found
end

---@param group Section
---@param q Section the whole config
---@return Format?, boolean has_weights
local function compressed_format(group, q)
  local weights, inputs = compressed_numbers(group:section("weights")), group:section("input_activations")
  if not weights then return nil, false end
  local layout = group:get("name", "format") or q:get("name", "format")
  if layout == "float-quantized" or layout == "naive-quantized" then
    weights.scale_type = weights.scale_type or "16-bit"
  end
  local taken = compressed_numbers(inputs)
  if taken then taken.is_static = (choice_of(inputs, "dynamic", { "true", "false", "local" }) or "false") == "false" end
  local format = formats.of(weights, taken)
  if group:find("output_activations") then formats.noted(format, "no call quantises its output_activations") end
  if group:get("switch", "pre_quant_scale") then formats.noted(format, PRE_QUANT_SCALE) end
  return format, true
end

methods["compressed-tensors"] = function(q, scheme)
  exempt("exact", q, scheme)
  local groups = q:section("config_groups")
  scheme.groups = {}
  for _, name in ipairs(groups.keys) do
    local group = groups:section(name)
    local format, has_weights = compressed_format(group, q)
    local targets = group:find("targets") and group:strings("targets") or { "Linear" }
    if group:is_empty() then
      format, targets = { unserved = "weights of the preset " .. words.quote(name) }, groups:strings(name)
    end
    if format then table.insert(scheme.groups, { name = name, format = format }) end
    -- A group without weights quantises attention or the cache.
    for _, target in ipairs((has_weights or format) and targets or {}) do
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

local QUARK_SCALES = { float8_e8m0fnu = "e8m0", fp8_e4m3 = "e4m3", fp8_e5m3 = "e5m3" }

---@param spec Section
---@return Numbers
local function quark_stage(spec)
  local spelled, strategy = spec:get("name", "dtype"), spec:get("name", "qscheme") or "per_tensor"
  if not spelled then return report.mistake(spec:place(), "%s lacks its dtype", spec.name) end
  local scale_type = spelled == "mx" and "e8m0" or spec:get("name", "scale_format")
  if spelled == "mx" then spelled = spec:get("name", "mx_element_dtype") or "fp4" end
  local int, float = spelled:match("^u?int(%d%d?)$"), spelled:match("^fp(%d%d?)") or spelled:match("^b?float(%d%d)$")
  local found = numbers(int and "int" or spelled:match("^fp8_(e%dm%d)") or float and "float" or spelled,
    math.tointeger(tonumber(int or float or "0")) or 0, QUARK_STRATEGIES[strategy] or strategy,
    strategy ~= "per_channel" and strategy ~= "per_block" and group_size_of(spec, "group_size") or nil)
  found.block = block_of(spec, "block_size")
  found.scale_type = scale_type and (QUARK_SCALES[scale_type] or scale_type:sub(1, 40))
  found.has_zeros = spelled:find("^uint") ~= nil or int and spec:get("switch", "symmetric") == false
  return found
end

---@param q Section
---@param key string
---@return Numbers?, Section? spec, boolean? is_progressive
local function quark_numbers(q, key)
  local value, found, found_in, is_progressive = q:raw(key), nil, nil, false
  for _, stage in ipairs(type(value) == "table" and value.items or { value }) do
    local spec = Section.new(q.file, stage, key, q)
    local own = not spec:is_empty() and quark_stage(spec)
    -- A second stage quantises the scales of the first, or else its values once more.
    if own and found and (spec:get("switch", "is_scale_quant") or found.type == "float" and found.bits == 4) then
      found.scale_type = own.type
    elseif own then
      found, found_in, is_progressive = own, spec, found ~= nil
    end
  end
  return found, found_in, is_progressive
end

---@param q Section
---@return Format?
local function quark_format(q)
  local weights, of_weights, is_progressive = quark_numbers(q, "weight")
  local inputs, of_inputs = quark_numbers(q, "input_tensors")
  if not weights or not of_weights then return nil end
  if is_progressive then return { unserved = "weights that are quantised in two stages" } end
  local axis = of_weights:get("integer", "ch_axis")
  if axis and (weights.strategy == "channel" and axis % 2 == 1 or weights.group and axis % 2 == 0) then
    return { unserved = ("weights with %s scales along ch_axis %d"):format(weights.strategy, axis) }
  end
  if inputs and of_inputs then
    inputs.is_static = not of_inputs:get("switch", "is_dynamic")
    if inputs.strategy == "channel" and not inputs.is_static then inputs.strategy = "token" end
  end
  local format = formats.of(weights, inputs)
  return q:find("bias") and formats.noted(format, "its quantised biases have 16 bits in the calls") or format
end

---@param q Section
local function note_quark_steps(q)
  local algorithms = q:raw("algo_config")
  for _, value in ipairs(type(algorithms) == "table" and algorithms.items or { algorithms }) do
    local step = Section.new(q.file, value, "algo_config", q)
    if step:get("switch", "online_r1_rotation") or step:get("switch", "r3") or step:get("switch", "r4") then
      report.note("the rotations of algo_config are in no listed call")
    elseif step:get("name", "name") == "svdquant" then
      report.say("unserved", step:place(), "the low-rank products of SVDQuant")
    end
  end
  if q:section("global_quant_config"):find("output_tensors") or q:find("softmax_quant_spec") then
    report.note("no call quantises its output_tensors or its softmax")
  end
  if q:section("export"):get("name", "weight_format") == "fake_quantized" then
    report.note("its weights are stored in 16 bits (fake_quantized); assumed that loading quantises them")
  end
end

function methods.quark(q, scheme)
  exempt("glob", q, scheme)
  note_quark_steps(q)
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

local INT4, NVFP4 = numbers("int", 4, nil, USUAL_GROUP), numbers("float", 4, nil, 16)
NVFP4.scale_type = "e4m3"

---@type table<string, Numbers[]> the weights, and the inputs
local ALGORITHMS = {
  fp8 = { numbers("float", 8), static "float" },
  fp8_per_channel_per_token = { numbers("float", 8, "channel"), numbers("float", 8, "token") },
  fp8_pb_wo = { BLOCKS, BLOCK_INPUTS }, -- servers quantise its inputs as they come
  fp8_pb_real = { BLOCKS, BLOCK_INPUTS },
  fp8_block_scales = { BLOCKS, BLOCK_INPUTS },
  w8a8_sq_per_channel = { numbers("int", 8, "channel"), static "int" },
  w8a16_fp8 = { numbers("float", 8) },
  w8a16 = { numbers("int", 8, "channel") },
  w4a16_awq = { INT4 },
  w4a8_awq = { INT4, static "float" },
  nvfp4 = { NVFP4, NVFP4 },
  nvfp4_awq = { NVFP4, NVFP4 },
  w4a16_nvfp4 = { NVFP4 },
  w4a8_nvfp4_fp8 = { NVFP4, static "float" },
  mxfp4 = { MXFP4, MXFP4 },
  w4a16_mxfp4 = { MXFP4 },
  w4a8_mxfp4_fp8 = { MXFP4, static "float" },
  w4a8_mxfp4_mxfp8 = { MXFP4, MXFP8 },
  mxfp8 = { MXFP8, MXFP8 },
}
local LACKING = {
  nvfp4_svd = "NVFP4 weights with the low-rank products of SVDQuant",
  mixed_precision = "weights in MIXED_PRECISION without the quantized_layers that say which has which format",
}

---@param q Section
---@param key string that names the algorithm
---@return Format?
local function modelopt_format(q, key)
  local name = q:get("name", key)
  if not name or name == "no_quant" or name == "none" then return nil end
  local known = ALGORITHMS[name]
  if not known then
    return { unserved = LACKING[name] or ("weights of the %s %s"):format(key, words.quote(name:upper())) }
  end
  local weights = known[1]
  if weights.group then
    local group = group_size_of(q, "group_size") or 0
    weights = numbers(weights.type, weights.bits, "channel", group ~= 0 and group or weights.group)
    weights.has_zeros = q:get("switch", "has_zero_point")
    weights.scale_type = known[1].scale_type or weights.type == "float" and "e8m0" or nil
  end
  local format = formats.of(weights, known[2])
  local is_smoothed = q:get("switch", "pre_quant_scale") or name:find("_awq$") or name:find("_sq_")
  return is_smoothed and formats.noted(format, PRE_QUANT_SCALE) or format
end

function methods.modelopt(q, scheme)
  exempt("within", q, scheme)
  local named = q:section("quantized_layers")
  if named:is_empty() and not q:section("config_groups"):is_empty()
    and words.among(q:get("name", "quant_algo") or "", { "", "mixed_precision" }) then
    return methods["compressed-tensors"](q, scheme)
  end
  if named:is_empty() then scheme.linear = modelopt_format(q, "quant_algo") end
  for _, key in ipairs(named.keys) do
    scheme.named:add(key, "within", modelopt_format(named:section(key), "quant_algo") or false, q, "quantized_layers")
  end
end

-- ---- Experts that differ from the fp8 projections beside them, as in DeepSeek V4

---@param q Section
---@param scheme Scheme
---@param expert_dtype string? as the model's own keys have it
local function read_expert_type(q, scheme, expert_dtype)
  local name = q:get("name", "routed_experts_quant_method", "store_dtype", "expert_dtype") or expert_dtype or ""
  if q:find("moe_quant_algo") then
    scheme.experts = modelopt_format(q, "moe_quant_algo") or false
  elseif name == "fp4" or name == "mxfp4" then
    scheme.experts = formats.of(MXFP4, scheme.linear and scheme.linear.dtype == "mxfp8" and MXFP8 or BLOCK_INPUTS)
  elseif name ~= "" and name ~= "fp8" then
    scheme.experts = { unserved = "experts of the type " .. words.quote(name) }
  end
end

---Reads a config of any method into a new scheme. Nothing that an unknown method quantises is served.
---@param method string
---@param q Section
---@param expert_dtype string?
---@return Scheme
return function(method, q, expert_dtype)
  local scheme = { exempt = Patterns.new(), named = Patterns.new() }
  if methods[method] then
    methods[method](q, scheme)
    if method == "fp8" or method == "mxfp8" then read_expert_type(q, scheme, expert_dtype) end
  else
    exempt("boundary", q, scheme)
    scheme.linear = {
      unserved = method == "" and "weights whose quantisation names no quant_method"
        or "weights of the quant_method " .. words.quote(method),
    }
  end
  return scheme
end
