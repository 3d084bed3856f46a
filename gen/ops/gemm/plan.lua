-- From one combination of a config's choices to everything that is known about a GEMM instance.

local activations = require "activations"
local choose_weights = require "gemm.weights"
local describe = require "gemm.describe"
local epilogue = require "gemm.epilogue"
local lists = require "lists"
local plans = require "plans"
local rejection = require "rejection"
local targets = require "hardware.targets"
local types = require "hardware.types"

local unless = rejection.unless

---@alias Extent {m: integer, n: integer}

---@class TileOrder
---@field group_rows integer
---@field stagger integer K tiles by which each column of tiles begins further on than the one before
---@field by_expert boolean whether an expert's blocks stay together
---@field by_xcd boolean whether it undoes the round-robin over XCDs
---@field spares_xcds? boolean whether it does so unasked
---@field has_reciprocals boolean whether a block finds its tile by multiplying

---@class GemmMma one wave's matrix instructions for one K tile
---@field atom Atom
---@field shape string
---@field atoms Extent that it accumulates, on each side
---@field parts integer of the K tile
---@field slots integer instructions
---@field order Layout from a slot to its atom of a and b, its step and its part
---@field scale_blocks integer B's block scales that it needs
---@field columns integer of one wgmma
---@field any_layout? boolean whether it has a wgmma for each layout, and the call picks one
---@field promoted? boolean whether wgmma sums each K tile apart
---@field alternates? boolean whether it does so in two sets of registers, in turn
---@field paired? boolean whether two atoms take their rows of B in turn
---@field swapped? boolean whether A's rows are on wgmma's N side
---@field heights integer[] how many of those it can multiply, the most first; empty unless swapped

---@class GemmOutput
---@field vector integer
---@field run integer columns that a lane finishes at once; a general instance's may end past N
---@field exact boolean whether the epilogue computes in double, for 32-bit integers
---@field atomic boolean whether slices of K can be added to E as they end
---@field workspace boolean whether they can go to the workspace
---@field stream_k boolean whether the last of a tile's slices to end can add the others' sums
---@field joins_many? boolean whether its sums are so few that it can do so for dozens of slices
---@field slices_at_once? integer that it then reads together
---@field cluster_slices integer the most slices that can meet in a cluster's LDS; 1 for none
---@field is_direct? boolean whether finished sums leave straight from their registers
---@field direct_rows? integer of a lane, whose terms are then loaded together
---@field terms_ahead? boolean whether they are so few that they are loaded before the loop
---@field shuffles? boolean whether lockstep or pingpong sends any sums through the C-shuffle
---@field shuffle Shuffle
---@field early_terms boolean whether a piece's D values are all loaded before its sums move
---@field term_registers integer that those would take
---@field shuffle_at integer in LDS
---@field partial_at integer where warpgroups that divide K leave their sums
---@field rounded_columns? integer of a piece, where sums are rounded before they pass through LDS
---@field rounded_rows? integer
---@field quantises? boolean whether an expert's intermediate can leave in blocks of 8 bits, with their scales
---@field rounds_terms? boolean whether D values or row scales join them there
---@field tma_store? boolean whether TMA stores those pieces
---@field stores_late? boolean whether they leave during the next tile

---@class GemmLds: Lds
---@field operands Operand[] that pass through it

---@class GemmRegisters: Registers
---@field spare integer during the epilogue
---@field operands integer that wgmma needs beside its sums
---@field separate_sums? boolean whether the sums need the accumulator registers

---@class GemmPlan: Plan
---@field op string
---@field role? "gate_up"|"down" which of an expert's products it is; then its rows are gathered
---@field presorted? boolean whether its rows of A lie in sorted order instead
---@field dtype Type
---@field out Type a general instance has none
---@field sum string the type of finished sums
---@field scale string
---@field scales_a boolean whether A has scales too, and so can be quantised by a launch before it
---@field gate string
---@field activation? Activation unless it is "none" or "any"
---@field sides integer 2 for gate and up
---@field layout string
---@field realigns boolean whether a launch before it copies an A or B whose rows it cannot load
---@field epilogue Epilogue
---@field a Operand
---@field b Operand
---@field operands Operand[]
---@field weights Weights
---@field tile {m: integer, n: integer, k: integer, depth: integer, row_bytes: integer} `k` counts pairs in mxfp4
---@field waves {m: integer, n: integer, k: integer}
---@field wave_tile Extent
---@field cluster Extent
---@field order TileOrder
---@field mma GemmMma
---@field loop GemmLoop
---@field row_scales? RowScales
---@field promotion? Promotion
---@field ring GemmRing
---@field output GemmOutput
---@field lds GemmLds
---@field registers GemmRegisters

local MATHEMATICS = { "dtype", "scale", "weights", "zeros", "gated", "epilogue", "a_op", "b_op" }

local pipelines = {
  lockstep = require "gemm.staged",
  pingpong = require "gemm.staged",
  producer = require "gemm.producer",
}

---@param plan GemmPlan
local function choose_inputs(plan)
  local choices, target = plan.choices, plan.target
  local dtype = choices.dtype or "bf16"
  dtype = dtype == "fp8" and target.fp8 or dtype
  unless(
    targets.atoms_for(target, dtype)[1],
    "%s has no %s%s",
    plan.arch,
    dtype,
    target.fp8 and dtype:find "^e%dm" and "; its fp8 is " .. target.fp8 or ""
  )
  plan.dtype = types.named[dtype]
  plan.scale = choices.scale or "none"
  plan.gate = choices.gated or "none"
  plan.sides = plan.gate == "none" and 1 or 2
  choose_weights(plan)
  local takes_scales = plan.weights.bits == 8 and not plan.weights.scale_bytes
  unless(plan.scale == "none" or takes_scales, "scales are for 8-bit inputs or weights, not %s", dtype)
  if plan.general then
    plan.scale = plan.scale == "block" and "block" or takes_scales and "any" or "none"
  end
  plan.scales_a = plan.dtype.bytes == 1 and (plan.scale ~= "none" or plan.weights.mx)
  plan.sum = plan.scale == "block" and "f32" or assert(plan.dtype.sum)
end

---@param plan GemmPlan
---@param definitions table
local function choose_mathematics(plan, definitions)
  local choices = plan.choices
  local wanted = choices.epilogue or "none"
  plan.activation = activations.named(plan.gate, definitions)
  if plan.general and plan.activation and plan.activation.constant then
    plan.gate, plan.activation = "any", nil
  end
  if plan.general then
    for _, key in ipairs { "out", "layout", "vector", "realign", "loads" } do
      unless(choices[key] == nil, "a general instance has no choice of %s", key)
    end
    plan.layout, plan.output.exact = "any", plan.sum == "i32" and not plan.role
    plan.epilogue = epilogue.plan(epilogue.has_defined(wanted, definitions) and wanted or "any", definitions)
  else
    local out = choices.out or plan.dtype.outputs[1]
    unless(lists.contains(plan.dtype.outputs, out), "%s inputs cannot give %s", plan.dtype.name, out)
    unless(out ~= "i32" or plan.scale == "none", "scaled inputs cannot give i32")
    unless(out ~= "i32" or plan.sides == 1, "a gated product cannot give i32")
    plan.out, plan.layout, plan.output.exact = types.named[out], choices.layout or "nt", out == "i32"
    plan.epilogue = epilogue.plan(wanted, definitions, plan.out)
  end
  -- Partial sums pass through no type but f32. An expert's terms do so whatever its `out`.
  local in_f32 = plan.general or plan.out.name == "f32"
  plan.output.atomic = plan.role == "down" or not plan.role and plan.epilogue.affine and plan.sides == 1 and in_f32
  plan.output.workspace = plan.role ~= "down"
end

---@param plan GemmPlan
---@param index integer 1 for A, 2 for B, 3 for E
---@param type Type
---@return integer
local function vector_width(plan, index, type)
  if plan.general then
    return 1
  end
  local width = plan.choices.vector and plan.choices.vector[index] or 16 // type.bytes
  unless(16 % (width * type.bytes) == 0, "%d elements of %s do not divide 16 bytes", width, type.name)
  return width
end

---@param plan GemmPlan
---@param definitions table
local function choose_operands(plan, definitions)
  plan.operands = {}
  for index, name in ipairs { "a", "b" } do
    local transposed = plan.layout:sub(index, index) == (name == "a" and "t" or "n")
    ---@diagnostic disable-next-line: missing-fields
    plan.operands[index] = { -- the pipeline fills in the rest
      name = name,
      axis = name == "a" and "row" or "column",
      rows = name == "a" and plan.tile.m or plan.tile.n,
      source = plan.general and (plan.role and "gathered" or "any") or transposed and "transposed" or "registers",
      vector = vector_width(plan, index, plan.dtype),
      elementwise = definitions.elementwise[plan.choices[name .. "_op"]],
    }
  end
  plan.a, plan.b = table.unpack(plan.operands)
  unless(not (plan.weights.mx and plan.a.elementwise), "an MX type takes no a_op")
  if plan.op == "flatmm" then
    unless(plan.general or plan.b.vector * plan.dtype.bytes == 16, "packed weights are loaded 16 bytes wide")
    plan.b.source = "packed"
  end
  plan.b.once = plan.choices.nontemporal
  unless(not plan.b.once or plan.target.nontemporal and not plan.general,
    "nontemporal is for specialised instances on AMD")
  plan.output.vector = vector_width(plan, 3, plan.out)
  -- Built-in steps are interpreted, so several sums share each decision.
  plan.output.run = plan.epilogue.name == "any" and not plan.role and 4 or plan.output.vector
end

--- A general instance has one tile for all sizes, as large as a wave's registers allow.
---@param plan GemmPlan
---@return integer[]
local function usual_tile(plan)
  local target, atom = plan.target, targets.atoms_for(plan.target, plan.dtype.name)[1]
  if plan.general and plan.pipeline == "producer" then
    if plan.weights.expanded then return { 128 // plan.sides, 128, 128 } end
    return { 128, 128 // plan.sides, 128 // plan.dtype.bytes }
  end
  local crowded = plan.general and target.wave_registers <= 256
  local depth = math.max(crowded and 1 or 2 // atom.chunks, plan.weights.density) * atom.k * atom.parts
  depth = math.max(depth, (target.usual_row_bytes or crowded and 64 or 0) // plan.dtype.bytes)
  if plan.weights.mx then return { plan.general and 32 or 64, 128 // plan.sides, 256 } end
  if not plan.general then return { plan.op == "flatmm" and 32 or 128, 128, depth } end
  local rows = (plan.scale == "block" or plan.weights.expanded) and 64 or 128
  if crowded and plan.op == "flatmm" then rows = rows // 2 end -- each wave holds all its rows of A
  return { rows, crowded and plan.dtype.bytes == 4 and 64 or 128 // plan.sides, depth }
end

---@param plan GemmPlan
local function choose_tiling(plan)
  local choices = plan.choices
  local tile = choices.tile or usual_tile(plan)
  local cluster = choices.cluster or { 1, 1 }
  local row_bytes = tile[3] * plan.dtype.bits // 8
  unless(row_bytes > 0, "the tile's K is less than a byte")
  plan.tile = { m = tile[1], n = tile[2], k = row_bytes // plan.dtype.bytes, depth = tile[3], row_bytes = row_bytes }
  plan.cluster = { m = cluster[1], n = cluster[2] }
  local order = plan.order
  order.group_rows = choices.group_rows or describe.USUAL_GROUP_ROWS
  unless(order.group_rows % cluster[1] == 0, "group_rows must be a multiple of the cluster's %d rows", cluster[1])
  order.stagger = choices.stagger or 0
  unless(order.stagger == 0 or not plan.general, "a general instance has no choice of stagger")
  unless(order.stagger == 0 or cluster[2] == 1, "columns of tiles that share A cannot be staggered")
  order.by_expert, order.by_xcd = choices.order == "expert", choices.order == "xcd"
  unless(not order.by_xcd or plan.target.has_xcds, "%s has no XCDs", plan.arch)
  order.spares_xcds = plan.target.has_xcds and not plan.general and not order.by_xcd
  order.has_reciprocals = not plan.general and plan.pipeline ~= "producer"
end

--- Which way round the operands are multiplied, and how slices of K can meet.
---@param plan GemmPlan
local function choose_forms(plan)
  local choices, producer = plan.choices, plan.pipeline == "producer"
  for _, key in ipairs { "swap_ab", "heights", "cluster_k", "stream_k" } do
    unless(not choices[key] or not plan.general, "a general instance has no choice of %s", key)
    unless(not choices[key] or producer or key == "stream_k", "only the producer pipeline has %s", key)
  end
  local expands = producer and plan.weights.expanded
  unless(choices.swap_ab ~= false or not expands, "producer always swaps 4-bit weights with A")
  plan.mma.swapped, plan.mma.heights = choices.swap_ab or expands, {}
  unless(not choices.heights or plan.mma.swapped, "heights need swap_ab")
  plan.presorted = choices.presorted
  plan.output.stream_k, plan.output.cluster_slices = choices.stream_k == true, 1
end

---@param op string
---@param choices table
---@param definitions table
---@param role? "gate_up"|"down"
---@return GemmPlan
local function plan_instance(op, choices, definitions, role)
  local needs_registers = choices.dtype == "f32" or definitions.elementwise[choices.a_op]
    or definitions.elementwise[choices.b_op] or (types.weights[choices.weights] or {}).bits == 8
  local usual = not role and not needs_registers and plans.general_pipeline(choices, MATHEMATICS) or nil
  ---@type GemmPlan
  local plan = plans.begin(choices, "gemm", { "weights", "order", "output" }, usual)
  plan.op, plan.role = op, role
  plan.realigns = choices.realign == true
  choose_inputs(plan)
  local prefetches = role == "down" or role and plan.pipeline == "producer"
  local follows = role or plan.realigns or plan.scales_a or plan.scale == "block" or plan.weights.permutes
  plan.launch.awaits = prefetches and "late" or follows and "first" or nil
  local expands = plan.pipeline == "producer" and plan.weights.expanded
  unless(not choices.group or expands and not plan.general, "this instance takes any group")
  local k_waves = choices.k_waves or 1
  unless(k_waves == 1 or expands and k_waves <= 4 or plan.pipeline == "lockstep" and not plan.general,
    "k_waves is for a specialised lockstep instance, and up to 4 for producer with 4 bits")
  unless(not choices.reads or plan.pipeline ~= "producer", "producer has no choice of reads")
  choose_forms(plan)
  choose_mathematics(plan, definitions)
  choose_tiling(plan)
  choose_operands(plan, definitions)
  pipelines[plan.pipeline](plan)
  local output = plan.output
  unless(not output.stream_k or plan.waves.m * plan.waves.n <= 16, "stream_k has counters for 16 waves")
  output.term_registers = plan.general and 0 or epilogue.term_registers(plan)
  output.early_terms = not plan.general
    and output.vector * plan.out.bytes == 16
    and output.term_registers <= plan.registers.spare
  output.direct_rows = output.is_direct and epilogue.rows_at_once(plan) or nil
  describe.complete(plan)
  return plan
end

return {
  --- One of an expert's products: a flatmm of gathered rows. It rejects by raising.
  ---@param role "gate_up"|"down"
  ---@param choices table
  ---@return GemmPlan
  for_experts = function(role, choices)
    return plan_instance("flatmm", choices, { epilogue = {}, elementwise = {}, activation = {} }, role)
  end,

  ---@param op "gemm"|"flatmm"
  ---@return fun(choices: table, definitions: table): GemmPlan?, string?
  planner = function(op)
    return plans.with_any_waves(function(choices, definitions)
      return plan_instance(op, choices, definitions)
    end)
  end,

  ---@param plan GemmPlan
  ---@return table
  general = function(plan)
    local choices = plan.choices
    return {
      general = true,
      arch = plan.arch,
      dtype = plan.dtype.name,
      scale = choices.scale,
      weights = choices.weights,
      zeros = choices.zeros,
      gated = choices.gated,
      epilogue = choices.epilogue,
      a_op = choices.a_op,
      b_op = choices.b_op,
    }
  end,
}
