-- The plan of the producer pipeline: one thread feeds a ring of stages through TMA, and warpgroups
-- multiply from it. Here `waves` counts those warpgroups.

local epilogue = require "gemm.epilogue"
local estimate_cycles = require "gemm.producer_cycles"
local expanding = require "gemm.expanding"
local lds_map = require "lds_map"
local plans = require "plans"
local rejection = require "rejection"
local scales = require "gemm.scales"
local swapped = require "gemm.swapped"
local targets = require "hardware.targets"

local unless = rejection.unless

---@class GemmRing the stages in LDS, and what lies beside each
---@field consumers integer warpgroups
---@field loaded_bytes integer into one stage
---@field stage_bytes integer
---@field barriers {name: string, arrivals: integer, offset?: integer}[] each stage has one of each
---@field full_arrivals integer
---@field copied? boolean whether the loading warpgroup copies A and B itself, and not TMA
---@field gathered? boolean whether it copies the rows of A, which lie anywhere
---@field work_bytes integer of the tile that begins in a stage
---@field work_at integer
---@field scale_bytes integer
---@field scales_at integer
---@field skips_padding? boolean whether a warpgroup without rows leaves its products out

local GROUP_THREADS, GROUP_WAVES, GROUP_ROWS = 128, 4, 64
local BOX_ROW_BYTES, MOST_BOX_ROWS, SWIZZLE_PERIOD = 128, 256, 1024
local MBARRIER_BYTES, MOST_STAGES, SHUFFLE_BYTES, MOST_CLUSTER_BLOCKS = 8, 12, 32 * 1024, 8
local FEWEST_REGISTERS, PRODUCER_REGISTERS, GATHERING_REGISTERS, CONSUMER_OVERHEAD = 24, 40, 56, 56
local COPYING_REGISTERS, BLOCK_REGISTERS = 104, 65536
local NARROW_RING_BYTES = 64 * 1024 -- narrow copies pass through L1, which has only what LDS leaves

---@param plan GemmPlan
local function refuse_foreign_choices(plan)
  for _, key in ipairs { "sequencer", "schedule", "loads", "lds_buffers", "weight_stages" } do
    unless(plan.choices[key] == nil, "producer has no choice of %s", key)
  end
  unless(plan.choices.lds ~= "pad", "producer needs lds = swizzle")
  unless(not plan.general or not plan.role, "a general layer of experts needs lockstep")
  unless(plan.op == "gemm" or plan.cluster.m ~= 3, "three blocks cannot share packed weights")
  unless(not plan.ring.gathered or plan.cluster.n == 1, "a cluster shares only rows that are presorted")
  unless(not plan.choices.cluster_k or plan.cluster.m * plan.cluster.n == 1, "cluster_k takes no other cluster")
  unless(plan.dtype.bytes <= 2, "wgmma has no true f32: use lockstep")
  unless(plan.weights.density ~= 2, "wgmma takes 8-bit weights only beside an A of 8 bits: use lockstep")
  local tile_k = BOX_ROW_BYTES // plan.dtype.bytes
  unless(plan.weights.expanded or plan.tile.k == tile_k, "producer's tile has a K of %d", tile_k)
  unless(plan.dtype.bytes == 2 or plan.layout == "nt" or plan.general, "wgmma transposes only 16-bit types")
  for _, operand in ipairs(plan.operands) do
    unless(not operand.elementwise, "a_op and b_op need operands in registers: use lockstep")
    local bytes = plan.general and 16 or operand.vector * plan.dtype.bytes
    unless(bytes == 16 or plan.op == "gemm", "producer loads the A of packed weights 16 bytes wide")
    unless(bytes >= 4, "loads narrower than 4 bytes need general = true")
  end
end

--- A tile of 16 or 32 rows is still multiplied as 64. The other rows are whatever follows A in
--- LDS, and their sums are dropped.
---@param plan GemmPlan
local function split_tile(plan)
  local tile = plan.tile
  local rows = (tile.m == 16 or tile.m == 32) and plan.a.source ~= "transposed" and GROUP_ROWS or tile.m
  local waves = plan.choices.waves or { rows % 128 == 0 and 2 or math.max(1, rows // GROUP_ROWS), 1 }
  plan.waves, plan.ring.consumers = { m = waves[1], n = waves[2], k = 1 }, waves[1] * waves[2]
  unless(
    rows % (waves[1] * GROUP_ROWS) == 0 and tile.n % (waves[2] * 16) == 0,
    "%dx%d warpgroups of 64x16 do not divide the %dx%d tile",
    waves[1],
    waves[2],
    tile.m,
    tile.n
  )
  plan.wave_tile = { m = rows // waves[1], n = tile.n // waves[2] }
end

---@param plan GemmPlan
local function choose_atom(plan)
  local columns, mma = plan.wave_tile.n, plan.mma
  mma.columns = mma.promoted and columns % scales.BLOCK == 0 and scales.BLOCK or columns
  unless(columns <= 256, "wgmma is at most 256 columns wide, not %d", columns)
  -- Gate and up are neighbours in LDS, so one wgmma can take both and read A once.
  if plan.waves.n == 1 and plan.sides * columns <= (mma.promoted and scales.BLOCK or 256) then
    mma.columns = plan.sides * columns
  end
  mma.atom = targets.atoms_for(plan.target, plan.dtype.name)[1]
  mma.atoms = { m = plan.wave_tile.m // GROUP_ROWS, n = columns // mma.atom.n }
  mma.parts = plan.tile.k // mma.atom.k
  mma.slots = mma.parts * mma.atoms.m * plan.sides * columns // mma.columns
end

---@param plan GemmPlan
local function count_products(plan)
  local mma = plan.mma
  mma.scale_blocks = scales.blocks(plan, plan.wave_tile.n)
  local factors = mma.swapped and mma.scale_blocks > 0 and mma.columns // 4 or 0
  plan.registers.operands = mma.promoted and mma.columns // 2 + factors or 0
end

---@class TmaOperand: Operand
---@field sharers integer blocks of the cluster that each load a share and multicast it
---@field boxes integer
---@field box_rows integer of one block's share
---@field box_bytes integer
---@field part_bytes integer from one wgmma's K to the next
---@field row_bytes integer from one of its rows to the next, eight at a time

--- K-contiguous, a tile is one box. Transposed, it is one box of K rows for every 64 of its rows.
--- Packed, it is one box, which keeps the chunks of K apart and needs no swizzle; sharers divide those.
---@param operand TmaOperand
---@param plan GemmPlan
---@param sharers integer
---@param wave_rows integer
local function cut_into_boxes(operand, plan, sharers, wave_rows)
  local name, transposed = operand.name:upper(), operand.source == "transposed"
  local rows = transposed and plan.tile.k or operand.rows
  unless(not transposed or wave_rows % 64 == 0, "a transposed %s needs multiples of 64 rows a warpgroup", name)
  local packed = operand.source == "packed"
  unless(packed or rows % (8 * sharers) == 0, "%d blocks cannot share %s's tile in multiples of 8 rows", sharers, name)
  operand.sharers, operand.box_rows = sharers, packed and rows or rows // sharers
  unless(operand.box_rows <= MOST_BOX_ROWS, "a box of %s has more than %d rows", name, MOST_BOX_ROWS)
  rows = rows * (packed and plan.sides or 1)
  operand.lds_bytes = operand.rows * BOX_ROW_BYTES * (packed and plan.sides or 1)
  operand.box_bytes, operand.row_bytes = rows * BOX_ROW_BYTES, packed and 16 or BOX_ROW_BYTES
  operand.boxes = operand.lds_bytes // operand.box_bytes
  operand.part_bytes = plan.mma.atom.k * (transposed and BOX_ROW_BYTES or plan.dtype.bytes * (packed and rows or 1))
end

--- A full D is read faster 16 bytes wide, after the C-shuffle, than in the accumulators' layout.
---@param plan GemmPlan
---@return boolean
local function has_light_terms(plan)
  for _, term in ipairs(plan.epilogue.terms) do
    if term.type.bytes == 1 or term.shape == "full" then
      return false
    end
  end
  return true
end

--- Sums that are rounded to 16 bits before they pass through LDS take half the traffic. They leave in
--- boxes for TMA, or row by row where rows are scattered or a tile's height varies.
---@param plan GemmPlan
---@param waves integer that write
---@param fitting fun(bytes: integer): integer the stages that fit beside so much
local function choose_way_out(plan, waves, fitting)
  local output, mma = plan.output, plan.mma
  local shuffle = epilogue.shuffle(plan, waves, SHUFFLE_BYTES, not mma.swapped and GROUP_ROWS or nil)
  local columns, two_boxes = plan.wave_tile.n, 2 * shuffle.rows * BOX_ROW_BYTES
  output.shuffle, output.rounded_rows = shuffle, mma.swapped and 32 or 16
  if plan.ring.copied or plan.out.bytes ~= 2 or output.vector ~= 8 then return end
  local piece_columns = mma.swapped and columns or math.min(shuffle.columns * 2, columns & -columns, 64)
  if plan.role then
    local unrounded = plan.role == "down" and plan.out.name == "f16" -- its terms are always f32
    local fits = (mma.swapped or mma.atoms.m == 1) and plan.scale ~= "row" and not unrounded
    output.rounded_columns = fits and piece_columns or nil
    output.quantises = fits and plan.role == "gate_up" and plan.scale == "block" and columns == scales.BLOCK
  elseif plan.sides == 1 and has_light_terms(plan) then
    local crowds = fitting(waves * two_boxes) < (plan.choices.stages or 0) -- rows take half the LDS of boxes
    output.tma_store = not mma.swapped and not crowds and columns >= 64 and waves * two_boxes <= SHUFFLE_BYTES or nil
    output.rounded_columns = output.tma_store and 64 or piece_columns
    output.rounds_terms = #plan.epilogue.terms > 0 or plan.scale == "row"
    plan.epilogue.inputs = epilogue.inputs(plan)
    shuffle.wave_bytes = output.tma_store and two_boxes or crowds and 0 or shuffle.wave_bytes
  end
  shuffle.wave_bytes = math.max(shuffle.wave_bytes, output.rounded_rows * (output.rounded_columns or 0) * 2)
end

--- In a cluster, each wave's sums go to one block, whose ring is free by then.
---@param plan GemmPlan
---@param waves integer that hold sums
---@return integer
local function most_cluster_slices(plan, waves)
  local wave_bytes = plan.mma.atoms.m * plan.mma.atoms.n * plan.sides * 32 * 16
  for slices = 2, MOST_CLUSTER_BLOCKS do
    local received = -(-waves // slices) * (slices - 1) * wave_bytes
    if received > plan.loop.stages * plan.ring.stage_bytes then return slices - 1 end
  end
  return MOST_CLUSTER_BLOCKS
end

--- The ring runs on during an epilogue, so the C-shuffle has LDS of its own.
---@param plan GemmPlan
local function map_lds(plan)
  local loop, ring = plan.loop, plan.ring
  local waves, lds = ring.consumers // plan.waves.k * GROUP_WAVES, plan.target.lds
  plan.a.lds_offset, plan.b.lds_offset = 0, plan.a.lds_bytes
  local group_bytes = plan.sides * (plan.weights.group_bytes or 0)
  ring.loaded_bytes = plan.a.lds_bytes + plan.b.lds_bytes + group_bytes
  ring.stage_bytes = -(-(plan.a.lds_bytes + plan.b.lds_bytes) // SWIZZLE_PERIOD) * SWIZZLE_PERIOD
  local partial_bytes = (plan.waves.k - 1) * plan.tile.m * plan.tile.n * plan.sides * 4
  -- A's scales for every row that is multiplied, then B's.
  local scale_count = plan.wave_tile.m * plan.waves.m + scales.blocks(plan, plan.tile.n)
  ring.scale_bytes = plan.scale == "block" and (scale_count + 3) // 4 * 16 or group_bytes
  local barrier_bytes = #ring.barriers * MBARRIER_BYTES
  local beside_stage = ring.scale_bytes + ring.work_bytes + barrier_bytes
  -- The default count is part of a name that tuning tables hold, and takes a stage's scales in whole periods.
  local counted = -(-ring.loaded_bytes // SWIZZLE_PERIOD) * SWIZZLE_PERIOD - group_bytes + beside_stage
  local function stages_beside(bytes) return (lds - bytes - partial_bytes) // counted end
  choose_way_out(plan, waves, stages_beside)
  local shuffle_bytes = waves * plan.output.shuffle.wave_bytes
  local fitting = stages_beside(shuffle_bytes)
  local function narrow_rows(x) return not plan.general and x.vector * plan.dtype.bytes < 16 and x.rows or 0 end
  if 2 * (narrow_rows(plan.a) + narrow_rows(plan.b)) > plan.a.rows + plan.b.rows then
    fitting = math.min(fitting, math.max(4, NARROW_RING_BYTES // ring.stage_bytes))
  end
  loop.stages = plan.choices.stages or math.max(2, math.min(fitting, MOST_STAGES))
  unless(loop.stages >= 2, "producer needs at least two stages")
  local reserve = lds_map.begin(plan.lds)
  reserve(("%d stages of A, then B"):format(loop.stages), loop.stages * ring.stage_bytes)
  plan.output.shuffle_at = reserve("C-shuffle", shuffle_bytes)
  plan.output.partial_at = reserve("partial sums", partial_bytes)
  ring.scales_at = reserve("the stages' scales", loop.stages * ring.scale_bytes)
  ring.work_at = reserve("the stages' tiles", loop.stages * ring.work_bytes)
  local barriers_at = reserve("the stages' barriers", loop.stages * barrier_bytes)
  for index, barrier in ipairs(ring.barriers) do
    barrier.offset = barriers_at + (index - 1) * loop.stages * MBARRIER_BYTES
  end
  -- wgmma reads 64 rows of the last stage, whatever the tile's height.
  local read_end = (loop.stages - 1) * ring.stage_bytes + GROUP_ROWS * BOX_ROW_BYTES
  reserve("the rest of 64 rows", math.max(0, read_end - plan.lds.bytes))
  lds_map.check(plan)
  if plan.choices.cluster_k then
    plan.output.cluster_slices = most_cluster_slices(plan, waves)
    unless(plan.output.cluster_slices > 1, "the ring is too short for cluster_k's sums")
  end
end

---@param plan GemmPlan
local function count_registers(plan)
  local registers = plan.registers
  local sums = plan.mma.atoms.m * plan.mma.atoms.n * plan.sides * 4
  -- A second product's registers let a warpgroup multiply while it adds.
  local one_product = plan.mma.slots == plan.mma.parts and plan.loop.stages > 2 and not plan.general
    and not plan.mma.heights[2]
  local most = plan.ring.consumers > 2 and 120 or plan.ring.copied and 160 or 196
  plan.mma.alternates = plan.mma.promoted and one_product and sums + 2 * registers.operands <= most
  if plan.mma.alternates then registers.operands = 2 * registers.operands end
  local at_entry = math.min(BLOCK_REGISTERS // plan.launch.threads // 8 * 8, plan.target.wave_registers)
  local limit = at_entry
  local overhead = plan.mma.swapped and plan.output.rounded_columns and not plan.role and 40 or CONSUMER_OVERHEAD
  registers.estimate = sums + math.max(overhead, registers.operands + (plan.weights.expanded and 24 or 32))
  if plan.ring.consumers > 1 and registers.estimate + 64 > at_entry then
    local needs_all = plan.output.rounds_terms and plan.op == "gemm" and plan.scale ~= "block" -- and can have them
    local kept = plan.ring.gathered and GATHERING_REGISTERS or needs_all and FEWEST_REGISTERS or PRODUCER_REGISTERS
    kept = plan.ring.copied and COPYING_REGISTERS or kept
    limit = (at_entry * (plan.ring.consumers + 1) - kept) // plan.ring.consumers // 8 * 8
    registers.producer, registers.consumer = kept, limit
  end
  -- An instruction's operands must fit in the registers that the kernel starts with.
  local widest = plan.mma.columns // 2 + 32
  unless(widest <= at_entry, "one wgmma needs about %d registers a lane, and has %d", widest, at_entry)
  plans.check_registers(plan, limit)
  registers.spare = limit - sums - CONSUMER_OVERHEAD
  local holds_results = not plan.mma.promoted and sums * 3 // 2 + 2 * registers.operands + 32 <= limit
  plan.output.stores_late = plan.output.rounded_columns and not plan.ring.gathered and plan.ring.consumers > 1
    and holds_results
  plan.launch.blocks_per_cu, plan.launch.bound = 1, 1
end

--- TMA needs 16-byte strides. For any others, the whole loading warpgroup copies instead.
---@param plan GemmPlan
local function load_without_tma(plan)
  local tile, ring = plan.tile, plan.ring
  unless(not plan.launch.cluster and plan.order.stagger == 0, "clusters and stagger need rows that TMA can load")
  unless(not plan.choices.swap_ab and not plan.choices.heights, "swap_ab and heights need rows that TMA can load")
  ring.full_arrivals = GROUP_THREADS + GROUP_WAVES
  if not plan.general then return end
  unless(tile.m % 64 == 0 and tile.n % 64 == 0, "a general producer's tile is a multiple of 64x64")
  unless(plan.op == "gemm" or plan.sides * tile.n % GROUP_THREADS == 0, "it must have a multiple of 128 weight rows")
  plan.mma.any_layout = plan.op == "gemm" and plan.dtype.bytes == 2
  unless(not plan.mma.any_layout or plan.wave_tile.n % 64 == 0, "a transposed B needs multiples of 64 rows a warpgroup")
end

--- The size of the kernel's `Work`, which has a word for each of these.
---@param plan GemmPlan
---@return integer
local function work_bytes(plan)
  local words = plan.general and 12 or 6
  local optional = { plan.mma.swapped, plan.output.stream_k, plan.weights.streamed, plan.ring.skips_padding }
  for _, has in pairs(optional) do
    words = words + (has and (plan.general and 2 or 1) or 0)
  end
  return -(-words // 4) * 16
end

---@param plan GemmPlan
return function(plan)
  local mma, ring = plan.mma, plan.ring
  ring.gathered = plan.role and not plan.presorted
  refuse_foreign_choices(plan)
  -- wgmma adds 8-bit floats with less than f32's precision, so those are summed a K tile at a time.
  mma.promoted = plan.scale == "block" or plan.dtype.bytes == 1 and plan.dtype.sum == "f32"
  if mma.swapped then
    swapped(plan)
  else
    split_tile(plan)
    choose_atom(plan)
  end
  if plan.weights.expanded then
    expanding(plan)
  else
    count_products(plan)
    cut_into_boxes(plan.a --[[@as TmaOperand]], plan, plan.cluster.n, plan.wave_tile.m)
    cut_into_boxes(plan.b --[[@as TmaOperand]], plan, plan.cluster.m, plan.wave_tile.n)
  end
  unless(ring.consumers <= 4, "producer has at most four multiplying warpgroups")
  local blocks = plan.cluster.m * plan.cluster.n
  unless(blocks <= MOST_CLUSTER_BLOCKS, "a cluster has at most eight blocks")
  plan.launch.cluster = blocks > 1 and blocks or nil
  plan.launch.threads = (ring.consumers + 1) * GROUP_THREADS
  mma.shape = ("%dx%dx%d"):format(GROUP_ROWS, mma.columns, mma.atom.k)
  local wanted = plan.choices.atom and table.concat(plan.choices.atom, "x") or mma.shape
  unless(wanted == mma.shape, "this tile's atom is %s, not %s", mma.shape, wanted)
  -- The thread that loads boxes, and the warp that publishes rows or the one that copies scales.
  ring.full_arrivals = ring.gathered and 2 or plan.scale == "block" and 1 + 32 or 1
  ring.copied = plan.general or math.min(plan.a.vector, plan.b.vector) * plan.dtype.bytes < 16
  if ring.copied then load_without_tma(plan) end
  ring.barriers = {
    { name = "fulls", arrivals = ring.full_arrivals },
    { name = "empties", arrivals = GROUP_WAVES * ring.consumers * blocks },
    ring.gathered and { name = "gathered", arrivals = 64 } or nil,
  }
  ring.skips_padding = plan.role ~= nil and plan.waves.m > 1
  plan.weights.streamed = plan.op == "flatmm" and not ring.copied
  ring.work_bytes = work_bytes(plan)
  map_lds(plan)
  count_registers(plan)
  estimate_cycles(plan)
  plan.launch.persistent, plan.loop.steps = true, {}
  if ring.copied then return end
  local third = plan.output.tma_store and "e" or plan.weights.expanded and "group" or nil
  plan.launch.tensor_maps = ring.gathered and { "b", third } or { "a", "b", third }
end
