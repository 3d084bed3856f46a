-- Checks and compiles the epilogues, element operations and activations that a config defines.
local activations = require "activations"
local expression = require "expression"
local words = require "host.words"

local definitions = {}

---@class Definition
---@field kind "epilogue"|"elementwise"|"activation"
---@field name string
---@field expr string
---@field code string
---@field d { shape: string, type: string }[]

---@alias Definitions table<"epilogue"|"elementwise"|"activation", table<string, Definition>>

local MAX_NAME, MAX_D = 31, 4
-- A config's epilogue may have the name of any other built-in step, and then takes its place.
local STEPS = { "bias", "add", "mul", "bilinear", "relu", "gelu", "gelu_tanh", "silu" }
local KEYS = {
  epilogue = { "name", "expr", "d0", "d1", "d2", "d3" },
  elementwise = { "name", "expr" },
  activation = { "name", "expr" },
}
local VARIABLES = {
  epilogue = { "acc", "d0", "d1", "d2", "d3", "alpha", "beta" },
  elementwise = { "x" },
  activation = { "gate", "up", "limit" },
}
-- The first of each is the default.
local D_VALUES = {
  shape = { "full", "row", "column" },
  type = { "out", "bf16", "f16", "f32", "i8", "i32" },
}

---@param declared Declared
local function refuse_other_keys(declared, valid, owner)
  for _, key in ipairs(words.keys(declared.fields)) do
    if not words.among(key, valid) then
      words.mistake(declared.fields[key].where, "unknown key %s in %s%s",
        words.quote(key), owner, words.suggest(key, valid))
    end
  end
end

---@param declared Declared
---@return string value, string where
local function string_field(declared, key, default)
  local field = declared.fields[key] or { value = default, where = declared.where }
  if not declared.fields[key] and not default then
    words.mistake(declared.where, "%s needs the key '%s'", declared.kind, key)
  elseif type(field.value) ~= "string" then
    words.mistake(field.where, "key '%s' takes a string", key)
  end
  return field.value --[[@as string]], field.where
end

---Instance names join steps with "_", so "bias_relu" would read as bias+relu.
local function spells_a_chain(name)
  for _, step in ipairs(STEPS) do
    local rest = name:match("^" .. step .. "_(.*)")
    if name == step or rest and spells_a_chain(rest) then return true end
  end
  return false
end

---@param declared Declared
local function checked_name(declared)
  local name, where = string_field(declared, "name")
  if not name:find("^[a-z][a-z0-9_]*$") or #name > MAX_NAME then
    words.mistake(where, "key 'name': %s must be a lower-case letter, then lower-case letters, "
      .. "digits and '_', %d characters at most", words.show(name), MAX_NAME)
  elseif name == "none" or name == "any" or spells_a_chain(name) then
    words.mistake(where, "key 'name': %s is taken by the built-in epilogues", words.show(name))
  elseif declared.kind == "activation" and activations.named(name) then
    words.mistake(where, "key 'name': %s is a built-in activation", words.show(name))
  end
  return name
end

---@param declared Declared
local function checked_tensor(declared, name)
  if not declared.fields then
    words.mistake(declared.where, "key '%s' takes a table, such as { shape = \"column\" }", name)
  end
  local tensor, keys = {}, words.keys(D_VALUES)
  refuse_other_keys(declared, keys, name)
  for _, key in ipairs(keys) do
    local value, where = string_field(declared, key, D_VALUES[key][1])
    if not words.among(value, D_VALUES[key]) then
      words.mistake(where, "key '%s' cannot be %s%s",
        key, words.show(value), words.suggest(value, D_VALUES[key]))
    end
    tensor[key] = value
  end
  return tensor
end

---@param declared Declared
---@return Definition
local function compile(declared)
  refuse_other_keys(declared, KEYS[declared.kind], declared.kind)
  local name = checked_name(declared)
  local text, where = string_field(declared, "expr")
  local compiled, cause = expression.compile(text, VARIABLES[declared.kind])
  if not compiled then error(("%s: key 'expr': %s"):format(where, cause), 0) end
  local d = {}
  for i = 0, MAX_D - 1 do
    local key = "d" .. i
    local tensor = declared.fields[key]
    if compiled.used[key] and not tensor then
      words.mistake(where, "key 'expr' uses %s; declare it, as in %s = { shape = \"full\" }",
        key, key)
    elseif tensor and #d < i then
      words.mistake(tensor.where, "key '%s' is set without d%d; number them from d0 on", key, #d)
    elseif tensor and not compiled.used[key] then
      words.mistake(tensor.where, "key '%s' is set, but 'expr' does not use it", key)
    elseif tensor then
      d[#d + 1] = checked_tensor(tensor, key)
    end
  end
  return { kind = declared.kind, name = name, expr = compiled.expr, code = compiled.code, d = d }
end

---@param definition Definition
local function meaning(definition)
  local parts = { definition.expr }
  for i, tensor in ipairs(definition.d) do parts[i + 1] = tensor.shape .. " " .. tensor.type end
  return table.concat(parts, ";")
end

---Sorted by kind and name. Repeating a definition exactly, as a file included twice does, is fine.
---@param all Declared[]
---@return Definition[]
function definitions.compile(all)
  local earlier = {}
  for _, declared in ipairs(all) do
    local definition = compile(declared)
    local key = definition.kind .. " " .. definition.name
    earlier[key] = earlier[key] or { definition = definition, where = declared.where }
    if meaning(earlier[key].definition) ~= meaning(definition) then
      words.mistake(declared.where, "%s '%s' is already defined differently at %s",
        definition.kind, definition.name, earlier[key].where)
    end
  end
  local list = {}
  for i, key in ipairs(words.keys(earlier)) do list[i] = earlier[key].definition end
  return list
end

---The form that plans and key checks take.
---@param list Definition[]
---@return Definitions
function definitions.by_name(list)
  local named = { epilogue = {}, elementwise = {}, activation = {} }
  for _, definition in ipairs(list) do named[definition.kind][definition.name] = definition end
  return named
end

return definitions
