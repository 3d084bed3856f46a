-- Selection's estimates of a lockstep or pingpong loop, in cycles at the target's nominal clock:
--   step  one K tile of each of the blocks that share a CU
--   wait  one K tile of a block that has the CU to itself
--   tile  a block's first loads and its epilogue

local plans = require "plans"

local SIMDS = 4
local MEMORY_LATENCY = 1200 -- under load

---@class Demand what one K tile takes of a CU
---@field matrix integer
---@field lds integer
---@field loads integer
---@field bytes integer

---@param plan GemmPlan
---@return Demand
local function demand_of(plan)
  local target, waves = plan.target, plan.launch.threads // plan.target.wave
  local lds = 0
  for _, operand in ipairs(plan.lds.operands) do
    local read_bytes = #operand.uses * 16 * plan.launch.threads
    lds = lds + read_bytes // target.read_banks.bytes + operand.lds_bytes // target.write_banks
  end
  return {
    matrix = plan.mma.slots * plan.mma.atom.cycles * -(-waves // SIMDS),
    lds = lds // target.lds_ports,
    loads = (plan.a.loads + plan.b.loads + (plan.row_scales and plan.row_scales.a_loads or 0))
      * waves * target.wave // 8,
    bytes = (plan.tile.m + plan.tile.n * plan.sides // plan.weights.density) * plan.tile.row_bytes,
  }
end

--- A K tile takes as long as the busiest of matrix unit, LDS and L2, and more where less overlaps.
---@param plan GemmPlan
---@param demand Demand
local function estimate(plan, demand)
  local cycles, target = plan.cycles, plan.target
  local expansion = plan.weights.expanded and plan.mma.parts * plan.b.fragments * target.wave or 0
  local matrix = demand.matrix + expansion * -(-plan.launch.threads // target.wave // SIMDS)
  local percent = 115
    + (plan.loop.stages == 1 and 15 or 0)
    + (plan.loop.sequencer == "none" and 5 or 0)
    - (plan.pipeline == "pingpong" and 5 or 0)
    + (plan.general and 150 or 0)
  cycles.step = math.max(matrix, demand.lds, demand.loads, demand.bytes // target.load_rate) * percent // 100 + 40
  cycles.wait = MEMORY_LATENCY // (plan.loop.direct and math.min(plan.weights.stages or 4, plan.loop.stages) or 1)
  cycles.wait = math.max(cycles.wait, demand.bytes // target.block_rate)
  cycles.tile = 1500 + plan.tile.m * plan.tile.n * plan.sides // plan.output.vector // 2
  if plan.general then -- it waits for each gather, and interprets the epilogue for each element
    cycles.wait, cycles.tile = 2 * MEMORY_LATENCY, 4 * cycles.tile
  end
end

--- Fitted to the predicted times of the stock instances; see docs/internals/prediction.md.
---@param plan GemmPlan
---@param demand Demand
local function estimate_as_predicted(plan, demand)
  local loop, tile, fit = plan.loop, plan.tile, plan.target.fit --[[@as Fit]]
  local sums, pingpong, unordered = tile.m * tile.n * plan.sides, plan.pipeline == "pingpong", loop.sequencer == "none"
  local expansion = (plan.weights.expanded and fit.expansion[plan.weights.format] or 0)
    * tile.n * plan.sides * tile.k * plan.waves.m / 64
  local vector = demand.matrix * 4 / plan.mma.atom.cycles + expansion
  local core = plans.together(demand.matrix + (plan.scale == "block" and sums / 160 or 0), vector)
  local step = plans.together(core, demand.lds, math.max(demand.bytes / plan.target.load_rate, 1.5 * demand.loads))
    * (plan.choices.schedule == "interwave" and 1.25 or unordered and 1.05 or 1)
    + fit.throttling * (demand.matrix + vector + demand.lds)

  local alone = core
  if not pingpong or plan.scale == "block" then
    alone = alone + demand.lds * (unordered and 2.4 or 1.2) + (pingpong and 760 or 260)
  end
  local stages = math.min(loop.stages, plan.weights.stages or loop.stages)
  local late = 1120 + ((loop.direct or plan.op == "flatmm") and demand.bytes / 640 or 0)
  late = stages > 1 and late / (stages - 1) or late * (pingpong and 2 or 1)
  late = late + ((stages == 1 or unordered) and alone / 2 or 0)

  local narrow = plan.general or plan.output.vector * plan.out.bytes < 16
  local each_sum = 0.2 * ((narrow and 2 or 1) + (plan.scale == "row" and 1 or 0))
  local slowing = plan.general and 2.5 or 1 -- it gathers, and interprets the epilogue
  plan.cycles.step = math.floor(step * slowing)
  plan.cycles.wait = math.floor(math.max(alone, late) * slowing)
  plan.cycles.tile = math.floor(((plan.role and 8500 or 2200) + sums * each_sum) * slowing)
end

---@param plan GemmPlan
return function(plan)
  (plan.target.fit and estimate_as_predicted or estimate)(plan, demand_of(plan))
end
