-- Runs the files that declare families, and finds the one for a model_type.
local kinds = require "models.kinds"
local native = require "host.native"
local parts = require "models.parts"
local places = require "host.places"
local sandbox = require "host.sandbox"
local standard = require "models.standard"
local words = require "host.words"

local families = {}

---@class Family
---@field name string
---@field keys table<string, string> their kinds
---@field traits table<string, string>
---@field spellings table<string, string[]>
---@field defaults table<string, any>
---@field computed table<string, function>? the last default that was a function
---@field rules table<string, any>
---@field parts table<string, (string|function)[]>
---@field modules table<string, string[]>

local TABLES = { "keys", "traits", "spellings", "defaults", "rules", "parts", "modules" }
local MEMBERS = { "like", "also", "wrappers", table.unpack(TABLES) }

---@class Declaration
---@field name string
---@field where string
---@field body table
---@field like Declaration? if it was declared earlier: so a family can build on the one that it replaces
---@field is_open boolean?

---@type table<string, Declaration>, table<string, Declaration>
local declared, wrapped = {}, {}
---@type string[] in order
local names = {}

---@param declaration Declaration
local function stop(declaration, format, ...)
  native.stop(("%s: family %s: %s"):format(declaration.where, words.quote(declaration.name), format:format(...)))
end

---One value is a list of one, and false an empty list.
---@return any[]
local function as_list(declaration, label, value, may_be_function)
  local list = type(value) == "table" and value or { value or nil }
  for _, item in ipairs(list) do
    if not (type(item) == "string" and item:find("^[ -~]+$") or may_be_function and type(item) == "function") then
      stop(declaration, "%s takes names, not %s", label, words.show(item))
    end
  end
  return list
end

---@param name any
---@param body any
local function declare(name, body)
  local where = places.running() or "?"
  if type(name) ~= "string" or not name:find("^[%w_.-]+$") or type(body) ~= "table" then
    native.stop(where .. ': a family is declared as in family "my_model" { like = "llama" }')
  end
  local declaration = { name = name:lower(), where = where, body = body, like = declared[body.like] }
  for member, value in next, body do
    if not words.among(member, MEMBERS) then
      stop(declaration, "unknown member %s%s", words.quote(tostring(member)), words.suggest(tostring(member), MEMBERS))
    elseif words.among(member, TABLES) and (type(value) ~= "table" or #value > 0) then
      stop(declaration, "%s takes a table of names with their values", member)
    end
  end
  names[#names + 1], declared[declaration.name] = declaration.name, declaration
  for _, other in ipairs(as_list(declaration, "also", body.also)) do declared[other:lower()] = declaration end
  for _, other in ipairs(as_list(declaration, "wrappers", body.wrappers)) do wrapped[other:lower()] = declaration end
end

---@param family Family
local function check_key(declaration, family, member, key)
  if family.keys[key] or family.traits[key] and member ~= "spellings" then return end
  local known = words.keys(family.keys)
  table.move(words.keys(family.traits), 1, #words.keys(family.traits), #known + 1, known)
  stop(declaration, "%s has the unknown key %s%s A key of its own goes under `keys` first", member,
    words.quote(key), words.suggest(key, known))
end

---@param family Family
local function set_member(declaration, family, member, key, value)
  if member == "keys" or member == "traits" then
    if not kinds[value] then
      stop(declaration, "%s has the unknown kind %s%s", words.quote(key), words.show(value),
        words.suggest(tostring(value), words.keys(kinds)))
    end
  elseif member == "parts" or member == "modules" then
    value = as_list(declaration, member .. "." .. key, value, member == "parts")
    for _, part in ipairs(member == "parts" and value or {}) do
      if type(part) == "string" and not parts[part] then
        stop(declaration, "unknown part %s%s", words.quote(part), words.suggest(part, words.keys(parts)))
      end
    end
  else
    check_key(declaration, family, member, key)
    local kind = family.keys[key] or family.traits[key]
    if member == "spellings" then
      value = as_list(declaration, "spellings." .. key, value)
    elseif type(value) == "function" then
      if member == "defaults" then family.computed[key] = value end
    elseif member == "defaults" and value == false and kind ~= "switch" then
      value = family.computed[key]
    elseif kinds[kind].read(value) == nil then
      stop(declaration, "%s.%s takes %s, not %s", member, key, kinds[kind].expected, words.show(value))
    end
  end
  family[member][key] = value
end

---The family with all that it inherits.
---@param declaration Declaration
---@return Family
local function resolve(declaration)
  local body, family = declaration.body, { computed = {} }
  if declaration.is_open then stop(declaration, "it is like itself") end
  if body.like == nil then
    for _, member in ipairs(TABLES) do
      family[member] = {}
      for key, value in pairs(standard[member] --[[@as table]]) do family[member][key] = value end
    end
    for key, value in pairs(standard.defaults) do family.computed[key] = type(value) == "function" and value or nil end
  else
    local like = declaration.like or declared[body.like]
    if not like then
      stop(declaration, "it is like the unknown family %s%s", words.show(body.like),
        words.suggest(tostring(body.like), names))
    end
    declaration.is_open = true
    family = resolve(like)
    declaration.is_open = false
  end
  family.name = declaration.name
  for _, member in ipairs(TABLES) do
    for _, key in ipairs(words.keys(body[member] or {})) do
      set_member(declaration, family, member, key, body[member][key])
    end
  end
  return family
end

---@return table<string, any>
local function new_globals()
  return sandbox.globals { family = function(name) return function(body) declare(name, body) end end }
end

---@param files { path: string, is_embedded: boolean }[]
function families.load_stock(files)
  local globals = new_globals()
  for _, file in ipairs(files) do
    sandbox.run_stock_file(file.path, file.is_embedded and native.asset(file.path) or nil, globals)
  end
end

---Runs a user's file, whose families replace stock ones of their names, and returns those names.
---@param path string
---@return string[]
function families.load_own(path)
  local before = #names
  sandbox.run_file(path, new_globals())
  local own = table.move(names, before + 1, #names, 1, {})
  for _, name in ipairs(own) do resolve(declared[name]) end
  return own
end

---@param model_type string
---@return Family?
function families.named(model_type)
  return declared[model_type] and resolve(declared[model_type])
end

---The family of the language model in a multimodal model of this type.
---@param model_type string
---@return Family?
function families.within(model_type)
  return wrapped[model_type] and resolve(wrapped[model_type])
end

---@return string[] every model_type that names a family
function families.types()
  return words.keys(declared)
end

return families
