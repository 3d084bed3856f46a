-- What others read of a GEMM plan: its name, its registry row and its entry in the manifest.

local sequencer = require "sequencer"

local describe = { USUAL_GROUP_ROWS = 8 }

---@param plan GemmPlan
---@return boolean
local function has_full_vectors(plan)
  return plan.general
    or plan.a.vector * plan.dtype.bytes == 16
      and plan.b.vector * plan.dtype.bytes == 16
      and plan.vector_e * plan.out.bytes == 16
end

---@alias AddWord fun(shown: any, format: string, ...: any)

--- Options at their default are left out of a name, so that a new option renames nothing.
---@param words string[]
---@return AddWord
function describe.speller(words)
  return function(shown, format, ...)
    words[#words + 1] = shown and format:format(...) or nil
  end
end

--- The words for how the loop runs.
---@param plan GemmPlan
---@param add AddWord
function describe.spell_loop(plan, add)
  local cluster, choices = plan.cluster, plan.choices
  local along_k = (choices.k_waves or 1) > 1 and "x" .. choices.k_waves or ""
  add(true, "w%dx%d%s_a%s_%s%d", plan.waves.m, plan.waves.n, along_k, plan.atom_shape, plan.pipeline, plan.stages)
  add(plan.rule, "%s", plan.rule)
  add(choices.schedule == "interwave", "interwave")
  add(choices.loads and choices.loads ~= plan.usual_loads, "%s", choices.loads)
  add(plan.weight_stages ~= plan.usual_weight_stages, "b%d", plan.weight_stages)
  add(plan.buffers ~= plan.usual_buffers, "lds%d", plan.buffers)
  add(choices.lds == "pad", "pad")
  add(cluster.m * cluster.n > 1, "c%dx%d", cluster.m, cluster.n)
  add(plan.by_xcd, "xcd")
  add(plan.by_expert, "expert")
  add(plan.group_rows ~= describe.USUAL_GROUP_ROWS, "g%d", plan.group_rows)
  add(plan.stagger > 0, "stagger%d", plan.stagger)
  add(not has_full_vectors(plan), "v%dx%dx%d", plan.a.vector, plan.b.vector, plan.vector_e)
  add(plan.general, "general")
  add(plan.density > 1, "%s", plan.weights)
  add(plan.usual_group == false, "group%d", plan.least_group)
  add(plan.scale ~= "none" and plan.scale ~= "any", "%s", plan.scale)
end

---@param plan GemmPlan
---@return string
local function name(plan)
  local tile, choices, words = plan.tile, plan.choices, {}
  local add = describe.speller(words)
  add(true, "%s_%s_%dx%dx%d", plan.op, plan.dtype.name, tile.m, tile.n, tile.k)
  describe.spell_loop(plan, add)
  add(plan.sides == 2, "gated%s", plan.general and "" or plan.gate:gsub("_", ""))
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
  local a, b = plan.a --[[@as BoxedOperand]], plan.b --[[@as BoxedOperand]]
  return {
    dtype = plan.dtype.name,
    out = plan.general and "any" or plan.out.name,
    layout = plan.layout,
    epilogue = plan.epilogue.name,
    a_op = plan.choices.a_op or "none",
    b_op = plan.choices.b_op or "none",
    scale = plan.scale,
    weights = plan.weights,
    gated = plan.gate,
    tile_m = plan.tile.m,
    tile_n = plan.tile.n,
    tile_k = plan.tile.k,
    vector_a = a.vector,
    vector_b = b.vector,
    vector_e = plan.vector_e,
    cluster_m = plan.cluster.m,
    cluster_n = plan.cluster.n,
    persistent = plan.persistent and 1 or 0,
    box_a = not plan.stage and a.box_rows or 0,
    box_b = b.box_rows or 0,
    box_e = plan.boxed_output and plan.shuffle.rows or 0,
    least_group = plan.least_group or 0,
    staggered = plan.stagger > 0 and 1 or 0,
    step_cycles = plan.step_cycles,
    wait_cycles = plan.wait_cycles,
    tile_cycles = plan.tile_cycles,
  }
end

---@param plan GemmPlan
---@return table
local function facts(plan)
  local steps = {}
  for index, step in ipairs(plan.steps) do
    steps[index] = sequencer.label(step) .. "@" .. step.position
  end
  return {
    choices = plan.choices,
    instruction = plan.persistent and "wgmma" or plan.atom.instruction,
    registers_estimate = plan.registers,
    lds_bytes = plan.lds_bytes,
    lds_map = plan.lds_map,
    slots = plan.slots,
    schedule = table.concat(steps, " "), -- STEP@N follows N matrix instructions
  }
end

---@param plan GemmPlan
function describe.complete(plan)
  plan.name, plan.row, plan.facts = name(plan), row(plan), facts(plan)
  plan.instance = {
    general = plan.general and 1 or 0,
    threads = plan.threads,
    dynamic_lds = plan.target.dynamic_lds and plan.lds_bytes or 0,
    blocks_per_cu = plan.blocks_per_cu,
  }
end

return describe
