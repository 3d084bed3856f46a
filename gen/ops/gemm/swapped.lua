-- The shape of a producer instance that swaps A and B. wgmma's N may be any multiple of 8, so with
-- the tokens there a tile can follow M closely. B is then the 64-row side, of which each warp has
-- bands of 16 rows.

local rejection = require "rejection"
local targets = require "hardware.targets"

local unless = rejection.unless

local GROUP_WAVES, GROUP_COLUMNS, MOST_HEIGHTS = 4, 64, 12

---@param plan GemmPlan
local function split_tile(plan)
  local tile, k_waves = plan.tile, plan.choices.k_waves or 1
  local waves = plan.choices.waves or { 1, tile.n % 128 == 0 and 2 or tile.n // GROUP_COLUMNS }
  unless(waves[1] == 1, "with swapped operands, producer's warpgroups lie side by side")
  local bands = waves[2] > 0 and tile.n / (GROUP_COLUMNS * waves[2]) or 0
  unless(bands == 1 or bands == 2 or bands == 4, "warpgroups of 64, 128 or 256 columns do not divide %d", tile.n)
  unless(tile.m % 16 == 0 and math.max(tile.m, tile.n) <= 256, "the tile must be at most 256x256, in 16 rows")
  plan.waves, plan.ring.consumers = { m = 1, n = waves[2], k = k_waves }, waves[2] * k_waves
  plan.wave_tile = { m = tile.m, n = tile.n // waves[2] // GROUP_WAVES }
end

---@param plan GemmPlan
local function choose_heights(plan)
  local rows, heights = plan.tile.m, plan.mma.heights
  local least, step = table.unpack(plan.choices.heights or { rows, 8 })
  unless(step % 8 == 0, "heights are a multiple of 8 apart, not %d", step)
  unless(least <= rows and (rows - least) % step == 0, "steps of %d do not lead from %d rows to %d", step, least, rows)
  for height = rows, least, -step do
    heights[#heights + 1] = height
  end
  unless(#heights <= MOST_HEIGHTS, "a tile has at most %d heights, not %d", MOST_HEIGHTS, #heights)
end

---@param digits Layout
---@return Layout
local function flipped(digits)
  local result = {}
  for index, digit in ipairs(digits) do
    result[index] = { digit[1], digit[2] == "row" and "column" or "row", digit[3] }
  end
  return result
end

---@param plan GemmPlan
return function(plan)
  local mma = plan.mma
  unless(plan.general or plan.layout == "nt", "swap_ab needs layout nt")
  split_tile(plan)
  choose_heights(plan)
  local unswapped = targets.atoms_for(plan.target, plan.dtype.name)[1]
  mma.atom = setmetatable({
    m = unswapped.n,
    n = unswapped.m,
    result_lane = flipped(unswapped.result_lane),
    result_register = flipped(unswapped.result_register),
  }, { __index = unswapped }) --[[@as Atom]]
  mma.columns, mma.parts = plan.tile.m, plan.tile.k // plan.waves.k // unswapped.k
  mma.atoms = { m = plan.wave_tile.m // mma.atom.m, n = plan.wave_tile.n // mma.atom.n }
  mma.slots = mma.parts * mma.atoms.n * plan.sides
end
