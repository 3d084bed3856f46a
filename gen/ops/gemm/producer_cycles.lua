-- Selection's estimates for the producer pipeline, in cycles, fitted to an H100's times:
--   step    one K tile of the multiplying warpgroups, if loads never keep them waiting
--   lowest  the same at the tile's least height
--   wait    the least that the ring's length lets a K tile take
--   tile    from a tile's last product to the next one's first

local plans = require "plans"

local GROUP_ROWS = 64
local RING_LATENCY = 1450 -- from releasing a stage to finding it full, under load
local PROMOTION_LATENCY = 340 -- from issuing a product to having added it
local LINE_CYCLES = { [4] = 5, [8] = 4, [16] = 3 } -- for threads to copy 128 bytes, by the bytes of one copy

--- To expand a pair of weights. A lone warpgroup has no other to hide its waits.
---@param plan GemmPlan
---@return number
local function expanding(plan)
  local format = plan.weights.format
  local pair = format == "int4" and 10 or format == "mxfp4" and plan.dtype.name == "f16" and 18 or 14
  return plan.mma.slots * 4 * pair * math.max(plan.ring.consumers, 1.3)
end

---@param plan GemmPlan
---@param rows integer that are multiplied
---@return integer
local function step(plan, rows)
  local mma, ring, expanded = plan.mma, plan.ring, plan.weights.expanded
  local products, columns = ring.consumers * mma.slots, mma.swapped and rows or mma.columns
  local matrix = products * columns / 2
  if mma.promoted then -- a lone warpgroup has no other to multiply while it adds
    local factors = mma.swapped and rows * plan.tile.n * plan.sides / 100 or 0
    matrix = 1.2 * matrix + factors + (ring.consumers == 1 and 145 or 0)
  end
  local reads = products * (columns + (expanded and 0 or GROUP_ROWS)) / 4
  local cycles = plans.together(matrix, reads, expanded and expanding(plan) or 0)
    + (ring.gathered and 1.1 * rows * plan.tile.k * plan.dtype.bytes / 128 or 0) -- they pass through the load unit
    + (plan.launch.cluster and 20 or 0) -- blocks wait for each other's stages
  if mma.promoted and not mma.alternates then cycles = math.max(cycles, PROMOTION_LATENCY * mma.slots / mma.parts) end
  if plan.general then -- it measures about twice as long, but must not displace a specialised instance
    cycles = 4 * math.max(cycles, ring.stage_bytes / plan.target.load_rate)
  elseif ring.copied then
    local function copying(x) return x.rows * LINE_CYCLES[x.vector * plan.dtype.bytes] end
    cycles = math.max(cycles, copying(plan.a) + copying(plan.b))
  end
  return math.ceil(cycles)
end

---@param plan GemmPlan
return function(plan)
  local tile, cycles, output, heights = plan.tile, plan.cycles, plan.output, plan.mma.heights
  cycles.step, cycles.lowest = step(plan, tile.m), step(plan, heights[#heights] or tile.m)
  cycles.wait = RING_LATENCY // (plan.loop.stages - 1)
  local per_sum = output.stores_late and 0 or output.rounded_columns and 1 or 2 * 8 // output.vector
  cycles.tile = (plan.role and 1600 or 200) + tile.m * tile.n * plan.sides * per_sum // 11
end
