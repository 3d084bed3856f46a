-- The key `open` of an entry, which leaves other keys to the problems of --for.
local lists = require "lists"
local types = require "hardware.types"
local words = require "host.words"

local open_keys = {}

---@param operator Operator
---@return string[]
local function fillable(operator)
  local names = {}
  for _, key in ipairs(operator.keys) do
    names[#names + 1] = key.fills and key.name or nil
  end
  return names
end

---@param operator Operator
---@return Key
function open_keys.key_of(operator)
  local names = fillable(operator)
  local function check(value)
    for _, name in ipairs(type(value) == "table" and value or type(value) == "string" and { value } or {}) do
      if not words.among(name, names) then return "no problem can fill " .. words.quote(name), name, names end
    end
  end
  return { name = "open", type = "names", check = check }
end

---@param dtype string
---@return integer|string
local function width_of(dtype)
  return types.named[dtype].elements and dtype or types.named[dtype].bits
end

---A combination with its open keys as each need has them. Only the plan can tell which of them work.
---@param operator Operator
---@param choices table
---@param open boolean|string|string[]
---@param needs table[]
---@return table[]
function open_keys.fill(operator, choices, open, needs)
  local names = open == true and fillable(operator) or type(open) == "table" and open or { open or nil }
  -- A tile's K counts elements, so it suits one width of them, or one MX type.
  local width = choices.tile and width_of(choices.dtype or "bf16")
  local filled = {}
  for _, need in ipairs(names[1] and needs or {}) do
    local own = lists.copy(choices)
    for _, name in ipairs(names) do own[name] = need[name] end
    local fits = not width or width == width_of(need.dtype)
    filled[#filled + 1] = fits and (need.general == true) == (choices.general == true) and own or nil
  end
  return filled
end

return open_keys
