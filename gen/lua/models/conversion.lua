-- What --dtype, --weights and --scale make of a model's types.
local formats = require "models.formats"
local report = require "models.report"
local types = require "hardware.types"
local words = require "host.words"

local conversion = {}

local IS_NARROW = {}
for _, name in ipairs(types.inputs_within(8)) do IS_NARROW[name] = true end
local SIXTEEN_BITS = { bfloat16 = "bf16", bf16 = "bf16", float16 = "f16", fp16 = "f16", f16 = "f16", half = "f16" }

---The type of all that is not quantised.
---@param model Model
---@param deployed Deployment
---@param is_quantised boolean
---@return string type, boolean is_asked
function conversion.plain_type(model, deployed, is_quantised)
  if deployed.dtype and not IS_NARROW[deployed.dtype] then return deployed.dtype, true end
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

---@param stored Format
---@param deployed Deployment
---@return string
local function scale_for(stored, deployed)
  if not stored.scale and not deployed.scale then report.note("assumed scale=row; --scale gives another") end
  return stored.scale or "row"
end

---@param stored Format
---@param deployed Deployment
---@return Format
local function with_narrow_inputs(stored, deployed)
  local dtype, asked = deployed.dtype, deployed.weights ~= "dtype" and deployed.weights or nil
  if asked and not words.among(asked, types.named[dtype].weights) then
    report.mistake({}, "--weights %s needs --dtype bf16 or f16%s", asked, formats.is_mx(asked) and ", or mxfp8" or "")
  end
  if not formats.is_mx(dtype) then
    return { dtype = dtype, scale = scale_for(stored, deployed), is_static = stored.is_static }
  end
  local has_four_bits = (deployed.weights or stored.weights or stored.dtype) == "mxfp4"
  return { dtype = dtype, weights = has_four_bits and dtype ~= "mxfp4" and "mxfp4" or nil }
end

---@param stored Format
---@param deployed Deployment
---@return Format
local function with_16_bit_inputs(stored, deployed)
  local kept = not stored.unserved and formats.under_16_bits(stored) or {}
  -- --dtype alone converts weights that have the inputs' own 8 bits, and leaves any others.
  local weights = deployed.weights or (stored.weights or stored.dtype == "mxfp4") and kept.weights or "dtype"
  if weights == kept.weights then return kept end
  if weights == "dtype" then return {} end
  local scale = not types.weights[weights].group and scale_for(stored, deployed) or nil
  return { weights = weights, scale = scale }
end

---@param stored Format
---@param deployed Deployment
---@return Format
local function with_types(stored, deployed)
  if IS_NARROW[deployed.dtype] then return with_narrow_inputs(stored, deployed) end
  if not deployed.dtype and deployed.weights == "dtype" and stored.dtype then
    return stored.weights and { dtype = stored.dtype } or stored
  end
  return (deployed.dtype or deployed.weights) and with_16_bit_inputs(stored, deployed) or stored
end

---@param stored Format
---@param deployed Deployment
---@return Format
function conversion.of(stored, deployed)
  local format = with_types(stored, deployed)
  if format.unserved then return format end
  local before = stored.weights or stored.dtype
  if stored.unserved or before and before ~= (format.weights or format.dtype) then
    report.note("its %s are replaced, as the options ask", stored.unserved or before .. " weights")
  end
  if not format.scale or not deployed.scale then return format end
  local is_static = format.dtype and (deployed.scale == "tensor" or deployed.scale == "row" and format.is_static)
  return { dtype = format.dtype, weights = format.weights, scale = deployed.scale, is_static = is_static or nil }
end

return conversion
