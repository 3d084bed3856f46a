-- Selection's estimates for the pipelines whose waves stage K and V themselves.

local plans = require "plans"
local work = require "attention.work"

local SIMDS, JOIN_INSTRUCTIONS = 4, 12

---@class AttentionDemand what one block's step asks of a CU
---@field matrix integer cycles of its busiest SIMD
---@field instruction integer cycles there of a vector instruction that every wave runs
---@field widening integer instructions of one wave that widen or transpose
---@field lds integer cycles
---@field loads integer cycles

---@param plan AttentionPlan
---@return AttentionDemand
local function demand_of(plan)
  local target, atom = plan.target, plan.mma.atom
  local elements = plan.tile.kv * (plan.dim + plan.v_dim)
  local per_simd = -(-plan.launch.threads // target.wave // SIMDS)
  local loaded = plan.tile.kv * work.loaded_columns(plan)
  local partial_scores = plan.mma.divides_dim and 4 * plan.tile.q * plan.tile.kv * plan.waves.kv ^ 2 or 0
  local reads = (2 * elements * plan.waves.q * atom.chunks + math.floor(partial_scores)) // target.read_banks.bytes
  local turning = plan.v.turned and plan.tile.kv * plan.v_dim * atom.chunks // (2 * plan.waves.kv * target.wave) or 0
  return {
    matrix = plan.mma.atoms.q * elements // (plan.waves.kv * atom.n * atom.k) * atom.cycles * per_simd,
    instruction = per_simd * target.wave // 16,
    widening = turning + (plan.kv ~= plan.dtype and loaded // plan.launch.threads or 0),
    lds = (reads + 2 * loaded // target.write_banks) // target.lds_ports,
    loads = loaded * plan.kv.bytes // target.load_rate,
  }
end

--- Fitted to the predicted times of the stock instances; see docs/internals/prediction.md.
--- Instructions that wait for LDS count as many.
---@param plan AttentionPlan
---@param demand AttentionDemand
local function estimate_as_predicted(plan, demand)
  local loop, shares, lazy = plan.loop, plan.mma.shares, plan.softmax.lazy
  local per_score = plan.target.score_instructions + work.logit_instructions(plan)
  local instructions = shares.rows * (shares.scores * per_score + (lazy and 0 or shares.outputs / 4 + 66))
    + (64 + (plan.paged and 140 or 0) + 1.75 * demand.widening + 3 * (plan.k.loads + plan.v.loads))
  local matrix, vector, lds = demand.matrix, instructions * demand.instruction, demand.lds
  local takes_turns, slowing = plan.pipeline == "pingpong", plan.unaligned and 2 or 1
  local disorder = ({ none = 1.15, front = 1.06 })[loop.sequencer] or 1
  local arithmetic = (matrix + vector * (takes_turns and lazy and 0.3 or 0.65)) / loop.abreast
  local step = plans.together(arithmetic, lds, 1.3 * demand.loads)
    * (disorder + (loop.stages == 1 and 0.03 or 0) + 0.05 * (loop.slices - 1))
    + plan.target.fit.throttling / 2 * ((matrix + vector) / loop.abreast + lds)
  local alone = (matrix + 0.56 * (vector + lds)) * (takes_turns and (lazy and 0.65 or 0.9) or disorder)
  -- A third buffer costs nothing, and spares the followers a wait.
  step = step * (takes_turns and loop.stages > 2 and 0.98 or 1)
  plan.cycles.step = math.floor(step * slowing)
  plan.cycles.wait = math.floor((alone + 950 * loop.slices / loop.in_flight) * slowing)
  plan.cycles.tile = work.tile_cycles(plan) + 700
end

--- A step takes as long as the busiest of matrix unit, vector unit, LDS and L2, and more where less overlaps.
---@param plan AttentionPlan
---@param demand AttentionDemand
local function estimate(plan, demand)
  local mma, loop = plan.mma, plan.loop
  local addresses = plan.paged and 40 + 2 * (plan.k.keys + plan.v.keys) or 0
  local instructions = work.vector_instructions(plan) + demand.widening + addresses + 3 * (plan.k.loads + plan.v.loads)
  if mma.repeated then
    local columns = plan.tile.kv + (mma.joins_queries and plan.dim or 0)
    instructions = instructions + mma.shares.rows * columns // mma.atom.k * JOIN_INSTRUCTIONS
  end
  local matrix, vector = demand.matrix, instructions * demand.instruction
  local percent = 115
    + (loop.stages == 1 and 5 or 0)
    + (loop.sequencer == "none" and 5 or loop.sequencer == "front" and 2 or 0)
    + (plan.choices.lds == "pad" and 2 or 0)
    + 2 * (loop.slices - 1)
    - (plan.pipeline == "pingpong" and 5 or 0)
    + (plan.unaligned and 100 or 0)
  local arithmetic = work.overlapped(matrix, vector) // loop.abreast
  plan.cycles.step = math.max(arithmetic, demand.lds, demand.loads) * percent // 100
  local waits = loop.stages == 1 and loop.slices + 1 or 1 / (loop.stages - 1)
  plan.cycles.wait = work.overlapped(2 * (matrix + vector), math.floor(waits * work.MEMORY_LATENCY))
  plan.cycles.tile = work.tile_cycles(plan)
end

---@param plan AttentionPlan
return function(plan)
  plan.loop.in_flight = math.max(plan.loop.stages - 1, 1)
  local formula = plan.target.fit and estimate_as_predicted or estimate
  formula(plan, demand_of(plan))
  if plan.holes then -- every step has a mask
    plan.cycles.step, plan.cycles.wait = plan.cycles.step * 110 // 100, plan.cycles.wait * 110 // 100
  end
end
