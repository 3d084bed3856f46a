-- The parts that the plans of all matrix kernels have, and what the host reads of them.

local lists = require "lists"
local rejection = require "rejection"
local targets = require "hardware.targets"

---@alias Region {name: string, offset: integer, bytes: integer}

---@class Lds
---@field bytes integer
---@field map Region[] for readers; regions may overlap
---@field buffers Region[] the arrays that the kernel declares

---@class Registers of one lane
---@field estimate integer
---@field producer? integer where warpgroups share them out anew
---@field consumer? integer

---@class Launch
---@field threads integer
---@field blocks_per_cu integer
---@field bound integer TS_KERNEL's second argument
---@field persistent? boolean whether a block takes one tile after another
---@field prefetches? boolean whether it asks for all its arguments at once
---@field cluster? integer blocks, if more than one
---@field tensor_maps string[] the parameters that follow the arguments, without their "_map"
---@field awaits? "first"|"late" when it waits for the launch before it, if it starts before that ends

---@class Cycles estimates, which only rank instances
---@field step integer
---@field wait integer
---@field tile integer
---@field start? integer once for a launch
---@field shared? integer what each further block of a CU adds to `tile`
---@field lowest? integer a step at the least height

---@class Plan
---@field name string
---@field arch string
---@field template string
---@field choices table
---@field target Target
---@field general boolean
---@field pipeline string
---@field pipeline_template string
---@field launch Launch
---@field lds Lds
---@field registers Registers
---@field cycles Cycles
---@field instance table the registry's rows
---@field row table
---@field facts table for the manifest

local SIMDS, MOST_WAVES, REGISTER_GRANULE = 4, 8, 8 -- of CDNA
local UNUSED_REGISTERS = 12 -- of an estimate, typically

local plans = {}

--- A general instance has the producer pipeline where there is one, unless its entry shapes the kernel.
---@param choices table
---@param unshaping string[] the keys that say what it computes
---@return string?
function plans.general_pipeline(choices, unshaping)
  for key in pairs(choices) do
    if key ~= "general" and key ~= "arch" and not lists.contains(unshaping, key) then return nil end
  end
  return choices.general and lists.contains(targets.named[choices.arch].pipelines, "producer") and "producer" or nil
end

--- A plan whose parts are empty.
---@param choices table
---@param folder string the operator's, among the templates
---@param parts string[] those that only this operator has
---@param usual_pipeline? string in place of the target's
---@return any
function plans.begin(choices, folder, parts, usual_pipeline)
  local target = targets.named[choices.arch]
  local plan = {} ---@type table<string, any>
  plan.choices, plan.arch, plan.target = choices, choices.arch, target
  plan.general, plan.pipeline = choices.general == true, choices.pipeline or usual_pipeline or target.pipelines[1]
  rejection.unless(lists.contains(target.pipelines, plan.pipeline), "%s has no %s pipeline", plan.arch, plan.pipeline)
  plan.template = ("ops/%s/kernel.hip.in"):format(folder)
  plan.pipeline_template = ("pipelines/%s_%s.hip.in"):format(folder, plan.pipeline)
  for _, part in ipairs { "mma", "loop", "ring", "registers", "cycles", table.unpack(parts) } do
    plan[part] = {}
  end
  plan.lds, plan.launch = { buffers = {} }, { tensor_maps = {} }
  return plan
end

-- Four waves keep every SIMD busy, and eight halve each one's registers. Squarer ones read less LDS.
local OTHER_WAVES = {
  { 2, 2 }, { 1, 4 }, { 4, 1 }, { 2, 4 }, { 4, 2 }, { 1, 8 }, { 8, 1 }, { 1, 2 }, { 2, 1 },
  { 3, 1 }, { 1, 3 }, { 3, 2 }, { 2, 3 }, { 4, 4 }, { 2, 8 }, { 8, 2 }, { 1, 1 },
}

--- Makes a function that returns nil and the reason where `planner` rejects. If that is under the
--- default waves, it takes the first others that work.
---@generic T
---@param planner fun(choices: table, definitions: table): T
---@return fun(choices: table, definitions: table): T?, string?
function plans.with_any_waves(planner)
  local attempt = rejection.catching(planner)
  return function(choices, definitions)
    local plan, reason = attempt(choices, definitions)
    if plan or choices.waves then return plan, reason end
    local others = lists.copy(choices)
    for _, waves in ipairs(OTHER_WAVES) do
      others.waves = waves
      plan = attempt(others, definitions)
      if plan then return plan end
    end
    return nil, reason
  end
end

---@param plan GemmPlan|AttentionPlan
---@param limit integer
function plans.check_registers(plan, limit)
  local needs = plan.registers.estimate
  rejection.unless(needs <= limit, "needs about %d registers a lane, and has %d", needs, limit)
end

---@alias AddWord fun(shown: any, format: string, ...: any)

--- Options at their default are left out of a name, so that a new option renames nothing.
---@param words string[]
---@return AddWord
function plans.speller(words)
  return function(shown, format, ...)
    words[#words + 1] = shown and format:format(...) or nil
  end
end

--- Sets `instance` and `facts`, and adds the cycles to `row`.
---@param plan GemmPlan|AttentionPlan
function plans.publish(plan)
  local launch, cycles = plan.launch, plan.cycles
  plan.row.persistent = launch.persistent and 1 or 0
  plan.row.step_cycles, plan.row.wait_cycles, plan.row.tile_cycles = cycles.step, cycles.wait, cycles.tile
  plan.instance = {
    general = plan.general and 1 or 0,
    threads = launch.threads,
    dynamic_lds = plan.target.dynamic_lds and plan.lds.bytes or 0,
    blocks_per_cu = launch.blocks_per_cu,
  }
  plan.facts = {
    choices = plan.choices,
    instruction = plan.pipeline == "producer" and "wgmma" or plan.mma.atom.instruction,
    registers_estimate = plan.registers.estimate,
    lds_bytes = plan.lds.bytes,
    lds_map = plan.lds.map,
  }
end

--- The cycles of units that work at once, and still get in each other's way.
---@param ... number
---@return number
function plans.together(...)
  local sum = 0
  for _, cycles in ipairs { ... } do sum = sum + cycles ^ 3 end
  return sum ^ (1 / 3)
end

--- Where estimates are fitted to predictions, they count the blocks that will probably share a CU. The launch's bound
--- stays cautious, since it takes registers away.
---@param plan Plan
function plans.expect_blocks(plan)
  local target, launch = plan.target, plan.launch
  if not target.fit or plan.general then return end
  local per_simd = -(-launch.threads // target.wave // SIMDS)
  local registers = -(-(plan.registers.estimate - UNUSED_REGISTERS) // REGISTER_GRANULE) * REGISTER_GRANULE
  local waves = math.min(target.simd_registers // registers, MOST_WAVES)
  launch.blocks_per_cu = math.max(1, math.min(waves // per_simd, targets.blocks_in_lds(target, plan.lds.bytes)))
end

return plans
