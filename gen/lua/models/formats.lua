-- Number formats: from what a quantiser did to the keys of a problem line, and the options that
-- replace them.
local report = require "models.report"

local formats = {}

local SCALE_BLOCK, MX_GROUP, NV_GROUP = 128, 32, 16
formats.ONE_GROUP_A_ROW = 1 << 30

---How weights or inputs are quantised.
---@class Numbers
---@field type "int"|"e4m3"|"e5m2"|"float"|string
---@field bits integer
---@field strategy "tensor"|"channel"|"token"|"group"|"block"|string
---@field group integer?
---@field block integer[]?
---@field has_zeros boolean?
---@field is_reordered boolean?

---As the problem keys of these names.
---@class Format
---@field dtype string? of 8 bits
---@field scale string?
---@field weights string?
---@field group integer?
---@field unserved string? what it is, if no operator has it
---@field place Place?

local EIGHT_BITS = { int = "i8", float = "fp8", e4m3 = "fp8", e5m2 = "e5m2" }

---@param numbers Numbers
---@return string
local function describe(numbers)
  if numbers.type == "int" then return "int" .. numbers.bits end
  if numbers.bits == 4 and numbers.group == NV_GROUP then return "NVFP4" end
  return (numbers.group == MX_GROUP and "MXFP" or "fp") .. numbers.bits
end

---@param weights Numbers
---@param inputs Numbers?
---@return string? scale, string? unserved
local function scale_of(weights, inputs)
  if weights.strategy == "block" then
    local block = weights.block or {}
    if block[1] == SCALE_BLOCK and block[2] == SCALE_BLOCK and #block == 2 then return "block" end
    return nil, ("scales for blocks of %s, not 128 by 128"):format(table.concat(block, " by "))
  elseif weights.strategy ~= "tensor" and weights.strategy ~= "channel" then
    return nil, weights.group and ("a scale for every %d"):format(weights.group) or "scales by " .. weights.strategy
  elseif inputs and inputs.strategy == "group" then
    return nil, "inputs that are scaled in groups"
  end
  return (weights.strategy == "channel" or inputs and inputs.strategy == "token") and "row" or "tensor"
end

---@param weights Numbers
---@return Format
local function four_bits(weights)
  local name, group = describe(weights), weights.group or formats.ONE_GROUP_A_ROW
  if name == "MXFP4" then return { weights = "mxfp4" } end
  if name ~= "int4" then return { unserved = name .. " weights" } end
  local extras = { weights.has_zeros and "zero points" or nil }
  if weights.is_reordered and weights.group then extras[#extras + 1] = "activation order (desc_act, g_idx)" end
  if #extras > 0 then return { unserved = "int4 weights with " .. table.concat(extras, " and ") } end
  return { weights = "int4", group = group }
end

---@param weights Numbers
---@param inputs Numbers?
---@return Format? format nil for 16 bits
function formats.of(weights, inputs)
  if inputs and inputs.bits >= 16 then inputs = nil end
  if weights.bits >= 16 and not inputs then return nil end
  if weights.bits == 4 and not inputs then return four_bits(weights) end
  local scale, odd_scales = scale_of(weights, inputs)
  -- A format that is not served keeps its kind of scale, for --dtype.
  local format = { scale = weights.bits == 8 and scale or nil }
  local name, dtype = describe(weights), EIGHT_BITS[weights.type]
  if not inputs then
    format.unserved = name .. " weights under 16-bit inputs"
  elseif weights.bits ~= 8 or inputs.bits ~= 8 or not dtype or dtype ~= EIGHT_BITS[inputs.type] then
    format.unserved = ("%s weights with %s inputs"):format(name, describe(inputs))
  elseif weights.has_zeros or inputs.has_zeros then
    format.unserved = name .. " with zero points"
  elseif odd_scales then
    format.unserved = name .. " with " .. odd_scales
  else
    format.dtype = dtype
  end
  return format
end

local IS_EIGHT_BITS = {}
for _, name in ipairs(require("hardware.types").inputs_within(8)) do IS_EIGHT_BITS[name] = true end
local SIXTEEN_BITS = { bfloat16 = "bf16", bf16 = "bf16", float16 = "f16", fp16 = "f16", f16 = "f16", half = "f16" }

---The type of all that is not quantised.
---@param model Model
---@param deployed Deployment
---@param is_quantised boolean
---@return string type, boolean is_asked
function formats.plain_type(model, deployed, is_quantised)
  if deployed.dtype and not IS_EIGHT_BITS[deployed.dtype] then return deployed.dtype, true end
  local given = model.text:get("name", "dtype", "torch_dtype") or model.top:get("name", "dtype", "torch_dtype")
  local ours = given and SIXTEEN_BITS[given:gsub("^torch%.", "")]
  if given and (given:find("float8") or given:find("int")) and not is_quantised and not deployed.dtype then
    report.unserved({
      what = ("weights in %s, whose scales no quantisation describes"):format(given:sub(1, 40)),
      place = model.top:place(model.top:find("dtype", "torch_dtype")), advice = "--dtype and --scale give them",
    }, false)
  elseif given and not ours then
    report.note("assumed bf16 in place of %s, which attention lacks; --dtype gives another", given:sub(1, 40))
  elseif not given then
    report.note("assumed bf16: there is no torch_dtype; --dtype gives another")
  end
  return ours or "bf16", false
end

---What the options make of a stored format.
---@param stored Format
---@param deployed Deployment
---@return Format
function formats.deployed(stored, deployed)
  if not deployed.dtype and not deployed.weights and stored.unserved then return stored end
  local format = { dtype = stored.dtype, scale = stored.scale, weights = stored.weights, group = stored.group }
  local wants_four_bits = deployed.weights and deployed.weights ~= "dtype"
  if stored.unserved then report.note("its %s are replaced, as the options ask", stored.unserved) end
  if IS_EIGHT_BITS[deployed.dtype] then
    if wants_four_bits then report.mistake({}, "4-bit weights need --dtype bf16 or f16") end
    if not format.scale and not deployed.scale then report.note("assumed scale=row; --scale gives another") end
    format = { dtype = deployed.dtype, scale = format.scale or "row" }
  elseif stored.unserved then
    format = {}
  elseif (deployed.dtype or wants_four_bits) and format.dtype then
    report.note("its %s weights are replaced, as the options ask", format.dtype)
    format = {}
  end
  if deployed.weights and deployed.weights ~= format.weights then
    format.weights, format.group = wants_four_bits and deployed.weights or nil, nil
  end
  format.scale = format.scale and (deployed.scale or format.scale)
  return format
end

---How many weights along K share a scale that ranks could cut through.
---@param format Format
---@param k integer
---@return integer
function formats.run_along_k(format, k)
  if format.group then return format.group < k and format.group or 1 end
  return format.weights == "mxfp4" and MX_GROUP or (format.weights or format.scale == "block") and SCALE_BLOCK or 1
end

return formats
