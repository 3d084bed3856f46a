-- The quantised output of a single-pass operator: the members that it adds, and its part of a plan.
local lists = require "lists"
local types = require "hardware.types"
local words = require "schema.words"

local quantised = {}

---@class QuantisedOutput
---@field output string
---@field from? string the type member that values are rounded to first; f32 by default
---@field computes_tensor? boolean whether `scale=tensor` is computed, and the caller's is `static`

---@class Quantiser of a plan
---@field output string
---@field from? Type
---@field is_mx boolean
---@field tallies boolean whether it has the kernel that prepares a tensor's scale

-- The values of a run, whatever their alignment: sixteen lanes then have a block of 128.
quantised.RUN, quantised.BLOCK_LANES = 8, 16

---What `quantised "NAME"` stands for among a description's members.
---@param op Description
---@param group Group
---@return Group[]
function quantised.members(op, group)
  local name, output = group.names[1], nil
  for _, other in ipairs(op) do
    if other == group then break end
    output = output or other.kind == "output" and not other.optional and other or nil
  end
  if op.quantised or not output or output.names[1] ~= name then
    error(("%s: only the result can be `quantised`, once and after its own line"):format(op.name), 0)
  end
  op.quantised = { output = name, from = group.from, computes_tensor = group.computes_tensor }
  local own = group.computes_tensor and "static" or "tensor"
  local scale = words.choice "scale" {
    doc = ("what shares a scale in an 8-bit `%s`. `%s` is the caller's own, and a block is 1x128"):format(name, own),
    table.unpack(words.scales),
  }
  if group.computes_tensor then table.insert(scale, own) else scale.enum = words.scales end
  return {
    scale,
    words.type "scale_type" { "f32", "e8m0", of_scales = true, doc = "of block scales; e8m0 rounds them up" },
    words.output "scales" {
      type = "f32", of_scales = true,
      doc = ("of a quantised %s: one, [rows, 1] or [rows, blocks]. With scale=%s it is only read"):format(name, own),
      table.unpack(output),
    },
  }
end

---Whether a type member may list this type beside the floats.
---@param op Description
---@param member Member
---@param name string
---@return boolean
function quantised.allows(op, member, name)
  if member.of_scales then return true end
  local is_its_type = op.quantised ~= nil and (op.members[op.quantised.output].type or op.traits[1]) == member.name
  return is_its_type and lists.contains(words.quantised_types, name)
end

---@param op Description
---@param demand fun(holds: any, member: Member, format: string, ...: any)
function quantised.check(op, demand)
  local own, output = assert(op.quantised), op.result
  local its_type, from = op.members[output.type], op.members[own.from]
  demand(its_type, output, "is `quantised`, so its `type` must be a member")
  demand(not own.from or from and from.kind == "type" and from ~= its_type and not from.of_scales, output,
    "must be quantised `from` another type member")
  demand(not (own.computes_tensor and op.plan), output, "has `computes_tensor`, so its kernel must be elementwise")
  for _, member in ipairs(op.members) do
    local source = op.members[member.like or member.is_tensor and member.type]
    demand(member == output or source ~= its_type, member, "cannot have the type of the quantised '%s'", output.name)
    demand(not (source and source.of_scales), member, "cannot have the type of the scales")
    demand(not member.is_tensor or member.name ~= "run", member, "is a name that kernels use for themselves")
  end
end

---The target's own name for a config's type, or nil and why it has none.
---@param target Target
---@param name string
---@return string?, string?
function quantised.on_target(target, name)
  if name ~= "fp8" and not types.named[name].twin then return name end
  if not target.fp8 then return nil, ("%s has no %s"):format(target.arch, name) end
  if name == "fp8" then return target.fp8 end
  if name:match "fnuz" == target.fp8:match "fnuz" then return name end
  return nil, ("%s has no %s; its fp8 is %s"):format(target.arch, name, target.fp8)
end

---@param op Description
---@param plan table
---@return Quantiser? # nil if this instance's output is not quantised
function quantised.of_plan(op, plan)
  local own = op.quantised
  if not own or plan.tensors[own.output].type.bytes > 1 then return nil end
  local is_mx = plan.tensors[own.output].type.elements ~= nil
  local tallies = own.computes_tensor == true and not is_mx
  return { output = own.output, from = types.named[plan.row[own.from]], is_mx = is_mx, tallies = tallies }
end

---@param plan table
---@return string? why the steps of a quantised output cannot work with it
function quantised.unfit(plan)
  local lanes = plan.threads // (plan.rows_per_block or 1)
  local tile = plan.tile_columns or 0
  local has_whole_blocks = lanes % quantised.BLOCK_LANES == 0 and tile == (plan.runs and tile or 0)
  if plan.vector == quantised.RUN and has_whole_blocks then return nil end
  return "a quantised result needs a vector of 8, a multiple of 16 threads a row, and whole rows or `runs`"
end

return quantised
