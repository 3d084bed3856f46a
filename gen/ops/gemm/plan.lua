-- From one combination of a config's choices to everything that is known about a GEMM instance.

local describe = require "gemm.describe"
local epilogue = require "gemm.epilogue"
local lists = require "lists"
local rejection = require "rejection"
local targets = require "hardware.targets"
local types = require "hardware.types"

local unless = rejection.unless

---@class GemmPlan
---@field op string
---@field stage? "gate_up"|"down" set where rows are sorted by expert
---@field name string
---@field arch string
---@field template string
---@field choices table
---@field target Target
---@field general boolean
---@field dtype Type
---@field out Type a general instance has none
---@field sum string the type of finished sums
---@field scale string
---@field scale_blocks integer B's scales that a wave needs for a K tile
---@field weights string
---@field density integer weights in the space of one element of A
---@field gate string
---@field activation? string an expert's, which stands in for `gate`
---@field sides integer 2 for gate and up
---@field layout string
---@field exact boolean whether the epilogue computes in double, for 32-bit integers
---@field epilogue Epilogue
---@field adds_atomically boolean whether slices can be added to E as they end
---@field pipeline string
---@field tile {m: integer, n: integer, k: integer}
---@field row_bytes integer of K in one tile
---@field cluster {m: integer, n: integer}
---@field group_rows integer
---@field stagger integer K tiles by which each column of tiles begins further on than the one before
---@field by_expert boolean whether the tile order keeps an expert's blocks together
---@field by_xcd boolean whether it undoes the round-robin over XCDs
---@field a Operand
---@field b Operand
---@field operands Operand[]
---@field vector_e integer
---@field atom Atom
---@field atom_shape string
---@field waves {m: integer, n: integer}
---@field wave_tile {m: integer, n: integer}
---@field atoms {m: integer, n: integer} that one wave accumulates, on each side
---@field threads integer
---@field parts integer of a K tile
---@field slots integer matrix instructions of a wave for one K tile
---@field stages integer
---@field steps Step[]
---@field shuffle Shuffle
---@field lds_bytes integer
---@field lds_map {name: string, offset: integer, bytes: integer}[]
---@field registers integer an estimate
---@field spare_registers integer during the epilogue
---@field early_terms boolean whether a piece's D values are all loaded before its sums move
---@field blocks_per_cu integer
---@field launch_bound integer
---@field step_cycles integer
---@field wait_cycles integer
---@field tile_cycles integer
---@field instance table the registry's rows
---@field row table
---@field facts table for the manifest
--- Lockstep and pingpong:
---@field direct? boolean
---@field usual_loads? string
---@field lds_operands Operand[]
---@field weight_stages? integer register sets of packed weights
---@field usual_weight_stages? integer
---@field ragged_weights? boolean whether K may end inside a chunk of packed weights
---@field slot_order Layout from a slot to its atom of a and b, its step and its part
---@field prologue Step[][]
---@field turns integer in the loop's text
---@field buffers integer
---@field usual_buffers integer
---@field lds_buffers {offset: integer, bytes: integer}[]
---@field rule? string the sequencer
---@field pinned? boolean
---@field separate_sums? boolean whether the sums need the accumulator registers
---@field first_wait integer direct loads that may be in flight when the first tile is read
--- Producer:
---@field persistent? boolean
---@field consumers integer
---@field k_waves integer warpgroups that share a part of the tile, and divide each stage's K
---@field partial_offset integer where all but the first of them leave their sums
---@field rounded_columns? integer of a piece, where sums are rounded before they pass through LDS
---@field rounds_terms? boolean whether D values or row scales join them there
---@field stores_late? boolean whether those pieces leave during the next tile
---@field skips_padding? boolean whether a warpgroup without rows leaves its products out
---@field full_arrivals integer that fill a stage
---@field notice_bytes integer
---@field notice_offset integer
---@field promoted? boolean whether each K tile is summed apart
---@field product_columns integer of one wgmma
---@field scale_bytes integer of a stage
---@field scales_offset integer
---@field matrix_cycles integer for one K tile
---@field operand_registers integer that a multiplying thread needs beside its sums
---@field least_group? integer 4-bit weights
---@field usual_group? boolean
---@field group_box_bytes? integer a stage's group scales of one side
---@field loaded_bytes integer into one stage
---@field stage_bytes integer
---@field shuffle_offset integer
---@field mbarrier_offset integer
---@field boxed_output? boolean
---@field producer_registers? integer
---@field consumer_registers? integer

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
  unless(plan.scale == "none" or plan.dtype.bytes == 1, "scales are for 8-bit inputs, not %s", dtype)
  plan.weights, plan.gate = plan.op == "gemm" and "plain" or choices.weights or "dtype", choices.gated or "none"
  plan.sides = plan.gate == "none" and 1 or 2
  plan.density = (plan.weights == "int4" or plan.weights == "mxfp4") and 4 or 1
  unless(plan.op == "gemm" or plan.dtype.bytes < 4, "only gemm takes f32")
  unless(plan.density == 1 or plan.dtype.bytes == 2, "%s weights go with bf16 or f16", plan.weights)
  if plan.general then
    plan.scale = plan.scale == "block" and "block" or plan.dtype.bytes == 1 and "any" or "none"
    plan.gate = plan.sides == 2 and "any" or "none"
  end
  plan.sum = plan.scale == "block" and "f32" or assert(plan.dtype.sum)
end

---@param plan GemmPlan
---@param definitions table
local function choose_mathematics(plan, definitions)
  local choices = plan.choices
  local wanted = choices.epilogue or "none"
  if plan.general then
    for _, key in ipairs { "out", "layout", "vector", "loads" } do
      unless(choices[key] == nil, "a general instance has no choice of %s", key)
    end
    plan.layout, plan.exact = "any", plan.sum == "i32" and not plan.stage
    plan.epilogue = epilogue.plan(definitions.epilogue[wanted] and wanted or "any", definitions)
  else
    local out = choices.out or plan.dtype.outputs[1]
    unless(lists.contains(plan.dtype.outputs, out), "%s inputs cannot give %s", plan.dtype.name, out)
    unless(out ~= "i32" or plan.scale == "none", "scaled inputs cannot give i32")
    unless(out ~= "i32" or plan.sides == 1, "a gated product cannot give i32")
    plan.out, plan.layout, plan.exact = types.named[out], choices.layout or "nt", out == "i32"
    plan.epilogue = epilogue.plan(wanted, definitions, plan.out)
  end
  -- Partial sums pass through no type but f32. An expert's terms do so whatever its `out`.
  local in_f32 = plan.general or plan.out.name == "f32"
  plan.adds_atomically = plan.stage == "down" or not plan.stage and plan.epilogue.affine and plan.sides == 1 and in_f32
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
      rows = name == "a" and plan.tile.m or plan.tile.n,
      source = plan.general and "gathered" or transposed and "transposed" or "registers",
      vector = vector_width(plan, index, plan.dtype),
      elementwise = definitions.elementwise[plan.choices[name .. "_op"]],
    }
  end
  plan.a, plan.b = table.unpack(plan.operands)
  if plan.op == "flatmm" then
    unless(plan.general or plan.b.vector * plan.dtype.bytes == 16, "packed weights are loaded 16 bytes wide")
    plan.b.source = "packed"
  end
  plan.vector_e = vector_width(plan, 3, plan.out)
end

---@param plan GemmPlan
local function choose_tiling(plan)
  local choices, atom = plan.choices, targets.atoms_for(plan.target, plan.dtype.name)[1]
  local depth = math.max(2 // atom.chunks, plan.density) * atom.k * atom.parts
  depth = math.max(depth, (plan.target.usual_row_bytes or 0) // plan.dtype.bytes)
  local rows = (plan.op == "flatmm" or plan.general and plan.scale == "block") and 32 or plan.general and 64 or 128
  local tile = choices.tile or { rows, plan.general and 64 or 128, depth }
  local cluster = choices.cluster or { 1, 1 }
  plan.tile, plan.row_bytes = { m = tile[1], n = tile[2], k = tile[3] }, tile[3] * plan.dtype.bytes
  plan.cluster = { m = cluster[1], n = cluster[2] }
  plan.group_rows = choices.group_rows or describe.USUAL_GROUP_ROWS
  unless(plan.group_rows % cluster[1] == 0, "group_rows must be a multiple of the cluster's %d rows", cluster[1])
  plan.stagger = choices.stagger or 0
  unless(plan.stagger == 0 or not plan.general, "a general instance has no choice of stagger")
  unless(plan.stagger == 0 or cluster[2] == 1, "columns of tiles that share A cannot be staggered")
  plan.by_expert, plan.by_xcd = choices.order == "expert", choices.order == "xcd"
  unless(not plan.by_xcd or plan.target.has_xcds, "%s has no XCDs", plan.arch)
end

---@param op string
---@param choices table
---@param definitions table
---@param stage string? which of an expert's products it is
---@return GemmPlan
local function plan_instance(op, choices, definitions, stage)
  local plan = { op = op, stage = stage, choices = choices, arch = choices.arch, general = choices.general == true }
  ---@cast plan GemmPlan
  plan.target, plan.template = targets.named[choices.arch], "ops/gemm/kernel.hip.in"
  plan.pipeline = choices.pipeline or plan.target.pipelines[1]
  unless(lists.contains(plan.target.pipelines, plan.pipeline), "%s has no %s pipeline", plan.arch, plan.pipeline)
  choose_inputs(plan)
  unless(not choices.group or plan.pipeline == "producer" and plan.density > 1, "this instance takes any group")
  local splits_k = (choices.k_waves or 1) > 1
  unless(not splits_k or plan.pipeline == "producer" and plan.density > 1, "k_waves is for producer with 4 bits")
  choose_mathematics(plan, definitions)
  choose_tiling(plan)
  choose_operands(plan, definitions)
  pipelines[plan.pipeline](plan)
  plan.early_terms = not plan.general
    and plan.vector_e * plan.out.bytes == 16
    and epilogue.term_registers(plan) <= plan.spare_registers
  describe.complete(plan)
  return plan
end

return {
  --- One of an expert's products: a flatmm of gathered rows. It rejects by raising.
  ---@param stage "gate_up"|"down"
  ---@param choices table
  ---@return GemmPlan
  stage = function(stage, choices)
    return plan_instance("flatmm", choices, { epilogue = {}, elementwise = {} }, stage)
  end,

  ---@param op "gemm"|"flatmm"
  ---@return fun(choices: table, definitions: table): GemmPlan?, string?
  planner = function(op)
    return rejection.catching(function(choices, definitions)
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
      gated = choices.gated,
      epilogue = choices.epilogue,
      a_op = choices.a_op,
      b_op = choices.b_op,
    }
  end,
}
