-- Finds the operators' descriptions, checks them, and fills in all that they leave unsaid.
local native = require "host.native"
local single_pass = require "schema.single_pass"
local words = require "schema.words"

local describe = {}

---A Group of one name.
---@class Member: Group
---@field name string

---@class Description
---@field name string
---@field doc string
---@field entry? string what its three functions are named after; ts_NAME by default
---@field uses string[] the operators whose runtime it builds on
---@field declarations table[] public enumerations, structs, constants and functions
---@field arguments Group[]
---@field released_through? string the last argument of the first release
---@field keys Group[] in the order of the canonical line
---@field kernel { declarations: table[]?, base: string?, [integer]: Group }|string or whose it shares
---@field row Group[]|string likewise
---@field traits string[]
---@field config fun(): Operator its config keys, and its plan
---@field is_single_pass? boolean with code of its own. Its tensors list their axes, which is all that a binding needs
---@field reference? string[] only a single-pass operator has these seven
---@field starts_early? boolean whether its launch may overlap the last, for which `pass.open` then waits
---@field config_keys? Key[]
---@field plan? fun(plan: table): string?
---@field tensors Member[]
---@field result Member
---@field quantised? QuantisedOutput
---@field members Member[] these three are derived
---@field line Member[]
---@field fields Member[]

---Groups may stand in lists of their own, as when operators share them.
---@return Group[]
local function flattened(list, into)
  into = into or {}
  for _, item in ipairs(list) do
    if item.names then table.insert(into, item) else flattened(item, into) end
  end
  return into
end

---@param groups Group[]
---@return Member[] which can also be looked up by name
local function one_by_one(groups, owner)
  local list = {}
  for _, group in ipairs(groups) do
    for _, name in ipairs(group.names) do
      if not name:find "^[a-z][a-z0-9_]*$" then error(("%s: '%s' is no lower-case name"):format(owner, name), 0) end
      if list[name] then error(("%s has '%s' twice"):format(owner, name), 0) end
      local like_group = { __index = group, __len = function() return #group end }
      list[name] = setmetatable({ name = name, index = #list }, like_group)
      table.insert(list, list[name])
    end
  end
  return list
end

---@param list table an Enum, or a Group that lists words
---@return string[]?
local function words_of(list)
  local found = {}
  for i, item in ipairs(list) do found[i] = item[1] or item end
  return found[1] and found
end

local KEY_KINDS = { size = "number", integer = "number", flag = "choice", text = "name" }

---@param key Member
---@param members Member[]
local function complete_key(key, members)
  local member = key.sets ~= false and not key.absent and members[key.sets or key.name] or nil
  key.member = member and member.kind ~= "other" and not member.is_tensor and member or nil
  member = key.member or {}
  key.words = key.switch and { "0", "1" } or words_of(key) or member.words
  key.kind = key.takes or KEY_KINDS[member.kind] or member.kind or key.words and "choice" or "number"
  if key.default == nil and not key.unset then key.default = member.default end
  if key.kind == "type" and key.always then key.default = key.words[1] end
  if key.kind == "name" then key.default = key.default or key.words and key.words[1] or "none" end
end

---@param op Description
---@param named table<string, Description>
local function row_fields(op, named)
  local fields = {}
  for _, field in ipairs(one_by_one(flattened(named[op.row] and named[op.row].row or op.row), op.name)) do
    for _, inner in ipairs(field.row_of and row_fields(named[field.row_of], named) or { false }) do
      local nested = inner and { name = field.name .. "." .. inner.name, kind = inner.kind, later = inner.later }
      table.insert(fields, nested or field)
    end
  end
  return fields
end

---@param op Description
local function complete(op, named)
  op.uses, op.declarations = op.uses or {}, op.declarations or {}
  op.arguments = flattened { words.c "size_t" "size" { doc = ("sizeof(ts_%s_args)"):format(op.name) }, op.arguments }
  op.keys = flattened(op.keys)
  op.members = one_by_one(op.arguments, op.name)
  for _, member in ipairs(op.members) do
    if member.kind == "choice" or member.kind == "type" then member.words = words_of(member.enum or member) end
    member.is_tensor = words.tensor_kinds[member.kind]
  end
  op.line = one_by_one(op.keys, op.name .. "'s problem line")
  for _, key in ipairs(op.line) do complete_key(key, op.members) end
  op.fields = row_fields(op, named)
end

local TAKEN = " activation config_format each elementwise epilogue include operators pass types "

local all

---@return Description[] # sorted, and also by name
function describe.all()
  if all then return all end
  local found = {}
  for _, path in ipairs(native.assets "gen/ops/*/op.lua") do
    local name = path:match "^gen/ops/(.*)/op%.lua$"
    local op = require(name .. ".op")
    if type(op) ~= "table" or op.name ~= name or not name:find "^[a-z][a-z0-9_]*$" then
      error(("%s must return `operator \"%s\" { ... }`, with a name in lower case"):format(path, name), 0)
    end
    if TAKEN:find(" " .. name .. " ") or _G[name] then
      error(("%s: the runtime or a config uses that name already"):format(path), 0)
    end
    if op.entry and not tostring(op.entry):find "^ts_[a-z][a-z0-9_]*$" then
      error(("%s: its `entry` must be a name in lower case that begins with ts_"):format(path), 0)
    end
    if not op.arguments then single_pass.expand(op) end
    found[#found + 1], found[name] = op, op
  end
  for _, op in ipairs(found) do
    complete(op, found)
    if op.reference then single_pass.check(op) end
  end
  all = found
  return all
end

return describe
