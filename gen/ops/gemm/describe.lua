-- What others read of a GEMM plan: its name, its registry row and its entry in the manifest.

local plans = require "plans"
local sequencer = require "sequencer"

local describe = { USUAL_GROUP_ROWS = 8 }

---@param plan GemmPlan
---@return boolean
local function has_full_vectors(plan)
  return plan.general
    or plan.a.vector * plan.dtype.bytes == 16
      and plan.b.vector * plan.dtype.bytes == 16
      and plan.output.vector * plan.out.bytes == 16
end

--- The words for how the loop runs.
---@param plan GemmPlan
---@param add AddWord
function describe.spell_loop(plan, add)
  local cluster, choices, loop, weights = plan.cluster, plan.choices, plan.loop, plan.weights
  local along_k = (choices.k_waves or 1) > 1 and "x" .. choices.k_waves or ""
  add(true, "w%dx%d%s_a%s_%s%d", plan.waves.m, plan.waves.n, along_k, plan.mma.shape, plan.pipeline, loop.stages)
  add(loop.sequencer, "%s", loop.sequencer)
  add(choices.schedule == "interwave", "interwave")
  add(choices.loads and choices.loads ~= loop.usual_loads, "%s", choices.loads)
  add(choices.reads and choices.reads ~= loop.usual_reads, "%s", choices.reads)
  add(plan.b.once, "once")
  add(weights.stages ~= weights.usual_stages, "b%d", weights.stages)
  add(loop.buffers ~= loop.usual_buffers, "lds%d", loop.buffers)
  add(choices.lds == "pad", "pad")
  local heights = plan.mma.heights
  add(plan.mma.swapped and not weights.expanded, "swap")
  add(heights[2], "h%dby%d", heights[#heights], heights[2] and heights[1] - heights[2])
  add(cluster.m * cluster.n > 1, "c%dx%d", cluster.m, cluster.n)
  add(plan.output.stream_k, "streamk")
  add(choices.cluster_k, "clusterk")
  add(plan.order.by_xcd, "xcd")
  add(plan.order.by_expert, "expert")
  add(plan.order.group_rows ~= describe.USUAL_GROUP_ROWS, "g%d", plan.order.group_rows)
  add(plan.order.stagger > 0, "stagger%d", plan.order.stagger)
  add(not has_full_vectors(plan), "v%dx%dx%d", plan.a.vector, plan.b.vector, plan.output.vector)
  add(plan.realigns, "realign")
  add(plan.general, "general")
  add(weights.expanded or weights.mx and weights.format ~= plan.dtype.name, "%s", weights.format)
  add(weights.zeros, "zeros")
  add(weights.usual_group == false, "group%d", weights.least_group)
  add(plan.scale ~= "none" and plan.scale ~= "any", "%s", plan.scale)
end

---@param plan GemmPlan
---@return string
local function name(plan)
  local tile, choices, words = plan.tile, plan.choices, {}
  local add = plans.speller(words)
  add(true, "%s_%s_%dx%dx%d", plan.op, plan.dtype.name, tile.m, tile.n, tile.depth)
  describe.spell_loop(plan, add)
  add(plan.sides == 2, "gated%s", plan.gate == "any" and "" or plan.activation and not plan.activation.constant
    and "_with_" .. plan.gate or plan.gate:gsub("_", ""))
  if not plan.general then
    add(plan.layout ~= "nt", "%s", plan.layout)
    add(plan.out.name ~= plan.dtype.outputs[1], "to%s", plan.out.name)
  end
  for _, operand in ipairs(plan.operands) do
    add(operand.elementwise, "%sop_%s", operand.name, choices[operand.name .. "_op"])
  end
  add(plan.epilogue.label, "%s", plan.epilogue.label)
  return table.concat(words, "_")
end

---@param plan GemmPlan
---@return table
local function row(plan)
  local a, b = plan.a --[[@as TmaOperand]], plan.b --[[@as TmaOperand]]
  local heights = plan.mma.heights
  return {
    dtype = plan.dtype.name,
    out = plan.general and "any" or plan.out.name,
    layout = plan.layout,
    epilogue = plan.epilogue.name,
    a_op = plan.choices.a_op or "none",
    b_op = plan.choices.b_op or "none",
    scale = plan.scale,
    weights = plan.weights.format,
    gated = plan.gate,
    tile_m = plan.tile.m,
    tile_n = plan.tile.n,
    tile_k = plan.tile.k,
    vector_a = a.vector,
    vector_b = b.vector,
    vector_e = plan.output.vector,
    half_runs = plan.output.run < plan.output.vector and 1 or 0,
    cluster_m = plan.cluster.m,
    cluster_n = plan.cluster.n,
    box_a = not (plan.ring.gathered or plan.ring.copied) and a.box_rows or 0,
    box_b = not plan.ring.copied and b.box_rows or 0,
    box_e = plan.output.tma_store and plan.output.shuffle.rows or 0,
    least_group = not plan.general and plan.weights.least_group or 0,
    zeros = plan.weights.zeros and 1 or 0,
    mx_nibbles = plan.weights.mx_nibbles and 1 or 0,
    realigns = plan.realigns and 1 or 0,
    group_rows = plan.order.group_rows,
    by_xcd = (plan.order.by_xcd or plan.order.spares_xcds) and 1 or 0,
    least_height = not plan.general and heights[#heights] or 0,
    height_step = heights[2] and heights[1] - heights[2] or 0,
    least_step_cycles = heights[2] and plan.cycles.lowest or 0,
    stream_k = plan.output.stream_k and 1 or 0,
    slices_at_once = plan.output.slices_at_once or 0,
    cluster_slices = plan.output.cluster_slices,
    quantises = plan.output.quantises and 1 or 0,
    nontemporal = plan.b.once and 1 or 0,
    start_cycles = plan.cycles.start or 0,
    shared_cycles = plan.cycles.shared or 0,
    staggered = plan.order.stagger > 0 and 1 or 0,
  }
end

---@param plan GemmPlan
function describe.complete(plan)
  plan.name, plan.row = name(plan), row(plan)
  plans.publish(plan)
  plan.facts.slots, plan.facts.schedule = plan.mma.slots, sequencer.spell(plan.loop.steps)
end

return describe
