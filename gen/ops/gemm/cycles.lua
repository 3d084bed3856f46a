-- Selection's estimates of a lockstep or pingpong loop, in cycles at the target's nominal clock:
--   step  one K tile of each of the blocks that share a CU
--   wait  one K tile of a block that has the CU to itself
--   tile  a block's first loads and its epilogue
--   shared what each further block of a CU adds to that
--   start fetching the code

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

--- A wave's instructions for one K tile.
---@param plan GemmPlan
---@return {vector: number, loads: integer, scales: integer, all: number}
local function instructions_of(plan)
  local mma, own, weights = plan.mma, plan.row_scales, plan.weights
  local columns = plan.wave_tile.n * plan.sides / plan.target.wave
  local promoted = plan.promotion and plan.wave_tile.m * columns * mma.parts / plan.promotion.parts or 0
  local each_weight = weights.expanded and plan.target.fit.products.expansion[weights.format] or 0
  local count = {
    vector = mma.slots + promoted + each_weight * columns * plan.tile.k / plan.waves.k,
    loads = plan.a.loads + plan.b.loads,
    scales = (own and own.a_loads + own.b_loads or 0) + (weights.scale_bytes and plan.b.loads or 0),
  }
  count.all = count.vector + count.loads + count.scales
  for _, operand in ipairs(plan.lds.operands) do count.all = count.all + #operand.uses + operand.stores end
  return count
end

--- Fitted to the predicted times of the stock instances; see docs/internals/prediction.md.
---@param plan GemmPlan
---@param demand Demand
local function estimate_as_predicted(plan, demand)
  local loop, output, fit, count = plan.loop, plan.output, plan.target.fit.products, instructions_of(plan)
  local waves = plan.launch.threads // plan.target.wave
  local per_simd, unordered = -(-waves // SIMDS), loop.sequencer == "none"
  local vector = 4 * count.vector * per_simd
  local l1 = math.max(demand.bytes / 70, 10.6 * count.loads * waves) + 5.3 * count.scales * waves
  local step = plans.together(demand.matrix, vector, 1.15 * demand.lds, l1)
    * (plan.choices.schedule == "interwave" and 1.25 or unordered and 1.05 or 1)
    + fit.throttling * (demand.matrix + vector + demand.lds) + (loop.buffers == 1 and 100 or 0)

  local alone = math.max(step, 4 * count.all) + (loop.buffers == 1 and 120 or 0) + (unordered and demand.lds or 0)
  local stages = unordered and 1 or math.min(loop.stages, plan.weights.stages or loop.stages)
  local late = stages > 1 and fit.latency / (stages - 1) or 1.4 * fit.latency
  local wait = math.max(alone, late) + math.min(alone, late) ^ 2 / (3 * math.max(alone, late))

  local sums = plan.wave_tile.m * plan.wave_tile.n * plan.sides / plan.target.wave
  local narrow = plan.general or output.vector * plan.out.bytes < 16
  local each_sum = (output.is_direct and 25 or narrow and 108 or 59)
    + (plan.scale == "row" and 12 or 0) + (output.quantises and 27 or 0)
  local writing, loads = sums * each_sum * -(-waves // plan.waves.k // SIMDS), count.loads + count.scales
  local tile = (plan.role and 6840 or 2480) + (plan.waves.k > 1 and 460 or 0)
    + writing + (92 + 20 * loop.stages) * loads * per_simd
  local shared = ((plan.role and 780 or 290) + 26 * loads) * per_simd + 0.8 * writing
  local code = loop.unroll * count.all + 6 * loads * loop.stages
    + ((output.is_direct or output.quantises) and 2.5 * sums or 0)
  local slowing = plan.general and 2.5 or 1 -- it gathers, and interprets the epilogue
  plan.cycles.step, plan.cycles.wait = math.floor(step * slowing), math.floor(wait * slowing)
  plan.cycles.tile, plan.cycles.shared = math.floor(tile * slowing), math.floor(shared * slowing)
  plan.cycles.start = math.floor(fit.fetch * code)
end

---@param plan GemmPlan
return function(plan)
  (plan.target.fit and estimate_as_predicted or estimate)(plan, demand_of(plan))
end
