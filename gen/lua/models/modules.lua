-- The names that a checkpoint gives its modules.
local words = require "host.words"

local modules = {}

local MAX_DEPTH = 8

---@type table<string, string[]> one sandbox reads one family
local known = {}

---@param family Family
---@param name string
---@param depth integer
---@param into string[]
local function expand(family, name, depth, into)
  local block, rest = name:match("^%$([%w_]+)(.*)")
  if not block then
    into[#into + 1] = name:lower()
    return
  end
  if not family.modules[block] or depth > MAX_DEPTH then
    error(("the family %s does not define the module $%s"):format(words.quote(family.name), block), 0)
  end
  for _, outer in ipairs(family.modules[block]) do expand(family, outer .. rest, depth + 1, into) end
end

---The names that a module may have within its layer, the usual one first. '#' is an expert's number.
---@param family Family
---@param module string|string[] a key of the family's `modules`, or names, which may begin with $key
---@return string[]
function modules.names(family, module)
  local label = type(module) == "table" and table.concat(module, " ") or module
  if not known[label] then
    known[label] = {}
    for _, name in ipairs(type(module) == "table" and module or family.modules[module] or { module }) do
      expand(family, name, 0, known[label])
    end
  end
  return known[label]
end

---What may stand before a layer's number: the family's own names first, then those that the same
---decoder has within a multimodal model or without its head.
---@param family Family
---@return string[]
function modules.stems(family)
  local own = modules.names(family, "layers")
  local stems = table.move(own, 1, #own, 1, {})
  for _, stem in ipairs(own) do
    local inner = stem:match("^[^.]+%.(.*)") or stem
    for _, other in ipairs {
      "model.language_model." .. inner, "language_model." .. stem, "language_model." .. inner,
      "model.text_model." .. inner, "thinker." .. stem, "llm." .. stem, "language." .. stem, inner,
    } do
      if not words.among(other, stems) then stems[#stems + 1] = other end
    end
  end
  return stems
end

return modules
