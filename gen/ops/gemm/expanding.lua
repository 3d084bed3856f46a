-- The shape of a producer instance with 4-bit weights. They have to pass through registers, which
-- only wgmma's 64-row side can, so the product is transposed: each warp expands 16 rows of weights
-- at a time, and A is the narrow side.

local rejection = require "rejection"
local targets = require "hardware.targets"

local unless = rejection.unless

local BOX_K, GROUP_WAVES = 64, 4
local USUAL_GROUP = { int4 = 128, mxfp4 = 32 }

---@param plan GemmPlan
local function split_tile(plan)
  local tile, k_waves = plan.tile, plan.choices.k_waves or 1
  local waves = plan.choices.waves or { 1, tile.n % 128 == 0 and 2 or tile.n // 64 }
  unless(waves[1] == 1, "with 4-bit weights, producer's warpgroups lie side by side")
  unless(waves[2] > 0 and tile.n % (64 * waves[2]) == 0, "warpgroups of 64 columns do not divide %d", tile.n)
  unless(tile.m % 16 == 0 and math.max(tile.m, tile.n) <= 256, "the tile must be at most 256x256, in 16 rows")
  local depth = tile.k / k_waves
  unless(depth == 128 or depth == 256, "with 4-bit weights, each of producer's k_waves takes a K of 128 or 256")
  unless(plan.cluster.n == 1, "with 4-bit weights, producer has no clusters")
  plan.waves, plan.ring.consumers = { m = 1, n = waves[2], k = k_waves }, waves[2] * k_waves
  plan.wave_tile = { m = tile.m, n = tile.n // waves[2] // GROUP_WAVES }
end

---@param plan GemmPlan
local function choose_atom(plan)
  local mma = plan.mma
  local upright = targets.atoms_for(plan.target, plan.dtype.name)[1]
  local function flipped(digits)
    local result = {}
    for index, digit in ipairs(digits) do
      result[index] = { digit[1], digit[2] == "row" and "column" or "row", digit[3] }
    end
    return result
  end
  mma.atom = setmetatable({
    m = upright.n,
    n = upright.m,
    result_lane = flipped(upright.result_lane),
    result_register = flipped(upright.result_register),
  }, { __index = upright }) --[[@as Atom]]
  mma.columns, mma.parts = plan.tile.m, plan.tile.k // plan.waves.k // upright.k
  mma.atoms = { m = plan.wave_tile.m // mma.atom.m, n = plan.wave_tile.n // mma.atom.n }
  mma.slots = mma.parts * mma.atoms.n * plan.sides
end

--- A stage holds A's boxes, then the weights, then each side's scales.
---@param plan GemmPlan
local function cut_into_boxes(plan)
  local weights = plan.weights
  local tile, a, b = plan.tile, plan.a --[[@as TmaOperand]], plan.b --[[@as TmaOperand]]
  weights.least_group = plan.choices.group or plan.general and 32 or USUAL_GROUP[weights.format]
  weights.usual_group = plan.general or weights.least_group == USUAL_GROUP[weights.format]
  unless(weights.usual_group or weights.format == "int4", "mxfp4's group is 32")
  unless(128 % weights.least_group == 0, "the least group is 32, 64 or 128")
  a.sharers, a.box_rows, a.boxes, a.box_bytes = 1, tile.m, tile.k // BOX_K, tile.m * 2 * BOX_K
  b.sharers, b.box_rows, b.boxes, b.box_bytes = 1, tile.n, 1, plan.sides * tile.n * tile.k // 2
  a.lds_bytes, b.lds_bytes = a.boxes * a.box_bytes, b.boxes * b.box_bytes
  weights.group_bytes = tile.n * tile.k // weights.least_group * weights.scale_bytes
end

---@param plan GemmPlan
return function(plan)
  split_tile(plan)
  choose_atom(plan)
  cut_into_boxes(plan)
  -- Two boxes' worth of expanded weights, and a whole stage's as they came.
  plan.registers.operands = plan.mma.atoms.n * plan.sides * (32 + plan.tile.k // plan.waves.k // 16)
  -- Cycles to expand a pair, as measured. A lone warpgroup has no other to hide its waits.
  local expanding = plan.mma.slots * 4 * (plan.weights.format == "int4" and 7 or plan.dtype.name == "bf16" and 10 or 13)
  local multiplying = plan.mma.slots * plan.ring.consumers * plan.tile.m // 2
  plan.cycles.matrix = math.max(math.floor(expanding * math.max(plan.ring.consumers, 1.3)), multiplying)
end
