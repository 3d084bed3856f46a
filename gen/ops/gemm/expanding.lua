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
  local tile = plan.tile
  local waves = plan.choices.waves or { 1, tile.n % 128 == 0 and 2 or tile.n // 64 }
  unless(waves[1] == 1, "with 4-bit weights, producer's warpgroups lie side by side")
  unless(waves[2] > 0 and tile.n % (64 * waves[2]) == 0, "warpgroups of 64 columns do not divide %d", tile.n)
  unless(tile.m % 16 == 0 and math.max(tile.m, tile.n) <= 256, "the tile must be at most 256x256, in 16 rows")
  local depth = tile.k / plan.k_waves
  unless(depth == 128 or depth == 256, "with 4-bit weights, each of producer's k_waves takes a K of 128 or 256")
  unless(plan.cluster.n == 1, "with 4-bit weights, producer has no clusters")
  plan.waves, plan.consumers = { m = 1, n = waves[2] }, waves[2] * plan.k_waves
  plan.wave_tile = { m = tile.m, n = tile.n // waves[2] // GROUP_WAVES }
end

---@param plan GemmPlan
local function choose_atom(plan)
  local upright = targets.atoms_for(plan.target, plan.dtype.name)[1]
  local function flipped(digits)
    local result = {}
    for index, digit in ipairs(digits) do
      result[index] = { digit[1], digit[2] == "row" and "column" or "row", digit[3] }
    end
    return result
  end
  plan.atom = setmetatable({
    m = upright.n,
    n = upright.m,
    result_lane = flipped(upright.result_lane),
    result_register = flipped(upright.result_register),
  }, { __index = upright }) --[[@as Atom]]
  plan.product_columns, plan.parts = plan.tile.m, plan.tile.k // plan.k_waves // upright.k
  plan.atoms = { m = plan.wave_tile.m // plan.atom.m, n = plan.wave_tile.n // plan.atom.n }
  plan.slots = plan.parts * plan.atoms.n * plan.sides
end

--- A stage holds A's boxes, then the weights, then each side's scales.
---@param plan GemmPlan
local function cut_into_boxes(plan)
  local tile, a, b = plan.tile, plan.a --[[@as BoxedOperand]], plan.b --[[@as BoxedOperand]]
  plan.least_group = plan.choices.group or USUAL_GROUP[plan.weights]
  plan.usual_group = plan.least_group == USUAL_GROUP[plan.weights]
  unless(plan.usual_group or plan.weights == "int4", "mxfp4's group is 32")
  unless(128 % plan.least_group == 0, "the least group is 32, 64 or 128")
  a.sharers, a.box_rows, a.boxes, a.box_bytes = 1, tile.m, tile.k // BOX_K, tile.m * 2 * BOX_K
  b.sharers, b.box_rows, b.boxes, b.box_bytes = 1, tile.n, 1, plan.sides * tile.n * tile.k // 2
  a.lds_bytes, b.lds_bytes = a.boxes * a.box_bytes, b.boxes * b.box_bytes
  plan.group_box_bytes = tile.n * tile.k // plan.least_group * (plan.weights == "int4" and 2 or 1)
end

---@param plan GemmPlan
return function(plan)
  split_tile(plan)
  choose_atom(plan)
  cut_into_boxes(plan)
  -- Two boxes' worth of expanded weights, and a whole stage's as they came.
  plan.operand_registers = plan.atoms.n * plan.sides * (32 + plan.tile.k // plan.k_waves // 16)
  -- Cycles to expand a pair, as measured. A lone warpgroup has no other to hide its waits.
  local expanding = plan.slots * 4 * (plan.weights == "int4" and 7 or plan.dtype.name == "bf16" and 10 or 13)
  local multiplying = plan.slots * plan.consumers * plan.tile.m // 2
  plan.matrix_cycles = math.max(math.floor(expanding * math.max(plan.consumers, 1.3)), multiplying)
end
