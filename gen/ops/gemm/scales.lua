-- Block scales: each K tile is summed apart, and then scaled into the sums.

local rejection = require "rejection"

local scales = { BLOCK = 128 }

--- How many of B's scales `columns` adjacent columns need for a K tile, on all sides.
---@param plan GemmPlan
---@param columns integer
---@return integer
function scales.blocks(plan, columns)
  if plan.scale ~= "block" then
    return 0
  end
  local size = scales.BLOCK
  rejection.unless(size % plan.tile.k == 0, "block scales need a tile whose K divides %d", size)
  rejection.unless(
    size % columns == 0 or columns % size == 0,
    "block scales need widths that divide %d or are multiples of it, not %d",
    size,
    columns
  )
  return plan.sides * math.max(1, columns // size)
end

return scales
