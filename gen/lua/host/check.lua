-- Holds what a config declared against the operators' keys, and counts its combinations.
local definitions = require "host.definitions"
local operators = require "operators"
local targets = require "hardware.targets"
local words = require "host.words"

local check = {}

local MAX_COMBINATIONS = 1000000

local arch_names = {}
for i, target in ipairs(targets.list) do arch_names[i] = target.arch end

---@class Scope
---@field operator string
---@field keys table<string, table>
---@field names string[] of the keys
---@field defined Definitions

local function range_of(key)
  if key.min and key.max then return (" from %d to %d"):format(key.min, key.max) end
  return key.min and " of at least " .. key.min or key.max and " of at most " .. key.max or ""
end

local function fits(value, key)
  if math.type(value) ~= "integer" then return false end
  return value >= (key.min or value) and value <= (key.max or value)
end

---What the key takes, if `value` is not that.
---@return string?
local function wanted_instead(value, key)
  if key.type == "integer" then
    return not fits(value, key) and "a whole number" .. range_of(key) or nil
  elseif key.type == "integers" then
    local valid = type(value) == "table" and #value == (key.count or #value)
    for _, item in ipairs(valid and value or {}) do valid = valid and fits(item, key) end
    return not valid and ("a list of %swhole numbers%s"):format(
      key.count and key.count .. " " or "", range_of(key)) or nil
  elseif key.type == "strings" or key.type == "names" then
    local valid = type(value) == "string" or type(value) == "table" or key.type == "names" and type(value) == "boolean"
    for _, item in ipairs(type(value) == "table" and value or {}) do
      valid = valid and type(item) == "string"
    end
    return not valid and (key.type == "names" and "true, false, " or "") .. "a string or a list of strings" or nil
  elseif type(value) ~= key.type then
    return key.type == "boolean" and "true or false" or "a string"
  end
  return nil
end

---@param scope Scope
local function check_value(value, key, where, scope)
  local wanted = wanted_instead(value, key)
  if wanted then
    local several = type(value) == "table" and value[1] and not wanted_instead(value[1], key)
    words.mistake(where, "key '%s' takes %s, not %s%s", key.name, wanted, words.show(value),
      several and "; for several values write each " .. words.show(value) or "")
  end
  local values = key.values or key.name == "arch" and arch_names
  if values and not words.among(value, values) then
    words.mistake(where, "key '%s' cannot be %s%s",
      key.name, words.show(value), words.suggest(tostring(value), values))
  end
  if not key.check then return end
  local message, word, candidates = key.check(value, scope.defined)
  if message then
    words.mistake(where, "key '%s': %s%s", key.name, message:gsub("%c", "?"),
      word and words.suggest(word, candidates) or "")
  end
end

---What a product or a factor amounts to.
---@class Summary
---@field count integer
---@field without_arch integer of the combinations; each is tried on every target
---@field sets table<string, string> the keys that some combination sets, and where
---@field lacks table<string, string> the required keys that some combination lacks, and where

local function refuse_past_limit(count, where)
  if count > MAX_COMBINATIONS then
    words.mistake(where, "the config multiplies out to more than %d combinations", MAX_COMBINATIONS)
  end
end

local check_product

---@param factor Factor
---@param scope Scope
---@return Summary
local function check_key(factor, scope)
  local name = assert(factor.key)
  if not scope.keys[name] then
    words.mistake(factor.where, "unknown key %s in %s%s",
      words.quote(name), scope.operator, words.suggest(name, scope.names))
  end
  for i, value in ipairs(factor.values) do
    check_value(value, scope.keys[name], factor.wheres[i], scope)
  end
  factor.wheres = nil
  local count = #factor.values
  return {
    count = count, without_arch = name == "arch" and 0 or count,
    sets = { [name] = factor.where }, lacks = {},
  }
end

---@param factor Factor
---@param scope Scope
---@return Summary
local function check_alternatives(factor, scope)
  local sum = { count = 0, without_arch = 0, sets = {}, lacks = {} }
  for _, alternative in ipairs(factor.alternatives) do
    local part = check_product(alternative, scope)
    alternative.first = sum.count
    sum.count, sum.without_arch = sum.count + part.count, sum.without_arch + part.without_arch
    refuse_past_limit(sum.count, factor.where)
    for name, where in pairs(part.sets) do sum.sets[name] = sum.sets[name] or where end
    for name, where in pairs(part.lacks) do sum.lacks[name] = sum.lacks[name] or where end
  end
  return sum
end

---@param product Product
---@param scope Scope
---@return Summary
function check_product(product, scope)
  local whole = { count = 1, without_arch = 1, sets = {}, lacks = {} }
  for _, name in ipairs(scope.names) do
    if scope.keys[name].required then whole.lacks[name] = product.where end
  end
  for _, factor in ipairs(product.factors) do
    local part = (factor.key and check_key or check_alternatives)(factor, scope)
    if part.count == 0 then words.mistake(factor.where, "an empty `each` yields no instance") end
    factor.count = part.count
    whole.count = whole.count * part.count
    whole.without_arch = whole.without_arch * part.without_arch
    refuse_past_limit(whole.count, product.where)
    for _, name in ipairs(words.keys(part.sets)) do
      if whole.sets[name] then
        words.mistake(part.sets[name], "key '%s' is set twice; it is also at %s",
          name, whole.sets[name])
      end
      whole.sets[name] = part.sets[name]
      -- Where siblings set a required key, the alternative that lacks it is the one to blame.
      if whole.lacks[name] then whole.lacks[name] = part.lacks[name] end
    end
  end
  product.count = whole.count
  return whole
end

---Raises the first mistake. Otherwise returns the config with its counts filled in.
---@param config { entries: Entry[], definitions: Declared[] }
---@return { entries: Entry[], definitions: Definition[], count: integer }
function check.config(config)
  local compiled = definitions.compile(config.definitions)
  local defined, scopes = definitions.by_name(compiled), {}
  for _, operator in ipairs(operators) do
    local scope = { operator = operator.name, keys = {}, names = {}, defined = defined }
    for i, key in ipairs(operator.keys) do scope.keys[key.name], scope.names[i] = key, key.name end
    scopes[operator.name] = scope
  end
  local count, plans = 0, 0
  for _, entry in ipairs(config.entries) do
    local summary = check_product(entry, scopes[entry.operator])
    local missing = words.keys(summary.lacks)[1]
    if missing then
      words.mistake(summary.lacks[missing], "%s needs the key '%s'", entry.operator, missing)
    end
    entry.first, count = count, count + summary.count
    plans = plans + summary.count + summary.without_arch * (#arch_names - 1)
    refuse_past_limit(plans, entry.where)
  end
  return { entries = config.entries, definitions = compiled, count = count }
end

return check
