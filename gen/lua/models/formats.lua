-- Number formats: from what a quantiser did to the keys of a problem line.
local types = require "hardware.types"

local formats = {}

local SCALE_BLOCK, MX_GROUP, NV_GROUP = 128, 32, 16
local ONE_GROUP_A_ROW = 1 << 30

---How weights or inputs are quantised.
---@class Numbers
---@field type "int"|"e4m3"|"e5m2"|"float"|string
---@field bits integer
---@field strategy "tensor"|"channel"|"token"|"group"|"block"|string
---@field group integer?
---@field block integer[]?
---@field scale_type string? of a float's groups; nil for the usual one
---@field has_zeros boolean?
---@field is_reordered boolean?
---@field is_static boolean? the inputs' scales are stored too

---Most are the problem keys of these names.
---@class Format
---@field dtype string? of the inputs, unless they keep their 16 bits
---@field weights string? unless they are in `dtype`
---@field scale string? of the weights
---@field is_static boolean? the inputs have one stored scale
---@field group integer?
---@field zeros boolean?
---@field act_order boolean?
---@field unserved string? what it is, if no operator has it
---@field notes string[]? where the calls differ from what the config says

local EIGHT_BITS = { int = "i8", float = "fp8", e4m3 = "fp8", e5m2 = "e5m2" }
local GROUPED_FLOATS = {
  mxfp4 = { bits = 4, group = MX_GROUP, scale_type = "e8m0" },
  mxfp8 = { bits = 8, group = MX_GROUP, scale_type = "e8m0" },
  nvfp4 = { bits = 4, group = NV_GROUP, scale_type = "e4m3" },
}

---@param name string?
---@return boolean
function formats.is_mx(name)
  return types.named[name] ~= nil and types.named[name].elements ~= nil
end

---@param format Format?
---@param text string
---@return Format? format the same one
function formats.noted(format, text)
  if not format then return nil end
  format.notes = format.notes or {}
  table.insert(format.notes, text)
  return format
end

---@param numbers Numbers
---@return string? name mxfp4, mxfp8 or nvfp4
local function grouped_float(numbers)
  if EIGHT_BITS[numbers.type] ~= "fp8" or numbers.strategy ~= "group" or numbers.has_zeros then return nil end
  for name, known in pairs(GROUPED_FLOATS) do
    if numbers.bits == known.bits and numbers.group == known.group
      and (numbers.scale_type or known.scale_type) == known.scale_type then
      return name
    end
  end
  return nil
end

---@param numbers Numbers
---@return string
local function type_of(numbers)
  if numbers.type == "int" or numbers.type == "float" then
    return (numbers.type == "int" and "int" or "fp") .. numbers.bits
  end
  return numbers.type == "e4m3" and "fp8" or numbers.type:sub(1, 40)
end

---@param numbers Numbers
---@param noun string
---@return string
local function describe(numbers, noun)
  local name = grouped_float(numbers)
  if name then return name:upper() .. " " .. noun end
  local scales = numbers.block and "scales for blocks of " .. table.concat(numbers.block, " by ")
    or numbers.group and ("%s scales for groups of %d"):format(numbers.scale_type or "", numbers.group):gsub("^ ", "")
    or "scales by " .. numbers.strategy:sub(1, 40)
  return ("%s %s with %s%s%s%s"):format(type_of(numbers), noun, numbers.is_static and "static " or "", scales,
    numbers.has_zeros and " and zero points" or "", numbers.is_reordered and " in activation order" or "")
end

---@param weights Numbers
---@return string?
local function scale_of(weights)
  if weights.strategy == "block" then
    local block = weights.block or {}
    return block[1] == SCALE_BLOCK and block[2] == SCALE_BLOCK and #block == 2 and "block" or nil
  end
  return weights.strategy == "tensor" and "tensor" or weights.strategy == "channel" and "row" or nil
end

---@param weights Numbers
---@return Format? format of the weights alone
local function stored_as(weights)
  local name, scale = grouped_float(weights), scale_of(weights)
  if name then return not weights.is_reordered and { weights = name } or nil end
  if weights.bits == 4 and weights.type == "int" then
    if scale == "block" or not scale and not (weights.strategy == "group" and weights.group) then return nil end
    return {
      weights = "int4", group = weights.group or ONE_GROUP_A_ROW, zeros = weights.has_zeros or nil,
      act_order = weights.group and weights.is_reordered or nil,
    }
  end
  local is_plain = weights.bits == 8 and EIGHT_BITS[weights.type] and scale and not weights.has_zeros
  return is_plain and { weights = EIGHT_BITS[weights.type], scale = scale } or nil
end

---The product of these weights and inputs, if there is one. It may scale the inputs more finely.
---@param stored Format
---@param inputs Numbers
---@return Format?, string? how it scales them, if that is otherwise
local function product_of(stored, inputs)
  local type, mx = inputs.bits == 8 and not inputs.has_zeros and EIGHT_BITS[inputs.type], grouped_float(inputs)
  if formats.is_mx(stored.weights) then
    local dtype = mx == stored.weights and mx or type == "fp8" and "mxfp8"
    if not dtype then return nil end
    return { dtype = dtype, weights = stored.weights ~= dtype and stored.weights or nil },
      mx ~= dtype and "as MXFP8" or nil
  end
  if type ~= stored.weights then return nil end
  local format = { dtype = type, scale = stored.scale }
  if stored.scale == "block" then
    local is_alike = inputs.group == SCALE_BLOCK and not inputs.is_static
    return format, not is_alike and ("with a scale for each %d"):format(SCALE_BLOCK) or nil
  end
  if inputs.strategy ~= "tensor" and inputs.strategy ~= "token" then return nil end
  format.is_static = inputs.strategy == "tensor" and inputs.is_static or nil
  return format, inputs.strategy == "tensor" and not inputs.is_static and "with a scale for each token" or nil
end

---The same weights under 16-bit inputs. Row scales stand in for a tensor's at no cost, and let
---matrices with different ones share a product.
---@param format Format
---@return Format? format nil if they cannot be
function formats.under_16_bits(format)
  if not format.dtype then return format end
  local weights = format.weights or format.dtype == "e4m3" and "fp8" or format.dtype
  if not types.weights[weights] or format.scale == "none" then return nil end
  return { weights = weights, scale = format.scale == "tensor" and "row" or format.scale }
end

---@param weights Numbers
---@param inputs Numbers?
---@return Format? format nil for 16 bits
function formats.of(weights, inputs)
  if inputs and inputs.bits >= 16 then inputs = nil end
  if weights.bits >= 16 then
    return inputs and { unserved = "16-bit weights under " .. describe(inputs, "inputs") } or nil
  end
  local stored = stored_as(weights)
  if not stored then return { unserved = describe(weights, "weights") } end
  if inputs then
    local product, otherwise = product_of(stored, inputs)
    if otherwise then
      formats.noted(product, ("its %s are quantised %s instead"):format(describe(inputs, "inputs"), otherwise))
    end
    if product then return product end
  end
  local format = not stored.scale and stored or formats.under_16_bits { dtype = stored.weights, scale = stored.scale }
  -- A format that is not served keeps its kind of scale, for --dtype.
  if not format then
    return { unserved = ("%s weights under inputs of another type"):format(stored.weights), scale = stored.scale }
  end
  return inputs and formats.noted(format, ("it asks for %s, but its %s weights run with 16-bit inputs")
    :format(describe(inputs, "inputs"), stored.weights)) or format
end

---Whether the weights are stored alike, and take inputs of one type.
---@param a Format?
---@param b Format?
---@return boolean
function formats.agree(a, b)
  if not a or not b then return not a and not b end
  for _, key in ipairs { "dtype", "weights", "scale", "group", "zeros", "act_order", "unserved" } do
    if a[key] ~= b[key] then return false end
  end
  return true
end

---@param a Format?
---@param b Format?
---@return boolean
function formats.same(a, b)
  return formats.agree(a, b) and (a or {}).is_static == (b or {}).is_static
end

---How many weights along K share a scale.
---@param format Format
---@return integer? run nil if all do
function formats.run_along_k(format)
  local grouped = GROUPED_FLOATS[format.weights or format.dtype]
  return format.group or grouped and grouped.group or format.scale == "block" and SCALE_BLOCK
    or format.weights == "int4" and types.weights.int4.group or nil
end

---@class Operands
---@field plain string the type of all that is not quantised
---@field k integer one rank's; of experts the longer one
---@field is_fused boolean? several matrices make one
---@field are_experts boolean? whose `scale` is only that of the weights

---@param format Format
---@param operands Operands
---@return string
local function scale_keys(format, operands)
  local scale, one_scale = format.scale, nil
  if format.dtype and scale == "tensor" and not format.is_static then
    scale, one_scale = "row", not operands.is_fused and "b" or nil
  elseif scale == "row" and format.is_static then
    one_scale = "a"
  end
  return (scale and " scale=" .. scale or "")
    .. (one_scale and not operands.are_experts and " one_scale=" .. one_scale or "")
end

---@param format Format
---@param operands Operands
---@return string
function formats.keys(format, operands)
  -- Without a scale no call can quantise its input.
  local outer = format.scale == "none" and not operands.are_experts and " out=" or " x_type="
  local has_groups = format.group and format.group < operands.k
  return " dtype=" .. (format.dtype and format.dtype .. outer or "") .. operands.plain .. scale_keys(format, operands)
    .. (format.weights and " weights=" .. format.weights or "")
    .. (format.group and (" group=%d"):format(has_groups and format.group or operands.k) or "")
    .. (format.zeros and " zeros=1" or "") .. (format.act_order and has_groups and " act_order=1" or "")
end

return formats
