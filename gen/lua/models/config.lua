-- A config as its family reads it. `c.key` is the family's rule for the key, or else what the config
-- states under any spelling, or else the family's default.
local Section = require "models.section"
local kinds = require "models.kinds"
local report = require "models.report"
local standard = require "models.standard"
local words = require "host.words"

local config = {}

---@class Model
---@field family Family
---@field top Section
---@field text Section the language model's
---@field is_borrowed boolean the family is another model_type's, so its sizes are no defaults
---@field missing string[] the keys that have no value. Reading goes on with 1, to name them all
---@field assumed table<string, integer> the sizes that the family's defaults gave

---@class Config
---@field layer integer|false from 0
---@field [string] any

---The section and key at the end of a spelling such as "blocks.ffn.width". A list on the way has an
---object for each layer.
---@param from Section
---@param spelling string
---@param layer integer|false
---@return Section, string
local function follow(from, spelling, layer)
  local outer, rest = spelling:match("^([^.]*)%.(.*)")
  if not outer then return from, spelling end
  local value = from:raw(outer)
  if type(value) ~= "table" or not value.items then return follow(from:section(outer), rest, layer) end
  return follow(Section.new(from.file, value.items[(layer or 0) + 1], outer, from), rest, layer)
end

---@param model Model
---@param layer integer|false
---@return Section[] where the layer's keys may stand, the closest first
local function sections_of(model, layer)
  local overrides = model.text:section("per_layer_config")
  for _, key in ipairs(overrides.keys) do
    if layer and tonumber(key) == layer then return { overrides:section(key), model.text } end
  end
  return { model.text }
end

---@param model Model
---@param sections Section[]
---@return any value, boolean is_null, Section? section, string? spelled
local function stated(model, sections, key, layer)
  local kind, is_null = model.family.keys[key], false
  local found, found_in, found_as
  for _, outer in ipairs(kind and sections or {}) do
    for _, spelling in ipairs(model.family.spellings[key] or { key }) do
      local section, name = follow(outer, spelling, layer)
      local value = section:raw(name)
      local items = type(value) == "table" and not kinds[kind].is_whole and layer and value.items
      if items and #items > 0 and #items <= layer then
        report.mistake(section:place(name), "%s has %d entries, but the model has more layers", name, #items)
      end
      if items then value = items[layer + 1] end
      if Section.is_null(value) then
        is_null = true
      elseif value ~= nil and found == nil then
        found, found_in, found_as = section:checked(name, kind, value), section, name
      end
    end
  end
  return found, is_null, found_in, found_as
end

---@param model Model
---@param key string
---@return string
local function label_of(model, key)
  local spellings = model.family.spellings[key] or {}
  return model.text.path .. (words.among(key, spellings) and key or spellings[1] or key)
end

---@param model Model
local function note_missing(model, key)
  local label = label_of(model, key)
  if not words.among(label, model.missing) then table.insert(model.missing, label) end
  return 1
end

---@param model Model
---@param layer integer|false
---@return Config
function config.of_layer(model, layer)
  local family, sections, in_rule = model.family, sections_of(model, layer), {}

  local function computed(c, key, kind, source)
    local value = source
    if type(source) == "function" then value = source(c) end
    if value == nil or value == false and kind == "indices" then return value end
    local result = kinds[kind].read(value)
    if result == nil then
      report.mistake({}, "its %s comes out as %s, but takes %s", key, words.show(value), kinds[kind].expected)
    end
    return result
  end

  -- As in Python, a null is not the class's default, but None.
  local function stated_or_default(c, key, kind)
    local value, is_null = stated(model, sections, key, layer)
    if value ~= nil then return value end
    local default = family.defaults[key]
    if is_null and kind ~= "name" then default = family.computed[key] end
    local is_size = (kind == "size" or kind == "count") and type(default) == "number" and default > 0
    if is_size and standard.keys[key] and key ~= "sliding_window_pattern" then
      if model.is_borrowed then return note_missing(model, key) end
      model.assumed[label_of(model, key)] = default
    end
    value = computed(c, key, kind, default)
    if value == nil then value = kinds[kind].absent end
    if value == nil then return note_missing(model, key) end
    return value
  end

  local function look_up(c, key)
    local kind = family.keys[key] or family.traits[key]
    if not kind then
      error(("unknown key %s%s"):format(words.show(key), words.suggest(tostring(key), words.keys(family.keys))), 0)
    end
    if in_rule[key] then return stated_or_default(c, key, kind) end
    in_rule[key] = true
    local value = computed(c, key, kind, family.rules[key])
    in_rule[key] = nil
    if value == nil then value = stated_or_default(c, key, kind) end
    c[key] = value
    return value
  end

  return setmetatable({ layer = layer }, { __index = look_up, __metatable = false })
end

---Where the config states the key, or else where the language model's section begins.
---@param model Model
---@param key string
---@param layer integer|false
---@return Place
function config.place(model, key, layer)
  local _, _, section, spelled = stated(model, { model.text }, key, layer)
  return (section or model.text):place(spelled)
end

return config
