-- The part of Lua's standard library that configs get: nothing that reaches outside, and nothing
-- whose result differs between runs (hash order, addresses, random numbers).
local library = {}

local MAX_PRINTED_BYTES = 65536
local KEY_RANK = { number = 1, string = 2, boolean = 3 }

local function before(a, b)
  if type(a) ~= type(b) then return KEY_RANK[type(a)] < KEY_RANK[type(b)] end
  if type(a) == "boolean" then return b and not a end
  return a < b
end

local function sorted_keys(map)
  if type(map) ~= "table" then error("cannot iterate over a " .. type(map) .. " value", 3) end
  local keys = {}
  for key in next, map do
    if not KEY_RANK[type(key)] then error("keys that are " .. type(key) .. "s have no order", 3) end
    keys[#keys + 1] = key
  end
  table.sort(keys, before)
  return keys
end

local function ordered_pairs(map)
  local keys, position = sorted_keys(map), 0
  return function()
    repeat
      position = position + 1
    until keys[position] == nil or rawget(map, keys[position]) ~= nil
    return keys[position], rawget(map, keys[position])
  end
end

local function ordered_next(map, previous)
  for _, key in ipairs(sorted_keys(map)) do
    if previous == nil or before(previous, key) then return key, rawget(map, key) end
  end
  return nil
end

local function without_address(value)
  local meta = debug.getmetatable(value)
  if KEY_RANK[type(value)] or value == nil or meta and rawget(meta, "__tostring") then
    return value
  end
  return type(value)
end

local function arguments_without_addresses(...)
  local values = table.pack(...)
  for i = 1, values.n do values[i] = without_address(values[i]) end
  return table.unpack(values, 1, values.n)
end

local lua_format = string.format
local function format(pattern, ...)
  if type(pattern) == "string" and pattern:gsub("%%%%", ""):find("%%[-%d]*p") then
    error("'%p' is not available in a config", 2)
  end
  return lua_format(pattern, arguments_without_addresses(...))
end

local printed_bytes = 0
local function limited_print(...)
  local values = table.pack(arguments_without_addresses(...))
  for i = 1, values.n do values[i] = tostring(values[i]) end
  local line = table.concat(values, "\t")
  if printed_bytes > MAX_PRINTED_BYTES then return end
  printed_bytes = printed_bytes + #line + 1
  print(printed_bytes > MAX_PRINTED_BYTES and "(the config's further output is dropped)" or line)
end

local function copy(module, ...)
  local result = {}
  for name, value in pairs(module) do result[name] = value end
  for _, name in ipairs { ... } do result[name] = nil end
  return result
end

---A config's globals. Also closes the way from a string to the real `string` table.
---@return table<string, any>
function library.globals()
  local globals = {
    assert = assert, error = error, pcall = pcall, xpcall = xpcall, select = select, type = type,
    ipairs = ipairs, pairs = ordered_pairs, next = ordered_next, print = limited_print,
    getmetatable = getmetatable, setmetatable = setmetatable, tonumber = tonumber,
    rawequal = rawequal, rawget = rawget, rawlen = rawlen, rawset = rawset,
    tostring = function(value) return tostring(without_address(value)) end,
    math = copy(math, "random", "randomseed"), table = copy(table), utf8 = copy(utf8),
    string = copy(string, "dump"), _VERSION = _VERSION,
  }
  globals.string.format = format
  globals._G = globals
  local strings = getmetatable("")
  if strings then strings.__index, strings.__metatable = copy(globals.string), false end
  return globals
end

return library
