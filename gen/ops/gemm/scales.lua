-- The scales that change along K for each row of A: those of blocks, and those of an MX type.

local layout = require "layout"
local rejection = require "rejection"

local scales = { BLOCK = 128 }

local MX_BLOCK = 32

---@class RowScales how the waves of lockstep and pingpong get them
---@field bytes integer of one
---@field width integer elements of K that share one
---@field rows integer that a lane needs
---@field depth integer that it needs along its wave's share of a K tile
---@field groups integer of lanes that take different ones for the same row and part
---@field across integer scales that a row has in a K tile
---@field shared boolean whether the threads share the loads, and pass them on through LDS
---@field stripes integer runs of columns with a scale of B each: the tile's if shared, and else the wave's
---@field stripe integer their width
---@field a_loads integer of a thread, for one K tile
---@field b_loads integer
---@field run integer that a lane reads from LDS at once
---@field lds_bytes integer of one buffer
---@field lds_offset integer

--- How many of B's scales `columns` adjacent columns need for a block of K, on all sides.
---@param plan GemmPlan
---@param columns integer
---@return integer
function scales.blocks(plan, columns)
  if plan.scale ~= "block" then
    return 0
  end
  local size, depth = scales.BLOCK, plan.tile.k // (plan.waves.k or 1)
  local in_parts = plan.pipeline ~= "producer" and depth % size == 0
  rejection.unless(size % plan.tile.k == 0 or in_parts, "block scales need a tile whose K divides %d%s", size,
    plan.pipeline == "producer" and "" or ", or gives each wave a multiple of it")
  rejection.unless(
    size % columns == 0 or columns % size == 0,
    "block scales need widths that divide %d or are multiples of it, not %d",
    size,
    columns
  )
  return plan.sides * math.max(1, columns // size)
end

---@param number integer
---@param most integer a power of two
---@return integer
local function power_in(number, most)
  return math.min(number & -number, most)
end

--- Each load of a lane's own touches as many lines as a load of weights, so tall tiles share them.
---@param plan GemmPlan
---@param room integer bytes of LDS for each buffer
---@return RowScales?
function scales.of_rows(plan, room)
  local mx, tile, mma = plan.weights.mx, plan.tile, plan.mma
  if not mx and plan.scale ~= "block" then return nil end
  local width = mx and MX_BLOCK * tile.k // tile.depth or scales.BLOCK
  local across, groups = math.max(1, tile.k // width), mx and mma.atom.k // width or 1
  local rows, depth = mma.atoms.m * mma.atom.a_rows, math.max(1, across // groups // plan.waves.k)
  local bytes, stripe = mx and 1 or 4, power_in(tile.n, scales.BLOCK)
  local stripes = mx and 1 or plan.sides * tile.n // stripe
  local shared_loads = -(-tile.m * across // plan.launch.threads)
  local lds_bytes = stripes * shared_loads * plan.launch.threads * bytes
  local shared = plan.scales_a and not plan.general and rows * depth >= 4 and plan.waves.n > 1
    and rows * depth * bytes % 4 == 0 and lds_bytes <= room
  if not shared then stripe, stripes, lds_bytes = scales.BLOCK, math.max(1, mma.scale_blocks), 0 end
  return {
    bytes = bytes, width = width, rows = rows, depth = depth, groups = groups, across = across,
    shared = shared, stripe = stripe, stripes = stripes, lds_bytes = lds_bytes, lds_offset = 0,
    a_loads = not plan.scales_a and 0 or shared and shared_loads or rows * depth,
    b_loads = mx and 0 or stripes * (shared and 1 or depth),
    run = power_in(rows * depth, 4),
  }
end

---@class Promotion how sums that were taken apart for a block of K are scaled into the others
---@field parts integer of the K tile in a block
---@field lag integer slots after an atom's last instruction, so that nothing waits for it
---@field spread integer slots over which its registers are taken

---@param plan GemmPlan
---@return integer
function scales.parts_in_block(plan)
  local atom = plan.mma.atom
  return plan.scale == "block" and math.min(plan.mma.parts, scales.BLOCK // (atom.k * atom.parts)) or 1
end

---@param plan GemmPlan
---@return Promotion
function scales.promotion(plan)
  local mma, parts = plan.mma, scales.parts_in_block(plan)
  local slots, last = mma.slots * parts // mma.parts, 0
  for slot = 0, slots - 1 do
    if layout.at(mma.order, slot, "a") + layout.at(mma.order, slot, "b") == 0 then last = slot end
  end
  local spread = plan.loop.rolls and plan.target.packed_f32_waits and last + 1 or 1
  local idle = slots - last -- until the atom begins its next block
  spread = math.min(spread, idle)
  return { parts = parts, spread = spread, lag = math.min(math.max(3, 80 // mma.atom.cycles), idle - spread + 1) }
end

return scales
