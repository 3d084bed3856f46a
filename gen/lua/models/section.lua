-- One object of a checkpoint's JSON files. Letter case in its keys does not matter.
local kinds = require "models.kinds"
local report = require "models.report"
local words = require "host.words"

---As gen/import/model_json.c passes them: an object has `members`, keys and values in turn; a list
---has `items`; and null is a table with neither.
---@alias Json boolean|number|string|{ members: Json[]?, items: Json[]? }

---@class JsonFile
---@field name string? nil for the config itself
---@field text string
---@field value Json
---@field lowered string?
---@field lines table<string, integer>?

---@class Section
---@field file JsonFile
---@field name string "" at the top
---@field path string as messages put it before a key
---@field keys string[] as written, in order
---@field values table<string, Json> by the keys in lower case
---@field was_read table<string, true>
---@field inner table<string, Section>
local Section = {}
Section.__index = Section

---An empty one, if the value is not an object.
---@param file JsonFile
---@param value Json?
---@param name string?
---@param outer Section?
---@return Section
function Section.new(file, value, name, outer)
  local self = setmetatable({
    file = file, name = name or "", path = outer and outer.path .. name .. "." or "",
    keys = {}, values = {}, was_read = {}, inner = {},
  }, Section)
  local members = type(value) == "table" and value.members or {}
  for i = 1, #members, 2 do
    local key = members[i] --[[@as string]]
    self.keys[#self.keys + 1], self.values[key:lower()] = key, members[i + 1]
  end
  return self
end

---@param value Json?
---@return boolean
function Section.is_null(value)
  return type(value) == "table" and not value.members and not value.items
end

---@return boolean
function Section:is_empty()
  return #self.keys == 0
end

---@param key string
---@return Json?
function Section:raw(key)
  key = key:lower()
  self.was_read[key] = true
  return self.values[key]
end

---The first of these keys that is there and not null.
---@param ... string
---@return string?
function Section:find(...)
  for _, key in ipairs { ... } do
    local value = self:raw(key)
    if value ~= nil and not Section.is_null(value) then return key end
  end
  return nil
end

---@param key string
---@return Section
function Section:section(key)
  self.inner[key] = self.inner[key] or Section.new(self.file, self:raw(key), key, self)
  return self.inner[key]
end

---Jansson keeps no positions, so this takes the first such key after the section's own.
---@param key string?
---@return Place
function Section:place(key)
  local file, label = self.file, self.path .. (key or "")
  file.lowered, file.lines = file.lowered or file.text:lower(), file.lines or {}
  if not file.lines[label] then
    local at = 1
    for _, name in ipairs { self.name, key } do
      at = name ~= "" and file.lowered:find('"' .. name:lower() .. '"', at, true) or at
    end
    file.lines[label] = 1 + select(2, file.lowered:sub(1, at):gsub("\n", ""))
  end
  return { file = file.name, line = file.lines[label] }
end

---@param value Json
---@return string
local function show(value)
  if type(value) == "number" then return (("%.15g"):format(value):gsub("e%+", "e")) end
  if type(value) ~= "table" then return words.show(value) end
  return value.items and "a list" or value.members and "an object" or "null"
end

---@param key string
---@param expected string
---@param value Json
function Section:refuse(key, expected, value)
  report.mistake(self:place(key), "%s takes %s, not %s", key:sub(1, 100), expected, show(value))
end

---@param key string
---@param kind string
---@param value Json of the key, or of an item in its list
---@return any
function Section:checked(key, kind, value)
  local result = kinds[kind].read(value)
  if result == nil then self:refuse(key, kinds[kind].expected, value) end
  return result
end

---The value of the first of these keys that is there, or nil.
---@param kind string
---@param ... string
---@return any
function Section:get(kind, ...)
  local key = self:find(...)
  return key and self:checked(key, kind, self:raw(key) --[[@as Json]])
end

---A list's strings as they are written, with those of lists within it. One string is a list too.
---@param key string
---@return string[]
function Section:strings(key)
  local found = {}
  local function gather(value)
    if type(value) == "string" then
      found[#found + 1] = value
    elseif type(value) == "table" and not value.members then
      for _, item in ipairs(value.items or {}) do gather(item) end
    elseif value ~= nil then
      self:refuse(key, "a list of names", value)
    end
  end
  gather(self:raw(key))
  return found
end

return Section
