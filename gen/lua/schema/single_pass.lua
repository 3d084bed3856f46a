-- Operators that make one pass over memory. Their sizes, types, choices and tensors are all that the
-- runtime and the tools need, so the rest of a description follows from those.
local lists = require "lists"
local quantised = require "schema.quantised"
local row_plan = require "schema.row_plan"
local spelling = require "host.words"
local targets = require "hardware.targets"
local types = require "hardware.types"
local words = require "schema.words"

local single_pass = {}

-- The limits of runtime/core/schema.h.
local MOST = { scalar = 16, type = 4, tensor = 8 }
local MOST_AXES = 3
local TENSORS = words.tensor_kinds
local SCALARS = { size = true, real = true, type = true, choice = true }
local ELEMENT_TYPES = { "bf16", "f16", "f32" }

local OPTIONS = {
  size = { "default", "limit", "in_config" }, real = { "default", "factor" }, type = { "like" }, choice = {},
  tensor = { "type", "optional", "in_place" }, quantised = { "from", "computes_tensor" },
}

local RESERVED = {}
for name in ("a i across batch blocks column columns down end first line row rows start tile tiles"):gmatch "%S+" do
  RESERVED[name] = true
end

local ROW = {
  words.row_number "rows_per_block tile_columns most_columns vector block_cycles",
  words.row_number "starts_early" { later = true },
}

local function options_of(group)
  local options = {}
  for option in pairs(group) do options[#options + 1] = type(option) == "string" and option or nil end
  table.sort(options)
  return options
end

local function check_options(op, group)
  local own = OPTIONS[TENSORS[group.kind] and "tensor" or group.kind]
  local known, name = { "doc", "kind", "ctype", "names", table.unpack(own) }, group.names[1]
  for _, option in ipairs(options_of(group)) do
    if not spelling.among(option, known) then
      error(("%s: '%s' has no option '%s'%s"):format(op.name, name, option, spelling.suggest(option, known)), 0)
    end
  end
  local number = group.default and math.type(group.default)
  if group.default and not (group.kind == "real" and number or number == "integer") then
    error(("%s: '%s' needs a number as its default, and a size a whole one"):format(op.name, name), 0)
  end
end

---Those that the description lists, with what `quantised` stands for in its place.
---@param op Description
---@return Group[]
local function members_of(op)
  local list = {}
  for _, group in ipairs(op) do
    if not (TENSORS[group.kind] or SCALARS[group.kind] or group.kind == "quantised") or group.names[2] then
      error(op.name .. ": each member is one size, real, type, choice, input, output, update or quantised", 0)
    end
    check_options(op, group)
    lists.extend(list, group.kind == "quantised" and quantised.members(op, group) or { group })
  end
  return list
end

local function keys_of_tensor(tensor, name, given, strides)
  if tensor.optional then
    table.insert(given, words.key(name) { switch = true, doc = "whether there is one: " .. (tensor.doc or name) })
  end
  for axis, prefix in ipairs { "ld_", "stride_" } do
    local doc = ("the %s stride of `%s`, in elements"):format(axis == 1 and "row" or "outer", name)
    if #tensor > axis then table.insert(strides, words.key(prefix .. name) { unset = true, doc = doc }) end
  end
end

---A tile of whole rows or of a run of columns, moved 16 bytes at a time where rows are aligned.
local function elementwise_plan(plan)
  plan.threads, plan.vector = 256, plan.unaligned and 1 or 8
  plan.tile_columns = plan.threads * plan.vector
end

---A row's scale needs the whole row. With any other, what a block can hold is a tile of a longer one.
---@param op Description
local function quantising_plan(op, plan)
  local bytes = 2
  for _, tensor in ipairs(plan.tensors) do
    if tensor.is_read then bytes = math.max(bytes, tensor.type.bytes) end
  end
  local reason = row_plan(plan, plan.choices[op.result[#op.result]], bytes)
  plan.tile_columns, plan.most_columns = plan.most_columns, nil
  return reason
end

local INDICES, STRIDES = { "column", "row", "batch" }, { "", " * a.%s.ld", " * a.%s.batch_stride" }

---What templates/pipelines/single_pass.hip.in needs to address a tensor. From the contiguous axis
---outwards, each of its axes is the result's next one of that size.
local function addressed(op, tensor, row)
  local terms, theirs = {}, #op.result + 1
  local found = { name = tensor.name, optional = tensor.optional, type = types.named[row[tensor.type] or tensor.type] }
  found.is_read, found.is_written = tensor.kind ~= "output", tensor.kind ~= "input"
  for axis = #tensor, 1, -1 do
    repeat theirs = theirs - 1 until theirs <= 0 or op.result[theirs] == tensor[axis]
    if theirs <= 0 then
      local message = "%s: '%s' has an axis that '%s' lacks, or in another order"
      error(message:format(op.name, tensor.name, op.result.name), 0)
    end
    local index = INDICES[#op.result + 1 - theirs]
    found.has_columns = found.has_columns or index == "column"
    if index ~= "column" then table.insert(terms, 1, index .. STRIDES[#tensor + 1 - axis]:format(tensor.name)) end
  end
  found.place = terms[1] and table.concat(terms, " + ")
  return found
end

---@param op Description
---@return Operator
local function config_of(op)
  local keys = {
    { name = "arch", type = "string", values = targets.architectures },
    { name = "general", type = "boolean" },
    { name = "aligned", type = "boolean", fills = true },
  }
  local type_members = {}
  for _, member in ipairs(op.members) do
    if member.kind == "type" and not member.of_scales then
      table.insert(type_members, member)
      table.insert(keys, { name = member.name, type = "string", values = member.words, fills = true })
    elseif member.in_config then
      table.insert(keys, { name = member.name, type = "integer", min = 1, max = 1 << 30, fills = true })
    end
  end
  lists.extend(keys, op.config_keys or {})

  local function make_plan(choices)
    local plan = {
      arch = choices.arch, target = targets.named[choices.arch], choices = choices, general = choices.general == true,
      template = ("ops/%s/kernel.hip.in"):format(op.name), name = op.name, operator = op.name,
      row = {}, facts = { choices = choices }, tensors = {}, sizes = {},
      unaligned = choices.general == true or choices.aligned == false,
    }
    for _, member in ipairs(type_members) do
      local standard = member.like and plan.row[member.like] or member.words[1]
      local chosen, lacks = quantised.on_target(plan.target, choices[member.name] or standard)
      if not chosen then return nil, lacks end
      plan.row[member.name] = chosen
      if not member.like then plan.name = plan.name .. "_" .. chosen end
      if member.like and chosen ~= standard then plan.name = plan.name .. "_" .. member.name .. chosen end
    end
    for _, tensor in ipairs(op.tensors) do
      local found = addressed(op, tensor, plan.row)
      if tensor.of_scales then
        plan.scales = found
      else
        plan.tensors[#plan.tensors + 1], plan.tensors[tensor.name] = found, found
      end
    end
    plan.quantiser = quantised.of_plan(op, plan)
    plan.ragged = plan.quantiser and plan.unaligned
    for i, index in ipairs(INDICES) do
      plan.sizes[index] = op.result[#op.result + 1 - i] and "a." .. op.result[#op.result + 1 - i] or 1
    end
    local reason
    if plan.quantiser and not op.plan then
      reason = quantising_plan(op, plan)
    else
      reason = (op.plan or elementwise_plan)(plan)
    end
    reason = reason or plan.quantiser and quantised.unfit(plan)
    if reason then return nil, reason end
    if plan.general and choices.aligned then return nil, "a general instance takes any alignment" end
    local alignment = plan.ragged and 1 or plan.vector
    if choices.aligned == false and (alignment or 1) > 1 then return nil, "its plan needs aligned rows" end
    if plan.unaligned then plan.name = plan.name .. (plan.general and "_general" or "_unaligned") end
    for _, field in ipairs(ROW[1].names) do plan.row[field] = plan[field] or 0 end
    plan.row.starts_early = op.starts_early and 1 or 0
    plan.row.rows_per_block, plan.row.vector = plan.rows_per_block or 1, alignment or 0
    plan.instance = {
      general = plan.general and 1 or 0, threads = plan.threads, dynamic_lds = plan.dynamic_lds or 0,
      blocks_per_cu = plan.blocks_per_cu or math.max(1, 1024 // plan.threads),
    }
    return plan
  end

  local function general(plan)
    local choices = { arch = plan.arch, general = true }
    for _, member in ipairs(type_members) do choices[member.name] = plan.row[member.name] end
    return choices
  end
  return { name = op.name, keys = keys, plan = make_plan, general = general }
end

---Turns the list of its members into the parts that any description has.
---@param op Description
function single_pass.expand(op)
  local scalars, given, strides, kernel = {}, {}, {}, { words.c "long long" "blocks" { doc = "of this launch" } }
  op.arguments, op.declarations, op.row, op.traits = { words.call_members }, {}, { ROW }, {}
  op.reference = op.reference or error(op.name .. " needs a `reference`, which says what it computes", 0)
  for _, group in ipairs(members_of(op)) do
    local name, is_trait = group.names[1], group.kind == "type" and not group.of_scales
    group.is_tensor = TENSORS[group.kind]
    if group.is_tensor then
      keys_of_tensor(group, name, given, strides)
    else
      local leads = is_trait and not group.like
      local required = group.kind == "size" and not group.default
      table.insert(scalars, words.key(name) { required = required, always = leads, doc = group.doc })
    end
    if group.kind == "choice" and not group.enum then
      local enum = ("ts_%s_%s"):format(op.name, name)
      group.enum = words.enum(enum) { prefix = enum:upper() .. "_", table.unpack(group) }
      table.insert(op.declarations, group.enum)
    elseif is_trait then
      table.insert(op.row --[[@as table]], words.row_text(name))
      table.insert(op.traits, name)
    end
    table.insert(op.arguments, group)
    table.insert(kernel, words.passed(name))
  end
  if op.quantised then table.insert(kernel, words.c "ts_pass_scaler" "scaler") end
  local offset = words.key "offset" { doc = "how many elements past an aligned address every tensor begins" }
  op.keys, op.kernel = { scalars, given, strides, offset }, kernel
  op.config = function() return config_of(op) end
end

---@param op Description
function single_pass.check(op)
  local counts, members = { scalar = 0, type = 0, tensor = 0 }, op.members
  local function demand(holds, member, format, ...)
    if not holds then error(("%s: '%s' " .. format):format(op.name, member.name, ...), 0) end
  end
  local function is_kind(name, kind) return members[name] and members[name].kind == kind end
  local function precedes(name, kind, member) return is_kind(name, kind) and members[name].index < member.index end
  op.tensors = {}
  for _, member in ipairs(members) do
    local class = member.is_tensor and "tensor" or SCALARS[member.kind] and "scalar" or false
    for _, sort in ipairs { class, not member.of_scales and member.kind or nil } do
      counts[sort] = counts[sort] and counts[sort] + 1
      demand(not MOST[sort] or counts[sort] <= MOST[sort], member, "is one %s more than %s", sort, MOST[sort])
    end
    demand(not member.is_tensor or not RESERVED[member.name], member, "is a name that kernels use for themselves")
    if member.kind == "choice" or member.kind == "type" then
      demand(member.words, member, "must list its values, with the default first")
      for _, word in ipairs(member.words) do demand(word:find "^[a-z0-9_]+$", member, "cannot be '%s'", word) end
    end
    if member.kind == "type" then
      for _, name in ipairs(member.words) do
        demand(lists.contains(ELEMENT_TYPES, name) or quantised.allows(op, member, name), member,
          "cannot be %s, only bf16, f16 or f32, or for a `quantised` result 8 bits or an MX type", name)
      end
      demand(not member.like or precedes(member.like, "type", member), member, "must be `like` an earlier type")
    elseif member.is_tensor then
      demand(member[1] and not member[MOST_AXES + 1], member, "must list 1 to %d sizes", MOST_AXES)
      for _, axis in ipairs(member) do
        demand(precedes(axis, "size", member), member, "has the axis '%s', which is no earlier size", axis)
      end
      member.type = member.type or op.traits[1]
      demand(precedes(member.type, "type", member) or lists.contains(ELEMENT_TYPES, member.type), member,
        "needs a `type`: an earlier one's name, or bf16, f16 or f32")
      demand(not member.in_place or is_kind(member.in_place, "input"), member, "can be `in_place` only of an input")
      op.result = op.result or member.kind == "output" and not member.optional and member or nil
      table.insert(op.tensors, member)
    end
  end
  if not op.result then error(op.name .. " needs an output that is not optional", 0) end
  if op.quantised then quantised.check(op, demand) end
  for _, tensor in ipairs(op.tensors) do addressed(op, tensor, {}) end
end

return single_pass
