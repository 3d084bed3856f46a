-- The kinds of value that a config's keys have.
local kinds = {}

-- So that a product of three sizes fits in 64 bits.
local MAX_SIZE, MAX_COUNT = 1 << 20, (1 << 31) - 1
local SWITCHES = { ["true"] = true, yes = true, ["false"] = false, no = false }

---@class Kind
---@field expected string for messages
---@field read fun(value: any): any nil for a bad value
---@field absent any what a key is that has neither a value nor a default; nil if it must have one
---@field is_whole boolean? a list is one value, not one for each layer

---@param value any
---@return number?
local function number(value)
  local found = (type(value) == "number" or type(value) == "string") and tonumber(value)
  return found and math.abs(found + 0.0) < math.huge and found or nil
end

---@return Kind
local function whole(least, most, absent)
  return {
    expected = ("a whole number from %d to %d"):format(least, most),
    absent = absent,
    read = function(value)
      local found = math.tointeger(number(value) or 0.5)
      return found and found >= least and found <= most and found or nil
    end,
  }
end

kinds.size = whole(1, MAX_SIZE)
kinds.count = whole(0, MAX_COUNT, 0)
kinds.integer = whole(-MAX_COUNT, MAX_COUNT, 0)
kinds.real = { expected = "a number", absent = 0, read = number }

kinds.switch = {
  expected = "true or false",
  absent = false,
  read = function(value)
    if type(value) == "boolean" then return value end
    if number(value) == 0 or number(value) == 1 then return number(value) == 1 end
    return SWITCHES[type(value) == "string" and value:lower()]
  end,
}

kinds.name = {
  expected = "a name in quotes",
  absent = "",
  read = function(value)
    if type(value) ~= "string" or value:find("[^ -~]") then return nil end
    return value:lower():match(".*%S", value:find("%S") or #value + 1) or ""
  end,
}

-- For keys that take a name, a switch or a number, such as a rank that may be "auto".
kinds.word = {
  expected = "a name, a number, true or false",
  absent = "",
  read = function(value)
    if type(value) == "table" then return nil end
    return kinds.name.read(tostring(type(value) == "number" and math.tointeger(value) or value))
  end,
}

-- Becomes a set, which is false if the key is absent.
kinds.indices = {
  expected = "a list of layer numbers",
  absent = false,
  is_whole = true,
  read = function(value)
    local items, set = type(value) == "table" and value.items or value, {}
    if type(value) == "string" then
      items = {}
      for word in value:gmatch("[^, ]+") do items[#items + 1] = word end
    end
    if type(items) ~= "table" or items.members then return nil end
    for _, item in ipairs(items) do
      local index = kinds.count.read(item)
      if not index then return nil end
      set[index] = true
    end
    return set
  end,
}

kinds.length = {
  expected = "a list",
  absent = 0,
  is_whole = true,
  read = function(value) return type(value) == "table" and value.items and #value.items or nil end,
}

kinds.present = { expected = "any value", absent = false, is_whole = true, read = function() return true end }

return kinds
