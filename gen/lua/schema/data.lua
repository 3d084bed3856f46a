-- Descriptions as plain data: for the Python module, and for a program that was built without them.
local c_text = require "schema.c_text"
local types = require "hardware.types"

local data = {}

local function listed(item)
  local list = {}
  for i, value in ipairs(item) do list[i] = value end
  return list
end

---@param group Group|Member
local function member_data(group, name)
  return {
    name = name, kind = group.kind, ctype = c_text.type_of(group), count = group.count, words = group.words,
    default = group.default, like = group.like, limit = group.limit, factor = group.factor, option = group.option,
    axes = group.is_tensor and listed(group) or nil, type = group.is_tensor and group.type or nil,
    optional = group.optional, in_place = group.in_place, in_config = group.in_config, of_scales = group.of_scales,
  }
end

---@param op Description
---@return table
function data.of(op)
  local result = { name = op.name, doc = op.doc, members = {} }
  result.reference = op.reference or op.is_single_pass and {} or nil -- that one's is in tools/ops/NAME/
  result.entry, result.quantised = op.entry, op.quantised
  for i, member in ipairs(op.members) do result.members[i] = member_data(member, member.name) end
  for _, item in ipairs(op.declarations) do
    local list = item.kind .. "s"
    result[list] = result[list] or {}
    local entry = { name = item.name, value = item.kind == "constant" and item[1] or nil }
    for _, part in ipairs(item.kind == "constant" and {} or item) do
      entry.parts = entry.parts or {}
      for _, name in ipairs(part.names or { false }) do
        table.insert(entry.parts, name and member_data(part, name) or part[1] or part)
      end
    end
    table.insert(result[list], entry)
  end
  return result
end

---@return { name: string, code: integer, python?: string }[] those that a call can name
function data.types()
  local list = {}
  for _, type in ipairs(types.list) do
    list[#list + 1] = (type.python or type.elements) and { name = type.name, code = type.code, python = type.python }
  end
  return list
end

return data
