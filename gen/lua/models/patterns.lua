-- Lists of modules in a quantisation config: names, globs and regular expressions, each with a value.
local native = require "host.native"
local report = require "models.report"
local words = require "host.words"

---How a list's entries match. "re:" begins a regular expression in all of them.
---@alias Dialect
---| "exact" a whole name, as in compressed-tensors
---| "glob" a whole name or a glob, as in Quark
---| "within" a run of a name's components, or a glob, as in ModelOpt
---| "boundary" such a run, or an expression that ends with a component, as in transformers
---| "regex" an expression, as in GPTQModel

---@class Expression
---@field text string
---@field matches fun(name: string): boolean?
---@field value any
---@field order integer
---@field is_negative boolean
---@field refuse fun(cause: string)

---@class Patterns
---@field whole table<string, any>
---@field runs table<string, any>?
---@field expressions table<number, Expression[]> by the one layer that they can match
---@field texts string[] without regular expressions' marks
local Patterns = {}
Patterns.__index = Patterns

local ANY_LAYER = -1

---@return Patterns
function Patterns.new()
  return setmetatable({ whole = {}, expressions = { [ANY_LAYER] = {} }, texts = {} }, Patterns)
end

---@param glob string
---@return string
local function glob_as_regex(glob)
  return glob:gsub("[.+^$(){}|\\]", "\\%0"):gsub("%*+", ".*"):gsub("%?", "."):gsub("%[!", "[^") .. "$"
end

---@param text string
---@param dialect Dialect
---@return string? regex nil for a plain name
local function regex_of(text, dialect)
  if text:lower():find("^re:") then return text:sub(4) end
  if dialect == "regex" then return text end
  if dialect == "exact" or not text:find("[^%w_./-]") then return nil end
  if dialect ~= "boundary" or text:find("^%*") then return glob_as_regex(text) end
  return "(?:" .. text .. [[)(?:(?<=\.)|(?=\.|$))]]
end

---@param text string
---@param dialect Dialect
---@param value any
---@param section Section
---@param key string of the list, for messages
function Patterns:add(text, dialect, value, section, key)
  local regex, name = regex_of(text, dialect), text:lower()
  table.insert(self.texts, (name:gsub("^re:", ""):gsub("[\\^]", "")))
  if not regex then
    local is_whole = dialect == "exact" or dialect == "glob"
    if not is_whole then self.runs, name = self.runs or {}, name:gsub("^%.", ""):gsub("%.$", "") end
    local map = is_whole and self.whole or self.runs --[[@as table]]
    if map[name] == nil then map[name] = value end
    return
  end
  local function refuse(cause)
    report.mistake(section:place(key), "%s has the pattern %s: %s", key, words.show(text), cause)
  end
  local matches, cause = native.regex(regex)
  if not matches then return refuse(cause) end
  -- A list with an entry for each layer would otherwise cost the square of their number.
  local digits = not regex:find("|") and regex:match("^[^(%[]*layers\\?%.(%d+)\\%.[^?*{]")
  local layer = tonumber(digits or "") or ANY_LAYER
  self.expressions[layer] = self.expressions[layer] or {}
  table.insert(self.expressions[layer], {
    text = text, matches = matches, value = value, order = #self.texts, refuse = refuse,
    is_negative = regex:find("(?!", 1, true) ~= nil,
  })
end

---@param runs table<string, any>
---@param name string
---@return any
local function find_run(runs, name)
  local starts, ends = { 1 }, {}
  for dot in name:gmatch("()%.") do starts[#starts + 1], ends[#ends + 1] = dot + 1, dot - 1 end
  ends[#ends + 1] = #name
  for first = 1, #starts do
    for last = #ends, first, -1 do
      local value = runs[name:sub(starts[first], ends[last])]
      if value ~= nil then return value end
    end
  end
  return nil
end

---@param expressions Expression[]
---@param name string
---@param is_alias boolean
---@return Expression?
local function first_match(expressions, name, is_alias)
  for _, expression in ipairs(expressions) do
    -- "Everything but" would catch a name that the checkpoint does not use.
    if not (is_alias and expression.is_negative) then
      local matches = expression.matches(name)
      if matches == nil then expression.refuse("matching it takes too long") end
      if matches then return expression end
    end
  end
  return nil
end

---The value of a plain name that matches, or else of the first expression that does.
---@param name string
---@param layer integer|false
---@param is_alias boolean
---@return any
function Patterns:find(name, layer, is_alias)
  local value = self.whole[name]
  if value == nil and self.runs then value = find_run(self.runs, name) end
  if value ~= nil then return value end
  local found = first_match(self.expressions[ANY_LAYER], name, is_alias)
  local in_layer = layer and self.expressions[layer] and first_match(self.expressions[layer], name, is_alias)
  if in_layer and not (found and found.order < in_layer.order) then found = in_layer end
  return found and found.value
end

return Patterns
