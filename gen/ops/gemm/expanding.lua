-- The stages of a producer instance with 4-bit weights. They have to pass through registers, which
-- only wgmma's 64-row side can, so the operands are swapped: each warp expands its own bands.

local rejection = require "rejection"
local types = require "hardware.types"

local unless = rejection.unless

local BOX_K = 64

--- A stage holds A's boxes, then the weights. Each side's scales lie beside it.
---@param plan GemmPlan
local function cut_into_boxes(plan)
  local weights = plan.weights
  local tile, a, b = plan.tile, plan.a --[[@as TmaOperand]], plan.b --[[@as TmaOperand]]
  local usual = types.weights[weights.format].group --[[@as integer]]
  weights.least_group = plan.choices.group or plan.general and 32 or usual
  weights.usual_group = plan.general or weights.least_group == usual
  unless(weights.usual_group or weights.format == "int4", "only int4 has a choice of group")
  unless(128 % weights.least_group == 0, "the least group is 32, 64 or 128")
  a.sharers, b.sharers = plan.cluster.n, plan.cluster.m
  unless(tile.m % (8 * a.sharers) == 0, "%d blocks cannot share A's tile in multiples of 8 rows", a.sharers)
  a.box_rows, a.boxes, a.box_bytes = tile.m // a.sharers, tile.k // BOX_K, tile.m * 2 * BOX_K
  b.box_rows, b.boxes, b.box_bytes = tile.n, 1, plan.sides * tile.n * tile.k // 2
  a.lds_bytes, b.lds_bytes = a.boxes * a.box_bytes, b.boxes * b.box_bytes
  weights.group_bytes = tile.n * tile.k // weights.least_group * weights.scale_bytes
end

---@param plan GemmPlan
return function(plan)
  local depth = plan.tile.k / plan.waves.k
  unless(depth == 128 or depth == 256, "with 4-bit weights, each of producer's k_waves takes a K of 128 or 256")
  cut_into_boxes(plan)
  -- Two boxes' worth of expanded weights, and a whole stage's as they came.
  plan.registers.operands = plan.mma.atoms.n * plan.sides * (32 + plan.tile.k // plan.waves.k // 16)
end
